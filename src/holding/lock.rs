//! Lands a merged file under the lock that the host's own tool takes to write it.

use std::io;
use std::os::unix::ffi::OsStrExt;

use super::Holding;
use crate::path::RelPath;
use crate::tree::{Owner, Permit, Swap, SwapError, Tree};
use crate::version::{Shape, Version};

impl Holding {
    /// A lock appears with this content already in it, so one that a crash has left behind can be
    /// told from the host's, and from that of another project's daemon.
    fn lock_text(&self) -> Vec<u8> {
        format!("# holdfs {}\n", blake3::hash(self.dir.as_os_str().as_bytes())).into()
    }

    /// Puts `content` at `path` in place of `from`, unless the host has `lock`. The journal has the
    /// landing already.
    pub fn land_merged(
        &self,
        tree: &Tree,
        (path, lock): (&RelPath, Option<&RelPath>),
        from: Option<Version>,
        (content, shape, owner): (&[u8], Shape, Owner),
    ) -> Result<(), SwapError> {
        if let Some(lock) = lock {
            self.put(tree, lock, None, Some((&self.lock_text(), Shape::FILE)), owner)?;
        }
        let landed = self.put(tree, path, from, Some((content, shape)), owner);
        landed.and(lock.map_or(Ok(()), |lock| Ok(self.unlock(tree, lock)?)))
    }

    /// Removes `lock` if it is ours.
    pub fn unlock(&self, tree: &Tree, lock: &RelPath) -> io::Result<()> {
        let text = self.lock_text();
        if tree.read(lock, text.len() as u64)?.as_ref() != Some(&text) {
            return Ok(());
        }
        let ours = Some(Version::of(Shape::FILE, &text));
        self.put(tree, lock, ours, None, Owner::of_this_process()).map_err(io::Error::other)
    }

    fn put(
        &self,
        tree: &Tree,
        path: &RelPath,
        from: Option<Version>,
        to: Option<(&[u8], Shape)>,
        owner: Owner,
    ) -> Result<(), SwapError> {
        let saved = to.map(|(text, _)| self.store.get(&self.store.put_bytes(text)?)).transpose()?;
        tree.swap(&Swap {
            permit: Permit::landing(path),
            from,
            to: to.map(|(text, shape)| Version::of(shape, text)),
            content: saved.as_ref(),
            owner,
            temp: &Tree::temp_name()?,
            sync: false,
        })
    }
}
