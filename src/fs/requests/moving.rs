//! Moves the paths of a rename, once each has its rulings.

use std::collections::{HashMap, HashSet};
use std::io;

use rustix::fs::RenameFlags;

use super::copy::{Source, put_copy, with_content};
use super::hold::{RealFile, copied_version, hold, leave, read_base, take_base_from, unhold};
use super::remove::{Recorded, vacate};
use super::replace::{note_touched, replacing};
use super::request::Request;
use super::slow;
use crate::fs::parts::{Base, Caller, NodeId, Notice, Parts, Ruling, ViewId};
use crate::fs::steps::changes::touch_parent;
use crate::fs::steps::follow::follow;
use crate::fs::steps::merge::is_merged;
use crate::fs::steps::record;
use crate::fs::steps::saves::has_other_saves;
use crate::fs::steps::unasked::tidy_path;
use crate::gate::Mutation;
use crate::holding::{Backing, Found, ObjectId, Place, Update};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Builtin, Verdict};
use crate::version::Kind;

/// The arrivals of a large move are committed so many at a time.
const ARRIVALS_AT_ONCE: usize = 512;

/// One file or directory that moves.
pub struct Item {
    pub found: Found,
    pub from: Ruling,
    pub to: Ruling,
    /// For [`crate::holding::Details::moved_from`].
    pub origin: Option<RelPath>,
}

impl Item {
    /// Whether the real tree's own rename can move it.
    pub fn is_plain(&self) -> bool {
        self.found.is_real() && self.from.passes() && self.to.passes()
    }
}

/// Moves the first item with one rename, which takes along the real ones among the others.
pub fn rename_plainly(
    request: &mut Request,
    items: &[Item],
    mut event: Event,
    flags: RenameFlags,
) -> io::Result<()> {
    let item = &items[0];
    let (view, source, from, to) =
        (request.view(), &item.found.stat, item.from.path(), item.to.path());
    let uncover = unhold(request, request.side(view), to);
    let flags = if uncover.is_empty() { flags } else { flags - RenameFlags::NOREPLACE };
    event.foreign =
        event.op == Op::Rename && !source.is_dir() && !request.views.has_left(view, source);
    let real = items.iter().filter(|item| item.found.is_real());
    let rulings = Vec::from_iter(real.flat_map(|item| [&item.to, &item.from]));
    if flags.is_empty() {
        replacing(request, &rulings, event, |_| Mutation::Rename { from, to, flags })?;
    } else {
        let grounds = request.grounds(rulings)?;
        record::real(request, &event, Mutation::Rename { from, to, flags }, &grounds)?;
    }
    note_touched(request, view, source, to);
    request.holding.commit(uncover)
}

/// Moves items one by one. All arrive before any leaves, so a failure loses nothing. `whole` is the
/// record of the move, if it is still to be written.
pub fn move_items(
    request: &mut Request,
    caller: &Caller,
    items: &mut [Item],
    whole: Option<Event>,
) -> io::Result<()> {
    let is_exchange = whole.as_ref().is_some_and(|event| event.op == Op::Exchange);
    let mut moving = Moving { caller, items, objects: Vec::new(), is_exchange };
    let moved = (moving.read_bases(request))
        .and_then(|()| moving.make_objects(request))
        .and_then(|()| moving.take_bases(request))
        .and_then(|()| moving.run(request, whole));
    for object in moving.objects.into_iter().flatten() {
        request.pause();
        request.holding.collect(object);
    }
    moved
}

struct Moving<'a> {
    caller: &'a Caller,
    items: &'a mut [Item],
    /// For each item that goes by way of the holding area, its object there.
    objects: Vec<Option<ObjectId>>,
    is_exchange: bool,
}

impl Moving<'_> {
    fn read_bases(&mut self, request: &mut Request) -> io::Result<()> {
        // In an exchange, what an arrival replaces is copied, and that copy gives the base.
        if self.is_exchange {
            return Ok(());
        }
        self.items.iter_mut().try_for_each(|item| {
            request.pause();
            read_base(request, &mut item.to)
        })
    }

    /// What crosses the gate keeps its object, or gets a copy, before anything is overwritten.
    fn make_objects(&mut self, request: &mut Request) -> io::Result<()> {
        let side = request.side(self.caller.view);
        for item in &*self.items {
            request.pause();
            let is_real_file = item.found.is_real() && item.found.stat.shape.kind == Kind::File;
            let needs_object =
                self.is_exchange || !item.to.passes() || is_real_file && !item.is_plain();
            self.objects.push(match item.found.own_object(side) {
                _ if !needs_object => None,
                Some(object) => Some(object),
                None => {
                    let source = Source::of(request, Some(item.from.path()), item.found)?;
                    Some(slow::create_object(request, source.blueprint())?.0)
                }
            });
        }
        Ok(())
    }

    /// A move removes the real versions that it has copied, and no later ones.
    fn take_bases(&mut self, request: &mut Request) -> io::Result<()> {
        let mut bases = HashMap::new();
        for (Item { found, from, .. }, object) in self.items.iter_mut().zip(&self.objects) {
            let (Place::Real, Some(copy)) = (found.place, *object) else { continue };
            request.pause();
            // A passing file that the host has written meanwhile stays, in conflict.
            if from.passes()
                && request.tree.expect(from.path(), Some(&found.stat)).is_err()
                && slow::real_version(request, from.path())?
                    != Some(copied_version(request, copy, &found.stat)?)
            {
                from.hold(Builtin::Moved);
            }
            take_base_from(request, from, copy, &found.stat)?;
            if let Base::Seen(base) = from.base() {
                bases.insert(from.path().clone(), base);
            }
        }
        // In an exchange, the same paths are also the places of arrival.
        for Item { to, .. } in &mut *self.items {
            bases.get(to.path()).into_iter().for_each(|base| to.set_base(*base));
        }
        Ok(())
    }

    fn run(&self, request: &mut Request, whole: Option<Event>) -> io::Result<()> {
        let (view, items) = (self.caller.view, &*self.items);
        let Some(top) = items.first() else { return Ok(()) };
        // Two files that change places are kept open, so that they outlive a moment with no name.
        let swapped = if self.is_exchange && items.len() == 2 { &self.objects[..] } else { &[] };
        let _open = swapped
            .iter()
            .flatten()
            .map(|id| request.holding.file(*id))
            .collect::<io::Result<Vec<_>>>()?;
        if let Some(mut whole) = whole
            && (!top.to.passes() || self.is_exchange)
        {
            if let Some(object) = self.objects[0] {
                whole = with_content(request, whole, object)?;
            }
            record::intent(request, &whole)?;
        }
        let (mut arrivals, mut staying) = (Vec::new(), Vec::new());
        for (item, object) in items.iter().zip(&self.objects) {
            request.pause();
            if self.arrive(request, item, *object, &mut arrivals)? == OldName::Stays {
                staying.push(item);
            }
        }
        // The two ends of an exchange share their paths, so it is one transaction whatever its size.
        let at_once = if self.is_exchange { usize::MAX } else { ARRIVALS_AT_ONCE };
        let mut arrivals = arrivals.into_iter().peekable();
        while arrivals.peek().is_some() {
            request.holding.commit(arrivals.by_ref().take(at_once).collect())?;
            request.pause();
        }
        // Git's lock file must outlast the landing of the file that it guards.
        let (side, path) = (request.side(view), top.to.path());
        if items.len() == 1
            && !is_merged(request, side, path)
            && !has_other_saves(request, side, path)
        {
            tidy_path(request, view, path)?;
        }
        let ends: HashSet<_> = items.iter().map(|item| item.to.path()).collect();
        for item in staying.into_iter().rev().filter(|item| !ends.contains(item.from.path())) {
            request.pause();
            vacate(request, self.caller, item.from.clone(), item.found, Recorded::WithMove)?;
        }
        touch_parent(request, view, top.to.path());
        Ok(())
    }

    /// Puts one item at its new path, or adds the updates that will to `arrivals`.
    fn arrive(
        &self,
        request: &mut Request,
        item: &Item,
        object: Option<ObjectId>,
        arrivals: &mut Vec<Update>,
    ) -> io::Result<OldName> {
        let (caller, side, from) = (self.caller, request.side(self.caller.view), item.from.path());
        let event = |parts: &Parts| Event {
            from: Some(from.clone()),
            ..parts.views[caller.view].ruled_event(caller, Op::Rename, &item.to)
        };
        match object {
            Some(object) if !item.to.passes() => {
                request.holding.bump_ctime(object)?;
                let mut updates = hold(request, caller, &item.to, Some(object))?;
                if let Some(Update::Set(_, _, entry)) = updates.first_mut() {
                    entry.details.moved_from = item.origin.clone();
                }
                arrivals.extend(updates);
                if self.items.len() == 1 && moves_in_one_step(request, caller.view, item) {
                    let real = if request.overlay(side).real(from)?.is_some() {
                        RealFile::Stays
                    } else {
                        RealFile::Gone
                    };
                    arrivals.extend(leave(request, caller, &item.from, real)?);
                    touch_parent(request, caller.view, from);
                    return Ok(OldName::Gone);
                }
            }
            Some(object) => {
                let found = Found { place: Place::Held(object, side), ..item.found };
                put_copy(request, caller, &item.to, event(request), (None, found))?;
            }
            None if item.is_plain() && !item.found.stat.is_dir() => {
                rename_plainly(
                    request,
                    std::slice::from_ref(item),
                    event(request),
                    RenameFlags::empty(),
                )?;
                return Ok(OldName::Gone);
            }
            None => {
                drop(put_copy(request, caller, &item.to, event(request), (Some(from), item.found))?)
            }
        }
        Ok(OldName::Stays)
    }
}

/// Whether an item still has its old name once it has arrived.
#[derive(PartialEq)]
enum OldName {
    Stays,
    Gone,
}

/// Whether a held file can lose its old name in the transaction that gives it the new one. A crash
/// between two would leave both names on one file. An inspector may need the old name.
fn moves_in_one_step(parts: &Parts, view: ViewId, Item { found, from, to, .. }: &Item) -> bool {
    found.own_object(parts.side(view)).is_some()
        && !found.stat.is_dir()
        && from.is(Verdict::Hold)
        && to.is(Verdict::Hold)
        && parts.views[view].policy().inspect(to.rule()).is_none()
}

/// The kernel has moved its inodes to the new names, and they now follow their files.
pub fn follow_moved(request: &mut Request, items: &[Item]) -> io::Result<()> {
    let view = request.view();
    for item in items {
        request.pause();
        if let Some(id) = request.views[view].nodes.at(item.to.path().as_bytes())
            && let Some(now) = request.overlay_of(view).resolve(item.to.path())?
        {
            follow_item(request, view, id, item, now)?;
        }
    }
    Ok(())
}

fn follow_item(
    parts: &mut Parts,
    view: ViewId,
    id: NodeId,
    item: &Item,
    now: Found,
) -> io::Result<()> {
    let (side, path, was) = (parts.side(view), item.to.path(), item.found.stat);
    let node = parts.views[view].nodes.get(id)?;
    let old_object = node.backing.object().and_then(|old| parts.holding.object(old).ok());
    let has_other_names = node.paths.len() > 1
        || old_object.is_some_and(|old| old.names.iter().any(|(writer, _)| *writer == side));
    if node.backing == now.backing() && node.backing != Backing::Dir {
        let is_withheld = !parts.overlay(side).reads_freely(now.backing());
        parts.views[view].nodes.get_mut(id)?.withheld |= is_withheld;
    } else if has_other_names {
        // The inode stays with its other names, and this one is looked up afresh.
        let view = &mut parts.views[view];
        view.nodes.unbind(path);
        if let Some(parent) = view.nodes.at(path.split().0) {
            view.notices.add(Notice::Entry(parent, path.name().into()));
        }
    } else {
        // A held copy may show the number of a real file for as long as no other file can get that.
        let is_number_taken = !now.is_real()
            && was.nlink == 1
            && parts.tree.stat(item.from.path())?.is_some_and(|real| real.id == was.id);
        let ino = node.borrowed_ino.or(is_number_taken.then_some(was.id.ino));
        follow(parts, view, id, now, None)?;
        parts.views[view].nodes.get_mut(id)?.borrowed_ino = if now.is_real() { None } else { ino };
        if now.stat.is_dir() {
            parts.refresh(view).watch(id);
        }
    }
    if !side.is_confined() && !now.is_real() {
        parts.views[view].notices.add(Notice::Inode(id));
    }
    Ok(())
}
