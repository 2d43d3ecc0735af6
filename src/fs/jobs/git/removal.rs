//! Git directories that a view has removed. Its deletions of refs and objects are private, so the
//! removal lands as a whole or not at all.

use std::io;

use super::proven::{held_edit, land_proven};
use super::verdicts::CommitJudge;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::parts::{ClaimKind, Parts};
use crate::fs::steps::fork;
use crate::gate::Grounds;
use crate::git::{Files, SpentWorkTree, Verdicts, WorkTree, at};
use crate::holding::{Edit, Overlay};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::version::{Kind, Side};

/// The deletions that no held entry stands for, of what the views no longer have in `dir`.
pub fn private_deletions(job: &Job, dir: &RelPath) -> io::Result<Vec<Edit>> {
    let (tree, view) = (&job.shared().tree, Live::new(job.shared(), Side::SHARED));
    let (mut todo, mut found) = (vec![dir.clone()], Vec::new());
    while let Some(next) = todo.pop() {
        for (path, kind) in tree.children(&next)? {
            let is_deleted = |view: Overlay| {
                view.entry(&path).map_or(!view.has(&path), |entry| entry.details.private)
            };
            if view.ask(is_deleted) {
                let rule = RuleInfo::builtin(Builtin::GitDirectory);
                found.push(Edit::new(Side::SHARED, &path, tree.version(&path)?, None, rule));
            }
            todo.extend((kind == Kind::Dir).then_some(path));
        }
    }
    Ok(found)
}

/// `git worktree remove` lands unasked if every held file that goes is as it was committed.
pub fn remove_spent_work_trees(job: &Job, judge: &CommitJudge, dir: &RelPath) {
    let work_trees = fork::repository(&job.lock(), dir).work_trees;
    for WorkTree { dir: own, root } in work_trees.into_iter().skip(1) {
        let Some(root) = root.filter(|root| !root.is_root()) else { continue };
        if !judge.lands_unasked() || !fork::is_removed(&job.lock(), &own) {
            continue;
        }
        let _claim = job.claim(ClaimKind::Entries, [root.clone(), own.clone()]);
        let Some((side, edits, proof)) = prove_spent(job, dir, &own, &root) else { continue };
        let grounds = [Grounds::SpentWorkTree(proof)];
        if let Err(error) = land_proven(
            job,
            side,
            edits,
            &grounds,
            "a work tree with nothing of its own is removed",
        ) {
            log::warn!("the removal of {root:?} stays held: {error}");
        } else if let Err(error) = fork::drop_git_state(&mut job.lock(), &own) {
            log::warn!("cannot tidy {own:?}: {error}");
        }
    }
}

/// What the view that has removed `root` holds there and in `own`.
fn held_removals(parts: &mut Parts, own: &RelPath, root: &RelPath) -> Option<(Side, Vec<Edit>)> {
    let (side, _) =
        parts.holding.entry(Side::SHARED, root.as_bytes()).filter(|(_, entry)| entry.is_gone())?;
    let within = [root, own].into_iter().flat_map(|top| parts.holding.layer(side).within(top));
    let held: Vec<_> =
        within.filter(|(_, entry)| !entry.details.private).map(|(path, _)| path.clone()).collect();
    Some((side, held.iter().map(|path| held_edit(parts, side, path)).collect::<Option<_>>()?))
}

fn prove_spent(
    job: &Job,
    dir: &RelPath,
    own: &RelPath,
    root: &RelPath,
) -> Option<(Side, Vec<Edit>, SpentWorkTree)> {
    let (side, mut edits) = held_removals(&mut job.lock(), own, root)?;
    let ties = [at(root, ".git"), at(own, "gitdir"), at(own, "commondir")];
    let files = edits
        .iter()
        .filter(|edit| !ties.contains(&edit.path) && edit.old.is_some_and(|old| !old.is_dir()));
    let paths = files.map(|edit| edit.path.clone()).collect();
    let proof = SpentWorkTree::prove(&job.shared().tree, dir, (own, root), paths)?;
    edits.extend(private_deletions(job, own).ok()?);
    let is_covered =
        edits.iter().all(|edit| edit.new.is_none() && proof.covers_removal(&edit.path, edit.old));
    is_covered.then_some((side, edits, proof))
}
