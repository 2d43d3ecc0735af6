//! An undo as people ask for it and see it.

use serde::{Deserialize, Serialize};

use super::snapshot::Held;
use crate::git::{Restore, Value};
use crate::journal::Savepoint;
use crate::path::RelPath;
use crate::version::{Side, Version};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Wish {
    /// The default is the last run that changed the real tree.
    pub run: Option<u64>,
    /// Bring back the last rejected change instead.
    pub rejected: bool,
    /// None means all.
    pub paths: Vec<RelPath>,
    /// The [`Undo::digest`] that the person agreed to. Without one, nothing changes.
    pub agreed: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Undo {
    pub subject: Subject,
    /// In path order.
    pub steps: Vec<Step>,
    pub refs: Vec<Restore>,
    /// What changes in the holding area, on the way to a savepoint.
    #[serde(default)]
    pub queue: Vec<QueueStep>,
    #[serde(default)]
    pub view_refs: Vec<ViewRef>,
    /// The run also changed a stash, which stays as it is.
    pub changed_stash: bool,
    /// The number by which it can itself be undone, once it is done.
    pub number: Option<u64>,
    /// The id of the change that it has put into the queue.
    pub queued: Option<String>,
}

impl Undo {
    pub(super) fn new(subject: Subject, steps: Vec<Step>) -> Self {
        let (refs, queue, view_refs) = Default::default();
        Self {
            subject,
            steps,
            refs,
            queue,
            view_refs,
            changed_stash: false,
            number: None,
            queued: None,
        }
    }

    pub fn refs_to_restore(&self) -> impl Iterator<Item = &Restore> {
        self.refs.iter().filter(|restore| restore.obstacle.is_none())
    }

    pub fn queue_steps_to_take(&self) -> impl Iterator<Item = &QueueStep> {
        self.queue.iter().filter(|step| step.skipped.is_none())
    }

    pub fn view_refs_to_move(&self) -> impl Iterator<Item = &ViewRef> {
        self.view_refs.iter().filter(|step| step.obstacle.is_none())
    }

    pub fn skips_any(&self) -> bool {
        self.steps.iter().any(Step::is_skipped)
            || self.refs_to_restore().count() < self.refs.len()
            || self.queue_steps_to_take().count() < self.queue.len()
            || self.view_refs_to_move().count() < self.view_refs.len()
    }

    /// Stands for exactly the steps that would be taken.
    pub fn digest(&self) -> String {
        let steps: Vec<_> = self.steps.iter().filter(|step| !step.is_skipped()).collect();
        let mut taken = serde_json::to_vec(&(steps, Vec::from_iter(self.refs_to_restore())));
        let held = Vec::from_iter(self.queue_steps_to_take());
        let view_refs = Vec::from_iter(self.view_refs_to_move());
        // Without those, a daemon of an earlier version works out the same digest.
        if !held.is_empty() || !view_refs.is_empty() {
            taken = taken.and_then(|rest| serde_json::to_vec(&(rest, held, view_refs)));
        }
        blake3::hash(&taken.expect("steps have only text keys")).to_string()
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Run { number: u64, began: String, jail: Option<(u64, Vec<String>)>, undoes: Option<u64> },
    Savepoint(Savepoint),
    Rejected { id: String, view: Side },
}

impl Subject {
    /// The view that holds what goes into the queue. An old version is not the agent's own writing,
    /// so it goes where a secret stays one.
    pub(super) fn side(&self) -> Side {
        match self {
            Self::Run { .. } | Self::Savepoint(_) => Side::PERSON,
            Self::Rejected { view, .. } => *view,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub path: RelPath,
    pub now: Option<Version>,
    /// What comes back.
    pub then: Option<Version>,
    /// Where the run moved it to.
    pub from: Option<RelPath>,
    /// What comes back is a version that somebody else saved during the run.
    #[serde(default)]
    pub saved_meanwhile: bool,
    pub fate: Fate,
    /// A later version of the file, which may have what comes back as its start.
    #[serde(skip)]
    pub(super) later: Option<Version>,
}

impl Step {
    pub(super) fn new(path: RelPath, now: Option<Version>, then: Option<Version>) -> Self {
        Self { path, now, then, from: None, saved_meanwhile: false, fate: Fate::Lands, later: None }
    }

    pub fn is_skipped(&self) -> bool {
        matches!(self.fate, Fate::Skipped(_))
    }
}

/// A held entry that is not as it was at a savepoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct QueueStep {
    pub view: Side,
    pub path: RelPath,
    pub now: Holds,
    pub then: Holds,
    pub skipped: Option<Why>,
    /// The entry that is held again, of which `then` is the version.
    #[serde(skip)]
    pub(super) entry: Option<Held>,
}

/// What a view holds at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    Nothing,
    Deletion,
    Version(Version),
}

impl Holds {
    pub(super) fn of(entry: Option<&Held>) -> Self {
        entry.map_or(Self::Nothing, |held| held.version.map_or(Self::Deletion, Self::Version))
    }

    pub fn version(self) -> Option<Version> {
        if let Self::Version(version) = self { Some(version) } else { None }
    }

    pub fn is_dir(self) -> bool {
        self.version().is_some_and(Version::is_dir)
    }
}

/// A ref of the views that is not as it was at a savepoint. With no value, it is as the host has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ViewRef {
    /// The git directory.
    pub dir: RelPath,
    pub name: RelPath,
    pub now: Option<Value>,
    pub then: Option<Value>,
    /// Why it stays as it is.
    pub obstacle: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Lands,
    /// It goes into the queue.
    Held,
    Skipped(Why),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    Changed,
    Unreadable,
    Gone,
    OtherEnd,
    NotEmpty,
    NoDirectory,
    Occupied,
    NeverLands,
    Masked,
    Shared,
    Repository,
}

impl Why {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Changed => "it has changed since",
            Self::Unreadable => "it cannot be read",
            Self::Gone => "the store no longer has its old content",
            Self::OtherEnd => "the other end of its move is skipped",
            Self::NotEmpty => "files stay in it",
            Self::NoDirectory => "its directory cannot be made",
            Self::Occupied => "a held change is in the way; decide that first",
            Self::Masked => "its name has a passed value, which the journal does not",
            Self::Shared => "another agent that ran at the same time changed it too",
            Self::Repository => "only approve or reject makes or removes a repository",
            Self::NeverLands => "the rules make it private, or deny it",
        }
    }
}
