//! A dotenv file that is not granted reads as a stand-in, so that builds run as in a fresh clone.
//!
//! A stand-in has a node of its own, whose text never changes. So the kernel's pages of a stand-in
//! and of the real file are never mixed, and an open file stays what it was opened as. The kernel
//! keeps no name of a dotenv file, and each lookup gives the node that is right at that moment.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;

use super::descriptors::{PER_REQUEST, reserve};
use crate::fs::parts::{Backed, Caller, NodeId, Parts, ViewId};
use crate::holding::Found;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Policy, RuleInfo, Verdict, stand_in};
use crate::version::Kind;

/// Whether `path` can read as a stand-in in this view, now or later.
pub fn is_possible(parts: &Parts, view: ViewId, path: &RelPath) -> bool {
    parts.side(view).is_confined() && Policy::is_dotenv(path)
}

/// The rule by which `found` reads as a stand-in now.
fn rule_for(parts: &Parts, view: ViewId, path: &RelPath, found: Found) -> Option<Arc<RuleInfo>> {
    let this = &parts.views[view];
    if !is_possible(parts, view, path) || this.secrets.is_granted(path) {
        return None;
    }
    parts.judge.secret(this.policy(), &parts.holding, path, found)
}

/// The rule by which whatever is at `path` reads as a stand-in now.
fn rule_at(parts: &Parts, view: ViewId, path: &RelPath) -> io::Result<Option<Arc<RuleInfo>>> {
    if !is_possible(parts, view, path) {
        return Ok(None);
    }
    Ok(parts.overlay_of(view).resolve(path)?.and_then(|found| rule_for(parts, view, path, found)))
}

/// The text that the view shows in place of `found`.
pub fn text(parts: &Parts, view: ViewId, path: &RelPath, found: Found) -> Option<Arc<[u8]>> {
    rule_for(parts, view, path, found)?;
    Some(stand_in::text(path, parts.overlay_of(view).open(path, found).ok().as_ref()).into())
}

/// The text to open in place of the node's file, if it is a stand-in. This records the read.
pub fn open(parts: &mut Parts, caller: &Caller, id: NodeId) -> io::Result<Option<Backed>> {
    let node = parts.views[caller.view].nodes.get(id)?;
    let due = match node.paths.first() {
        Some(path) => rule_at(parts, caller.view, path)?.map(|rule| (rule, path.clone())),
        None => None,
    };
    let (text, (rule, path)) = match (node.stand_in.clone(), due) {
        (None, None) => return Ok(None),
        (Some(text), Some(due)) => (text, due),
        // The kernel then looks the name up again, and gets the other node.
        _ => return Err(Errno::STALE.into()),
    };
    // Git would stage the stand-in, or stash it and delete the file. No such commit can land, so it
    // is better that the command fails now.
    if caller.is_git() {
        note_withheld(parts, caller, Op::Read, &path, Some(&rule), "git gets no stand-in")?;
        return Err(Errno::ACCESS.into());
    }
    note_withheld(parts, caller, Op::Read, &path, Some(&rule), "a stand-in was read")?;
    let file = in_memory(parts, &text)?;
    parts.views[caller.view].secrets.note_stood_in(path);
    Ok(Some(file))
}

/// A file with this text, for a handle to read.
pub fn in_memory(parts: &mut Parts, text: &[u8]) -> io::Result<Backed> {
    reserve(parts, PER_REQUEST)?;
    let mut file = File::from(memfd_create("holdfs-stand-in", MemfdFlags::CLOEXEC)?);
    file.write_all(text)?;
    Backed::by(file)
}

/// Makes a stand-in's node the file's own, because a writer is about to empty it.
pub fn end(parts: &mut Parts, view: ViewId, id: NodeId, flags: i32) -> io::Result<()> {
    let node = parts.views[view].nodes.get_mut(id)?;
    if node.stand_in.is_some() {
        if node.open.is_some() || flags & libc::O_TRUNC == 0 {
            return Err(Errno::STALE.into());
        }
        (node.stand_in, node.cached) = (None, None);
    }
    Ok(())
}

/// Refuses to replace or remove a file whose stand-in the view has read. The program takes the
/// stand-in for the file, so what it writes back would drop every value.
pub fn keep_original(parts: &mut Parts, caller: &Caller, op: Op, path: &RelPath) -> io::Result<()> {
    if !parts.views[caller.view].secrets.has_stood_in(path) {
        return Ok(());
    }
    let Some(rule) = rule_at(parts, caller.view, path)? else { return Ok(()) };
    note_withheld(parts, caller, op, path, Some(&rule), "only its stand-in has been read")?;
    Err(Errno::ACCESS.into())
}

/// Refuses a write that would put a stand-in into a file of the real tree.
pub fn refuse_data(
    parts: &mut Parts,
    caller: &Caller,
    id: NodeId,
    offset: Option<u64>,
    data: &[u8],
) -> io::Result<()> {
    let node = parts.views[caller.view].nodes.get(id)?;
    if !node.backing.is_real() {
        return Ok(());
    }
    let is_start = offset.unwrap_or(node.last.size) == 0;
    let is_refused =
        |path: &&RelPath| (is_start || Policy::is_dotenv(path)) && stand_in::is_in(path, data);
    match node.paths.iter().find(is_refused).cloned() {
        Some(path) => refuse(parts, caller, Op::Open, &path),
        None => Ok(()),
    }
}

/// Refuses to give a stand-in, which is at `from`, the name `to` in the real tree.
pub fn refuse_name(
    parts: &mut Parts,
    caller: &Caller,
    op: Op,
    (from, found): (&RelPath, Found),
    to: &RelPath,
) -> io::Result<()> {
    if found.stat.shape.kind == Kind::File
        && (!found.is_real() || Policy::is_dotenv(to))
        && stand_in::is_in_file(to, &parts.overlay_of(caller.view).open(from, found)?)?
    {
        return refuse(parts, caller, op, to);
    }
    Ok(())
}

fn refuse(parts: &mut Parts, caller: &Caller, op: Op, path: &RelPath) -> io::Result<()> {
    note_withheld(parts, caller, op, path, None, "a stand-in never lands")?;
    Err(Errno::ACCESS.into())
}

/// Records a refusal. With the rule of a secret, `status` also offers to grant `path`.
pub fn note_withheld(
    parts: &mut Parts,
    caller: &Caller,
    op: Op,
    path: &RelPath,
    secret: Option<&RuleInfo>,
    detail: &str,
) -> io::Result<()> {
    let view = &mut parts.views[caller.view];
    parts.journal.append(&Event {
        path: Some(path.clone()),
        verdict: Some(Verdict::Deny),
        rule: secret.map(|rule| rule.id.clone()),
        detail: Some(detail.into()),
        ..view.event_of(caller, op)
    })?;
    if secret.is_some() {
        view.secrets.note_refused(caller, path);
    }
    Ok(())
}
