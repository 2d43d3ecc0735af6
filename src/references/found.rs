//! What following the references gives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Content;
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo, is_python_shadow};
use crate::version::Kind;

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

impl Target {
    /// The files that `content` has of it.
    pub fn files<'a>(&'a self, content: &'a dyn Content) -> impl Iterator<Item = RelPath> + 'a {
        let mut todo =
            Vec::from_iter(content.kind(&self.path).map(|kind| (self.path.clone(), kind)));
        std::iter::from_fn(move || {
            while let Some((path, kind)) = todo.pop() {
                let rest = path.strip_prefix(&self.path)?;
                let is_searched =
                    self.extent == Extent::Tree || self.extent != Extent::File && rest.is_root();
                if kind != Kind::Dir {
                    if self.extent.covers(&rest.as_bytes().to_ascii_lowercase()) {
                        return Some(path);
                    }
                } else if is_searched && super::can_name(&path) {
                    todo.extend(content.names(&path));
                }
            }
            None
        })
    }
}

/// The top, a path itself and each directory between, with the rest of the path from there.
pub(super) fn keys_above(path: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let slashes = path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(at, _)| at);
    [0, path.len()].into_iter().chain(slashes).map(|end| {
        let (key, rest) = path.split_at(end);
        (key, rest.strip_prefix(b"/").unwrap_or(rest))
    })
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
    /// What the tips of the local branches name.
    on_branches: Option<Box<References>>,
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
        let on_branch = self.on_branches.as_ref().and_then(|named| named.target(path));
        self.own_target(path).into_iter().chain(on_branch).min_by_key(|target| target.rule.trigger)
    }

    /// As [`Self::target`], leaving out what only a branch names.
    pub fn own_target(&self, path: &RelPath) -> Option<&Target> {
        if self.targets.is_empty() {
            return None;
        }
        let lowered = path.as_bytes().to_ascii_lowercase();
        let found = keys_above(&lowered).flat_map(|(key, rest)| {
            self.targets.get(key).into_iter().flatten().filter(|target| target.extent.covers(rest))
        });
        found.min_by_key(|target| target.rule.trigger)
    }

    /// Replaces what the branches name.
    pub fn set_branch_targets(&mut self, targets: impl IntoIterator<Item = Target>) {
        let mut named = Self::default();
        targets.into_iter().for_each(|target| named.add(target));
        self.on_branches = Some(Box::new(named));
    }

    /// What a branch names, and the real tree does not.
    pub fn branch_targets(&self) -> impl Iterator<Item = &Target> {
        let all = self.on_branches.iter().flat_map(|named| named.targets());
        all.filter(|target| !self.has(target))
    }

    /// The paths that were looked at, whether or not they exist.
    pub fn inputs(&self) -> impl Iterator<Item = &RelPath> {
        self.looked_at.iter()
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
