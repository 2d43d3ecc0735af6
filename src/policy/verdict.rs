//! What the policy answers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::path::RelPath;
use crate::version::Shape;

/// What the gate does with a write, from the loosest to the strictest.
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Hold,
    Private,
    Deny,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Hold => "hold",
            Self::Private => "private",
            Self::Deny => "deny",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// When a host tool acts on a path, the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    Open,
    Routine,
    Explicit,
    Instructs,
}

impl Trigger {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Routine => "routine",
            Self::Explicit => "explicit",
            Self::Instructs => "instructs",
        }
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A rule as people see it. The holding area stores it with each held path, so that the queue
/// explains itself after the rule's file has gone.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuleInfo {
    pub id: String,
    /// The host tool that trusts the path.
    pub tool: String,
    pub trigger: Trigger,
    pub reason: String,
    /// The command that rebuilds a private tree on the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebuild: Option<String>,
    /// A private file that each view keeps for itself, such as an editor's swap file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_view: bool,
}

/// The rules that the core treats in a way of their own. No rule from a rule file is among them,
/// since none keeps such an id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuleClass {
    /// Git's objects, of which all views have one copy.
    GitObjects,
    /// Git's index, of which all views have one copy. Editors refresh it all the time.
    GitIndex,
    /// The rest of the data that they share: refs, `HEAD` and bookkeeping.
    GitShared,
    /// Git's data that could run, of which each view has its own.
    GitPerView,
    /// Private files that a view which is not confined may write, and may not read: the trash.
    WriteOnly,
    /// Files that are private because git ignores them.
    Ignored,
    /// The denial of everything by `--read-only`.
    ReadOnly,
    /// The denial of what no `--allow` names.
    NotAllowed,
    Ordinary,
}

impl RuleClass {
    /// The journal and the holding area store a rule's id, and nothing else that tells its class.
    pub fn of(id: &str) -> Self {
        match id {
            "git-objects" => Self::GitObjects,
            "git-index" => Self::GitIndex,
            "git-state" | "git-refs" | "git-bookkeeping" | "git-head" | "git-packed-refs" => {
                Self::GitShared
            }
            "git-sequencer" | "git-sample-hooks" | "git-resolutions" | "git-new-work-tree" => {
                Self::GitPerView
            }
            "trash" | "mypy-missing-stubs" => Self::WriteOnly,
            "ignored-output" | "ignored-report" | "ignored-library" | "ignored-make-state" => {
                Self::Ignored
            }
            "read-only" => Self::ReadOnly,
            "allow" => Self::NotAllowed,
            _ => Self::Ordinary,
        }
    }
}

impl RuleInfo {
    /// Whether it holds a path only because that was written in a draft.
    pub fn is_for_draft(&self) -> bool {
        self.id == Self::builtin(super::Builtin::Draft).id
    }

    pub fn class(&self) -> RuleClass {
        RuleClass::of(&self.id)
    }

    /// Whether what it makes private is git's own data, of which all views have one copy.
    pub fn is_shared(&self) -> bool {
        matches!(self.class(), RuleClass::GitObjects | RuleClass::GitIndex | RuleClass::GitShared)
    }

    /// As [`Self::is_shared`], or git's data that could run, of which each view has its own.
    pub fn is_git_state(&self) -> bool {
        self.is_shared() || self.class() == RuleClass::GitPerView
    }
}

/// A verdict with its reason. Anybody can make a strict one, but only [`super::Policy::judge`] can
/// make one that gives a [`Pass`].
#[must_use]
#[derive(Debug, Clone)]
pub struct Decision {
    verdict: Verdict,
    rule: Arc<RuleInfo>,
    tree: Option<RelPath>,
    /// The path and shape that may be written.
    passed: Option<(RelPath, Shape)>,
}

/// Proof that the policy lets a view leave something of one shape at one path, or take it away.
#[derive(Debug)]
pub struct Pass {
    path: RelPath,
    shape: Shape,
}

impl Pass {
    pub fn path(&self) -> &RelPath {
        &self.path
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }
}

impl Decision {
    pub(super) fn new(verdict: Verdict, rule: Arc<RuleInfo>, tree: Option<RelPath>) -> Self {
        Self { verdict, rule, tree, passed: None }
    }

    /// Makes it the decision on a write of `shape` to `path`.
    pub(super) fn on_write(mut self, path: &RelPath, shape: Shape) -> Self {
        self.passed = (self.verdict == Verdict::Pass).then(|| (path.clone(), shape));
        self
    }

    pub fn hold(rule: Arc<RuleInfo>, tree: Option<RelPath>) -> Self {
        Self::new(Verdict::Hold, rule, tree)
    }

    pub fn private(rule: Arc<RuleInfo>, tree: Option<RelPath>) -> Self {
        Self::new(Verdict::Private, rule, tree)
    }

    pub fn deny(rule: Arc<RuleInfo>) -> Self {
        Self::new(Verdict::Deny, rule, None)
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub fn rule(&self) -> &Arc<RuleInfo> {
        &self.rule
    }

    /// The directory that is decided as a whole and holds (or is) the path: a virtual
    /// environment, a new git directory, a private tree.
    pub fn tree(&self) -> Option<&RelPath> {
        self.tree.as_ref()
    }

    pub fn set_tree(&mut self, tree: Option<RelPath>) {
        self.tree = tree;
    }

    pub fn pass(&self) -> Option<Pass> {
        self.passed.clone().map(|(path, shape)| Pass { path, shape })
    }
}

/// Whether a file may be private because git ignores it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ignored {
    No,
    /// The host has a file there, which a person may have written.
    OnHost,
    /// The host has nothing there, or only a compiled program.
    Replaceable,
}

/// What exists already. A verdict depends on nothing else but the path and its shape.
pub trait Context {
    /// Whether `path` exists in the real tree or in the holding area.
    fn exists(&self, path: &RelPath) -> bool;
    /// Whether `path` exists in the real tree.
    fn exists_real(&self, path: &RelPath) -> bool;
    /// Whether the project's git index lists anything at or beneath `path`.
    fn tracked(&self, path: &RelPath) -> bool;
    /// The rule for a file that approved content names.
    fn named(&self, _: &RelPath) -> Option<&Arc<RuleInfo>> {
        None
    }
    /// Whether holdfs has to read in the directory `path` to know what is named.
    fn needs_reading(&self, _: &RelPath) -> bool {
        false
    }
    /// Whether the style sheet at `path` has a directive that loads code, or is about to get one.
    fn loads_code(&self, _: &RelPath) -> bool {
        false
    }
    /// Only an agent's write gets an answer other than [`Ignored::No`].
    fn ignored(&self, _: &RelPath) -> Ignored {
        Ignored::No
    }
}

/// A project with nothing in it.
pub struct Empty;

impl Context for Empty {
    fn exists(&self, _: &RelPath) -> bool {
        false
    }

    fn exists_real(&self, _: &RelPath) -> bool {
        false
    }

    fn tracked(&self, _: &RelPath) -> bool {
        false
    }
}
