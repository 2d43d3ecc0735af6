//! What the benchmarks share.

pub mod repository;
pub mod timing;
