//! Every reason for which the real tree may change, and what each one covers.

use std::collections::{HashMap, HashSet};

use rustix::fs::RenameFlags;

use super::mutation::Mutation;
use super::proofs::{Inert, Merged, NewRepository, Pointer};
use super::transition::{Transition, is_for_existing, is_judged_as};
use crate::git::draft::FastForward;
use crate::git::{Checkout, SpentWorkTree};
use crate::holding::Approval;
use crate::path::RelPath;
use crate::policy::Pass;
use crate::tree::{Alteration, Stat, is_temp_name};
use crate::version::{Shape, Version};

/// Each variant but the last holds a value with private fields, which only one function makes. The
/// gate trusts what that function was given: the policy, the typed id, the two ends of a pointer. A
/// value can serve for more than one permit. The threat model lists each.
pub enum Grounds {
    /// The policy gave this path and shape the verdict `pass`. It covers a view's own write, a held
    /// file that has lost the mode for which it was held, and a step of `undo`. It does not expire
    /// when the rules change, so its caller asks the policy just before it asks the gate.
    Passed(Pass),
    /// A person typed the id of a change. It covers the versions that the id was made from.
    Approved(Approval),
    /// An inspector has shown that one edit to a gated file runs nothing new.
    Inert(Inert),
    /// An inspector has merged the inert part of a held file into the real one.
    Merged(Merged),
    /// The host's `HEAD` has moved to a checked commit, which has this version of a gated file.
    CheckedOut(Checkout),
    /// The inspectors have cleared each file of a repository that a view has made.
    NewRepository(NewRepository),
    /// holdfs has itself written the file `.git` that ties a new work tree to its repository.
    Pointer(Pointer),
    /// A linked work tree is removed, and the host's commits have all of its gated files.
    SpentWorkTree(SpentWorkTree),
    /// The sync of git, or `undo`, writes git's own data: see `git.rs`.
    GitData(GitData),
    /// A draft's landing moves the host's branch and index to its commit.
    Forward(FastForward),
    /// A crash interrupted a landing, whose grounds were checked before its plan was saved.
    Recovery(SavedPlan),
    /// holdfs removes its own temporary file or lock. The gate checks the name or the text.
    OwnFile,
}

/// Made only by `git.rs`, for a write that it has checked.
pub struct GitData(pub(super) ());

/// Made only by [`super::Gate::resume`], for the plan that it has read.
pub struct SavedPlan(pub(super) ());

impl Grounds {
    fn pass_for(&self, path: &RelPath) -> Option<&Pass> {
        match self {
            Self::Passed(pass) if pass.path() == path => Some(pass),
            _ => None,
        }
    }

    /// The one path that it is about, if it is not about many.
    fn path(&self) -> Option<&RelPath> {
        match self {
            Self::Passed(pass) => Some(pass.path()),
            Self::CheckedOut(checkout) => Some(checkout.path()),
            _ => None,
        }
    }

    fn allows(&self, edit @ (path, from, to): Transition) -> bool {
        match self {
            Self::Passed(pass) => {
                // What arrives is judged as it is. What only leaves is judged as an existing file.
                let shape = to.map(Version::shape).or(from.map(|old| old.shape().without_setid()));
                pass.path() == path && shape.is_some_and(|shape| is_judged_as(pass.shape(), shape))
            }
            Self::Approved(approval) => approval.covers(path, from, to),
            Self::Inert(inert) => inert.covers(edit),
            Self::Merged(merged) => merged.covers(edit),
            Self::CheckedOut(checkout) => checkout.covers(path, from, to),
            Self::NewRepository(repository) => repository.covers(edit),
            Self::Pointer(pointer) => pointer.covers(edit),
            Self::SpentWorkTree(spent) => to.is_none() && spent.covers_removal(path, from),
            Self::Forward(forward) => is_ref_or_index(path) && forward.covers(path, from, to),
            Self::Recovery(_) => true,
            Self::GitData(_) | Self::OwnFile => false,
        }
    }
}

fn is_ref_or_index(path: &RelPath) -> bool {
    let path = path.as_bytes();
    matches!(path, b".git/HEAD" | b".git/index") || path.starts_with(b".git/refs/heads/")
}

/// Whether `grounds` cover every path that the mutation touches.
pub(super) fn cover(grounds: &[Grounds], mutation: &Mutation) -> bool {
    let pass = |path| grounds.iter().find_map(|one| one.pass_for(path));
    let passes = |path| pass(path).is_some();
    let passes_as = |path, shape| pass(path).is_some_and(|pass| is_judged_as(pass.shape(), shape));
    let is_own_file = matches!(grounds, [Grounds::OwnFile]);
    match mutation {
        Mutation::Make { path, what } | Mutation::Place { path, what, .. } => {
            passes_as(path, what.shape)
        }
        Mutation::Alter { names, change: Alteration::Mode(mode) } => {
            let with_mode = |pass: &Pass| Shape { mode: *mode, ..pass.shape() };
            let is_judged = |pass: &Pass| is_judged_as(pass.shape(), with_mode(pass));
            !names.is_empty() && names.iter().all(|name| pass(name).is_some_and(is_judged))
        }
        Mutation::Alter { names, .. } | Mutation::Open { names, .. } => {
            !names.is_empty() && names.iter().all(passes)
        }
        Mutation::Remove { path, .. } => passes(path) || is_own_file && is_temp_name(path.name()),
        Mutation::Rename { from, to, .. } | Mutation::Link { from, to } => {
            passes(from) && passes(to)
        }
        Mutation::Swap { swap, lock } => {
            let may_lock = |one: &Grounds| {
                lock.is_none_or(
                    |lock| matches!(one, Grounds::Merged(merged) if merged.has_lock(lock)),
                )
            };
            grounds.iter().any(|one| one.allows((swap.path, swap.from, swap.to)) && may_lock(one))
        }
        Mutation::OpenUnreadable { path } => passes(path),
        Mutation::Unlock { .. } => is_own_file,
        Mutation::Git(_) => matches!(grounds, [Grounds::GitData(_)]),
    }
}

/// Whether the verdicts are on the file that the mutation changes, removes or gives a name, as that
/// file is now. One that is absent makes the mutation fail by itself. What a new file displaces, and
/// what moves along inside a directory, is for the caller to judge.
pub(super) fn fit_real_file(
    grounds: &[Grounds],
    mutation: &Mutation,
    stat: impl Fn(&RelPath) -> Option<Stat>,
) -> bool {
    let passes_as = |name: &RelPath, shape| {
        let mut passes = grounds.iter().filter_map(|one| one.pass_for(name));
        passes.any(|pass| is_for_existing(pass, shape))
    };
    let passes_at = |path: &RelPath, names: &[&RelPath]| {
        stat(path).is_none_or(|real| names.iter().all(|name| passes_as(name, real.shape)))
    };
    match mutation {
        Mutation::Alter { names, .. } | Mutation::Open { names, .. } => {
            let Some(Stat { id, mut shape, .. }) = stat(&names[0]) else { return true };
            if let Mutation::Alter { change: Alteration::Mode(mode), .. } = mutation {
                shape.mode = *mode;
            }
            // The count of `names` tells whether the file has others, so each must be a further link.
            let is_further_link = |at: usize| {
                !names[..at].contains(&names[at])
                    && stat(&names[at]).is_some_and(|link| link.id == id)
            };
            (1..names.len()).all(is_further_link) && names.iter().all(|name| passes_as(name, shape))
        }
        Mutation::Remove { path, .. } => {
            matches!(grounds, [Grounds::OwnFile]) || passes_at(path, &[path])
        }
        Mutation::Rename { from, to, flags } if flags.contains(RenameFlags::EXCHANGE) => {
            passes_at(from, &[from, to]) && passes_at(to, &[from, to])
        }
        Mutation::Rename { from, to, .. } | Mutation::Link { from, to } => {
            passes_at(from, &[from, to])
        }
        _ => true,
    }
}

/// Whether `grounds` cover each edit of a landing. A directory may come or go with a covered path
/// that is beneath it. It goes only if it is empty by then.
pub(super) fn cover_landing<'a>(
    grounds: &[Grounds],
    edits: impl Iterator<Item = Transition<'a>>,
) -> bool {
    let mut by_path: HashMap<Option<&RelPath>, Vec<&Grounds>> = HashMap::new();
    grounds.iter().for_each(|one| by_path.entry(one.path()).or_default().push(one));
    let (covered, others): (Vec<Transition>, Vec<Transition>) = edits.partition(|edit| {
        let candidates = [Some(edit.0), None].into_iter().filter_map(|key| by_path.get(&key));
        candidates.flatten().any(|one| one.allows(*edit))
    });
    let around: HashSet<&[u8]> = covered.iter().flat_map(|edit| edit.0.ancestor_bytes()).collect();
    others.into_iter().all(|edit| match edit {
        (path, None, Some(dir)) | (path, Some(dir), None) => {
            dir.is_dir() && around.contains(path.as_bytes())
        }
        _ => false,
    })
}
