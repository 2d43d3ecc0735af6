//! Keeps the kernel's caches true when a path changes behind a view's back.

use std::time::SystemTime;

use super::nodes::{Backing, NodeId, ROOT, Times};
use super::{Core, ViewId};
use crate::path::RelPath;

/// Something that a view's kernel must forget.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Notice {
    /// A node's attributes, and its content or listing.
    Inode(NodeId),
    /// What a name in a directory leads to.
    Entry(NodeId, Vec<u8>),
}

impl Core {
    pub fn take_notices(&mut self, view: ViewId) -> Vec<Notice> {
        self.views.get_mut(view).map(|view| view.notices.drain().collect()).unwrap_or_default()
    }

    pub(super) fn notify(&mut self, view: ViewId, notice: Notice) {
        if let Notice::Inode(id) = notice {
            self.doubt_absence(view, id);
        }
        if self.views[view].notices.is_empty() {
            self.host.notices_waiting(view);
        }
        self.views[view].notices.insert(notice);
    }

    pub(super) fn watch(&mut self, view: ViewId, id: NodeId) {
        let Ok(path) = self.dir_path(view, id) else { return };
        // It may have moved, or be another directory under the same name.
        self.doubt_absence(view, id);
        // Where there is no real directory, the watch on the parent tells when one appears.
        let watched = !self.tree.is_dir(&path) || self.host.watch(&path);
        self.now_watched(&path, watched);
        if let Ok(node) = self.views[view].nodes.get_mut(id) {
            node.watched = watched;
            node.lasting |= id == ROOT;
        }
    }

    /// The watcher's report, which is only a hint. `renamed`: the name itself came or went.
    pub fn host_changed(&mut self, path: &RelPath, renamed: bool) {
        self.epoch += u64::from(renamed);
        self.tree.name_changes(path);
        for view in self.views.ids() {
            if renamed && !self.knows_name(view, path) {
                self.refresh_name(view, path);
            } else {
                self.refresh(view, path, true);
            }
        }
        self.names_may_differ(path, renamed);
        self.merge_at(path);
        self.git_host_changed(path);
    }

    /// Tells every view but `origin`, whose kernel knows, that `path` has changed.
    pub(super) fn changed(&mut self, origin: Option<ViewId>, path: &RelPath) {
        self.echo_change(origin, path);
        self.report_newly_held();
        for view in self.views.ids().into_iter().filter(|view| Some(*view) != origin) {
            self.refresh_name(view, path);
            // A held path can bring directories with it, or take them away.
            for dir in path.ancestors() {
                if !self.tree.is_dir(&dir) {
                    self.refresh_listing(view, &dir);
                    self.refresh(view, &dir, false);
                }
            }
        }
    }

    /// Whether the watcher's report is of the view's own work. The host may have come and gone in
    /// between, which only a listing could have kept.
    fn knows_name(&self, view: ViewId, path: &RelPath) -> bool {
        let nodes = &self.views[view].nodes;
        let parent = nodes.at(path.split().0).and_then(|id| nodes.get(id).ok());
        parent.is_some_and(|it| !it.listed) && self.is_as_left(view, path)
    }

    fn refresh_listing(&mut self, view: ViewId, child: &RelPath) {
        if let Some(parent) = self.views[view].nodes.at(child.split().0) {
            self.views[view].nodes.get_mut(parent).into_iter().for_each(|it| it.listed = false);
            self.notify(view, Notice::Inode(parent));
        }
    }

    fn refresh_name(&mut self, view: ViewId, path: &RelPath) {
        self.refresh_listing(view, path);
        self.refresh(view, path, true);
        // A directory may be another one under the same name, with no watch and other contents.
        for path in [path.clone()].into_iter().chain(self.views[view].nodes.beneath(path)) {
            let nodes = &self.views[view].nodes;
            let dir = nodes
                .at(path.as_bytes())
                .filter(|id| nodes.get(*id).is_ok_and(|it| it.backing == Backing::Dir));
            if let Some(dir) = dir {
                self.watch(view, dir);
                self.notify(view, Notice::Inode(dir));
            }
            self.refresh(view, &path, false);
        }
    }

    /// Compares a node with what is at its path. `touched`: a write is known to have happened,
    /// though perhaps too soon after the last for the times to differ.
    fn refresh(&mut self, view: ViewId, path: &RelPath, touched: bool) {
        let Some(id) = self.views[view].nodes.at(path.as_bytes()) else { return };
        let now = self.shown(self.views[view].side, path).ok().flatten();
        let nodes = &mut self.views[view].nodes;
        let parent = nodes.at(path.split().0);
        let Ok(node) = nodes.get_mut(id) else { return };
        match now.filter(|now| {
            now.backing() == node.backing && now.stat.shape.kind == node.last.shape.kind
        }) {
            Some(now) if now.stat.stamp() == node.last.stamp() && (node.own || !touched) => return,
            Some(_) => node.cached = None,
            None if id == ROOT => {}
            None => {
                nodes.unbind_tree(path);
                if let Some(parent) = parent {
                    self.notify(view, Notice::Entry(parent, path.name().into()));
                }
            }
        }
        self.notify(view, Notice::Inode(id));
    }

    /// A held entry came or went, so the view's directory has changed though the real one has not.
    pub(super) fn touch_parent(&mut self, view: ViewId, child: &RelPath) {
        let (side, parent) = (self.views[view].side, child.parent());
        let entry = self.holding.entry(side, parent.as_bytes());
        if let Some(object) = entry.and_then(|(_, it)| it.object) {
            let touched = self.holding.bump_mtime(object);
            touched.unwrap_or_else(|error| log::warn!("cannot touch {parent:?}: {error}"));
        } else if let Some(node) = self.views[view].nodes.at_mut(parent.as_bytes()) {
            let now = SystemTime::now();
            node.times = Some(Box::new(Times { atime: node.last.atime, mtime: now, ctime: now }));
        }
    }
}
