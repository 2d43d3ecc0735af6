//! Real tools at work in the views. They use no network: the tests build what gets installed.

mod builds;
mod editors;
mod mappings;
mod python;
