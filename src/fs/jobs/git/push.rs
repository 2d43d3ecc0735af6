//! The check on a commit that a jail would push. It is the same as for a landing.

use std::collections::BTreeSet;

use super::verdicts::CommitJudge;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::lock::Shared;
use crate::fs::parts::{ClaimKind, ViewId};
use crate::fs::steps::fork;
use crate::git::{Fault, Outbound, PushCheck, Refs, at};
use crate::path::RelPath;
use crate::version::Side;

pub fn refs_in_views(shared: &Shared, dir: &RelPath) -> Refs {
    Refs::read(&shared.lock().overlay(Side::SHARED), dir, &Refs::default()).unwrap_or_default()
}

/// Returns the gated paths that keep the commit back. `dir` is the repository's git directory.
pub fn clear_push(
    job: &mut Job,
    view: ViewId,
    dir: &RelPath,
    outbound: &Outbound,
) -> Result<BTreeSet<RelPath>, Fault> {
    let _claim = job.claim(ClaimKind::Writes, [at(dir, "objects"), at(dir, "lfs")]);
    let (shared, mut parts) = (job.shared(), job.lock());
    let policy =
        parts.views.get(view).ok_or(Fault::Refused("the run is over".into()))?.policy().clone();
    parts.follow_names();
    let repository = &fork::repository(&parts, dir);
    let (approved, named) =
        (&parts.forks.approved().clone(), &parts.judge.names.references().clone());
    let fork = &parts.forks.get(dir).cloned().unwrap_or_default();
    let setting = parts.judge.names.setting_of(repository);
    drop(parts);
    let (view, verdicts) =
        (&Live::new(shared, Side::SHARED), &CommitJudge::new(shared, Some(policy)));
    let (tree, unseen, names) =
        (shared.tree.host(), &*shared.unseen, &mut job.memory.git.of(dir).names);
    names.use_setting(setting);
    PushCheck { tree, view, verdicts, repository, approved, named, unseen, fork }
        .clear(outbound, names)
}
