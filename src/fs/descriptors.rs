//! Keeps the views' open files from taking the descriptors that deciding and recording need.

use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::Core;

/// For commands' connections, callers, the journal, the store, scans and landing.
const RESERVE: u64 = 256;
/// The most descriptors that one request leaves open.
const PER_REQUEST: u64 = 4;

/// How many requests can certainly be granted without another count.
fn count_spare() -> u64 {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let open = match fs::read_dir("/proc/self/fd") {
        Ok(open) => open.count() as u64,
        Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => limit,
        Err(_) => 0,
    };
    (limit - RESERVE.min(limit / 2)).saturating_sub(open) / PER_REQUEST
}

impl Core {
    /// Called before a view's request opens something that stays open.
    pub(super) fn spare_descriptor(&mut self) -> io::Result<()> {
        if self.spare == 0 {
            self.spare = count_spare();
        }
        if self.spare == 0 {
            self.seal_closed()?;
            self.spare = count_spare();
        }
        // `EMFILE` would say that the caller has reached its own limit.
        self.spare = self.spare.checked_sub(1).ok_or(Errno::NFILE)?;
        Ok(())
    }
}
