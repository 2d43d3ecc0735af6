//! Deleting the small files of objects that have gone, on another thread than a view's.
//!
//! It is the slowest step of removing a private file, and `rm -rf node_modules` does thousands. A
//! crash leaves these files behind, and the next start moves them to the store as it does any nameless
//! object, where `gc` drops them in time.

use std::collections::VecDeque;

use super::area::Holding;
use super::entry::ObjectId;
use super::object_files::ObjectFiles;

const AT_ONCE: usize = 128;
/// The space of a larger file is free by the time that its removal is answered.
const SMALL: u64 = 64 << 10;

#[derive(Default)]
pub struct Unwanted {
    /// Whether anybody comes to delete them. If not, they are deleted on the spot.
    may_wait: bool,
    /// A file stays listed until it has gone, so that whoever waits for them all cannot miss it.
    files: VecDeque<ObjectId>,
}

/// Some files to delete outside the lock.
pub struct Deletions(ObjectFiles, Vec<ObjectId>);

impl Deletions {
    pub fn run(&self) {
        self.1.iter().for_each(|id| self.0.delete(*id));
    }
}

impl Holding {
    /// From now on somebody asks for the [`Deletions`] whenever there are any.
    pub fn delete_later(&mut self) {
        self.unwanted.may_wait = true;
    }

    /// Those that wait already still have to be asked for.
    pub fn delete_at_once(&mut self) {
        self.unwanted.may_wait = false;
    }

    pub fn has_deletions(&self) -> bool {
        !self.unwanted.files.is_empty()
    }

    pub fn next_deletions(&self) -> Deletions {
        Deletions(self.files.clone(), self.unwanted.files.iter().take(AT_ONCE).copied().collect())
    }

    /// They have run. Another thread may have had the same files.
    pub fn end_deletions(&mut self, Deletions(_, deleted): Deletions) {
        for id in deleted {
            if self.unwanted.files.front() == Some(&id) {
                self.unwanted.files.pop_front();
            }
        }
    }

    /// Deletes the file of an object that has gone, now or soon.
    pub(super) fn delete(&mut self, id: ObjectId) {
        if self.unwanted.may_wait && self.files.stat(id).is_ok_and(|file| file.stored() <= SMALL) {
            self.unwanted.files.push_back(id);
        } else {
            self.files.delete(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::epoch::Epoch;
    use crate::store::Store;
    use crate::tree::{Blueprint, Owner};
    use crate::version::Shape;

    #[test]
    fn only_small_files_wait_and_two_deleters_miss_none() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir.path().join("store")).unwrap();
        let mut holding = Holding::open(dir.path(), store, Epoch::default()).unwrap();
        let on_disk = || std::fs::read_dir(dir.path().join("objects")).unwrap().count();
        let make_and_drop = |holding: &mut Holding, text: &[u8]| {
            let what = Blueprint::with_text(Shape::FILE, Owner::of_this_process(), text);
            let (id, _) = holding.create(what).unwrap();
            holding.collect(id);
        };
        make_and_drop(&mut holding, b"small");
        holding.delete_later();
        make_and_drop(&mut holding, &[1; 2 * SMALL as usize]);
        assert_eq!(on_disk(), 0);

        (0..=AT_ONCE).for_each(|_| make_and_drop(&mut holding, b"small"));
        assert_eq!(on_disk(), AT_ONCE + 1);
        for deletions in [holding.next_deletions(), holding.next_deletions()] {
            deletions.run();
            holding.end_deletions(deletions);
        }
        assert!(on_disk() == 1 && holding.has_deletions());
    }
}
