//! One file per command: its arguments and its `run`.

pub mod adopt;
pub mod amend;
pub mod approve;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod draft;
pub mod edit;
pub mod explain;
pub mod export;
pub mod forward;
pub mod gc;
pub mod grant;
pub mod log;
pub mod login;
pub mod man;
pub mod mount;
pub mod reject;
pub mod reload;
pub mod resolve;
pub mod restore;
pub mod revoke;
pub mod run;
pub mod savepoint;
pub mod scan;
pub mod show;
pub mod status;
pub mod take;
pub mod trust;
pub mod undo;
pub mod unmount;
pub mod verify;
pub mod verify_bundle;

use std::path::PathBuf;

use crate::cli::{output, progress};
use crate::daemon::{Request, Status};
use crate::error::{Error, Result};
use crate::project::Project;
use crate::settings::Settings;
use crate::signing::Signer;

/// Brings the journal up to date for a command that reads it. A journal too damaged to append to
/// must still be readable, so a failure is only a warning.
fn settle(project: &Project) {
    if let Err(error) = progress::call::<()>(project, &Request::Settle) {
        output::warning(&Error::new(format_args!("the latest writes may be missing: {error}")));
    }
}

/// The held files that are not as the journal has them. Whoever asks says why there is no queue.
fn altered_held(project: &Project) -> Result<Vec<Error>> {
    let status = || progress::call::<Status>(project, &Request::Status);
    crate::holding::altered(project, || status().map(|it| it.queue.held).unwrap_or_default())
}

/// As [`settle`], and has what is new signed. Returns the last record's `seq` if that worked.
fn sign(project: &Project) -> Option<u64> {
    let warn = |error: &Error| {
        let message = format!("the latest writes may be missing or unsigned: {error}");
        output::warning(&Error { message, hint: None });
    };
    progress::call(project, &Request::Sign).inspect_err(warn).ok()
}

/// A key that ssh-agent lacks stops no work. Settings that are wrong are an error later on.
pub(super) fn warn_if_unsigned() {
    if let Ok(settings) = Settings::load()
        && settings.signing_key.is_some()
        && let Ok(Err(Error { message, hint })) = Signer::of(settings).map(|signer| signer.probe())
    {
        output::warning(&Error { message: format!("records will be unsigned: {message}"), hint });
    }
}

/// The project's entries in the mount table that no daemon serves.
fn dead_mounts(project: &Project, status: &Status) -> Result<Vec<PathBuf>> {
    let served = |at: &PathBuf| status.mounts.iter().any(|mount| mount.mountpoint == *at);
    Ok(project.views()?.into_iter().map(|view| view.mountpoint).filter(|at| !served(at)).collect())
}
