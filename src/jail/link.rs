//! The socket between the launcher, outside the jail, and `jail-init`, its first process.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

/// From the launcher.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The go-ahead. Carries a file with the [`Program`], then the three standard streams.
    Start {
        foreground: bool,
    },
    Signal(i32),
    /// Continues the command, in the foreground or the background of the jail's terminal.
    Continue {
        foreground: bool,
    },
}

/// From `jail-init`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The jail is made. Carries the proxy's listener, the listener for questions, a pidfd of
    /// `jail-init`, its mount table, and the master side of the jail's terminal if there is one.
    Ready,
    Stopped(i32),
    Ended(Ending),
}

/// How the command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Killed(i32),
}

impl Ending {
    /// As a shell reports it.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status,
            Self::Killed(signal) => 128 + signal as u8,
        }
    }
}

/// The command's environment does not pass through bubblewrap's or `jail-init`'s, where a
/// variable such as `LD_LIBRARY_PATH` could make them load the agent's code.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
}

const SPACE: usize = rustix::cmsg_space!(ScmRights(5));

pub struct Link(pub OwnedFd);

impl Link {
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (near, far) = rustix::net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
        Ok((Self(near), far))
    }

    /// If the other side is gone, it is [`Link::receive`] that says so.
    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(control.push(SendAncillaryMessage::ScmRights(fds)), "too many descriptors");
        let bytes = [IoSlice::new(&bytes)];
        let send = || rustix::net::sendmsg(&self.0, &bytes, &mut control, SendFlags::NOSIGNAL);
        match retry_on_intr(send) {
            Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// `None` once the other side is gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        let mut bytes = [0; 64];
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let length = loop {
            let into = &mut [IoSliceMut::new(&mut bytes)];
            match rustix::net::recvmsg(&self.0, into, &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A side that left orders unread is reported once, ahead of its last messages.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                received => break received?.bytes,
            }
        };
        if length == 0 {
            return Ok(None);
        }
        let mut fds = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                fds.extend(rights);
            }
        }
        Ok(Some((serde_json::from_slice(&bytes[..length])?, fds)))
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Caught signals, as a descriptor that either side can wait on beside the link.
pub type Signals = SignalDelivery<UnixStream, SignalOnly>;

pub fn catch(signals: &[i32]) -> io::Result<Signals> {
    let (read, write) = UnixStream::pair()?;
    SignalDelivery::with_pipe(read, write, SignalOnly, signals)
}

/// Waits until one of `fds` is ready.
pub fn wait(fds: &mut [PollFd]) -> io::Result<()> {
    retry_on_intr(|| poll(fds, None))?;
    Ok(())
}
