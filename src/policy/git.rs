//! Git directories: finding them by name or by structure, and the verdicts inside them.

use super::packs::PACKS;
use super::subject::{Finding, Subject, child};
use super::{Builtin, Inspector, Verdict, fold};
use crate::path::RelPath;

type Found = Finding<'static>;

/// The verdict on `subject`, if `dir`, its ancestor at `depth` or itself, is a git directory.
pub fn judge(subject: &Subject, dir: &RelPath, depth: usize) -> Option<Found> {
    let exists = |name| subject.context.exists(&child(dir, name));
    let is_real = |name| subject.context.exists_real(&child(dir, name));
    let known = if subject.raw[depth - 1] == b".git" {
        is_real("HEAD")
    } else if subject.keys[depth - 1].ends_with(b".git")
        || exists("HEAD") && (exists("objects") || exists("commondir"))
    {
        is_real("HEAD") && (is_real("objects") && is_real("refs") || is_real("commondir"))
    } else {
        return None;
    };
    Some(if known { inside(subject, dir.clone(), depth) } else { new_directory(depth) })
}

fn new_directory(depth: usize) -> Found {
    Finding::from(Builtin::NewGitDirectory).rooted(depth)
}

/// Descends from a known git directory to the innermost submodule's or linked worktree's.
fn inside(subject: &Subject, mut dir: RelPath, mut base: usize) -> Found {
    for depth in (base + 1..=subject.depth()).take_while(|&depth| subject.is_dir(depth)) {
        let area = subject.raw[base];
        if area != b"modules" && area != b"worktrees" {
            break;
        }
        dir = child(&dir, subject.raw[depth - 1]);
        if depth == base + 1 {
            continue;
        }
        // A submodule's name may have slashes in it, so only its HEAD shows where the name ends.
        let head = child(&dir, "HEAD");
        if subject.context.exists_real(&head) {
            base = depth;
        } else if area == b"worktrees" || subject.context.exists(&head) {
            return new_directory(depth);
        }
    }
    if base == subject.depth() { Builtin::GitDirectory.into() } else { entry(subject, base) }
}

fn entry(subject: &Subject, base: usize) -> Found {
    let last = subject.depth() - 1;
    let target = |names: &[&'_ [u8]]| names[last].strip_suffix(b".lock").map(<[u8]>::to_vec);
    let (Some(raw), Some(key), false) =
        (target(subject.raw), target(subject.keys), subject.shape.is_dir())
    else {
        let found = by_name(subject, base);
        let swap = || PACKS.swap.leaf(subject, base).filter(|_| found.verdict != Verdict::Pass);
        return swap().unwrap_or(found);
    };
    let raw = &[&subject.raw[..last], &[&raw[..]]].concat();
    let keys = &[&subject.keys[..last], &[&key[..]]].concat();
    let locked = by_name(&Subject { raw, keys, ..*subject }, base);
    if locked.verdict == Verdict::Pass || locked.tree.is_some() {
        locked
    } else if matches!(
        PACKS.inspector(locked.rule),
        Some(Inspector::GitHead | Inspector::PackedRefs)
    ) {
        // The host's git must see this lock, and the inspector runs when it is renamed into place.
        by_name(subject, base)
    } else {
        Finding::from(Builtin::GitLock).rooted(subject.depth())
    }
}

fn by_name(subject: &Subject, base: usize) -> Found {
    let outermost = PACKS.git_held.at(subject, base, base + 1).map(|hit| hit.finding);
    let tree = outermost.filter(|found| found.tree.is_some());
    if let Some(found) = tree.or_else(|| PACKS.git_held.nearest(subject, base)) {
        return found;
    }
    let ambiguous = subject.keys[base..].iter().any(|name| fold::is_ambiguous(name));
    match PACKS.git_bookkeeping.nearest(subject, base) {
        Some(found) if subject.active_shape().is_none() && !ambiguous => found,
        _ => Builtin::GitDirectory.into(),
    }
}
