//! A draft's commits, set against the host's repository: where they stand, and what they carry.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use gix_hash::ObjectId;

use super::forward::{self, FastForward};
use super::git_dir;
use crate::git::check::{Checker, Verdicts};
use crate::git::diff::{Differ, Difference, Item};
use crate::git::examine::{Examined, Examiner, Offer};
use crate::git::fault::{Fault, Result, refuse};
use crate::git::files::{Files, at};
use crate::git::format;
use crate::git::history::merge_bases;
use crate::git::index::{Index, Staged};
use crate::git::judged::Judged;
use crate::git::names::CommitNames;
use crate::git::objects::Objects;
use crate::git::progress::under_way;
use crate::git::real_git::{GitGate, RealGit};
use crate::git::refs::{self, Area, Refs, Value, read_head};
use crate::git::remote::default_branches::fetched_tips;
use crate::git::repository::Repository;
use crate::git::state::{Fork, PathVersion};
use crate::git::sync::import_objects;
use crate::git::unseen::Unseen;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::references::References;
use crate::store::Store;
use crate::text::merge;
use crate::tree::Tree;
use crate::version::Version;

/// A commit's id, and the first line of its message.
type Subject = (String, Vec<u8>);

/// Where the draft's commits go.
pub enum Destination {
    /// The host's `HEAD` moves forward to them.
    Head,
    Branch(RelPath),
}

/// The commits of the draft and of the host that matter.
pub struct Position {
    pub tip: ObjectId,
    /// The host's commit when the draft began, and each onto which it has been rebased since.
    pub start: Option<ObjectId>,
    pub synced: Vec<ObjectId>,
}

/// Why the commits cannot go there now.
pub enum Obstacle {
    /// The host's `HEAD` is not the commit that they stand on.
    HostMoved,
    /// The host has not moved, and the draft has amended or dropped the host's last commit.
    Rewritten,
    Unfinished(&'static str),
    /// The next commit on the host would take the draft's edit to this path back.
    Staged(RelPath),
    /// Why the branch cannot be moved, as the end of a sentence about it.
    BranchTaken(&'static str),
    /// The host has this submodule, and not the commit that it would be moved to.
    Submodule(RelPath),
}

/// A version in a commit. The store has its content.
pub struct Committed {
    pub path: RelPath,
    pub old: Option<Version>,
    pub new: Option<Version>,
    pub commit: String,
    /// `None` if a write to the path would pass.
    pub rule: Option<Arc<RuleInfo>>,
}

pub struct DraftCommits<'a> {
    tree: &'a Tree,
    verdicts: &'a dyn Verdicts,
    named: &'a References,
    unseen: &'a Unseen,
    objects: Objects<'a>,
    repository: Repository,
    refs: Refs,
    head: Value,
    position: Position,
    /// The newest commit that both the draft and the host's `HEAD` lead to.
    meeting: Option<ObjectId>,
    /// The host's commit that the draft was last put on, if the host's `HEAD` does not lead to it.
    left_behind: Option<ObjectId>,
}

impl<'a> DraftCommits<'a> {
    /// `draft` has the objects that the draft has made.
    pub fn open(
        (tree, draft): (&'a Tree, &'a dyn Files),
        (verdicts, named, unseen): (&'a dyn Verdicts, &'a References, &'a Unseen),
        position: Position,
    ) -> Result<Self> {
        let dir = &git_dir();
        let head = read_head(tree, dir).ok_or_else(|| refuse("the host has no repository"))?;
        let mut commits = Self {
            objects: Objects::open(tree, draft, dir, format::check(tree, dir)?)?,
            repository: Repository::find(tree, tree, dir),
            refs: Refs::read(tree, dir, &Refs::default())?,
            meeting: None,
            left_behind: None,
            tree,
            verdicts,
            named,
            unseen,
            head,
            position,
        };
        if let Some(host) = commits.host_commit() {
            let pair = [host, commits.position.tip];
            commits.meeting = merge_bases(&commits.objects, pair)?.into_iter().min();
            commits.left_behind = commits.foundation().filter(|own| !commits.leads(host, *own));
        }
        Ok(commits)
    }

    pub fn host_commit(&self) -> Option<ObjectId> {
        self.refs.resolve(&self.head)
    }

    /// Whether the draft has commits that did not come from the host's `HEAD`, and are not there yet.
    pub fn has_new(&self, destination: &Destination) -> bool {
        let (tip, there) = (self.position.tip, self.refs.get(&self.ref_name(destination)));
        self.meeting != Some(tip)
            && there != Some(&Value::Id(tip))
            && !self.foundations().any(|own| own == tip)
    }

    /// Those of `files` whose version is the one in the commit from which the draft began.
    pub fn as_at_start<'f>(
        &self,
        files: impl Iterator<Item = (&'f RelPath, Option<Version>)>,
    ) -> Result<BTreeSet<RelPath>> {
        let (approved, mut same) = (BTreeSet::new(), BTreeSet::new());
        let checker = self.checker(&approved);
        let start = self.position.start.map(|id| self.objects.commit(&id)).transpose()?;
        for (path, version) in files {
            self.objects.restart_count();
            let item = start
                .as_ref()
                .map(|start| checker.finder.leaf(&start.tree, path))
                .transpose()?
                .flatten();
            let is_same = item.is_some() == version.is_some()
                && PathVersion::is_same(
                    checker.converted(path, item).or(checker.version(item)?),
                    version,
                );
            same.extend(is_same.then(|| path.clone()));
        }
        Ok(same)
    }

    /// The files that the draft's `copy` has otherwise than its first commit, and that the host's
    /// `HEAD` has changed since.
    pub fn uncommitted_and_changed_since(&self, copy: &Tree) -> Result<Vec<RelPath>> {
        let Some(host) = self.host_commit() else { return Ok(Vec::new()) };
        let mut changed = Vec::from_iter(
            self.differences(self.position.start, host)?.into_iter().map(|one| one.path),
        );
        let versions = changed.iter().filter_map(|path| Some((path, copy.version(path).ok()?)));
        let committed = self.as_at_start(versions)?;
        changed.retain(|path| !committed.contains(path) && !copy.is_dir(path));
        Ok(changed)
    }

    /// The commit above which a rebase onto the host's `HEAD` finds the draft's own. `None` if the
    /// draft stands on that `HEAD` already.
    pub fn cut_for_rebase(&self) -> Option<ObjectId> {
        let host = self.host_commit()?;
        self.left_behind.or((self.meeting != Some(host)).then_some(host))
    }

    /// The name, in the git directory, of the ref that would move.
    pub fn ref_name(&self, destination: &Destination) -> RelPath {
        match (destination, &self.head) {
            (Destination::Branch(name), _) | (Destination::Head, Value::Symbolic(name)) => {
                name.clone()
            }
            (Destination::Head, Value::Id(_)) => at(&RelPath::root(), "HEAD"),
        }
    }

    pub fn obstacle(&self, destination: &Destination) -> Result<Option<Obstacle>> {
        let (dir, differences) = (&self.repository.dir, self.own_differences()?);
        if let Some(one) = differences.iter().find(|one| self.submodule_lacks(one)) {
            return Ok(Some(Obstacle::Submodule(one.path.clone())));
        }
        if let Destination::Branch(name) = destination {
            let (on_it, others) = (Value::Symbolic(name.clone()), &self.repository);
            let mut dirs = others.work_trees.iter().map(|own| &own.dir).chain(&others.elsewhere);
            let is_behind =
                |old: &Value| old.id().is_some_and(|old| self.leads(self.position.tip, old));
            let is_checked_out = dirs.any(|own| read_head(self.tree, own).as_ref() == Some(&on_it))
                || self.tree.foreign_heads().contains(&on_it.text());
            let reasons = [
                (is_checked_out, "is checked out"),
                (
                    self.refs.in_the_way(name).is_some(),
                    "would clash with the name of another branch",
                ),
                (
                    !self.refs.get(name).is_none_or(is_behind),
                    "has commits that the draft does not have",
                ),
            ];
            return Ok(reasons
                .iter()
                .find(|(holds, _)| *holds)
                .map(|(_, why)| Obstacle::BranchTaken(why)));
        }
        if let Some(what) = under_way(self.tree, dir) {
            return Ok(Some(Obstacle::Unfinished(what)));
        }
        if self.cut_for_rebase().is_some() {
            let has_stayed = self.foundations().last() == self.host_commit();
            return Ok(Some(if has_stayed { Obstacle::Rewritten } else { Obstacle::HostMoved }));
        }
        let index = Index::read(self.tree, dir, self.objects.hash)?;
        let is_staged = |Difference { path, old, new }: &Difference| {
            [old, new]
                .iter()
                .all(|item| index.staged(path) != item.map_or(Staged::Nothing, Staged::Item))
        };
        Ok(differences.into_iter().find(is_staged).map(|one| Obstacle::Staged(one.path)))
    }

    /// What the files are merged from, where the draft has taken in the host's later commits. The
    /// flag says that the draft's own commits have the version from its start again.
    pub fn later_bases(&self, store: &Store) -> Result<BTreeMap<RelPath, (Option<Version>, bool)>> {
        let Position { tip, start, synced } = &self.position;
        let is_later = |base: &ObjectId| {
            synced.contains(base) || start.is_none_or(|start| !self.leads(start, *base))
        };
        let Some(base) = self.left_behind.or(self.meeting).filter(is_later) else {
            return Ok(BTreeMap::new());
        };
        let (approved, mut bases) = (BTreeSet::new(), BTreeMap::new());
        let (checker, own) = (self.checker(&approved), self.objects.commit(tip)?.tree);
        for Difference { path, old, new } in self.differences(*start, base)? {
            if [old, new].into_iter().flatten().any(Item::is_gitlink) {
                continue;
            }
            let mut version = checker.converted(&path, new).or(checker.version(new)?);
            if checker.is_real(&path, version) || checker.real_form(&path, new).is_some() {
                version = self.tree.version(&path)?.filter(|real| !real.is_dir());
            } else if let Some((item, version)) = new.zip(version)
                && version.size <= merge::LIMIT
            {
                store.put_bytes(&checker.content_as(&path, item, version)?)?;
            }
            let is_taken_back = checker.finder.leaf(&own, &path)? == old;
            bases.insert(path, (version, is_taken_back));
        }
        Ok(bases)
    }

    /// The new commits, newest first, and the versions to show of them: each that the last commit
    /// has, and each gated one that any has. `is_shown` tells those that are shown as files.
    pub fn examine(
        &self,
        (store, names): (&Store, &mut CommitNames),
        is_shown: &dyn Fn(&RelPath, Option<Version>) -> bool,
    ) -> Result<(usize, Vec<Subject>, Vec<Committed>)> {
        let approved = BTreeSet::new();
        let (checker, tip) = (&self.checker(&approved), self.position.tip);
        let examined = self.with_examiner(&approved, names, |_, examined| Ok(examined))?;
        let (mut versions, mut listed) = (Vec::new(), BTreeSet::new());
        let (root, tree) = (RelPath::root(), self.objects.commit(&tip)?.tree);
        for difference in self.own_differences()? {
            let path = &difference.path;
            let new = checker.version_in(&tree, &difference)?;
            listed.insert(PathVersion::new(path, new));
            let converted = checker.converted(path, difference.new);
            if is_shown(path, new) || converted.is_some() && is_shown(path, converted) {
                continue;
            }
            let old = checker.version(difference.old)?;
            for (item, version) in
                [difference.old.zip(old), difference.new.zip(new)].into_iter().flatten()
            {
                store.put_bytes(&checker.content_as(path, item, version)?)?;
            }
            let carried = examined.carried.iter().find(|one| one.path == *path);
            let rule = checker.rule(&root, &difference, &tree, checker.naming(path));
            let rule = rule.or(carried.map(|one| one.rule.clone()));
            versions.push(Committed {
                path: path.clone(),
                old,
                new,
                commit: tip.to_string(),
                rule,
            });
        }
        for one in &examined.carried {
            let is_new = listed.insert(PathVersion::new(&one.path, one.version));
            if is_new && !is_shown(&one.path, one.version) {
                checker.save(one, store)?;
                let real = self.tree.version(&one.path)?;
                versions.push(Committed {
                    path: one.path.clone(),
                    old: real.filter(|_| !PathVersion::is_same(real, one.version)),
                    new: one.version,
                    commit: one.commit.clone(),
                    rule: Some(one.rule.clone()),
                });
            }
        }
        Ok((examined.commits.len(), examined.newest(&self.objects)?, versions))
    }

    /// Gives the host the commits' objects. A person has approved `shown`, or the real tree has it.
    pub fn import(
        &self,
        (gate, names): (&dyn GitGate, &mut CommitNames),
        shown: &[(RelPath, Option<Version>)],
    ) -> Result<()> {
        let mut approved: BTreeSet<_> =
            shown.iter().map(|(path, version)| PathVersion::new(path, *version)).collect();
        // What is shown with other line ends than its blob has is the same version to a person.
        let (paths, none) =
            (HashSet::<_>::from_iter(shown.iter().map(|one| &one.0)), BTreeSet::new());
        let checker = self.checker(&none);
        for Difference { path, new, .. } in self.own_differences()? {
            let converted = checker.converted(&path, new).filter(|_| paths.contains(&path));
            if converted.is_some() && approved.contains(&PathVersion::new(&path, converted)) {
                approved.insert(PathVersion::new(&path, checker.version(new)?));
            }
        }
        let cargo = self.with_examiner(&approved, names, |examiner, mut examined| {
            let cargo = examiner.confirm(&mut examined, &Fork::default())?;
            let unshown = || {
                format!(
                    "its commits have a version of {} that was not shown",
                    examined.carried[0].path
                )
            };
            cargo.ok_or_else(|| refuse(unshown()))
        })?;
        let (dir, missing) = (&self.repository.dir, &cargo.missing);
        if !missing.is_empty() {
            let record = || {
                gate.record(&at(dir, "objects"), format!("{} objects for a draft", missing.len()))
            };
            import_objects(
                &self.objects,
                (&RealGit::new(self.tree, gate, dir)?, record),
                self.unseen,
                missing,
            )?;
            // No ref may reach the disk before its objects.
            self.tree.sync()?;
        }
        Ok(())
    }

    /// Moves the host's `HEAD` and index forward within the landing that `land` runs, under git's locks.
    pub fn forward<T, E: From<Fault>>(
        &self,
        (gate, store): (&dyn GitGate, &Store),
        land: impl FnOnce(FastForward) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let step = forward::Step {
            head: &self.head,
            name: &self.ref_name(&Destination::Head),
            old: self.host_commit(),
            new: self.position.tip,
            differences: &self.own_differences()?,
        };
        step.take(self.tree, (gate, store), land)
    }

    pub fn set_branch(&self, gate: &dyn GitGate, name: &RelPath) -> Result<()> {
        let (dir, tip) = (&self.repository.dir, self.position.tip);
        let (writer, old) = (RealGit::new(self.tree, gate, dir)?, self.refs.get(name));
        gate.record(&dir.append(name), forward::describe(old.and_then(Value::id), tip))?;
        refs::swap(&writer, dir, name, old, Some(&Value::Id(tip)))?;
        Ok(forward::log(&writer, name, old.and_then(Value::id), tip)?)
    }

    fn foundations(&self) -> impl Iterator<Item = ObjectId> {
        self.position.start.into_iter().chain(self.position.synced.iter().copied())
    }

    /// The nearest of the host's commits on which the draft has been put, and still stands.
    fn foundation(&self) -> Option<ObjectId> {
        let beneath = self.foundations().filter(|own| self.leads(self.position.tip, *own));
        beneath.reduce(|one, other| if self.leads(one, other) { one } else { other })
    }

    fn leads(&self, tip: ObjectId, ancestor: ObjectId) -> bool {
        self.objects.restart_count();
        merge_bases(&self.objects, [tip, ancestor]).is_ok_and(|bases| bases.contains(&ancestor))
    }

    /// What the draft's own commits come to.
    fn own_differences(&self) -> Result<Vec<Difference>> {
        // A commit that the host has dropped would come back with them, and so counts as the draft's.
        let is_on_a_branch =
            |own: &ObjectId| self.refs.tips(Area::Branch).any(|tip| self.leads(tip, *own));
        self.differences(
            self.left_behind.filter(is_on_a_branch).or(self.meeting),
            self.position.tip,
        )
    }

    fn submodule_lacks(&self, Difference { path, new, .. }: &Difference) -> bool {
        let lacks = || {
            let commit = new.filter(|item| item.is_gitlink())?.id;
            let dir = Repository::dir_of(self.tree, &self.tree.path().ok()?, path)?;
            let objects = Objects::open(self.tree, self.tree, &dir, commit.kind()).ok()?;
            Some(!objects.host_has(&commit))
        };
        lacks().unwrap_or(false)
    }

    fn differences(&self, from: Option<ObjectId>, to: ObjectId) -> Result<Vec<Difference>> {
        self.objects.restart_count();
        let tree_of = |id: ObjectId| self.objects.commit(&id).map(|commit| commit.tree);
        Differ::new(&self.objects).compare(from.map(tree_of).transpose()?, Some(tree_of(to)?))
    }

    fn checker<'s>(&'s self, approved: &'s BTreeSet<PathVersion>) -> Checker<'s> {
        let Self { tree, verdicts, named, unseen, objects, repository, .. } = self;
        Checker::new((tree, repository, objects), *verdicts, approved, named, unseen)
    }

    fn with_examiner<T>(
        &self,
        approved: &BTreeSet<PathVersion>,
        names: &mut CommitNames,
        then: impl FnOnce(&mut Examiner, Examined) -> Result<T>,
    ) -> Result<T> {
        let (head, mut judged) = (self.host_commit(), Judged::default());
        let fetched = fetched_tips(self.tree, &self.repository.dir, &self.refs);
        let branches =
            head.into_iter().chain(self.refs.tips(Area::Branch)).chain(fetched).collect();
        let checker = &self.checker(approved);
        let mut examiner = Examiner::new(checker, names, &mut judged, branches);
        let offer = Offer { is_stash: false, also: Vec::new(), head };
        let examined = examiner.examine(self.position.tip, offer, &Fork::default())?;
        then(&mut examiner, examined)
    }
}
