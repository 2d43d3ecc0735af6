//! An undo as people ask for it and see it.

use serde::{Deserialize, Serialize};

use crate::git::Restore;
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
    /// The run also changed a stash, which stays as it is.
    pub changed_stash: bool,
    /// The number by which it can itself be undone, once it is done.
    pub number: Option<u64>,
    /// The id of the change that it has put into the queue.
    pub queued: Option<String>,
}

impl Undo {
    pub(super) fn new(subject: Subject, steps: Vec<Step>) -> Self {
        Self { subject, steps, refs: Vec::new(), changed_stash: false, number: None, queued: None }
    }

    pub fn refs_to_restore(&self) -> impl Iterator<Item = &Restore> {
        self.refs.iter().filter(|restore| restore.obstacle.is_none())
    }

    /// Stands for exactly the steps that would be taken.
    pub fn digest(&self) -> String {
        let steps: Vec<_> = self.steps.iter().filter(|step| !step.is_skipped()).collect();
        let taken = serde_json::to_vec(&(steps, Vec::from_iter(self.refs_to_restore())));
        blake3::hash(&taken.expect("steps have only text keys")).to_string()
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Run { number: u64, began: String, jail: Option<(u64, Vec<String>)>, undoes: Option<u64> },
    Rejected { id: String, view: Side },
}

impl Subject {
    /// The view that holds what goes into the queue. An old version is not the agent's own writing,
    /// so it goes where a secret stays one.
    pub(super) fn side(&self) -> Side {
        match self {
            Self::Run { .. } => Side::PERSON,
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
}

impl Step {
    pub(super) fn new(path: RelPath, now: Option<Version>, then: Option<Version>) -> Self {
        Self { path, now, then, from: None, saved_meanwhile: false, fate: Fate::Lands }
    }

    pub fn is_skipped(&self) -> bool {
        matches!(self.fate, Fate::Skipped(_))
    }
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
            Self::NeverLands => "the rules make it private, or deny it",
        }
    }
}
