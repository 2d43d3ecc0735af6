//! Describes a running process. Nothing is read from its memory, which could fault on a view.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::Process;

const MOST_ANCESTORS: usize = 8;

pub type Ancestry = Arc<[String]>;

fn field(thread: u32, name: &[u8]) -> Option<u32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let digits = status.split(|&b| b == b'\n').find_map(|line| line.strip_prefix(name))?;
    str::from_utf8(digits).ok()?.trim().parse().ok()
}

impl Process {
    /// The process that has the thread `thread`.
    pub fn of(thread: u32, uid: u32) -> Arc<Self> {
        Arc::new(Self {
            pid: field(thread, b"Tgid:").unwrap_or(thread),
            uid,
            exe: Self::exe_of(thread),
            ..Self::default()
        })
    }

    /// The programs of its parent, that one's parent and so on, up to holdfs itself.
    pub fn ancestry(&self) -> Ancestry {
        let own = Self::exe_of(std::process::id());
        let parent = |pid: &u32| field(*pid, b"PPid:").filter(|it| *it > 1);
        let programs = std::iter::successors(parent(&self.pid), parent).map(Self::exe_of);
        let known = programs.take_while(|it| *it != own && !it.as_os_str().is_empty());
        known.take(MOST_ANCESTORS).map(|it| crate::bytes::show(&it).into_owned()).collect()
    }

    pub fn exe_of(thread: u32) -> PathBuf {
        fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default()
    }
}
