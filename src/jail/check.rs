//! Whether a jail can be made here.

use std::path::Path;

use super::enforced::VersionQuery;
use super::identity::Account;
use super::{PROGRAM, find_bwrap, launch, plan};
use crate::error::{Doing, Result};

/// Makes a jail with a run's namespaces, filter, terminal and sockets, and starts nothing in it.
/// Gives bubblewrap's name and version.
pub fn check(project_root: &Path) -> Result<String> {
    let bwrap = find_bwrap(project_root)?;
    let mut args = plan::namespaces(&Account::of_user());
    args.extend("--ro-bind / / --proc /proc --dev /dev --tmpfs /run".split(' ').map(Into::into));
    let this = std::env::current_exe().doing("find this program")?;
    args.extend(["--ro-bind".into(), this.into(), PROGRAM.into()]);
    launch::rehearse(&bwrap, args)?;
    Ok(format!("bubblewrap {}", VersionQuery::start(&bwrap)?.answer()?))
}
