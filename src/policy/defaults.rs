//! The verdict of the embedded rules: trees from the outside in, then the path's own kind.

use std::sync::Arc;

use super::inspect::style_sheet::is_style_sheet;
use super::layer::Layer;
use super::packs::{PACKS, SECRETS};
use super::subject::{Finding, Subject, child};
use super::{Builtin, RuleInfo, Verdict, fold, git, pack_ids};
use crate::version::Kind;

type Found = Finding<'static>;

/// A template is as harmless as the file that is made from it.
const TEMPLATES: [&str; 7] =
    [".in", ".prebuilt", ".template", ".example", ".sample", ".dist", ".default"];
/// These must be wherever their database is.
pub const SQLITE_SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

pub fn judge(subject: &Subject) -> Found {
    let base = project_root(subject);
    let found = walk(subject, base);
    let kind_is_unknown = found.is(Builtin::Unknown) || found.rule.id == pack_ids::TEST_INPUT;
    let Some((name, parents)) = subject.keys.split_last().filter(|_| kind_is_unknown) else {
        return found;
    };
    let without = |suffixes: &[&str]| {
        let stem = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes()))?;
        Some(walk(&Subject { keys: &[parents, &[stem]].concat(), ..*subject }, base))
    };
    match without(&TEMPLATES).filter(|made| !made.is(Builtin::Unknown)) {
        Some(made) if made.verdict == Verdict::Pass => made,
        // Not the other file's own rule, whose inspector would not know the template's syntax.
        Some(_) => Builtin::Template.into(),
        None => without(&SQLITE_SIDE_FILES).unwrap_or(found),
    }
}

/// What an approved file names is held, at least as urgently as that file acts.
pub fn or_named(subject: &Subject, found: Found) -> Found {
    if found.verdict > Verdict::Hold {
        return found;
    }
    let is_weaker = |named: &&Arc<RuleInfo>| match found.verdict {
        Verdict::Pass => true,
        Verdict::Hold => {
            let is_plain = found.tree.is_none() && PACKS.inspector(found.rule).is_none();
            is_plain && (named.trigger < found.rule.trigger || found.is(Builtin::Unknown))
        }
        _ => false,
    };
    let named = subject.context.named(subject.path).filter(|_| !subject.shape.is_dir());
    match named {
        Some(named) if is_generated(subject, named, &found) => {
            Finding::from(Builtin::Dependencies).rooted(subject.depth())
        }
        Some(named) if is_weaker(&named) => Builtin::Named.into(),
        _ if found.verdict == Verdict::Pass && is_sheet_with_code(subject) => {
            Builtin::StyleSheet.into()
        }
        _ => found,
    }
}

/// A build writes one such file for each source, and the host's own build writes them again.
fn is_generated(subject: &Subject, named: &Arc<RuleInfo>, found: &Found) -> bool {
    let vague = [Builtin::Unknown, Builtin::DotFile, Builtin::DotDirectory];
    let is_vague =
        || vague.into_iter().any(|rule| found.is(rule)) || found.rule.id == pack_ids::MAKEFILE_PART;
    *named == RuleInfo::builtin(Builtin::Dependencies)
        && (found.verdict == Verdict::Pass || is_vague())
        && !subject.context.tracked(subject.path)
}

fn is_sheet_with_code(subject: &Subject) -> bool {
    !subject.shape.is_dir()
        && is_style_sheet(subject.path)
        && subject.context.loads_code(subject.path)
}

/// The depth at which the innermost project starts: `.claude/worktrees/NAME` is one of its own.
fn project_root(subject: &Subject) -> usize {
    let mut base = 0;
    while let [b".claude", b"worktrees", _, ..] = subject.raw[base..]
        && let name = subject.keys[base + 2]
        && subject.is_dir(base + 3)
        && !(name.starts_with(b".") || name == b"head" || fold::is_ambiguous(name))
    {
        base += 3;
    }
    base
}

fn walk(subject: &Subject, base: usize) -> Found {
    let mut claimed = None;
    let mut dir = subject.path.prefix(base);
    for depth in base + 1..=subject.depth() {
        if let Some(hit) = PACKS.bytecode.at(subject, base, depth) {
            return hit.finding;
        }
        if let Some(hit) = PACKS.environments.at(subject, base, depth) {
            // These globs start at the environment's root, which the top of a project never is.
            return held_tree(subject, hit.finding.rooted(depth + 1 - hit.span));
        }
        match PACKS.catalogue.at(subject, base, depth).map(|hit| hit.finding) {
            Some(found) if found.verdict == Verdict::Private => {
                return inert_part(subject, depth).unwrap_or(found);
            }
            Some(found) if found.tree.is_some() => return held_tree(subject, found),
            found => claimed = found.or(claimed),
        }
        if !subject.is_dir(depth) {
            break;
        }
        dir = child(&dir, subject.raw[depth - 1]);
        if let Some(found) = git::judge(subject, &dir, depth) {
            return found;
        }
        if ["pyvenv.cfg", "conda-meta"].iter().any(|it| subject.context.exists(&child(&dir, it))) {
            return held_tree(subject, Finding::from(Builtin::Environment).rooted(depth));
        }
    }
    if base == subject.depth() {
        return Builtin::Directory.into();
    }
    PACKS.swap.leaf(subject, base).or(claimed).unwrap_or_else(|| by_kind(subject, base))
}

/// The rule for a path that nothing runs, within the private tree at `depth`.
fn inert_part(subject: &Subject, depth: usize) -> Option<Found> {
    let found = PACKS.writable.leaf(subject, depth - 1)?;
    let is_plain_file = || {
        subject.shape.kind == Kind::File
            && subject.active_shape().is_none()
            && subject.context.named(subject.path).is_none()
    };
    (subject.shape.is_dir() || is_plain_file()).then(|| found.rooted(depth))
}

/// Everything in a held tree is part of it, except bytecode: nobody can review that.
fn held_tree(subject: &Subject, tree: Found) -> Found {
    let mut depths = tree.tree.unwrap_or_default() + 1..=subject.depth();
    depths.find_map(|depth| PACKS.bytecode.at(subject, 0, depth)).map_or(tree, |hit| hit.finding)
}

/// The verdict on a path that no tool's rule claims.
fn by_kind(subject: &Subject, base: usize) -> Found {
    let suspect = || (base + 1..=subject.depth()).find_map(|at| suspect_name(subject, base, at));
    if let Some(found) = SECRETS.leaf(subject, base).or_else(|| PACKS.generic.leaf(subject, base)) {
        found
    } else if let Some(builtin) = subject.active_shape().or_else(suspect) {
        builtin.into()
    } else if subject.shape.is_closed_dir() && subject.context.needs_reading(subject.path) {
        Builtin::ClosedDirectory.into()
    } else if subject.shape.is_dir() {
        PACKS.inert.leaf(subject, base).unwrap_or(Builtin::Directory.into())
    } else {
        let inert = PACKS.inert.leaf(subject, base);
        let by = |layer: &'static Layer| layer.nearest(subject, base);
        let known = inert.or_else(|| by(&PACKS.known)).or_else(|| by(&PACKS.fallback));
        known.unwrap_or(Builtin::Unknown.into())
    }
}

fn suspect_name(subject: &Subject, base: usize, depth: usize) -> Option<Builtin> {
    let name = subject.keys[depth - 1];
    if fold::is_ambiguous(name) {
        Some(Builtin::AmbiguousName)
    } else if subject.raw[depth - 1] == b"HEAD" {
        // Even as a directory, it would make its parent look like a git directory to `git::judge`.
        Some(Builtin::NewGitDirectory)
    } else if !name.starts_with(b".") || PACKS.inert.at(subject, base, depth).is_some() {
        None
    } else if subject.is_dir(depth) {
        Some(Builtin::DotDirectory)
    } else {
        Some(Builtin::DotFile)
    }
}
