//! Makes something new at a path, on the side of the gate that its ruling says.

use std::io;

use super::hold::{hold, unhold};
use super::replace::replacing;
use super::request::Request;
use super::slow;
use crate::content::ReadFile;
use crate::fs::parts::{Caller, Ruling, Writable};
use crate::fs::steps::changes::touch_parent;
use crate::fs::steps::record;
use crate::gate::Mutation;
use crate::holding::{Found, Place};
use crate::journal::{Event, Op};
use crate::store::Want;
use crate::tree::{Alteration, Blueprint};

/// What has been made.
pub struct Made {
    pub found: Found,
    pub file: ReadFile,
    /// `None` if it is in the real tree and is no regular file.
    pub writable: Option<Writable>,
}

pub fn put(
    request: &mut Request,
    caller: &Caller,
    ruling: &Ruling,
    event: Event,
    what: Blueprint,
) -> io::Result<Made> {
    if ruling.passes() {
        return put_real(request, ruling, event, what);
    }
    record::intent(request, &event)?;
    let made = put_held(request, caller, ruling, what);
    record::outcome(request, &event, made)
}

fn put_held(
    request: &mut Request,
    caller: &Caller,
    ruling: &Ruling,
    what: Blueprint,
) -> io::Result<Made> {
    let (object, file) = slow::create_object(request, what)?;
    let updates = hold(request, caller, ruling, Some(object));
    if let Err(error) = updates.and_then(|updates| request.holding.commit(updates)) {
        drop(file);
        request.holding.collect(object);
        return Err(error);
    }
    touch_parent(request, caller.view, ruling.path());
    let found = Found {
        stat: request.holding.stat(object)?,
        place: Place::Held(object, request.side(caller.view)),
    };
    Ok(Made {
        found,
        file: file.clone().into(),
        writable: Some(Writable::Held(file, request.epoch.lease())),
    })
}

fn put_real(
    request: &mut Request,
    ruling: &Ruling,
    mut event: Event,
    what: Blueprint,
) -> io::Result<Made> {
    let (view, path, jail) = (request.view(), ruling.path(), event.jail);
    // The mode tells a copy from a true rename or link.
    event.mode = Some(what.shape.mode);
    // A rename replaces what is there, and so does a new file under a held deletion.
    let uncover = unhold(request, request.side(view), path);
    let replaces = event.op == Op::Rename || !uncover.is_empty();
    let applied = if replaces || what.content.is_some() {
        let gate = &request.shared().gate;
        let prepared = match what.content {
            Some(content) if request.has_claim() => {
                request.slowly(content.metadata()?.len(), || gate.prepare(path, what))
            }
            _ => None,
        };
        let (names, prepared) = (std::slice::from_ref(path), prepared.as_ref());
        let (applied, _) = replacing(request, &[ruling], event, |there| match there {
            // The name is taken. Asking all the same puts the failure on the record.
            Some(_) if !replaces => Mutation::Make { path, what },
            Some(there) if there.is_dir() && what.shape.is_dir() => {
                Mutation::Alter { names, change: Alteration::Mode(what.shape.mode) }
            }
            None if what.content.is_none() => Mutation::Make { path, what },
            _ => Mutation::Place { path, what, prepared },
        })?;
        applied
    } else {
        let grounds = request.grounds([ruling])?;
        record::real(request, &event, Mutation::Make { path, what }, &grounds)?
    };
    let (file, stat) = applied.stat()?;
    request.views[view].written.begin(&stat, jail, Want::No);
    request.holding.commit(uncover)?;
    Ok(Made { found: Found::real(stat), file, writable: applied.writer.map(Writable::Real) })
}
