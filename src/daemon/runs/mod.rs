//! The daemon's side of `holdfs run`.

mod attendant;
mod desk;
mod lifecycle;
mod reads;
mod sensitive;

pub use lifecycle::Runs;
