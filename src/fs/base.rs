//! The base of a held path: the real version that its approval replaces.
//!
//! The host does not wait while a file is copied. So the base is the hash of the copy, or is read
//! before the copying starts. Whatever the host writes meanwhile then shows as a conflict.

use std::io;

use super::gate::Ruling;
use super::{Core, ViewId};
use crate::holding::ObjectId;
use crate::policy::Verdict;
use crate::tree::Stat;
use crate::version::{Kind, Version};

/// What an operation knows of the real version at a ruling's path.
#[derive(Debug, Clone, Copy)]
pub enum Base {
    Unread,
    Seen(Option<Version>),
}

impl Core {
    /// The base of an entry that is made by this ruling.
    pub(super) fn base_of(&self, view: ViewId, ruling: &Ruling) -> io::Result<Option<Version>> {
        let (side, path) = (self.views[view].side, &ruling.path);
        if ruling.is(Verdict::Private) {
            return Ok(None);
        }
        if let Some((_, entry)) = self.holding.entry(side, path.as_bytes())
            && !entry.terms.private
            && !entry.is_mask()
        {
            return Ok(entry.terms.base);
        }
        let merger = self.merger(view, ruling);
        if let Some(base) = merger.and_then(|inspector| self.base_at_lock(side, path, inspector)) {
            return Ok(Some(base));
        }
        match (ruling.base, merger) {
            (Base::Seen(version), _) => Ok(version),
            (Base::Unread, Some(inspector)) => self.save_base(path, inspector),
            (Base::Unread, None) => self.tree.version(path),
        }
    }

    /// Reads the base now, before slow work during which the host could change it.
    pub(super) fn read_base(&self, view: ViewId, ruling: &mut Ruling) -> io::Result<()> {
        if ruling.is(Verdict::Hold) {
            ruling.base = Base::Seen(self.base_of(view, ruling)?);
        }
        Ok(())
    }

    /// Takes the base from `copy`, a fresh copy of the real file whose attributes were `real`.
    pub(super) fn take_base_from(
        &mut self,
        view: ViewId,
        ruling: &mut Ruling,
        copy: ObjectId,
        real: &Stat,
    ) -> io::Result<()> {
        if !ruling.is(Verdict::Hold) {
            return Ok(());
        }
        let version = self.copied_version(copy, real)?;
        // A merge reads the content of its base from the store.
        if let Some(inspector) = self.merger(view, ruling)
            && version.kind == Kind::File
            && inspector.too_large(&ruling.path, version.size).is_none()
        {
            self.store.put(&self.holding.open_to_read(copy)?)?;
        }
        ruling.base = Base::Seen(Some(version));
        Ok(())
    }

    /// The real version that `copy` was made from. A copy itself has no setuid or setgid bit.
    pub(super) fn copied_version(&mut self, copy: ObjectId, real: &Stat) -> io::Result<Version> {
        Ok(Version { mode: real.shape.mode, ..self.holding.version(copy)? })
    }
}
