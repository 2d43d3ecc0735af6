//! The views that are mounted.

mod list;
mod mount;

pub use list::Views;
pub use mount::{Mount, clear_dead};
