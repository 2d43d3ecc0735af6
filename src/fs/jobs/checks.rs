//! The changes that cannot land even with an approval.

use std::collections::BTreeSet;
use std::io;

use super::job::Job;
use super::live::Live;
use crate::error::{Doing, Error, Result};
use crate::fs::lock::Shared;
use crate::fs::steps::fork::is_severed;
use crate::gate::conflict;
use crate::git::{self, Files, Repository, at};
use crate::holding::{Edit, ObjectFiles, Pending};
use crate::path::RelPath;
use crate::policy::stand_in;
use crate::store::Store;
use crate::version::Kind;

pub fn check_can_land(job: &Job, pending: &Pending) -> Result<()> {
    if let Some(edit) = pending.change.edits.iter().find(|edit| edit.conflict) {
        return Err(conflict(&edit.path, &pending.change.id));
    }
    check_git_formats(job, pending)?;
    check_no_stand_in(job.shared(), pending)
}

/// A repository in a format that holdfs cannot check must not land in parts. Its config would land
/// and its refs would not, which leaves the host a `.git` that git cannot use.
fn check_git_formats(job: &Job, pending: &Pending) -> Result<()> {
    let (tree, view) = (&job.shared().tree, Live::new(job.shared(), pending.side));
    let written = || pending.parts.iter().filter(|part| part.new.is_some());
    let configs = written().filter(|part| part.path.name() == b"config");
    let dirs: BTreeSet<_> = configs.map(|part| part.path.parent()).collect();
    for dir in dirs.iter().chain(&pending.roots) {
        let head = at(dir, "HEAD");
        // A moved repository, or a new bare one, is held with all its files and lands whole.
        if !view.has(&head) || written().any(|part| part.path == head) {
            continue;
        }
        let is_real = Repository::is_real(tree, dir);
        let is_new = !is_real || is_severed(&job.lock(), dir);
        let checked = if is_new {
            git::check_new_format(&view, dir)
        } else {
            git::check_same_format(tree, &view, dir)
        };
        let remedy = if is_real {
            "change the format on the host"
        } else {
            "have it made again with `--ref-format=files` and no extension"
        };
        if let Err(fault) = checked {
            let id = &pending.change.id;
            return Err(Error::new(format_args!("{id} would leave {dir} broken: {fault}"))
                .hint(format_args!("reject it, and {remedy}")));
        }
    }
    Ok(())
}

/// The stand-in of a dotenv file never lands, in a file or in a commit.
fn check_no_stand_in(shared: &Shared, pending: &Pending) -> Result<()> {
    let (id, Some(path)) =
        (&pending.change.id, find_stand_in((&shared.objects, &shared.store), pending)?)
    else {
        return Ok(());
    };
    let message = format!(
        "{id} cannot land: {path} has the stand-in that the agent reads in place of a dotenv file"
    );
    Err(Error::new(message).hint(format_args!(
        "nothing was overwritten; carry over what you want from `holdfs diff {id}`, \
         then `holdfs reject {id}`. To let the agent edit the real file, grant it first"
    )))
}

pub fn find_stand_in<'a>(
    content: (&ObjectFiles, &Store),
    pending: &'a Pending,
) -> Result<Option<&'a RelPath>> {
    let committed = pending.change.edits.iter().filter(|edit| edit.commit.is_some());
    for edit in pending.parts.iter().chain(committed) {
        if has_stand_in(content, edit).doing(format_args!("read the held {}", edit.path))? {
            return Ok(Some(&edit.path));
        }
    }
    Ok(None)
}

fn has_stand_in((objects, store): (&ObjectFiles, &Store), edit: &Edit) -> io::Result<bool> {
    let Some(new) = edit.new.filter(|new| new.kind == Kind::File) else { return Ok(false) };
    let file = match edit.object {
        Some(object) => objects.open(object)?,
        // The sync of git checks a commit again, so content that is not stored cannot slip by.
        None if !store.has(&new.blake3, new.size) => return Ok(false),
        None => store.get(&new.blake3)?,
    };
    stand_in::is_in_file(&edit.path, &file)
}
