//! Puts a copy of the agent's private files into the queue, as one change. Nothing lands.
//!
//! The copy goes into the person's layer. So the agent keeps its private files, whatever is decided,
//! and its next build does not alter the change.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::queue::queue;
use super::settle::{settle, settle_queue};
use crate::content::hash_file;
use crate::error::{Doing, Error, Result};
use crate::fs::parts::{ClaimKind, Parts};
use crate::fs::steps::changes::changed;
use crate::holding::{Backing, Change, Details, Edit, Entry, ObjectId, Update};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::{Context, Empty, Policy, RuleInfo, Verdict};
use crate::text::{count, size};
use crate::tree::{Blueprint, Owner};
use crate::version::{Kind, Shape, Side, Version};

const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 1 << 30;
/// A close reaches the daemon only some time after it has returned. So `take` looks for writers
/// this many times, with this pause between, before it refuses.
const LOOKS: usize = 50;
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Serialize, Deserialize)]
pub struct Taken {
    /// `None` if the real tree has those files already.
    pub change: Option<Change>,
    /// How many sockets, FIFOs and files of git's were passed over.
    pub left_out: usize,
}

/// A private file or symlink.
struct Source {
    path: RelPath,
    object: ObjectId,
    shape: Shape,
    rule: Arc<RuleInfo>,
    /// How many of its names make up its private tree.
    tree: Option<usize>,
}

pub fn take(job: &mut Job, policy: &Policy, top: &RelPath, by: &Arc<Process>) -> Result<Taken> {
    settle_queue(job);
    let (first_look, _) = sources(job, top)?;
    wait_for_writers(job, &first_look);
    let claim = job.claim(ClaimKind::Entries, first_look.iter().map(|one| one.path.clone()));
    settle(job)?;
    let (mut found, left_out) = sources(job, top)?;
    let claimed: HashSet<_> = first_look.iter().map(|one| &one.path).collect();
    if let Some(one) = found.iter().find(|one| !claimed.contains(&one.path)) {
        return Err(being_written(&one.path));
    }
    if let Some(path) = find_written(job, &found) {
        return Err(being_written(path));
    }
    found.iter_mut().for_each(|one| one.rule = rule_for(job, policy, one));
    let mut edits = Vec::new();
    let held = copy_all(job, &found, &mut edits)
        .and_then(|()| hold(job, top, &found, &edits, by).doing("update the holding area"));
    let mut parts = job.lock();
    // After a failure the copies have no name, and this removes them.
    edits.iter().filter_map(|edit| edit.object).for_each(|id| parts.holding.collect(id));
    drop(parts);
    drop(claim);
    held?;
    settle_queue(job);
    let taken: HashSet<_> = edits.iter().map(|edit| edit.object).collect();
    let has_a_copy = |change: &Change| change.edits.iter().any(|edit| taken.contains(&edit.object));
    Ok(Taken { change: queue(job)?.held.into_iter().find(has_a_copy), left_out })
}

/// The files to take, and the count of those that cannot be.
fn sources(job: &Job, top: &RelPath) -> Result<(Vec<Source>, usize)> {
    let parts = job.lock();
    let layer = parts.holding.layer(Side::SHARED);
    if top.is_in_git() || layer.get(top.as_bytes()).is_some_and(Entry::is_git_state) {
        return Err(Error::new(format_args!("{top} is git's data, which cannot be taken")).hint(
            "commits land once holdfs has checked them; `holdfs status` says what they wait for",
        ));
    }
    let (mut found, mut left_out, mut bytes) = (Vec::new(), 0, 0u64);
    for (path, entry) in layer.within(top).filter(|(_, entry)| entry.details.private) {
        let Some(object) = entry.object else { continue };
        let stat = parts.holding.stat(object).doing(format_args!("read the private {path}"))?;
        if stat.is_dir() {
            continue;
        }
        let has_content = matches!(stat.shape.kind, Kind::File | Kind::Symlink);
        if !has_content || entry.is_git_state() || path.is_in_git() {
            left_out += 1;
            continue;
        }
        let persons = parts.holding.layer(Side::PERSON).get(path.as_bytes());
        if persons.is_some_and(|held| held.waits() && !held.details.taken) {
            return Err(Error::new(format_args!("your own change to {path} is held"))
                .hint("approve or reject that first, since the copy would replace it"));
        }
        bytes = bytes.saturating_add(stat.size);
        let (rule, tree) = (entry.rule.clone(), entry.details.tree);
        found.push(Source { path: path.clone(), object, shape: stat.shape, rule, tree });
        if found.len() > MOST_FILES || bytes > MOST_BYTES {
            let (files, most) = (count(MOST_FILES, "file"), size(MOST_BYTES));
            return Err(Error::new(format_args!(
                "{top} is too large to take: the limits are {files} and {most}"
            ))
            .hint("take a part of it, or build it on the host"));
        }
    }
    if found.is_empty() { Err(nothing_private(&parts, top)) } else { Ok((found, left_out)) }
}

fn nothing_private(parts: &Parts, top: &RelPath) -> Error {
    let mut entries = Side::ALL.into_iter().flat_map(|side| parts.holding.layer(side).within(top));
    if entries.any(|(_, entry)| entry.waits()) {
        return Error::new(format_args!("{top} is held, not private"))
            .hint("it is in the queue already, which `holdfs status` lists");
    }
    Error::new(format_args!("the agent view has no private file at {top}"))
        .hint("`holdfs status` lists what is private")
}

fn find_written<'a>(job: &Job, sources: &'a [Source]) -> Option<&'a RelPath> {
    let mut parts = job.lock();
    let written = sources.iter().find(|one| {
        parts.pause();
        parts.views.iter().any(|view| view.has_writer_on(Backing::Held(one.object)))
    });
    written.map(|one| &one.path)
}

fn wait_for_writers(job: &Job, sources: &[Source]) {
    for _ in 0..LOOKS {
        if find_written(job, sources).is_none() {
            break;
        }
        std::thread::sleep(PAUSE);
    }
}

fn being_written(path: &RelPath) -> Error {
    Error::new(format_args!("{path} is being written, so nothing was taken"))
        .hint("run the command again once its writer has finished")
}

/// A review summarises a crowd of files under one rule, and shows the others. So a file that would be
/// held outside its private tree, such as a task file or a program, gets that rule.
fn rule_for(job: &Job, policy: &Policy, source: &Source) -> Arc<RuleInfo> {
    let Source { path, shape, rule, tree, .. } = source;
    let parts = job.lock();
    if let Some(naming) = parts.judge.surroundings(&parts.holding).named(path) {
        return naming.clone();
    }
    drop(parts);
    let inner = tree.and_then(|depth| path.strip_prefix(&path.prefix(depth)));
    let inner = inner.filter(|inner| !inner.is_root());
    let decision = policy.judge(inner.as_ref().unwrap_or(path), *shape, &Empty);
    if decision.verdict() == Verdict::Hold {
        return decision.rule().clone();
    }
    Arc::new(RuleInfo {
        id: "taken".into(),
        reason: format!(
            "`holdfs take` copied it from the view, where it is private. {}",
            rule.reason
        ),
        rebuild: None,
        per_view: false,
        ..(**rule).clone()
    })
}

/// Adds to `edits` one for each source, whose object has no name yet.
fn copy_all(job: &Job, sources: &[Source], edits: &mut Vec<Edit>) -> Result<()> {
    for Source { path, object, shape, rule, .. } in sources {
        let old = job.shared().tree.version(path).doing(format_args!("read {path}"))?;
        if old.is_some_and(Version::is_dir) {
            return Err(Error::new(format_args!("the real tree has a directory at {path}"))
                .hint("move it away first"));
        }
        let (copy, new) = copy(job, *object, *shape).doing(format_args!("copy {path}"))?;
        let edit = Edit::new(Side::PERSON, path, old, Some(new), rule.clone());
        edits.push(Edit { object: Some(copy), ..edit });
    }
    Ok(())
}

fn copy(job: &Job, object: ObjectId, shape: Shape) -> io::Result<(ObjectId, Version)> {
    let content = job.shared().objects.open(object)?;
    let (hash, size) = hash_file(&content)?;
    let what =
        Blueprint { content: Some(&content), ..Blueprint::empty(shape, Owner::of_this_process()) };
    let mut parts = job.lock();
    parts.limit.charge(size);
    let unfilled = parts.holding.begin_object()?;
    let filled = parts.unlocked(|| unfilled.fill(what));
    Ok((parts.holding.finish_object(unfilled, what, filled)?.0, Version::new(shape, size, hash)))
}

/// Records the copies and names them. They replace what was taken at those paths before.
fn hold(
    job: &Job,
    top: &RelPath,
    sources: &[Source],
    edits: &[Edit],
    by: &Arc<Process>,
) -> io::Result<()> {
    let shared = job.shared();
    for edit in edits {
        shared.journal.append(&Event {
            op: Op::Write,
            verdict: Some(Verdict::Hold),
            process: Some(by.clone()),
            detail: Some("taken".into()),
            ..edit.event()
        })?;
    }
    let is_in_one_tree = |one: &Source| one.tree.is_some_and(|depth| depth <= top.depth());
    let is_tree = sources.iter().all(|one| is_in_one_tree(one) && one.path != *top);
    let mut parts = job.lock();
    let group = (edits.len() > 1 && !is_tree).then(|| parts.holding.new_group(false));
    let mut updates = Vec::new();
    if is_tree {
        // An earlier copy may have files that the tree has since lost.
        let earlier = parts.holding.layer(Side::PERSON).within(top);
        let is_lost = |(path, entry): &(&RelPath, &Entry)| {
            entry.details.taken && edits.binary_search_by(|edit| edit.path.cmp(path)).is_err()
        };
        updates.extend(earlier.filter(is_lost).map(|(path, _)| (path.clone(), None)));
    }
    for Edit { path, old, object, rule, .. } in edits {
        let details = Details {
            base: *old,
            tree: is_tree.then(|| top.depth()),
            group,
            taken: true,
            process: Some(by.clone()),
            // The IDE view must not show it as a new, empty file.
            moved_from: Some(path.clone()),
            since: Details::now(),
            ..Details::default()
        };
        updates.push((path.clone(), Some(Entry { object: *object, rule: rule.clone(), details })));
    }
    let update = |(path, entry): &(RelPath, Option<Entry>)| match entry {
        Some(entry) => Update::Set(Side::PERSON, path.clone(), entry.clone()),
        None => Update::Unset(Side::PERSON, path.clone()),
    };
    parts.holding.commit(updates.iter().map(update).collect())?;
    for (path, _) in &updates {
        parts.pause();
        changed(&mut parts, None, path);
    }
    drop(parts);
    shared.objects.sync_file_system()
}
