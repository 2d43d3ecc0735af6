//! A project's drafts. Each is a project of its own, with its own daemon, journal and holding area.
//! It has the project's path, and its tree is a copy of the project that nothing ever changes.

mod copy;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Project;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::Kind;

const FORMAT: u32 = 1;
const DRAFTS: &str = "drafts";
const RECORD: &str = "draft.json";
const COPY: &str = "copy";

#[derive(Debug, Clone)]
pub struct Draft {
    project: Project,
    record: Record,
}

/// `draft.json`. A draft's directory without it is one whose making was cut short.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    v: u32,
    name: String,
    began: Timestamp,
    standing: Standing,
    ended: Option<Timestamp>,
    lent: BTreeSet<RelPath>,
    start: Option<String>,
    synced: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Open,
    Landed,
    Dropped,
    /// `gc` has removed all of it but its journal.
    Removed,
}

/// How a draft's repository differs from the host's when it begins.
pub struct GitStart {
    /// `None` before the first commit.
    pub commit: Option<String>,
    /// The files that put it on its own branch, each with its content.
    pub files: Vec<(RelPath, Vec<u8>)>,
}

/// While it lives, no other process begins or restores a draft of the project.
pub struct Naming(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Landed => "landed",
            Self::Dropped => "dropped",
            Self::Removed => "removed",
        }
    }
}

impl Draft {
    /// Copies the project. `is_lent` tells the paths that the draft shares with the host instead.
    pub fn begin(
        (main, _): (&Project, &Naming),
        name: &str,
        git: impl FnOnce(&Tree) -> Result<Option<GitStart>>,
        is_lent: &dyn Fn(&RelPath, Kind) -> bool,
    ) -> Result<Self> {
        let numbers = main.draft_numbers()?;
        let project = main.draft_at(numbers.last().map_or(1, |last| last + 1), name);
        let making = format!("make the draft {name}");
        let make = || -> Result<Self> {
            project.create_state()?;
            let (host, copy) = (main.tree()?, project.state.join(COPY));
            let mut copied = copy::Copied::of(&host, &copy, is_lent).doing(&making)?;
            // The host's `HEAD` may have moved meanwhile, so the copy says where the draft starts.
            let git = git(&Tree::of_draft(&copy, host, copied.lent().clone()).doing(&making)?)?;
            for (path, content) in git.iter().flat_map(|git| &git.files) {
                copied.put(path, content).doing(&making)?;
            }
            let record = Record {
                v: FORMAT,
                name: name.into(),
                began: Timestamp::now(),
                standing: Standing::Open,
                ended: None,
                lent: copied.finish().doing(&making)?,
                start: git.and_then(|git| git.commit),
                synced: Vec::new(),
            };
            let draft = Self { project: project.clone(), record };
            draft.save().map(|()| draft)
        };
        make().inspect_err(|_| drop(copy::remove(&project.state)))
    }

    /// The draft that `project` is.
    pub fn of(project: &Project) -> Result<Self> {
        let record = Record::read(&project.state)?
            .ok_or_else(|| Error::new(format_args!("{} has no draft", show(&project.state))))?;
        Ok(Self { project: project.clone(), record })
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// For reading what would land: the real tree, with the draft's store.
    pub fn against_real_tree(&self) -> Project {
        Project::new(self.project.root.clone(), self.project.state.clone())
    }

    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub fn began(&self) -> Timestamp {
        self.record.began
    }

    /// The paths that it shares with the host.
    pub fn lent(&self) -> impl Iterator<Item = &RelPath> {
        self.record.lent.iter()
    }

    /// Tells it from other drafts of the same name.
    pub fn number(&self) -> u64 {
        let name = self.project.state.file_name().and_then(|name| name.to_str()?.parse().ok());
        name.expect("a draft's directory has its number")
    }

    pub fn standing(&self) -> Standing {
        self.record.standing
    }

    /// When it was landed or dropped.
    pub fn ended(&self) -> Option<Timestamp> {
        self.record.ended
    }

    /// The host's commit when it began, and each onto which it has been rebased since.
    pub fn foundations(&self) -> (Option<&str>, &[String]) {
        (self.record.start.as_deref(), &self.record.synced)
    }

    pub fn check_open(&self) -> Result<()> {
        let (name, standing) = (self.name(), self.standing());
        if standing == Standing::Open {
            return Ok(());
        }
        self.check_kept()?;
        Err(Error::new(format_args!("the draft {name} has been {}", standing.name()))
            .hint(format_args!("`holdfs draft restore {name}` brings it back")))
    }

    pub fn check_kept(&self) -> Result<()> {
        if self.standing() != Standing::Removed {
            return Ok(());
        }
        let name = self.name();
        Err(Error::new(format_args!("gc has removed the draft {name}"))
            .hint(format_args!("`holdfs --draft {name} log` still has its record")))
    }

    /// The caller has the draft's lock.
    pub fn set_standing(&mut self, standing: Standing) -> Result<()> {
        self.record.ended = (standing != Standing::Open).then(Timestamp::now);
        self.record.standing = standing;
        self.save()
    }

    /// The caller has the draft's lock.
    pub fn note_sync(&mut self, onto: &str) -> Result<()> {
        self.record.synced.retain(|earlier| earlier != onto);
        self.record.synced.push(onto.into());
        self.save()
    }

    /// Removes all but the journal. The caller has the draft's lock.
    pub fn remove_content(&mut self) -> Result<()> {
        self.set_standing(Standing::Removed)?;
        let remove = |dir: &PathBuf| copy::remove(dir).doing(format_args!("remove {}", show(dir)));
        self.content_dirs().iter().try_for_each(remove)
    }

    /// Whether there is anything for [`Self::remove_content`] to remove.
    pub fn has_content(&self) -> bool {
        self.content_dirs().iter().any(|dir| dir.exists())
    }

    fn content_dirs(&self) -> [PathBuf; 4] {
        let own = &self.project;
        [own.holding_dir(), own.store_dir(), own.recordings_dir(), own.state.join(COPY)]
    }

    fn save(&self) -> Result<()> {
        let (path, json) = (self.project.state.join(RECORD), serde_json::to_vec(&self.record));
        own_files::replace_durably(&path, &json.expect("its keys are text"))
            .doing(format_args!("write {}", show(&path)))
    }
}

impl Record {
    fn read(state: &Path) -> Result<Option<Self>> {
        let path = state.join(RECORD);
        let json = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => json.doing(format_args!("read {}", show(&path)))?,
        };
        match serde_json::from_slice::<Self>(&json) {
            Ok(record) if record.v == FORMAT => Ok(Some(record)),
            _ => Err(Error::new(format_args!("{} has an unknown format", show(&path)))
                .hint("a later holdfs may have written it; upgrade holdfs")),
        }
    }
}

impl Project {
    /// The project itself, if this is one of its drafts.
    pub fn without_draft(&self) -> Self {
        let levels = if self.draft.is_some() { 2 } else { 0 };
        let state = self.state.ancestors().nth(levels).expect("a draft is in its project's state");
        Self::new(self.root.clone(), state.into())
    }

    /// What the views lie over: the real tree, or a draft's copy of it.
    pub fn tree(&self) -> Result<Tree> {
        let host = Tree::of_project(&self.root)?;
        let Some(name) = &self.draft else { return Ok(host) };
        let draft = Draft::of(self)?;
        draft.check_kept()?;
        Tree::of_draft(&self.state.join(COPY), host, draft.record.lent)
            .doing(format_args!("open the draft {name}"))
    }

    /// The oldest first, with those that have ended.
    pub fn drafts(&self) -> Result<Vec<Draft>> {
        let (main, mut drafts) = (self.without_draft(), Vec::new());
        for number in main.draft_numbers()? {
            if let Some(record) = Record::read(&main.draft_dir(number))? {
                drafts.push(Draft { project: main.draft_at(number, &record.name), record });
            }
        }
        Ok(drafts)
    }

    /// The open draft of this name, or else the one that ended last.
    pub fn find_draft(&self, name: &str) -> Result<Option<Draft>> {
        let named = self.drafts()?.into_iter().filter(|draft| draft.name() == name);
        Ok(named.max_by_key(|draft| {
            let standing = draft.standing();
            (standing == Standing::Open, standing != Standing::Removed, draft.ended())
        }))
    }

    /// As [`Self::find_draft`], with an error for a person.
    pub fn draft_named(&self, name: &str) -> Result<Draft> {
        self.find_draft(name)?.ok_or_else(|| {
            Error::new(format_args!("there is no draft {name}"))
                .hint("`holdfs draft list --all` lists them")
        })
    }

    /// Waits for the right to give a draft a name, and removes any whose making was cut short.
    pub fn name_drafts(&self) -> Result<Naming> {
        self.create_state()?;
        let dir = self.state.join(DRAFTS);
        let locked = own_files::make_dir(&dir).and_then(|()| File::open(&dir));
        let locked = locked.and_then(|file| file.lock().map(|()| Naming(file)));
        let naming = locked.doing(format_args!("lock {}", show(&dir)))?;
        for unfinished in self.draft_numbers()?.into_iter().map(|number| self.draft_dir(number)) {
            if Record::read(&unfinished)?.is_none() && !unfinished.join("journal").exists() {
                copy::remove(&unfinished).doing(format_args!("remove {}", show(&unfinished)))?;
            }
        }
        Ok(naming)
    }

    fn draft_numbers(&self) -> Result<BTreeSet<u64>> {
        let dir = self.state.join(DRAFTS);
        let entries = match fs::read_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
            entries => entries.doing(format_args!("list {}", show(&dir)))?,
        };
        Ok(entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }

    fn draft_dir(&self, number: u64) -> PathBuf {
        self.state.join(DRAFTS).join(number.to_string())
    }

    fn draft_at(&self, number: u64, name: &str) -> Self {
        Self { root: self.root.clone(), state: self.draft_dir(number), draft: Some(name.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_of_a_drafts_record_is_read() {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join(RECORD), include_str!("../../../fixtures/draft-v1.json"))
            .unwrap();
        let record = Record::read(state.path()).unwrap().unwrap();
        assert_eq!((record.name.as_str(), record.standing), ("login", Standing::Dropped));
        assert_eq!((record.lent.len(), record.synced.len()), (2, 1));
    }
}
