//! Records the refusals that are no verdict of the gate's.

use std::io;

use rustix::io::Errno;

use super::nodes::NodeId;
use super::{Caller, Core};
use crate::journal::{Event, Op};
use crate::policy::Verdict;
use crate::version::Side;

impl Core {
    /// Records `error`, from opening or reading a node, if it is a refusal.
    pub fn note_failed_read(&mut self, caller: &Caller, id: NodeId, error: &io::Error) {
        if Errno::from_io_error(error) != Some(Errno::ACCESS) {
            return;
        }
        let view = &self.views[caller.view];
        let is_secret = view.handles.values().any(|it| it.node == id && it.secret.is_some());
        let why = match view.side {
            _ if is_secret => "its grant has ended, or it never had one",
            Side::Ide if view.nodes.get(id).is_ok_and(|it| it.unreadable) => "it is not approved",
            _ => "permission denied",
        };
        self.note_refusal(caller, Op::Read, id, why);
    }

    /// The error for a change that is not permitted.
    pub(super) fn forbid(&mut self, caller: &Caller, op: Op, id: NodeId, why: &str) -> io::Error {
        self.note_refusal(caller, op, id, why);
        Errno::PERM.into()
    }

    fn note_refusal(&mut self, caller: &Caller, op: Op, id: NodeId, why: &str) {
        let path = self.locate(caller.view, id).ok().and_then(|(path, _)| path);
        let (verdict, detail) = (Some(Verdict::Deny), Some(why.into()));
        let event = Event { op, path, verdict, detail, ..self.event_of(caller) };
        if let Err(error) = self.journal.append(&event) {
            log::warn!("cannot record a refusal: {error}");
        }
    }
}
