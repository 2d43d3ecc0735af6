//! Describes a running process. Nothing is read from its memory, which could fault on a view.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::Process;

impl Process {
    /// The process that has the thread `thread`.
    pub fn of(thread: u32, uid: u32) -> Arc<Self> {
        let status = fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
        let group = status.split(|&b| b == b'\n').find_map(|line| line.strip_prefix(b"Tgid:"));
        let pid = group.and_then(|digits| str::from_utf8(digits).ok()?.trim().parse().ok());
        Arc::new(Self { pid: pid.unwrap_or(thread), uid, exe: Self::exe_of(thread) })
    }

    pub fn exe_of(thread: u32) -> PathBuf {
        fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default()
    }
}
