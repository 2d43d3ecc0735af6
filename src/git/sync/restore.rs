//! Puts the host's branches, tags and `HEAD`s back to values that they had, for an undo.
//!
//! No object is imported and no file is checked out. The views follow at the next sync, as they do
//! after the host's own `git reset`.

use std::collections::BTreeMap;

use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};

use super::Side;
use super::indexes::has_item;
use crate::git::diff::Differ;
use crate::git::fault::{Fault, Result};
use crate::git::files::{Lock, at};
use crate::git::format;
use crate::git::history::{Reach, leads_to};
use crate::git::index::{Index, Present};
use crate::git::objects::Objects;
use crate::git::progress::under_way;
use crate::git::real_git::{GitGate, RealGit};
use crate::git::refs::{self, Area, OWN, Refs, Value, describe_ref, read_head};
use crate::git::repository::Repository;
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::Kind;

const CHANGED: &str = "it has changed since";
/// The start of the name of a branch for commits that no restored ref leads to.
const RESCUED: &str = "refs/heads/holdfs/rescued-";
const MESSAGE: &str = "holdfs: undo";

/// What a record says of a ref that was about to move.
#[derive(Clone)]
pub struct Moved {
    dir: RelPath,
    name: RelPath,
    from: Option<Value>,
    to: Option<Value>,
}

impl Moved {
    /// `None` unless `path` is a branch, a tag or a work tree's `HEAD`.
    pub fn parse(path: &RelPath, detail: &str) -> Option<Self> {
        let value = |text: &str| match text {
            "nothing" => Some(None),
            text => serde_json::from_value(text.into()).ok().map(Some),
        };
        let (from, to) = detail.split_once(" -> ")?;
        let names: Vec<_> = path.names().collect();
        let git = names.iter().position(|it| *it == b".git")?;
        let refs = names[git..].iter().position(|it| *it == b"refs");
        let dir =
            refs.map_or_else(|| Repository::common(&path.parent()), |at| path.prefix(git + at));
        let name = path.strip_prefix(&dir)?;
        let counts = match Area::of(&name) {
            Some(area) => area != Area::Remote,
            None => refs.is_none() && name.name() == b"HEAD",
        };
        counts.then_some(Self { dir, name, from: value(from)?, to: value(to)? })
    }

    pub fn is_of(&self, dir: &RelPath, name: &RelPath) -> bool {
        (&self.dir, &self.name) == (dir, name)
    }

    pub fn gives(&self, value: &Value) -> bool {
        self.to.as_ref() == Some(value)
    }

    /// Says why the move is not taken back.
    pub fn skipped(&self, why: &str) -> Restore {
        let Self { dir, name, from, to } = self.clone();
        Restore { dir, name, now: to, then: from, obstacle: Some(why.into()), keeps_earlier: false }
    }
}

/// A ref that is not as it was before a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Restore {
    /// The git directory.
    pub dir: RelPath,
    pub name: RelPath,
    pub now: Option<Value>,
    pub then: Option<Value>,
    /// Why it stays as it is.
    pub obstacle: Option<String>,
    /// Somebody else has built on earlier commits of the run, which therefore stay.
    #[serde(default)]
    pub keeps_earlier: bool,
}

/// A repository as the host has it.
struct Repo<'a> {
    tree: &'a Tree,
    repository: Repository,
    objects: Objects<'a>,
    side: Side,
}

/// Plays `moves` backwards from the refs' present values.
pub fn plan_restores(tree: &Tree, moves: &[Moved]) -> Vec<Restore> {
    let mut by_dir = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for moved in moves {
        by_dir.entry(&moved.dir).or_default().entry(&moved.name).or_default().push(moved);
    }
    let mut all = Vec::new();
    for (dir, by_name) in by_dir {
        let repo = Repo::open(tree, dir);
        let restores = by_name.iter().filter_map(|(&name, moves)| {
            let now = repo.as_ref().ok().and_then(|it| it.value(name));
            let (then, obstacle) = match (&repo, rewind(now.as_ref(), moves)) {
                (Err(fault), _) => (None, Some(fault.to_string())),
                (_, Some(then)) if then == now => return None,
                (_, None) if moves[0].from == now => return None,
                (_, None) => (None, Some(CHANGED.into())),
                (Ok(repo), Some(then)) => (then.clone(), repo.obstacle(name, then)),
            };
            let keeps_earlier = repo.as_ref().is_ok_and(|repo| repo.keeps_earlier(moves, &then));
            Some(Restore {
                dir: dir.clone(),
                name: name.clone(),
                now,
                then,
                obstacle,
                keeps_earlier,
            })
        });
        let mut restores: Vec<_> = restores.collect();
        if let Ok(repo) = &repo {
            repo.keep_heads_whole(&mut restores);
            let stretches = by_name.values().flat_map(|moves| stretches(moves));
            repo.rescue(stretches, &mut restores);
        }
        all.extend(restores);
    }
    all
}

/// Splits one ref's moves wherever somebody else moved it in between.
fn stretches<'a>(moves: &'a [&'a Moved]) -> impl Iterator<Item = &'a [&'a Moved]> {
    // A record comes before its swap, which can fail.
    moves.chunk_by(|earlier, later| [&earlier.to, &earlier.from].contains(&&later.from))
}

/// The last value that somebody else gave the ref, unless they have moved it after `moves` too.
fn rewind(now: Option<&Value>, moves: &[&Moved]) -> Option<Option<Value>> {
    let stretch = stretches(moves).last()?;
    let (first, last) = (stretch.first()?, stretch.last()?);
    [last.to.as_ref(), last.from.as_ref()].contains(&now).then(|| first.from.clone())
}

/// `restores` are in the order that [`plan_restores`] gave.
pub fn restore(tree: &Tree, gate: &dyn GitGate, restores: &[Restore]) -> Result<()> {
    let mut by_dir = restores.chunk_by(|a, b| a.dir == b.dir);
    by_dir.try_for_each(|all| Repo::open(tree, &all[0].dir)?.restore(all, gate))
}

impl<'a> Repo<'a> {
    fn open(tree: &'a Tree, dir: &RelPath) -> Result<Self> {
        let repository = Repository::find(tree, tree, dir);
        let objects = Objects::open(tree, tree, dir, format::check(tree, dir)?)?;
        let heads = repository.work_trees.iter().map(|it| read_head(tree, &it.dir)).collect();
        let side = Side { refs: Refs::read(tree, dir, &Refs::default())?, heads };
        Ok(Self { tree, repository, objects, side })
    }

    /// The work tree whose `HEAD` has this name.
    fn work_tree(&self, name: &RelPath) -> Option<usize> {
        let own = self.repository.dir.append(name);
        self.repository.work_trees.iter().position(|it| at(&it.dir, "HEAD") == own)
    }

    fn value(&self, name: &RelPath) -> Option<Value> {
        match self.work_tree(name) {
            Some(work_tree) => self.side.heads[work_tree].clone(),
            None => self.side.refs.get(name).cloned(),
        }
    }

    fn obstacle(&self, name: &RelPath, then: Option<Value>) -> Option<String> {
        let Repository { work_trees, elsewhere, .. } = &self.repository;
        let mut dirs = work_trees.iter().map(|it| &it.dir).chain(elsewhere);
        let head = Value::Symbolic(name.clone());
        if let Some(what) = dirs.find_map(|dir| under_way(self.tree, dir)) {
            Some(Fault::Unfinished(what).to_string())
        } else if then.as_ref().and_then(Value::id).is_some_and(|id| !self.objects.host_has(&id)) {
            Some("git has dropped its old commit".into())
        } else if self.tree.foreign_heads().contains(&head.text())
            || elsewhere.iter().any(|dir| read_head(self.tree, dir).as_ref() == Some(&head))
        {
            Some("a work tree outside the project has it checked out".into())
        } else {
            let is_head = Area::of(name).is_none();
            (is_head && (then.is_none() || self.work_tree(name).is_none())).then(|| CHANGED.into())
        }
    }

    /// Whether `then` still leads to a commit that one of `moves` added to its ref.
    fn keeps_earlier(&self, moves: &[&Moved], then: &Option<Value>) -> bool {
        let id = |value: &Option<Value>| value.as_ref()?.id();
        let leads =
            |from: Option<ObjectId>, to| from.is_some_and(|from| leads_to(&self.objects, from, to));
        let first = moves[0];
        stretches(moves).count() > 1
            && id(&first.to)
                .is_some_and(|added| leads(id(then), added) && !leads(id(&first.from), added))
    }

    /// The refs once those of `restores` that have no obstacle are back.
    fn after(&self, restores: &[Restore]) -> Side {
        let mut side = Side { refs: self.side.refs.clone(), heads: self.side.heads.clone() };
        for Restore { name, then, .. } in restores.iter().filter(|it| it.obstacle.is_none()) {
            match self.work_tree(name) {
                Some(work_tree) => side.heads[work_tree] = then.clone(),
                None => side.refs.set(name, then.as_ref()),
            }
        }
        side
    }

    /// No `HEAD` leaves a branch that has gone on since, or comes to name one that is no more.
    fn keep_heads_whole(&self, restores: &mut [Restore]) {
        let stuck = restores.iter().filter(|it| it.obstacle.is_some());
        let stuck: Vec<_> = stuck.map(|it| it.name.clone()).collect();
        let after = self.after(restores);
        // A repository's first branch was unborn before.
        let has_branches = after.refs.tips(Area::Branch).next().is_some();
        for it in restores.iter_mut().filter(|it| it.obstacle.is_none()) {
            let Some(work_tree) = self.work_tree(&it.name) else { continue };
            it.obstacle = match (&it.now, &it.then) {
                (Some(Value::Symbolic(branch)), _) if stuck.contains(branch) => {
                    Some(format!("{} is skipped", describe_ref(branch)))
                }
                (_, Some(Value::Symbolic(branch)))
                    if has_branches && after.commit(work_tree).is_none() =>
                {
                    Some(format!("there is no {}", describe_ref(branch)))
                }
                _ => None,
            };
        }
        let after = self.after(restores);
        for it in restores.iter_mut().filter(|it| it.obstacle.is_none()) {
            if has_branches && it.then.is_none() && after.checked_out(&it.name).is_some() {
                it.obstacle = Some("it is checked out".into());
            }
        }
    }

    /// Adds a branch for each commit of somebody else's that a stretch of moves took off its ref,
    /// and that no ref would lead to after `restores`.
    fn rescue<'m>(
        &self,
        stretches: impl Iterator<Item = &'m [&'m Moved]>,
        restores: &mut Vec<Restore>,
    ) {
        let commit_of = |value: &Option<Value>| {
            self.objects.restart_count();
            self.objects.peel(value.as_ref()?.id()?).ok().map(|(commit, _)| commit)
        };
        let after = self.after(restores);
        let shared = after.refs.0.iter().filter(|(name, _)| Area::of(name).is_some());
        let values = shared.map(|(_, value)| Some(value.clone())).chain(after.heads.clone());
        let mut reach = Reach::new(&self.objects, values.filter_map(|value| commit_of(&value)));
        let mut ends: Vec<_> = stretches
            .filter_map(|moves| {
                Some((commit_of(&moves.first()?.from)?, commit_of(&moves.last()?.to)))
            })
            .collect();
        // A later commit may lead to an earlier one, which then needs no branch of its own.
        while let Some((theirs, left)) = ends.pop() {
            let Ok(commit) = self.objects.commit(&theirs) else { continue };
            self.objects.restart_count();
            if reach.contains(&theirs, commit.time)
                || left.is_some_and(|tip| leads_to(&self.objects, tip, theirs))
            {
                continue;
            }
            reach.add(theirs);
            let name = at(&RelPath::root(), &format!("{RESCUED}{}", theirs.to_hex_with_len(12)));
            let (now, then) = (self.value(&name), Some(Value::Id(theirs)));
            // An earlier undo may have made the branch, which this one would take back.
            restores.retain(|restore| restore.name != name);
            if now.is_none() {
                let in_the_way = after.refs.in_the_way(&name);
                let obstacle =
                    in_the_way.map(|other| format!("{} is in its way", describe_ref(&other)));
                let dir = self.repository.dir.clone();
                restores.push(Restore { dir, name, now, then, obstacle, keeps_earlier: false });
            }
        }
    }

    fn restore(&self, restores: &[Restore], gate: &dyn GitGate) -> Result<()> {
        let (dir, after) = (&self.repository.dir, self.after(restores));
        let writer = RealGit::new(self.tree, gate, dir)?;
        let mut indexes = Vec::new();
        for (number, work_tree) in self.repository.work_trees.iter().enumerate() {
            let (from, to) = (self.side.commit(number), after.commit(number));
            if let Some(root) = work_tree.root.as_ref().filter(|_| from != to) {
                let lock = Lock::take(&writer, at(&work_tree.dir, "index"))?;
                let content = self.moved_index(&work_tree.dir, root, from, to)?;
                indexes.push((lock, content, at(&work_tree.dir, "logs/HEAD"), from, to));
            }
        }
        // A deletion can make room for a name.
        let (deletions, others): (Vec<_>, Vec<_>) =
            restores.iter().partition(|it| it.then.is_none());
        for Restore { name, now, then, .. } in deletions.into_iter().chain(others) {
            let [from, to] = [now, then].map(|it| it.as_ref().and_then(Value::id));
            if let Some(lost) = from {
                self.keep(&writer, lost, name, gate)?;
            }
            self.swap(&writer, name, [now, then], gate)?;
            let log = at(dir, "logs").append(name);
            match to {
                _ if Area::of(name) != Some(Area::Branch) => {}
                Some(to) => writer.log(&log, &from.unwrap_or(to.kind().null()), &to, MESSAGE)?,
                None => writer.remove_file(&log)?,
            }
        }
        for (lock, content, log, from, to) in indexes {
            lock.replace(Some(&content))?;
            if let Some(to) = to {
                writer.log(&log, &from.unwrap_or(to.kind().null()), &to, MESSAGE)?;
            }
        }
        Ok(())
    }

    fn swap(
        &self,
        writer: &RealGit,
        name: &RelPath,
        [old, new]: [&Option<Value>; 2],
        gate: &dyn GitGate,
    ) -> Result<()> {
        let [from, to] =
            [old, new].map(|it| it.as_ref().map_or("nothing".into(), Value::to_string));
        gate.record(&self.repository.dir.append(name), format!("{from} -> {to}"))?;
        refs::swap(writer, &self.repository.dir, name, old.as_ref(), new.as_ref())
    }

    /// Keeps what `name` loses from the host's `gc`, so that this undo can be undone.
    fn keep(
        &self,
        writer: &RealGit,
        lost: ObjectId,
        name: &RelPath,
        gate: &dyn GitGate,
    ) -> Result<()> {
        self.objects.restart_count();
        let Ok((commit, _)) = self.objects.peel(lost) else { return Ok(()) };
        let (dir, own) = (&self.repository.dir, at(&RelPath::root(), &format!("{OWN}/lost")));
        let old = Refs::read(self.tree, dir, &Refs::default())?.get(&own).cloned();
        self.swap(writer, &own, [&old, &Some(Value::Id(commit))], gate)?;
        let before = old.and_then(|it| it.id()).unwrap_or(lost.kind().null());
        let log = at(dir, "logs").append(&own);
        Ok(writer.log(&log, &before, &commit, &format!("{name} had {lost}"))?)
    }

    /// The index of the git directory `dir`, on another commit. What is staged stays.
    fn moved_index(
        &self,
        dir: &RelPath,
        root: &RelPath,
        from: Option<ObjectId>,
        to: Option<ObjectId>,
    ) -> Result<Vec<u8>> {
        self.objects.restart_count();
        let tree_of = |id: Option<ObjectId>| id.map(|id| self.objects.commit(&id)).transpose();
        let [from, to] = [tree_of(from)?, tree_of(to)?].map(|it| it.map(|commit| commit.tree));
        let differences = Differ::new(&self.objects).compare(from, to)?;
        let mut index = Index::read(self.tree, dir, self.objects.hash)?;
        let is_there = |path: &RelPath, item| has_item(self.tree, &root.append(path), item);
        // A file with other content is not the commit's, so it does not become tracked.
        let present = |path: &RelPath, item| match self.tree.stat(&root.append(path)) {
            Ok(Some(stat)) if is_there(path, item) => Present::Same(stat),
            Ok(Some(stat)) if stat.shape.kind == Kind::File => Present::Secret,
            _ => Present::Other,
        };
        index.apply(&differences, |_| false, present);
        index.into_bytes(is_there)
    }
}
