//! Groups held entries into changes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use super::area::Holding;
use super::change::{Change, Edit};
use super::entry::{Entry, ObjectId};
use super::ids::Ids;
use super::layer::Layer;
use super::object_files::ObjectFiles;
use super::shelf::{Shelf, Shelved};
use crate::content::hash_file;
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::{Shape, Side, Version};

/// A change, with the parts that people are not shown.
#[derive(Debug, Clone)]
pub struct Pending {
    pub change: Change,
    pub side: Side,
    /// Every entry that is decided with it, new directories included, in path order.
    pub parts: Vec<Edit>,
    /// The entries that either decision drops, since its commits have them on another branch.
    pub dropped: Vec<Edit>,
    /// The trees that it covers.
    pub roots: Vec<RelPath>,
    /// Its id also covers what is only shown with it.
    pub(super) has_attachments: bool,
}

impl Pending {
    /// Its only edit, if that is on the shelf.
    pub fn shelved(&self) -> Option<&Edit> {
        self.parts.first().filter(|part| part.shelved)
    }
}

/// A copy of the entries that wait, from which the queue can be worked out under no lock.
pub struct HeldEntries {
    layers: [Layer; Side::ALL.len()],
    versions: HashMap<ObjectId, Version>,
    /// The objects that had no known hash, each with its shape and its count of writes.
    unhashed: Vec<(ObjectId, Shape, u64)>,
    shelved: Vec<Shelved>,
}

/// Entries that share a key are one change.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Tree(RelPath),
    Group(u64),
}

#[derive(Default)]
struct Unions(HashMap<Key, Key>);

impl Unions {
    fn find(&self, key: Key) -> Key {
        std::iter::successors(Some(key), |key| self.0.get(key).cloned())
            .last()
            .expect("starts with a key")
    }

    fn unite(&mut self, a: Key, b: Key) {
        let (a, b) = (self.find(a), self.find(b));
        if a != b {
            self.0.insert(a.clone().max(b.clone()), a.min(b));
        }
    }
}

fn is_dir(version: Option<Version>) -> bool {
    version.is_some_and(Version::is_dir)
}

/// Whether the real tree, which has `real`, still has what the edit replaces.
fn is_conflict(edit: &Edit, real: Option<Version>) -> bool {
    // A directory that is made or removed does not care for the mode of one that is there.
    let made_or_removed = is_dir(edit.old) != is_dir(edit.new);
    let any_dir_will_do = made_or_removed && is_dir(real) && edit.old.is_none_or(Version::is_dir);
    real != edit.old && real != edit.new && !any_dir_will_do
}

/// Whether the real directory has anything, at any depth, that is not among `known`.
fn has_more(tree: &Tree, dir: &RelPath, known: &HashSet<RelPath>) -> bool {
    let mut names = tree.list(dir).unwrap_or_default().into_iter();
    names.any(|entry| {
        dir.join(entry.name)
            .is_ok_and(|path| !known.contains(&path) || has_more(tree, &path, known))
    })
}

/// The queue: the most urgent trigger first, and each change with its id and its alternatives.
pub fn rank(mut all: Vec<Pending>, ids: &Ids) -> Vec<Pending> {
    all.iter_mut().for_each(|pending| pending.change.id = ids.of(pending));
    all.sort_by_cached_key(|Pending { change, side, .. }| {
        (change.rule.trigger, change.label().clone(), *side)
    });
    let mut by_path: HashMap<RelPath, Vec<usize>> = HashMap::new();
    let mut rivals = HashSet::new();
    for (at, pending) in all.iter().enumerate() {
        for edit in pending.change.edits.iter().filter(|edit| edit.commit.is_none()) {
            let others = by_path.entry(edit.path.clone()).or_default();
            rivals.extend(others.iter().map(|other| (*other, at)));
            others.push(at);
        }
    }
    for (a, b) in rivals.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
        let id = all[b].change.id.clone();
        all[a].change.alternatives.push(id);
        all[a].change.alternatives.sort();
    }
    all
}

impl HeldEntries {
    pub fn of(holding: &Holding, shelf: &Shelf) -> Self {
        let (layers, versions, unhashed) = Default::default();
        let mut held =
            Self { layers, versions, unhashed, shelved: shelf.iter().cloned().collect() };
        for (side, path, entry) in holding.entries().filter(|(_, _, entry)| entry.waits()) {
            held.layers[side as usize].0.insert(path.clone(), entry.clone());
            let Some((id, Ok(object))) = entry.object.map(|id| (id, holding.object(id))) else {
                continue;
            };
            match object.known_version() {
                Some(version) => drop(held.versions.insert(id, version)),
                None => held.unhashed.push((id, object.shape, object.writes)),
            }
        }
        held
    }

    /// Works out the hashes that were not known. An object that has gone since is left out.
    pub fn hash(&mut self, files: &ObjectFiles) -> io::Result<()> {
        for &(id, shape, _) in &self.unhashed {
            match files.open(id).and_then(|file| hash_file(&file)) {
                Ok((hash, size)) => drop(self.versions.insert(id, Version::new(shape, size, hash))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Has the holding area remember those hashes, where the object has not been written since.
    pub fn share_hashes(&self, holding: &mut Holding) {
        for (id, _, writes) in &self.unhashed {
            if let Some(version) = self.versions.get(id) {
                holding.set_digest_unless_written(*id, *writes, (version.blake3, version.size));
            }
        }
    }

    /// The changes that the entries make by themselves. They have no ids yet.
    pub fn pending(&self, tree: &Tree) -> Vec<Pending> {
        let mut all =
            Vec::from_iter(Side::ALL.into_iter().flat_map(|side| self.pending_of(side, tree)));
        for shelved in &self.shelved {
            // The same edit twice would be two changes with one id.
            let mut parts =
                all.iter().filter(|one| one.side == Side::PERSON).flat_map(|one| &one.parts);
            if !parts.any(|part| shelved.is(part)) {
                all.extend(describe(Side::PERSON, vec![shelved.edit()], Vec::new(), tree));
            }
        }
        all
    }

    fn pending_of(&self, side: Side, tree: &Tree) -> Vec<Pending> {
        let layer = &self.layers[side as usize];
        let mut roots = HashSet::new();
        let mut edits = Vec::new();
        for (path, entry) in layer.iter() {
            let Entry { object, rule, details } = entry.clone();
            let new = object.and_then(|id| self.versions.get(&id).copied());
            if object.is_some() && new.is_none() {
                continue;
            }
            roots.extend(details.tree.map(|depth| path.prefix(depth)));
            // What lies beneath a removed directory, or one that replaces a file, cannot go alone.
            if details.base.is_some() && is_dir(details.base) != is_dir(new) {
                roots.insert(path.clone());
            }
            let edit = Edit {
                process: details.process,
                ancestry: details.ancestry,
                merged: details.merged,
                object,
                ..Edit::new(side, path, details.base, new, rule)
            };
            edits.push((edit, details.group));
        }

        let root_of = |path: &RelPath| {
            path.ancestor_bytes().find_map(|dir| roots.get(dir)).unwrap_or(path).clone()
        };
        let mut unions = Unions::default();
        for (edit, group) in &edits {
            if let Some(group) = group {
                unions.unite(Key::Tree(root_of(&edit.path)), Key::Group(group.id));
            }
        }
        for (manifest, lock) in layer.companions(tree) {
            unions.unite(Key::Tree(root_of(&manifest)), Key::Tree(root_of(&lock)));
        }
        let mut changes: BTreeMap<Key, (Vec<Edit>, Vec<RelPath>)> = BTreeMap::new();
        for (edit, _) in edits {
            let root = root_of(&edit.path);
            let (parts, trees) = changes.entry(unions.find(Key::Tree(root.clone()))).or_default();
            if roots.contains(&root) && !trees.contains(&root) {
                trees.push(root);
            }
            parts.push(edit);
        }
        let describe = |(parts, roots)| describe(side, parts, roots, tree);
        changes.into_values().filter_map(describe).collect()
    }
}

/// Marks the parts that cannot land on the real tree as it is, and returns those that a person is shown.
pub fn mark_conflicts(parts: &mut [Edit], tree: &Tree) -> Vec<Edit> {
    // Directories on the way, once checked; the change's own paths are checked as themselves.
    let mut clear: HashSet<RelPath> = parts.iter().map(|part| part.path.clone()).collect();
    let mut edits = Vec::new();
    for part in parts {
        let real = tree.version_among(&part.path, &[part.old]);
        let in_the_way = |dir: RelPath| {
            clear.insert(dir.clone())
                && tree.stat(&dir).is_ok_and(|real| real.is_some_and(|real| !real.is_dir()))
        };
        part.conflict |= real.as_ref().map_or(true, |real| is_conflict(part, *real))
            || part.new.is_some() && part.path.ancestors().any(in_the_way)
            // A directory must be empty before a file can take its place.
            || part.new.is_some_and(|new| !new.is_dir()) && has_more(tree, &part.path, &clear);
        let merely_made = part.old.is_none() && is_dir(part.new) && !part.conflict;
        if !merely_made && real.ok() != Some(part.new) {
            edits.push(part.clone());
        }
    }
    edits
}

/// `None` if the parts amount to nothing worth a prompt.
fn describe(side: Side, mut parts: Vec<Edit>, roots: Vec<RelPath>, tree: &Tree) -> Option<Pending> {
    let edits = mark_conflicts(&mut parts, tree);
    let has_substance = |edit: &&Edit| match (edit.old, edit.new) {
        (Some(only), None) | (None, Some(only)) => !only.is_dir(),
        _ => true,
    };
    let lead = edits.iter().filter(has_substance).min_by_key(|edit| edit.urgency())?;
    let covering = roots.iter().find(|root| lead.path.starts_with(root));
    let tree = covering.filter(|_| edits.len() > 1).cloned();
    let change = Change { tree, ..Change::under(lead.rule.clone(), edits) };
    Some(Pending { change, side, parts, dropped: Vec::new(), roots, has_attachments: false })
}
