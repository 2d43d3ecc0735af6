//! Sockets in a jail's network namespace, for the daemon to bind or connect.
//!
//! A socket stays in the namespace where it was made. So `jail-init` makes each one and passes it
//! out. The user owns that namespace, so the daemon may bind ports there that the jail cannot.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};
use serde::{Deserialize, Serialize};

use super::link::Link;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum SocketKind {
    Tcp4,
    Tcp6,
    Udp4,
    /// For rtnetlink(7).
    Routes,
}

/// The side that is outside the jail. Each message is answered before the next is sent.
pub struct Sockets {
    link: Link,
    /// Whether the last answer has yet to be read, because it did not come in time.
    is_owed: Mutex<bool>,
}

impl Sockets {
    /// Takes the first connection to the socket for questions. `jail-init` has made it before the
    /// command could start.
    pub fn accept(questions: &UnixListener) -> io::Result<Self> {
        let (stream, _) = questions.accept()?;
        if sockopt::socket_peercred(&stream)?.pid != sockopt::socket_peercred(questions)?.pid {
            return Err(io::Error::other("the first connection is not from jail-init"));
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { link: Link(stream.into()), is_owed: Mutex::new(false) })
    }

    pub fn make(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        let mut is_owed = self.is_owed.lock();
        if std::mem::replace(&mut *is_owed, true) {
            self.link.receive::<i32>()?;
        }
        self.link.send(&kind, &[])?;
        let (errno, mut fds) =
            self.link.receive::<i32>()?.ok_or(io::ErrorKind::ConnectionAborted)?;
        *is_owed = false;
        // With no error and no socket, this process had no room for another descriptor.
        fds.pop().ok_or(io::Error::from_raw_os_error(if errno == 0 { libc::EMFILE } else { errno }))
    }
}

/// The side in `jail-init`. It answers on a thread of its own, until the other side has gone.
pub(super) fn serve(questions: &str) -> io::Result<()> {
    let link = Link(UnixStream::connect(questions)?.into());
    let answer = move || -> io::Result<()> {
        while let Some((kind, _)) = link.receive()? {
            let (family, kind) = match kind {
                SocketKind::Tcp4 => (AddressFamily::INET, SocketType::STREAM),
                SocketKind::Tcp6 => (AddressFamily::INET6, SocketType::STREAM),
                SocketKind::Udp4 => (AddressFamily::INET, SocketType::DGRAM),
                SocketKind::Routes => (AddressFamily::NETLINK, SocketType::RAW),
            };
            match socket_with(family, kind, SocketFlags::CLOEXEC, None) {
                Ok(socket) => link.send(&0, &[socket.as_fd()])?,
                Err(errno) => link.send(&errno.raw_os_error(), &[])?,
            }
        }
        Ok(())
    };
    std::thread::Builder::new().spawn(answer).map(drop)
}
