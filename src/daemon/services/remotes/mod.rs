//! `--remote` and `--push`: fetches and pushes for a jail, with credentials that stay outside it.
//! `docs/credentials.md` gives the rules.

mod branches;
mod errand;
mod fetch;
mod found;
mod listing;
mod made;
pub mod protocol;
mod push;
mod refused;
mod remote;
mod scratch;
mod serve;
mod user_git;

pub(in crate::daemon) use errand::Requester;
pub use fetch::pump;
pub use found::Found;
pub(in crate::daemon) use refused::Refused;
pub(in crate::daemon) use remote::Remote;
pub(in crate::daemon) use serve::serve;
