//! What one sync of git leaves for the next, and for the queue.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use crate::fs::parts::News;
use crate::git::{CommitNames, Judged, Memo, Report};
use crate::path::RelPath;

pub struct GitMemory {
    /// The holding area's directory, which has a file of judged commits for each repository.
    dir: PathBuf,
    repositories: HashMap<RelPath, Remembered>,
    /// What the last sync of each repository found.
    reports: BTreeMap<RelPath, Report>,
    /// By git directory and branch: how many commits have been made again on top of the host's.
    replayed: BTreeMap<(RelPath, RelPath), usize>,
}

/// What need not be worked out again for one repository.
pub struct Remembered {
    pub memo: Memo,
    pub judged: Judged,
    pub names: CommitNames,
}

impl GitMemory {
    pub fn new(holding_dir: &Path) -> Self {
        let (repositories, reports, replayed) = Default::default();
        Self { dir: holding_dir.into(), repositories, reports, replayed }
    }

    /// Tells this project's pins from those of another work tree's.
    pub fn key(&self) -> String {
        blake3::hash(self.dir.as_os_str().as_encoded_bytes()).to_hex()[..8].into()
    }

    /// It is read from the disk at the first call.
    pub fn of(&mut self, dir: &RelPath) -> &mut Remembered {
        self.repositories.entry(dir.clone()).or_insert_with(|| {
            let name = format!("judged-{}.json", &blake3::hash(dir.as_bytes()).to_hex()[..16]);
            let (memo, names) = Default::default();
            Remembered { memo, judged: Judged::open(self.dir.join(name)), names }
        })
    }

    /// Forgets what the views' work since the last sync has outdated.
    pub fn take_in(&mut self, dir: &RelPath, news: News) -> io::Result<()> {
        if news.is_new_fork {
            self.forget(dir)?;
        } else if news.has_new_objects {
            let Remembered { memo, judged, .. } = self.of(dir);
            memo.forget_deepening();
            judged.forget_refusals();
        }
        Ok(())
    }

    /// For a repository whose copy in the views begins or ends.
    pub fn forget(&mut self, dir: &RelPath) -> io::Result<Memo> {
        let Remembered { memo, judged, .. } = self.of(dir);
        judged.keep_only(&Default::default());
        judged.save().map(|()| std::mem::take(memo))
    }

    pub fn reports(&self) -> &BTreeMap<RelPath, Report> {
        &self.reports
    }

    pub fn set_reports(&mut self, reports: BTreeMap<RelPath, Report>) {
        self.reports = reports;
    }

    pub fn replayed(&self) -> &BTreeMap<(RelPath, RelPath), usize> {
        &self.replayed
    }

    pub fn note_replayed(&mut self, dir: &RelPath, branch: RelPath, count: usize) {
        *self.replayed.entry((dir.clone(), branch)).or_default() += count;
    }
}
