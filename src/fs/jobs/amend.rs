//! Puts a person's version of a file into the queue. Nothing lands.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::job::Job;
use super::queue::queue;
use super::select::{Naming, select};
use super::settle::settle_queue;
use crate::error::{Doing, Error, Result};
use crate::fs::steps::changes::changed;
use crate::holding::{Edit, Shelved, Update};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::{Builtin, Policy, RuleInfo, Verdict, is_secret_rule};
use crate::tree::Blueprint;
use crate::version::{Kind, Side, Version};

/// Replaces the content that the change `id` has at `path` with `content`, which is in the store.
/// Returns the id of the change that has it now, if it still needs a decision.
pub fn amend(
    job: &mut Job,
    policy: &Policy,
    (id, path, content): (&str, &RelPath, Version),
    by: &Arc<Process>,
) -> Result<Option<String>> {
    let selected = select(job, &[id.into()], Naming::Unchanged)?;
    let held = selected.changes.iter().flat_map(|one| &one.parts).find(|part| part.path == *path);
    let Some((held, was)) = held.and_then(|held| Some((held, held.new?))).filter(is_file) else {
        return Err(Error::new(format_args!("{id} has no held file at {path}")).hint(
            "a deletion, a symlink or a version that is only in a commit cannot be amended",
        ));
    };
    let version = Version { mode: was.mode, ..content };
    let parts = job.lock();
    let around = parts.judge.surroundings(&parts.holding).doubting_the_index();
    // What is in the agent's layer is no secret from it, and the person may have typed in a key.
    let policies = Vec::from_iter(parts.views.iter().map(|view| &**view.policy()).chain([policy]));
    let is_secret = is_secret_rule(&held.rule.id)
        || policies.iter().any(|one| one.secret(path, &around).is_some());
    let would_tell = held.view.is_confined() && is_secret;
    drop(parts);
    let rule = held.rule.clone();
    let new = Shelved {
        path: path.clone(),
        base: held.old,
        version,
        rule,
        process: Some(by.clone()),
        is_save: false,
    };
    record(job, Op::Write, &new, "amended")?;
    if held.shelved || would_tell {
        job.lock().shelf.update(|one| held.shelved && one.is(held), [new])
    } else {
        replace_object(job, held, version, by)
    }
    .doing("update the holding area")?;
    drop(selected);
    id_of(job, path, version)
}

fn is_file((_, version): &(&Edit, Version)) -> bool {
    version.kind == Kind::File
}

/// The old object goes to the store.
fn replace_object(job: &Job, held: &Edit, version: Version, by: &Arc<Process>) -> io::Result<()> {
    let (content, mut parts) = (job.shared().store.get(&version.blake3)?, job.lock());
    let mut entry =
        parts.overlay(held.view).own_entry(&held.path).cloned().ok_or(io::ErrorKind::NotFound)?;
    let owner = parts.holding.object(entry.object.ok_or(io::ErrorKind::NotFound)?)?.owner;
    let what = Blueprint { content: Some(&content), ..Blueprint::empty(version.shape(), owner) };
    let unfilled = parts.holding.begin_object()?;
    let filled = parts.unlocked(|| unfilled.fill(what));
    let (object, file) = parts.holding.finish_object(unfilled, what, filled)?;
    (entry.object, entry.details.process, entry.details.ancestry) =
        (Some(object), Some(by.clone()), None);
    let committed = parts.holding.commit(vec![Update::Set(held.view, held.path.clone(), entry)]);
    parts.holding.collect(object);
    changed(&mut parts, None, &held.path);
    drop(parts);
    committed.and_then(|()| file.sync_all()).and_then(|()| job.shared().objects.sync_names())
}

/// Puts `version`, which is in the store, into the queue beside whatever is held at `path`. Returns
/// the id of its change, unless the real tree has that version.
pub fn restore(
    job: &mut Job,
    policy: &Policy,
    (path, version): (&RelPath, Version),
    by: &Arc<Process>,
) -> Result<Option<String>> {
    let mut parts = job.lock();
    parts.follow_names();
    let decision = policy.judge(path, version.shape(), &parts.judge.surroundings(&parts.holding));
    drop(parts);
    let rule = match decision.verdict() {
        Verdict::Pass => RuleInfo::builtin(Builtin::Restored),
        Verdict::Hold => decision.rule().clone(),
        Verdict::Private | Verdict::Deny => {
            return Err(Error::new(format_args!("the rules make {path} private, or deny it"))
                .hint(format_args!("`holdfs explain {path}` says which")));
        }
    };
    let base = job.shared().tree.version(path).doing(format_args!("read {path}"))?;
    if base.is_some_and(Version::is_dir) {
        return Err(
            Error::new(format_args!("{path} is a directory now")).hint("move it away first")
        );
    }
    let old = Shelved {
        path: path.clone(),
        base,
        version,
        rule,
        process: Some(by.clone()),
        is_save: false,
    };
    record(job, Op::Undo, &old, "an earlier version")?;
    job.lock().shelf.update(|_| false, [old]).doing("update the holding area")?;
    id_of(job, path, version)
}

fn record(job: &Job, op: Op, new: &Shelved, detail: &str) -> Result<()> {
    let (shared, Version { blake3, size, .. }) = (job.shared(), new.version);
    if !shared.store.has(&blake3, size) {
        return Err(Error::new(format_args!(
            "the store no longer has that version of {}",
            new.path
        ))
        .hint("`holdfs gc` has dropped it"));
    }
    File::open(shared.store.path(&blake3))
        .and_then(|file| file.sync_all())
        .doing("flush the store")?;
    let event = Event {
        op,
        verdict: Some(Verdict::Hold),
        view: Some(Side::PERSON),
        process: new.process.clone(),
        detail: Some(detail.into()),
        ..new.edit().event()
    };
    shared.journal.append(&event).map(drop).doing("write the journal")
}

fn id_of(job: &mut Job, path: &RelPath, version: Version) -> Result<Option<String>> {
    settle_queue(job);
    let is_it = |edit: &Edit| edit.path == *path && edit.new == Some(version);
    let change = queue(job)?.held.into_iter().find(|change| change.edits.iter().any(is_it));
    Ok(change.map(|change| change.id))
}
