//! Cuts out of a change the part that a person names, if the rest can stand without it.
//!
//! Commits tie nothing here. They wait until all that they carry is approved, however that comes
//! about.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::change::Edit;
use super::entry::Entry;
use super::layer::Layer;
use super::queue::Pending;
use crate::error::{Error, Result};
use crate::path::RelPath;
use crate::text::shell_word;
use crate::tree::Tree;
use crate::version::Version;

/// The most paths that a refusal spells out.
const MOST_NAMED: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Approved,
    Rejected,
}

/// If any of `when` is decided, all of `then` must be decided with it.
struct Tie {
    when: Vec<RelPath>,
    then: Vec<RelPath>,
    why: String,
}

impl Tie {
    fn mutual(paths: Vec<RelPath>, why: impl Into<String>) -> Self {
        Self { when: paths.clone(), then: paths, why: why.into() }
    }
}

/// What ties the paths of one change together, for one outcome.
pub struct Ties {
    outcome: Outcome,
    ties: Vec<Tie>,
    /// The directories that are decided as a whole.
    trees: BTreeSet<RelPath>,
}

fn is_dir(edit: &Edit) -> bool {
    edit.old.iter().chain(&edit.new).all(|version| version.is_dir())
}

fn is_within(path: &RelPath, tops: &[RelPath]) -> bool {
    tops.iter().any(|top| path.starts_with(top))
}

impl Ties {
    /// `layer` is that of the change's side.
    pub fn of(whole: &Pending, outcome: Outcome, layer: &Layer, tree: &Tree) -> Self {
        let entry = |path: &RelPath| layer.get(path.as_bytes()).filter(|entry| entry.waits());
        let parts = || whole.parts.iter().chain(&whole.dropped);
        // The files of a directory that was merely removed can be decided one by one.
        let roots = whole.roots.iter().filter(|root| !entry(root).is_some_and(Entry::is_gone));
        let mut trees: BTreeSet<_> = roots.cloned().collect();
        let (mut groups, mut ties) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for Edit { path, .. } in parts() {
            let Some(Entry { details, .. }) = entry(path) else { continue };
            trees.extend(details.tree.map(|depth| path.prefix(depth)));
            if let Some(group) = details.group {
                groups.entry(group.id).or_default().push(path.clone());
            }
        }
        let removes_git = |part: &Edit| {
            let is_git = part.path.is_in_git() || entry(&part.path).is_none();
            part.new.is_none() && is_git && is_within(&part.path, &whole.roots)
        };
        if parts().any(removes_git) {
            let all = parts().map(|part| part.path.clone()).collect();
            ties.push(Tie::mutual(all, "the change removes a git directory"));
        }
        for paths in groups.into_values() {
            ties.push(Tie::mutual(paths, "they are the ends of a move, or were queued as one"));
        }
        let mut in_trees = BTreeMap::<_, Vec<_>>::new();
        for Edit { path, .. } in parts() {
            if let Some(top) = outermost(&trees, path) {
                in_trees.entry(top).or_default().push(path.clone());
            }
        }
        for (top, paths) in in_trees {
            ties.push(Tie::mutual(paths, format!("{top} is decided as a whole")));
        }
        for (manifest, lock) in layer.companions(tree) {
            ties.push(Tie::mutual(vec![manifest, lock], "a manifest and its lock file must match"));
        }
        Self { outcome, ties, trees }
    }

    /// The held `file` newly names the held paths `named`. Approved alone, it would have the host run
    /// versions of those that nobody was shown. If one of them is rejected alone, it is broken.
    pub fn add_naming(&mut self, file: &RelPath, named: &[RelPath]) {
        let (one, named) = (vec![file.clone()], named.to_vec());
        let (when, then) = match self.outcome {
            Outcome::Approved => (one, named),
            Outcome::Rejected => (named, one),
        };
        let why = format!("the held {file} makes the host run or load a file that is held too");
        self.ties.push(Tie { when, then, why });
    }

    /// The part of `whole` that is at or beneath `only`. It has the id of the whole, and all of its
    /// commits and named files, which are for the caller to narrow.
    pub fn cut(&self, whole: &Pending, only: &[RelPath]) -> Result<Pending> {
        let edits = &whole.change.edits;
        let all = || edits.iter().chain(&whole.parts).chain(&whole.dropped);
        let mut chosen: HashSet<_> =
            all().map(|edit| &edit.path).filter(|path| is_within(path, only)).collect();
        let files = Vec::from_iter(edits.iter().filter(|edit| !is_dir(edit)));
        if !edits.iter().any(|edit| chosen.contains(&edit.path)) {
            return Err(Error::new(format_args!("{} has none of those paths", whole.change.id))
                .hint(format_args!("`holdfs diff {}` shows what it has", whole.change.id)));
        }
        // Directories that are made or removed go with the last of their files.
        let mut roots = whole.roots.clone();
        roots.retain(|root| {
            let within = || files.iter().filter(|file| file.path.starts_with(root));
            is_within(root, only)
                || within().next().is_some() && within().all(|file| chosen.contains(&file.path))
        });
        chosen.extend(all().map(|edit| &edit.path).filter(|path| is_within(path, &roots)));

        let shown: HashSet<_> = edits.iter().map(|edit| &edit.path).collect();
        let (needed, used) = self.needed_with(&chosen);
        let missing = needed.iter().filter(|path| shown.contains(*path) && !chosen.contains(*path));
        let missing: BTreeSet<_> = missing.copied().collect();
        if let Some((path, tie)) =
            used.into_iter().find(|(_, tie)| tie.then.iter().any(|path| missing.contains(path)))
        {
            return Err(self.refusal(whole, path, tie, &missing));
        }

        let mut part = whole.clone();
        let is_needed = |edit: &Edit| needed.contains(&edit.path);
        part.change.edits.retain(is_needed);
        part.parts.retain(is_needed);
        part.dropped.retain(is_needed);
        part.roots = roots;
        part.dropped.extend(self.directories_that_return(whole, &part));
        part.describe_again();
        Ok(part)
    }

    /// All that must be decided with `chosen`, and the ties that say so, each with a path that led
    /// to it.
    fn needed_with<'a>(
        &'a self,
        chosen: &HashSet<&'a RelPath>,
    ) -> (HashSet<&'a RelPath>, Vec<(&'a RelPath, &'a Tie)>) {
        let (mut needed, mut used) = (chosen.clone(), Vec::new());
        let mut unused = Vec::from_iter(&self.ties);
        loop {
            let count = used.len();
            unused.retain(|&tie| {
                let Some(path) = tie.when.iter().find(|path| needed.contains(path)) else {
                    return true;
                };
                needed.extend(&tie.then);
                used.push((path, tie));
                false
            });
            if used.len() == count {
                return (needed, used);
            }
        }
    }

    /// The removed directories above the files that a view gets back.
    fn directories_that_return(&self, whole: &Pending, part: &Pending) -> Vec<Edit> {
        let rejected = part.parts.iter().filter(|_| self.outcome == Outcome::Rejected);
        let returning: HashSet<_> = rejected.chain(&part.dropped).map(|edit| &edit.path).collect();
        let above: HashSet<_> = returning.iter().flat_map(|path| path.ancestors()).collect();
        let returns = |edit: &&Edit| {
            edit.new.is_none()
                && edit.old.is_some_and(Version::is_dir)
                && above.contains(&edit.path)
                && !returning.contains(&edit.path)
        };
        whole.parts.iter().chain(&whole.dropped).filter(returns).cloned().collect()
    }

    fn refusal(
        &self,
        whole: &Pending,
        path: &RelPath,
        tie: &Tie,
        missing: &BTreeSet<&RelPath>,
    ) -> Error {
        let tied = self.tops(tie.then.iter().filter(|path| missing.contains(path)));
        let more = tied.len().saturating_sub(MOST_NAMED);
        let names = tied.iter().take(MOST_NAMED).map(ToString::to_string);
        let names = Vec::from_iter(names.chain((more > 0).then(|| format!("{more} more"))));
        let verb = match self.outcome {
            Outcome::Approved => "approved",
            Outcome::Rejected => "rejected",
        };
        let (names, why, id) = (names.join(", "), &tie.why, &whole.change.id);
        let error = Error::new(format_args!("{path} cannot be {verb} without {names}: {why}"));
        let whole = format!("decide all of {id}, which `holdfs diff {id}` shows");
        let all = self.tops(missing.iter().copied());
        if all.len() > MOST_NAMED {
            return error.hint(whole);
        }
        let options = all.iter().map(|top| format!("--only {}", shell_word(top.as_bytes())));
        error.hint(format_args!("add `{}`, or {whole}", Vec::from_iter(options).join(" ")))
    }

    /// The fewest paths with which a person can name all of `paths`.
    fn tops<'a>(&self, paths: impl Iterator<Item = &'a RelPath>) -> BTreeSet<RelPath> {
        let widened = paths.map(|path| outermost(&self.trees, path).unwrap_or(path).clone());
        let widened = BTreeSet::from_iter(widened);
        widened.iter().filter_map(|path| outermost(&widened, path)).cloned().collect()
    }
}

/// The outermost of `tops` that is `path` or has it.
fn outermost<'a>(tops: &'a BTreeSet<RelPath>, path: &RelPath) -> Option<&'a RelPath> {
    path.ancestor_bytes().chain([path.as_bytes()]).find_map(|top| tops.get(top))
}

impl Pending {
    /// Gives a part the rule and the tree of the edits that it has.
    fn describe_again(&mut self) {
        let change = &mut self.change;
        let files = change.edits.iter().filter(|edit| !is_dir(edit));
        if let Some(lead) = files.min_by_key(|edit| edit.urgency()) {
            change.rule = lead.rule.clone();
        }
        let edits = &change.edits;
        let covers = |root: &&RelPath| {
            edits.len() > 1 && edits.iter().all(|edit| edit.path.starts_with(root))
        };
        change.tree = self.roots.iter().find(covers).cloned();
    }
}
