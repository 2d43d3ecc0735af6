//! The files of a git directory that holdfs writes.
//!
//! `git/` decides which commits may land, and only `git/real_git.rs` can make a [`GitWrite`]. This
//! file holds each of those writes to git's data. No hook and no configuration can come this way.

use std::cell::Cell;
use std::io::{self, Write};

use super::grounds::{GitData, Grounds};
use super::mutation::Mutation;
use super::permit::Gate;
use crate::git::{GitAction, GitGate, GitWrite};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::is_temp_name;
use crate::version::Kind;

/// The rule in the records of what holdfs itself writes in a git directory.
pub const GIT_RULE: &str = "git-checked";

/// The record of such a write.
pub fn git_record(path: &RelPath, detail: String) -> Event {
    Event {
        op: Op::Land,
        path: Some(path.clone()),
        verdict: Some(Verdict::Pass),
        rule: Some(GIT_RULE.into()),
        detail: Some(detail),
        ..Event::default()
    }
}

/// The writes of one sync, or of one `undo`.
pub struct GitWrites<'a> {
    gate: &'a Gate,
    /// Adds to a record who it is for.
    complete: &'a dyn Fn(Event) -> Event,
    /// Some record has been written. Which write it stands for is left to `git/`.
    has_record: Cell<bool>,
}

impl<'a> GitWrites<'a> {
    pub fn new(gate: &'a Gate, complete: &'a dyn Fn(Event) -> Event) -> Self {
        Self { gate, complete, has_record: Cell::new(false) }
    }
}

impl GitGate for GitWrites<'_> {
    fn record(&self, path: &RelPath, detail: String) -> io::Result<()> {
        self.gate.journal().append(&(self.complete)(git_record(path, detail)))?;
        self.has_record.set(true);
        Ok(())
    }

    fn write(&self, write: GitWrite) -> io::Result<Option<Box<dyn Write>>> {
        let may_write = match classify(&write) {
            Some(Written::Data) => self.has_record.get(),
            Some(Written::LockOrTemporary) => true,
            None => false,
        };
        let grounds = Vec::from_iter(may_write.then_some(Grounds::GitData(GitData(()))));
        let applied = self.gate.permit_unrecorded(Mutation::Git(write), &grounds)?.apply()?;
        Ok(applied.git_file.map(|file| Box::new(file) as Box<dyn Write>))
    }
}

enum Written {
    /// It needs a record first. One record stands for a ref with its reflog and index, or for the
    /// objects of some commits.
    Data,
    /// holdfs's own, and gone again when the sync ends.
    LockOrTemporary,
}

/// Whether the temporary file that the write replaces, removes or moves has a name of holdfs's.
fn has_own_temp(write: &GitWrite) -> bool {
    match write.action() {
        GitAction::Place { temp, .. } | GitAction::RemoveTemporary(temp) => {
            temp.starts_with(".holdfs-") && !temp.contains('/')
        }
        GitAction::MoveFrom(temp) => {
            // Git's own prefix may come first.
            let own = temp.name().rsplit(|&byte| byte == b'_').next();
            temp.starts_with(write.git_dir()) && own.is_some_and(is_temp_name)
        }
        _ => true,
    }
}

/// `None` if the write is not to git's data.
fn classify(write: &GitWrite) -> Option<Written> {
    let inside = write.path().strip_prefix(write.git_dir())?;
    let names: Vec<&[u8]> = inside.names().collect();
    let names = match &names[..] {
        [b"worktrees", _, rest @ ..] => rest,
        all => all,
    };
    let is_linked = write.path().names().rev().nth(2) == Some(b"worktrees");
    let is_lock = inside.name().ends_with(b".lock");
    let is_data = match (write.action(), names) {
        _ if !has_own_temp(write) => false,
        (GitAction::Make(what), _) if what.shape.is_dir() => true,
        (GitAction::Remove(Kind::Dir), [b"refs" | b"logs", ..]) => true,
        (GitAction::RemoveTemporary(_), _) => return Some(Written::LockOrTemporary),
        (GitAction::Remove(_), _) if is_lock || inside.name().starts_with(b".holdfs-") => {
            return Some(Written::LockOrTemporary);
        }
        (GitAction::Make(what) | GitAction::Place { what, .. }, _)
            if what.shape.kind != Kind::File || what.shape.mode & 0o111 != 0 =>
        {
            false
        }
        // `objects/info/alternates` would have git read objects from anywhere.
        (_, [b"objects", b"info", ..]) => false,
        (_, [b"objects" | b"refs" | b"logs", _, ..] | [b"lfs", b"objects" | b"tmp", _, ..]) => true,
        // `commondir` would have git read its configuration from anywhere.
        (GitAction::Place { what, .. }, [b"commondir"]) => is_linked && what.text == b"../..\n",
        (GitAction::Place { .. }, [b"commondir.lock" | b"gitdir" | b"gitdir.lock"]) => is_linked,
        (_, [name]) => matches!(
            name.strip_suffix(b".lock").unwrap_or(name),
            b"HEAD"
                | b"index"
                | b"packed-refs"
                | b"MERGE_HEAD"
                | b"MERGE_MSG"
                | b"MERGE_MODE"
                | b"AUTO_MERGE"
        ),
        _ => false,
    };
    is_data.then_some(if is_lock { Written::LockOrTemporary } else { Written::Data })
}
