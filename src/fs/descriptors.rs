//! Shares out the descriptors: first for deciding and recording, then for the views' open files, and
//! the rest for files that were read and may be read again.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::nodes::{Backing, NodeId};
use super::{Core, ViewId};
use crate::path::RelPath;
use crate::tree::{Stat, Tree};
use crate::version::Kind;

/// For commands' connections, callers, the journal, the store, scans and landing.
const RESERVE: u64 = 256;
/// The most descriptors that one request leaves open.
const PER_REQUEST: u64 = 4;
/// Each pins an inode in the kernel.
const MOST_KEPT: u64 = 32 << 10;
/// For the proxy and `--read` mounts, which cannot ask for what is kept.
const LEAST_LEFT: u64 = 2048;
const SMALL: u64 = 64 << 10;

pub struct Descriptors {
    /// How many the views can certainly have without another count.
    spare: u64,
    most_kept: usize,
    /// Where files may stay open.
    device: Option<u64>,
}

impl Descriptors {
    pub fn new(tree: &Tree) -> Self {
        let room = for_views();
        let most_kept = MOST_KEPT.min(room.saturating_sub(LEAST_LEFT.max(room / 4))) as usize;
        Self { spare: 0, most_kept, device: tree.local_device() }
    }
}

fn for_views() -> u64 {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    limit - RESERVE.min(limit / 2)
}

fn count_spare() -> u64 {
    match fs::read_dir("/proc/self/fd") {
        Ok(open) => for_views().saturating_sub(open.count() as u64),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => 0,
        Err(_) => for_views(),
    }
}

impl Core {
    /// Called before a view's request opens something that stays open.
    pub(super) fn spare_descriptor(&mut self) -> io::Result<()> {
        self.take_descriptors(PER_REQUEST)
    }

    pub(super) fn take_descriptors(&mut self, count: u64) -> io::Result<()> {
        if self.descriptors.spare < count {
            self.descriptors.spare = count_spare();
            // Just enough would mean another count for the next request.
            if self.descriptors.spare < RESERVE / 4 {
                self.views.iter_mut().for_each(|view| view.nodes.kept.clear());
                self.descriptors.spare = count_spare();
            }
        }
        if self.descriptors.spare < count {
            self.seal_closed()?;
            self.descriptors.spare = count_spare();
        }
        // `EMFILE` would say that the caller has reached its own limit.
        self.descriptors.spare = self.descriptors.spare.checked_sub(count).ok_or(Errno::NFILE)?;
        Ok(())
    }

    /// Most of what removing a small file costs falls to whoever closes it last, which need not be
    /// the request. A large file's space should be free when the call returns.
    pub(super) fn pin(&self, path: &RelPath, stat: &Stat) -> Option<File> {
        let is_small = stat.shape.kind == Kind::File && (1..=SMALL).contains(&stat.size);
        let may_stay = is_small && Some(stat.id.dev) == self.descriptors.device;
        may_stay.then(|| self.tree.peek(path).ok()).flatten()
    }

    /// Takes back the descriptor of a file that was only read. Opening and closing the real file is
    /// a fifth of what a search costs.
    pub(super) fn keep_or_close(&mut self, view: ViewId, id: NodeId, file: Arc<File>) {
        let kept: usize = self.views.iter_mut().map(|it| it.nodes.kept.len()).sum();
        let (Descriptors { spare, most_kept, device }, nodes) =
            (&mut self.descriptors, &mut self.views[view].nodes);
        // If the host removes the file, the watcher's report must come, to free its space.
        let may_keep = nodes.get(id).is_ok_and(|node| {
            matches!(node.backing, Backing::Real(real) if Some(real.dev) == *device)
                && node.lasting
                && (node.paths.len(), node.last.nlink) == (1, 1)
        });
        if may_keep && kept < *most_kept {
            nodes.kept.insert(id, file);
        } else if Arc::into_inner(file).is_some() {
            *spare += 1;
        }
    }
}
