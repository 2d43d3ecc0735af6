//! The paths at which two trees differ, at a cost that follows the difference.

use std::collections::BTreeMap;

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

pub struct Differ<'a> {
    objects: &'a Objects<'a>,
    /// The new side's trees that were looked into.
    pub trees: Vec<ObjectId>,
    /// Over all comparisons: a few small trees that name each other can stand for billions of paths.
    visited: usize,
    name_bytes: usize,
}

impl<'a> Differ<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects, trees: Vec::new(), visited: 0, name_bytes: 0 }
    }

    pub fn compare(
        &mut self,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        let mut todo = vec![(RelPath::root(), old, new)];
        while let Some((dir, old, new)) = todo.pop() {
            if old == new {
                continue;
            }
            if dir.depth() > DEPTH_LIMIT || dir.as_bytes().len() > libc::PATH_MAX as usize {
                return Err(refuse("it has a path that is too long or too deep"));
            }
            self.trees.extend(new);
            let read =
                |id: Option<ObjectId>| id.map(|id| self.objects.read(&id, Kind::Tree)).transpose();
            let contents = [read(old)?.unwrap_or_default(), read(new)?.unwrap_or_default()];
            let mut names: BTreeMap<&[u8], [Option<Item>; 2]> = BTreeMap::new();
            for (side, content) in contents.iter().enumerate() {
                for (name, item) in entries(content, self.objects.hash)? {
                    if names.entry(name).or_default()[side].replace(item).is_some() {
                        return Err(malformed("a name occurs twice"));
                    }
                }
            }
            for (name, items) in names.into_iter().filter(|(_, [old, new])| old != new) {
                self.visited += 1;
                if self.visited > CHANGE_LIMIT {
                    return Err(refuse(format_args!("it changes more than {CHANGE_LIMIT} paths")));
                }
                let path = dir.join(name)?;
                self.name_bytes += path.as_bytes().len();
                if self.name_bytes > NAME_LIMIT {
                    let limit = NAME_LIMIT >> 20;
                    return Err(refuse(format_args!("its paths have more than {limit} MiB")));
                }
                let is_tree = |item: &Item| item.kind == EntryKind::Tree;
                let [old, new] = items.map(|it| it.filter(is_tree).map(|it| it.id));
                todo.push((path.clone(), old, new));
                let [old, new] = items.map(|it| it.filter(|it| !is_tree(it)));
                found.extend((old != new).then_some(Difference { path, old, new }));
            }
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }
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
    read: std::cell::RefCell<std::collections::HashMap<ObjectId, BTreeMap<Vec<u8>, Item>>>,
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
