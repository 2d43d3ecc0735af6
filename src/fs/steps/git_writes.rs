//! What has to happen before a view writes git's data, or reads its index.
//!
//! Git rereads a file whose times it does not trust, and takes one that it cannot read for
//! modified. So the views' index marks hidden files as left out of the work tree. That is done
//! whenever a view is about to read or lock the index, so it follows each grant at once.

use std::io;
use std::sync::Arc;

use super::fork;
use crate::fs::parts::{MarksBasis, NodeId, Parts, ViewId};
use crate::git::{self, Repository, ViewWrites};
use crate::holding::Overlay;
use crate::path::RelPath;
use crate::policy::{Decision, Policy, RuleClass};
use crate::version::{Shape, Side};

/// A view is about to change git's own data at `path`.
pub fn before_write(
    parts: &mut Parts,
    view: ViewId,
    path: &RelPath,
    decision: &Decision,
) -> io::Result<()> {
    let Some(dir) = decision.tree().map(Repository::common) else { return Ok(()) };
    parts.forks.note_writer(view, &parts.views);
    match decision.rule().class() {
        RuleClass::GitIndex => parts.git_timer.view_wrote_index(),
        class => {
            if class == RuleClass::GitObjects {
                parts.forks.note_new_objects(&dir);
            }
            parts.git_timer.view_wrote();
        }
    }
    if parts.forks.get(&dir).is_none() {
        fork::begin(parts, &dir)?;
    }
    let files = Overlay { tree: &parts.tree, holding: &parts.holding, side: Side::SHARED };
    parts.forks.note_ref_write(&dir, path, &files);
    mark_hidden(parts, view, path)
}

/// The path of the node, if it is an index whose marks must be checked before it is read.
pub fn index_to_mark(parts: &Parts, view: ViewId, id: NodeId) -> Option<RelPath> {
    let path = parts.views[view].nodes.get(id).ok()?.paths.first()?;
    (path.name() == b"index" && needs_marks(parts)).then(|| path.clone())
}

/// A view is about to open the index at `path`, which this may replace.
pub fn before_index_read(parts: &mut Parts, view: ViewId, path: &RelPath) {
    let around = parts.judge.surroundings(&parts.holding);
    let decision = parts.views[view].policy().judge_committed(path, Shape::FILE, &around);
    // The marks are a write to the index, for which the views need their own copy.
    if decision.rule().class() == RuleClass::GitIndex
        && let Err(error) = before_write(parts, view, path, &decision)
    {
        log::warn!("cannot copy {path:?} for the views: {error}");
    }
}

/// Whether the index must be looked at whenever a view opens it.
pub fn needs_marks(parts: &Parts) -> bool {
    !hiders(parts).is_empty() || parts.forks.has_hidden_files()
}

fn hiders(parts: &Parts) -> Vec<(Arc<Policy>, Vec<RelPath>)> {
    let hiders =
        parts.views.iter().filter(|view| view.side().is_confined() && view.policy().hides_any());
    hiders.map(|view| (view.policy().clone(), view.secrets.granted_paths())).collect()
}

fn basis(parts: &Parts, index: &RelPath) -> io::Result<MarksBasis> {
    let found = parts.overlay(Side::SHARED).resolve(index)?;
    Ok(MarksBasis {
        index: found.map(|found| (found.stat.id, found.stat.stamp())),
        hiders: hiders(parts),
    })
}

/// Brings the marks up to date, if `path` is an index of a forked repository or its lock.
fn mark_hidden(parts: &mut Parts, view: ViewId, path: &RelPath) -> io::Result<()> {
    if !matches!(path.name(), b"index" | b"index.lock") || !needs_marks(parts) {
        return Ok(());
    }
    let own = path.parent();
    let (dir, index) = (Repository::common(&own), git::at(&own, "index"));
    let now = basis(parts, &index)?;
    let Some(fork) = parts.forks.get(&dir) else { return Ok(()) };
    if parts.forks.has_marks_for(&index, &now) {
        return Ok(());
    }
    let overlay = parts.overlay(Side::SHARED);
    let around = parts.judge.surroundings(&parts.holding).doubting_the_index();
    let is_hidden = |path: &RelPath| {
        let hides = |(policy, granted): &(Arc<Policy>, Vec<RelPath>)| {
            policy.hidden(path, &around).is_some()
                && !granted.iter().any(|granted| path.starts_with(granted))
        };
        let is_agents = || {
            let found = overlay.resolve(path).ok().flatten();
            found.is_some_and(|found| found.own_object(Side::SHARED).is_some())
                && !parts.tree.exists(path)
        };
        now.hiders.iter().any(hides) && !is_agents()
    };
    let (writes, mut hidden) = (ViewWrites::new(&overlay), fork.hidden.clone());
    let (repository, user) = (fork::repository(parts, &dir), parts.views[view].user_inside());
    if let Err(fault) = git::mark_hidden(&writes, (&repository, &own), user, &mut hidden, is_hidden)
    {
        log::debug!("the marks in {index:?} stay as they are: {fault}");
        return Ok(());
    }
    let changes = writes.into_changes();
    if !changes.is_empty() {
        parts.forks.get_mut(&dir).expect("it was there").hidden = hidden;
        parts.forks.save()?;
        fork::write_views(parts, &dir, changes)?;
    }
    let basis = basis(parts, &index)?;
    parts.forks.note_marks(index, basis);
    Ok(())
}
