//! One file per command: its arguments and its `run`.

pub mod approve;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod gc;
pub mod grant;
pub mod log;
pub mod mount;
pub mod reject;
pub mod reload;
pub mod revoke;
pub mod run;
pub mod scan;
pub mod status;
pub mod undo;
pub mod unmount;
pub mod verify;

use std::path::PathBuf;

use crate::cli::output;
use crate::daemon::{self, Request, Status};
use crate::error::{Error, Result};
use crate::project::Project;

/// Brings the journal up to date for a command that reads it. A journal too damaged to append to
/// must still be readable, so a failure is only a warning.
fn settle(project: &Project) {
    if let Err(error) = daemon::call::<()>(project, &Request::Settle) {
        output::warning(&Error::new(format_args!("the latest writes may be missing: {error}")));
    }
}

/// The project's entries in the mount table that no daemon serves.
fn dead_mounts(project: &Project, status: &Status) -> Result<Vec<PathBuf>> {
    let served = |at: &PathBuf| status.mounts.iter().any(|mount| mount.mountpoint == *at);
    Ok(project.views()?.into_iter().map(|view| view.mountpoint).filter(|at| !served(at)).collect())
}
