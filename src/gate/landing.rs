//! Runs a plan, whole or not at all.
//!
//! The plan is on disk before its first swap runs, and the store has everything that the swaps
//! displace. Each swap can be repeated and reversed, so after a crash the plan is run again, and on
//! a failure it is run backwards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::disk::Disk;
use super::plan::{Plan, Step};
use super::swap::{Content, Flush, Swap, SwapError, Swapping};
use crate::bytes::show;
use crate::content::ReadFile;
use crate::error::{Doing, Error, Result};
use crate::holding::ObjectFiles;
use crate::own_files;
use crate::path::RelPath;
use crate::store::Store;

/// Beyond this many steps, one flush of the file system is cheaper than one for each file.
const FEW: usize = 64;

/// There is one saved plan, so callers run one landing at a time.
pub(super) struct Landings {
    disk: Arc<Disk>,
    store: Store,
    objects: ObjectFiles,
    plan_file: PathBuf,
}

impl Landings {
    pub fn new(disk: Arc<Disk>, store: Store, objects: ObjectFiles, dir: &Path) -> Self {
        Self { disk, store, objects, plan_file: dir.join("landing.json") }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The file that has a step's new content.
    fn content(&self, step: &Step) -> io::Result<Option<ReadFile>> {
        match step.object {
            Some(id) => self.objects.open(id).map(Some),
            None => Ok(step.to.and_then(|to| self.store.get(&to.blake3).ok())),
        }
    }

    /// From here on, a crash does not stop the plan.
    pub fn save_plan(&self, plan: &Plan) -> io::Result<()> {
        if plan.steps().len() > FEW {
            self.objects.sync_file_system()?;
        } else {
            for step in plan.steps() {
                let old = step.from.and_then(|from| self.store.get(&from.blake3).ok());
                self.content(step)?.into_iter().chain(old).try_for_each(|file| file.sync_all())?;
            }
            self.objects.sync_names()?;
        }
        own_files::replace_durably(&self.plan_file, &serde_json::to_vec(plan)?)
    }

    /// The plan that a crash interrupted.
    pub fn saved_plan(&self) -> Result<Option<Plan>> {
        let json = match fs::read(&self.plan_file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => json.doing(format_args!("read {}", show(&self.plan_file)))?,
        };
        Plan::parse(&json).map(Some).ok_or_else(|| {
            Error::new(format_args!("{} has an unknown format", show(&self.plan_file)))
                .hint("a later holdfs may have written it; upgrade holdfs")
        })
    }

    pub fn forget_plan(&self) -> io::Result<()> {
        fs::remove_file(&self.plan_file)
    }

    /// Runs the plan, or leaves the real tree as it was.
    pub fn run(&self, plan: &Plan) -> Result<()> {
        let (tree, steps) = (self.disk.tree(), plan.steps());
        let flush = if steps.len() <= FEW { Flush::Now } else { Flush::Later };
        // The second swap of a path that changes type shows that the first one is done.
        let finals: BTreeMap<_, _> = steps.iter().map(|step| (&step.path, step.to)).collect();
        let is_superseded = |step: &Step| {
            let (None, Some(last)) = (step.to, finals[&step.path]) else { return false };
            matches!(tree.stat(&step.path), Ok(Some(now)) if now.shape.kind == last.kind)
        };
        for (number, step) in steps.iter().enumerate() {
            let content = self.content(step).ok().flatten();
            let swap = &as_swap(step, content.as_ref());
            let swapping = Swapping { disk: &self.disk, swap, temp: &plan.temp(number) };
            let run = |()| if is_superseded(step) { Ok(()) } else { swapping.run(flush) };
            if let Err(cause) = swapping.tidy().and_then(run) {
                self.roll_back(plan);
                return Err(refusal(&step.path, plan.name(), cause));
            }
        }
        let dirs: BTreeSet<_> = steps.iter().map(|step| step.path.parent()).collect();
        let flush_dir = |dir| tree.open(dir).map_or(Ok(()), |dir| dir.sync_all());
        let flushed = match flush {
            Flush::Now => dirs.iter().try_for_each(flush_dir),
            Flush::Later => tree.sync(),
        };
        flushed.doing("flush the real tree").inspect_err(|_| self.roll_back(plan))
    }

    /// Undoes every swap that shows in the real tree. Before a crash, the plan may have got
    /// further than the step that has now failed.
    fn roll_back(&self, plan: &Plan) {
        let disk = &*self.disk;
        for (number, step) in plan.steps().iter().enumerate().rev() {
            let forth = Swapping { disk, swap: &as_swap(step, None), temp: &plan.temp(number) };
            if forth.tidy().is_err() || !step.is_done(disk.tree()) {
                continue;
            }
            let reversed = Step { from: step.to, to: step.from, ..step.clone() };
            let content = reversed.to.and_then(|old| self.store.get(&old.blake3).ok());
            let swap = &as_swap(&reversed, content.as_ref());
            let back = Swapping { disk, swap, temp: &plan.temp("back") };
            if let Err(cause) = back.tidy().and_then(|()| back.run(Flush::Now)) {
                log::error!("cannot restore {:?}: {cause}", step.path);
            }
        }
    }
}

fn as_swap<'a>(step: &'a Step, content: Option<&'a ReadFile>) -> Swap<'a> {
    let content = content.map_or(Content::Missing, Content::File);
    Swap { path: &step.path, from: step.from, to: step.to, content, owner: step.owner }
}

/// The error for a change whose `path` the host has changed.
pub fn conflict(path: &RelPath, id: &str) -> Error {
    Error::new(format_args!(
        "{id} is in conflict: {path} changed in the real tree after it was held"
    ))
    .hint(format_args!(
        "nothing was overwritten; compare them with `holdfs diff {id}`. `holdfs reject {id}` keeps \
         the host's version, and `holdfs resolve {id}` lets the held edits win"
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
