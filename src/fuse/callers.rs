//! Finds the process behind a request.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use crate::journal::Process;

/// Describes the process that has the thread `thread`. It reads nothing from the process's memory,
/// which could fault on a view.
pub fn process(thread: u32, uid: u32) -> Arc<Process> {
    let status = fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
    let group = status.split(|&b| b == b'\n').find_map(|line| line.strip_prefix(b"Tgid:"));
    let pid = group.and_then(|digits| str::from_utf8(digits).ok()?.trim().parse().ok());
    Arc::new(Process { pid: pid.unwrap_or(thread), uid, exe: exe(thread) })
}

fn exe(thread: u32) -> std::path::PathBuf {
    fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default()
}

#[derive(Default)]
pub struct Callers(HashMap<u32, Arc<Process>>);

impl Callers {
    pub fn get(&mut self, thread: u32, uid: u32) -> Arc<Process> {
        // A shell opens its redirections, then becomes another program under the same id.
        if let Some(known) = self.0.get(&thread).filter(|it| it.uid == uid && it.exe == exe(thread))
        {
            return known.clone();
        }
        if self.0.len() >= 256 {
            self.0.clear();
        }
        let found = process(thread, uid);
        self.0.insert(thread, found.clone());
        found
    }
}
