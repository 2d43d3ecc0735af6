//! The paths at which two trees differ, at a cost that follows the difference.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use gix_hash::{ObjectId, oid};
use gix_object::Kind;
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

    pub fn is_gitlink(self) -> bool {
        self.kind == EntryKind::Commit
    }
}

/// Neither side is a tree.
#[derive(Clone)]
pub struct Difference {
    pub path: RelPath,
    pub old: Option<Item>,
    pub new: Option<Item>,
}

/// An old tree and a new one.
type Pair = [Option<ObjectId>; 2];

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
    /// The new side's trees that were looked into, each before those that it names.
    pub trees: Vec<ObjectId>,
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
            self.trees.extend(node.new);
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

    fn differing(&mut self, pair: Pair) -> Result<BTreeMap<Vec<u8>, [Option<Item>; 2]>> {
        let [old, new] = pair.map(|it| it.map(|id| self.objects.read(&id, Kind::Tree)).transpose());
        let contents = [old?.unwrap_or_default(), new?.unwrap_or_default()];
        let mut names: BTreeMap<&[u8], [Option<Item>; 2]> = BTreeMap::new();
        for (side, content) in contents.iter().enumerate() {
            for (name, item) in entries(content, self.objects.hash)? {
                if names.entry(name).or_default()[side].replace(item).is_some() {
                    return Err(malformed("a name occurs twice"));
                }
            }
        }
        let changed = names.into_iter().filter(|(_, [old, new])| old != new);
        changed
            .map(|(name, items)| self.read.add(ONE, name.len()).map(|()| (name.into(), items)))
            .collect()
    }
}

fn too_deep() -> Fault {
    refuse("it has a path that is too long or too deep")
}

fn malformed(why: &str) -> Fault {
    refuse(format_args!("a tree in it is malformed: {why}"))
}

fn entries(content: &[u8], hash: gix_hash::Kind) -> Result<impl Iterator<Item = (&[u8], Item)>> {
    let entries = validate::entries(content, hash).map_err(malformed)?.into_iter();
    Ok(entries.map(|it| (&**it.filename, Item { kind: it.mode.kind(), id: it.oid.into() })))
}

/// Looks paths up in trees, and keeps the directories that it has read.
pub struct Finder<'a> {
    objects: &'a Objects<'a>,
    read: std::cell::RefCell<HashMap<ObjectId, BTreeMap<Vec<u8>, Item>>>,
}

impl<'a> Finder<'a> {
    const KEPT: usize = 256;

    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects, read: Default::default() }
    }

    pub fn find(&self, tree: &oid, path: &RelPath) -> Result<Option<Item>> {
        let mut read = self.read.borrow_mut();
        let mut item = Item { kind: EntryKind::Tree, id: tree.into() };
        for name in path.names() {
            if item.kind != EntryKind::Tree {
                return Ok(None);
            }
            if !read.contains_key(&item.id) {
                if read.len() == Self::KEPT {
                    read.clear();
                }
                let content = self.objects.read(&item.id, Kind::Tree)?;
                let names = entries(&content, self.objects.hash)?;
                read.insert(item.id, names.map(|(name, item)| (name.into(), item)).collect());
            }
            let Some(next) = read[&item.id].get(name) else { return Ok(None) };
            item = *next;
        }
        Ok(Some(item))
    }

    /// As [`Self::find`], but a directory counts as nothing.
    pub fn leaf(&self, tree: &oid, path: &RelPath) -> Result<Option<Item>> {
        Ok(self.find(tree, path)?.filter(|it| it.kind != EntryKind::Tree))
    }
}
