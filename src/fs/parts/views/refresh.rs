//! Keeps one kernel's caches true when a path changes behind the view's back.

use super::echoes::Echo;
use super::echoing::{self, Cause, WatchEvent};
use super::nodes::{NodeId, ROOT};
use super::notices::Notice;
use super::view::View;
use crate::fs::parts::caller::ViewId;
use crate::fs::parts::judge::Extent;
use crate::fs::parts::watches::Watches;
use crate::holding::Overlay;
use crate::path::RelPath;
use crate::version::{Kind, Side};

pub struct Refresh<'a> {
    view: &'a mut View,
    overlay: Overlay<'a>,
    watches: &'a mut Watches,
}

/// Whether a file is known to have been written. That may have been too soon after the last write
/// for its times to differ.
#[derive(Clone, Copy, PartialEq)]
enum Rewritten {
    Certainly,
    Perhaps,
}

impl<'a> Refresh<'a> {
    pub fn new(view: &'a mut View, overlay: Overlay<'a>, watches: &'a mut Watches) -> Self {
        Self { view, overlay, watches }
    }

    /// Has changes in a directory reported from now on.
    pub fn watch(&mut self, id: NodeId) {
        let Ok(path) = self.view.dir_path(id) else { return };
        // It may have moved, or be another directory under the same name.
        self.view.notices.doubt_absence(id);
        let watched = self.watches.add_unread(&path);
        if let Ok(node) = self.view.nodes.get_mut(id) {
            node.watched = watched;
            node.lasting |= id == ROOT;
        }
    }

    /// Tells the view's watchers of the watcher's report. It comes before [`Self::real_changed`].
    pub fn host_reported(&mut self, path: &RelPath, event: WatchEvent) {
        echoing::host_reported(self.view, self.overlay, path, event);
    }

    /// The real tree may have changed at `path`.
    pub fn real_changed(&mut self, path: &RelPath, extent: Extent) {
        if extent == Extent::Name && !self.knows_name(path) {
            self.refresh_name(path);
        } else {
            self.refresh(path, Rewritten::Certainly);
        }
    }

    /// The view `origin`, or else the daemon, has changed `path`.
    pub fn changed(&mut self, origin: Option<ViewId>, path: &RelPath) {
        if origin == Some(self.view.id()) {
            if self.has_held_save(path) {
                self.view.reloads.note_save(path);
            }
            return echoing::note_own_change(self.view, self.overlay, path);
        }
        let cause = if origin.is_some() { Cause::OtherView } else { Cause::Daemon };
        echoing::echo(self.view, self.overlay, path, cause);
        self.refresh_name(path);
        // A held path can bring directories with it, or take them away.
        for dir in path.ancestors() {
            let is_known = self.view.nodes.at(dir.split().0).is_some()
                || self.view.nodes.at(dir.as_bytes()).is_some();
            if is_known && !self.overlay.tree.is_dir(&dir) {
                self.refresh_listing(&dir);
                self.refresh(&dir, Rewritten::Perhaps);
            }
        }
    }

    /// What `side` holds at `path` is about to be dropped. If the view's editor has saved that, or
    /// the start of it, this has the editor load the real file again.
    pub fn rejecting(&mut self, side: Side, path: &RelPath) {
        let is_own = side == self.view.side();
        if self.has_held_save(path) && !is_own {
            return;
        }
        let was_saved = self.view.reloads.take_save(path) || self.has_held_save(path);
        if !was_saved {
            return;
        }
        let Ok(Some(real)) = self.overlay.real(path) else { return };
        if real.shape.kind != Kind::File {
            return;
        }
        self.view.reloads.make_newer(&real);
        if let Some(id) = self.view.nodes.at(path.as_bytes())
            && let Ok(node) = self.view.nodes.get_mut(id)
        {
            node.times = None;
            self.view.notices.add(Notice::Inode(id));
        }
        if self.view.echoes.is_on() {
            let now = Some(real.shape);
            echoing::queue(self.view, Echo { path: path.clone(), gone: None, made: false, now });
        }
    }

    /// Whether the view has written something at `path` that it shows the real file in place of.
    fn has_held_save(&self, path: &RelPath) -> bool {
        !self.view.side().is_confined()
            && self.overlay.own_entry(path).is_some_and(|entry| entry.is_live_hold())
    }

    /// Whether the watcher's report is of the view's own work. The host may have come and gone in
    /// between, which only a listing could have kept.
    fn knows_name(&self, path: &RelPath) -> bool {
        self.view.nodes.node_at(path.split().0).is_some_and(|parent| !parent.listed)
            && echoing::is_as_left(self.view, self.overlay, path)
    }

    fn refresh_listing(&mut self, child: &RelPath) {
        let Some(id) = self.view.nodes.at(child.split().0) else { return };
        if let Ok(parent) = self.view.nodes.get_mut(id) {
            parent.listed = false;
        }
        self.view.notices.add(Notice::Inode(id));
    }

    fn refresh_name(&mut self, top: &RelPath) {
        self.refresh_listing(top);
        self.refresh(top, Rewritten::Certainly);
        // A directory may be another one under the same name, with no watch and other contents.
        for path in [top.clone()].into_iter().chain(self.view.nodes.beneath(top)) {
            if let Some(dir) = self.view.nodes.at(path.as_bytes())
                && self.view.nodes.has_directory(&path)
            {
                self.watch(dir);
                self.view.notices.add(Notice::Inode(dir));
            }
            self.refresh(&path, Rewritten::Perhaps);
        }
    }

    /// Compares a node with what is at its path.
    fn refresh(&mut self, path: &RelPath, written: Rewritten) {
        let View { nodes, notices, .. } = &mut *self.view;
        let Some(id) = nodes.at(path.as_bytes()) else { return };
        let (now, parent) = (self.overlay.shown(path).ok().flatten(), nodes.at(path.split().0));
        let Ok(node) = nodes.get_mut(id) else { return };
        let may_trust_times = node.own || written == Rewritten::Perhaps;
        match now.filter(|now| {
            (now.backing(), now.stat.shape.kind) == (node.backing, node.last.shape.kind)
        }) {
            Some(now) if now.stat.stamp() == node.last.stamp() && may_trust_times => return,
            Some(_) => node.cached = None,
            None if id == ROOT => {}
            None => {
                nodes.unbind_tree(path);
                if let Some(parent) = parent {
                    notices.add(Notice::Entry(parent, path.name().into()));
                }
            }
        }
        notices.add(Notice::Inode(id));
    }
}
