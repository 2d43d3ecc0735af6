//! Saves each version that somebody else wrote, before a view replaces or removes it.
//!
//! A view remembers the size and times with which it left each real file. A file that has other
//! ones was written by the host, the other view or another run.

use std::io;

use rustix::io::Errno;

use super::{Core, ViewId};
use crate::journal::Event;
use crate::path::RelPath;
use crate::tree::{Permit, Stat, Tree};
use crate::version::{Kind, Version};

/// How often a file is saved again because the host wrote it during the save. After that the
/// operation goes ahead, or a view could never remove a log that the host keeps appending to.
const RETRIES: usize = 3;

/// What a path had when it was saved.
pub struct Saved<'a> {
    path: &'a RelPath,
    pub stat: Option<Stat>,
    may_retry: bool,
}

impl Saved<'_> {
    /// Fails with `ESTALE` if the host has changed the path since, so that it is saved again.
    pub fn confirm(&self, tree: &Tree) -> io::Result<()> {
        if self.may_retry { tree.expect(self.path, self.stat.as_ref()) } else { Ok(()) }
    }
}

impl Core {
    /// Saves what the real tree has at the permitted path, records `intent`, and has `destroy`
    /// replace or remove it. A `destroy` that copies first must confirm the save again afterwards.
    pub(super) fn replacing<T>(
        &mut self,
        view: ViewId,
        permit: &Permit,
        mut intent: Event,
        mut destroy: impl FnMut(&mut Self, &Saved) -> io::Result<T>,
    ) -> io::Result<T> {
        // What was written under this name so far belongs before `intent` on the record.
        self.seal_within(permit.path())?;
        let mut retries = RETRIES;
        loop {
            let (stat, old) = self.save_old(view, permit)?;
            let saved = Saved { path: permit.path(), stat, may_retry: retries > 0 };
            intent.old = old;
            let result = self.recorded(&intent, |core| {
                saved.confirm(&core.tree).and_then(|()| destroy(core, &saved))
            });
            let is_stale = |error: &io::Error| Errno::from_io_error(error) == Some(Errno::STALE);
            if !result.as_ref().is_err_and(is_stale) || saved.confirm(&self.tree).is_ok() {
                return result;
            }
            retries -= 1;
        }
    }

    /// Returns the path's attributes, and its version unless that is the view's own.
    fn save_old(
        &mut self,
        view: ViewId,
        permit: &Permit,
    ) -> io::Result<(Option<Stat>, Option<Version>)> {
        let Some(mut stat) = self.tree.stat(permit.path())? else { return Ok((None, None)) };
        if self.is_own(view, &stat) {
            return Ok((Some(stat), None));
        }
        let version = match stat.shape.kind {
            Kind::File => {
                self.claim_room(Some(permit.path()), stat.stored())?;
                let file = self.tree.open_to_save(permit)?;
                stat = Stat::of(&file)?;
                let (hash, size) = self.store.put(&file)?;
                Version::new(stat.shape, size, hash)
            }
            Kind::Symlink => {
                let target = self.tree.read_link(permit.path())?;
                self.store.put_bytes(&target)?;
                Version::of(stat.shape, &target)
            }
            _ => Version::of(stat.shape, b""),
        };
        Ok((Some(stat), Some(version)))
    }

    /// Whether a real file is as this view left it.
    pub(super) fn is_own(&self, view: ViewId, stat: &Stat) -> bool {
        self.views.get(view).is_some_and(|view| view.written.get(&stat.id) == Some(&stat.stamp()))
    }

    /// Notes that a real file is as this view made it.
    pub(super) fn note_written(&mut self, view: ViewId, stat: &Stat) {
        self.views[view].written.insert(stat.id, stat.stamp());
    }

    /// The view has changed the times of the file that had `before` and is now at `path`, but not
    /// its content. If it was the view's own, it stays so.
    pub(super) fn note_touched(&mut self, view: ViewId, before: &Stat, path: &RelPath) {
        if self.is_own(view, before)
            && let Ok(Some(now)) = self.tree.glance(path)
            && (now.id, now.size) == (before.id, before.size)
        {
            self.note_written(view, &now);
        }
    }
}
