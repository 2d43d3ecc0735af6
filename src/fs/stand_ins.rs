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

use super::handles::Backed;
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place};
use super::{Caller, Core, ViewId};
use crate::error::{Doing, Error, Result};
use crate::holding::{Edit, Pending};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Policy, RuleInfo, Verdict, stand_in};
use crate::version::{Kind, Side};

impl Core {
    /// Whether `path` can read as a stand-in in this view, now or later.
    pub(super) fn may_stand_in(&self, view: ViewId, path: &RelPath) -> bool {
        self.views[view].side == Side::Agent && Policy::is_dotenv(path)
    }

    /// The rule by which `found` reads as a stand-in now.
    fn stands_in(&self, view: ViewId, path: &RelPath, found: Found) -> Option<Arc<RuleInfo>> {
        if !self.may_stand_in(view, path) || self.is_granted(view, path) {
            return None;
        }
        self.secret(&self.views[view].policy, path, found)
    }

    /// The text that the view shows in place of `found`.
    pub(super) fn stand_in(&self, view: ViewId, path: &RelPath, found: Found) -> Option<Arc<[u8]>> {
        self.stands_in(view, path, found)?;
        Some(stand_in::text(path, self.content_of(path, found).ok().as_ref()).into())
    }

    fn content_of(&self, path: &RelPath, found: Found) -> io::Result<File> {
        match found.place {
            Place::Held(object, _) => self.holding.open_to_read(object),
            _ => self.tree.open(path),
        }
    }

    /// The text to open in place of the node's file, if it is a stand-in. This records the read.
    pub(super) fn open_stand_in(
        &mut self,
        caller: &Caller,
        id: NodeId,
    ) -> io::Result<Option<Backed>> {
        let view = caller.view;
        let node = self.views[view].nodes.get(id)?;
        let (text, path) = (node.stand_in.clone(), node.paths.first().cloned());
        let named = match path.filter(|path| self.may_stand_in(view, path)) {
            Some(path) => self.resolve(Side::Agent, &path)?.map(|found| (path, found)),
            None => None,
        };
        let due = named.and_then(|(path, found)| Some((self.stands_in(view, &path, found)?, path)));
        let (text, (rule, path)) = match (text, due) {
            (None, None) => return Ok(None),
            (Some(text), Some(due)) => (text, due),
            // The kernel then looks the name up again, and gets the other node.
            _ => return Err(Errno::STALE.into()),
        };
        // Git would stage the stand-in, or stash it and delete the file. No such commit can land,
        // so it is better that the command fails now.
        let is_git = caller.is_git();
        let detail = if is_git { "git gets no stand-in" } else { "a stand-in was read" };
        self.note_withheld(caller, Op::Read, &path, Some(&rule), detail)?;
        if is_git {
            return Err(Errno::ACCESS.into());
        }
        self.spare_descriptor()?;
        let mut file = File::from(memfd_create("holdfs-stand-in", MemfdFlags::CLOEXEC)?);
        file.write_all(&text)?;
        self.views[view].secrets.stood_in.insert(path);
        Backed::by(file.into()).map(Some)
    }

    /// Makes a stand-in's node the file's own, because a writer is about to empty it.
    pub(super) fn end_stand_in(&mut self, view: ViewId, id: NodeId, flags: i32) -> io::Result<()> {
        let node = self.views[view].nodes.get_mut(id)?;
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
    pub(super) fn keep_original(
        &mut self,
        caller: &Caller,
        op: Op,
        path: &RelPath,
    ) -> io::Result<()> {
        if !self.views[caller.view].secrets.stood_in.contains(path) {
            return Ok(());
        }
        let found = self.resolve(Side::Agent, path)?;
        let Some(rule) = found.and_then(|found| self.stands_in(caller.view, path, found)) else {
            return Ok(());
        };
        self.note_withheld(caller, op, path, Some(&rule), "only its stand-in has been read")?;
        Err(Errno::ACCESS.into())
    }

    /// Refuses a write that would put a stand-in into a file of the real tree.
    pub(super) fn refuse_stand_in_data(
        &mut self,
        (view, handle): (ViewId, u64),
        offset: Option<u64>,
        data: &[u8],
    ) -> io::Result<()> {
        let (handle, _) = self.handle(view, handle)?;
        let node = self.views[view].nodes.get(handle.node)?;
        let (Backing::Real(_), Some(caller)) = (node.backing, &handle.writer) else {
            return Ok(());
        };
        let is_start = offset.unwrap_or(node.last.size) == 0;
        let is_refused =
            |path: &&RelPath| (is_start || Policy::is_dotenv(path)) && stand_in::is_in(path, data);
        match node.paths.iter().find(is_refused).cloned() {
            Some(path) => self.refuse_stand_in(&caller.clone(), Op::Open, &path),
            None => Ok(()),
        }
    }

    /// Refuses to give a stand-in, which is at `from`, the name `to` in the real tree.
    pub(super) fn refuse_stand_in_name(
        &mut self,
        caller: &Caller,
        op: Op,
        (from, found): (&RelPath, Found),
        to: &RelPath,
    ) -> io::Result<()> {
        let is_new = found.place != Place::Real || Policy::is_dotenv(to);
        if found.stat.shape.kind == Kind::File
            && is_new
            && stand_in::is_in_file(to, &self.content_of(from, found)?)?
        {
            return self.refuse_stand_in(caller, op, to);
        }
        Ok(())
    }

    fn refuse_stand_in(&mut self, caller: &Caller, op: Op, path: &RelPath) -> io::Result<()> {
        self.note_withheld(caller, op, path, None, "a stand-in never lands")?;
        Err(Errno::ACCESS.into())
    }

    /// Records a refusal. With the rule of a secret, `status` also offers to grant `path`.
    fn note_withheld(
        &mut self,
        caller: &Caller,
        op: Op,
        path: &RelPath,
        secret: Option<&RuleInfo>,
        detail: &str,
    ) -> io::Result<()> {
        self.journal.append(&Event {
            op,
            path: Some(path.clone()),
            verdict: Some(Verdict::Deny),
            rule: secret.map(|rule| rule.id.clone()),
            detail: Some(detail.into()),
            ..self.event_of(caller)
        })?;
        if secret.is_some() {
            self.views[caller.view].secrets.note_refused(caller, path);
        }
        Ok(())
    }

    /// Refuses to approve a change that has a stand-in, in a file or in a commit.
    pub(super) fn check_no_stand_in(&self, pending: &Pending) -> Result<()> {
        let id = &pending.change.id;
        let committed = pending.change.edits.iter().filter(|edit| edit.commit.is_some());
        for edit in pending.parts.iter().chain(committed) {
            let path = &edit.path;
            if self.has_stand_in(edit).doing(format_args!("read the held {path}"))? {
                let message = format!(
                    "{id} cannot land: {path} has the stand-in that the agent reads in place of a \
                     dotenv file"
                );
                return Err(Error::new(message).hint(format_args!(
                    "nothing was overwritten; carry over what you want from `holdfs diff {id}`, \
                     then `holdfs reject {id}`. To let the agent edit the real file, grant it first"
                )));
            }
        }
        Ok(())
    }

    fn has_stand_in(&self, edit: &Edit) -> io::Result<bool> {
        let Some(new) = edit.new.filter(|new| new.kind == Kind::File) else { return Ok(false) };
        let file = match edit.object {
            Some(object) => self.holding.open_to_read(object)?,
            // The sync of git checks a commit again, so content that is not stored cannot slip by.
            None if !self.store.has(&new.blake3, new.size) => return Ok(false),
            None => self.store.get(&new.blake3)?,
        };
        stand_in::is_in_file(&edit.path, &file)
    }
}
