//! Works out whether a change is news to a view's watchers.

use super::echoes::{Echo, Gone, Heard, State};
use super::view::View;
use crate::holding::{Found, Overlay};
use crate::path::RelPath;
use crate::version::Kind;

/// What the watcher saw happen to a name in the real tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchEvent {
    Written,
    Came,
    Went,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Host(WatchEvent),
    OtherView,
    /// A landing, a rejection or git's sync.
    Daemon,
}

/// The view has changed `path` itself, so its watchers have heard.
pub(super) fn note_own_change(view: &mut View, overlay: Overlay, path: &RelPath) {
    if !view.echoes.is_on() {
        return;
    }
    view.echoes.cancel(path);
    // What is remembered tells a later report of this same change from news. None comes where the
    // host has no file and nothing lands: in a private tree, or among a draft's git objects.
    let is_drafted_object =
        overlay.tree.is_draft() && path.as_bytes().starts_with(b".git/objects/");
    if is_drafted_object || !path.is_in_git() && overlay.is_in_own_tree(path) {
        return view.echoes.forget(path);
    }
    let state = overlay.shown(path).ok().flatten().map(State::of);
    view.echoes.remember(path, Heard { state, own: true });
}

/// Whether the view's own last change left `path` as it is, and that is no directory.
pub(super) fn is_as_left(view: &View, overlay: Overlay, path: &RelPath) -> bool {
    let Some(Heard { state, own: true }) = view.echoes.heard(path) else { return false };
    !view.nodes.has_directory(path)
        && overlay.shown(path).is_ok_and(|now| now.map(State::of) == state)
}

/// The root stands for everything.
pub(super) fn host_reported(view: &mut View, overlay: Overlay, path: &RelPath, event: WatchEvent) {
    let before = view.echoes.heard(path);
    echo(view, overlay, path, Cause::Host(event));
    if view.echoes.is_on() && event != WatchEvent::Written && view.nodes.has_directory(path) {
        match before {
            // This is the report of the view's own `mkdir` or rename. The next is not.
            Some(Heard { state, own: true }) => {
                view.echoes.remember(path, Heard { state, own: false })
            }
            _ => echo_beneath(view, overlay, path),
        }
    }
}

/// For a directory that may be another one under the same name, or whose reports were lost.
fn echo_beneath(view: &mut View, overlay: Overlay, top: &RelPath) {
    if !overlay.tree.is_dir(top) {
        return;
    }
    for path in [top.clone()].into_iter().chain(view.nodes.beneath(top)) {
        let now = overlay.shown(&path).ok().flatten();
        let Some(node) = view.nodes.node_at(path.as_bytes()) else { continue };
        match now {
            Some(now) if now.stat.stamp() == node.last.stamp() && path != *top => {}
            Some(now) if now.stat.is_dir() && top.is_root() => {
                queue(view, Echo::of_directory(path))
            }
            Some(now) if now.stat.is_dir() => {
                for entry in overlay.tree.list(&path).unwrap_or_default() {
                    let Ok(child) = path.join(entry.name) else { continue };
                    if view.nodes.at(child.as_bytes()).is_none() {
                        echo(view, overlay, &child, Cause::Host(WatchEvent::Came));
                    }
                }
            }
            _ => echo(view, overlay, &path, Cause::Host(WatchEvent::Written)),
        }
    }
}

/// Call it while the nodes still are as the kernel knows them.
pub(super) fn echo(view: &mut View, overlay: Overlay, path: &RelPath, cause: Cause) {
    let nodes = &view.nodes;
    // A watch keeps its inode, so nobody watches a directory that has no node.
    if !view.echoes.is_on() || path.is_root() || nodes.at(path.split().0).is_none() {
        return;
    }
    let Ok(found) = overlay.shown(path) else { return };
    let (now, heard) = (found.map(State::of), view.echoes.heard(path));
    let node = nodes.at(path.as_bytes()).and_then(|id| Some((id, nodes.get(id).ok()?)));
    let displaced = node.filter(|(_, node)| {
        now.is_none_or(|now| (now.backing, now.shape.kind) != (node.backing, node.last.shape.kind))
    });
    let is_real = found.as_ref().is_some_and(Found::is_real);
    let is_covered = || {
        overlay.entry(path).is_some()
            || path.ancestor_bytes().any(|dir| overlay.holding.hides(overlay.side, dir))
    };
    let is_being_written = node.is_some_and(|(_, node)| {
        node.own && now.is_some_and(|now| now.stamp == Some(node.last.stamp()))
    });
    let is_no_news = match (cause, heard) {
        _ if displaced.is_some() => now.is_some() && heard.is_some_and(|heard| heard.state == now),
        (Cause::Host(_), _) if is_being_written || !is_real && is_covered() => true,
        // A file with no name is being written.
        (Cause::Host(WatchEvent::Written), _) if now.is_none() => true,
        // Two writes can leave the same times.
        (Cause::Host(WatchEvent::Written), Some(Heard { own: false, .. })) => false,
        (_, Some(heard)) => heard.state == now,
        (Cause::Host(_), None) => false,
        // If the real tree has changed, the watcher will say how.
        (Cause::OtherView, None) => is_real || now.is_none() && !is_covered(),
        (Cause::Daemon, None) => now.is_none(),
    };
    if is_no_news {
        return;
    }
    let before = heard.and_then(|heard| heard.state);
    let was_there = match (cause, heard) {
        (_, Some(_)) => before.is_some(),
        (Cause::Host(event), None) => event != WatchEvent::Came,
        (_, None) => node.is_some() || now.is_none(),
    };
    let gone = match displaced {
        Some((id, node)) => {
            Some(Gone { kind: node.last.shape.kind, node: Some((id, node.backing)) })
        }
        None if was_there && now.is_none() => {
            Some(Gone { kind: before.map_or(Kind::File, |before| before.shape.kind), node: None })
        }
        None => None,
    };
    let is_another = before.zip(now).is_some_and(|(before, now)| before.backing != now.backing);
    let made = !was_there || gone.is_some() || is_another && node.is_none();
    view.echoes.remember(path, Heard { state: now, own: false });
    if gone.is_some() || now.is_some() {
        queue(view, Echo { path: path.clone(), gone, made, now: now.map(|now| now.shape) });
    }
}

pub(super) fn queue(view: &mut View, echo: Echo) {
    if view.echoes.add(echo) {
        view.notices.ring();
    }
}
