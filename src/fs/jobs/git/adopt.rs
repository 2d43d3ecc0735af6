//! Gives the host a repository or a linked work tree that a view has made, if nothing in it runs.
//! The host gets an empty one, and the commits follow as any others do.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::proven::{held_edit, land_proven};
use super::verdicts::CommitJudge;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::parts::{ClaimKind, Parts};
use crate::fs::steps::changes::changed;
use crate::fs::steps::fork;
use crate::gate::{GitWrites, Grounds, NewRepository, Pointer};
use crate::git::{self, Fault, Files, Repository, Value, Verdicts, at};
use crate::holding::{Edit, Update};
use crate::path::RelPath;
use crate::policy::Inspector;
use crate::tree::Blueprint;
use crate::version::{Shape, Side};

fn failed(error: crate::error::Error) -> Fault {
    io::Error::other(error.message).into()
}

pub fn adopt(job: &Job, judge: &CommitJudge, dir: &RelPath) -> Result<(), Fault> {
    let tree = &job.shared().tree;
    if !Repository::is_real(tree, dir) {
        adopt_repository(job, judge, dir)?;
    }
    for (own, _) in Live::new(job.shared(), Side::SHARED).children(&at(dir, "worktrees"))? {
        if !Repository::is_real(tree, &own)
            && Repository::is_real(tree, dir)
            && tree.external_git().is_none()
        {
            adopt_work_tree(job, judge, dir, &own)?;
        }
    }
    Ok(())
}

fn adopt_repository(job: &Job, judge: &CommitJudge, dir: &RelPath) -> Result<(), Fault> {
    let Some(head) = git::read_head(&Live::new(job.shared(), Side::SHARED), dir) else {
        return Ok(());
    };
    let _claim = job.claim(ClaimKind::Entries, [dir.clone()]);
    // If the real tree has its configuration, a person has approved that.
    if !job.shared().tree.exists(&at(dir, "config")) && !land_if_nothing_runs(job, judge, dir)? {
        return Ok(());
    }
    let head = Some(head).filter(|head| head.id().is_none()).unwrap_or_else(Value::unborn);
    make_skeleton(
        job,
        dir,
        &["objects/info", "objects/pack", "refs/heads", "refs/tags"],
        &[],
        &head,
    )?;
    let mut parts = job.lock();
    fork::begin(&mut parts, dir)?;
    note_head(&mut parts, dir, dir, head);
    Ok(())
}

/// Notes that both sides agree on the `HEAD` in the git directory `own`.
fn note_head(parts: &mut Parts, dir: &RelPath, own: &RelPath, head: Value) {
    if let Some(fork) = parts.forks.get_mut(dir) {
        fork.heads.insert(own.clone(), head);
    }
}

fn make_skeleton(
    job: &Job,
    dir: &RelPath,
    dirs: &[&str],
    files: &[(&str, &[u8])],
    head: &Value,
) -> Result<(), Fault> {
    let shared = job.shared();
    git::make_skeleton(
        &shared.tree,
        &GitWrites::new(&shared.gate, &|record| record),
        dir,
        dirs,
        files,
        head,
    )
}

/// All that one view holds of a new repository, if no other holds any of it.
fn held_parts(parts: &mut Parts, dir: &RelPath) -> Option<(Side, Vec<Edit>)> {
    let held =
        |side| parts.holding.layer(side).within(dir).filter(|(_, entry)| !entry.details.private);
    let [side] =
        Vec::from_iter(Side::ALL.into_iter().filter(|side| held(*side).next().is_some()))[..]
    else {
        return None;
    };
    // A submodule is a repository of its own.
    let nested = at(dir, "modules");
    let paths: Vec<_> = held(side)
        .map(|(path, _)| path.clone())
        .filter(|path| !path.starts_with(&nested))
        .collect();
    Some((side, paths.iter().map(|path| held_edit(parts, side, path)).collect::<Option<_>>()?))
}

/// Returns whether the held files of a new repository have landed.
fn land_if_nothing_runs(job: &Job, judge: &CommitJudge, dir: &RelPath) -> Result<bool, Fault> {
    let (shared, held) = (job.shared(), held_parts(&mut job.lock(), dir));
    let Some((side, mut edits)) = held.filter(|_| judge.lands_unasked()) else { return Ok(false) };
    let read =
        |edit: &Edit| edit.object.map_or(Ok(None), |id| shared.objects.read(id, Inspector::LIMIT));
    let Some(proof) = NewRepository::prove(dir, &edits, read)? else { return Ok(false) };
    let (tree, view) = (&shared.tree, Live::new(shared, side));
    let root = Repository::find(tree, &view, dir).work_trees.swap_remove(0).root;
    let Some(root) = root.filter(|root| judge.is_free_root(root)) else { return Ok(false) };
    let mut grounds = vec![Grounds::NewRepository(proof)];

    let pointer = Pointer::new(&root, dir);
    let _claim = job.claim(ClaimKind::Entries, [pointer.path().clone()]);
    if dir.name() == b".git" {
        if !tree.is_dir(&root) {
            return Ok(false);
        }
    } else {
        let outer = dir
            .ancestors()
            .rfind(|above| above.name() == b"modules")
            .map(|modules| modules.parent());
        let is_tied = Repository::dir_of(&view, &tree.path()?, &root).as_ref() == Some(dir);
        if !is_tied || outer.is_none_or(|outer| !Repository::is_real(tree, &outer)) {
            return Ok(false);
        }
        let Some(edit) = rewrite_pointer(&mut job.lock(), side, &pointer)? else {
            return Ok(false);
        };
        edits.push(edit);
        grounds.push(Grounds::Pointer(pointer));
    }
    let config = view.content(&at(dir, "config"), Inspector::LIMIT)?;
    git::remote::note_added(&[], &config.unwrap_or_default())?;
    land_proven(job, side, edits, &grounds, "a new repository in which nothing runs")
        .map_err(failed)?;
    Ok(true)
}

/// Gives a new held file `.git` the pointer's text, which holds wherever the project is.
fn rewrite_pointer(parts: &mut Parts, side: Side, pointer: &Pointer) -> io::Result<Option<Edit>> {
    let (path, text) = (pointer.path(), pointer.text());
    let Some(Edit { old: None, object: Some(held), .. }) = held_edit(parts, side, path) else {
        return Ok(None);
    };
    if parts.holding.files().read(held, text.len() as u64)?.as_deref() != Some(text) {
        let what = Blueprint::with_text(Shape::FILE, parts.holding.object(held)?.owner, text);
        let mut entry = parts.overlay(side).own_entry(path).cloned().expect("it is held");
        entry.object = Some(parts.holding.create(what)?.0);
        parts.holding.commit(vec![Update::Set(side, path.clone(), entry)])?;
        changed(parts, None, path);
    }
    Ok(held_edit(parts, side, path))
}

/// The directory of the project whose held `.git` and the work tree's `gitdir` name each other. Both
/// have the paths of the view, which may be mounted anywhere.
fn root_of(view: &Live, own: &RelPath) -> Option<RelPath> {
    let named = view.content(&at(own, "gitdir"), 8192).ok()??;
    let named = named.trim_ascii_end().strip_suffix(b"/.git")?;
    let slashes = (0..named.len()).filter(|at| named[*at] == b'/');
    slashes.map(|at| named.split_at(at + 1)).find_map(|(top, tail)| {
        let root = RelPath::new(tail).ok().filter(|root| !root.is_root())?;
        let target = Repository::dir_of(view, OsStr::from_bytes(top).as_ref(), &root)?;
        (target == *own).then_some(root)
    })
}

/// A work tree outside the project stays in the view. Its branch lands all the same.
fn adopt_work_tree(
    job: &Job,
    judge: &CommitJudge,
    dir: &RelPath,
    own: &RelPath,
) -> Result<(), Fault> {
    let (shared, tree) = (job.shared(), &job.shared().tree);
    let tied = Side::ALL
        .into_iter()
        .find_map(|side| Some((side, root_of(&Live::new(shared, side), own)?)));
    let Some((side, root)) = tied else { return Ok(()) };
    let (view, pointer) = (Live::new(shared, side), Pointer::new(&root, own));
    let locked = view.content(&at(own, "locked"), 64);
    let is_made =
        locked.is_ok_and(|reason| reason.is_none_or(|reason| !reason.starts_with(b"initializing")));
    let is_approved = tree.exists(pointer.path());
    if !is_made
        || git::read_head(&view, own).is_none()
        || !is_approved && !judge.is_free_root(&root)
    {
        return Ok(());
    }
    let back = tree.path()?.join(pointer.path().as_os_str());
    let _claim = job.claim(ClaimKind::Entries, [pointer.path().clone()]);
    // Whoever approves the pointer is shown one that holds on the host.
    let edit = rewrite_pointer(&mut job.lock(), side, &pointer)?;
    if !is_approved {
        let Some(edit) = edit.filter(|_| judge.lands_unasked()) else { return Ok(()) };
        let grounds = [Grounds::Pointer(pointer)];
        land_proven(job, side, vec![edit], &grounds, "it ties a new work tree to its repository")
            .map_err(failed)?;
    }
    let (back, head) = ([back.as_os_str().as_bytes(), b"\n"].concat(), Value::unborn());
    make_skeleton(job, own, &[], &[("commondir", b"../..\n"), ("gitdir", &back)], &head)?;
    note_head(&mut job.lock(), dir, own, head);
    Ok(())
}
