//! What a person decides on the queue.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::Arc;

use super::checks::check_can_land;
use super::job::Job;
use super::land::{self, drop_entries};
use super::select::{Naming, select};
use super::settle::settle;
use super::{git, host_edits, tidy};
use crate::error::{Doing, Error, Result};
use crate::fs::parts::{ClaimKind, Extent, Parts};
use crate::fs::steps::changes::{INDEX_SLACK, changed};
use crate::fs::steps::host_changes::real_changed;
use crate::fs::steps::record;
use crate::gate::Grounds;
use crate::holding::{Change, Edit, Entry, Outcome, Pending, Reason, Rejection, Shelved, Update};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::text::merge::Overlap;
use crate::tree::Tree;
use crate::version::{Kind, Side};

/// Approves what these changes have at or beneath `only`. With no paths, that is all of them.
pub fn approve(
    job: &mut Job,
    ids: &[String],
    only: &[RelPath],
    by: &Arc<Process>,
) -> Result<Vec<Result<Change>>> {
    settle(job)?;
    let selected = select(job, ids, Naming::Begins)?;
    let parts = selected.parts(job, only, Outcome::Approved)?;
    let approve = |(whole, part): (&Pending, Pending)| {
        approve_one(job, whole, &part, ids, by).map(|()| part.change)
    };
    let results = selected.changes.iter().zip(parts).map(approve).collect();
    drop(selected);
    tidy::tidy(job).doing("tidy the queue")?;
    git::sync(job);
    Ok(results)
}

/// `pending` is all or part of `whole`, whose id must be among `typed`.
fn approve_one(
    job: &Job,
    whole: &Pending,
    pending: &Pending,
    typed: &[String],
    by: &Arc<Process>,
) -> Result<()> {
    let (shared, id) = (job.shared(), &pending.change.id);
    check_can_land(job, pending)?;
    let approval = job.memory.ids.approve(whole, typed).map(|all| all.only(&pending.parts));
    let approval =
        approval.ok_or_else(|| Error::new(format_args!("{id} is not the id of its change")))?;
    let plan = match pending.shelved() {
        Some(_) => shared.gate.plan_from_store(&pending.parts),
        None => land::plan(job, pending.side, &pending.parts),
    };
    let plan = plan.doing(format_args!("save what {id} replaces"))?;
    let records = decision_records(&shared.tree, Op::Approve, pending, by);
    let permit = shared.gate.permit_landing(plan, &[Grounds::Approved(approval)], |_| {
        (id.clone(), records.into_iter())
    });
    land::land(job, permit.doing("write the journal")?)?;
    if let Some(edit) = pending.shelved() {
        real_changed(&mut job.lock(), &edit.path, Extent::Name);
        changed(&mut job.lock(), None, &edit.path);
    }
    drop_parts(job, pending.side, &pending.dropped, &[])
        .and_then(|()| drop_other_saves(job, pending))
        .doing("update the holding area")?;
    git::approved(job, pending).doing("note the approval for git")
}

/// Rejects what these changes have at or beneath `only`. With no paths, that is all of them.
pub fn reject(
    job: &mut Job,
    ids: &[String],
    only: &[RelPath],
    reason: Option<&Reason>,
    by: &Arc<Process>,
) -> Result<Vec<Result<Change>>> {
    let selected = select(job, ids, Naming::Unchanged)?;
    let parts = selected.parts(job, only, Outcome::Rejected)?;
    let reject = |part: Pending| reject_one(job, &part, reason, by).map(|()| part.change);
    let results: Vec<_> = parts.into_iter().map(reject).collect();
    drop(selected);
    // Unless the person has something to say, their own saves are not the agent's concern.
    let is_news = |change: &&Change| {
        reason.is_some() || change.edits.iter().any(|edit| edit.view.is_confined())
    };
    let paths = results.iter().flatten().filter(is_news).flat_map(|change| match &change.tree {
        Some(tree) if change.paths().all(|path| path.starts_with(tree)) => vec![tree],
        _ => change.paths().collect(),
    });
    tell_jails(job, &Vec::from_iter(paths), reason);
    // A jail's question starts no sync, and must not list rejected commits as waiting.
    if results.iter().flatten().any(|change| !change.commits.is_empty()) {
        git::sync(job);
    }
    tidy::compact_index(job, INDEX_SLACK);
    Ok(results)
}

fn tell_jails(job: &mut Job, rejected: &[&RelPath], reason: Option<&Reason>) {
    if !rejected.is_empty() {
        let seq = job.shared().journal.lock().next_seq() - 1;
        job.memory.rejections.add(Rejection::new(seq, rejected, reason));
    }
}

/// The latest rejections, the oldest first.
pub fn rejections(job: &Job) -> Vec<Rejection> {
    job.memory.rejections.all()
}

fn reject_one(
    job: &Job,
    pending: &Pending,
    reason: Option<&Reason>,
    by: &Arc<Process>,
) -> Result<()> {
    let journal = &job.shared().journal;
    let records = decision_records(&job.shared().tree, Op::Reject, pending, by);
    let reason = reason.map(Reason::masked);
    let append = |record| journal.append(&Event { reason: reason.clone(), ..record }).map(drop);
    let recorded = records.into_iter().try_for_each(append);
    recorded.and_then(|()| journal.seal()).doing("write the journal")?;
    drop_other_saves(job, pending).doing("update the holding area")?;
    if pending.shelved().is_some() {
        return Ok(());
    }
    let parts = [&pending.parts[..], &pending.dropped].concat();
    git::rejected(job, pending)
        .and_then(|()| drop_parts(job, pending.side, &parts, &pending.roots))
        .doing("update the holding area")
}

/// What has been decided must not come back from the shelf, or be merged into a later save.
fn drop_other_saves(job: &Job, pending: &Pending) -> io::Result<()> {
    if pending.side != Side::PERSON {
        return Ok(());
    }
    let mut parts = job.lock();
    pending.parts.iter().for_each(|part| parts.overwritten.forget_removed(&part.path));
    parts.shelf.update(|one| pending.parts.iter().any(|part| one.is(part)), None)
}

/// One record for each version and each ref of the change.
pub(super) fn decision_records(
    tree: &Tree,
    op: Op,
    pending: &Pending,
    by: &Arc<Process>,
) -> Vec<Event> {
    let Change { id, edits, commits, .. } = &pending.change;
    let versions = pending.parts.iter().chain(edits.iter().filter(|edit| edit.commit.is_some()));
    let mut known: HashSet<_> = pending.parts.iter().map(|part| part.path.clone()).collect();
    let versions = versions.map(|edit| {
        if op != Op::Approve || edit.commit.is_some() {
            return edit.event();
        }
        let is_made =
            |dir: &RelPath| edit.new.is_some() && known.insert(dir.clone()) && !tree.is_dir(dir);
        Event {
            old: edit.old,
            made: edit.path.ancestors().filter(is_made).collect(),
            ..edit.event()
        }
    });
    let refs = commits.iter().map(|waiting| Event {
        path: Some(waiting.repository.append(&waiting.name)),
        view: Some(pending.side),
        detail: Some(waiting.tip.clone()),
        ..Event::default()
    });
    let (verdict, change, process) = (Some(Verdict::Hold), Some(id), Some(by));
    let decided =
        |event| Event { op, verdict, change: change.cloned(), process: process.cloned(), ..event };
    versions.chain(refs).map(decided).collect()
}

/// Drops held entries, the private files within the trees at `roots`, and the new directories that
/// this leaves empty.
fn drop_parts(job: &Job, side: Side, edits: &[Edit], roots: &[RelPath]) -> io::Result<()> {
    let (shared, mut parts) = (job.shared(), job.lock());
    // An object that keeps another name does not go to the store by itself, and may change later.
    for object in edits.iter().filter_map(|edit| edit.object) {
        if parts.holding.object(object)?.names.len() > 1 {
            parts.unlocked(|| shared.store.put(&shared.objects.open(object)?))?;
        }
    }
    let within = roots.iter().flat_map(|root| parts.holding.layer(side).beneath(root));
    let private: Vec<_> =
        within.filter(|(_, entry)| entry.details.private).map(|(path, _)| path.clone()).collect();
    let (mut paths, dirs) = parts.unlocked(|| {
        let paths: BTreeSet<_> =
            edits.iter().map(|edit| edit.path.clone()).chain(private).collect();
        let dirs: BTreeSet<_> =
            paths.iter().flat_map(RelPath::ancestors).filter(|dir| !paths.contains(dir)).collect();
        (paths, dirs)
    });
    // A held directory that is left empty goes too, so nothing may be made in it meanwhile.
    let layer = parts.holding.layer(side);
    let is_new = |entry: &Entry| entry.is_live_hold() && entry.details.base.is_none();
    let dirs: BTreeSet<_> =
        dirs.into_iter().filter(|dir| layer.get(dir.as_bytes()).is_some_and(is_new)).collect();
    drop(parts);
    let _claim = job.claim(ClaimKind::Entries, dirs.iter().cloned());
    let mut parts = job.lock();
    let layer = parts.holding.layer(side);
    for dir in dirs.into_iter().rev() {
        if layer.get(dir.as_bytes()).is_some_and(is_new)
            && layer.beneath(&dir).all(|(path, _)| paths.contains(path))
        {
            paths.insert(dir);
        }
    }
    drop_entries(&mut parts, side, paths)
}

/// Drops everything private at or beneath `top`. Returns how many paths that was.
pub fn discard(
    job: &mut Job,
    top: &RelPath,
    reason: Option<&Reason>,
    by: &Arc<Process>,
) -> Result<usize> {
    settle(job)?;
    let mut count = 0;
    for side in Side::ALL {
        count += discard_in(job, side, top, reason, by).doing(format_args!("discard {top}"))?;
    }
    if count > 0 {
        tell_jails(job, &[top], reason);
    }
    git::sync(job);
    tidy::compact_index(job, INDEX_SLACK);
    Ok(count)
}

/// The private entries at and beneath `top`, and whether each is git's data.
fn private_within(parts: &Parts, side: Side, top: &RelPath) -> Vec<(RelPath, bool)> {
    let private = parts.holding.layer(side).within(top).filter(|(_, entry)| entry.details.private);
    private.map(|(path, entry)| (path.clone(), entry.is_git_state())).collect()
}

fn discard_in(
    job: &Job,
    side: Side,
    top: &RelPath,
    reason: Option<&Reason>,
    by: &Arc<Process>,
) -> io::Result<usize> {
    // `top` itself may be the whole project, which must not have to wait.
    let found = private_within(&job.lock(), side, top);
    if found.is_empty() {
        return Ok(0);
    }
    let _claim = job.claim(ClaimKind::Entries, found.into_iter().map(|(path, _)| path));
    let mut parts = job.lock();
    let found = private_within(&parts, side, top);
    let (count, path, process) = (found.len(), Some(top.clone()), Some(by.clone()));
    let (git_data, others) = parts.unlocked(|| {
        let (git_data, others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(_, is_git)| *is_git);
        (git_data, BTreeSet::from_iter(others.into_iter().map(|(path, _)| path)))
    });
    let event = Event {
        op: Op::Reject,
        path,
        verdict: Some(Verdict::Private),
        view: Some(side),
        process,
        reason: reason.map(Reason::masked),
        ..Event::default()
    };
    record::intent(&mut parts, &event)?;
    // Git's data goes in one transaction, since half of it would name what the other half had.
    let dropped = parts.holding.unset(git_data.iter().map(|(path, _)| (side, path.clone())));
    for (path, _) in &git_data {
        parts.pause();
        changed(&mut parts, None, path);
    }
    let dropped = dropped.and_then(|()| drop_entries(&mut parts, side, others));
    record::outcome(&parts, &event, dropped).map(|()| count)
}

/// Makes the real tree's present versions the ones that these changes replace. Of a text file, only
/// the lines that both have edited stay as they are held. Nothing lands: each change gets a new id,
/// and is approved or not as any other.
pub fn rebase(job: &mut Job, ids: &[String]) -> Result<Vec<Result<Change>>> {
    let selected = select(job, ids, Naming::Unchanged)?;
    let rebase = |pending: &Pending| {
        // The file could not be merged now, and would win whole over the host's other lines.
        let is_open = |part: &&Edit| {
            part.conflict
                && !part.shelved
                && host_edits::is_being_written(&job.lock(), pending.side, &part.path)
        };
        if let Some(Edit { path, .. }) = pending.parts.iter().find(is_open) {
            return Err(Error::new(format_args!(
                "{path} is being written, so it stays in conflict"
            ))
            .hint("try again once its writer has closed it"));
        }
        rebase_one(job, pending).doing("update the holding area").map(|()| pending.change.clone())
    };
    Ok(selected.changes.iter().map(rebase).collect())
}

fn rebase_one(job: &Job, pending: &Pending) -> io::Result<()> {
    let (shared, mut updates) = (job.shared(), Vec::new());
    if let Some(edit) = pending.shelved() {
        if host_edits::merge_shelved(job, edit, Overlap::HeldWins)? {
            return Ok(());
        }
        let (base, shelf) = (shared.tree.version(&edit.path)?, &mut job.lock().shelf);
        let rebased =
            shelf.iter().find(|one| one.is(edit)).map(|one| Shelved { base, ..one.clone() });
        return shelf.update(|one| one.is(edit), rebased);
    }
    for path in pending.parts.iter().filter(|part| part.conflict).map(|part| &part.path) {
        if host_edits::merge_entry(job, pending.side, path, Overlap::HeldWins)? {
            continue;
        }
        let Some(mut entry) = job.lock().overlay(pending.side).own_entry(path).cloned() else {
            continue;
        };
        entry.details.base = shared.tree.version(path)?;
        if entry.details.merged
            && let Some(base) = entry.details.base.as_mut().filter(|base| base.kind == Kind::File)
        {
            (base.blake3, base.size) = shared.store.put(&shared.tree.open(path)?)?;
        }
        updates.push(Update::Set(pending.side, path.clone(), entry));
    }
    job.lock().holding.commit(updates)
}
