//! What one view's kernel must forget, and the missing names that it may remember.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::nodes::NodeId;
use crate::fs::parts::caller::ViewId;
use crate::fs::parts::notifier::{Notifier, Work};

/// Each missing name costs a notice when its directory changes.
const MOST_ABSENT_PER_DIRECTORY: usize = 256;

/// Something that a view's kernel must forget.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Notice {
    /// A node's attributes, and its content or listing.
    Inode(NodeId),
    /// What a name in a directory leads to.
    Entry(NodeId, Vec<u8>),
}

pub struct Notices {
    view: ViewId,
    notifier: Arc<dyn Notifier>,
    waiting: HashSet<Notice>,
    /// The kernel has shown that it forgets a missing name when it is told to.
    keeps_absence: bool,
    /// For each directory, the names that the kernel may remember as missing.
    absent: HashMap<NodeId, Vec<Box<[u8]>>>,
}

impl Notices {
    pub(super) fn new(view: ViewId, notifier: Arc<dyn Notifier>) -> Self {
        let (waiting, absent) = Default::default();
        Self { view, notifier, waiting, keeps_absence: false, absent }
    }

    /// Wakes the thread that tells the view's kernel.
    pub(super) fn ring(&self) {
        self.notifier.wake(Work::Notices(self.view));
    }

    pub fn add(&mut self, notice: Notice) {
        if let Notice::Inode(id) = notice {
            self.doubt_absence(id);
        }
        if self.waiting.is_empty() {
            self.ring();
        }
        self.waiting.insert(notice);
    }

    pub fn take(&mut self) -> Vec<Notice> {
        self.waiting.drain().collect()
    }

    pub fn allow_absence(&mut self) {
        self.keeps_absence = true;
    }

    /// Returns whether the kernel may go on believing that the name is missing.
    pub fn note_absent(&mut self, dir: NodeId, name: &[u8]) -> bool {
        if !self.keeps_absence {
            return false;
        }
        let names = self.absent.entry(dir).or_default();
        if !names.iter().any(|known| **known == *name) {
            if names.len() == MOST_ABSENT_PER_DIRECTORY {
                return false;
            }
            names.push(name.into());
        }
        true
    }

    /// The view has made the name, so its kernel knows.
    pub fn note_present(&mut self, dir: NodeId, name: &[u8]) {
        if let Some(names) = self.absent.get_mut(&dir) {
            names.retain(|known| **known != *name);
        }
    }

    /// Any of the directory's missing names may be there now.
    pub(super) fn doubt_absence(&mut self, dir: NodeId) {
        for name in self.absent.remove(&dir).unwrap_or_default() {
            self.add(Notice::Entry(dir, name.into()));
        }
    }

    pub(super) fn forget_directory(&mut self, dir: NodeId) {
        self.absent.remove(&dir);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::notifier::NoNotifier;

    #[test]
    fn a_missing_name_is_forgotten_with_its_directory() {
        let mut notices = Notices::new(ViewId(1), Arc::new(NoNotifier));
        assert!(!notices.note_absent(7, b".ignore"), "this kernel may not be able to forget it");
        notices.allow_absence();
        assert!(notices.note_absent(7, b".ignore") && notices.note_absent(7, b"made"));
        notices.note_present(7, b"made");
        notices.add(Notice::Inode(7));
        let taken = HashSet::from_iter(notices.take());
        assert_eq!(
            taken,
            HashSet::from_iter([Notice::Inode(7), Notice::Entry(7, b".ignore".into())])
        );
    }
}
