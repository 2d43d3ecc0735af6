//! One daemon per project: it owns the state directory, serves the views and answers commands.
//! With no daemon up, a command takes the project's lock and does the same work itself.
//!
//! Each part uses only the parts below it, and keeps its state to itself.
//!
//! | Part | Its job |
//! |---|---|
//! | `server` | Makes the other parts, starts their threads, and stops them |
//! | `control` | Takes each command from the control socket to the part that answers it |
//! | `runs` | Each run from its first record to its last, and the questions of its jail |
//! | `views` | The views that are mounted |
//! | `access` | The grants in force, and the jails and mounts that have them |
//! | `notifications` | Says on the desktop that something is held |
//! | `services` | Carries out one grant: a key, a published port, a remote or signing |
//! | `recorder` | Writes the records of one jail or mount |
//!
//! The locks are taken in this order: `control`'s mark of a request in progress, the shared view of
//! `runs`, the list of `views`, the core's job, the core, the journal, the grantees of `access`,
//! the journal's posted records, and last the state of a proxy or a service.
//!
//! `client`, `run` and `ask` are the other ends of the sockets: a command's and a jail's. `follow` and
//! `queue_watch` wait for the queue to change, in a command's process or for a jail.

mod access;
mod always;
pub mod ask;
mod background;
mod barrier;
mod boundary;
mod client;
mod control;
mod decision;
mod desktop;
pub mod follow;
mod mountpoint;
mod notifications;
mod protocol;
pub mod queue_watch;
mod recorder;
mod requests;
mod rules;
mod run;
mod run_state;
mod runs;
mod server;
mod services;
pub mod socket;
mod views;

pub use client::{Idle, call};
pub use decision::Decision;
pub use desktop::Desktop;
pub use mountpoint::mountpoint;
pub use protocol::*;
pub use rules::load as load_policy;
pub use run::Run;
pub use server::serve;
pub use services::published::is_port_free;
pub use services::{remotes, signer};
