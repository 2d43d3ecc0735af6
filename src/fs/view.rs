//! What the core keeps for each mount.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Notice;
use super::echoes::Echoes;
use super::handles::Handle;
use super::nodes::Nodes;
use super::reads::Reads;
use super::secrets::Secrets;
use crate::path::RelPath;
use crate::policy::Policy;
use crate::tree::{FileId, Owner, Stamp, Stat};
use crate::version::Side;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ViewId(u32);

pub struct View {
    pub side: Side,
    pub policy: Arc<Policy>,
    pub run: u64,
    /// Whether it has changed anything at all.
    pub wrote: bool,
    /// The paths that it has changed in the real tree, each with its latest record.
    pub landed: HashMap<RelPath, u64>,
    pub secrets: Secrets,
    /// Who the user is to the programs in the view. A jail has another id for root.
    pub user_inside: Owner,
    pub reads: Reads,
    pub nodes: Nodes,
    pub handles: HashMap<u64, Handle>,
    pub next_handle: u64,
    pub notices: HashSet<Notice>,
    pub echoes: Echoes,
    /// Its kernel may remember that a name is missing.
    pub keeps_absence: bool,
    /// Real files as this run left them. What they had before is saved already.
    pub written: HashMap<FileId, Stamp>,
    /// Threads whose last open was sent back to look the name up again. The kernel retries once.
    pub sent_back: VecDeque<u32>,
}

impl View {
    pub fn new(side: Side, policy: Arc<Policy>, run: u64, root: Stat) -> Self {
        Self {
            side,
            policy,
            run,
            wrote: false,
            landed: HashMap::default(),
            secrets: Secrets::default(),
            user_inside: Owner::of_this_process(),
            reads: Reads::default(),
            nodes: Nodes::new(root),
            handles: HashMap::default(),
            next_handle: 1,
            notices: HashSet::default(),
            echoes: Echoes::default(),
            keeps_absence: false,
            written: HashMap::default(),
            sent_back: VecDeque::new(),
        }
    }
}

#[derive(Default)]
pub struct Views {
    all: BTreeMap<ViewId, View>,
    next: u32,
}

impl Views {
    pub fn add(&mut self, view: View) -> ViewId {
        self.next += 1;
        self.all.insert(ViewId(self.next), view);
        ViewId(self.next)
    }

    pub fn remove(&mut self, id: ViewId) -> View {
        self.all.remove(&id).expect("a view is removed once")
    }

    /// `None` if the view has ended. Only a request of the view itself may take it for granted.
    pub fn get(&self, id: ViewId) -> Option<&View> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: ViewId) -> Option<&mut View> {
        self.all.get_mut(&id)
    }

    pub fn of_run(&mut self, run: u64) -> Option<&mut View> {
        self.all.values_mut().find(|view| view.run == run)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut View> {
        self.all.values_mut()
    }

    pub fn ids(&self) -> Vec<ViewId> {
        self.all.keys().copied().collect()
    }
}

impl Index<ViewId> for Views {
    type Output = View;

    fn index(&self, id: ViewId) -> &View {
        &self.all[&id]
    }
}

impl IndexMut<ViewId> for Views {
    fn index_mut(&mut self, id: ViewId) -> &mut View {
        self.all.get_mut(&id).expect("a view outlives its requests")
    }
}
