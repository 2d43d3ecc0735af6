//! The project's lock and its control socket, both in the state directory, which only the user can
//! enter.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bytes::show;
use crate::content::link_to;
use crate::error::{Doing, Result};
use crate::own_files;
use crate::project::Project;

const SOCKET: &str = "control.sock";

pub fn json(reply: impl Serialize) -> serde_json::Value {
    serde_json::to_value(reply).expect("replies have only text keys")
}

/// Whoever has it may open the holding area and write the journal.
pub struct Lock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl Lock {
    pub fn try_take(project: &Project) -> Result<Option<Self>> {
        // The directory itself is locked, so that this needs no room on the disk.
        let locking = format!("lock {}", show(&project.state));
        let dir = File::open(&project.state).doing(&locking)?;
        match dir.try_lock() {
            Ok(()) => Ok(Some(Self(dir))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).doing(&locking),
        }
    }
}

/// A socket's path has at most 107 bytes, so it is reached through a descriptor of its directory.
fn with_address<T>(project: &Project, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let dir = File::open(&project.state)?;
    act(link_to(&dir).join(SOCKET))
}

pub fn connect(project: &Project) -> Option<UnixStream> {
    with_address(project, UnixStream::connect).ok()
}

pub fn listen(project: &Project, _: &Lock) -> Result<UnixListener> {
    remove(project);
    let bind = |address: PathBuf| {
        let listener = own_files::listen(&address)?;
        own_files::close_to_others(&address).map(|()| listener)
    };
    with_address(project, bind)
        .doing(format_args!("listen on {}", show(&project.state.join(SOCKET))))
}

pub fn remove(project: &Project) {
    // If it stays, nobody listens on it, which is the same.
    let _ = own_files::remove(&project.state.join(SOCKET));
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

/// `None` if the other end closed before a whole message of at most `limit` bytes.
pub fn receive<T: DeserializeOwned>(stream: &UnixStream, limit: u64) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    match BufReader::new(stream.take(limit)).read_until(b'\n', &mut line) {
        Err(error) if error.kind() != io::ErrorKind::ConnectionReset => Err(error),
        _ if !line.ends_with(b"\n") => Ok(None),
        _ => Ok(Some(serde_json::from_slice(&line)?)),
    }
}

/// What `holdfs run` says after its request. It is two bytes, so that descriptors can go with it.
#[derive(Clone, Copy)]
pub enum Step {
    /// A line with [`crate::jail::Enforced`] follows.
    Attach,
    End(u8),
}

pub fn send_step(stream: &UnixStream, step: Step, fds: &[BorrowedFd]) -> io::Result<()> {
    let bytes = match step {
        Step::Attach => [b'A', 0],
        Step::End(status) => [b'E', status],
    };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    rustix::net::sendmsg(stream, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// `None` if the other end has closed.
pub fn receive_step(stream: &UnixStream) -> io::Result<Option<(Step, Vec<OwnedFd>)>> {
    let (mut bytes, mut space) =
        ([0; 2], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
    let got =
        rustix::net::recvmsg(stream, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags)?;
    let fds = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.collect(),
        _ => Vec::new(),
    };
    Ok(match bytes[..got.bytes] {
        [b'A', _] => Some((Step::Attach, fds)),
        [b'E', status] => Some((Step::End(status), fds)),
        _ => None,
    })
}
