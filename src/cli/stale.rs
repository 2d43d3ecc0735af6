//! Warns, as a run starts, of private dependencies that are older than the host's.

use super::output;
use super::paths::Paths;
use crate::daemon::{self, Request};
use crate::error::Error;
use crate::holding::Private;
use crate::policy::dependency_dirs::is_dependency_tree;
use crate::project::Project;
use crate::text::{first_and_more, shell_word};

pub fn warn(project: &Project, paths: &Paths) {
    // An older daemon does not know the request, and the run has said that it is older.
    let trees: Vec<Private> = daemon::call(project, &Request::PrivateTrees).unwrap_or_default();
    let stale = trees.iter().filter(|tree| tree.older_than_host && is_dependency_tree(&tree.path));
    let stale = Vec::from_iter(stale.map(|tree| &tree.path));
    let Some(names) = first_and_more(&stale) else { return };
    let typed =
        stale.iter().map(|path| shell_word(paths.typed(path).as_os_str().as_encoded_bytes()));
    let warning = Error::new(format_args!(
        "the jail's private copy of {names} is older than the host's, so the agent may get old packages"
    ));
    output::warning(&warning.hint(format_args!(
        "`holdfs reject {}` drops that copy, and the jail then has the host's",
        Vec::from_iter(typed).join(" ")
    )));
}
