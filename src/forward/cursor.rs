//! How much of which journal a receiver is known to have.

use std::fs;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::own_files;
use crate::project::Project;

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cursor {
    pub v: u32,
    pub to: String,
    pub journal: String,
    pub seq: u64,
    pub checkpoint: u64,
    /// Where the next checkpoint starts in its file.
    pub offset: u64,
    /// Why the last attempt to go on failed.
    pub error: Option<String>,
}

fn path(project: &Project) -> PathBuf {
    project.state.join("forward.json")
}

impl Cursor {
    pub fn new(to: String, journal: String) -> Self {
        Self { v: FORMAT, to, journal, ..Self::default() }
    }

    /// Without one, everything is sent again, which loses nothing.
    pub fn read(project: &Project) -> Option<Self> {
        serde_json::from_slice(&fs::read(path(project)).ok()?).ok()
    }

    pub fn leads_to(&self, goal: &Self) -> bool {
        (self.v, &self.to, &self.journal) == (goal.v, &goal.to, &goal.journal)
            && self.seq <= goal.seq
            && self.checkpoint <= goal.checkpoint
            && self.offset <= goal.offset
    }

    pub fn write(&self, project: &Project) -> Result<()> {
        let write = || -> io::Result<()> {
            let line = serde_json::to_string(self)? + "\n";
            own_files::replace_durably(&path(project), line.as_bytes())
        };
        write().doing(format_args!("write {}", show(&path(project))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens_and_holds_for_its_own_receiver_and_journal_alone() {
        let state = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("fixtures/signed-v1");
        let saved = Cursor::read(&Project::new(PathBuf::new(), state)).unwrap();
        let goal = Cursor { seq: saved.seq + 1, ..saved.clone() };
        assert!(saved.seq > 0 && saved.leads_to(&goal));
        assert!(!saved.leads_to(&Cursor { to: "tcp://other:514".into(), ..goal.clone() }));
        assert!(!saved.leads_to(&Cursor { journal: "other".into(), ..goal.clone() }));
        assert!(!goal.leads_to(&saved));
    }
}
