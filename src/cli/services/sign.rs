//! Finds the key with which `--sign` signs.

use super::Lookup;
use crate::error::Result;
use crate::git::config::Config;
use crate::git::signing::{Program, SigningKey};
use crate::git::{Repository, at};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::user_environment::UserEnvironment;

pub fn look_up(lookup: &Lookup) -> Result<Option<SigningKey>> {
    let (project, top) = (&lookup.project.root, RelPath::root());
    let tree = Tree::of_project(project)?;
    let dir = Repository::dir_of(&tree, project, &top).unwrap_or_else(|| at(&top, ".git"));
    let key = SigningKey::choose(&Config::read(&tree, &dir), project)?;
    Program::new(key.clone(), UserEnvironment::of_this_process(), project).check()?;
    Ok(Some(key))
}
