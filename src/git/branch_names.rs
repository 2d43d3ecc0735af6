//! What the tips of the local branches name. A `git switch` would make any of them the real tree,
//! and would keep an edit to a script that the branch's hook runs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gix_hash::ObjectId;

use super::diff::Finder;
use super::fault::Result;
use super::files::at;
use super::format;
use super::names::{CommitNames, Setting};
use super::objects::Objects;
use super::refs::{Area, Refs, describe_ref, read_head};
use super::repository::Repository;
use super::snapshot::{Untracked, is_tracked};
use super::state::Dropped;
use crate::path::RelPath;
use crate::references::{self, Outside, References, Sources, Step, Target};
use crate::tree::Tree;

/// How long a dropped tip names files. Git's reflogs keep it as long by default.
const DROPPED_FOR: jiff::SignedDuration = jiff::SignedDuration::from_hours(30 * 24);

/// How many untracked files in a row are followed from a branch.
const UNTRACKED_STEPS: usize = 12;

/// The real tree, and what it names.
pub struct Real<'a> {
    pub tree: &'a Tree,
    pub sources: &'a Sources,
    pub named: &'a References,
    pub outside: &'a [Outside],
}

/// What the real tree and its branches name, for a command that keeps no state.
pub fn all_names(tree: &Tree, outside: Outside) -> References {
    let (sources, outside) = (&Sources::find(tree), &[outside]);
    let (mut named, _) = references::follow_all(tree, sources, outside);
    let real = Real { tree, sources, named: &named, outside };
    let targets = BranchNames::default().refresh(&real, &mut Vec::new());
    named.set_branch_targets(targets);
    named
}

/// By git directory.
#[derive(Default)]
pub struct BranchNames(BTreeMap<RelPath, InRepository>);

#[derive(Default)]
struct InRepository {
    commits: CommitNames,
    /// Each tip, with how a person would call it and what it names.
    tips: HashMap<ObjectId, (String, Vec<Arc<References>>)>,
    /// The main work tree's root, then those of the linked ones.
    roots: Vec<RelPath>,
    /// The paths that were looked at for the tips, and that git does not track.
    inputs: BTreeSet<RelPath>,
}

impl BranchNames {
    /// Looks at the tips that are new, and returns what all of them name. A repository or a tip
    /// that cannot be read goes on naming what it did.
    pub fn refresh(&mut self, real: &Real, dropped: &mut Vec<Dropped>) -> Vec<Target> {
        let now = jiff::Timestamp::now();
        dropped.retain(|dropped| now.duration_since(dropped.time) < DROPPED_FOR);
        let project = real.tree.path().unwrap_or_default();
        let dirs = real.sources.work_trees();
        let dirs = dirs.filter_map(|root| Repository::dir_of(real.tree, &project, &root));
        let dirs: HashSet<_> = dirs.map(|dir| Repository::common(&dir)).collect();
        self.0.retain(|dir, _| dirs.contains(dir));
        for dir in dirs {
            if let Err(fault) = self.0.entry(dir.clone()).or_default().refresh(real, &dir, dropped)
            {
                log::debug!("cannot tell what the branches of {dir:?} name: {fault}");
            }
        }
        self.0.values().flat_map(InRepository::targets).collect()
    }

    /// What bears on the names of any commit in a repository.
    pub fn setting_of(&self, tree: &Tree, repository: &Repository) -> Setting {
        let (project, root) = (tree.path().unwrap_or_default(), repository.root());
        match self.0.get(&repository.dir).map(|known| known.commits.setting()) {
            Some(known) if (&known.project, &known.root) == (&project, &root) => known.clone(),
            // A bare repository, or one that only the views have, gets no refresh.
            _ => Setting { project, root, ..Setting::default() },
        }
    }

    /// The git directories whose refs matter.
    pub fn repositories(&self) -> impl Iterator<Item = &RelPath> {
        self.0.keys()
    }

    /// The directories in which a file of the real tree can change what a tip names.
    pub fn directories(&self) -> BTreeSet<RelPath> {
        self.0.values().flat_map(|one| &one.inputs).map(RelPath::parent).collect()
    }

    /// Whether a change at or beneath `path` can move a tip, or change what one names.
    pub fn depend_on(&self, path: &RelPath) -> bool {
        let is_input = |InRepository { inputs, .. }: &InRepository| {
            inputs.contains(path)
                || inputs.range::<[u8], _>(path.beneath().bounds()).next().is_some()
        };
        let inputs = |dir| ["HEAD", "packed-refs", "refs/heads", "worktrees"].map(|it| at(dir, it));
        let touches = |input: RelPath| input.starts_with(path) || path.starts_with(&input);
        let is_lock = path.name().ends_with(b".lock");
        let near = |dir: &&RelPath| dir.starts_with(path) || path.starts_with(dir);
        !is_lock && self.0.keys().filter(near).flat_map(inputs).any(touches)
            || self.0.values().any(is_input)
    }
}

impl InRepository {
    fn refresh(&mut self, real: &Real, dir: &RelPath, dropped: &mut Vec<Dropped>) -> Result<()> {
        let tree = real.tree;
        let repository = Repository::find(tree, tree, dir);
        self.roots = repository.places(&RelPath::root()).collect();
        let objects = Objects::open(tree, tree, dir, format::check(tree, dir)?)?;
        let (refs, finder) = (Refs::read(tree, dir, &Refs::default())?, Finder::new(&objects));
        let heads = repository.work_trees.iter();
        let heads: Vec<_> = heads.map(|own| refs.resolve(&read_head(tree, &own.dir)?)).collect();

        let mut tips = HashMap::new();
        for (name, tip) in refs.0.iter().filter(|(name, _)| Area::of(name) == Some(Area::Branch)) {
            tips.extend(tip.id().map(|id| (id, describe_ref(name))));
        }
        // A detached `HEAD` does not count as live, since it leaves its commit without a trace.
        let live: HashSet<_> = tips.keys().copied().collect();
        for id in heads.iter().flatten() {
            tips.entry(*id).or_insert("HEAD".into());
        }
        for Dropped { name, tip, .. } in dropped.iter().filter(|dropped| dropped.dir == *dir) {
            if let Some(id) = tip.id() {
                tips.entry(id).or_insert(format!("{} before a view moved it", describe_ref(name)));
            }
        }

        let head = heads[0].and_then(|id| objects.commit(&id).ok()).map(|commit| commit.tree);
        let (project, root) = (tree.path()?, repository.root());
        // A tip can name an untracked script, which can name further files.
        for step in 0..UNTRACKED_STEPS {
            let paths = real.named.inputs().chain(&self.inputs);
            let untracked = Untracked::find(tree, paths, &finder, &root, head);
            let (project, outside) = (project.clone(), real.outside.into());
            let setting = Setting { project, root: root.clone(), untracked, outside };
            if step > 0 && *self.commits.setting() == setting {
                break;
            }
            self.visit_tips(tree, &finder, setting, &tips)?;
            let inputs = self.parts().flat_map(|part| part.inputs());
            let is_untracked = |path: &&RelPath| !is_tracked(&finder, &root, head, path);
            let inputs = inputs.filter(is_untracked).cloned().collect();
            if std::mem::replace(&mut self.inputs, inputs) == self.inputs {
                break;
            }
        }
        self.forget_needless(dropped, dir, &live);
        Ok(())
    }

    /// Each part of what the tips name, once.
    fn parts(&self) -> impl Iterator<Item = &Arc<References>> {
        let mut listed = HashSet::new();
        let all = self.tips.values().flat_map(|(_, parts)| parts);
        all.filter(move |part| listed.insert(Arc::as_ptr(part)))
    }

    /// Looks at the `tips` that are new, or at all of them if the setting is.
    fn visit_tips(
        &mut self,
        tree: &Tree,
        finder: &Finder,
        setting: Setting,
        tips: &HashMap<ObjectId, String>,
    ) -> Result<()> {
        let objects = finder.objects();
        let is_same = *self.commits.setting() == setting;
        if !is_same {
            self.commits = CommitNames::new(setting);
        }
        let new = tips.keys().filter(|id| !is_same || !self.tips.contains_key(*id));
        let mut new: Vec<_> = new.map(|id| (objects.commit(id), *id)).collect();
        // Tips of about the same age differ least.
        new.sort_by_key(|(commit, id)| (commit.as_ref().map_or(0, |commit| commit.time), *id));
        let mut failure = Ok(());
        for (commit, id) in new {
            objects.restart_count();
            match commit.and_then(|commit| self.commits.visit(tree, finder, commit.tree)) {
                Ok(()) => drop(self.tips.insert(id, (tips[&id].clone(), self.commits.parts()))),
                // Git drops an old tip once no reflog has it.
                Err(_) if !objects.host_has(&id) => {}
                Err(fault) => failure = Err(fault),
            }
        }
        self.tips.retain(|id, (label, _)| {
            tips.get(id).inspect(|now| label.clone_from(now)).is_some() || failure.is_err()
        });
        failure
    }

    /// Forgets the dropped tips that name nothing beyond the `live` ones, as after most amends.
    fn forget_needless(&self, dropped: &mut Vec<Dropped>, dir: &RelPath, live: &HashSet<ObjectId>) {
        if dropped.is_empty() {
            return;
        }
        let parts = |id: &ObjectId| self.tips.get(id).into_iter().flat_map(|(_, parts)| parts);
        let mut listed = HashSet::new();
        let distinct = live.iter().flat_map(parts).filter(|part| listed.insert(Arc::as_ptr(part)));
        let named: BTreeSet<_> =
            distinct.flat_map(|part| part.targets()).map(Target::key).collect();
        dropped.retain(|dropped| {
            let targets = dropped.tip.id().into_iter().flat_map(|id| parts(&id));
            let mut targets = targets.flat_map(|part| part.targets());
            dropped.dir != *dir || targets.any(|target| !named.contains(&target.key()))
        });
    }

    /// In each work tree, with the branch at the start of the chain.
    fn targets(&self) -> Vec<Target> {
        let mut tips: Vec<_> = self.tips.values().collect();
        tips.sort_by_key(|(label, _)| label);
        let (mut listed, mut targets) = (HashSet::new(), Vec::new());
        for (label, parts) in tips {
            let parts = parts.iter().filter(|part| listed.insert(Arc::as_ptr(part)));
            for target in parts.flat_map(|part| part.targets()) {
                let branch = Step { file: label.clone(), part: String::new() };
                let chain = [&[branch], &target.chain[..]].concat();
                let main = &self.commits.setting().root;
                let linked = self.roots.iter().filter(|root| *root != main);
                let linked = linked.filter_map(|root| target.path.rebase(main, root));
                for path in linked.chain([target.path.clone()]) {
                    targets.push(Target { path, chain: chain.clone(), ..target.clone() });
                }
            }
        }
        targets
    }
}
