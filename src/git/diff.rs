//! The paths at which two trees differ, at a cost that follows the difference.

use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::Range;
use std::rc::Rc;

use gix_hash::{ObjectId, oid};
use gix_object::tree::EntryKind;

use super::fault::{Fault, Result, refuse};
use super::objects::Objects;
use super::{CHANGE_LIMIT, DEPTH_LIMIT, NAME_LIMIT, validate};
use crate::path::RelPath;
use crate::version::Shape;

/// What a tree has under a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Item {
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl Item {
    /// As a checkout makes it.
    pub fn shape(self) -> Shape {
        match self.kind {
            EntryKind::Blob => Shape::FILE,
            EntryKind::BlobExecutable => Shape { mode: 0o755, ..Shape::FILE },
            EntryKind::Link => Shape::SYMLINK,
            EntryKind::Tree | EntryKind::Commit => Shape::DIR,
        }
    }

    pub fn is_file(self) -> bool {
        matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }

    pub fn is_gitlink(self) -> bool {
        self.kind == EntryKind::Commit
    }
}

/// Neither side is a tree.
#[derive(Debug, Clone)]
pub struct Difference {
    pub path: RelPath,
    pub old: Option<Item>,
    pub new: Option<Item>,
}

/// An old tree and a new one.
type Pair = [Option<ObjectId>; 2];
/// A name in a pair of trees, with what each has there.
type Changed = (Vec<u8>, [Option<Item>; 2]);

/// How a pair of trees differs. A few small trees that name each other can stand for billions of
/// paths, so each pair is read once, and the paths are counted before any is spelled out.
struct Node {
    new: Option<ObjectId>,
    names: Vec<Name>,
    size: Size,
}

struct Name {
    name: Vec<u8>,
    leaves: [Option<Item>; 2],
    beneath: Option<Rc<Node>>,
}

#[derive(Clone, Copy, Default)]
struct Size {
    paths: usize,
    bytes: usize,
}

impl Size {
    /// Adds paths that each get a prefix of `len` bytes.
    fn add(&mut self, more: Self, len: usize) -> Result<()> {
        self.paths += more.paths;
        self.bytes += more.bytes + more.paths * len;
        if self.paths > CHANGE_LIMIT {
            Err(refuse(format_args!("it changes more than {CHANGE_LIMIT} paths")))
        } else if self.bytes > NAME_LIMIT {
            Err(refuse(format_args!("its paths have more than {} MiB", NAME_LIMIT >> 20)))
        } else {
            Ok(())
        }
    }
}

const ONE: Size = Size { paths: 1, bytes: 0 };

pub struct Differ<'a> {
    objects: &'a Objects<'a>,
    /// The new side's trees that were looked into, with their paths. Each comes before those that
    /// it names.
    pub trees: Vec<(RelPath, ObjectId)>,
    /// Over all comparisons, as read and as spelled out.
    read: Size,
    spelled: Size,
}

impl<'a> Differ<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects, trees: Vec::new(), read: Size::default(), spelled: Size::default() }
    }

    /// In the order of their paths.
    pub fn compare(
        &mut self,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<Vec<Difference>> {
        let Some(top) = self.node([old, new], 0, &mut HashMap::new())? else {
            return Ok(Vec::new());
        };
        self.spelled.add(top.size, 0)?;
        let (mut found, mut todo) = (Vec::new(), vec![(RelPath::root(), &top)]);
        while let Some((dir, node)) = todo.pop() {
            if dir.depth() > DEPTH_LIMIT || dir.as_bytes().len() > libc::PATH_MAX as usize {
                return Err(too_deep());
            }
            self.trees.extend(node.new.map(|tree| (dir.clone(), tree)));
            for Name { name, leaves: [old, new], beneath } in &node.names {
                let path = dir.join(name)?;
                todo.extend(beneath.as_ref().map(|node| (path.clone(), node)));
                found.extend((old != new).then_some(Difference { path, old: *old, new: *new }));
            }
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    fn node(
        &mut self,
        pair: Pair,
        depth: usize,
        known: &mut HashMap<Pair, Rc<Node>>,
    ) -> Result<Option<Rc<Node>>> {
        if pair[0] == pair[1] || known.contains_key(&pair) {
            return Ok(known.get(&pair).cloned());
        }
        if depth > DEPTH_LIMIT {
            return Err(too_deep());
        }
        let mut node = Node { new: pair[1], names: Vec::new(), size: Size::default() };
        for (name, items) in self.differing(pair)? {
            let is_tree = |item: &Item| item.kind == EntryKind::Tree;
            let trees = items.map(|it| it.filter(is_tree).map(|it| it.id));
            let beneath = self.node(trees, depth + 1, known)?;
            node.size.add(ONE, name.len())?;
            node.size
                .add(beneath.as_ref().map_or(Size::default(), |it| it.size), name.len() + 1)?;
            let leaves = items.map(|it| it.filter(|it| !is_tree(it)));
            node.names.push(Name { name, leaves, beneath });
        }
        Ok(Some(known.entry(pair).or_insert(Rc::new(node)).clone()))
    }

    fn differing(&mut self, pair: Pair) -> Result<Vec<Changed>> {
        let list = |id: Option<ObjectId>| id.map(|id| self.objects.listing(&id)).transpose();
        let (old, new) = (list(pair[0])?.unwrap_or_default(), list(pair[1])?.unwrap_or_default());
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        let mut changed = Vec::new();
        // Both are in the order of their names.
        while let Some(name) = [old.peek(), new.peek()].iter().flatten().map(|entry| entry.0).min()
        {
            let take = |side: &mut Peekable<_>| {
                side.next_if(|(other, _): &(&[u8], Item)| *other == name).map(|(_, item)| item)
            };
            let items = [take(&mut old), take(&mut new)];
            if items[0] != items[1] {
                self.read.add(ONE, name.len())?;
                changed.push((name.into(), items));
            }
        }
        Ok(changed)
    }
}

fn too_deep() -> Fault {
    refuse("it has a path that is too long or too deep")
}

/// What a tree has, in the order of the names.
#[derive(Default)]
pub struct Listing {
    /// The names, one after another.
    names: Vec<u8>,
    entries: Vec<(Range<usize>, Item)>,
}

impl Listing {
    pub fn parse(content: &[u8], hash: gix_hash::Kind) -> Result<Self> {
        let malformed = |why| refuse(format_args!("a tree in it is malformed: {why}"));
        let mut parsed = validate::entries(content, hash).map_err(malformed)?;
        // Git sorts a directory as if its name ended with a slash.
        parsed.sort_by_key(|entry| entry.filename);
        if parsed.windows(2).any(|pair| pair[0].filename == pair[1].filename) {
            return Err(malformed("a name occurs twice"));
        }
        let (mut names, mut entries) = (Vec::new(), Vec::with_capacity(parsed.len()));
        for entry in parsed {
            let item = Item { kind: entry.mode.kind(), id: entry.oid.into() };
            entries.push((names.len()..names.len() + entry.filename.len(), item));
            names.extend_from_slice(entry.filename);
        }
        Ok(Self { names, entries })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Item)> {
        self.entries.iter().map(|(name, item)| (&self.names[name.clone()], *item))
    }

    fn get(&self, name: &[u8]) -> Option<Item> {
        let found = self.entries.binary_search_by(|(other, _)| self.names[other.clone()].cmp(name));
        found.ok().map(|at| self.entries[at].1)
    }
}

/// Looks paths up in trees.
pub struct Finder<'a> {
    objects: &'a Objects<'a>,
}

impl<'a> Finder<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects }
    }

    pub fn objects(&self) -> &'a Objects<'a> {
        self.objects
    }

    pub fn find(&self, tree: &oid, path: &RelPath) -> Result<Option<Item>> {
        let mut item = Item { kind: EntryKind::Tree, id: tree.into() };
        for name in path.names() {
            if item.kind != EntryKind::Tree {
                return Ok(None);
            }
            let Some(next) = self.objects.listing(&item.id)?.get(name) else { return Ok(None) };
            item = next;
        }
        Ok(Some(item))
    }

    /// As [`Self::find`], but a directory counts as nothing.
    pub fn leaf(&self, tree: &oid, path: &RelPath) -> Result<Option<Item>> {
        Ok(self.find(tree, path)?.filter(|it| it.kind != EntryKind::Tree))
    }
}
