//! What carries out one grant for one jail. A service is handed what it needs of its jail, and
//! cannot reach the other grants.

pub(super) mod keys;
pub(super) mod means;
pub(super) mod published;
pub mod remotes;
pub(super) mod servers;
pub mod signer;
mod socket_table;
