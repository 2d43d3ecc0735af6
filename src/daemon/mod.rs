//! One daemon per project: it owns the state directory, serves the views and answers commands.
//! With no daemon up, a command takes the project's lock and does the same work itself.

mod access;
mod always;
pub mod ask;
mod barrier;
mod boundary;
mod client;
mod desktop;
mod grants;
mod host;
mod jailed;
mod keys;
mod means;
mod mountpoint;
mod mounts;
mod past;
mod protocol;
mod published;
mod reads;
pub mod remotes;
mod requests;
mod rules;
mod run;
mod run_state;
mod runs;
mod sensitive;
mod server;
mod servers;
pub mod signer;
pub mod socket;

pub use client::call;
pub use mountpoint::mountpoint;
pub use protocol::*;
pub use rules::load as load_policy;
pub use run::Run;
pub use server::serve;
