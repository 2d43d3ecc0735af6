//! Judges one commit: which of its edits are gated, and which objects it needs.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::Kind;

use super::check::Checker;
use super::diff::{Differ, Difference, Item};
use super::fault::{Result, refuse};
use super::history;
use super::names::CommitNames;
use super::objects::Commit;
use super::state::{Fork, PathVersion};
use crate::path::RelPath;
use crate::policy::{Builtin, Policy, RuleInfo, stand_in};
use crate::references::References;
use crate::version::Version;

/// A gated edit that no inspector clears. An approval, or the real tree, still may.
#[derive(Clone)]
pub struct Suspect {
    pub difference: Difference,
    pub version: Option<Version>,
    pub rule: Arc<RuleInfo>,
    /// The commit puts content that passed unseen under a file that runs it.
    pub is_unseen: bool,
}

/// An object that the host needs before a commit can land.
pub struct Needed {
    pub id: ObjectId,
    pub kind: Kind,
    /// Where the commit has this file or directory.
    pub path: Option<RelPath>,
    /// It is a file that passes the gate.
    pub passes: bool,
}

impl Needed {
    pub fn new(id: ObjectId, kind: Kind, path: Option<RelPath>) -> Self {
        Self { id, kind, path, passes: false }
    }
}

#[derive(Default)]
pub struct Findings {
    pub suspects: Vec<Suspect>,
    /// Each object after those that it names.
    pub needed: Vec<Needed>,
    /// The paths that the commit itself changes.
    pub paths: Vec<RelPath>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ordinary,
    /// Its other parents are its parts, which vouch for nothing.
    Stash,
    /// A stash's untracked files. It is a root by nature, and removes nothing.
    Untracked,
}

pub struct Judge<'a, 'b> {
    pub checker: &'a Checker<'b>,
    pub names: &'a mut CommitNames,
    /// It counts towards the limits for one ref.
    pub differ: &'a mut Differ<'b>,
    pub fork: &'a Fork,
    /// The commit of the host's main work tree.
    pub head: Option<ObjectId>,
}

/// What a commit names.
#[derive(Default)]
struct Named {
    /// Of the paths that it changes: the rule by which it, or its first parent, names each.
    rules: HashMap<RelPath, Arc<RuleInfo>>,
    /// The files that it names and its first parent does not, by their paths in the commit.
    newly: Vec<(RelPath, Arc<RuleInfo>)>,
}

impl Judge<'_, '_> {
    pub fn judge(&mut self, id: ObjectId, role: Role) -> Result<Findings> {
        let objects = self.checker.objects;
        let commit = objects.commit(&id)?;
        let trees = commit.parents.iter().map(|parent| Ok(objects.commit(parent)?.tree));
        let mut parents = trees.collect::<Result<Vec<_>>>()?;
        if role == Role::Stash {
            parents.truncate(1);
        }
        let mut first = self.differ.compare(parents.first().copied(), Some(commit.tree))?;
        for Difference { path, new, .. } in &first {
            let file = new.filter(|item| item.is_file() && Policy::is_dotenv(path));
            if let Some(item) = file.filter(|item| objects.has(&item.id)) {
                refuse_stand_in(path, &self.checker.content(item)?)?;
            }
        }
        let mut needed: Vec<_> = first.iter().filter_map(needed_blob).collect();
        let trees = self.differ.trees.drain(..).rev();
        needed.extend(trees.map(|(path, tree)| Needed::new(tree, Kind::Tree, Some(path))));
        needed.push(Needed::new(id, Kind::Commit, None));

        let mut before = parents.first().copied();
        if let Some(head) = self.head.filter(|_| parents.is_empty() && role != Role::Untracked) {
            // A switch to a new root removes all that it lacks.
            before = Some(objects.commit(&head)?.tree);
            first = self.differ.compare(before, Some(commit.tree))?;
        }
        let mut sides = vec![first];
        for parent in parents.iter().skip(1) {
            sides.push(self.differ.compare(Some(*parent), Some(commit.tree))?);
        }
        self.differ.trees.clear();

        let named = self.named(commit.tree, before, &sides)?;
        let (mut found, gated) = self.judge_sides(&commit, &sides, &named)?;
        for (path, rule) in named.newly {
            let Some(item) = self.checker.finder.leaf(&commit.tree, &path)? else { continue };
            let unchanged = Difference { path, old: Some(item), new: Some(item) };
            found.suspects.extend(self.unseen(&unchanged, &commit.tree, &rule)?);
        }
        for blob in needed.iter_mut().filter(|needed| needed.kind == Kind::Blob) {
            blob.passes = blob.path.as_ref().is_some_and(|path| !gated.contains(path));
        }
        // Past a limit, a lookup for the gate may have failed and so said that a path is not there.
        objects.within_limits()?;
        Ok(Findings { needed, ..found })
    }

    /// Leaves the names at the tree `before`, which is most often the next to be judged.
    fn named(
        &mut self,
        tree: ObjectId,
        before: Option<ObjectId>,
        sides: &[Vec<Difference>],
    ) -> Result<Named> {
        let Checker { tree: real, finder, repository, objects, .. } = self.checker;
        let (root, mut named) = (repository.root(), Named::default());
        let mut note_rules = |names: &CommitNames| {
            for Difference { path, .. } in sides.iter().flatten() {
                if let Some(target) = names.target(&root.append(path)) {
                    named.rules.entry(path.clone()).or_insert(target.rule.clone());
                }
            }
        };
        self.names.visit(real, finder, tree)?;
        note_rules(self.names);
        let before = before.unwrap_or(objects.hash.empty_tree());
        let parts: Vec<Arc<References>> = self.names.step(real, finder, before, &sides[0])?;
        note_rules(self.names);
        for Difference { path, .. } in sides[0].iter().filter(|file| file.old.is_none()) {
            let place = root.append(path);
            if let Some(target) = self.names.new_module(real, finder, &place, self.checker.named)? {
                named.rules.entry(path.clone()).or_insert(target.rule.clone());
            }
        }
        for place in self.names.files(real, finder, tree, &parts)? {
            let target = parts.iter().find_map(|part| part.target(&place));
            if let Some((path, target)) = place.strip_prefix(&root).zip(target)
                && self.names.target(&place).is_none()
            {
                named.newly.push((path, target.rule.clone()));
            }
        }
        Ok(named)
    }

    /// `sides` has what differs from each parent. Also returns the paths that the gate stops.
    fn judge_sides(
        &self,
        commit: &Commit,
        sides: &[Vec<Difference>],
        named: &Named,
    ) -> Result<(Findings, HashSet<RelPath>)> {
        let (checker, root) = (self.checker, self.checker.repository.root());
        let (mut found, mut gated, mut bases) =
            (Findings::default(), HashSet::new(), HashMap::new());
        for (side, differences) in sides.iter().enumerate() {
            for difference in differences {
                checker.objects.within_limits()?;
                let path = &difference.path;
                let is_same = |side: &Vec<Difference>| {
                    side.binary_search_by(|other| other.path.cmp(path)).is_err()
                };
                let source = sides.iter().position(is_same);
                found.paths.extend(source.is_none().then(|| path.clone()));
                let naming = named.rules.get(path).or_else(|| checker.naming(&root.append(path)));
                let rule = checker.rule(&root, difference, &commit.tree, naming);
                let Some(rule) = rule.or_else(|| self.rule_of_version(difference)) else {
                    continue;
                };
                gated.insert(path.clone());
                // The host's branches vouch for nothing that passed unseen.
                if let Some(naming) = naming.filter(|_| side == 0)
                    && let Some(suspect) = self.unseen(difference, &commit.tree, naming)?
                {
                    found.suspects.push(suspect);
                } else if !self.is_merged(difference, commit, side, source, &mut bases)?
                    && !checker.is_inert(&rule, &commit.tree, difference)?
                {
                    let (difference, version) =
                        (difference.clone(), checker.version_in(&commit.tree, difference)?);
                    found.suspects.push(Suspect { difference, version, rule, is_unseen: false });
                }
            }
        }
        Ok((found, gated))
    }

    /// The rule for a version that a view holds, or that has waited under stricter options.
    fn rule_of_version(&self, difference: &Difference) -> Option<Arc<RuleInfo>> {
        let Checker { repository, verdicts, .. } = self.checker;
        let version =
            std::cell::LazyCell::new(|| self.checker.version(difference.new).ok().flatten());
        let main = repository.root().append(&difference.path);
        let has_waited = || {
            self.fork.has_gated(&main)
                && self.fork.gated.contains(&PathVersion::new(&main, *version))
        };
        let held =
            repository.places(&difference.path).find_map(|at| verdicts.holds(&at, &|| *version));
        held.or_else(|| has_waited().then(|| RuleInfo::builtin(Builtin::Waited)))
    }

    fn unseen(
        &self,
        difference: &Difference,
        tree: &ObjectId,
        naming: &Arc<RuleInfo>,
    ) -> Result<Option<Suspect>> {
        let (checker, root) = (self.checker, self.checker.repository.root());
        if !checker.is_gated_only_as_named(&root, difference, tree, naming) {
            return Ok(None);
        }
        let version = checker.version(difference.new)?;
        let is_unseen = checker.is_unseen(&root.append(&difference.path), version)?;
        let (difference, rule) = (difference.clone(), naming.clone());
        Ok(is_unseen.then_some(Suspect { difference, version, rule, is_unseen }))
    }

    /// Whether a merge differs from its parent at `side` only by taking what the one at `source` has
    /// changed. Otherwise it undoes or overrules what `side` did, and that is an edit of its own.
    fn is_merged(
        &self,
        difference: &Difference,
        merge: &Commit,
        side: usize,
        source: Option<usize>,
        bases: &mut HashMap<[ObjectId; 2], Vec<ObjectId>>,
    ) -> Result<bool> {
        let Some(source) = source else { return Ok(false) };
        let Checker { objects, finder, .. } = self.checker;
        let pair = [merge.parents[side], merge.parents[source]];
        let trees = match bases.entry(pair) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let commits = history::merge_bases(objects, pair)?;
                let trees = commits.iter().map(|id| Ok(objects.commit(id)?.tree));
                new.insert(trees.collect::<Result<_>>()?)
            }
        };
        let before = trees.iter().map(|tree| finder.leaf(tree, &difference.path));
        Ok(match &before.collect::<Result<Vec<_>>>()?[..] {
            [] => difference.old.is_none(),
            before => before.iter().all(|item| *item == difference.old),
        })
    }
}

/// Refuses a commit that has `content` at `path`, if that is the stand-in for a dotenv file.
pub fn refuse_stand_in(path: &RelPath, content: &[u8]) -> Result<()> {
    if stand_in::is_in(path, content) {
        return Err(refuse(format_args!(
            "{path} was committed with the stand-in for a dotenv file, which never lands; make the \
             commits again without it"
        )));
    }
    Ok(())
}

pub fn needed_blob(difference: &Difference) -> Option<Needed> {
    let Item { id, .. } = difference.new.filter(|item| !item.is_gitlink())?;
    Some(Needed::new(id, Kind::Blob, Some(difference.path.clone())))
}
