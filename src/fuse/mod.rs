//! The kernel's side of a view. Nothing outside this module imports fuser.

mod adapter;
mod callers;
mod convert;
mod export;
mod helper;
mod inotify_replay;
mod linger;
mod mount;
mod pages;
mod processes;
mod serving;
mod stale;
mod waits;

pub use callers::Callers;
pub use export::{Export, Reading};
pub use helper::{check_device, fusermount, pin_fusermount, unmount};
pub use mount::{Invalidator, MountConfig, Session};
pub use stale::Stale;
