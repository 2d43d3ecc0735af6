//! Takes held entries out of the holding area: by landing them, or by dropping them.

use std::collections::BTreeSet;
use std::io;

use super::job::Job;
use super::live::Live;
use super::tidy::delete_unwanted;
use crate::error::{Doing, Result};
use crate::fs::lock::Locked;
use crate::fs::parts::Extent;
use crate::fs::steps::changes::changed;
use crate::fs::steps::follow::let_go_quietly;
use crate::fs::steps::host_changes::real_changed;
use crate::gate::{LandingPermit, Plan};
use crate::holding::{Edit, Overlay};
use crate::path::RelPath;
use crate::version::Side;

/// Up to this many entries go in one transaction.
const ENTRIES_AT_ONCE: usize = 256;
/// More go so many at a time, since dropping one removes or moves a file.
const SLICE: usize = 8;

/// Plans the landing of held entries, whose paths the job has claimed.
pub fn plan(job: &Job, side: Side, parts: &[Edit]) -> io::Result<Plan> {
    let attributes = |view: Overlay, path: &RelPath| {
        let object = view.holding.object(view.entry(path)?.object?).ok()?;
        Some((object.shape, object.owner))
    };
    let view = Live::new(job.shared(), side);
    job.shared().gate.plan(side, parts, &|path| view.ask(|view| attributes(view, path)))
}

/// Lands outside the lock. The views show the held versions until all of it has landed.
pub fn land(job: &Job, permit: LandingPermit) -> Result<()> {
    job.shared().let_others_run();
    // A write during a landing that fails may have had the names read from a tree half changed.
    let plan = permit
        .apply()
        .inspect_err(|_| job.lock().judge.names.real_changed(&RelPath::root(), Extent::Name))?;
    drop_landed(job, &plan)
}

/// Drops the entries of a plan that has landed. If they outlive this, they match the real tree, and
/// the next tidying drops them.
pub fn drop_landed(job: &Job, plan: &Plan) -> Result<()> {
    let ((side, paths), mut parts, mut landed) = (plan.entries(), job.lock(), Vec::new());
    let paths = Vec::from_iter(paths);
    tell_judge(&mut parts, &paths);
    for path in paths {
        parts.pause();
        // A removed directory that still has the host's private files stays hidden in the view. So
        // does a repository that the view has made in the place of a removed one.
        let entry = parts.overlay(side).own_entry(path);
        let stays = entry.is_some_and(|entry| {
            if entry.is_gone() { parts.tree.is_dir(path) } else { entry.details.private }
        });
        if !stays {
            landed.push(path.clone());
        }
    }
    let gone = in_slices(&mut parts, &landed, |parts, some| let_go_quietly(parts, side, some));
    tell_views(&mut parts, &landed);
    gone.doing("update the holding area")
}

fn tell_judge(parts: &mut Locked, landed: &[&RelPath]) {
    if landed.len() <= ENTRIES_AT_ONCE {
        return landed.iter().for_each(|path| parts.judge.names.real_changed(path, Extent::Name));
    }
    let mut walk = parts.judge.names.begin_walk();
    parts.unlocked(|| walk.iter_mut().for_each(|walk| walk.run()));
    parts.judge.names.finish_walk(walk);
}

/// Drops entries whose paths the job has claimed. What is in a directory goes before the directory.
pub fn drop_entries(parts: &mut Locked, side: Side, paths: BTreeSet<RelPath>) -> io::Result<()> {
    let paths = Vec::from_iter(paths);
    for path in &paths {
        parts.pause();
        parts.views.ids().into_iter().for_each(|view| parts.refresh(view).rejecting(side, path));
    }
    let unset = |parts: &mut Locked, some: &[RelPath]| {
        let unset = parts.holding.unset(some.iter().map(|path| (side, path.clone())));
        // The space is free when the command ends.
        delete_unwanted(parts);
        unset
    };
    let dropped = in_slices(parts, &paths, unset);
    tell_views(parts, &paths);
    dropped
}

/// `paths` are sorted, and the last come first.
fn in_slices(
    parts: &mut Locked,
    paths: &[RelPath],
    mut work: impl FnMut(&mut Locked, &[RelPath]) -> io::Result<()>,
) -> io::Result<()> {
    let at_once = if paths.len() <= ENTRIES_AT_ONCE { ENTRIES_AT_ONCE } else { SLICE };
    paths.rchunks(at_once).try_for_each(|some| {
        parts.pause();
        work(parts, some)
    })
}

fn tell_views(parts: &mut Locked, paths: &[RelPath]) {
    for path in paths {
        parts.pause();
        changed(parts, None, path);
    }
}

/// To the parts, a landing that comes from no entries is like the host's own work.
pub fn tell_parts(job: &Job, paths: impl Iterator<Item = RelPath>) {
    let mut parts = job.lock();
    for path in paths {
        parts.pause();
        real_changed(&mut parts, &path, Extent::Name);
    }
}
