//! The holding area: what each view has that the real tree has not.
//!
//! Paths live in memory, in one [`Layer`] per view, and on disk in an append-only index. Content
//! lives in one flat directory of objects. So a rename moves no data, names of any length and
//! depth fit, and nothing depends on the state directory's file system being the project's.

mod audit;
mod change;
mod companions;
mod entry;
mod ids;
mod index;
pub mod landing;
mod layer;
mod lock;
mod objects;
mod private;
mod queue;
mod riders;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use audit::altered;
pub use change::{Change, Commits, Edit, Named, Note, Private, Queue};
pub use entry::{Entry, Group, Object, ObjectId, Terms};
pub use ids::Ids;
pub use index::Update;
pub use layer::Layer;
pub use objects::{object_path, read_edit};
pub use queue::{Pending, rank};
pub use riders::{Rider, attach};

use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::path::RelPath;
use crate::store::Store;
use crate::version::Side;
use index::Index;

pub struct Holding {
    dir: PathBuf,
    objects_dir: Arc<File>,
    index: Index,
    state: State,
    next_id: u64,
    /// An empty file for the next object.
    blank: Option<(ObjectId, File)>,
    store: Store,
    /// The paths that have come to be held since this was last emptied, if anybody wants them.
    pub newly_held: Option<HashSet<RelPath>>,
}

#[derive(Default)]
struct State {
    layers: [Layer; 2],
    objects: HashMap<ObjectId, Object>,
    /// For each directory, how many of the agent's entries in it are directories, if any is.
    directories: HashMap<RelPath, u32>,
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
        let layer = &mut self.layers[side as usize].0;
        let old = layer.remove(&path);
        if let Some(object) = old.as_ref().and_then(|old| self.objects.get_mut(&old.object?)) {
            object.names.retain(|name| (name.0, &name.1) != (side, &path));
            if side == Side::Agent
                && object.shape.is_dir()
                && let Some(count) = self.directories.remove(path.split().0).filter(|it| *it > 1)
            {
                self.directories.insert(path.parent(), count - 1);
            }
        }
        if let Some(new) = new {
            match new.object.map(|id| self.objects.get_mut(&id)) {
                Some(Some(object)) => {
                    object.names.push((side, path.clone()));
                    if side == Side::Agent && object.shape.is_dir() {
                        *self.directories.entry(path.parent()).or_default() += 1;
                    }
                }
                Some(None) => return old,
                None => {}
            }
            layer.insert(path, new);
        }
        old
    }
}

impl Holding {
    pub fn open(dir: &Path, store: Store) -> Result<Self> {
        let opening = format!("open the holding area {}", show(dir));
        fs::create_dir_all(dir.join("objects")).doing(&opening)?;
        let objects_dir = Arc::new(File::open(dir.join("objects")).doing(&opening)?);
        let mut state = State::default();
        let index = Index::open(&dir.join("index.jsonl"), |update| drop(state.apply(update)))?;
        for (path, entry) in state.layers.iter_mut().flat_map(|layer| &mut layer.0) {
            entry.rule = crate::policy::stored_rule(entry.rule.clone(), path, entry.terms.tree);
        }
        let mut holding = Self {
            dir: dir.into(),
            objects_dir,
            index,
            state,
            next_id: 1,
            blank: None,
            store,
            newly_held: None,
        };
        holding.reconcile().doing(&opening)?;
        Ok(holding)
    }

    /// Brings the index and the objects into agreement after a crash.
    fn reconcile(&mut self) -> io::Result<()> {
        let mut on_disk = HashSet::new();
        for file in fs::read_dir(self.dir.join("objects"))? {
            on_disk
                .extend(file?.file_name().to_str().and_then(|name| name.parse::<ObjectId>().ok()));
        }
        let entries = self.state.layers.iter().flat_map(Layer::iter);
        let groups = entries.filter_map(|(_, entry)| Some(entry.terms.group?.id));
        let used = on_disk.iter().chain(self.state.objects.keys()).copied().chain(groups);
        self.next_id = used.max().unwrap_or(0) + 1;
        self.state.objects.retain(|_, object| !object.names.is_empty());

        // Power was lost before these objects reached the disk.
        let lost = self.state.objects.iter().filter(|(id, _)| !on_disk.contains(id));
        let names = lost.flat_map(|(_, object)| object.names.clone());
        self.commit(names.map(|(side, path)| Update::Unset(side, path)).collect())?;

        // The daemon died between dropping these from the index and saving them.
        for id in on_disk.into_iter().filter(|id| !self.state.objects.contains_key(id)) {
            let path = self.object_path(id);
            let saved = File::open(&path).and_then(|file| crate::store::hash_file(&file));
            if let Err(error) = saved.and_then(|(hash, _)| self.store.adopt(&path, &hash)) {
                log::warn!("cannot save {}: {error}", show(&path));
            }
        }
        Ok(())
    }

    /// The entries that one view has written.
    pub fn layer(&self, side: Side) -> &Layer {
        &self.state.layers[side as usize]
    }

    /// The entry that decides what `side` has at `path`, and who wrote it. The agent view also
    /// shows what the IDE view has held. Git's shared data is in the agent's layer, and each view's own.
    pub fn entry(&self, side: Side, path: &[u8]) -> Option<(Side, &Entry)> {
        let own = self.layer(side).get(path).map(|entry| (side, entry));
        own.or_else(|| {
            if side == Side::Ide {
                return self
                    .layer(Side::Agent)
                    .get(path)
                    .filter(|it| it.is_shared())
                    .map(|it| (side, it));
            }
            let (path, ide) = self.layer(Side::Ide).0.get_key_value(path)?;
            // The editor's removal of a directory must not hide what the agent holds in it.
            let hides_own = ide.is_gone() && self.layer(side).holds_within(path);
            (!ide.terms.private && !ide.is_mask() && !hides_own).then_some((Side::Ide, ide))
        })
    }

    /// Whether an entry at `dir` keeps the real tree's contents of it out of the view.
    pub fn hides(&self, side: Side, dir: &[u8]) -> bool {
        self.entry(side, dir).is_some_and(|(_, entry)| entry.terms.opaque)
    }

    /// How many of the agent's entries directly in `dir` are directories.
    pub fn directories_in(&self, dir: &RelPath) -> u32 {
        self.state.directories.get(dir).copied().unwrap_or(0)
    }

    /// The layer that has the entry of `side` at `path`, or would.
    pub fn home(&self, side: Side, path: &RelPath) -> Side {
        let is_shared = self.layer(Side::Agent).get(path.as_bytes()).is_some_and(Entry::is_shared);
        if is_shared && self.layer(side).get(path.as_bytes()).is_none() {
            Side::Agent
        } else {
            side
        }
    }

    pub fn new_group(&mut self, binding: bool) -> Group {
        Group { id: self.take_id(), binding }
    }

    fn take_id(&mut self) -> u64 {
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
        if let Some(newly_held) = &mut self.newly_held {
            let waits = |entry: &Entry| !entry.terms.private && !entry.is_mask();
            for update in &updates {
                if let Update::Set(side, path, entry) = update
                    && waits(entry)
                    && !self.state.layers[*side as usize].get(path.as_bytes()).is_some_and(waits)
                {
                    newly_held.insert(path.clone());
                }
            }
        }
        let displaced: Vec<_> =
            updates.into_iter().filter_map(|update| self.state.apply(update)).collect();
        for entry in displaced {
            if let Some(id) = entry.object {
                self.retire(id, !entry.terms.private);
            }
        }
        self.compact_beyond(100_000);
        Ok(())
    }

    pub fn unset(&mut self, names: impl IntoIterator<Item = (Side, RelPath)>) -> io::Result<()> {
        self.commit(names.into_iter().map(|(side, path)| Update::Unset(side, path)).collect())
    }

    /// Rewrites the index once it has `slack` more updates than twice what the state needs.
    pub fn compact_beyond(&mut self, slack: usize) {
        let State { layers, objects, .. } = &self.state;
        let needed = objects.len() + layers.iter().map(|layer| layer.0.len()).sum::<usize>();
        if self.index.updates <= 2 * needed + slack {
            return;
        }
        let objects = objects.iter().map(|(id, it)| Update::Object(*id, it.shape, it.owner));
        let entries = [Side::Agent, Side::Ide].into_iter().flat_map(|side| {
            let set = move |(path, entry): (&RelPath, &Entry)| {
                Update::Set(side, path.clone(), entry.clone())
            };
            layers[side as usize].iter().map(set)
        });
        if let Err(error) = self.index.compact(objects.chain(entries)) {
            log::warn!("cannot compact the holding area's index: {error}");
            self.index.updates = needed;
        }
    }

    /// What to flush, after an object's own file, for its name to survive power loss.
    pub fn sync_handles(&self) -> [Arc<File>; 2] {
        [self.objects_dir.clone(), self.index.sync_handle()]
    }

    /// Flushes the whole state directory's file system.
    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.objects_dir)?)
    }
}
