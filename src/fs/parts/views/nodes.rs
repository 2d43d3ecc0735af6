//! The inodes that one view's kernel knows.
//!
//! A node lives from its first lookup until the kernel forgets it. It has names, not a descriptor:
//! only an open node needs one. Its backing changes when its file crosses the gate, and its id never
//! does, so open files follow.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use rustix::io::Errno;

use super::open::Open;
use crate::content::ReadFile;
use crate::holding::Backing;
use crate::path::RelPath;
use crate::tree::{Stamp, Stat};
use crate::version::Kind;

pub type NodeId = u64;
pub const ROOT: NodeId = 1;

/// Ids for nodes whose inode number is in use as another node's id.
const SPARE_IDS: NodeId = 1 << 62;

/// One entry of a directory's listing.
#[derive(Debug, Clone)]
pub struct Listed {
    /// The position after this entry.
    pub cookie: u64,
    pub name: Vec<u8>,
    pub kind: Kind,
    pub ino: u64,
}

/// What one kernel believes of one inode.
pub struct Node {
    pub backing: Backing,
    pub paths: Vec<RelPath>,
    lookups: u64,
    /// The attributes that the backing had when we last looked.
    pub last: Stat,
    /// `last` is the result of this view's own write, so the watcher's echo of it is no news.
    pub own: bool,
    /// The version of the content that the kernel's pages have.
    pub cached: Option<Stamp>,
    /// The inode number of the file that this is a copy of.
    pub borrowed_ino: Option<u64>,
    /// Times that only the view shows, because the real file is gated or has a held child.
    pub times: Option<Box<Times>>,
    /// Changes to it are heard of: the kernel may cache it for long.
    pub lasting: bool,
    /// A directory whose entries' changes are heard of.
    pub watched: bool,
    /// In the IDE view, the kernel may have unapproved bytes in this inode's pages, so no reader
    /// may use them.
    pub withheld: bool,
    /// The text that it has in place of its backing's.
    pub stand_in: Option<Arc<[u8]>>,
    /// It has the name of a dotenv file, so the next lookup may have to give another node.
    pub fleeting: bool,
    /// The kernel has listed it since it was last told to forget the listing.
    pub listed: bool,
    /// Without opens: how often another process has written to it since it was last quiet.
    pub turns: u8,
    pub listing: Option<Arc<[Listed]>>,
    pub open: Option<Box<Open>>,
}

#[derive(Clone, Copy)]
pub struct Times {
    pub atime: SystemTime,
    pub mtime: SystemTime,
    pub ctime: SystemTime,
}

impl Node {
    fn new(backing: Backing, last: Stat) -> Self {
        Self {
            backing,
            paths: Vec::with_capacity(1),
            lookups: 0,
            last,
            own: false,
            cached: None,
            borrowed_ino: None,
            times: None,
            lasting: false,
            watched: false,
            withheld: false,
            stand_in: None,
            fleeting: false,
            listed: false,
            turns: 0,
            listing: None,
            open: None,
        }
    }

    /// Whether the kernel has forgotten it. It lives on while a handle is open on it.
    pub fn is_forgotten(&self) -> bool {
        self.lookups == 0
    }

    pub fn has_writers(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.has_writers())
    }

    /// While it has any, a smaller size would make the kernel drop what they have stored in a mapping.
    pub fn has_page_writers(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.has_page_writers())
    }

    /// The file that its writers write to. In the IDE view that may not be the one that it reads.
    pub fn written_file(&self) -> Option<Backing> {
        Some(self.open.as_ref()?.lease.as_ref()?.backing)
    }
}

pub struct Nodes {
    by_id: HashMap<NodeId, Box<Node>>,
    by_path: BTreeMap<RelPath, NodeId>,
    /// Nodes that another name of the same file may share.
    by_backing: HashMap<Backing, NodeId>,
    next_spare: NodeId,
    /// Descriptors of closed files, for their next open. One goes with its node's name.
    kept: HashMap<NodeId, ReadFile>,
}

impl Nodes {
    pub fn new(root: Stat) -> Self {
        let by_id = HashMap::from_iter([(ROOT, Box::new(Node::new(Backing::Dir, root)))]);
        let mut nodes = Self {
            by_id,
            by_path: BTreeMap::new(),
            by_backing: HashMap::default(),
            next_spare: SPARE_IDS,
            kept: HashMap::default(),
        };
        nodes.bind(ROOT, &RelPath::root());
        nodes
    }

    pub fn get(&self, id: NodeId) -> io::Result<&Node> {
        self.by_id.get(&id).map(|node| &**node).ok_or(Errno::STALE.into())
    }

    pub fn get_mut(&mut self, id: NodeId) -> io::Result<&mut Node> {
        self.by_id.get_mut(&id).map(|node| &mut **node).ok_or(Errno::STALE.into())
    }

    pub fn ids(&self) -> Vec<NodeId> {
        self.by_id.keys().copied().collect()
    }

    pub fn at(&self, path: &[u8]) -> Option<NodeId> {
        self.by_path.get(path).copied()
    }

    pub fn node_at(&self, path: &[u8]) -> Option<&Node> {
        self.get(self.at(path)?).ok()
    }

    pub fn has_directory(&self, path: &RelPath) -> bool {
        self.node_at(path.as_bytes()).is_some_and(|node| node.backing == Backing::Dir)
    }

    pub fn at_mut(&mut self, path: &[u8]) -> Option<&mut Node> {
        self.get_mut(self.at(path)?).ok()
    }

    pub fn sharing(&self, backing: Backing) -> Option<NodeId> {
        self.by_backing.get(&backing).copied()
    }

    /// The known paths strictly beneath `dir`, each directory before its contents.
    pub fn beneath(&self, dir: &RelPath) -> Vec<RelPath> {
        self.by_path
            .range::<[u8], _>(dir.beneath().bounds())
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// A node with no name. FUSE replies have one field for the id and the inode number, so the id
    /// is that number whenever it is free.
    pub fn add(&mut self, backing: Backing, stat: Stat) -> NodeId {
        let mut id = stat.id.ino;
        while id <= ROOT || self.by_id.contains_key(&id) {
            self.next_spare += 1;
            id = self.next_spare;
        }
        self.by_id.insert(id, Box::new(Node::new(backing, stat)));
        id
    }

    /// Counts a reply that hands the node to the kernel.
    pub fn remember(&mut self, id: NodeId) -> io::Result<()> {
        self.get_mut(id).map(|node| node.lookups += 1)
    }

    pub fn share(&mut self, id: NodeId) {
        if let Some(node) = self.by_id.get(&id) {
            self.by_backing.insert(node.backing, id);
        }
    }

    pub fn unshare(&mut self, id: NodeId) {
        if let Some(node) = self.by_id.get(&id)
            && self.by_backing.get(&node.backing) == Some(&id)
        {
            self.by_backing.remove(&node.backing);
        }
    }

    pub fn bind(&mut self, id: NodeId, path: &RelPath) {
        if self.at(path.as_bytes()) != Some(id) {
            self.unbind(path);
            if let Some(node) = self.by_id.get_mut(&id) {
                node.paths.push(path.clone());
                self.by_path.insert(path.clone(), id);
            }
        }
    }

    pub fn unbind(&mut self, path: &RelPath) -> Option<NodeId> {
        let id = self.by_path.remove(path)?;
        self.kept.remove(&id);
        self.by_id.get_mut(&id)?.paths.retain(|known| known != path);
        Some(id)
    }

    /// Takes the names at and beneath `top` away from their nodes.
    pub fn unbind_tree(&mut self, top: &RelPath) -> Vec<(RelPath, NodeId)> {
        let paths = [top.clone()].into_iter().chain(self.beneath(top));
        paths.filter_map(|path| self.unbind(&path).map(|id| (path, id))).collect()
    }

    /// Follows the kernel's own removal of an entry.
    pub fn remove(&mut self, top: &RelPath) {
        for (_, id) in self.unbind_tree(top) {
            let unnamed = self.by_id.get_mut(&id).filter(|node| node.paths.is_empty());
            if let Some(open) = unnamed.and_then(|node| node.open.as_mut()) {
                open.removed = true;
            }
        }
    }

    /// Follows the kernel's own rename of its entries.
    pub fn rename(&mut self, from: &RelPath, to: &RelPath) {
        self.remove(to);
        self.exchange(from, to);
    }

    pub fn exchange(&mut self, from: &RelPath, to: &RelPath) {
        let (going, coming) = (self.unbind_tree(from), self.unbind_tree(to));
        for (names, from, to) in [(going, from, to), (coming, to, from)] {
            for (path, id) in names {
                self.bind(id, &path.rebase(from, to).expect("it was beneath"));
            }
        }
    }

    /// Returns whether the node has gone.
    pub(super) fn forget(&mut self, id: NodeId, count: u64) -> bool {
        let Some(node) = self.by_id.get_mut(&id) else { return false };
        node.lookups = node.lookups.saturating_sub(count);
        // RELEASE is asynchronous, and FORGET can overtake it.
        if id == ROOT || node.lookups > 0 || node.open.is_some() {
            return false;
        }
        for path in std::mem::take(&mut node.paths) {
            self.by_path.remove(&path);
        }
        self.unshare(id);
        self.by_id.remove(&id);
        self.kept.remove(&id);
        true
    }

    /// Keeps the descriptor of a closed file for the node's next open.
    pub fn keep(&mut self, id: NodeId, file: ReadFile) {
        self.kept.insert(id, file);
    }

    pub fn take_kept(&mut self, id: NodeId) -> Option<ReadFile> {
        self.kept.remove(&id)
    }

    pub fn kept_count(&self) -> usize {
        self.kept.len()
    }

    pub fn close_kept(&mut self) {
        self.kept.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    #[test]
    fn nodes_follow_a_rename_and_go_with_their_last_lookup() {
        let stat = Stat::of(&tempfile::tempfile().unwrap()).unwrap();
        let mut nodes = Nodes::new(stat);
        let [dir, file, replaced] = ["a", "a/file", "b"].map(|name| {
            let id = nodes.add(Backing::Dir, stat);
            nodes.bind(id, &path(name));
            nodes.remember(id).unwrap();
            id
        });
        assert_eq!(dir, stat.id.ino, "the first gets the inode number as its id");
        nodes.rename(&path("a"), &path("b"));
        assert_eq!(
            [&b"a"[..], b"b", b"b/file"].map(|name| nodes.at(name)),
            [None, Some(dir), Some(file)]
        );
        assert!(nodes.get(replaced).unwrap().paths.is_empty());
        nodes.remember(file).unwrap();
        assert!(!nodes.forget(file, 1) && nodes.forget(file, 1));
        assert!(nodes.at(b"b/file").is_none() && !nodes.forget(ROOT, 1));
    }
}
