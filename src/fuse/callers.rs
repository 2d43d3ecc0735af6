//! Finds the process behind a request.

use std::collections::HashMap;
use std::sync::Arc;

use crate::journal::Process;

#[derive(Default)]
pub struct Callers(HashMap<u32, Arc<Process>>);

impl Callers {
    pub fn get(&mut self, thread: u32, uid: u32) -> Arc<Process> {
        // A shell opens its redirections, then becomes another program under the same id.
        if let Some(known) =
            self.0.get(&thread).filter(|it| it.uid == uid && it.exe == Process::exe_of(thread))
        {
            return known.clone();
        }
        if self.0.len() >= 256 {
            self.0.clear();
        }
        let found = Process::of(thread, uid);
        self.0.insert(thread, found.clone());
        found
    }
}
