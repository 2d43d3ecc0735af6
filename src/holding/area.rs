//! The entries of all layers, and the transactions that change them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::entry::{Entry, Group, Object, ObjectId};
use super::index::{Index, Update};
use super::layer::Layer;
use super::object_files::ObjectFiles;
use super::unwanted::Unwanted;
use crate::bytes::show;
use crate::content::hash_file;
use crate::epoch::Epoch;
use crate::error::{Doing, Result};
use crate::path::RelPath;
use crate::store::{Store, Want};
use crate::version::Side;

pub struct Holding {
    pub(super) files: ObjectFiles,
    pub(super) state: State,
    pub(super) unwanted: Unwanted,
    pub(super) store: Store,
    pub(super) saved_when_closed: HashSet<ObjectId>,
    /// The objects with no name that could not be collected, because somebody had them open.
    pub(super) uncollected: HashSet<ObjectId>,
    index: Index,
    next_id: u64,
    epoch: Epoch,
    /// What has been committed since a compaction began, if one is under way.
    since_compaction: Option<Vec<Update>>,
    /// The paths that have come to be held since this was last emptied, if anybody wants them.
    newly_held: Option<HashSet<RelPath>>,
}

#[derive(Default)]
pub(super) struct State {
    layers: [Layer; Side::ALL.len()],
    pub objects: HashMap<ObjectId, Object>,
    /// For each directory, how many of a layer's entries in it are directories, if any is.
    directories: [HashMap<RelPath, u32>; Side::ALL.len()],
}

/// A rewrite of the index. Its slow part needs no lock.
pub struct Compaction {
    path: std::path::PathBuf,
    state: Vec<Update>,
    written: Option<io::Result<Index>>,
}

impl Compaction {
    pub fn write(&mut self) {
        self.written = Some(Index::write_beside(&self.path, &std::mem::take(&mut self.state)));
    }
}

impl State {
    /// Returns the entry that the update displaced.
    fn apply(&mut self, update: Update) -> Option<Entry> {
        let (side, path, new) = match update {
            Update::Rule(_) => return None,
            Update::Object(id, shape, owner) => {
                let object = self.objects.entry(id).or_insert_with(|| Object::new(shape, owner));
                (object.shape, object.owner) = (shape, owner);
                return None;
            }
            Update::Set(side, path, entry) => (side, path, Some(entry)),
            Update::Unset(side, path) => (side, path, None),
        };
        let (layer, directories) =
            (&mut self.layers[side as usize].0, &mut self.directories[side as usize]);
        let old = layer.remove(&path);
        if let Some(object) = old.as_ref().and_then(|old| self.objects.get_mut(&old.object?)) {
            object.names.retain(|name| (name.0, &name.1) != (side, &path));
            if object.shape.is_dir()
                && let Some(count) = directories.remove(path.split().0).filter(|count| *count > 1)
            {
                directories.insert(path.parent(), count - 1);
            }
        }
        if let Some(new) = new {
            if let Some(id) = new.object {
                let Some(object) = self.objects.get_mut(&id) else { return old };
                object.names.push((side, path.clone()));
                if object.shape.is_dir() {
                    *directories.entry(path.parent()).or_default() += 1;
                }
            }
            layer.insert(path, new);
        }
        old
    }

    /// How many updates it takes to describe.
    fn size(&self) -> usize {
        self.objects.len() + self.layers.iter().map(|layer| layer.0.len()).sum::<usize>()
    }
}

impl Holding {
    pub fn open(dir: &Path, store: Store, epoch: Epoch) -> Result<Self> {
        let opening = format!("open the holding area {}", show(dir));
        let files = ObjectFiles::open_directory(dir).doing(&opening)?;
        let mut state = State::default();
        let index = Index::open(&files.index_path(), |update| drop(state.apply(update)))?;
        for (path, entry) in state.layers.iter_mut().flat_map(|layer| &mut layer.0) {
            entry.rule = crate::policy::stored_rule(entry.rule.clone(), path, entry.details.tree);
        }
        let mut holding = Self {
            files,
            state,
            unwanted: Unwanted::default(),
            store,
            saved_when_closed: HashSet::new(),
            uncollected: HashSet::new(),
            index,
            next_id: 1,
            epoch,
            since_compaction: None,
            newly_held: None,
        };
        holding.reconcile().doing(&opening)?;
        // An earlier process may have made a savepoint.
        holding.want_held(Want::IfSmall);
        Ok(holding)
    }

    /// Brings the index and the objects into agreement after a crash.
    fn reconcile(&mut self) -> io::Result<()> {
        let mut on_disk = HashSet::new();
        for file in fs::read_dir(self.files.directory())? {
            let name = file?.file_name();
            on_disk.extend(name.to_str().and_then(|name| name.parse::<ObjectId>().ok()));
        }
        let groups = self.entries().filter_map(|(_, _, entry)| Some(entry.details.group?.id));
        let used = on_disk.iter().chain(self.state.objects.keys()).copied().chain(groups);
        self.next_id = used.max().unwrap_or(0) + 1;
        self.state.objects.retain(|_, object| !object.names.is_empty());

        // Power was lost before these objects reached the disk.
        let lost = self.state.objects.iter().filter(|(id, _)| !on_disk.contains(id));
        self.unset(lost.flat_map(|(_, object)| object.names.clone()).collect::<Vec<_>>())?;

        // The daemon died between dropping these from the index and saving them.
        for id in on_disk.into_iter().filter(|id| !self.state.objects.contains_key(id)) {
            let path = self.files.path(id);
            let hashed = File::open(&path).and_then(|file| hash_file(&file));
            if let Err(error) = hashed.and_then(|(hash, _)| self.store.adopt(&path, &hash)) {
                log::warn!("cannot save {}: {error}", show(&path));
            }
        }
        Ok(())
    }

    /// The means to read objects under no lock.
    pub fn files(&self) -> &ObjectFiles {
        &self.files
    }

    /// The entries that one kind of view has written.
    pub fn layer(&self, side: Side) -> &Layer {
        &self.state.layers[side as usize]
    }

    /// Every entry of every layer.
    pub fn entries(&self) -> impl Iterator<Item = (Side, &RelPath, &Entry)> {
        let of = |side| self.layer(side).iter().map(move |(path, entry)| (side, path, entry));
        Side::ALL.into_iter().flat_map(of)
    }

    /// What each layer has at `path`.
    pub fn entries_at(&self, path: &RelPath) -> impl Iterator<Item = (Side, &Entry)> {
        Side::ALL
            .into_iter()
            .filter_map(|side| Some((side, self.layer(side).get(path.as_bytes())?)))
    }

    /// What all layers have strictly beneath `dir`.
    pub fn entries_beneath(&self, dir: &RelPath) -> impl Iterator<Item = &Entry> {
        Side::ALL.into_iter().flat_map(|side| self.layer(side).beneath(dir)).map(|(_, entry)| entry)
    }

    /// Whether a layer other than that of `side` holds something that is at or beneath `path`.
    pub fn others_hold_within(&self, side: Side, path: &RelPath) -> bool {
        side.others().any(|other| self.layer(other).holds_within(path))
    }

    /// The entry that decides what `side` has at `path`, and who wrote it. After a view's own
    /// entries come git's shared data, which counts as its own, and then the holds that it shows.
    pub fn entry(&self, side: Side, path: &[u8]) -> Option<(Side, &Entry)> {
        if let Some(own) = self.layer(side).get(path) {
            return Some((side, own));
        }
        if side != Side::SHARED
            && let Some(shared) =
                self.layer(Side::SHARED).get(path).filter(|entry| entry.is_shared())
        {
            return Some((side, shared));
        }
        side.shows_holds_of().iter().find_map(|&writer| {
            let (path, entry) = self.layer(writer).0.get_key_value(path)?;
            // The editor's removal of a directory must not hide what the agent holds in it.
            let hides_own = entry.is_gone() && self.layer(side).holds_within(path);
            (entry.waits() && !hides_own).then_some((writer, entry))
        })
    }

    /// Whether an entry at `dir` keeps the real tree's contents of it out of the view.
    pub fn hides(&self, side: Side, dir: &[u8]) -> bool {
        self.entry(side, dir).is_some_and(|(_, entry)| entry.details.opaque)
    }

    /// How many of a layer's entries directly in `dir` are directories.
    pub(super) fn directories_in(&self, side: Side, dir: &RelPath) -> u32 {
        self.state.directories[side as usize].get(dir).copied().unwrap_or(0)
    }

    /// The layer that has the entry of `side` at `path`, or would.
    pub fn home(&self, side: Side, path: &RelPath) -> Side {
        let is_shared = self.layer(Side::SHARED).get(path.as_bytes()).is_some_and(Entry::is_shared);
        if is_shared && self.layer(side).get(path.as_bytes()).is_none() {
            Side::SHARED
        } else {
            side
        }
    }

    pub fn new_group(&mut self, binding: bool) -> Group {
        Group { id: self.take_id(), binding }
    }

    pub(super) fn take_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    /// Applies all of `updates` or none. Held content that loses its last name goes to the store.
    pub fn commit(&mut self, mut updates: Vec<Update>) -> io::Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let named = updates.iter().filter_map(|update| match update {
            Update::Set(_, _, entry) => entry.object,
            _ => None,
        });
        let new = named.filter_map(|id| {
            let object = self.state.objects.get(&id).filter(|object| object.names.is_empty())?;
            Some(Update::Object(id, object.shape, object.owner))
        });
        updates.splice(0..0, new.collect::<Vec<_>>());
        self.index.append(&updates)?;
        self.epoch.advance();
        if let Some(tail) = &mut self.since_compaction {
            tail.extend(updates.iter().cloned());
        }
        self.note_newly_held(&updates);
        let displaced: Vec<_> =
            updates.into_iter().filter_map(|update| self.state.apply(update)).collect();
        for entry in displaced {
            match entry.object {
                Some(id) if entry.details.private => self.retire_private(id),
                Some(id) => self.retire_held(id),
                None => {}
            }
        }
        Ok(())
    }

    pub fn unset(&mut self, names: impl IntoIterator<Item = (Side, RelPath)>) -> io::Result<()> {
        self.commit(names.into_iter().map(|(side, path)| Update::Unset(side, path)).collect())
    }

    fn note_newly_held(&mut self, updates: &[Update]) {
        let Some(newly_held) = &mut self.newly_held else { return };
        for update in updates {
            if let Update::Set(side, path, entry) = update
                && entry.waits()
                && !self.state.layers[*side as usize].get(path.as_bytes()).is_some_and(Entry::waits)
            {
                newly_held.insert(path.clone());
            }
        }
    }

    pub fn start_noting_newly_held(&mut self) {
        self.newly_held.get_or_insert_default();
    }

    /// The paths that have come to be held since the last call.
    pub fn take_newly_held(&mut self) -> HashSet<RelPath> {
        self.newly_held.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// What [`Self::take_newly_held`] would give.
    pub fn newly_held(&self) -> Option<&HashSet<RelPath>> {
        self.newly_held.as_ref().filter(|paths| !paths.is_empty())
    }

    /// Whether the index has `slack` more updates than twice what the state needs.
    pub fn is_index_bloated(&self, slack: usize) -> bool {
        self.since_compaction.is_none() && self.index.updates() > 2 * self.state.size() + slack
    }

    /// Starts to replace the index's history with the state that it led to.
    pub fn begin_compaction(&mut self) -> Compaction {
        let objects = self.state.objects.iter();
        let objects = objects.map(|(id, object)| Update::Object(*id, object.shape, object.owner));
        let set = |(side, path, entry): (Side, &RelPath, &Entry)| {
            Update::Set(side, path.clone(), entry.clone())
        };
        let state = objects.chain(self.entries().map(set)).collect();
        self.since_compaction = Some(Vec::new());
        Compaction { path: self.files.index_path(), state, written: None }
    }

    /// After a failure the old index stays.
    pub fn finish_compaction(&mut self, compaction: Compaction) {
        let tail = self.since_compaction.take().unwrap_or_default();
        let written = compaction.written.unwrap_or_else(|| Err(io::ErrorKind::Interrupted.into()));
        if let Err(error) = written.and_then(|new| self.index.replace_with(new, &tail)) {
            log::warn!("cannot compact the holding area's index: {error}");
            self.index.count_as(self.state.size());
        }
    }

    /// What to flush, after an object's own file, for its name to survive power loss.
    pub fn sync_handles(&self) -> [Arc<File>; 2] {
        [self.files.directory_handle(), self.index.sync_handle()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::holding::Details;
    use crate::policy::{Builtin, RuleInfo};

    #[test]
    fn what_is_committed_during_a_compaction_is_in_the_new_index() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir.path().join("store")).unwrap();
        let open = || Holding::open(dir.path(), store.clone(), Epoch::default()).unwrap();
        let path = |name| RelPath::new(name).unwrap();
        let set = |name| {
            let (rule, details) = (RuleInfo::builtin(Builtin::Unknown), Details::default());
            Update::Set(Side::Agent, path(name), Entry { object: None, rule, details })
        };
        let mut holding = open();
        (0..9).for_each(|_| holding.commit(vec![set("kept"), set("dropped")]).unwrap());
        assert!(holding.is_index_bloated(0));
        let mut compaction = holding.begin_compaction();
        holding.commit(vec![set("added")]).unwrap();
        compaction.write();
        holding.unset([(Side::Agent, path("dropped"))]).unwrap();
        holding.finish_compaction(compaction);
        holding.commit(vec![set("later")]).unwrap();
        assert!(!holding.is_index_bloated(0));
        let paths: Vec<_> = open().entries().map(|(_, path, _)| path.to_string()).collect();
        assert_eq!(paths, ["added", "kept", "later"]);
    }
}
