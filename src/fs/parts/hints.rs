//! The flagged text that `status` lists.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::origins::Hint;
use crate::own_files;

const FORMAT: u32 = 1;
/// `status` has no more than this many, the newest. The journal has them all.
const MOST: usize = 100;

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    hints: Vec<Hint>,
}

/// The file only saves `status` from reading the journal, so a failure to keep it loses nothing.
pub struct Hints {
    file: PathBuf,
    list: Vec<Hint>,
    unsaved: bool,
}

impl Hints {
    pub fn open(state: &Path) -> Self {
        let file = state.join("hints.json");
        let stored = serde_json::from_slice::<Stored>(&fs::read(&file).unwrap_or_default());
        let list = stored
            .ok()
            .filter(|stored| stored.v == FORMAT)
            .map(|stored| stored.hints)
            .unwrap_or_default();
        Self { file, list, unsaved: false }
    }

    pub fn save(&mut self) {
        if self.unsaved {
            let text = serde_json::to_vec(&Stored { v: FORMAT, hints: self.list.clone() });
            let saved = text
                .map_err(io::Error::from)
                .and_then(|text| own_files::replace(&self.file, &text));
            self.unsaved = saved.is_err();
        }
    }

    pub fn add(&mut self, hint: Hint) {
        let key = (hint.run, &hint.path, &hint.pattern);
        self.list.retain(|known| known.switched || (known.run, &known.path, &known.pattern) != key);
        if !self.list.iter().any(|known| (known.run, &known.path, &known.pattern) == key) {
            self.list.push(hint);
        }
        if self.list.len() > MOST {
            let oldest = self.list.iter().position(|known| !known.switched).unwrap_or_default();
            self.list.remove(oldest);
        }
        self.unsaved = true;
    }

    /// Of the mounted views, and of those that have ended since the last one began.
    pub fn list(&self) -> &[Hint] {
        &self.list
    }

    pub fn keep_only(&mut self, is_mounted: impl Fn(u64) -> bool) {
        let before = self.list.len();
        self.list.retain(|hint| is_mounted(hint.run));
        self.unsaved |= self.list.len() < before;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::RelPath;

    fn hint(number: usize, switched: bool) -> Hint {
        let path = RelPath::new(number.to_string()).unwrap();
        Hint { path, line: 1, pattern: "pattern".into(), says: String::new(), run: 1, switched }
    }

    #[test]
    fn the_hint_that_switched_a_view_outlasts_any_number_of_later_ones() {
        let state = tempfile::tempdir().unwrap();
        let mut hints = Hints::open(state.path());
        (0..2 * MOST).for_each(|number| hints.add(hint(number, number == 0)));
        hints.save();
        let saved = Hints::open(state.path());
        assert_eq!((saved.list().len(), saved.list()[0].switched), (MOST, true));
    }
}
