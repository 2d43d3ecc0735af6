//! Rename and exchange. Every path under both ends gets a ruling before anything moves.

use std::io;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::admit::admit;
use super::moving::{Item, follow_moved, move_items, rename_plainly};
use super::remove::{Recorded, check_removable, pin_if_large, removal_of, rule_leaving, vacate};
use super::request::Request;
use super::{earlier_saves, left_behind, old_names, secrets, slow, stand_ins, unopened};
use crate::fs::parts::{Access, Caller, ClaimKind, LARGE_FILE, NodeId, Parts, Ruling};
use crate::fs::steps::changes::changed;
use crate::fs::steps::git_marks;
use crate::fs::steps::merge::merge_at;
use crate::fs::steps::saves::has_other_saves;
use crate::fs::steps::unasked::finish_save;
use crate::holding::{Found, Overlay, Place, present};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Builtin, Verdict};

/// A move of more paths than this lets go of the lock now and then.
const MANY: usize = 100;

pub fn rename(
    request: &mut Request,
    caller: &Caller,
    from: (NodeId, &[u8]),
    to: (NodeId, &[u8]),
    flags: RenameFlags,
) -> io::Result<()> {
    let view = caller.view;
    let path = |parts: &Parts, (parent, name)| parts.views[view].child(parent, name);
    request.wait_for(Access::Change, |parts| {
        [from, to].into_iter().flat_map(|end| path(parts, end)).collect()
    })?;
    let (from, to) = (&path(request, from)?, &path(request, to)?);
    [from, to].into_iter().for_each(|path| request.follow_names_for(path));
    let overlay = request.overlay_of(view);
    let (source, target) = (present(overlay.resolve(from)?)?, overlay.resolve(to)?);
    if check(overlay, (from, source), (to, target), flags)? == Checked::NothingToDo {
        return Ok(());
    }
    let (is_exchange, replaced_size) =
        (flags == RenameFlags::EXCHANGE, target.map_or(0, |found| found.stat.stored()));
    let op = if is_exchange { Op::Exchange } else { Op::Rename };
    let mut survey =
        Survey { ends: [from, to], items: Vec::new(), staying: Vec::new(), bytes: replaced_size };
    survey.add(request, from, to, source)?;
    if let Some(target) = target.filter(|_| is_exchange) {
        survey.add(request, to, from, target)?;
    }
    let Survey { mut items, mut staying, .. } = survey;
    if is_exchange {
        // What cannot go along is then refused with the rest.
        items.append(&mut staying);
    } else {
        old_names::hold_with_new_name(&mut items);
    }
    [from, to].into_iter().try_for_each(|end| slow::record_hashes_within(request, end))?;
    git_marks::before_rename(request, caller, from, to)?;
    admit_all(request, caller, op, &items)?;
    stand_ins::keep_original(request, caller, op, to)?;
    earlier_saves::before_rename(request, caller, from, to)?;
    if !is_exchange {
        unopened::before_removal(request, view, to);
    }

    let is_plain = staying.is_empty() && can_rename_plainly(request, &items, op)?;
    if !staying.is_empty() || needs_binding(request, &items, [from, to], is_exchange && !is_plain) {
        bind(request, &mut items, [from, to]);
    }
    let event = Event {
        from: Some(from.clone()),
        ..request.views[view].ruled_event(caller, op, &items[0].to)
    };
    let is_same_file =
        target.is_some_and(|target| target.is_real() && target.stat.id == source.stat.id);
    let pinned = (
        target.and_then(|target| pin_if_large(request, to, target)),
        pin_if_large(request, from, source),
    );
    let moved = if is_plain && (is_exchange || !is_same_file) {
        rename_plainly(request, &items, event, flags).and_then(|()| {
            items.retain(|item| !item.found.is_real());
            move_items(request, caller, &mut items, None)
        })
    } else if is_same_file && items[0].is_plain() {
        // The kernel took two links to one file for two files, and expects one name to go.
        vacate(request, caller, items[0].from.clone(), source, Recorded::NotYet)
    } else {
        move_items(request, caller, &mut items, Some(event))
    };

    let origin = moved.is_ok().then_some(view);
    let followed = moved.and_then(|()| {
        let nodes = &mut request.views[view].nodes;
        if is_exchange {
            nodes.exchange(from, to)
        } else {
            nodes.rename(from, to)
        }
        follow_moved(request, &items)?;
        left_behind::hide(request, caller, &staying)
    });
    [from, to].into_iter().for_each(|end| changed(request, origin, end));
    if followed.is_ok() {
        old_names::settle(request, caller, &items);
    }
    // A merge can put another file in this one's place, so the move has to be complete.
    if has_other_saves(request, request.side(view), to) {
        finish_save(request, view, to);
    }
    merge_at(request, to);
    request.slowly(replaced_size + source.stat.stored(), || drop(pinned));
    followed
}

#[derive(PartialEq)]
enum Checked {
    Moves,
    NothingToDo,
}

/// Makes the checks that a rename makes on any file system.
fn check(
    overlay: Overlay,
    (from, source): (&RelPath, Found),
    (to, target): (&RelPath, Option<Found>),
    flags: RenameFlags,
) -> io::Result<Checked> {
    let is_exchange = flags == RenameFlags::EXCHANGE;
    if !(flags.is_empty() || is_exchange || flags == RenameFlags::NOREPLACE) {
        return Err(Errno::INVAL.into());
    }
    match target {
        Some(_) if flags == RenameFlags::NOREPLACE => Err(Errno::EXIST.into()),
        _ if from == to => return Ok(Checked::NothingToDo),
        _ if to.starts_with(from) || is_exchange && from.starts_with(to) => {
            Err(Errno::INVAL.into())
        }
        Some(target) if !is_exchange => {
            check_removable(overlay, to, target, removal_of(&source.stat))
        }
        None if is_exchange => Err(Errno::NOENT.into()),
        _ => Ok(()),
    }
    .map(|()| Checked::Moves)
}

/// Finds everything that moves, each directory before its contents. It changes nothing, but takes the claim once the move proves large.
struct Survey<'a> {
    ends: [&'a RelPath; 2],
    items: Vec<Item>,
    /// The tops of the private trees that cannot go along.
    staying: Vec<Item>,
    /// How much may have to be hashed, saved or copied.
    bytes: u64,
}

impl Survey<'_> {
    /// Adds `found`, which moves from `from` to `to`, with all that is in it.
    fn add(
        &mut self,
        request: &mut Request,
        from: &RelPath,
        to: &RelPath,
        found: Found,
    ) -> io::Result<()> {
        let (view, mut next) = (request.view(), self.items.len());
        let mut top = self.item(request, (from, to), from, found)?;
        if top.to.passes() && !request.tree.is_dir(&to.parent()) {
            top.to.hold(Builtin::HeldParent);
        }
        self.items.push(top);
        while let Some(dir) = self.items.get(next) {
            next += 1;
            if !dir.found.stat.is_dir() {
                continue;
            }
            let (path, on_arrival) = (dir.from.path().clone(), dir.to.decision().clone());
            for entry in request.overlay_of(view).list(&path)? {
                let path = path.join(entry.name)?;
                let Some(found) = request.overlay_of(view).resolve(&path)? else { continue };
                let mut child = self.item(request, (from, to), &path, found)?;
                child.to.follow(&on_arrival);
                if left_behind::stays(request, view, &self.items[0], &child) {
                    self.staying.push(child);
                } else {
                    self.items.push(child);
                }
            }
        }
        Ok(())
    }

    fn item(
        &mut self,
        request: &mut Request,
        (from, to): (&RelPath, &RelPath),
        path: &RelPath,
        found: Found,
    ) -> io::Result<Item> {
        self.bytes += found.stat.stored();
        if !request.has_claim() && (self.items.len() > MANY || self.bytes > LARGE_FILE) {
            request.claim(ClaimKind::Everything, self.ends.map(RelPath::clone).into())?;
        }
        request.pause();
        let (view, end) = (request.view(), path.rebase(from, to).expect("it is beneath"));
        let around = request.judge.surroundings(&request.holding).while_moving(from, to);
        let (policy, shape) = (request.views[view].policy(), found.stat.shape.without_setid());
        let to = Ruling::of(policy, request.overlay_of(view), &end, shape, &around)?;
        let mut item = Item { found, from: rule_leaving(request, path, found)?, to, origin: None };
        old_names::note_origin(request, view, &mut item)?;
        Ok(item)
    }
}

/// Refuses the move if any path may not be written, or it would give away a secret or a stand-in.
fn admit_all(request: &mut Request, caller: &Caller, op: Op, items: &[Item]) -> io::Result<()> {
    for ruling in items.iter().flat_map(|item| [&item.from, &item.to]) {
        request.pause();
        admit(request, caller, op, ruling)?;
    }
    for Item { found, from, to, .. } in items {
        request.pause();
        secrets::reveal(request, caller, from.path(), *found)?;
        if to.passes() {
            stand_ins::refuse_name(request, caller, op, (from.path(), *found), to.path())?;
        }
    }
    Ok(())
}

/// Whether one rename of the real tree moves all the real files, and only passing ones.
fn can_rename_plainly(request: &mut Request, items: &[Item], op: Op) -> io::Result<bool> {
    if !items[0].is_plain() || op == Op::Exchange && !items.iter().all(Item::is_plain) {
        return Ok(false);
    }
    for item in items.iter().filter(|item| !item.is_plain()) {
        request.pause();
        let is_only_held = matches!(item.found.place, Place::Held(..))
            && request.overlay_of(request.view()).real(item.from.path())?.is_none();
        if !is_only_held || item.to.is(Verdict::Hold) {
            return Ok(false);
        }
    }
    // An entry can hide a real file, which would move too.
    let mut entries = [&items[0].from, &items[0].to]
        .into_iter()
        .flat_map(|top| request.holding.entries_beneath(top.path()));
    Ok(!entries.any(|entry| entry.is_gone() || entry.details.base.is_some()))
}

/// Whether the move has something held at either end, and so must be one change in the queue.
fn needs_binding(
    parts: &Parts,
    items: &[Item],
    tops: [&RelPath; 2],
    is_gated_exchange: bool,
) -> bool {
    let is_held = |Item { from, to, .. }: &Item| {
        to.is(Verdict::Hold) || from.is(Verdict::Hold) && parts.tree.exists(from.path())
    };
    let hides_deletion = || {
        let mut entries = tops.into_iter().flat_map(|top| parts.holding.entries_beneath(top));
        entries.any(|entry| entry.is_gone() && entry.details.base.is_some())
    };
    items.iter().any(is_held) || has_directory(items) && (is_gated_exchange || hides_deletion())
}

fn has_directory(items: &[Item]) -> bool {
    items.iter().any(|item| item.found.stat.is_dir())
}

/// Puts both ends of the move in one group. A directory is held whole, with all that is in it.
fn bind(parts: &mut Parts, items: &mut [Item], tops: [&RelPath; 2]) {
    let is_directory = has_directory(items);
    let inherited =
        items[0].to.group().or(items[0].from.group()).filter(|group| group.binding == is_directory);
    let group = inherited.unwrap_or_else(|| parts.holding.new_group(is_directory));
    for ruling in items.iter_mut().flat_map(|item| [&mut item.from, &mut item.to]) {
        if is_directory && ruling.passes() {
            ruling.hold(Builtin::Moved);
        }
        if is_directory && ruling.is(Verdict::Hold) && ruling.decision().tree().is_none() {
            ruling.set_tree(tops.into_iter().find(|top| ruling.path().starts_with(top)).cloned());
        }
        // A file that moves within a moved directory stays part of that move.
        if is_directory || !ruling.group().is_some_and(|own| own.binding) {
            ruling.set_group(group);
        }
    }
}
