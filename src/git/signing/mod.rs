//! Signs a jail's commits and tags with the user's key, outside the jail.

mod key;
mod payload;
mod program;

pub use key::{Format, SigningKey};
pub use payload::Payload;
pub use program::Program;
