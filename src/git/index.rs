//! Moves an index from one commit to another, entry by entry, as `git read-tree -m` would.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use gix_hash::ObjectId;
use gix_index::entry::{Flags, Mode, Stage, stat};
use gix_index::{Entry, State};
use gix_object::tree::{EntryKind, EntryMode};

use super::FILE_LIMIT;
use super::diff::{Differ, Difference, Item};
use super::fault::{Result, refuse};
use super::files::{Files, at};
use super::index_file::{Sparse, decode};
use super::objects::Objects;
use crate::path::RelPath;
use crate::tree::{Owner, Stat};
use crate::version::Hash;

pub struct Index {
    state: State,
    written: SystemTime,
    /// Entries whose files have just been read.
    fresh: HashSet<Vec<u8>>,
}

fn item(entry: &Entry) -> Item {
    let kind = entry.mode.to_tree_entry_mode().map_or(EntryKind::Blob, |it| it.kind());
    Item { kind, id: entry.id }
}

fn time(at: SystemTime) -> stat::Time {
    let since = at.duration_since(UNIX_EPOCH).unwrap_or_default();
    stat::Time { secs: since.as_secs() as u32, nsecs: since.subsec_nanos() }
}

/// Git keeps the low 32 bits of each field.
fn cached(file: Stat) -> gix_index::entry::Stat {
    gix_index::entry::Stat {
        mtime: time(file.mtime),
        ctime: time(file.ctime),
        dev: file.id.dev as u32,
        ino: file.id.ino as u32,
        uid: file.owner.uid,
        gid: file.owner.gid,
        size: file.size as u32,
    }
}

/// What the work tree has at a path whose entry changes.
pub enum Present {
    /// The entry's content, so git need not read the file again.
    Same(Stat),
    Other,
    /// Nothing, because a sparse checkout leaves the path out.
    Skipped,
    /// A file that must stay untracked.
    Secret,
}

/// What an index has for a path.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Staged {
    Nothing,
    Item(Item),
    Conflict,
}

impl fmt::Display for Staged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("none"),
            Self::Item(item) => write!(f, "{:o} {}", item.kind as u16, item.id),
            Self::Conflict => f.write_str("conflict"),
        }
    }
}

/// Makes git take a file for the one in its index, and neither show nor stage it.
#[derive(Clone, Copy)]
pub enum Mark {
    /// A checkout may replace the file, since it has these attributes or is missing. This is
    /// `assume-unchanged`, which alone would block one.
    Replaceable(Option<Stat>),
    /// Git takes it for a local change that no checkout may replace. This adds `skip-worktree`, without
    /// which `git stash` would reset the file and not save it.
    Protected,
}

const MARKS: Flags = Flags::SKIP_WORKTREE.union(Flags::ASSUME_VALID);

fn set_marks(entry: &mut Entry, marks: Flags) {
    entry.flags = entry.flags.difference(MARKS) | marks;
    let extended = entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD);
    entry.flags.set(Flags::EXTENDED, extended);
}

impl Index {
    /// The index of the git directory `dir`. A missing one is empty.
    pub fn read(files: &dyn Files, dir: &RelPath, hash: gix_hash::Kind) -> Result<Self> {
        Self::read_file(files, &at(dir, "index"), hash, Sparse::Refused)
    }

    pub fn read_file(
        files: &dyn Files,
        path: &RelPath,
        hash: gix_hash::Kind,
        sparse: Sparse,
    ) -> Result<Self> {
        let Some(file) = files.file(path)? else {
            return Ok(Self {
                state: State::new(hash),
                written: UNIX_EPOCH,
                fresh: HashSet::new(),
            });
        };
        let unreadable = || refuse(format_args!("{path} cannot be read"));
        let written = Stat::of(&file)?.mtime;
        let bytes = crate::content::read_up_to(&file, FILE_LIMIT)?.ok_or_else(unreadable)?;
        let state = decode(files, path, bytes, written, hash, sparse)?;
        Ok(Self { state, written, fresh: HashSet::new() })
    }

    /// Of what is staged, and not of the times that git notes.
    pub fn digest(&self) -> Hash {
        let mut hasher = blake3::Hasher::new();
        for entry in self.state.entries() {
            hasher.update(entry.path(&self.state)).update(&[0, entry.stage_raw() as u8]);
            hasher.update(&entry.mode.bits().to_le_bytes()).update(entry.id.as_bytes());
        }
        hasher.finalize()
    }

    /// Whether nothing is staged on top of `commit`.
    pub fn matches(&self, objects: &Objects, commit: Option<ObjectId>) -> Result<bool> {
        let tree = commit.map(|id| objects.commit(&id)).transpose()?.map(|it| it.tree);
        let files = Differ::new(objects).compare(None, tree)?;
        let entries = self.state.entries();
        Ok(files.len() == entries.len()
            && files.iter().zip(entries).all(|(file, entry)| {
                **entry.path(&self.state) == *file.path.as_bytes() && file.new == Some(item(entry))
            }))
    }

    pub fn has_conflicts(&self) -> bool {
        self.state.entries().iter().any(|entry| entry.stage() != Stage::Unconflicted)
    }

    /// Whether git expects no file at `path`, as in a sparse checkout.
    pub fn skips(&self, path: &RelPath) -> bool {
        let entry = self.state.entry_by_path(path.as_bytes().into());
        entry.is_some_and(|entry| entry.flags.contains(Flags::SKIP_WORKTREE))
    }

    /// Asks of each path whether git is to leave it alone, given whether it does so now. Returns
    /// whether any answer was a change.
    pub fn set_skipped(&mut self, mut skips: impl FnMut(&RelPath, bool) -> bool) -> bool {
        let mut changed = false;
        for (entry, path) in self.state.entries_mut_with_paths() {
            let Ok(path) = RelPath::new(path) else { continue };
            let was = entry.flags.contains(Flags::SKIP_WORKTREE);
            if entry.stage() == Stage::Unconflicted && skips(&path, was) != was {
                set_marks(entry, (entry.flags & MARKS) ^ Flags::SKIP_WORKTREE);
                changed = true;
            }
        }
        changed
    }

    pub fn written(&self) -> SystemTime {
        self.written
    }

    fn position(&self, path: &RelPath) -> Option<usize> {
        self.state.entry_index_by_path_and_stage(path.as_bytes().into(), Stage::Unconflicted)
    }

    fn entry(&self, path: &RelPath) -> Option<&Entry> {
        self.position(path).map(|at| &self.state.entries()[at])
    }

    fn entry_mut(&mut self, path: &RelPath) -> Option<&mut Entry> {
        self.position(path).map(|at| &mut self.state.entries_mut()[at])
    }

    pub fn staged(&self, path: &RelPath) -> Staged {
        match self.entry(path) {
            Some(entry) => Staged::Item(item(entry)),
            None if self.state.entry_range(path.as_bytes().into()).is_some() => Staged::Conflict,
            None => Staged::Nothing,
        }
    }

    pub fn mark(&mut self, path: &RelPath, mark: Mark) {
        let Some(entry) = self.entry_mut(path) else { return };
        let (flags, file) = match mark {
            Mark::Replaceable(file) => ((entry.flags & MARKS) | Flags::ASSUME_VALID, file),
            Mark::Protected => (MARKS, None),
        };
        set_marks(entry, flags);
        entry.stat = file.map(cached).unwrap_or_default();
        self.fresh.insert(path.as_bytes().into());
    }

    /// Gives the entry the marks that it has in `old`. Returns whether that is a change.
    pub fn restore_flags(&mut self, path: &RelPath, old: &Self) -> bool {
        let marks = old.entry(path).map_or(Flags::empty(), |old| old.flags & MARKS);
        let Some(entry) = self.entry_mut(path) else { return false };
        let before = entry.flags & MARKS;
        set_marks(entry, marks);
        before != marks
    }

    /// Forgets the attributes that git has noted since `old`, so that it compares the file's content.
    /// Returns whether that is a change.
    pub fn restore_stat(&mut self, path: &RelPath, old: &Self) -> bool {
        let Some(entry) = self.entry_mut(path) else { return false };
        let is_trusted =
            |was: &&Entry| item(was) == item(entry) && was.stat.mtime.secs < time(old.written).secs;
        let stat = old.entry(path).filter(is_trusted).map(|was| was.stat).unwrap_or_default();
        std::mem::replace(&mut entry.stat, stat) != stat
    }

    pub fn remove(&mut self, path: &RelPath) {
        self.state.remove_entries(|_, listed, _| **listed == *path.as_bytes());
    }

    /// Notes `new` as the owner of the chosen files that `old` has. Returns whether there were any.
    pub fn replace_owner(
        &mut self,
        old: Owner,
        new: Owner,
        chosen: impl Fn(&RelPath) -> bool,
    ) -> bool {
        let mut changed = false;
        for (entry, path) in self.state.entries_mut_with_paths() {
            let noted = Owner { uid: entry.stat.uid, gid: entry.stat.gid };
            if noted == old && old != new && RelPath::new(path).is_ok_and(|path| chosen(&path)) {
                (entry.stat.uid, entry.stat.gid, changed) = (new.uid, new.gid, true);
            }
        }
        changed
    }

    /// The files for which both indexes have the same blob and have noted different sizes.
    pub fn disputed_sizes(&self, other: &Self) -> Vec<(RelPath, [u32; 2])> {
        let mut others = other.state.entries().iter().peekable();
        let disputed = self.state.entries().iter().filter_map(|ours| {
            let path = ours.path(&self.state);
            while others.next_if(|theirs| theirs.path(&other.state) < path).is_some() {}
            let theirs = others.next_if(|theirs| theirs.path(&other.state) == path)?;
            if ours.id != theirs.id || ours.stat.size == theirs.stat.size {
                return None;
            }
            Some((RelPath::new(path).ok()?, [ours.stat.size, theirs.stat.size]))
        });
        disputed.collect()
    }

    /// Makes git compare the content of `files` with their blobs.
    pub fn forget_sizes(&mut self, files: &[RelPath]) {
        for file in files {
            let range = self.state.entry_range(file.as_bytes().into()).unwrap_or_default();
            self.state.entries_mut()[range].iter_mut().for_each(|entry| entry.stat.size = 0);
        }
    }

    /// Drops the conflicts, and returns what else it takes to have just `files`.
    pub fn resolve(&mut self, files: Vec<Difference>) -> Vec<Difference> {
        self.state.remove_entries(|_, _, entry| entry.stage() != Stage::Unconflicted);
        let mut all: BTreeMap<_, _> =
            files.into_iter().map(|it| (it.path, (None, it.new))).collect();
        for entry in self.state.entries() {
            if let Ok(path) = RelPath::new(entry.path(&self.state)) {
                all.entry(path).or_default().0 = Some(item(entry));
            }
        }
        let differing = all.into_iter().filter(|(_, (old, new))| old != new);
        differing.map(|(path, (old, new))| Difference { path, old, new }).collect()
    }

    /// An entry that is not at a difference's old version has been staged. It stays, unless the work
    /// tree has moved on to the new version too: a commit of it would then undo that one.
    /// Returns the staged blobs that have so made way.
    pub fn apply(
        &mut self,
        differences: &[Difference],
        is_current: impl Fn(&Difference) -> bool,
        present: impl Fn(&RelPath, Item) -> Present,
    ) -> Vec<(RelPath, ObjectId)> {
        let state = &mut self.state;
        let (mut removed, mut added, mut outdated) = (HashSet::new(), Vec::new(), Vec::new());
        for difference @ Difference { path, old, new } in differences {
            let now =
                state.entry_range(path.as_bytes().into()).map(|at| &state.entries()[at.start]);
            let is_staged = now.map(item) != *old;
            if now.is_some_and(|it| it.stage() != Stage::Unconflicted)
                || is_staged && (now.map(item) == *new || !is_current(difference))
            {
                continue;
            }
            outdated.extend(now.filter(|_| is_staged).map(|it| (path.clone(), it.id)));
            removed.insert(path.as_bytes());
            let kept = Flags::SKIP_WORKTREE | Flags::EXTENDED | Flags::ASSUME_VALID;
            added.extend(new.map(|new| (path, new, now.map(|it| it.flags & kept))));
        }
        state.remove_entries(|_, path, _| removed.contains(&**path));
        added.retain(|(path, ..)| {
            let inside = [path.as_bytes(), b"/"].concat();
            let is_file = |dir: &[u8]| state.entry_range(dir.into()).is_some();
            !path.ancestor_bytes().any(is_file)
                && state.prefixed_entries(inside[..].into()).is_none()
        });
        for (path, new, mut flags) in added {
            let stat = match present(path, new) {
                Present::Same(file) => {
                    self.fresh.insert(path.as_bytes().into());
                    cached(file)
                }
                Present::Secret if flags.is_none() => continue,
                Present::Skipped => {
                    *flags.get_or_insert(Flags::empty()) |= Flags::SKIP_WORKTREE | Flags::EXTENDED;
                    Default::default()
                }
                _ => Default::default(),
            };
            let (flags, mode) =
                (flags.unwrap_or(Flags::empty()), Mode::from(EntryMode::from(new.kind)));
            state.dangerously_push_entry(stat, new.id, flags, mode, path.as_bytes().into());
        }
        state.sort_entries();
        state.remove_tree();
        outdated
    }

    /// `is_current`: the work tree has the item at the path.
    pub fn into_bytes(mut self, is_current: impl Fn(&RelPath, Item) -> bool) -> Result<Vec<u8>> {
        // Git rereads a file that is as new as the index. The new index is newer, so such an entry
        // loses its size if the file differs, which git takes for the same request.
        let racy = time(self.written).secs;
        for (entry, path) in self.state.entries_mut_with_paths() {
            if entry.stat.mtime.secs >= racy
                && !self.fresh.contains(&**path)
                && !RelPath::new(path).is_ok_and(|path| is_current(&path, item(entry)))
            {
                entry.stat.size = 0;
            }
        }
        let mut bytes = Vec::new();
        let file = gix_index::File::from_state(self.state, "");
        file.write_to(&mut bytes, Default::default()).map_err(refuse)?;
        Ok(bytes)
    }
}
