//! The project's remotes: where they are, who added them, and how the jail's git reaches them.

mod added;
mod address;
pub(super) mod default_branches;
pub mod routes;
mod url_secrets;

pub use added::{Added, note_added};
pub use address::Address;
pub use url_secrets::{has_private_url, pattern_has_secret, without_secrets};
