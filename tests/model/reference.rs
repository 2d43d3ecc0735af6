//! The reference model: the real tree, and for each view the paths at which it differs.
//!
//! It has no inodes and holds no directories. [`Model::allows`] and [`Model::is_defined`] keep the
//! steps within that; `invariants` covers the rest.

use std::collections::BTreeMap;

use holdfs::version::{Kind, Shape, Side};
use rustix::io::Errno;

use crate::files::{self, Files, Item, Op, within};
use crate::rig::SIDES;
use crate::steps::{is_gated, is_private};

#[derive(Debug, Clone)]
pub struct Entry {
    /// What the real tree had when the path was first held.
    pub base: Option<Item>,
    pub item: Option<Item>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Decision {
    Approve,
    Reject,
}

#[derive(Clone, Default)]
pub struct Model {
    pub real: Files,
    pub entries: BTreeMap<(Side, String), Entry>,
}

/// The directories that are made, moved and removed. Nothing in them is ever gated.
const PLAIN_DIRS: [&str; 2] = ["lib", "pkg"];

pub fn is_in_plain_dir(path: &str) -> bool {
    PLAIN_DIRS.iter().any(|dir| within(path, dir))
}

impl Model {
    pub fn entry(&self, side: Side, path: &str) -> Option<&Entry> {
        self.entries.get(&(side, path.into()))
    }

    fn layer(&self, side: Side) -> impl Iterator<Item = (&String, &Option<Item>)> {
        self.entries
            .iter()
            .filter(move |(key, _)| key.0 == side)
            .map(|(key, it)| (&key.1, &it.item))
    }

    /// What a view's operations act on.
    fn files(&self, side: Side) -> Files {
        let mut files = self.real.clone();
        let mut overlay = |(path, item): (&String, &Option<Item>)| {
            files::set(&mut files, path, item.clone());
        };
        if side == Side::Agent {
            self.layer(Side::Ide).for_each(&mut overlay);
        } else {
            let is_new = |path: &str| !is_private(path) && !self.real.contains_key(path);
            self.layer(Side::Agent).filter(|it| is_new(it.0)).for_each(&mut overlay);
        }
        self.layer(side).for_each(overlay);
        files
    }

    /// What a program reads in a view.
    pub fn shown(&self, side: Side) -> Files {
        let mut files = self.files(side);
        for (path, item) in files.iter_mut().filter(|_| side == Side::Ide) {
            let Shape { kind, mode } = item.version().shape();
            let mode = if kind == Kind::File { mode & !0o111 } else { mode };
            let approved = self.real.get(path).filter(|real| real.version().kind == kind);
            *item = approved.cloned().unwrap_or(Item::Unreadable(Shape { kind, mode }));
        }
        files
    }

    pub fn run(&mut self, side: Side, op: &Op) -> Result<(), Errno> {
        let before = self.files(side);
        let after = files::apply(&before, op)?;
        let written = &op.paths()[usize::from(matches!(op, Op::Link(..)))..];
        if side == Side::Ide && written.iter().any(|path| is_private(path)) {
            return Err(Errno::ROFS);
        }
        let mut paths = files::differing(&before, &after);
        // Setting the mode that a file has already is no write.
        paths.extend(written.iter().filter(|_| !matches!(op, Op::Chmod(..))));
        for path in paths {
            self.put(side, path, after.get(path).cloned());
        }
        Ok(())
    }

    pub fn host(&mut self, top: &str, item: Option<&Item>) {
        self.real.retain(|path, _| !within(path, top));
        files::set(&mut self.real, top, item.cloned());
    }

    pub fn decide(&mut self, keys: &[(Side, String)], decision: Decision) {
        for key in keys {
            let entry = self.entries.remove(key).unwrap();
            if decision == Decision::Approve {
                files::set(&mut self.real, &key.1, entry.item);
            }
        }
    }

    /// The gate.
    fn put(&mut self, side: Side, path: &str, item: Option<Item>) {
        let real = self.real.get(path).cloned();
        let replaced =
            [side, Side::Ide].iter().find_map(|it| self.entries.remove(&(*it, path.into())));
        if is_gated(path) || item.iter().chain(&real).any(Item::is_active) {
            let base = replaced.map_or(real, |it| it.base);
            self.entries.insert((side, path.into()), Entry { base, item });
        } else {
            files::set(&mut self.real, path, item);
        }
    }

    pub fn is_conflict(&self, path: &str, entry: &Entry) -> bool {
        self.real.get(path) != entry.base.as_ref()
    }

    /// The model has no merges. Its texts have one line, so two of the three must be the same for one.
    fn merges_with_host(&self, path: &str, entry: &Entry) -> bool {
        let real = self.real.get(path);
        let (Some(Item::File(hosts, _)), Some(Item::File(held, _))) = (real, &entry.item) else {
            return false;
        };
        let is_base =
            |text: &String| matches!(&entry.base, Some(Item::File(base, _)) if base == text);
        self.is_conflict(path, entry)
            && real != entry.item.as_ref()
            && (hosts == held || is_base(hosts) || is_base(held))
    }

    /// Drops the entries that equal the real tree. A private file stays the view's own.
    pub fn settle(&mut self) {
        self.entries.retain(|(_, path), entry| {
            self.real.get(path) != entry.item.as_ref() || is_private(path) && entry.item.is_some()
        });
    }

    /// Whether the model can say what `op` does.
    pub fn allows(&self, side: Side, op: &Op) -> bool {
        let files = self.files(side);
        let is_active = |path: &str| files.get(path).is_some_and(Item::is_active);
        // The editor cannot read a file that only the agent has, so it can only write it anew.
        let is_agents = |path: &&str| {
            side == Side::Ide
                && !self.real.contains_key(*path)
                && self.entry(Side::Agent, path).is_some()
        };
        match op {
            _ if side == Side::Ide && self.keeps_earlier_save(&files, op) => false,
            Op::Write(..) => true,
            _ if op.paths().iter().any(is_agents) => false,
            // The old name then waits with the new one, and the model has no such ties.
            Op::Rename(from, to) if side == Side::Ide && self.real.contains_key(from) => {
                let is_passing = |path: &str| {
                    !is_gated(path) && !self.real.get(path).is_some_and(Item::is_active)
                };
                !is_passing(from) || is_passing(to) && !is_active(from)
            }
            // Only a link across the gate is a copy.
            Op::Link(from, to) => {
                let is_held = SIDES.iter().any(|side| self.entry(*side, from).is_some());
                is_gated(from) != is_gated(to) && !is_active(from) && (is_gated(from) || !is_held)
            }
            _ => true,
        }
    }

    /// Unless an editor's save only types on, its earlier save may stay in the queue. The model has
    /// only one version of a path for each view, and `editor_saves` covers the rest.
    fn keeps_earlier_save(&self, before: &Files, op: &Op) -> bool {
        let text = |files: &Files, path: &str| match files.get(path) {
            Some(Item::File(text, _)) => Some(text.clone()),
            _ => None,
        };
        let after = files::apply(before, op).unwrap_or_default();
        let keeps = |path: &&str| {
            let (Some(earlier), Some(later)) = (text(before, path), text(&after, path)) else {
                return false;
            };
            let types_on =
                later.starts_with(&earlier) && text(&self.real, path) != Some(later.clone());
            self.entry(Side::Ide, path).is_some() && later != earlier && !types_on
        };
        op.paths().iter().any(keeps)
    }

    /// Whether the design says what the views show in this state, before [`Self::settle`].
    pub fn is_defined(&self) -> bool {
        let plain = self.real.iter().all(|(path, it)| !is_in_plain_dir(path) || !it.is_active());
        plain
            && self.entries.iter().all(|((_, path), entry)| {
                let shared = SIDES.iter().all(|side| self.entry(*side, path).is_some());
                let deletes_nothing = entry.item.is_none() && !self.real.contains_key(path);
                let contested = shared || self.is_conflict(path, entry);
                let deletes_unseen = entry.item.is_none() && entry.base.is_none() && contested;
                !is_in_plain_dir(path)
                    && !deletes_unseen
                    && !self.merges_with_host(path, entry)
                    && (is_gated(path) || !contested)
                    && !(deletes_nothing && (shared || entry.base.is_some() && is_private(path)))
            })
    }
}
