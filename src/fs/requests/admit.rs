//! Refuses, on the record, what a view may not do.

use std::io;

use rustix::io::Errno;

use super::request::Request;
use crate::fs::parts::{Caller, NodeId, Parts, Ruling};
use crate::fs::steps::git_writes;
use crate::journal::{Event, Op};
use crate::policy::{RuleClass, Verdict};

/// Every change goes through this with its ruling, before anything is done.
pub fn admit(parts: &mut Parts, caller: &Caller, op: Op, ruling: &Ruling) -> io::Result<()> {
    let (view, rule) = (&parts.views[caller.view], ruling.rule());
    let errno = match ruling.decision().verdict() {
        Verdict::Deny => match rule.class() {
            RuleClass::ReadOnly => Errno::ROFS,
            RuleClass::NotAllowed => Errno::ACCESS,
            _ => Errno::PERM,
        },
        Verdict::Private if rule.is_git_state() => {
            if ruling.path().name() == b"index.lock" && !view.side().is_confined() {
                parts.forks.note_index_lock(ruling.path(), caller.process.pid);
            }
            return git_writes::before_write(parts, caller.view, ruling.path(), ruling.decision());
        }
        Verdict::Hold if caller.is_git() => {
            parts.forks.note_checkout(ruling.path());
            return Ok(());
        }
        // The host's tools would run what such a view put in a private tree.
        Verdict::Private if !view.side().is_confined() && !rule.per_view => Errno::ROFS,
        _ => return Ok(()),
    };
    parts
        .journal
        .append(&Event { verdict: Some(Verdict::Deny), ..view.ruled_event(caller, op, ruling) })?;
    Err(errno.into())
}

/// Records `error`, from opening or reading a node, if it is a refusal.
pub fn note_failed_read(request: &mut Request, caller: &Caller, id: NodeId, error: &io::Error) {
    if Errno::from_io_error(error) != Some(Errno::ACCESS) {
        return;
    }
    let view = &request.views[caller.view];
    let why = if view.handles.secret_of(id).is_some() {
        "its grant has ended, or it never had one"
    } else if view.nodes.get(id).is_ok_and(|node| node.withheld) {
        "it is not approved"
    } else {
        "permission denied"
    };
    note_refusal(request, caller, Op::Read, id, why);
}

/// Records a refusal that is no verdict of the policy's, and returns its error.
pub fn forbid(parts: &Parts, caller: &Caller, op: Op, id: NodeId, why: &str) -> io::Error {
    note_refusal(parts, caller, op, id, why);
    Errno::PERM.into()
}

fn note_refusal(parts: &Parts, caller: &Caller, op: Op, id: NodeId, why: &str) {
    let path = parts.locate(caller.view, id).ok().and_then(|(path, _)| path);
    let (verdict, detail) = (Some(Verdict::Deny), Some(why.into()));
    parts.journal.append_or_warn(&Event {
        path,
        verdict,
        detail,
        ..parts.views[caller.view].event_of(caller, op)
    });
}
