//! Puts a change into the real tree, whole or not at all.
//!
//! A plan of single-path swaps is on disk before the first one runs, and the store has everything
//! that they displace. Each swap can be repeated and reversed, so after a crash the plan is run
//! again, and on a failure it is run backwards.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Edit, Holding, ObjectId};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::path::RelPath;
use crate::tree::{Owner, Permit, Stat, Swap, SwapError, Tree};
use crate::version::{Kind, Shape, Side, Version};

const VERSION: u32 = 1;

/// Beyond this many steps, one flush of the file system is cheaper than one for each file.
const FEW: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    version: u32,
    pub change: String,
    pub side: Side,
    /// The entries that it settles.
    pub paths: Vec<RelPath>,
    temp: String,
    steps: Vec<Step>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Step {
    path: RelPath,
    from: Option<Version>,
    to: Option<Version>,
    object: Option<ObjectId>,
    owner: Owner,
}

/// The review does not show the mode of a new directory, so none becomes writable by everyone.
fn new_dir(mode: u32) -> Version {
    Version::of(Shape { kind: Kind::Dir, mode: mode & !0o002 }, b"")
}

/// Whether `path` is as a swap would leave it. Any directory will do for a new one.
fn has(tree: &Tree, path: &RelPath, from: Option<Version>, to: Option<Version>) -> bool {
    let is_dir = |version: Option<Version>| version.is_some_and(Version::is_dir);
    tree.version_among(path, &[to])
        .is_ok_and(|now| now == to || is_dir(now) && is_dir(to) && !is_dir(from))
}

impl Holding {
    fn plan_path(&self) -> PathBuf {
        self.dir.join("landing.json")
    }

    /// Orders the swaps, and saves what they will displace.
    pub fn plan(&self, tree: &Tree, change: &str, side: Side, edits: &[Edit]) -> io::Result<Plan> {
        let mut parts: BTreeMap<RelPath, Step> = BTreeMap::new();
        for Edit { path, old, new, object, .. } in edits {
            // What the host has done already is not ours to roll back.
            if has(tree, path, *old, *new) {
                continue;
            }
            for dir in path.ancestors().filter(|_| new.is_some()) {
                if !parts.contains_key(&dir) && !tree.is_dir(&dir) {
                    let held = self.entry(side, dir.as_bytes()).and_then(|(_, it)| it.object);
                    let mode =
                        held.map_or(Ok(0o755), |id| self.object(id).map(|it| it.shape.mode))?;
                    parts.insert(dir.clone(), self.step(&dir, None, Some(new_dir(mode)), *object)?);
                }
            }
            if let Some(old) = old {
                self.save_real(tree, path, old.kind)?;
            }
            parts.insert(path.clone(), self.step(path, *old, *new, *object)?);
        }
        let (mut removals, mut arrivals, mut modes) = (Vec::new(), Vec::new(), Vec::new());
        for mut step in parts.into_values() {
            if step.from.is_some_and(|from| step.to.is_none_or(|to| to.is_dir() != from.is_dir())) {
                removals.push(Step { to: None, from: step.from.take(), ..step.clone() });
            }
            match step.to {
                None => {}
                Some(to) if !to.is_dir() => arrivals.push(step),
                Some(_) if step.from.is_some() => modes.push(step),
                // A directory is writable until its contents are in.
                Some(to) => {
                    let (open, last) = (Some(new_dir(to.mode | 0o700)), Some(new_dir(to.mode)));
                    modes.extend((open != last).then(|| Step {
                        from: open,
                        to: last,
                        ..step.clone()
                    }));
                    arrivals.push(Step { to: open, ..step });
                }
            }
        }
        Ok(Plan {
            version: VERSION,
            change: change.into(),
            side,
            paths: edits.iter().map(|part| part.path.clone()).collect(),
            temp: Tree::temp_name()?,
            steps: removals
                .into_iter()
                .rev()
                .chain(arrivals)
                .chain(modes.into_iter().rev())
                .collect(),
        })
    }

    /// A plan whose new content is in the store, and which settles no entry. Each path gets the
    /// owner of what is there, or of the nearest directory.
    pub fn plan_from_store(&self, tree: &Tree, name: &str, edits: &[Edit]) -> io::Result<Plan> {
        let mut plan = Plan { paths: Vec::new(), ..self.plan(tree, name, Side::Agent, edits)? };
        for step in &mut plan.steps {
            let mut around = (0..=step.path.depth()).rev().map(|depth| step.path.prefix(depth));
            let nearest = around.find_map(|path| tree.stat(&path).ok()?);
            step.owner = nearest.map_or(step.owner, |it| it.owner);
        }
        plan.open_directories(tree)?;
        Ok(plan)
    }

    /// The file that has a step's new content.
    fn content(&mut self, step: &Step) -> io::Result<Option<Arc<File>>> {
        match step.object {
            Some(id) => self.file(id).map(Some),
            None => Ok(step.to.and_then(|to| self.store.get(&to.blake3).ok()).map(Arc::new)),
        }
    }

    fn step(
        &self,
        path: &RelPath,
        from: Option<Version>,
        to: Option<Version>,
        object: Option<ObjectId>,
    ) -> io::Result<Step> {
        let owner = object.map(|id| self.object(id).map(|it| it.owner)).transpose()?;
        Ok(Step {
            path: path.clone(),
            from,
            to,
            object,
            owner: owner.unwrap_or_else(Owner::of_this_process),
        })
    }

    /// Copies what the real tree has at `path` into the store, if it is of this kind.
    pub fn save_real(&self, tree: &Tree, path: &RelPath, kind: Kind) -> io::Result<()> {
        match tree.stat(path)?.map(|stat| stat.shape.kind).filter(|now| *now == kind) {
            Some(Kind::File) => self.store.put(&tree.open(path)?).map(drop),
            Some(Kind::Symlink) => self.store.put_bytes(&tree.read_link(path)?).map(drop),
            _ => Ok(()),
        }
    }

    /// From here on, a crash does not stop the plan. The journal has the approval already.
    pub fn begin(&mut self, plan: &Plan) -> io::Result<()> {
        if plan.steps.len() > FEW {
            self.sync()?;
        } else {
            for step in &plan.steps {
                let new = self.content(step)?;
                let old =
                    step.from.and_then(|from| self.store.get(&from.blake3).ok()).map(Arc::new);
                new.into_iter().chain(old).try_for_each(|file| file.sync_all())?;
            }
            self.sync_handles().iter().try_for_each(|file| file.sync_all())?;
        }
        let temp = self.plan_path().with_extension("new");
        let mut file = File::create(&temp)?;
        file.write_all(&serde_json::to_vec(plan)?)?;
        file.sync_all()?;
        fs::rename(temp, self.plan_path())?;
        File::open(&self.dir)?.sync_all()
    }

    /// The plan that a crash interrupted.
    pub fn unfinished(&self) -> Result<Option<Plan>> {
        let path = self.plan_path();
        let json = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => json.doing(format_args!("read {}", show(&path)))?,
        };
        let plan = serde_json::from_slice(&json).ok().filter(|plan: &Plan| plan.version == VERSION);
        plan.map(Some).ok_or_else(|| {
            Error::new(format_args!("{} has an unknown format", show(&path)))
                .hint("a later holdfs may have written it; upgrade holdfs")
        })
    }

    /// Runs the plan, or leaves the real tree as it was.
    pub fn execute(&mut self, tree: &Tree, plan: &Plan) -> Result<()> {
        let sync = plan.steps.len() <= FEW;
        // The second swap of a path that changes type shows that the first one is done.
        let finals: BTreeMap<_, _> = plan.steps.iter().map(|step| (&step.path, step.to)).collect();
        let superseded = |step: &Step| {
            let last = finals[&step.path].filter(|_| step.to.is_none());
            last.is_some_and(|last| matches!(tree.stat(&step.path), Ok(Some(now)) if now.shape.kind == last.kind))
        };
        for (at, step) in plan.steps.iter().enumerate() {
            let content = self.content(step).ok().flatten();
            let temp = plan.temp(at);
            let swap = step.swap(content.as_deref(), &temp, sync);
            let done = tree
                .tidy_swap(&swap)
                .and_then(|()| if superseded(step) { Ok(()) } else { tree.swap(&swap) });
            if let Err(cause) = done {
                self.roll_back(tree, plan);
                return Err(refusal(&step.path, &plan.change, cause));
            }
        }
        let dirs: BTreeSet<_> = plan.steps.iter().map(|step| step.path.parent()).collect();
        let flush = |dir| tree.open(dir).map_or(Ok(()), |dir| dir.sync_all());
        if sync { dirs.iter().try_for_each(flush) } else { tree.sync() }
            .doing("flush the real tree")
            .inspect_err(|_| self.roll_back(tree, plan))
    }

    /// Undoes every swap that shows in the real tree. Before a crash, the plan may have got
    /// further than the step that has now failed.
    fn roll_back(&self, tree: &Tree, plan: &Plan) {
        for (at, step) in plan.steps.iter().enumerate().rev() {
            let (forth, temp) = (plan.temp(at), format!("{}-back", plan.temp));
            let tidied = tree.tidy_swap(&step.swap(None, &forth, true));
            if tidied.is_err() || !has(tree, &step.path, step.from, step.to) {
                continue;
            }
            let back = Step { from: step.to, to: step.from, ..step.clone() };
            let content = back.to.and_then(|old| self.store.get(&old.blake3).ok());
            let swap = back.swap(content.as_ref(), &temp, true);
            if let Err(cause) = tree.tidy_swap(&swap).and_then(|()| tree.swap(&swap)) {
                log::error!("cannot restore {:?}: {cause}", step.path);
            }
        }
    }

    pub fn end(&self) -> io::Result<()> {
        fs::remove_file(self.plan_path())
    }

    /// Lands one file that needs no approval. One swap is atomic by itself, so it needs no plan.
    pub fn land_unasked(
        &mut self,
        tree: &Tree,
        path: &RelPath,
        from: Option<Version>,
        id: ObjectId,
    ) -> Result<(), SwapError> {
        if let Some(old) = from {
            self.save_real(tree, path, old.kind)?;
        }
        let to = self.version(id)?;
        let step = self.step(path, from, Some(to), Some(id))?;
        tree.swap(&step.swap(Some(&*self.file(id)?), &Tree::temp_name()?, false))
    }
}

impl Plan {
    /// Makes each read-only directory writable for as long as its names change.
    fn open_directories(&mut self, tree: &Tree) -> io::Result<()> {
        let is_chmod =
            |it: &Step| [it.from, it.to].iter().all(|it| it.is_some_and(Version::is_dir));
        let renaming = self.steps.iter().filter(|it| !is_chmod(it));
        for path in renaming.map(|it| it.path.parent()).collect::<BTreeSet<_>>() {
            let dir = tree.stat(&path)?.filter(|it| it.is_dir() && it.shape.mode & 0o200 == 0);
            let Some(Stat { shape, owner, .. }) = dir else { continue };
            let [shut, open] = [shape.mode, shape.mode | 0o200]
                .map(|mode| Some(Version::of(Shape { mode, ..shape }, b"")));
            let chmod = |from, to| Step { path: path.clone(), from, to, object: None, owner };
            match self.steps.iter_mut().find(|it| it.path == path) {
                Some(own) => own.from = open,
                None => self.steps.push(chmod(open, shut)),
            }
            self.steps.insert(0, chmod(shut, open));
        }
        Ok(())
    }

    fn temp(&self, step: usize) -> String {
        format!("{}-{step}", self.temp)
    }
}

impl Step {
    fn swap<'a>(&self, content: Option<&'a File>, temp: &'a str, sync: bool) -> Swap<'a> {
        let Self { from, to, owner, .. } = *self;
        Swap { permit: Permit::landing(&self.path), from, to, content, owner, temp, sync }
    }
}

/// Removes a temporary file that a crash has left. The journal has the record already.
pub fn remove_temp(tree: &Tree, temp: &RelPath, kind: Kind) -> io::Result<()> {
    tree.remove(&Permit::landing(temp), kind)
}

/// The error for a change whose `path` the host has changed.
pub fn conflict(path: &RelPath, id: &str) -> Error {
    Error::new(format_args!(
        "{id} is in conflict: {path} changed in the real tree after it was held"
    ))
    .hint(format_args!(
        "nothing was overwritten; compare them with `holdfs diff {id}`, carry over what you want, \
             then `holdfs reject {id}`"
    ))
}

fn refusal(path: &RelPath, id: &str, cause: SwapError) -> Error {
    match cause {
        SwapError::Conflict => conflict(path, id),
        cause => Error::new(format_args!("cannot land {path}: {cause}")).hint(format_args!(
            "the change is still held; mend that and run `holdfs approve {id}` again"
        )),
    }
}
