//! The project's remotes: where they are, who added them, and how the jail's git reaches them.

mod added;
mod address;
pub mod routes;

pub use added::{Added, note_added};
pub use address::{Address, without_secrets};
