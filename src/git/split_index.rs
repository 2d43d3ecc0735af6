//! Joins a split index with its shared one. See "Split index" in `gitformat-index(5)`.
//!
//! holdfs writes every index whole. Git splits it again at its next write.

use gix_bitmap::ewah;
use gix_hash::ObjectId;
use gix_index::{Entry, State};

/// The extension that says how an index differs from its shared one.
pub struct Link {
    pub shared: ObjectId,
    /// Which of the shared entries are deleted, and which are replaced.
    bitmaps: Option<(ewah::Vec, ewah::Vec)>,
}

impl Link {
    pub fn parse(data: &[u8], hash: gix_hash::Kind) -> Option<Self> {
        let (id, rest) = data.split_at_checked(hash.len_in_bytes())?;
        let shared = ObjectId::try_from(id).ok()?;
        if rest.is_empty() {
            return Some(Self { shared, bitmaps: None });
        }
        let (deleted, rest) = ewah::decode(rest).ok()?;
        let (replaced, _) = ewah::decode(rest).ok()?;
        Some(Self { shared, bitmaps: Some((deleted, replaced)) })
    }

    /// `own` has the replacements, without their paths, and then the added entries.
    pub fn join(&self, mut shared: State, own: &State) -> Option<State> {
        let mut changes = own.entries().iter();
        if let Some((deleted, replaced)) = &self.bitmaps {
            replaced.for_each_set_bit(|number| {
                let (entry, Entry { stat, id, flags, mode, .. }) =
                    (shared.entries_mut().get_mut(number)?, changes.next()?);
                (entry.stat, entry.id, entry.flags, entry.mode) = (*stat, *id, *flags, *mode);
                Some(())
            })?;
            let mut is_deleted = vec![false; shared.entries().len()];
            deleted
                .for_each_set_bit(|number| is_deleted.get_mut(number).map(|flag| *flag = true))?;
            shared.remove_entries(|number, _, _| is_deleted[number]);
        }
        for entry in changes {
            let path = entry.path(own);
            if path.is_empty() {
                return None;
            }
            shared.dangerously_push_entry(entry.stat, entry.id, entry.flags, entry.mode, path);
        }
        // An added entry takes the place of a shared one with its path and stage. The sort is stable.
        shared.sort_entries();
        let key = |entry: &Entry| (entry.path(&shared), entry.stage_raw());
        let pairs = shared.entries().windows(2);
        let is_replaced: Vec<_> = pairs.map(|pair| key(&pair[0]) == key(&pair[1])).collect();
        shared.remove_entries(|number, _, _| is_replaced.get(number) == Some(&true));
        Some(shared)
    }
}
