//! What becomes of flagged text: a record, a row in `status`, and perhaps a stricter view.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Core, ViewId};
use crate::journal::{Event, Op};
use crate::origins::{Flag, Hint};
use crate::path::RelPath;
use crate::tree::Stat;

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
        let list = stored.ok().filter(|it| it.v == FORMAT).map(|it| it.hints).unwrap_or_default();
        Self { file, list, unsaved: false }
    }

    pub fn save(&mut self) {
        if self.unsaved {
            let text = serde_json::to_vec(&Stored { v: FORMAT, hints: self.list.clone() });
            let saved = text.map_err(io::Error::from).and_then(|text| fs::write(&self.file, text));
            self.unsaved = saved.is_err();
        }
    }

    fn add(&mut self, hint: Hint) {
        let key = (hint.run, &hint.path, &hint.pattern);
        self.list.retain(|it| it.switched || (it.run, &it.path, &it.pattern) != key);
        if !self.list.iter().any(|it| (it.run, &it.path, &it.pattern) == key) {
            self.list.push(hint);
        }
        if self.list.len() > MOST {
            let oldest = self.list.iter().position(|it| !it.switched).unwrap_or_default();
            self.list.remove(oldest);
        }
        self.unsaved = true;
    }
}

impl Core {
    /// Of the mounted views, and of those that have ended since the last one began. Settle first.
    pub fn hints(&self) -> &[Hint] {
        &self.hints.list
    }

    pub(super) fn drop_old_hints(&mut self) {
        let before = self.hints.list.len();
        self.hints.list.retain(|it| self.views.of_run(it.run).is_some());
        self.hints.unsaved |= self.hints.list.len() < before;
    }

    pub(super) fn flagged(&mut self, view: ViewId, path: &RelPath, stat: &Stat, flags: Vec<Flag>) {
        for Flag { pattern, says, line } in flags {
            let read = Event { line: Some(line), ..self.read_event(view, path, stat) };
            let (rule, detail) = (Some(pattern.to_owned()), Some(says.to_owned()));
            self.record_or_warn(&Event { op: Op::Hint, rule, detail, ..read.clone() });
            let switched = self.views[view].policy.awaits_hint();
            if switched {
                self.hold_all(view);
                self.record_or_warn(&Event { op: Op::Tighten, ..read });
            }
            let (pattern, says, run) = (pattern.to_owned(), says.to_owned(), self.views[view].run);
            self.hints.add(Hint {
                path: crate::mask::path(path),
                line,
                pattern,
                says,
                run,
                switched,
            });
        }
    }

    fn record_or_warn(&mut self, event: &Event) {
        if let Err(error) = self.journal.append(event) {
            log::warn!("cannot record a hint: {error}");
        }
    }

    /// It cannot fail, and it lasts through a reload, which keeps each policy's options.
    fn hold_all(&mut self, view: ViewId) {
        // What was written so far is on the record with the verdict that it had.
        if let Err(error) = self.seal_within(&RelPath::root()) {
            log::warn!("cannot write the journal: {error}");
        }
        let policy = Arc::new(self.views[view].policy.holding_all());
        self.git.replace_policy_of(view, &policy);
        self.views[view].policy = policy;
        // Open files are judged again at their next write.
        self.epoch += 1;
    }
}
