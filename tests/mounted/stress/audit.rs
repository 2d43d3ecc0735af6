//! Compares what has changed in the real tree with what the journal has gained.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use serde::Deserialize;

use super::ledger::passes;
use crate::harness::{Project, Snapshot};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Record {
    op: String,
    path: String,
    from: String,
    made: Vec<String>,
    verdict: String,
    blake3: Option<String>,
}

pub struct Audit {
    real: PathBuf,
    journal: PathBuf,
    before: Snapshot,
    /// The length of the journal's whole records at that time.
    start: usize,
}

impl Audit {
    /// The project must have a journal, and be at rest.
    pub fn begin(project: &Project) -> Self {
        let states = fs::read_dir(project.scratch.path("state/holdfs")).unwrap();
        let mut journals = states.map(|it| it.unwrap().path().join("journal"));
        let journal = journals.find(|it| it.exists()).unwrap().join("0000000000000001.jsonl");
        let (real, before) = (project.real.root.clone(), Snapshot::of(&project.real));
        let mut audit = Self { real, journal, before, start: 0 };
        audit.start = audit.new_lines().len();
        audit
    }

    fn new_lines(&self) -> String {
        let mut text = fs::read_to_string(&self.journal).unwrap().split_off(self.start);
        text.truncate(text.rfind('\n').map_or(0, |at| at + 1));
        text
    }

    /// For the moment after a crash, when holdfs's temporary files may still be there.
    #[track_caller]
    pub fn check_unrecovered(&self) {
        self.check_except(|path| path.contains(".holdfs-"));
    }

    /// Each passing file that has changed has a record, and any other path an approval of what it
    /// now has. Git's own data is for git to check.
    #[track_caller]
    pub fn check(&self) {
        self.check_except(|_| false);
    }

    #[track_caller]
    fn check_except(&self, is_excused: impl Fn(&str) -> bool) {
        let (changed, lines) = (self.before.changed(), self.new_lines());
        let records: Vec<Record> =
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for path in changed.into_iter().filter(|it| !is_excused(it) && !it.starts_with(".git/")) {
            let file = self.real.join(&path);
            let target = file.read_link().map(|it| it.into_os_string().into_vec());
            let content = target.or_else(|_| fs::read(&file)).ok();
            let hash = content.map(|it| blake3::hash(&it).to_string());
            let explains = |it: &Record| match it.op.as_str() {
                "approve" if it.path == path => it.blake3 == hash || file.is_dir(),
                "approve" => it.made.contains(&path),
                "seen" | "failed" => false,
                _ => passes(&path) && (it.from == path || it.path == path && it.verdict == "pass"),
            };
            assert!(records.iter().any(explains), "nothing explains {path} ({hash:?}) in\n{lines}");
        }
    }
}
