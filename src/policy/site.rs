//! Globs that are written as a path on the machine: absolute, or from `~` or `$HOME`.
//!
//! A leading `/` also means the top of the project, so such a glob keeps that reading. It gains the
//! other one if it spells out enough of the project's own path.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::glob::{self, Glob};
use crate::bytes::show;

/// Follows the symlinks in an absolute path, as far as the path exists.
type Resolve = dyn Fn(&Path) -> Option<PathBuf> + Send + Sync;

/// Where a project is on the machine.
#[derive(Clone)]
pub struct Site {
    /// Absolute, with no symlink in it.
    pub root: PathBuf,
    pub home: Option<PathBuf>,
    /// As when the project `/app` has a directory `app`, which makes `/app/a` ambiguous.
    pub contains_own_path: bool,
    pub resolve: Arc<Resolve>,
}

/// What it does to the gate when a glob matches more.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Tightens,
    Loosens,
}

/// Why a glob can match nothing in the project, the lesser fault first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Misplaced {
    #[error("\"{0}\" is outside the project")]
    Outside(String),
    #[error("holdfs does not expand the start of \"{0}\"")]
    Unexpanded(String),
}

impl Site {
    /// For rules that are not loaded for any one project.
    pub fn nowhere() -> Self {
        Self { root: "/".into(), home: None, contains_own_path: true, resolve: Arc::new(|_| None) }
    }

    /// The hint for a [`Misplaced`] glob.
    pub(super) fn advice(&self) -> String {
        format!(
            "write it from the top of the project, {}, as in \"/docs/**\"; [~] and [$] match those \
             characters",
            show(&self.root)
        )
    }

    /// Adds what `glob` matches as a path on the machine, as alternatives from the top of the
    /// project. That is done even if some other alternative is at fault.
    pub(super) fn place(&self, glob: &mut Glob, effect: Effect) -> Result<(), Misplaced> {
        let (mut added, mut faults) = (Vec::new(), Vec::new());
        for alternative in glob.alternatives() {
            match self.readings(alternative, effect) {
                Ok(readings) => added.extend(readings),
                Err(fault) => faults.push(fault),
            }
        }
        glob.extend(added);
        faults.into_iter().max().map_or(Ok(()), Err)
    }

    fn readings(&self, text: &str, effect: Effect) -> Result<Vec<String>, Misplaced> {
        let (is_anchored, names, is_dir) = glob::split(text);
        let names: Vec<&str> = names.collect();
        let rests = if text.starts_with('/') {
            self.rests_of_absolute(&names, effect)
        } else if is_anchored || !is_expansion(names[0]) || !text.contains('/') {
            Some(Vec::new())
        } else {
            let start = match names[0] {
                "~" | "$HOME" => self.home.as_ref(),
                "$PWD" => Some(&self.root),
                _ => None,
            };
            let start = start.ok_or_else(|| Misplaced::Unexpanded(text.into()))?;
            self.rests_from(start, &names[1..])
        };
        let written = |rest: Vec<String>| match rest[..] {
            [] => vec!["/*".to_owned(), "/*/".to_owned()],
            _ => vec![format!("/{}{}", rest.join("/"), if is_dir { "/" } else { "" })],
        };
        let rests = rests.ok_or_else(|| Misplaced::Outside(text.into()))?;
        Ok(rests.into_iter().flat_map(written).collect())
    }

    /// As [`Self::rests_from`], and empty if the names are only meant from the top of the project.
    fn rests_of_absolute(&self, names: &[&str], effect: Effect) -> Option<Rests> {
        let (dir, tail) = self.follow(Path::new("/"), names);
        let root = names_of(&self.root);
        let written = names.iter().map(|name| name.as_bytes());
        let spelled = written.zip(&root).filter(|(name, own)| name == *own).count();
        // One name in common is chance: `/tmp/` is a usual glob, and a usual place for a project.
        let spells_root = spelled >= 2 && names[0].as_bytes() == root[0];
        if root.is_empty() || !(spells_root || dir.starts_with(&self.root)) {
            return Some(Vec::new());
        }
        let rests = self.rests_of(&dir, tail);
        if !self.contains_own_path {
            return rests;
        }
        // The reading from the top of the project is the likely one, so the other may only tighten,
        // and never the whole project.
        let mut rests = rests.unwrap_or_default();
        rests.retain(|rest| effect == Effect::Tightens && !rest.is_empty());
        Some(rests)
    }

    /// What is left of the names of a glob that starts at `start`, once they have led to the
    /// project. `None` if they cannot lead there.
    fn rests_from(&self, start: &Path, names: &[&str]) -> Option<Rests> {
        let (dir, tail) = self.follow(start, names);
        self.rests_of(&dir, tail)
    }

    /// Goes down the names as the kernel would, until one is a pattern or the project is reached.
    /// So no symlink in the project is followed.
    fn follow<'a>(&self, start: &Path, mut names: &'a [&'a str]) -> (PathBuf, &'a [&'a str]) {
        let resolve = |path: PathBuf| (self.resolve)(&path).unwrap_or(path);
        let mut dir = resolve(start.into());
        while let [name, rest @ ..] = names
            && !dir.starts_with(&self.root)
            && (!name.contains(['*', '?', '[']) || self.root.starts_with(dir.join(name)))
        {
            (dir, names) = (resolve(dir.join(name)), rest);
        }
        (dir, names)
    }

    fn rests_of(&self, dir: &Path, names: &[&str]) -> Option<Rests> {
        if let Ok(inside) = dir.strip_prefix(&self.root) {
            let inside = inside.iter().map(|name| escaped(&name.to_string_lossy()));
            return Some(vec![inside.chain(names.iter().map(|&name| name.into())).collect()]);
        }
        let to_project = names_of(self.root.strip_prefix(dir).ok()?);
        let rests = offsets_after(names, &to_project).into_iter();
        let rests: Rests =
            rests.map(|at| names[at..].iter().map(|&name| name.into()).collect()).collect();
        (!rests.is_empty()).then_some(rests)
    }
}

/// Each is the names of a glob from the top of the project. No names stand for the whole project.
type Rests = Vec<Vec<String>>;

/// Where matching can stand in `patterns` after it has gone through the directories `path`. A glob
/// that ends on the way covers all beneath it.
fn offsets_after(patterns: &[&str], path: &[&[u8]]) -> BTreeSet<usize> {
    let mut offsets = BTreeSet::from([0]);
    for name in path {
        let mut next = BTreeSet::new();
        while let Some(at) = offsets.pop_first() {
            match patterns.get(at) {
                None => next.extend([at]),
                Some(&"**") => {
                    next.insert(at);
                    offsets.insert(at + 1);
                }
                Some(pattern) if glob::name_matches(pattern, name) => next.extend([at + 1]),
                Some(_) => {}
            }
        }
        offsets = next;
    }
    offsets
}

fn names_of(path: &Path) -> Vec<&[u8]> {
    path.iter().map(OsStrExt::as_bytes).filter(|name| *name != b"/").collect()
}

fn escaped(name: &str) -> String {
    name.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}

/// Whether a shell would replace this first name: `~`, `~ann`, `$HOME`, `%USERPROFILE%`. Web
/// frameworks have directories such as `$postId`, so a variable must be in capitals.
fn is_expansion(name: &str) -> bool {
    if let Some(user) = name.strip_prefix('~') {
        return user.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c));
    }
    let variable = name.strip_prefix('$').or_else(|| name.strip_prefix('%')?.strip_suffix('%'));
    variable.is_some_and(|variable| {
        variable.starts_with(|c: char| c.is_ascii_uppercase())
            && variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    })
}
