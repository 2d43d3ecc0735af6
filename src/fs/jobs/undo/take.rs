//! Takes an undo's steps: on the record first, then in the real tree, the queue and the refs.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::fates::{judge_step, removes_only_directories};
use super::report::{Fate, Step, Subject, Undo, ViewRef};
use super::take_held::{self, object_of};
use super::{savepoint, view_refs};
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::job::Job;
use crate::fs::jobs::queue::queue;
use crate::fs::jobs::settle::{settle, settle_queue};
use crate::fs::jobs::{git, land};
use crate::fs::parts::ClaimKind;
use crate::fs::steps::changes::changed;
use crate::fs::steps::follow::let_go;
use crate::gate::{GitWrites, Grounds};
use crate::git::{Restore, restore};
use crate::holding::{Details, Edit, Entry, Update};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::{Builtin, Policy, RuleInfo, Verdict};
use crate::store::Want;
use crate::version::Side;

/// The steps of an undo, by what becomes of them.
#[derive(Default)]
struct Sorted {
    landing: Vec<Edit>,
    /// The verdict on each of those.
    grounds: Vec<Grounds>,
    /// Each with the tree that it is decided with.
    held: Vec<(Edit, Option<RelPath>)>,
}

pub fn take_steps(
    job: &mut Job,
    undo: &mut Undo,
    policy: &Policy,
    by: &Arc<Process>,
) -> Result<()> {
    let steps: Vec<_> = undo.steps.iter().filter(|step| !step.is_skipped()).collect();
    let refs: Vec<_> = undo.refs_to_restore().cloned().collect();
    let requeued = Vec::from_iter(undo.queue_steps_to_take());
    let in_views = Vec::from_iter(undo.view_refs_to_move());
    let changes_views = !requeued.is_empty() || !in_views.is_empty();
    if steps.is_empty() && refs.is_empty() && !changes_views {
        return Ok(());
    }
    let paths = steps.iter().map(|step| &step.path).chain(requeued.iter().map(|step| &step.path));
    let claim = job.claim(ClaimKind::Entries, paths.cloned());
    // A file that a view has written since the steps were worked out is a conflict in the landing.
    settle(job)?;
    let Sorted { landing, grounds, held } = sort(job, &steps, undo.subject.side(), policy)?;
    take_held::prepare(job, &requeued)?;
    let (undoes, target, change) = match &undo.subject {
        Subject::Run { number, .. } => (Some(*number), None, None),
        Subject::Savepoint(savepoint) => (None, Some(savepoint.number), None),
        Subject::Rejected { id, .. } => (None, None, Some(id)),
    };
    let own = |number, event| Event {
        op: Op::Undo,
        run: Some(number),
        undoes,
        savepoint: target,
        change: change.cloned(),
        process: Some(by.clone()),
        ..event
    };
    // Such an undo begins with a savepoint, which knows what was held before it.
    let before = (target.is_some() || changes_views)
        .then(|| savepoint::save(job, Want::Always, |number| own(number, Event::default())))
        .transpose()?;

    let gate = &job.shared().gate;
    let plan = gate.plan_from_store(&landing).doing("save what the undo replaces")?;
    let passing = landing.iter().map(|edit| Event {
        verdict: Some(Verdict::Pass),
        old: edit.old,
        view: None,
        ..edit.event()
    });
    let waiting =
        held.iter().map(|(edit, _)| Event { verdict: Some(Verdict::Hold), ..edit.event() });
    let records = passing
        .chain(requeued.iter().map(|step| take_held::event(step)))
        .chain(waiting)
        .chain(in_views.iter().map(|step| view_ref_event(step)));
    let describe = |first| {
        let number = before.unwrap_or(first);
        (format!("undo {number}"), records.map(move |event| own(number, event)))
    };
    let permit = gate.permit_landing(plan, &grounds, describe).doing("write the journal")?;
    let number = before.unwrap_or(permit.first_record());
    let landed = land::land(job, permit);
    // The new files may have the inode numbers of those that the views wrote.
    job.lock().views.iter_mut().for_each(|view| view.written.forget_all());
    land::tell_parts(job, landing.iter().map(|edit| edit.path.clone()));
    landed.map_err(|error| {
        Error::new(format_args!("nothing was undone: {error}"))
            .hint("mend that, and run the command again")
    })?;
    take_held::drop_held(job, &requeued)
        .and_then(|()| hold_restored(job, &held, by))
        .and_then(|()| take_held::hold_again(job, &requeued))
        .doing("update the holding area")?;
    drop(claim);
    restore_refs(job, &refs, &in_views, &|event| own(number, event))?;

    undo.number = Some(number);
    if !held.is_empty() {
        let is_ours = |path| held.binary_search_by(|(edit, _)| edit.path.cmp(path)).is_ok();
        settle_queue(job);
        let queue = queue(job)?.held;
        undo.queued =
            queue.iter().find(|change| change.paths().any(is_ours)).map(|change| change.id.clone());
    }
    Ok(())
}

/// Also makes sure that the store has the content of each step.
fn sort(job: &Job, steps: &[&Step], side: Side, policy: &Policy) -> Result<Sorted> {
    let (shared, mut sorted) = (job.shared(), Sorted::default());
    for step in steps {
        if let Some(then) = step.then.filter(|then| !shared.store.has(&then.blake3, then.size)) {
            let source = step.from.as_ref().unwrap_or(&step.path);
            shared
                .store
                .put_real(&shared.tree, source, then.kind)
                .doing(format_args!("save {source}"))?;
        }
    }
    let mut parts = job.lock();
    parts.follow_names();
    for step in steps {
        parts.pause();
        let decision = judge_step(&parts, policy, step);
        let edit = |rule| Edit::new(side, &step.path, step.now, step.then, rule);
        match (step.fate, decision.pass()) {
            (Fate::Lands, Some(pass)) => {
                sorted.landing.push(edit(decision.rule().clone()));
                sorted.grounds.push(Grounds::Passed(pass));
            }
            (Fate::Lands, None) => {
                let message =
                    format!("nothing was undone: {} has become gated meanwhile", step.path);
                return Err(Error::new(message).hint("run the command again"));
            }
            (_, pass) => {
                let rule = if pass.is_some() {
                    RuleInfo::builtin(Builtin::Restored)
                } else {
                    decision.rule().clone()
                };
                sorted.held.push((edit(rule), decision.tree().cloned()));
            }
        }
    }
    Ok(sorted)
}

fn view_ref_event(ViewRef { dir, name, now, then, .. }: &ViewRef) -> Event {
    let [now, then] =
        [now, then].map(|value| value.as_ref().map_or("the host's".into(), ToString::to_string));
    Event {
        path: Some(dir.append(name)),
        verdict: Some(Verdict::Hold),
        view: Some(Side::SHARED),
        detail: Some(format!("in the views, from {now} to {then}")),
        ..Event::default()
    }
}

fn restore_refs(
    job: &mut Job,
    refs: &[Restore],
    in_views: &[&ViewRef],
    complete: &dyn Fn(Event) -> Event,
) -> Result<()> {
    let shared = job.shared();
    // The views follow the host only where they are level with it. What they had beyond that comes
    // after, or a sync would take it for work that has parted from the host's.
    let (level, ahead): (Vec<_>, Vec<_>) =
        in_views.iter().copied().partition(|step| step.then.is_none());
    let mut restored = view_refs::take(job, &level)
        .and_then(|()| restore(&shared.tree, &GitWrites::new(&shared.gate, complete), refs));
    land::tell_parts(job, refs.iter().map(|one| one.dir.append(&one.name)));
    git::sync(job);
    if restored.is_ok() && !ahead.is_empty() {
        restored = view_refs::take(job, &ahead);
        git::sync(job);
    }
    restored.map_err(|fault| {
        Error::new(format_args!("the files are restored, but not every ref: {fault}"))
            .hint("mend that, and run the command again")
    })?;
    if refs.is_empty() { Ok(()) } else { shared.journal.seal().doing("write the journal") }
}

/// Puts edits, each with its tree, into the queue as one change.
fn hold_restored(job: &Job, held: &[(Edit, Option<RelPath>)], by: &Arc<Process>) -> io::Result<()> {
    if held.is_empty() {
        return Ok(());
    }
    let dirs: BTreeSet<_> = held.iter().flat_map(|(edit, _)| edit.path.ancestors()).collect();
    let (shared, mut parts) = (job.shared(), job.lock());
    for side in Side::ALL {
        let removed = dirs.iter().filter(|dir| removes_only_directories(&parts.holding, side, dir));
        let removed: Vec<_> = removed.cloned().collect();
        let_go(&mut parts, side, &removed)?;
    }
    let group = (held.len() > 1).then(|| parts.holding.new_group(false));
    let mut updates = Vec::new();
    for (Edit { view, path, old, new, rule, .. }, tree) in held {
        if parts.overlay(*view).own_entry(path).is_some() {
            continue;
        }
        let object = new.map(|new| object_of(&mut parts, new)).transpose()?;
        let (tree, process) = (tree.as_ref().map(RelPath::depth), Some(by.clone()));
        let details = Details {
            base: *old,
            tree,
            group,
            process,
            moved_from: Some(path.clone()),
            since: Details::now(),
            ..Details::default()
        };
        updates.push(Update::Set(
            *view,
            path.clone(),
            Entry { object, rule: rule.clone(), details },
        ));
    }
    parts.holding.commit(updates)?;
    for (edit, _) in held {
        parts.pause();
        changed(&mut parts, None, &edit.path);
    }
    drop(parts);
    shared.objects.sync_file_system()
}
