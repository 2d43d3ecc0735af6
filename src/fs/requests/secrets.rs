//! Secrets of the project, which a confined view cannot read until they are granted.
//!
//! A secret is known by its name, so it must keep it: whatever would copy it or give it another
//! name is refused like a read. Replacing or deleting one reveals nothing, and is merely held.
//! A dotenv file differs in that it reads as a [stand-in](super::stand_ins).

use std::io;

use rustix::io::Errno;

use crate::fs::parts::{Caller, Located, NodeId, Parts};
use crate::fs::steps::follow::place_behind;
use crate::holding::{Found, Place};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;

/// Lets a view at the content of `found`, or refuses. Either is recorded for a secret. Returns
/// whether it is one.
pub fn reveal(
    parts: &mut Parts,
    caller: &Caller,
    path: &RelPath,
    found: Found,
) -> io::Result<bool> {
    let view = &parts.views[caller.view];
    if !view.side().is_confined() {
        return Ok(false);
    }
    let Some(rule) = parts.judge.secret(view.policy(), &parts.holding, path, found) else {
        return Ok(false);
    };
    let mut journal = parts.journal.lock();
    let is_granted = journal.check_grant(|| view.secrets.is_granted(path));
    journal.append(&Event {
        path: Some(path.clone()),
        verdict: Some(if is_granted { Verdict::Pass } else { Verdict::Deny }),
        rule: Some(rule.id.clone()),
        ..view.event_of(caller, Op::Read)
    })?;
    if is_granted {
        return Ok(true);
    }
    // Git looks for these in each directory, and warns each time unless they are missing. It then
    // takes a tracked one from the index.
    if caller.is_git() && matches!(path.name(), b".gitignore" | b".gitattributes") {
        return Err(Errno::NOENT.into());
    }
    parts.views[caller.view].secrets.note_refused(caller, path);
    Err(Errno::ACCESS.into())
}

/// As [`reveal`], for opening a node. Returns the path of a secret.
pub fn reveal_node(
    parts: &mut Parts,
    caller: &Caller,
    id: NodeId,
    (path, stat): Located,
) -> io::Result<Option<RelPath>> {
    let view = &parts.views[caller.view];
    let (path, place) = match path {
        Some(path) => (path, place_behind(parts, view.nodes.get(id)?.backing)?),
        // A file with no name left can be reopened through /proc, and is still what it was. So is
        // the copy that a change to it has made.
        None => match view.handles.secret_of(id) {
            Some(path) => (path.clone(), Place::Real),
            None => return Ok(None),
        },
    };
    if !reveal(parts, caller, &path, Found { stat, place })? {
        return Ok(None);
    }
    parts.views[caller.view].secrets.note_opened(&path, id);
    Ok(Some(path))
}
