//! What a node has while any handle is open on it.

use super::locks::Locks;
use crate::content::ReadFile;
use crate::fs::parts::writable::WriteLease;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Reader,
    /// Its writes go through the kernel's pages, and may come from a mapping.
    PageWriter,
    DirectWriter,
}

pub struct Open {
    file: ReadFile,
    /// How many handles there are in each role.
    counts: [usize; 3],
    /// No writer has had it, so `file` is not open for writing unless it is a held one.
    only_read: bool,
    pub lease: Option<WriteLease>,
    pub locks: Locks,
    /// How often a writer has found somebody else's version in the file.
    pub takeovers: usize,
    /// The view has taken its last name away, though a gated file is still in the real tree.
    pub removed: bool,
}

impl Open {
    pub(super) fn new(file: ReadFile) -> Self {
        let locks = Locks::default();
        Self {
            file,
            counts: [0; 3],
            only_read: true,
            lease: None,
            locks,
            takeovers: 0,
            removed: false,
        }
    }

    /// The node's backing.
    pub fn file(&self) -> &ReadFile {
        &self.file
    }

    /// The node has another backing now, so the next write needs a new verdict.
    pub fn replace_file(&mut self, file: ReadFile) {
        (self.file, self.lease, self.only_read) = (file, None, false);
    }

    pub(super) fn into_read_file(self) -> Option<ReadFile> {
        self.only_read.then_some(self.file)
    }

    pub(super) fn add(&mut self, role: Role) {
        self.counts[role as usize] += 1;
        self.only_read &= role == Role::Reader;
    }

    pub(super) fn remove(&mut self, handle: u64, role: Role) {
        self.counts[role as usize] -= 1;
        self.locks.release_handle(handle);
    }

    fn has(&self, role: Role) -> bool {
        self.counts[role as usize] > 0
    }

    pub(super) fn is_unused(&self) -> bool {
        self.counts == [0; 3]
    }

    pub fn has_one_reader_only(&self) -> bool {
        self.counts[Role::Reader as usize] == 1 && !self.has_writers()
    }

    pub fn has_writers(&self) -> bool {
        self.has(Role::PageWriter) || self.has(Role::DirectWriter)
    }

    pub fn has_page_writers(&self) -> bool {
        self.has(Role::PageWriter)
    }

    pub fn has_direct_writers(&self) -> bool {
        self.has(Role::DirectWriter)
    }

    /// Whether any handle uses the kernel's pages.
    pub fn uses_pages(&self) -> bool {
        self.has(Role::Reader) || self.has(Role::PageWriter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_had_a_writer_is_not_kept_for_readers() {
        for (role, is_kept) in
            [(Role::Reader, true), (Role::PageWriter, false), (Role::DirectWriter, false)]
        {
            let mut open = Open::new(tempfile::tempfile().unwrap().into());
            open.add(Role::Reader);
            open.add(role);
            assert_eq!(open.has_writers(), !is_kept);
            open.remove(2, role);
            assert!(!open.has_writers() && !open.is_unused());
            open.remove(1, Role::Reader);
            assert!(open.is_unused());
            assert_eq!(open.into_read_file().is_some(), is_kept);
        }
    }
}
