//! The operations whose work is done on a descriptor, after the lock has been released.

use std::io;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use super::request::Request;
use super::unapproved;
use crate::content::ReadFile;
use crate::fs::parts::{Flush, NodeId};

/// The file to read from.
pub fn reader(request: &mut Request, handle: u64) -> io::Result<ReadFile> {
    let view = request.view();
    let (handle, open) = request.views[view].handle(handle)?;
    if handle.secret.as_ref().is_some_and(|path| !request.views[view].secrets.is_granted(path)) {
        return Err(Errno::ACCESS.into());
    }
    let (id, file, approved) = (handle.node, open.file().clone(), handle.approved.clone());
    if request.side(view).is_confined() || unapproved::may_read(request, view, id)? {
        return Ok(file);
    }
    approved.flatten().ok_or(Errno::ACCESS.into())
}

/// An open file in which tools such as `cp` and `tar` look for holes, so that they need not read them.
pub struct Holes {
    file: ReadFile,
    /// A store through a mapping may be in the kernel's pages, where the file still has a hole.
    may_be_outdated: bool,
}

impl Holes {
    /// Where the next data or hole is. If that is in doubt, all of the file counts as data.
    pub fn seek(&self, from: SeekFrom) -> io::Result<u64> {
        if !self.may_be_outdated {
            return self.file.seek(from);
        }
        let size = self.file.metadata()?.len();
        match from {
            SeekFrom::Data(offset) if offset < size => Ok(offset),
            SeekFrom::Hole(offset) if offset < size => Ok(size),
            _ => Err(Errno::NXIO.into()),
        }
    }
}

pub fn holes(request: &mut Request, handle: u64) -> io::Result<Holes> {
    let file = reader(request, handle)?;
    let (_, open) = request.views[request.view()].handle(handle)?;
    Ok(Holes { file, may_be_outdated: open.has_page_writers() })
}

/// What an `fsync` of a file or a directory must bring to the disk.
pub fn fsync(request: &Request, id: NodeId) -> io::Result<Flush> {
    let node = request.views[request.view()].nodes.get(id)?;
    let (file, may_be_held) = match &node.open {
        Some(open) => {
            let file = open
                .lease
                .as_ref()
                .map_or_else(|| open.file().clone(), |lease| lease.file.readable());
            (Some(file), !node.written_file().unwrap_or(node.backing).is_real())
        }
        None => (node.paths.first().and_then(|dir| request.tree.open(dir).ok()), true),
    };
    let mut files = Vec::from_iter(file);
    if may_be_held {
        files.extend(request.holding.sync_handles().map(ReadFile::from));
    }
    Ok(request.unflushed.flush(&request.store, request.journal.sync_handle()?, files))
}
