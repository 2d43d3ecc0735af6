//! Plays a run's records backwards over a picture of the real tree, to find what was there before.
//!
//! A move saves nothing, so a moved file is found again by following it back from where it is now.
//! Each record also says what it left. Where the picture differs, somebody else has been there.
//! If what they wrote is still in the real tree, the path is skipped. If the run replaced it, that
//! version is what comes back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use super::history::Found;
use super::report::{Fate, Step, Why};
use crate::journal::{Event, Op, Record};
use crate::mask;
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::{Hash, Version};

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Is(Option<Version>),
    /// The run wrote it, so an earlier record has what came before.
    Unsaved,
    /// The same, or there was nothing.
    UnsavedOrAbsent,
}

struct Slot {
    value: Value,
    /// Where this file is in the real tree.
    now_at: Option<RelPath>,
    /// When it was last written, if no record accounts for that.
    modified: Option<SystemTime>,
    /// Set if the value is a version that the run replaced.
    replaced: Option<Replaced>,
    /// The earliest version so far that the real tree or the store has whole.
    whole: Option<Version>,
}

/// Where a replaced version comes back, if an earlier record shows that it is not the run's.
#[derive(Clone)]
struct Replaced {
    at: RelPath,
    /// The record that replaced it.
    seq: u64,
    /// The run's own file was moved to `at`, so nobody else wrote it under an earlier name.
    is_settled: bool,
}

impl Slot {
    fn of(value: Value) -> Self {
        Self { value, now_at: None, modified: None, replaced: None, whole: None }
    }

    fn saved_version(&self) -> Option<(Version, &Replaced)> {
        match self.value {
            Value::Is(Some(version)) if !version.is_dir() => {
                Some((version, self.replaced.as_ref()?))
            }
            _ => None,
        }
    }
}

#[derive(Clone)]
struct Theirs {
    version: Version,
    /// The record that replaced it.
    seq: u64,
    /// Where the real tree has what the run made of it.
    now_at: Option<RelPath>,
}

struct Picture<'a> {
    tree: &'a Tree,
    rewritten: &'a HashSet<Hash>,
    /// A path that is not here is as the real tree has it.
    slots: BTreeMap<RelPath, Slot>,
    /// What the real tree has, for each slot whose path can be read.
    real: HashMap<RelPath, Option<Version>>,
    changed: HashSet<RelPath>,
    /// The latest version that somebody else wrote during the run, and that the run replaced.
    theirs: BTreeMap<RelPath, Theirs>,
    /// The record that is being taken back.
    seq: u64,
}

/// A step for each path that is not as it was before the run.
pub fn rewind(tree: &Tree, history: &Found) -> Vec<Step> {
    let (slots, real, changed, theirs) = Default::default();
    let mut picture =
        Picture { tree, rewritten: &history.rewritten, slots, real, changed, theirs, seq: 0 };
    history.records.iter().rev().for_each(|record| picture.take_back(record));
    picture.prefer_theirs();
    let Picture { slots, real, changed, theirs, .. } = picture;
    let step = |(path, Slot { value, now_at, whole, .. }): (RelPath, Slot)| {
        let then = if let Value::Is(then) = value { then } else { None };
        let now = real.get(&path).copied();
        let fate = match now {
            _ if mask::is_masked(&path) => Fate::Skipped(Why::Masked),
            None => Fate::Skipped(Why::Unreadable),
            Some(now) if now == then && value != Value::Unsaved => return None,
            _ if changed.contains(&path) => Fate::Skipped(Why::Changed),
            _ if value == Value::Unsaved => Fate::Skipped(Why::Gone),
            _ => Fate::Lands,
        };
        let from = now_at.filter(|at| *at != path && then.is_some_and(|version| !version.is_dir()));
        let saved_meanwhile = theirs.contains_key(&path);
        Some(Step { path, now: now.flatten(), then, from, saved_meanwhile, fate, later: whole })
    };
    slots.into_iter().filter_map(step).collect()
}

/// Whether `found` is what a record that puts a whole version at its path left there.
fn is_left_by(event: &Event, found: Option<Version>) -> bool {
    match (found, event.mode, event.content_hash()) {
        (found, None, None) => found.is_none(),
        (None, ..) => false,
        (Some(version), _, None) => version.is_dir(),
        (Some(version), mode, Some(hash)) => {
            version.blake3 == hash && mode.is_none_or(|m| m == version.mode)
        }
    }
}

impl Picture<'_> {
    fn take_back(&mut self, record @ Record { event, .. }: &Record) {
        let Some(path) = &event.path else { return };
        let time = record.moment();
        self.seq = record.seq;
        // What crosses the gate is a copy, and its record describes it.
        let is_copy = event.mode.is_some() || event.blake3.is_some();
        match (event.op, &event.from) {
            (Op::Rename, Some(from)) if !is_copy => {
                if let Some(replaced) = &mut self.slot(path).replaced {
                    replaced.is_settled |= !event.foreign;
                }
                self.move_back(from, path, event.old, time);
            }
            (Op::Exchange, Some(from)) => {
                let (ours, theirs) = (self.lift(path, time), self.lift(from, time));
                for (top, lifted) in [(from, ours), (path, theirs)] {
                    lifted
                        .into_iter()
                        .for_each(|(rest, slot)| self.put_back(top.append(&rest), slot));
                }
            }
            (Op::Link, from) if !is_copy => {
                self.expect(path, |left| left.is_some());
                from.iter().for_each(|from| self.compare_link(from, path));
                self.expect_unwritten(path, time);
                self.replace(path, None);
            }
            _ => [path].into_iter().chain(&event.links).for_each(|name| self.revert(name, event)),
        }
        event.made.iter().for_each(|dir| self.replace(dir, None));
    }

    fn revert(&mut self, path: &RelPath, event: &Event) {
        let saved = event.old.map_or(Value::Unsaved, |old| Value::Is(Some(old)));
        match event.op {
            Op::Utimes => self.slot(path).modified = None,
            Op::Chmod => {
                self.expect(path, |left| left.map(|left| left.mode) == event.mode);
                if let Value::Is(Some(version)) = &mut self.slot(path).value {
                    version.mode = event.old_mode.unwrap_or(version.mode);
                }
            }
            Op::Write => {
                let left = event.content_hash();
                self.expect(path, |now| !event.foreign && now.map(|now| now.blake3) == left);
                self.set(path, Value::Unsaved);
            }
            // If no `write` followed, as after a crash, nobody knows whose the content is.
            Op::Open => {
                self.expect(path, |left| left == event.old.or(event.extends));
                self.set(path, saved);
                if event.extends.is_some() {
                    self.slot(path).value = Value::Is(event.extends);
                }
            }
            Op::Create => {
                self.expect(path, |left| left.is_some_and(|left| left.size == 0 && !left.is_dir()));
                self.replace(path, event.old);
            }
            Op::Unlink | Op::Rmdir => {
                self.expect(path, |left| left.is_none());
                self.slots.insert(path.clone(), Slot::of(Value::Unsaved));
                self.set(path, saved);
            }
            // It was rolled back, or never began.
            Op::Undo | Op::Approve if self.slot(path).value == Value::Is(event.old) => {}
            _ => {
                self.expect(path, |left| is_left_by(event, left));
                self.replace(path, event.old);
            }
        }
    }

    fn move_back(&mut self, from: &RelPath, to: &RelPath, old: Option<Version>, time: SystemTime) {
        for (rest, slot) in self.lift(to, time) {
            let path = from.append(&rest);
            self.expect(&path, |left| left.is_none());
            self.put_back(path, slot);
        }
        self.replace(to, old);
    }

    /// Gives a lifted file the name that it had before a move.
    fn put_back(&mut self, path: RelPath, mut slot: Slot) {
        if let Some(replaced) = slot.replaced.as_mut().filter(|replaced| !replaced.is_settled) {
            replaced.at = path.clone();
        }
        *self.slot(&path) = slot;
    }

    /// A link's record has no hash, so a version that was replaced at `link` is compared with `from`.
    fn compare_link(&mut self, from: &RelPath, link: &RelPath) {
        let Some((version, replaced)) = self.slot(link).saved_version() else { return };
        let replaced = Replaced { is_settled: true, ..replaced.clone() };
        let source = self.slot(from);
        match source.value {
            Value::Is(linked) => {
                self.expect(link, |_| linked.map(|file| file.blake3) == Some(version.blake3));
            }
            // The earlier record that wrote `from` has the hash.
            _ => (source.value, source.replaced) = (Value::Is(Some(version)), Some(replaced)),
        }
    }

    /// Puts others' latest versions in place of those from before the run.
    fn prefer_theirs(&mut self) {
        for (path, Theirs { version, now_at, .. }) in self.theirs.clone() {
            let displaced = std::mem::replace(self.slot(&path), Slot::of(Value::Is(Some(version))));
            // Another file that would have moved back to this path stays where it is. The
            // directories that the run made stay too.
            let moved = displaced.now_at.filter(|at| *at != path && Some(at) != now_at.as_ref());
            let stays = moved.iter().flat_map(|at| at.ancestors().chain([at.clone()]));
            for kept in stays.chain(path.ancestors()) {
                if let (Some(slot), Some(now)) = (self.slots.get_mut(&kept), self.real.get(&kept))
                    && matches!(slot.value, Value::Is(None) | Value::UnsavedOrAbsent)
                    && (Some(&kept) == moved.as_ref() || now.is_some_and(Version::is_dir))
                {
                    slot.value = Value::Is(*now);
                }
            }
        }
    }

    /// Takes out all that a move at `time` brought to `top`, with its paths from there.
    fn lift(&mut self, top: &RelPath, time: SystemTime) -> Vec<(RelPath, Slot)> {
        if !self.expect(top, |left| left.is_some()) {
            self.set(top, Value::Unsaved);
        }
        let mut dirs = vec![top.clone()];
        while let Some(dir) = dirs.pop() {
            let entries = self.tree.list(&dir).unwrap_or_default().into_iter();
            for path in entries
                .filter_map(|entry| dir.join(entry.name).ok())
                .filter(|path| !path.is_in_git())
            {
                self.slot(&path);
                dirs.push(path);
            }
        }
        let range = top.beneath();
        let beneath = self.slots.range::<[u8], _>(range.bounds());
        let there =
            beneath.filter(|(_, known)| known.value != Value::Is(None)).map(|(path, _)| path);
        let paths: Vec<_> = [top].into_iter().chain(there).cloned().collect();
        let lift = |path: RelPath| {
            self.expect_unwritten(&path, time);
            let slot = std::mem::replace(self.slot(&path), Slot::of(Value::Is(None)));
            (path.strip_prefix(top).expect("it is beneath"), slot)
        };
        paths.into_iter().map(lift).collect()
    }

    fn slot(&mut self, path: &RelPath) -> &mut Slot {
        self.slots.entry(path.clone()).or_insert_with(|| {
            let Ok(now) = self.tree.version(path) else { return Slot::of(Value::Unsaved) };
            self.real.insert(path.clone(), now);
            let written = now.filter(|now| !now.is_dir() && !self.rewritten.contains(&now.blake3));
            let modified = written.and_then(|_| Some(self.tree.stat(path).ok()??.mtime));
            Slot {
                value: Value::Is(now),
                now_at: now.map(|_| path.clone()),
                modified,
                replaced: None,
                whole: now,
            }
        })
    }

    /// Gives the path what a record says that it had before.
    fn set(&mut self, path: &RelPath, value: Value) {
        let replaced = Replaced { at: path.clone(), seq: self.seq, is_settled: false };
        let slot = self.slot(path);
        (slot.value, slot.modified, slot.replaced) = (value, None, Some(replaced));
        if let Value::Is(saved) = value {
            slot.whole = saved;
        }
    }

    /// Takes back the arrival of a file, over `old`.
    fn replace(&mut self, path: &RelPath, old: Option<Version>) {
        match old {
            Some(_) => self.set(path, Value::Is(old)),
            None => *self.slot(path) = Slot::of(Value::UnsavedOrAbsent),
        }
    }

    fn expect(&mut self, path: &RelPath, holds: impl FnOnce(Option<Version>) -> bool) -> bool {
        let as_expected = match self.slot(path).value {
            Value::Is(found) => holds(found),
            _ => true,
        };
        if as_expected {
            return true;
        }
        match self.slot(path).saved_version() {
            Some((version, replaced)) => {
                // A version that was followed back through a move can be found after an older one.
                let Replaced { at, seq, .. } = replaced.clone();
                if self.theirs.get(&at).is_none_or(|known| known.seq < seq) {
                    let now_at = self.slot(path).now_at.clone();
                    self.theirs.insert(at, Theirs { version, seq, now_at });
                }
            }
            None => self.mark_changed(path),
        }
        false
    }

    /// For a file of which no record has a hash. A time in the future was set, not made by a write.
    fn expect_unwritten(&mut self, path: &RelPath, since: SystemTime) {
        if self.slot(path).modified.is_some_and(|at| since < at && at <= SystemTime::now()) {
            self.mark_changed(path);
        }
    }

    fn mark_changed(&mut self, path: &RelPath) {
        let now_at = self.slot(path).now_at.clone();
        self.changed.extend(now_at.into_iter().chain([path.clone()]));
    }
}
