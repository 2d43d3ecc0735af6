//! Finds the gated versions that commits would carry to the host.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::Kind;

use super::diff::{Differ, Difference, Finder, Item};
use super::fault::Result;
use super::files::Files;
use super::history::{self, Reach, Stretch};
use super::objects::{Commit, Objects};
use super::precedent::Precedents;
use super::refs::{Area, Refs, read_head};
use super::repository::Repository;
use super::state::{Approval, Fork};
use super::{OBJECT_LIMIT, format};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::tree::Tree;
use crate::version::{Shape, Version};

/// The gate's word on paths of the project.
pub trait Gate {
    /// The rule that gates a write. `committed` says what else the commit has.
    fn rule(
        &self,
        path: &RelPath,
        shape: Shape,
        committed: &dyn Fn(&RelPath) -> bool,
    ) -> Option<Arc<RuleInfo>>;

    /// Whether the rule's inspector shows the edit to be inert.
    fn is_inert(&self, rule: &RuleInfo, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> bool;

    /// The rule under which a view holds this very version, or this deletion.
    fn holds(&self, path: &RelPath, version: &dyn Fn() -> Option<Version>)
    -> Option<Arc<RuleInfo>>;

    fn is_secret(&self, path: &RelPath) -> bool;

    /// Whether the options let a gated file land without a decision at all.
    fn lands_unasked(&self) -> bool;
}

/// A gated version in a commit, which nobody has approved.
#[derive(Debug, Clone)]
pub struct Carried {
    /// In the project.
    pub path: RelPath,
    /// Where the views may hold the file.
    pub places: Vec<RelPath>,
    pub version: Option<Version>,
    pub(super) item: Option<Item>,
    pub commit: String,
    pub rule: Arc<RuleInfo>,
}

#[derive(Default)]
pub struct Examined {
    pub stretch: Stretch,
    pub carried: Vec<Carried>,
    /// What the host lacks, each object after those that it names.
    pub missing: Vec<ObjectId>,
    pub paths: BTreeSet<RelPath>,
}

pub struct Checker<'a> {
    pub tree: &'a Tree,
    pub gate: &'a dyn Gate,
    pub repository: &'a Repository,
    pub objects: &'a Objects<'a>,
    pub finder: Finder<'a>,
    pub approved: &'a BTreeSet<Approval>,
}

/// What the host has, against which commits are new.
pub struct Known<'a> {
    /// The tips of its local branches.
    pub branches: &'a [ObjectId],
    /// More commits that count for this one ref.
    pub also: &'a [ObjectId],
    pub head: Option<ObjectId>,
}

impl Checker<'_> {
    /// A gitlink is shown as git's own diff shows it.
    pub fn content(&self, item: Item) -> Result<Vec<u8>> {
        match item.is_gitlink() {
            true => Ok(format!("Subproject commit {}\n", item.id).into()),
            false => self.objects.read(&item.id, Kind::Blob),
        }
    }

    pub fn version(&self, item: Option<Item>) -> Result<Option<Version>> {
        let shape = |item: Item| if item.is_gitlink() { Shape::FILE } else { item.shape() };
        item.map(|item| Ok(Version::of(shape(item), &self.content(item)?))).transpose()
    }

    pub fn is_real(&self, place: &RelPath, version: Option<Version>) -> bool {
        self.tree.version(place).is_ok_and(|real| Approval::is_same(real, version))
    }

    pub fn examine(
        &self,
        tip: ObjectId,
        is_stash: bool,
        known: &Known,
        fork: &Fork,
    ) -> Result<Examined> {
        let objects = self.objects;
        objects.restart_count();
        let (tip, tags) = objects.peel(tip)?;
        let mut reach = Reach::new(objects, known.branches.iter().chain(known.also).copied());
        // Applying a stash writes out its parts, even one that is an old commit of the host's.
        let mut parts = Vec::new();
        if is_stash {
            parts.extend(objects.commit(&tip)?.parents.into_iter().skip(1).chain([tip]));
        }
        let stretch = history::new_commits(objects, tip, |id, commit| {
            !parts.contains(id) && objects.host_has(id) && reach.contains(id, commit.time)
        })?;
        let untracked =
            stretch.commits.first().filter(|_| is_stash).and_then(|it| it.1.parents.get(2));
        // It is a root by nature, and exempt as one only while the stash alone builds on it.
        let children =
            |id| stretch.commits.iter().filter(move |it| it.1.parents.contains(id)).count();
        let untracked = untracked.filter(|id| children(id) == 1);
        let mut found = Examined::default();
        let (mut differ, mut seen) = (Differ::new(objects), HashSet::new());
        let mut suspects = Vec::new();
        for (id, commit) in stretch.commits.iter().rev() {
            let trees = commit.parents.iter().map(|parent| Ok(objects.commit(parent)?.tree));
            let mut parents = trees.collect::<Result<Vec<_>>>()?;
            if is_stash && *id == tip {
                // Its other parents are parts of the stash, which vouch for nothing.
                parents.truncate(1);
            }
            let mut differences = differ.compare(parents.first().copied(), Some(commit.tree))?;
            for blob in differences.iter().filter_map(|it| it.new).filter(|it| !it.is_gitlink()) {
                if seen.insert((Kind::Blob, blob.id)) {
                    objects.expect(&blob.id, Kind::Blob)?;
                    found.missing.push(blob.id);
                }
            }
            let trees = differ.trees.drain(..).rev();
            found.missing.extend(trees.filter(|it| seen.insert((Kind::Tree, *it))));
            found.missing.push(*id);
            if parents.is_empty()
                && untracked != Some(id)
                && let Some(head) = known.head
            {
                // A switch to a new root removes all that it lacks.
                let head = objects.commit(&head)?.tree;
                differences = differ.compare(Some(head), Some(commit.tree))?;
            }
            let mut sides = vec![differences];
            for parent in parents.iter().skip(1) {
                sides.push(differ.compare(Some(*parent), Some(commit.tree))?);
            }
            differ.trees.clear();
            let mut bases = HashMap::new();
            for (side, differences) in sides.iter().enumerate() {
                for difference in differences {
                    objects.within_limits()?;
                    let path = &difference.path;
                    let has_it =
                        |it: &Vec<Difference>| it.binary_search_by(|it| it.path.cmp(path)).is_err();
                    let source = sides.iter().position(has_it);
                    found.paths.extend(source.is_none().then(|| path.clone()));
                    if let Some(carried) = self.carried(difference, id, &commit.tree, fork)?
                        && !self.is_merged(difference, commit, side, source, &mut bases)?
                    {
                        suspects.push((difference.clone(), carried));
                    }
                }
            }
        }
        // Past a limit, a lookup for the gate may have failed and so said that a path is not there.
        objects.within_limits()?;
        if !suspects.is_empty() {
            let precedents = Precedents::find(objects, known.branches, tip);
            let mut listed = HashSet::new();
            suspects.retain(|(it, _)| {
                !precedents.cover(it) && listed.insert((it.path.clone(), it.new))
            });
            found.carried = suspects.into_iter().map(|(_, it)| it).collect();
        }
        found.missing.extend(tags.into_iter().rev());
        found.missing.retain(|id| !objects.host_has(id));
        Ok(Examined { stretch, ..found })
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
        let pair = [merge.parents[side], merge.parents[source]];
        let trees = match bases.entry(pair) {
            Entry::Occupied(it) => it.into_mut(),
            Entry::Vacant(it) => {
                let commits = history::merge_bases(self.objects, pair)?;
                let trees = commits.iter().map(|id| Ok(self.objects.commit(id)?.tree));
                it.insert(trees.collect::<Result<_>>()?)
            }
        };
        let before = trees.iter().map(|tree| self.finder.leaf(tree, &difference.path));
        Ok(match &before.collect::<Result<Vec<_>>>()?[..] {
            [] => difference.old.is_none(),
            before => before.iter().all(|it| *it == difference.old),
        })
    }

    /// The rule that gates a difference, which leads to the commit's `tree`.
    pub fn rule(
        &self,
        root: &RelPath,
        difference: &Difference,
        tree: &ObjectId,
    ) -> Option<Arc<RuleInfo>> {
        let committed = |path: &RelPath| {
            let found = path.strip_prefix(root).map(|path| self.finder.find(tree, &path));
            matches!(found, Some(Ok(Some(_))))
        };
        let place = root.append(&difference.path);
        [difference.new, difference.old].into_iter().flatten().find_map(|item| {
            match item.is_gitlink() {
                true => Some(RuleInfo::builtin(Builtin::Gitlink)),
                false => self.gate.rule(&place, item.shape(), &committed),
            }
        })
    }

    fn carried(
        &self,
        difference: &Difference,
        commit: &ObjectId,
        tree: &ObjectId,
        fork: &Fork,
    ) -> Result<Option<Carried>> {
        let Difference { path, old, new } = difference;
        let root = self.repository.root();
        let (main, places) = (root.append(path), self.repository.places(path).collect::<Vec<_>>());
        let lazy = std::cell::LazyCell::new(|| self.version(*new).ok().flatten());
        let held = || places.iter().find_map(|place| self.gate.holds(place, &|| *lazy));
        let waited = || {
            let has = fork.has_gated(&main) && fork.gated.contains(&Approval::new(&main, *lazy));
            has.then(|| RuleInfo::builtin(Builtin::Waited))
        };
        let Some(rule) = self.rule(&root, difference, tree).or_else(held).or_else(waited) else {
            return Ok(None);
        };
        let version = self.version(*new)?;
        let is_approved = |place| self.approved.contains(&Approval::new(place, version));
        let is_cleared = places.iter().chain([&main]).any(is_approved)
            || match (*old, *new) {
                (old, Some(new)) if new.is_gitlink() => {
                    old.is_some_and(Item::is_gitlink) && self.submodule_has(&main, new.id)
                }
                (Some(old), None) if old.is_gitlink() => false,
                (_, None) => places.first().is_some_and(|place| self.is_real(place, None)),
                (old, Some(new)) => {
                    // In another work tree the same path may pass, and then nobody has seen it.
                    let counts = |place: &&RelPath| {
                        **place == main || self.gate.rule(place, new.shape(), &|_| false).is_some()
                    };
                    places.iter().filter(counts).any(|place| self.is_real(place, version))
                        || self.is_inert(&rule, &main, old, new)?
                }
            };
        let commit = commit.to_string();
        Ok((!is_cleared).then_some(Carried {
            path: main,
            places,
            version,
            item: *new,
            commit,
            rule,
        }))
    }

    fn is_inert(
        &self,
        rule: &RuleInfo,
        path: &RelPath,
        old: Option<Item>,
        new: Item,
    ) -> Result<bool> {
        if old.iter().chain([&new]).any(|it| it.shape() != Shape::FILE) {
            return Ok(false);
        }
        let old = old.map(|it| self.content(it)).transpose()?;
        Ok(self.gate.is_inert(rule, path, old.as_deref(), &self.content(new)?))
    }

    /// Whether the host's submodule at `root` is at `commit`, or has it on a branch.
    fn submodule_has(&self, root: &RelPath, commit: ObjectId) -> bool {
        let check = || {
            let dir = Repository::dir_of(self.tree, &self.tree.path().ok()?, root)?;
            let hash = format::check(self.tree, &dir).ok()?;
            let objects = Objects::open(self.tree, self.tree, &dir, hash).ok()?;
            let refs = Refs::read(self.tree, &dir, &Refs::default()).ok()?;
            let head = read_head(self.tree, &dir).and_then(|head| refs.resolve(&head));
            let time = objects.commit(&commit).ok()?.time;
            Some(Reach::new(&objects, refs.tips(Area::Branch).chain(head)).contains(&commit, time))
        };
        check().unwrap_or(false)
    }

    /// Whether a gated file of the commit's `tree`, checked out at `root`, names a file of the real
    /// tree that is the agent's work: one that differs from the commit, or that it has committed.
    pub fn names_new_work(
        &self,
        root: &RelPath,
        file: &Difference,
        tree: &ObjectId,
        fork: &Fork,
    ) -> Result<bool> {
        let Some(item) = file.new else { return Ok(false) };
        let content = self.content(item)?;
        let in_word = |b: &u8| b.is_ascii_alphanumeric() || b"/._-+@".contains(b) || !b.is_ascii();
        let words: HashSet<&[u8]> = content.split(|b| !in_word(b)).collect();
        for word in words.into_iter().filter(|it| it.len() < 1024) {
            // `${workspaceFolder}/x` and `./x` both name `x`.
            let names = word.split(|&b| b == b'/').filter(|it| !matches!(*it, b"" | b"."));
            let names: Vec<_> = names.skip_while(|it| *it == b"..").collect();
            let tails =
                (0..names.len().min(2)).filter_map(|at| RelPath::new(names[at..].join(&b'/')).ok());
            for path in tails.flat_map(|tail| [file.path.parent().append(&tail), tail]) {
                let place = root.append(&path);
                if self.tree.file(&place).is_ok_and(|it| {
                    it.is_some_and(|it| it.metadata().is_ok_and(|it| it.len() <= OBJECT_LIMIT))
                }) && self.gate.rule(&place, Shape::FILE, &|_| false).is_none()
                    && (fork.written.contains(&path)
                        || !self.is_real(&place, self.version(self.finder.leaf(tree, &path)?)?))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
