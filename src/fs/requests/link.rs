//! Hard links. Two names share an inode only on one side of the gate. Across it, the new name is a copy.

use std::io;

use rustix::io::Errno;

use super::copy::{Source, copy_up, put_copy, with_content};
use super::create::rule_free_name;
use super::hold::{hold, unhold};
use super::lookup::enter;
use super::replace::note_touched;
use super::request::Request;
use super::{secrets, slow, stand_ins};
use crate::fs::parts::{Access, Attr, Caller, NodeId, Parts, Ruling, ViewId, style_sheets};
use crate::fs::steps::changes::{changed, touch_parent};
use crate::fs::steps::follow::follow;
use crate::fs::steps::record;
use crate::gate::Mutation;
use crate::holding::{Backing, Found, Place, present};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::inspect::style_sheet::is_style_sheet;
use crate::policy::{Inspector, Verdict};

pub fn link(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    parent: NodeId,
    name: &[u8],
) -> io::Result<Attr> {
    let view = caller.view;
    request.wait_for_node_and(Access::Change, id, |parts| {
        parts.views[view].child(parent, name).ok()
    })?;
    let path = request.views[view].child(parent, name)?;
    request.claim_if_large_with(id, Some(path.clone()))?;
    if !is_style_sheet(&path) || !loads_code(request, view, id, &path)? {
        return add_link(request, caller, id, &path);
    }
    let sheets = std::slice::from_ref(&path);
    request.judge.style_sheets.begin_gaining_code(sheets);
    let linked = add_link(request, caller, id, &path);
    request.judge.style_sheets.end_gaining_code(sheets);
    linked
}

/// Whether the node's content would load code under the name `sheet`.
fn loads_code(parts: &Parts, view: ViewId, id: NodeId, sheet: &RelPath) -> io::Result<bool> {
    Ok(match (parts.locate(view, id)?.0, parts.views[view].nodes.get(id)?.backing) {
        (Some(from), _) => style_sheets::has_code(&parts.tree, Some(&parts.holding), &from, sheet),
        (None, Backing::Held(held)) => {
            style_sheets::may_load(sheet, parts.holding.files().read(held, Inspector::LIMIT))
        }
        (None, _) => true,
    })
}

fn add_link(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    path: &RelPath,
) -> io::Result<Attr> {
    let (view, side) = (caller.view, request.side(caller.view));
    let (from, stat) = request.locate(view, id)?;
    // The IDE view shows the approved file's mode, but a copy gets the held one's.
    let shape = match &from {
        Some(from) => request
            .overlay(side)
            .resolve(from)?
            .map_or(stat, |found| found.stat)
            .shape
            .without_setid(),
        None => stat.shape,
    };
    let ruling = rule_free_name(request, caller, Op::Link, path, shape)?;
    let event =
        Event { from: from.clone(), ..request.views[view].ruled_event(caller, Op::Link, &ruling) };
    let backing = request.views[view].nodes.get(id)?.backing;
    slow::record_hash(request, backing)?;
    let mut source = match (&from, backing) {
        (Some(from), _) => present(request.overlay(side).resolve(from)?)?,
        (None, Backing::Held(object)) => Found { stat, place: Place::Held(object, side) },
        (None, _) => return Err(Errno::NOENT.into()),
    };
    if let Some(from) = &from {
        secrets::reveal(request, caller, from, source)?;
    }
    if ruling.passes() {
        stand_ins::refuse_name(
            request,
            caller,
            Op::Link,
            (from.as_ref().unwrap_or(path), source),
            path,
        )?;
    }
    let on_source = match &from {
        Some(from) if source.is_real() => Some(request.rule(view, from, shape)?),
        _ => None,
    };
    // Between gated names the link is a true one, so the source has to be in the holding area.
    let is_gated = |ruling: &Ruling| ruling.is(Verdict::Hold) || ruling.is(Verdict::Private);
    if let Some(on_source) = &on_source
        && side.is_confined()
        && is_gated(on_source)
        && is_gated(&ruling)
    {
        let content = Source::of(request, Some(on_source.path()), source)?;
        source = copy_up(request, caller, std::slice::from_ref(on_source), &content)?.0;
    }
    match (on_source.filter(Ruling::passes), source.own_object(side)) {
        (Some(on_source), _) if ruling.passes() && unhold(request, side, path).is_empty() => {
            let mutation = Mutation::Link { from: on_source.path(), to: path };
            let grounds = request.grounds([&on_source, &ruling])?;
            record::real(request, &event, mutation, &grounds)?;
            note_touched(request, view, &source.stat, path);
            request.views[view].nodes.share(id);
        }
        (_, Some(object)) if !ruling.passes() => {
            let event = with_content(request, event, object)?;
            record::intent(request, &event)?;
            let linked = hold(request, caller, &ruling, Some(object))
                .and_then(|updates| request.holding.commit(updates))
                .and_then(|()| request.holding.bump_ctime(object));
            record::outcome(request, &event, linked)?;
            touch_parent(request, view, path);
        }
        _ => return link_by_copying(request, caller, id, &ruling, event, (from.as_ref(), source)),
    }
    let found = present(request.overlay(side).resolve(path)?)?;
    changed(request, Some(view), path);
    enter(request, view, path, found)
}

fn link_by_copying(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    ruling: &Ruling,
    event: Event,
    source @ (from, _): (Option<&RelPath>, Found),
) -> io::Result<Attr> {
    let (view, path) = (caller.view, ruling.path());
    let made = put_copy(request, caller, ruling, event, source)?;
    changed(request, Some(view), path);
    if from.is_none() {
        // An unnamed file has only this name, so its open handles go with it.
        request.views[view].nodes.bind(id, path);
        follow(request, view, id, made.found, Some(made.file))?;
    }
    let mut attr = enter(request, view, path, made.found)?;
    if !made.found.is_real() && from.is_some() {
        // Git checks that a link has its source's inode number.
        let nodes = &mut request.views[view].nodes;
        let source = nodes.get(id)?;
        attr.stat.id.ino = source.borrowed_ino.unwrap_or(source.last.id.ino);
        nodes.get_mut(attr.node)?.borrowed_ino = Some(attr.stat.id.ino);
    }
    Ok(attr)
}
