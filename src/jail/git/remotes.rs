//! Gives the jail the remote helper, and the settings that send the project's git to it.

use std::collections::BTreeSet;

use super::files::Passed;
use crate::error::Result;
use crate::git::config::{Condition, Config, Key};
use crate::git::remote::routes;
use crate::jail::PROGRAM;
use crate::jail::layout::{Entry, Layout};
use crate::project::Project;

pub(super) fn names(config: &Config) -> BTreeSet<Vec<u8>> {
    let urls = config.remote_urls().filter(|url| config.applies(&url.origin));
    routes::names(urls.map(|url| (&url.key, url.text())))
}

/// Another repository in the jail, such as a submodule, means something else by `origin`.
pub(super) fn include(in_a_work_tree: Vec<Condition>) -> Passed {
    Passed {
        conditions: vec![in_a_work_tree],
        key: Key::new(b"include.path"),
        value: Some(routes::FILE_IN_JAIL.into()),
    }
}

pub fn add(layout: &mut Layout, project: &Project, names: &BTreeSet<Vec<u8>>) -> Result<()> {
    layout.put(routes::DIR_IN_JAIL, Entry::ReadOnly(routes::write(project, names)?));
    layout.put(routes::HELPER, Entry::Symlink(PROGRAM.into()));
    Ok(())
}
