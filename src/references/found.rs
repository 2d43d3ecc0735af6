//! What following the references gives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::follow::At;
use super::selection::{Glob, Selection};
use super::{Content, modules};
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
    /// The files that would give Python a new name to import from it.
    NewModules,
    /// The files beneath it that have one of the target's names.
    Matching,
    /// The files from which make would build one of those by itself.
    MadeFrom,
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

#[derive(Debug, Clone)]
pub struct Target {
    pub path: RelPath,
    pub extent: Extent,
    pub names: Selection,
    /// With the tool and the trigger of the file at the start of the chain.
    pub rule: Arc<RuleInfo>,
    pub chain: Vec<Step>,
    /// Where the command that names it runs.
    pub cwd: RelPath,
    /// As against a name that an import would try first, if it were there.
    pub is_spelled_out: bool,
}

impl Target {
    pub(super) fn new(at: &At, path: &RelPath, extent: Extent) -> Self {
        let (At { rule, chain, cwd, .. }, names) = (at.clone(), Selection::default());
        Self { path: path.clone(), extent, names, rule, chain, cwd, is_spelled_out: false }
    }

    /// Equal for two targets that gate the same files.
    pub fn key(&self) -> (RelPath, Extent, Selection) {
        (self.path.clone(), self.extent, self.names.clone())
    }

    fn has_extent_of(&self, other: &Self) -> bool {
        self.extent == other.extent && self.names == other.names
    }

    /// `rest` is a file's path from the target's, in lower case.
    fn covers(&self, rest: &[u8]) -> bool {
        match self.extent {
            Extent::File => rest.is_empty(),
            Extent::Tree => true,
            Extent::Programs => !rest.contains(&b'/'),
            Extent::PythonPath => RelPath::new(rest).is_ok_and(|path| is_python_shadow(&path)),
            Extent::NewModules => false,
            Extent::Matching => self.names.has(rest),
            Extent::MadeFrom => self.names.has_product_of(rest),
        }
    }

    /// Whether it can cover a file in `dir`, which counts from the target's path.
    fn reaches_into(&self, dir: &RelPath) -> bool {
        match self.extent {
            Extent::File | Extent::NewModules => false,
            Extent::Tree => true,
            Extent::Programs => dir.is_root(),
            Extent::PythonPath => dir.depth() < 3,
            Extent::Matching | Extent::MadeFrom => dir.is_root() || self.names.is_deep(),
        }
    }

    /// The rule that its files get, given that of the file at the start of the chain.
    fn own_rule(&self) -> Arc<RuleInfo> {
        let (named, unread) =
            (RuleInfo::builtin(Builtin::Named), RuleInfo::builtin(Builtin::Unread));
        let Some(by) = self.chain.last() else { return named };
        if self.rule == RuleInfo::builtin(Builtin::Dependencies) {
            return self.rule.clone();
        }
        if self.rule.id == unread.id {
            let Step { file, part } = by;
            let reason = format!(
                "holdfs cannot tell what {file} names: {part}. Mend that to let files pass."
            );
            return Arc::new(RuleInfo { reason, ..(*unread).clone() });
        }
        let reason = match self.extent {
            Extent::File | Extent::Matching | Extent::MadeFrom => format!("{by} names it."),
            Extent::NewModules => {
                format!(
                    "{by} and its libraries could import it by its new name. \
                     A script that is run from a directory of its own holds no new modules elsewhere."
                )
            }
            _ => format!("{by} names its directory."),
        };
        let (tool, trigger) = (self.rule.tool.clone(), self.rule.trigger);
        Arc::new(RuleInfo { tool, trigger, reason, ..(*named).clone() })
    }

    /// The files that `content` has of it.
    pub fn files<'a>(&'a self, content: &'a dyn Content) -> impl Iterator<Item = RelPath> + 'a {
        let mut todo =
            Vec::from_iter(content.kind(&self.path).map(|kind| (self.path.clone(), kind)));
        std::iter::from_fn(move || {
            while let Some((path, kind)) = todo.pop() {
                let rest = path.strip_prefix(&self.path)?;
                if kind != Kind::Dir {
                    if self.covers(&rest.as_bytes().to_ascii_lowercase()) {
                        return Some(path);
                    }
                } else if self.reaches_into(&rest)
                    && super::can_name(&path)
                    && path.name() != b".git"
                {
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

#[derive(Debug, Clone, Default)]
pub struct References {
    /// By path in lower case, since rules fold case too.
    targets: BTreeMap<Vec<u8>, Vec<Target>>,
    pub commands: Vec<Command>,
    pub unfollowed: BTreeSet<Unfollowed>,
    /// Every path whose change could change the rest.
    pub(super) looked_at: BTreeSet<RelPath>,
    /// Those that are files of which nothing was read, so that an edit to one changes nothing.
    pub(super) only_found: BTreeSet<RelPath>,
    /// The directories in which a new name could, with the patterns that were searched for there.
    /// Each pattern comes after the directory from which it counts.
    pub(super) listed: BTreeMap<RelPath, BTreeSet<(RelPath, Glob)>>,
    /// The directories and style sheets that the search for starts could not read.
    pub(super) closed: BTreeSet<RelPath>,
    /// The directories that a variable or an install puts on Python's search path.
    pub(super) search_path: BTreeSet<RelPath>,
    /// Whether a Python import was looked for, so that the search path matters.
    pub(super) uses_search_path: bool,
    pub(super) is_provisional: bool,
    /// What the tips of the local branches name.
    on_branches: Option<Box<References>>,
}

impl References {
    /// The most urgent reason for a path is kept.
    /// `target` comes with the rule of the file at the start of its chain.
    pub(super) fn add(&mut self, target: Target) {
        let same = self.targets.entry(target.path.as_bytes().to_ascii_lowercase()).or_default();
        let rank = |it: &Target| (it.rule.trigger, !it.is_spelled_out);
        same.retain(|other| !other.has_extent_of(&target) || rank(other) <= rank(&target));
        if !same.iter().any(|other| other.has_extent_of(&target)) {
            same.push(Target { rule: target.own_rule(), ..target });
        }
    }

    /// Whether a read failed that may succeed at another try.
    pub fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    pub(super) fn holds_everything(&self) -> bool {
        let at_top = self.targets.get(&b""[..]);
        at_top.is_some_and(|all| all.iter().any(|target| target.extent == Extent::Tree))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.values().flatten()
    }

    pub fn has(&self, other: &Target) -> bool {
        let same = self.targets.get(&other.path.as_bytes().to_ascii_lowercase());
        same.is_some_and(|same| same.iter().any(|own| own.has_extent_of(other)))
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
            self.targets.get(key).into_iter().flatten().filter(|target| target.covers(rest))
        });
        found.min_by_key(|target| target.rule.trigger)
    }

    /// The reason for which `path` is gated because it adds a module to those that `before` has.
    pub fn new_module(&self, path: &RelPath, before: &dyn Content) -> Option<&Target> {
        let lowered = path.as_bytes().to_ascii_lowercase();
        let importable = keys_above(&lowered).filter(|(_, rest)| modules::is_importable(rest));
        let own =
            importable.filter_map(|(key, _)| self.targets.get(key)).flatten().find(|target| {
                target.extent == Extent::NewModules && modules::is_new(before, &target.path, path)
            });
        own.or_else(|| self.on_branches.as_ref()?.new_module(path, before))
    }

    /// Whether what is named is known only while `dir` can be read, or is unknown since it cannot.
    pub fn rests_on(&self, dir: &RelPath) -> bool {
        let has = |paths: &BTreeSet<RelPath>| {
            paths.range::<[u8], _>(dir.beneath().bounds()).next().is_some()
        };
        let is_unread = |target: &Target| target.rule.id == RuleInfo::builtin(Builtin::Unread).id;
        has(&self.looked_at)
            || self.listed.contains_key(dir)
            || self.closed.iter().any(|closed| {
                closed.starts_with(dir) && self.own_target(closed).is_some_and(is_unread)
            })
    }

    /// References that name these targets, which were found elsewhere.
    pub fn naming(targets: impl IntoIterator<Item = Target>) -> Self {
        let mut named = Self::default();
        targets.into_iter().for_each(|target| named.add(target));
        named
    }

    /// Replaces what the branches name.
    pub fn set_branch_targets(&mut self, targets: impl IntoIterator<Item = Target>) {
        self.on_branches = Some(Box::new(Self::naming(targets)));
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

    /// How a write to `path` in `tree` comes to be gated.
    pub fn chain(&self, path: &RelPath, tree: &dyn Content) -> Vec<Step> {
        let target = self.target(path).or_else(|| self.new_module(path, tree));
        target.map(|target| target.chain.clone()).unwrap_or_default()
    }

    /// Whether a change at or beneath `path`, which has left the files as `now` has them, can change
    /// what is named. A large makefile takes a second to follow, so an ordinary edit must not.
    pub fn is_outdated_by(&self, path: &RelPath, now: &dyn Content) -> bool {
        if self.only_found.contains(path) {
            return now.kind(path) != Some(Kind::File);
        }
        let is_wanted = |(top, glob): &(RelPath, Glob)| {
            path.strip_prefix(top).is_none_or(|rest| {
                glob.matches(rest.as_bytes())
                    || glob.leads_into(rest.as_bytes()) && now.kind(path) == Some(Kind::Dir)
            })
        };
        self.looked_at.contains(path)
            || self.looked_at.range::<[u8], _>(path.beneath().bounds()).next().is_some()
            || self.closed.contains(path)
            || self.listed.contains_key(path)
            || self
                .listed
                .get(&path.parent())
                .is_some_and(|patterns| patterns.iter().any(is_wanted))
    }

    /// The directories in which such a change would happen.
    pub fn directories(&self) -> BTreeSet<RelPath> {
        self.looked_at
            .iter()
            .chain(&self.closed)
            .map(RelPath::parent)
            .chain(self.listed.keys().cloned())
            .collect()
    }
}
