//! Gathers what [`StaleFiles`] needs to know, and keeps its answers until any of that changes.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::fork;
use crate::content::ContentChange;
use crate::fs::parts::{Caller, Parts, StaleBasis, View, ViewId, real_as_shown};
use crate::git::{
    Files, IndexWriter, Marks, OwnHold, Repository, Shown, StaleFiles, Suspect, Suspects, WorkTree,
    at, lock_of,
};
use crate::holding::{Entry, Overlay};
use crate::path::RelPath;
use crate::tree::Stat;
use crate::version::Side;

/// Git compares times in whole seconds, and the kernel's clock for them lags by a tick.
const RACY: Duration = Duration::from_secs(2);

/// Whether git may get other content at `path` than other programs do, so that the kernel must keep no
/// entry for it. The entry of `index.lock` becomes that of the index.
pub fn may_get_marks(parts: &Parts, view: ViewId, path: &RelPath) -> bool {
    matches!(path.name(), b"index" | b"index.lock" | b"exclude") && !parts.side(view).is_confined()
}

/// The work trees of the repository to which the git directory `dir` belongs, if it is one.
pub fn work_trees(parts: &Parts, dir: &RelPath) -> Vec<WorkTree> {
    if !parts.overlay(Side::SHARED).has(&at(dir, "HEAD")) {
        return Vec::new();
    }
    fork::repository(parts, &Repository::common(dir)).work_trees
}

fn root_of(parts: &Parts, dir: &RelPath) -> Option<RelPath> {
    work_trees(parts, dir).into_iter().find(|work_tree| work_tree.dir == *dir)?.root
}

/// What git in `view` is told of the work tree whose git directory is `dir`.
pub fn marks(parts: &mut Parts, view: ViewId, dir: &RelPath) -> io::Result<Arc<Marks>> {
    let Some(root) = root_of(parts, dir) else { return Ok(Arc::default()) };
    let (side, now) = (parts.side(view), SystemTime::now());
    let index = parts.overlay(side).resolve(&at(dir, "index"))?.map(|found| steady(found.stat));
    let suspects = suspects(parts.overlay(side), Some(&parts.views[view]), parts, &root)?;
    // Until then a file can change, and still have the attributes that the index has noted.
    let is_racy = index.is_some_and(|index| now - RACY < index.mtime);
    let basis = StaleBasis { index, suspects, is_racy };
    if let Some(marks) = parts.forks.stale_marks(dir, &basis) {
        return Ok(marks);
    }
    let marks = if basis.suspects.is_empty() {
        Marks::default()
    } else {
        let mut behind = parts.forks.behind().clone();
        let marks = with_files(parts, side, (dir, &root), |files| {
            files.marks(&basis.suspects, &mut behind)
        });
        // A full disk must not stop reads, and the notes are dropped again the next time.
        parts.forks.set_behind(behind).unwrap_or_else(|error| log::warn!("{error}"));
        marks
    };
    Ok(parts.forks.note_stale_marks(dir, basis, marks))
}

/// A view is about to rename `from` to `to`. If that is how git commits a new index, this takes the
/// marks off it, and notes which real files it leaves behind.
pub fn before_rename(
    parts: &mut Parts,
    caller: &Caller,
    from: &RelPath,
    to: &RelPath,
) -> io::Result<()> {
    // A draft has no IDE view, so none of its files can be stale.
    if to.name() != b"index" || *from != lock_of(to) || parts.tree.is_draft() {
        return Ok(());
    }
    let (dir, side) = (to.parent(), Side::PERSON);
    let lock = parts.overlay(side).entry(from).filter(|lock| lock.is_shared());
    let Some(lock) = lock.and_then(|lock| lock.object) else { return Ok(()) };
    let Some(root) = root_of(parts, &dir) else { return Ok(()) };
    let suspects = suspects(parts.overlay(side), None, parts, &root)?;
    let is_confined = parts.side(caller.view).is_confined();
    let mut marked = if is_confined { BTreeSet::new() } else { parts.forks.marked_paths(&dir) };
    if suspects.is_empty() && marked.is_empty() {
        return Ok(());
    }
    let writer =
        if is_confined { IndexWriter::Confined } else { IndexWriter::Unconfined(&mut marked) };
    let mut behind = parts.forks.behind().clone();
    let accepted = with_files(parts, side, (&dir, &root), |files| {
        files.accept_index(writer, &suspects, &mut behind)
    });
    let content = match accepted {
        Ok(content) => content,
        Err(fault) if marked.is_empty() => {
            log::debug!("{from:?} is taken as it is: {fault}");
            return Ok(());
        }
        Err(fault) => return Err(io::Error::other(fault)),
    };
    parts.forks.set_behind(behind)?;
    if let Some(content) = content {
        let file = parts.holding.file(lock)?;
        parts.holding.forget_digest(lock);
        ContentChange::WriteAt(0, &content).apply(&file)?;
        ContentChange::Resize(content.len() as u64).apply(&file)?;
    }
    if !is_confined {
        parts.forks.keep_marked(&dir, &marked);
    }
    Ok(())
}

fn with_files<T>(
    parts: &Parts,
    side: Side,
    work_tree: (&RelPath, &RelPath),
    work: impl FnOnce(&StaleFiles) -> T,
) -> T {
    let overlay = parts.overlay(side);
    let open_hold =
        |path: &RelPath| parts.holding.files().open(overlay.own_entry(path)?.object?).ok();
    work(&StaleFiles::new(&parts.tree, &overlay, &open_hold, work_tree))
}

/// Without what a read changes, so that two looks can be compared.
fn steady(stat: Stat) -> Stat {
    Stat { atime: UNIX_EPOCH, ..stat }
}

/// The paths beneath `root` that are held or behind, with the attributes that `view` shows.
fn suspects(
    overlay: Overlay,
    view: Option<&View>,
    parts: &Parts,
    root: &RelPath,
) -> io::Result<Suspects> {
    let layers = Side::ALL.into_iter().flat_map(|side| parts.holding.layer(side).beneath(root));
    let held = layers.filter(|(_, entry)| entry.waits()).map(|(path, _)| path);
    let behind = parts.forks.behind().keys().filter(|path| path.starts_with(root));
    let arrivals =
        parts.holding.layer(overlay.side).iter().filter(|(_, entry)| entry.is_live_hold());
    let moves: HashSet<_> =
        arrivals.filter_map(|(_, entry)| Some(entry.details.group?.id)).collect();
    let own_hold = |entry: &Entry| -> io::Result<_> {
        Ok(OwnHold {
            file: entry.object.map(|id| parts.holding.stat(id).map(steady)).transpose()?,
            is_by_git: entry.details.process.as_ref().is_some_and(|process| process.is_git()),
            is_moved_away: entry.details.group.is_some_and(|group| moves.contains(&group.id)),
        })
    };
    let mut all = Suspects::new();
    for path in held.chain(behind).filter(|path| !path.is_in_git()) {
        let shown = match overlay.shown(path)? {
            None => Shown::Nothing,
            Some(found) if found.is_real() => Shown::Real(steady(
                view.map_or(found.stat, |view| real_as_shown(view, path, found.stat)),
            )),
            Some(found) if found.stat.is_dir() && parts.tree.is_dir(path) => continue,
            Some(found) => Shown::Unapproved(steady(found.stat)),
        };
        let own =
            overlay.own_entry(path).filter(|entry| entry.waits()).map(own_hold).transpose()?;
        let is_held = parts.holding.entries_at(path).any(|(_, entry)| entry.waits());
        all.insert(path.clone(), Suspect { shown, own, is_held });
    }
    Ok(all)
}
