//! Gets the file that a write to a node goes to, with the intent on the record and anybody else's
//! version saved. A descriptor carries no lasting right: each write is checked against where the
//! file is now.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::descriptors::{PER_REQUEST, reserve};
use super::replace::{must_save, replacing};
use super::request::Request;
use super::target::{OldContent, Target};
use super::{earlier_saves, slow};
use crate::content::{ContentChange, ReadFile};
use crate::fs::parts::{
    Caller, Locks, NodeId, Notice, Parts, Ruling, ViewId, Writable, WriteLease,
};
use crate::fs::steps::record;
use crate::gate::{Mutation, Right, Writer};
use crate::holding::{Backing, Found, Holding};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::store::Want;
use crate::tree::Stat;

/// How often a log or a large database is saved while it stays open. If the host writes it too, it
/// would otherwise be copied for each line or transaction.
const MOST_SAVES_OF_SHARED: usize = 8;
const LARGE_DATABASE: u64 = 1 << 20;
/// A larger file that the view wrote is not saved before an append, since it keeps what it had.
const SAVED_BEFORE_APPEND: u64 = 16 << 10;

/// The means to make one change to a file's content.
pub struct Destination {
    pub backing: Backing,
    pub path: Option<RelPath>,
    pub file: ReadFile,
    sink: Sink,
}

enum Sink {
    Real(Right),
    Held(Arc<File>),
}

impl Destination {
    /// `None` if the lease no longer holds.
    fn under(WriteLease { file, backing, path }: &WriteLease) -> Option<Self> {
        let sink = match file {
            Writable::Real(writer) => Sink::Real(writer.check()?),
            Writable::Held(file, lease) => lease.is_valid().then(|| Sink::Held(file.clone()))?,
        };
        Some(Self { backing: *backing, path: path.clone(), file: file.readable(), sink })
    }

    /// Returns the offset at which the data went, if the change is a write.
    pub fn change(self, change: &ContentChange) -> io::Result<Option<u64>> {
        match self.sink {
            Sink::Real(right) => right.change(change),
            Sink::Held(file) => change.apply(&file),
        }
    }
}

pub fn destination(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    change: &ContentChange,
) -> io::Result<Destination> {
    let view = caller.view;
    let before =
        request.views[view].nodes.get(id)?.open.as_ref().and_then(|open| open.lease.clone());
    match &before {
        Some(lease) => {
            if let Some(destination) = Destination::under(lease)
                && needs_no_record(request, caller, id, &destination, change)
            {
                return Ok(destination);
            }
        }
        None => reserve(request, PER_REQUEST)?,
    }
    let target = Target::rule(request, caller, id, Op::Open, None)?;
    let (file, stat) = if target.is_real() {
        let earlier = before.as_ref().and_then(|lease| lease.file.writer());
        open_real(request, caller, (id, &target), earlier, change)?
    } else {
        if let (None, Some(ruling)) = (&before, target.rulings().first()) {
            earlier_saves::before_write(request, caller, ruling.path(), change)?;
        }
        open_held(request, caller, &target, change)?
    };
    let record = target.event(request, caller, Op::Write);
    let lease = lease_to_writers(request, view, id, file, &stat, record)?;
    // The host may have moved the file in this very moment.
    Destination::under(&lease).ok_or(Errno::STALE.into())
}

/// Lets the node's writers write to `file`, which has the attributes `stat`. Its hash is owed from
/// now on, under `record`.
pub fn lease_to_writers(
    parts: &mut Parts,
    view: ViewId,
    id: NodeId,
    file: Writable,
    stat: &Stat,
    record: Option<Event>,
) -> io::Result<WriteLease> {
    let backing = Holding::object_of(stat.id).map_or(Backing::Real(stat.id), Backing::Held);
    let lease =
        WriteLease { file, backing, path: record.as_ref().and_then(|record| record.path.clone()) };
    if let Some(record) = record {
        parts.hashing.begin(view, (backing, lease.file.clone()), stat, record);
    }
    if let Some(open) = &mut parts.views[view].nodes.get_mut(id)?.open {
        open.lease = Some(lease.clone());
    }
    Ok(lease)
}

fn old_content(change: &ContentChange) -> OldContent {
    if let ContentChange::Resize(0) = change { OldContent::Dropped } else { OldContent::Kept }
}

fn open_held(
    request: &mut Request,
    caller: &Caller,
    target: &Target,
    change: &ContentChange,
) -> io::Result<(Writable, Stat)> {
    let found = target.found();
    save_held(request, found)?;
    let is_announced =
        !found.is_real() && request.hashing.is_written_by(found.backing(), caller.view);
    let intent = if is_announced { None } else { target.event(request, caller, Op::Open) };
    intent.iter().try_for_each(|intent| record::intent(request, intent))?;
    let held = target.held(request, caller, old_content(change));
    let (object, file) = match &intent {
        Some(intent) => record::outcome(request, intent, held),
        None => held,
    }?;
    Ok((Writable::Held(file, request.epoch.lease()), request.holding.stat(object)?))
}

/// Saves a held file that a savepoint has, before it is written in place.
fn save_held(request: &mut Request, found: Found) -> io::Result<()> {
    let Some(object) = found.own_object(request.side(request.view())) else { return Ok(()) };
    let want = request.holding.want(object);
    if must_save(request, want, &found.stat) {
        let (store, file) = (&request.shared().store, request.holding.files().open(object)?);
        request.limit.charge(found.stat.stored());
        request.slowly(found.stat.stored(), || store.put(&file))?;
    }
    request.holding.forget_want(object);
    Ok(())
}

fn open_real(
    request: &mut Request,
    caller: &Caller,
    (id, target): (NodeId, &Target),
    earlier: Option<&Writer>,
    change: &ContentChange,
) -> io::Result<(Writable, Stat)> {
    let (view, jail, Found { stat, .. }) = (caller.view, caller.process.jail, target.found());
    target.guard_secret(request, caller, old_content(change))?;
    if goes_on_writing(request, caller, id, &stat, change) {
        let passes: Vec<_> = target.rulings().iter().filter_map(Ruling::pass).collect();
        let announced =
            request.hashing.get(Backing::Real(stat.id)).and_then(|written| written.file().writer());
        if let Some(writer) = announced.and_then(|writer| writer.renew(&passes)) {
            return Ok((Writable::Real(writer), stat));
        }
    }
    if !request.views[view].written.is_own_of(&stat, jail) {
        take_over(request, view, id, &stat);
    }
    slow::record_hash(request, Backing::Real(stat.id))?;
    let Backing::Real(file) = request.views[view].nodes.get(id)?.backing else {
        return Err(Errno::STALE.into());
    };
    let (names, rulings) = (&target.names(), Vec::from_iter(target.rulings()));
    let mut intent = target.event(request, caller, Op::Open).expect("it has a name");
    let mut want = request.views[view].written.want(&stat, jail);
    if want != Want::No && stat.size > SAVED_BEFORE_APPEND && change.only_appends(stat.size) {
        intent.extends = request.views[view].written.version(&stat);
    }
    if intent.extends.is_none() && must_save(request, want, &stat) {
        want = Want::No;
    }
    let (applied, saved) =
        replacing(request, &rulings, intent, |_| Mutation::Open { names, id: file, earlier })?;
    target.follow_if_copied(request, view, &applied)?;
    let (_, now) = applied.stat()?;
    // Only the version that was saved may count as the view's own.
    let left = saved.filter(|saved| saved.id == now.id).unwrap_or(now);
    request.views[view].written.begin(&left, jail, want);
    Ok((Writable::Real(applied.writer.ok_or(Errno::STALE)?), now))
}

/// Whether a write under a lease that still holds needs no new record and no save.
fn needs_no_record(
    parts: &mut Parts,
    caller: &Caller,
    id: NodeId,
    to: &Destination,
    change: &ContentChange,
) -> bool {
    match &to.sink {
        Sink::Real(right) => goes_on_writing(parts, caller, id, &right.stat(), change),
        Sink::Held(_) => to.path.is_none() || parts.hashing.is_owed(to.backing),
    }
}

/// Whether the view has announced its writing of a real file, and nothing in that needs saving.
fn goes_on_writing(
    parts: &mut Parts,
    caller: &Caller,
    id: NodeId,
    stat: &Stat,
    change: &ContentChange,
) -> bool {
    let (view, jail, backing) = (caller.view, caller.process.jail, Backing::Real(stat.id));
    if !parts.hashing.is_written_by(backing, view) {
        return false;
    }
    let (written, only_appends) = (&parts.views[view].written, change.only_appends(stat.size));
    if written.is_own_of(stat, jail) {
        let want = written.want(stat, jail);
        return only_appends || !must_save(parts, want, stat);
    }
    // Jails take turns at a log with a record for each turn, which needs no large copy.
    if written.is_own(stat) && only_appends {
        return false;
    }
    let open = parts.views[view].nodes.get(id).ok().and_then(|node| node.open.as_ref());
    let shares = open.is_some_and(|open| {
        open.takeovers >= MOST_SAVES_OF_SHARED && cooperates(change, &open.locks, stat.size)
    });
    if shares {
        parts.hashing.share(backing);
        drop_outdated_pages(parts, view, id, stat);
    }
    shares
}

/// Whether the change builds on what others wrote: an append destroys nothing, and a program that
/// takes locks has been shown their writes.
fn cooperates(change: &ContentChange, locks: &Locks, size: u64) -> bool {
    match change {
        ContentChange::Append(_) => true,
        ContentChange::Resize(0) => false,
        _ => locks.hands_over() && size > LARGE_DATABASE,
    }
}

/// The view is about to write to a real file that somebody else wrote last.
fn take_over(request: &mut Request, view: ViewId, id: NodeId, stat: &Stat) {
    if let Some(open) =
        request.views[view].nodes.get_mut(id).ok().and_then(|node| node.open.as_mut())
    {
        open.takeovers += 1;
    }
    drop_outdated_pages(request, view, id, stat);
}

/// Once the view has written too, the watcher's report of another's write would look like no news.
fn drop_outdated_pages(parts: &mut Parts, view: ViewId, id: NodeId, stat: &Stat) {
    let view = &mut parts.views[view];
    let Ok(node) = view.nodes.get_mut(id) else { return };
    if node.cached.unwrap_or(node.last.stamp()) != stat.stamp() {
        node.cached = None;
        view.notices.add(Notice::Inode(id));
    }
}
