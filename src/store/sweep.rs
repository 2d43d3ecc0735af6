//! Lets `gc` drop old content while the views go on saving.

use std::collections::HashSet;

use parking_lot::{Mutex, RwLock};

use crate::version::Hash;

/// What the clones of one store know of each other's work.
#[derive(Debug, Default)]
pub struct Saving {
    /// What has been saved since a sweep began, if one is under way.
    since_sweep: Mutex<Option<HashSet<Hash>>>,
    /// Read-locked while a temporary copy is in the store's directory.
    copies: RwLock<()>,
}

/// A sweep that is under way. There is one at a time.
pub struct Sweeping<'a>(&'a Saving);

impl Saving {
    /// Call it before relying on the store to have this content.
    pub fn note(&self, hash: Hash) {
        if let Some(saved) = &mut *self.since_sweep.lock() {
            saved.insert(hash);
        }
    }

    pub fn begin_copy(&self) -> impl Sized {
        self.copies.read()
    }

    pub fn exclude_copies(&self) -> Option<impl Sized> {
        self.copies.try_write()
    }

    pub fn begin_sweep(&self) -> Sweeping<'_> {
        *self.since_sweep.lock() = Some(HashSet::new());
        Sweeping(self)
    }
}

impl Sweeping<'_> {
    /// Runs `remove` unless the content has been saved since the sweep began. No save of it can
    /// come in between.
    pub fn unless_saved<T>(&self, hash: &Hash, remove: impl FnOnce() -> T) -> Option<T> {
        let saved = self.0.since_sweep.lock();
        saved.as_ref().is_none_or(|saved| !saved.contains(hash)).then(remove)
    }
}

impl Drop for Sweeping<'_> {
    fn drop(&mut self) {
        *self.0.since_sweep.lock() = None;
    }
}

#[cfg(test)]
mod tests {
    use crate::store::Store;

    #[test]
    fn old_content_that_is_saved_again_during_a_sweep_stays() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let [again, old] = [b"again", b"older"].map(|text| store.put_bytes(text).unwrap());
        let sweeping = store.begin_sweep();
        assert_eq!(sweeping.unless_saved(&again, || ()), Some(()));
        store.clone().put_bytes(b"again").unwrap();
        assert_eq!(sweeping.unless_saved(&again, || ()), None);
        assert_eq!(sweeping.unless_saved(&old, || ()), Some(()));
    }
}
