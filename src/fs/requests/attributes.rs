//! Changing a file's mode, owner, size and times.

use std::io;
use std::time::SystemTime;

use super::admit::forbid;
use super::lookup::getattr;
use super::replace::note_touched;
use super::request::Request;
use super::slow;
use super::target::{OldContent, Target};
use super::write::truncate;
use crate::fs::parts::{Access, Attr, Caller, NodeId, Parts, ROOT, Times, ViewId};
use crate::fs::steps::changes::changed;
use crate::fs::steps::{record, unasked};
use crate::gate::{Grounds, Mutation};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::{Alteration, Owner, Stat, When};
use crate::version::{Kind, Shape};

#[derive(Debug, Default, Clone, Copy)]
pub struct Changes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: When,
    pub mtime: When,
}

pub fn setattr(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    changes: Changes,
) -> io::Result<Attr> {
    request.wait_for_node(Access::Change, id)?;
    request.claim_if_large(id)?;
    let Changes { mode, uid, gid, size, atime, mtime } = changes;
    if let Some(size) = size {
        truncate(request, caller, id, size)?;
    }
    if uid.is_some() || gid.is_some() {
        chown(request, caller, id, uid, gid)?;
    }
    if let Some(mode) = mode {
        chmod(request, caller, id, mode & 0o7777)?;
    }
    let has_set_mtime = size.is_some() && mtime == When::Now;
    if atime != When::Unchanged || mtime != When::Unchanged && !has_set_mtime {
        set_times(request, caller, id, atime, mtime)?;
    }
    let attr = getattr(request, id)?;
    request.views[caller.view].nodes.get_mut(id)?.own = true;
    Ok(attr)
}

/// Records and makes a change that leaves the content alone. `describe` has the record's operation
/// and what it says of the change.
pub fn alter(
    request: &mut Request,
    caller: &Caller,
    target: &Target,
    change: Alteration,
    describe: Event,
) -> io::Result<()> {
    let alter_held = |request: &mut Request| {
        let (object, _open) = target.held(request, caller, OldContent::Kept)?;
        request.holding.alter(object, change)
    };
    let Event { op, mode, old_mode, detail, .. } = describe;
    let Some(event) = target.event(request, caller, op) else { return alter_held(request) };
    let (event, names) = (Event { mode, old_mode, detail, ..event }, &target.names());
    if target.is_real() {
        target.guard_secret(request, caller, OldContent::Kept)?;
        let grounds = request.grounds(target.rulings())?;
        let applied = record::real(request, &event, Mutation::Alter { names, change }, &grounds)?;
        target.follow_if_copied(request, caller.view, &applied)?;
    } else {
        record::intent(request, &event)?;
        let altered = alter_held(request);
        record::outcome(request, &event, altered)?;
    }
    note_touched(request, caller.view, &target.found().stat, &names[0]);
    changed(request, Some(caller.view), &names[0]);
    Ok(())
}

fn chmod(request: &mut Request, caller: &Caller, id: NodeId, mode: u32) -> io::Result<()> {
    let (view, target) = (caller.view, Target::rule(request, caller, id, Op::Chmod, Some(mode))?);
    let found = target.found();
    let (old, new) = (found.stat.shape, Shape { mode, ..found.stat.shape });
    if target.rulings().is_empty() && new.without_setid() != new {
        return Err(forbid(request, caller, Op::Chmod, id, "no file may be setuid or setgid"));
    }
    // Tools set the mode that a file has already all the time, and that must not copy it.
    let would_copy = found.own_object(request.side(view)).is_none() && !target.is(Verdict::Pass);
    if old == new && (would_copy || id == ROOT) {
        return Ok(());
    }
    if id == ROOT {
        return Err(forbid(request, caller, Op::Chmod, id, "the project keeps its own mode"));
    }
    slow::record_hash(request, found.backing())?;
    let describe =
        Event { op: Op::Chmod, mode: Some(mode), old_mode: Some(old.mode), ..Event::default() };
    alter(request, caller, &target, Alteration::Mode(mode), describe)?;
    for ruling in target.rulings() {
        if ruling.passes() {
            request.judge.names.note_mode(ruling.path(), new);
        }
        tidy_after_chmod(request, view, ruling.path(), &found.stat, new)?;
    }
    Ok(())
}

/// A file that was held for its mode alone lands when it loses that mode.
fn tidy_after_chmod(
    parts: &mut Parts,
    view: ViewId,
    path: &RelPath,
    before: &Stat,
    new: Shape,
) -> io::Result<()> {
    let was_held = before.shape.kind == Kind::File
        && before.nlink == 1
        && parts.rule(view, path, before.shape)?.is(Verdict::Hold);
    let passes_now = if was_held { parts.rule(view, path, new)?.pass() } else { None };
    let passes_now = Vec::from_iter(passes_now.map(Grounds::Passed));
    unasked::tidy_path(parts, view, path)?;
    if passes_now.is_empty() { Ok(()) } else { unasked::land(parts, view, path, &passes_now) }
}

fn chown(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    uid: Option<u32>,
    gid: Option<u32>,
) -> io::Result<()> {
    let target = Target::rule(request, caller, id, Op::Chown, None)?;
    let was = target.found().stat.owner;
    let owner = Owner { uid: uid.unwrap_or(was.uid), gid: gid.unwrap_or(was.gid) };
    let passes = target.is(Verdict::Pass) && id != ROOT;
    // An approval binds no owner, so a gated file of the real tree cannot get a new one.
    if target.found().is_real() && !passes && !target.is(Verdict::Private) {
        let why = "a gated file keeps its owner";
        return if owner == was {
            Ok(())
        } else {
            Err(forbid(request, caller, Op::Chown, id, why))
        };
    }
    let describe = Event {
        op: Op::Chown,
        detail: Some(format!("{}:{}", owner.uid, owner.gid)),
        ..Event::default()
    };
    alter(request, caller, &target, Alteration::Owner { uid, gid }, describe)
}

fn set_times(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    atime: When,
    mtime: When,
) -> io::Result<()> {
    let (view, target) = (caller.view, Target::rule(request, caller, id, Op::Utimes, None)?);
    let found = target.found();
    // `touch Makefile` is no change to decide on, so the view alone remembers it. Git touches the
    // packs that it uses, which must not copy them.
    let only_in_view = target.rulings().first().filter(|ruling| {
        found.own_object(request.side(view)).is_none()
            && (ruling.is(Verdict::Hold)
                || ruling.is_git_state()
                || found.stat.is_dir() && !ruling.passes())
    });
    let times = if let Some(ruling) = only_in_view {
        request.journal.append(&request.views[view].ruled_event(caller, Op::Utimes, ruling))?;
        let shown = getattr(request, id)?.stat;
        Some(Box::new(Times {
            atime: atime.or(shown.atime),
            mtime: mtime.or(shown.mtime),
            ctime: SystemTime::now(),
        }))
    } else {
        let describe = Event { op: Op::Utimes, ..Event::default() };
        alter(request, caller, &target, Alteration::Times { atime, mtime }, describe)?;
        None
    };
    request.views[view].nodes.get_mut(id)?.times = times;
    Ok(())
}
