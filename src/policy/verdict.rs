//! What the policy answers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::path::RelPath;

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

impl RuleInfo {
    /// Whether what it makes private is git's own data, of which both views have one copy.
    pub fn is_shared(&self) -> bool {
        let kind = self.id.strip_prefix("git-").unwrap_or_default();
        matches!(
            kind,
            "state" | "objects" | "refs" | "index" | "bookkeeping" | "head" | "packed-refs"
        )
    }

    /// As [`Self::is_shared`], or git's data that could run, of which each view has its own.
    pub fn is_git_state(&self) -> bool {
        let kind = self.id.strip_prefix("git-").unwrap_or_default();
        self.is_shared()
            || matches!(kind, "sequencer" | "sample-hooks" | "resolutions" | "new-work-tree")
    }
}

#[must_use]
#[derive(Debug, Clone)]
pub struct Decision {
    pub verdict: Verdict,
    pub rule: Arc<RuleInfo>,
    /// The directory that is decided as a whole and holds (or is) the path: a virtual
    /// environment, a new git directory, a private tree.
    pub tree: Option<RelPath>,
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
