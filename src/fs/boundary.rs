//! Puts on the record what a run is subject to: its rules, and what confines it.

use std::io;

use super::{Core, ViewId};
use crate::journal::{Event, Op, Scope};
use crate::policy::{Policy, embedded};

impl Core {
    /// Writes `event` with the hash and size of `text`, which goes into the store.
    pub fn record_with(&mut self, event: Event, text: &[u8]) -> io::Result<u64> {
        let (blake3, size) = (self.store.put_bytes(text)?.to_string(), text.len() as u64);
        self.journal.append(&Event { blake3: Some(blake3), size: Some(size), ..event })
    }

    /// The rule files that the view has, or is about to get.
    pub fn record_rules(&mut self, view: ViewId, policy: &Policy) -> io::Result<()> {
        let (side, run) = (Some(self.views[view].side), Some(self.views[view].run));
        let mut record = |scope, name: &str, text: &str| {
            let (scope, detail) = (Some(scope), Some(name.into()));
            let event = Event { op: Op::Rules, view: side, run, scope, detail, ..Event::default() };
            self.record_with(event, text.as_bytes()).map(drop)
        };
        record(Scope::BuiltIn, "rules/", &embedded::all())?;
        policy.user_files().try_for_each(|it| record(Scope::User, &it.name, &it.text))?;
        policy.project_files().try_for_each(|file| record(Scope::Project, &file.name, &file.text))
    }
}
