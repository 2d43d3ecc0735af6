//! Works out what a view's watchers have missed. The kernel raises inotify events only for what is
//! done through a view, so each change behind one becomes an [`Echo`] for the daemon to act out.

use std::io;
use std::time::Duration;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::nodes::{Backing, NodeId, ROOT};
use super::resolve::{Found, Place};
use super::{Attr, Core, ViewId};
use crate::path::RelPath;
use crate::tree::{FileId, Stamp, Stat};
use crate::version::{Kind, Shape};

/// Beyond this many waiting paths, an echo names only the directory.
const MOST_WAITING: usize = 16_384;
/// At least this many paths are remembered, which outlasts the watcher's reports of them.
const REMEMBERED: usize = 16_384;

/// What the watcher saw happen to a name in the real tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    Written,
    Came,
    Went,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Host(Hint),
    OtherView,
    /// A landing, a rejection or git's sync.
    Daemon,
}

/// The net change to one path.
#[derive(Debug, Clone)]
pub struct Echo {
    pub path: RelPath,
    pub gone: Option<Gone>,
    /// The name is new, or leads to another file.
    pub made: bool,
    pub now: Option<Shape>,
}

/// What a name used to lead to.
#[derive(Debug, Clone, Copy)]
pub struct Gone {
    pub kind: Kind,
    node: Option<(NodeId, Backing)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    backing: Backing,
    shape: Shape,
    /// A directory has none: its times follow its entries, which have echoes of their own.
    stamp: Option<Stamp>,
}

impl State {
    fn of(found: Found) -> Self {
        let stamp = (!found.stat.is_dir()).then(|| found.stat.stamp());
        Self { backing: found.backing(), shape: found.stat.shape, stamp }
    }
}

/// A path as the view's watchers last heard of it.
#[derive(Clone, Copy)]
struct Heard {
    state: Option<State>,
    /// The view did it itself.
    own: bool,
}

#[derive(Default)]
pub struct Echoes {
    on: bool,
    waiting: IndexMap<RelPath, Echo>,
    /// The last that were taken may not have been acted out yet.
    acting: bool,
    recent: HashMap<RelPath, Heard>,
    older: HashMap<RelPath, Heard>,
}

impl Echoes {
    pub fn are_done(&self) -> bool {
        !self.acting && self.waiting.is_empty()
    }

    fn heard(&self, path: &RelPath) -> Option<Heard> {
        self.recent.get(path).or_else(|| self.older.get(path)).copied()
    }

    fn remember(&mut self, path: &RelPath, state: Option<State>, own: bool) {
        if self.recent.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(path.clone(), Heard { state, own });
    }

    fn add(&mut self, mut echo: Echo) {
        if let Some(earlier) = self.waiting.get(&echo.path) {
            echo.gone = earlier.gone.or(echo.gone);
            echo.made |= earlier.made;
        } else if self.waiting.len() >= MOST_WAITING {
            let dir = touch(echo.path.parent());
            self.waiting.entry(dir.path.clone()).or_insert(dir);
            return;
        }
        self.waiting.insert(echo.path.clone(), echo);
    }
}

fn touch(dir: RelPath) -> Echo {
    Echo { path: dir, gone: None, made: false, now: Some(Shape::DIR) }
}

impl Core {
    pub fn start_echoes(&mut self, view: ViewId) {
        self.views[view].echoes.on = true;
    }

    /// The oldest echoes. The notices that are waiting must reach the kernel before them.
    pub fn take_echoes(&mut self, view: ViewId, most: usize) -> Vec<Echo> {
        let Some(view) = self.views.get_mut(view) else { return Vec::new() };
        let Echoes { waiting, acting, .. } = &mut view.echoes;
        *acting = !waiting.is_empty();
        waiting.drain(..most.min(waiting.len())).map(|(_, echo)| echo).collect()
    }

    /// As [`Core::host_changed`], and tells the views' watchers. The root stands for everything.
    pub fn host_reported(&mut self, path: &RelPath, hint: Hint) {
        self.tree.name_changes(path);
        for view in self.views.ids() {
            if !self.views[view].echoes.on {
                continue;
            }
            let before = self.views[view].echoes.heard(path);
            self.echo(view, path, Cause::Host(hint));
            if hint != Hint::Written && self.has_dir(view, path) {
                match before {
                    // This is the report of the view's own `mkdir` or rename. The next is not.
                    Some(Heard { state, own: true }) => {
                        self.views[view].echoes.remember(path, state, false);
                    }
                    _ => self.echo_beneath(view, path),
                }
            }
        }
        self.host_changed(path, hint != Hint::Written);
    }

    /// Call it while the nodes still are as the kernels know them.
    pub(super) fn echo_change(&mut self, origin: Option<ViewId>, path: &RelPath) {
        for view in self.views.ids() {
            match origin {
                _ if !self.views[view].echoes.on => {}
                Some(origin) if origin == view => {
                    let now = self.shown(self.views[view].side, path).ok().flatten();
                    let echoes = &mut self.views[view].echoes;
                    echoes.waiting.swap_remove(path);
                    echoes.remember(path, now.map(State::of), true);
                }
                Some(_) => self.echo(view, path, Cause::OtherView),
                None => self.echo(view, path, Cause::Daemon),
            }
        }
    }

    /// Whether the view's own last change left `path` as it is, and that is no directory.
    pub(super) fn is_as_left(&self, view: ViewId, path: &RelPath) -> bool {
        let own = self.views[view].echoes.heard(path).filter(|it| it.own);
        let now = || self.shown(self.views[view].side, path).map(|it| it.map(State::of));
        !self.has_dir(view, path) && own.is_some_and(|own| now().is_ok_and(|now| now == own.state))
    }

    fn has_dir(&self, view: ViewId, path: &RelPath) -> bool {
        let nodes = &self.views[view].nodes;
        let node = nodes.at(path.as_bytes()).and_then(|id| nodes.get(id).ok());
        node.is_some_and(|node| node.backing == Backing::Dir)
    }

    /// For a directory that may be another one under the same name, or whose reports were lost.
    fn echo_beneath(&mut self, view: ViewId, top: &RelPath) {
        let side = self.views[view].side;
        if !self.tree.is_dir(top) {
            return;
        }
        for path in [top.clone()].into_iter().chain(self.views[view].nodes.beneath(top)) {
            let now = self.shown(side, &path).ok().flatten();
            let Some(node) = self.views[view].nodes.at_mut(path.as_bytes()) else { continue };
            match now {
                Some(now) if now.stat.stamp() == node.last.stamp() && path != *top => {}
                Some(now) if now.stat.is_dir() && top.is_root() => {
                    self.queue_echo(view, touch(path))
                }
                Some(now) if now.stat.is_dir() => {
                    for entry in self.tree.list(&path).unwrap_or_default() {
                        let Ok(child) = path.join(entry.name) else { continue };
                        if self.views[view].nodes.at(child.as_bytes()).is_none() {
                            self.echo(view, &child, Cause::Host(Hint::Came));
                        }
                    }
                }
                _ => self.echo(view, &path, Cause::Host(Hint::Written)),
            }
        }
    }

    fn echo(&mut self, view: ViewId, path: &RelPath, cause: Cause) {
        let (side, nodes) = (self.views[view].side, &self.views[view].nodes);
        // A watch keeps its inode, so nobody watches a directory that has no node.
        if path.is_root() || nodes.at(path.split().0).is_none() {
            return;
        }
        let Ok(found) = self.shown(side, path) else { return };
        let (now, heard) = (found.map(State::of), self.views[view].echoes.heard(path));
        let node = nodes.at(path.as_bytes()).and_then(|id| Some((id, nodes.get(id).ok()?)));
        let displaced = node.filter(|(_, node)| {
            now.is_none_or(|now| {
                (now.backing, now.shape.kind) != (node.backing, node.last.shape.kind)
            })
        });
        let is_real = found.is_some_and(|it| it.place == Place::Real);
        let is_covered = || {
            self.holding.entry(side, path.as_bytes()).is_some()
                || path.ancestor_bytes().any(|dir| self.holding.hides(side, dir))
        };
        let being_written = node.is_some_and(|(_, node)| {
            node.own && now.is_some_and(|now| now.stamp == Some(node.last.stamp()))
        });
        let no_news = match (cause, heard) {
            _ if displaced.is_some() => now.is_some() && heard.is_some_and(|it| it.state == now),
            (Cause::Host(_), _) if being_written || !is_real && is_covered() => true,
            // A file with no name is being written.
            (Cause::Host(Hint::Written), _) if now.is_none() => true,
            // Two writes can leave the same times.
            (Cause::Host(Hint::Written), Some(Heard { own: false, .. })) => false,
            (_, Some(heard)) => heard.state == now,
            (Cause::Host(_), None) => false,
            // If the real tree has changed, the watcher will say how.
            (Cause::OtherView, None) => is_real || now.is_none() && !is_covered(),
            (Cause::Daemon, None) => now.is_none(),
        };
        if no_news {
            return;
        }
        let before = heard.and_then(|it| it.state);
        let was_there = match (cause, heard) {
            (_, Some(_)) => before.is_some(),
            (Cause::Host(hint), None) => hint != Hint::Came,
            (_, None) => node.is_some() || now.is_none(),
        };
        let gone = match displaced {
            Some((id, node)) => {
                Some(Gone { kind: node.last.shape.kind, node: Some((id, node.backing)) })
            }
            None => (was_there && now.is_none())
                .then(|| Gone { kind: before.map_or(Kind::File, |it| it.shape.kind), node: None }),
        };
        let is_another = before.zip(now).is_some_and(|(before, now)| before.backing != now.backing);
        let made = !was_there || gone.is_some() || is_another && node.is_none();
        self.views[view].echoes.remember(path, now, false);
        if gone.is_some() || now.is_some() {
            let now = now.map(|it| it.shape);
            self.queue_echo(view, Echo { path: path.clone(), gone, made, now });
        }
    }

    fn queue_echo(&mut self, view: ViewId, echo: Echo) {
        if self.views[view].echoes.waiting.is_empty() {
            self.host.notices_waiting(view);
        }
        self.views[view].echoes.add(echo);
    }

    /// Answers the lookup that comes before an echoed removal. The kernel marks what it removes as
    /// dead, so this is always a node with no name: the old one, which may be watched, or a new one.
    pub fn lookup_gone(&mut self, view: ViewId, gone: Gone) -> io::Result<Attr> {
        let nodes = &mut self.views[view].nodes;
        let old = gone.node.filter(|(id, backing)| {
            nodes.get(*id).is_ok_and(|it| {
                it.paths.is_empty() && (it.backing, it.last.shape.kind) == (*backing, gone.kind)
            })
        });
        let node = match old {
            Some((id, _)) => id,
            None => {
                let (id, shape) = (FileId::default(), Shape { kind: gone.kind, mode: 0 });
                let stat = Stat { id, shape, size: 0, ..nodes.get(ROOT)?.last };
                nodes.add(if stat.is_dir() { Backing::Dir } else { Backing::Real(id) }, stat)
            }
        };
        nodes.remember(node)?;
        Ok(Attr { node, stat: Stat { nlink: 1, ..nodes.get(node)?.last }, ttl: Duration::ZERO })
    }

    /// Whether an echo may call a name free. The kernel then drops its entry, which for a directory
    /// would detach the mounts in it and cut off whoever works there.
    pub fn may_seem_free(&self, view: ViewId, parent: NodeId, name: &[u8]) -> bool {
        self.child(view, parent, name).is_ok_and(|path| !self.has_dir(view, &path))
    }
}
