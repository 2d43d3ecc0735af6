//! The operations whose work is done on a descriptor, after the lock has been released.

use std::io;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use super::request::Request;
use super::unapproved;
use crate::content::ReadFile;
use crate::fs::parts::{Flush, NodeId};

/// A program that opens a larger file may well read only a part of it.
const MOST_OFFERED: u64 = 64 << 10;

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

/// The content of a small file that has just been opened to be read, for the kernel to have before it
/// asks. That saves it the request, and another for the access time which the request would outdate.
///
/// The kernel locks each page to take it. So the file must have no other handle, whose request could
/// be waiting for the view's thread with a page locked.
pub fn content_to_offer(request: &Request, handle: u64) -> Option<Vec<u8>> {
    let view = &request.views[request.view()];
    let (handle, open) = view.handle(handle).ok()?;
    let node = view.nodes.get(handle.node).ok()?;
    let is_plain = view.side().is_confined() && handle.secret.is_none() && node.stand_in.is_none();
    if !is_plain || !open.has_one_reader_only() || !(1..=MOST_OFFERED).contains(&node.last.size) {
        return None;
    }
    open.file().read_cached(node.last.size as usize)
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
        None => match node.backing.object() {
            Some(object) => (request.holding.files().open(object).ok(), true),
            None => (node.paths.first().and_then(|path| request.tree.open(path).ok()), true),
        },
    };
    let mut files = Vec::from_iter(file);
    if may_be_held {
        files.extend(request.holding.sync_handles().map(ReadFile::from));
    }
    Ok(request.unflushed.flush(&request.store, request.journal.sync_handle()?, files))
}
