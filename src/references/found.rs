//! What following the references gives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo, is_python_shadow};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Extent {
    File,
    /// Every file beneath the directory.
    Tree,
    /// The files directly in it.
    Programs,
    /// The files in it that Python would import in place of a standard module.
    PythonPath,
}

impl Extent {
    /// `rest` is a file's path from the target's, in lower case.
    pub fn covers(self, rest: &[u8]) -> bool {
        match self {
            Self::File => rest.is_empty(),
            Self::Tree => true,
            Self::Programs => !rest.contains(&b'/'),
            Self::PythonPath => RelPath::new(rest).is_ok_and(|it| is_python_shadow(&it)),
        }
    }
}

/// One file's naming of the next.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    /// A path in the project, a file outside it, or a variable.
    pub file: String,
    /// The part of it, such as a task or a key. It may be empty.
    pub part: String,
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.part.is_empty() {
            true => f.write_str(&self.file),
            false => write!(f, "{} ({})", self.file, self.part),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    pub path: RelPath,
    pub extent: Extent,
    /// With the tool and the trigger of the file at the start of the chain.
    pub rule: Arc<RuleInfo>,
    pub chain: Vec<Step>,
    /// Where the command that names it runs.
    pub cwd: RelPath,
    /// As against a name that an import would try first, if it were there.
    pub is_spelled_out: bool,
}

/// Something that the host runs with nobody asking for it by name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    pub rule: Arc<RuleInfo>,
    pub at: Step,
    pub command: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unfollowed {
    pub file: String,
    pub why: String,
}

#[derive(Debug, Default)]
pub struct References {
    /// By path in lower case, since rules fold case too.
    targets: BTreeMap<Vec<u8>, Vec<Target>>,
    pub commands: Vec<Command>,
    pub unfollowed: BTreeSet<Unfollowed>,
    /// Every path whose change could change the rest.
    pub(super) looked_at: BTreeSet<RelPath>,
    /// The directories of which any name could.
    pub(super) listed: BTreeSet<RelPath>,
}

impl References {
    /// The most urgent reason for a path is kept.
    /// `target` comes with the rule of the file at the start of its chain.
    pub(super) fn add(&mut self, target: Target) {
        let same = self.targets.entry(target.path.as_bytes().to_ascii_lowercase()).or_default();
        let rank = |it: &Target| (it.rule.trigger, !it.is_spelled_out);
        same.retain(|it| it.extent != target.extent || rank(it) <= rank(&target));
        if same.iter().all(|it| it.extent != target.extent) {
            let by = target.chain.last().map(ToString::to_string).unwrap_or_default();
            let what = if target.extent == Extent::File { "it" } else { "its directory" };
            let rule = RuleInfo {
                tool: target.rule.tool.clone(),
                trigger: target.rule.trigger,
                reason: format!("{by} names {what}."),
                ..(*RuleInfo::builtin(Builtin::Named)).clone()
            };
            same.push(Target { rule: rule.into(), ..target });
        }
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.values().flatten()
    }

    pub fn has(&self, other: &Target) -> bool {
        let same = self.targets.get(&other.path.as_bytes().to_ascii_lowercase());
        same.is_some_and(|same| same.iter().any(|it| it.extent == other.extent))
    }

    /// The most urgent reason for which the file at `path` is gated.
    pub fn target(&self, path: &RelPath) -> Option<&Target> {
        if self.targets.is_empty() {
            return None;
        }
        let key = path.as_bytes().to_ascii_lowercase();
        let ends = key.iter().enumerate().filter(|(_, b)| **b == b'/').map(|(at, _)| at);
        let found = [0, key.len()].into_iter().chain(ends).flat_map(|end| {
            let rest = key[end..].strip_prefix(b"/").unwrap_or(&key[end..]);
            self.targets
                .get(&key[..end])
                .into_iter()
                .flatten()
                .filter(move |it| it.extent.covers(rest))
        });
        found.min_by_key(|it| it.rule.trigger)
    }

    pub fn chain(&self, path: &RelPath) -> Vec<Step> {
        self.target(path).map(|it| it.chain.clone()).unwrap_or_default()
    }

    /// Whether a change at or beneath `path` can change what is named.
    pub fn depends_on(&self, path: &RelPath) -> bool {
        self.looked_at.contains(path)
            || self.looked_at.range::<[u8], _>(path.beneath().bounds()).next().is_some()
            || self.listed.contains(&path.parent())
    }

    /// The directories in which such a change would happen.
    pub fn directories(&self) -> BTreeSet<RelPath> {
        self.looked_at.iter().map(RelPath::parent).chain(self.listed.iter().cloned()).collect()
    }
}
