//! What a person's decision means for the commits that wait.

use std::io;

use crate::fs::jobs::job::Job;
use crate::fs::steps::fork;
use crate::git::{Fork, PathVersion, Repository};
use crate::holding::{Commits, Pending};
use crate::path::RelPath;

/// The change's files have landed.
pub fn approved(job: &Job, pending: &Pending) -> io::Result<()> {
    let change = &pending.change;
    let edits = change.edits.iter().map(|edit| (&edit.path, edit.new));
    let named = change.named.iter().filter(|named| !named.is_secret);
    let shown = edits.chain(named.map(|named| (&named.path, named.version)));
    job.shared().unseen.note_shown(shown.filter_map(|(path, version)| Some((path, version?))))?;

    let versions = pending.parts.iter().chain(&change.edits);
    let files =
        versions.filter(|edit| edit.new.or(edit.old).is_none_or(|version| !version.is_dir()));
    let files = files.map(|edit| PathVersion::new(&edit.path, edit.new)).collect();
    let mut parts = job.lock();
    parts.forks.approve(files);
    // What the views have made in a removed repository's place is a new one.
    let is_removed = |dir: &&RelPath| {
        pending.roots.iter().any(|root| dir.starts_with(root))
            && !Repository::is_real(&parts.tree, dir)
    };
    for dir in Vec::from_iter(parts.forks.dirs().filter(is_removed).cloned()) {
        parts.forks.set(&dir, Fork::default());
    }
    parts.forks.save()
}

pub fn rejected(job: &Job, pending: &Pending) -> io::Result<()> {
    let mut parts = job.lock();
    for Commits { repository, name, tip, .. } in &pending.change.commits {
        if let Some(fork) = parts.forks.get_mut(repository) {
            fork.rejected.insert((name.clone(), tip.clone()));
        }
    }
    pending
        .parts
        .iter()
        .chain(&pending.dropped)
        .for_each(|part| parts.forks.note_rejected(&part.path));
    let is_restored = |dir: &&RelPath| {
        fork::is_severed(&parts, dir) && pending.parts.iter().any(|part| part.path.starts_with(dir))
    };
    for dir in Vec::from_iter(parts.forks.dirs().filter(is_restored).cloned()) {
        fork::drop_git_state(&mut parts, &dir)?;
    }
    parts.forks.save()
}
