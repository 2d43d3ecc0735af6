//! Git directories: finding them by name or by structure, and the verdicts inside them.

use super::packs::PACKS;
use super::subject::{Finding, Subject, child};
use super::{Builtin, Verdict, fold};
use crate::path::RelPath;

type Found = Finding<'static>;

/// What git first makes in a git directory, before `HEAD`.
const FIRST: [&[u8]; 10] = [
    b"HEAD",
    b"HEAD.lock",
    b"branches",
    b"config",
    b"config.lock",
    b"description",
    b"hooks",
    b"info",
    b"objects",
    b"refs",
];

/// The verdict on `subject`, if `dir`, its ancestor at `depth` or itself, is a git directory.
pub fn judge(subject: &Subject, dir: &RelPath, depth: usize) -> Option<Found> {
    let exists = |name| subject.context.exists(&child(dir, name));
    let is_real = |name| subject.context.exists_real(&child(dir, name));
    if subject.raw[depth - 1] == b".git" {
        let found = inside(subject, dir.clone(), depth);
        return Some(if is_real("HEAD") { found } else { young(found, depth) });
    }
    let is_one = subject.keys[depth - 1].ends_with(b".git")
        || exists("HEAD") && (exists("objects") || exists("commondir"));
    let is_known =
        || is_real("HEAD") && (is_real("objects") && is_real("refs") || is_real("commondir"));
    is_one.then(
        || if is_known() { inside(subject, dir.clone(), depth) } else { new_directory(depth) },
    )
}

fn new_directory(depth: usize) -> Found {
    Finding::from(Builtin::NewGitDirectory).rooted(depth)
}

/// All that is held of a git directory that the host has not is one change.
fn young(found: Found, depth: usize) -> Found {
    if found.verdict == Verdict::Private { found } else { new_directory(depth) }
}

/// Descends from a git directory to the innermost submodule's or linked work tree's.
fn inside(subject: &Subject, mut dir: RelPath, mut base: usize) -> Found {
    let mut guess = None;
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
            (base, guess) = (depth, None);
        } else if area == b"worktrees" {
            return new_work_tree(subject, depth);
        } else if subject.context.exists(&head) {
            return young(inside(subject, dir, depth), depth);
        } else if subject.raw.get(depth).is_some_and(|next| FIRST.contains(next)) {
            guess = guess.or(Some(depth));
        }
    }
    match guess {
        Some(depth) => young(entry(subject, depth), depth),
        None if base == subject.depth() => Builtin::GitDirectory.into(),
        None => entry(subject, base),
    }
}

/// Nothing of it lands as it is.
fn new_work_tree(subject: &Subject, depth: usize) -> Found {
    let found = (depth < subject.depth()).then(|| entry(subject, depth));
    let otherwise = if found.is_some() { Builtin::GitWorkTree } else { Builtin::GitState };
    found.filter(Finding::is_git_state).unwrap_or(Finding::from(otherwise).rooted(depth))
}

/// Whether `subject` would be git's own data if its ancestor at `depth` were a git directory.
pub fn is_spelled_as_state(subject: &Subject, depth: usize) -> bool {
    depth < subject.depth() && entry(subject, depth).is_git_state()
}

/// Git's data is one tree, whose root is the git directory.
fn entry(subject: &Subject, base: usize) -> Found {
    let last = subject.depth() - 1;
    let target = |names: &[&'_ [u8]]| names[last].strip_suffix(b".lock").map(<[u8]>::to_vec);
    let found = match (target(subject.raw), target(subject.keys), subject.shape.is_dir()) {
        (Some(raw), Some(key), false) => {
            let raw = &[&subject.raw[..last], &[&raw[..]]].concat();
            let keys = &[&subject.keys[..last], &[&key[..]]].concat();
            let locked = by_name(&Subject { raw, keys, ..*subject }, base);
            if locked.is_git_state() {
                locked
            } else {
                Finding::from(Builtin::GitLock).rooted(subject.depth())
            }
        }
        _ => {
            let found = by_name(subject, base);
            PACKS.swap.leaf(subject, base).filter(|_| !found.is_git_state()).unwrap_or(found)
        }
    };
    if found.is_git_state() { found.rooted(base) } else { found }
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
