//! Where a project's private homes are. Its drafts, and the work trees of its repository, share them.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Project;
use super::identity::Directory;
use super::states::States;
use crate::tree::Layout;

impl Project {
    /// The private home of a preset, which need not exist. What is in it is the agent's.
    ///
    /// A home that exists stays in use. A new one goes in the state of the main work tree, or in a
    /// directory for the repository if that has no state.
    pub fn private_home(&self, preset: &str) -> PathBuf {
        if self.draft.is_some() {
            return self.without_draft().private_home(preset);
        }
        let of_state = |state: &Path| state.join("homes").join(preset);
        let (own, states) = (of_state(&self.state), self.state.with_file_name(""));
        if own.is_dir() {
            return own;
        }
        let linked_to = self.linked_to();
        let git_dir = linked_to.clone().unwrap_or_else(|| self.root.join(".git"));
        let Some(id) = repository_id(&git_dir) else { return own };
        let of_repository = states.join(".repositories").join(id).join(preset);
        if of_repository.is_dir() {
            return of_repository;
        }
        if linked_to.is_none() {
            return own;
        }
        self.main_project().map_or(of_repository, |main| of_state(&main.state))
    }

    /// The project of [`Self::main_work_tree`], if that has state.
    pub fn main_project(&self) -> Option<Self> {
        let root = self.main_work_tree()?;
        let state = States::new(&self.state.with_file_name("")).of(&root).ok()?;
        Some(Self::new(root, state)).filter(Self::is_known)
    }

    /// Of the repository, if the project is a linked work tree of one that has a main one.
    pub fn main_work_tree(&self) -> Option<PathBuf> {
        let git_dir = self.linked_to().filter(|dir| dir.ends_with(".git"))?;
        git_dir.parent().map(Path::to_owned)
    }

    fn linked_to(&self) -> Option<PathBuf> {
        Layout::find(&self.root)?.registered_in().map(Path::to_owned)
    }
}

/// It lasts through a move, and a new repository at the same path has another.
fn repository_id(git_dir: &Path) -> Option<String> {
    // A symlink could name any repository.
    git_dir.symlink_metadata().ok().filter(|meta| meta.is_dir())?;
    let Directory { identity, keeps_birth_time } = Directory::at(git_dir)?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(&identity.inode.to_le_bytes());
    match identity.born.filter(|_| keeps_birth_time) {
        Some(born) => hasher.update(&born.as_nanosecond().to_le_bytes()),
        None => hasher.update(git_dir.as_os_str().as_bytes()),
    };
    Some(hasher.finalize().to_hex()[..16].into())
}
