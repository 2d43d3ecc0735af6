//! Rename and exchange. Every path under both ends gets a ruling before anything moves.

use std::collections::{HashMap, HashSet};
use std::io;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::base::Base;
use super::gate::{Ruling, removable};
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place, present};
use super::{Caller, Core, Notice, ViewId};
use crate::holding::{ObjectId, Update};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Builtin, Verdict};
use crate::version::{Kind, Side};

/// One file or directory that moves.
struct Item {
    found: Found,
    from: Ruling,
    to: Ruling,
}

impl Item {
    /// Whether the real tree's own rename can move it.
    fn is_plain(&self) -> bool {
        self.found.place == Place::Real && self.from.is(Verdict::Pass) && self.to.is(Verdict::Pass)
    }
}

impl Core {
    pub fn rename(
        &mut self,
        caller: &Caller,
        from: (NodeId, &[u8]),
        to: (NodeId, &[u8]),
        flags: RenameFlags,
    ) -> io::Result<()> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let (from, to) = (self.child(view, from.0, from.1)?, self.child(view, to.0, to.1)?);
        [&from, &to].into_iter().for_each(|path| self.follow_names_for(path));
        let exchange = flags == RenameFlags::EXCHANGE;
        let (source, target) = (present(self.resolve(side, &from)?)?, self.resolve(side, &to)?);
        if !(flags.is_empty() || exchange || flags == RenameFlags::NOREPLACE) {
            return Err(Errno::INVAL.into());
        }
        match target {
            Some(_) if flags == RenameFlags::NOREPLACE => return Err(Errno::EXIST.into()),
            _ if from == to => return Ok(()),
            _ if to.starts_with(&from) || exchange && from.starts_with(&to) => {
                return Err(Errno::INVAL.into());
            }
            Some(target) if !exchange => {
                self.check_removable(side, &to, target, source.stat.is_dir())?
            }
            None if exchange => return Err(Errno::NOENT.into()),
            _ => {}
        }
        self.seal_within(&from)?;
        self.seal_within(&to)?;

        let op = if exchange { Op::Exchange } else { Op::Rename };
        let mut items = self.survey(caller, &from, &to, source)?;
        if let Some(target) = target.filter(|_| exchange) {
            items.extend(self.survey(caller, &to, &from, target)?);
        }
        for ruling in items.iter().flat_map(|item| [&item.from, &item.to]) {
            self.admit(caller, op, ruling)?;
        }
        for item in &items {
            self.reveal(caller, &item.from.path, item.found)?;
            if item.to.is(Verdict::Pass) {
                let source = (&item.from.path, item.found);
                self.refuse_stand_in_name(caller, op, source, &item.to.path)?;
            }
        }
        self.keep_original(caller, op, &to)?;
        let plain = self.can_rename_plainly(side, &items, exchange)?;
        self.bind(&mut items, [&from, &to], exchange && !plain);

        let event = Event { from: Some(from.clone()), ..self.event(caller, op, &items[0].to) };
        let same_file =
            target.is_some_and(|it| it.place == Place::Real && it.stat.id == source.stat.id);
        let moved = if plain && (exchange || !same_file) {
            self.rename_plainly(caller, &items[0], event, flags).and_then(|()| {
                items.retain(|item| item.found.place != Place::Real);
                self.move_items(caller, &mut items, None)
            })
        } else if same_file && items[0].is_plain() {
            // The kernel took two links to one file for two files, and expects one name to go.
            self.vacate(caller, items[0].from.clone(), source, true)
        } else {
            self.move_items(caller, &mut items, Some(event))
        };
        if moved.is_ok() {
            self.views[view].nodes.rename(&from, &to, exchange);
        }
        let origin = moved.is_ok().then_some(view);
        let followed = moved.and_then(|()| self.follow_moved(caller, &items));
        self.changed(origin, &from);
        self.changed(origin, &to);
        // A merge can put another file in this one's place, so the move has to be complete.
        self.merge_at(&to);
        followed
    }

    /// Everything that moves with `from`, each directory before its contents.
    fn survey(
        &self,
        caller: &Caller,
        from: &RelPath,
        to: &RelPath,
        found: Found,
    ) -> io::Result<Vec<Item>> {
        let side = self.views[caller.view].side;
        let around = self.surroundings(Some((from, to)));
        let item = |path: &RelPath, found: Found| -> io::Result<Item> {
            let end = path.rebase(from, to).expect("it is beneath");
            let to = self.judge(caller.view, &end, removable(found.stat.shape), &around)?;
            Ok(Item { found, from: self.rule_leaving(caller, path, found)?, to })
        };
        let mut items = vec![item(from, found)?];
        if items[0].to.is(Verdict::Pass) && !self.tree.is_dir(&to.parent()) {
            items[0].to.hold(Builtin::HeldParent);
        }
        let mut next = 0;
        while let Some(Item { found, from: dir, to: end }) = items.get(next) {
            next += 1;
            if !found.stat.is_dir() {
                continue;
            }
            let (dir, end) = (dir.path.clone(), end.decision.clone());
            for entry in self.list(side, &dir)? {
                let path = dir.join(entry.name)?;
                let Some(found) = self.resolve(side, &path)? else { continue };
                let mut child = item(&path, found)?;
                if child.to.is(Verdict::Pass) && end.verdict != Verdict::Pass {
                    child.to.decision = end.clone();
                }
                items.push(child);
            }
        }
        Ok(items)
    }

    /// Whether one rename of the real tree moves all the real files, and only passing ones.
    fn can_rename_plainly(&self, side: Side, items: &[Item], exchange: bool) -> io::Result<bool> {
        let Item { from, to, .. } = &items[0];
        if exchange && !items.iter().all(Item::is_plain) || !items[0].is_plain() {
            return Ok(false);
        }
        for item in items.iter().filter(|item| !item.is_plain()) {
            let only_held = matches!(item.found.place, Place::Held(..))
                && self.real(side, &item.from.path)?.is_none();
            if !only_held || item.to.is(Verdict::Hold) {
                return Ok(false);
            }
        }
        // A deletion that is held hides a real file, which would move too.
        let hides = |top: &RelPath| {
            let mut layers =
                [Side::Agent, Side::Ide].into_iter().map(|side| self.holding.layer(side));
            layers.any(|layer| {
                layer.beneath(top).any(|(_, it)| it.is_gone() || it.terms.base.is_some())
            })
        };
        Ok(!hides(&from.path) && !hides(&to.path))
    }

    /// Makes one change of a move with something held at either end.
    fn bind(&mut self, items: &mut [Item], tops: [&RelPath; 2], always: bool) {
        let leaves_real = |item: &Item| self.tree.peek(&item.from.path).is_ok();
        let held = |item: &Item| {
            item.to.is(Verdict::Hold) || item.from.is(Verdict::Hold) && leaves_real(item)
        };
        let hides_held = tops.iter().any(|top| {
            let mut layers =
                [Side::Agent, Side::Ide].into_iter().map(|side| self.holding.layer(side));
            layers.any(|layer| {
                layer.beneath(top).any(|(_, it)| it.is_gone() && it.terms.base.is_some())
            })
        });
        let dirs = items.iter().any(|item| item.found.stat.is_dir());
        if !(items.iter().any(held) || dirs && (always || hides_held)) {
            return;
        }
        let inherited = items[0].to.group.or(items[0].from.group).filter(|it| it.binding == dirs);
        let group = inherited.unwrap_or_else(|| self.holding.new_group(dirs));
        for ruling in items.iter_mut().flat_map(|item| [&mut item.from, &mut item.to]) {
            if dirs && ruling.is(Verdict::Pass) {
                ruling.hold(Builtin::Moved);
            }
            if dirs && ruling.is(Verdict::Hold) && ruling.decision.tree.is_none() {
                ruling.decision.tree =
                    tops.into_iter().find(|top| ruling.path.starts_with(top)).cloned();
            }
            ruling.group = ruling.group.filter(|it| it.binding && !dirs).or(Some(group));
        }
    }

    fn rename_plainly(
        &mut self,
        caller: &Caller,
        item: &Item,
        mut event: Event,
        flags: RenameFlags,
    ) -> io::Result<()> {
        let (from, to) = item.from.permit().zip(item.to.permit()).ok_or(Errno::PERM)?;
        let (view, source) = (caller.view, &item.found.stat);
        let uncover = self.unhold(self.views[view].side, to.path());
        let flags = if uncover.is_empty() { flags } else { flags - RenameFlags::NOREPLACE };
        event.foreign = event.op == Op::Rename && !source.is_dir() && !self.is_own(view, source);
        if flags.is_empty() {
            self.replacing(view, &to, event, |core, _| core.tree.rename(&from, &to, flags))?;
        } else {
            self.recorded(&event, |core| core.tree.rename(&from, &to, flags))?;
        }
        self.note_touched(view, source, to.path());
        self.holding.commit(uncover)
    }

    /// Moves items one by one: all arrive before any leaves, so a failure loses nothing.
    /// `whole` is the record of the move, if it is still to be written.
    fn move_items(
        &mut self,
        caller: &Caller,
        items: &mut [Item],
        whole: Option<Event>,
    ) -> io::Result<()> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let exchange = whole.as_ref().is_some_and(|event| event.op == Op::Exchange);
        // In an exchange, what an arrival replaces is copied, and that copy gives the base.
        if !exchange {
            items.iter_mut().try_for_each(|item| self.read_base(view, &mut item.to))?;
        }
        // What crosses the gate keeps its object, or gets a copy, before anything is overwritten.
        let mut objects = Vec::new();
        let staged = items.iter().try_for_each(|item| {
            let is_real_file =
                item.found.place == Place::Real && item.found.stat.shape.kind == Kind::File;
            let needs_object =
                exchange || !item.to.is(Verdict::Pass) || is_real_file && !item.is_plain();
            objects.push(needs_object.then(|| self.object_for(side, item)).transpose()?);
            Ok(())
        });
        let moved = staged
            .and_then(|()| self.take_bases(view, items, &objects))
            .and_then(|()| self.arrive(caller, items, &objects, whole));
        for object in objects.into_iter().flatten() {
            self.holding.collect(object);
        }
        moved
    }

    /// A move removes the real versions that it has copied, and no later ones.
    fn take_bases(
        &mut self,
        view: ViewId,
        items: &mut [Item],
        objects: &[Option<ObjectId>],
    ) -> io::Result<()> {
        let mut bases = HashMap::new();
        for (Item { found, from, .. }, object) in items.iter_mut().zip(objects) {
            let (Place::Real, Some(copy)) = (found.place, *object) else { continue };
            // A passing file that the host has written meanwhile stays, in conflict.
            if from.is(Verdict::Pass)
                && self.tree.expect(&from.path, Some(&found.stat)).is_err()
                && self.tree.version(&from.path)? != Some(self.copied_version(copy, &found.stat)?)
            {
                from.hold(Builtin::Moved);
            }
            self.take_base_from(view, from, copy, &found.stat)?;
            if let Base::Seen(_) = from.base {
                bases.insert(from.path.clone(), from.base);
            }
        }
        // In an exchange, the same paths are also the places of arrival.
        for Item { to, .. } in items {
            to.base = bases.get(&to.path).copied().unwrap_or(to.base);
        }
        Ok(())
    }

    fn object_for(&mut self, side: Side, item: &Item) -> io::Result<ObjectId> {
        if let Some(object) = item.found.own_object(side) {
            return Ok(object);
        }
        let source = self.source(Some(&item.from.path), item.found)?;
        Ok(self.holding.create(source.blueprint())?.0)
    }

    fn arrive(
        &mut self,
        caller: &Caller,
        items: &[Item],
        objects: &[Option<ObjectId>],
        whole: Option<Event>,
    ) -> io::Result<()> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        // Open, so that they outlive a moment with no name.
        let exchange = whole.as_ref().is_some_and(|event| event.op == Op::Exchange);
        let pinned = objects.iter().flatten().filter(|_| exchange && items.len() == 2);
        let _pinned = pinned.map(|id| self.holding.file(*id)).collect::<io::Result<Vec<_>>>()?;

        if let Some(whole) = whole.filter(|_| !items[0].to.is(Verdict::Pass) || exchange) {
            let whole =
                objects[0].map_or(Ok(whole.clone()), |object| self.with_content(whole, object))?;
            self.recorded(&whole, |_| Ok(()))?;
        }
        let (mut updates, mut gone) = (Vec::new(), vec![false; items.len()]);
        for ((item, object), gone) in items.iter().zip(objects).zip(&mut gone) {
            let event = Event {
                from: Some(item.from.path.clone()),
                ..self.event(caller, Op::Rename, &item.to)
            };
            match *object {
                Some(object) if !item.to.is(Verdict::Pass) => {
                    updates.extend(self.held_arrival(caller, item, object)?);
                    if items.len() == 1 && self.moves_in_one_step(caller, item) {
                        let real_stays = self.real(side, &item.from.path)?.is_some();
                        updates.extend(self.leave(caller, &item.from, real_stays)?);
                        self.touch_parent(view, &item.from.path);
                        *gone = true;
                    }
                }
                Some(object) => {
                    let found = Found { place: Place::Held(object, side), ..item.found };
                    self.put_copy(caller, &item.to, event, None, found)?;
                }
                None if item.is_plain() && !item.found.stat.is_dir() => {
                    self.rename_plainly(caller, item, event, RenameFlags::empty())?;
                    *gone = true;
                }
                None => drop(self.put_copy(
                    caller,
                    &item.to,
                    event,
                    Some(&item.from.path),
                    item.found,
                )?),
            }
        }
        self.holding.commit(updates)?;
        // git's lock file must outlast the landing of the file that it guards.
        if let [item] = items
            && !self.is_merged(side, &item.to.path)
        {
            self.review(view, &item.to.path)?;
        }
        let ends: HashSet<_> = items.iter().map(|item| &item.to.path).collect();
        for (item, _) in
            items.iter().zip(gone).rev().filter(|(it, gone)| !gone && !ends.contains(&it.from.path))
        {
            self.vacate(caller, item.from.clone(), item.found, false)?;
        }
        if let Some(top) = items.first() {
            self.touch_parent(view, &top.to.path);
        }
        Ok(())
    }

    /// Whether a held file can lose its old name in the transaction that gives it the new one. A
    /// crash between two would leave both names on one file. An inspector may need the old name.
    fn moves_in_one_step(&self, caller: &Caller, Item { found, from, to }: &Item) -> bool {
        let view = &self.views[caller.view];
        found.own_object(view.side).is_some()
            && !found.stat.is_dir()
            && from.is(Verdict::Hold)
            && to.is(Verdict::Hold)
            && view.policy.inspect(&to.decision.rule).is_none()
    }

    fn held_arrival(
        &mut self,
        caller: &Caller,
        item: &Item,
        object: ObjectId,
    ) -> io::Result<Vec<Update>> {
        self.holding.bump_ctime(object)?;
        self.hold(caller, &item.to, Some(object))
    }

    /// The kernel has moved its inodes to the new names; they now follow their files.
    fn follow_moved(&mut self, caller: &Caller, items: &[Item]) -> io::Result<()> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        for item in items {
            let path = &item.to.path;
            let Some(id) = self.views[view].nodes.at(path.as_bytes()) else { continue };
            let Some(now) = self.resolve(side, path)? else { continue };
            let node = self.views[view].nodes.get(id)?;
            let other_names = matches!(node.backing, Backing::Held(old) if self.holding.object(old).is_ok_and(|it| !it.names.is_empty() && it.names.iter().any(|name| name.0 == side)));
            if node.backing == now.backing() && node.backing != Backing::Dir {
                let veiled = self.is_veiled(side, now.backing());
                self.views[view].nodes.get_mut(id)?.unreadable |= veiled;
            } else if node.paths.len() > 1 || other_names {
                // The inode stays with its other names, and this one is looked up afresh.
                self.views[view].nodes.unbind(path);
                if let Some(parent) = self.views[view].nodes.at(path.split().0) {
                    self.notify(view, Notice::Entry(parent, path.name().into()));
                }
            } else {
                let stays_real = now.place != Place::Real
                    && self
                        .tree
                        .stat(&item.from.path)?
                        .is_some_and(|it| it.id == item.found.stat.id);
                let ino =
                    node.borrowed_ino.or((stays_real && item.found.stat.nlink == 1)
                        .then_some(item.found.stat.id.ino));
                self.follow(view, id, now, None)?;
                self.views[view].nodes.get_mut(id)?.borrowed_ino =
                    ino.filter(|_| now.place != Place::Real);
                if now.stat.is_dir() {
                    self.watch(view, id);
                }
            }
            if side == Side::Ide && now.place != Place::Real {
                self.notify(view, Notice::Inode(id));
            }
        }
        Ok(())
    }
}
