//! Lands the held files that git's own data accounts for.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Doing, Result};
use crate::fs::jobs::job::Job;
use crate::fs::jobs::land;
use crate::fs::parts::{ClaimKind, Parts};
use crate::fs::steps::record;
use crate::gate::Grounds;
use crate::git::Checkout;
use crate::holding::{Edit, Entry};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::{Side, Version};

/// What `side` holds at `path`, unless it is tied to a move or anybody could write to it.
pub fn held_edit(parts: &mut Parts, side: Side, path: &RelPath) -> Option<Edit> {
    let entry = parts
        .overlay(side)
        .own_entry(path)
        .filter(|entry| entry.waits() && entry.binding().is_none());
    let Entry { object, rule, details } = entry?.clone();
    let new = object.map(|id| parts.holding.version(id)).transpose().ok()?;
    if new.is_some_and(|new| new.shape().is_world_writable()) {
        return None;
    }
    Some(Edit {
        process: details.process,
        object,
        ..Edit::new(side, path, details.base, new, rule)
    })
}

/// After a move of the host's `HEAD`, the files that the view's git changed to match.
pub fn land_checkouts(job: &Job, checkouts: &BTreeMap<RelPath, Checkout>) {
    if checkouts.is_empty() {
        return;
    }
    let _claim = job.claim(ClaimKind::Entries, checkouts.keys().cloned());
    for side in Side::ALL {
        let (mut edits, mut grounds) = (Vec::new(), Vec::new());
        for (path, checkout) in checkouts {
            let Some(edit) = held_edit(&mut job.lock(), side, path) else { continue };
            // An edit that the host has not committed is not the view's to overwrite unasked.
            let is_unedited = || job.shared().tree.version(path).is_ok_and(|real| real == edit.old);
            if checkout.covers(path, edit.old, edit.new) && is_unedited() {
                edits.push(edit);
                grounds.push(Grounds::CheckedOut(checkout.clone()));
            }
        }
        if let Err(error) =
            land_proven(job, side, edits, &grounds, "it matches the commit that was checked out")
        {
            log::warn!("files of a checkout stay held: {error}");
        }
    }
}

/// Lands `edits`, whose paths the job has claimed, with the directories that come or go around them.
/// `proof` says in the journal why.
pub fn land_proven(
    job: &Job,
    side: Side,
    mut edits: Vec<Edit>,
    grounds: &[Grounds],
    proof: &str,
) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let paths: BTreeSet<_> = edits.iter().map(|edit| edit.path.clone()).collect();
    let mut dirs: BTreeSet<_> = paths.iter().flat_map(RelPath::ancestors).collect();
    let parts = job.lock();
    dirs.retain(|dir| !paths.contains(dir) && parts.overlay(side).own_entry(dir).is_some());
    let named_before = parts.judge.names.references().clone();
    drop(parts);
    let (_claim, _names) =
        (job.claim(ClaimKind::Entries, dirs.clone()), job.keep_names([named_before]));

    let mut parts = job.lock();
    let comes_or_goes = |dir: &Edit| dir.old.xor(dir.new).is_some_and(Version::is_dir);
    edits.extend(
        dirs.iter().filter_map(|dir| held_edit(&mut parts, side, dir)).filter(comes_or_goes),
    );
    edits.sort_by(|a, b| a.path.cmp(&b.path));
    let run = parts.views.run_of_side(side);
    let describe = |edit: &Edit| Event {
        op: Op::Land,
        verdict: Some(Verdict::Pass),
        old: edit.old,
        run,
        process: edit.process.clone(),
        detail: Some(proof.into()),
        ..edit.event()
    };
    let records: Vec<_> = edits.iter().map(describe).collect();
    records
        .iter()
        .try_for_each(|one| record::prepare(&mut parts, one))
        .doing("write the journal")?;
    drop(parts);

    let plan = land::plan(job, side, &edits).doing("save what it replaces")?;
    let permit = job
        .shared()
        .gate
        .permit_landing(plan, grounds, |_| ("git".into(), records.iter().cloned()));
    let permit = permit.doing("write the journal")?;
    let mut parts = job.lock();
    records.iter().for_each(|one| record::note(&mut parts, one));
    drop(parts);
    land::land(job, permit)
}
