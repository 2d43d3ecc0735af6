//! What the agent may ask from inside its jail. This socket has its own types, so that nothing
//! added to the control socket reaches it. An answer never has an id that a decision would take, and a
//! question decides nothing.

use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::protocol::{Explained, JailStatus};
use super::socket;
use crate::error::{Doing, Error, Result};
use crate::fs::listing::ListedChange;
use crate::holding::{Note, Rejection, Which};
use crate::path::RelPath;
use crate::policy::RuleInfo;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Answered with [`Overview`].
    Status,
    /// Answered with [`Overview`]. Asked again on the same connection, it is answered once that differs.
    Follow,
    /// Answered with a size, or null if there is no such version. So many bytes come after the line.
    Content { alias: String, path: RelPath, which: Which },
    /// An absolute path with no `..`. Answered with [`AboutPath`], or null outside the project.
    Path(#[serde(with = "crate::bytes")] PathBuf),
    /// Makes a savepoint, which may have a name. Answered with its number.
    Savepoint(Option<String>),
    /// Answered with null. The connection then belongs to that service, which checks the grant.
    Open(Channel),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Remotes,
    Signer,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    #[serde(with = "crate::bytes")]
    pub project: PathBuf,
    pub jail: JailStatus,
    pub refused_secrets: Vec<RelPath>,
    /// The dotenv files that were read without their values.
    #[serde(default)]
    pub stood_in: Vec<RelPath>,
    /// The first few changes, each by the path that names it.
    pub held: Vec<(RelPath, Arc<RuleInfo>)>,
    /// The same changes with their versions. An older daemon gives none.
    #[serde(default)]
    pub listed: Vec<ListedChange>,
    pub held_count: usize,
    #[serde(default)]
    pub git_notes: Vec<Note>,
    /// Those of this run, and recent ones from before it. The oldest comes first.
    #[serde(default)]
    pub rejections: Vec<Rejection>,
    /// The size limit, if the state has reached it.
    #[serde(default)]
    pub state_full: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AboutPath {
    pub explained: Explained,
    /// The rule under which a change to it is held now.
    pub held: Option<Arc<RuleInfo>>,
    /// It is a secret that has not been granted.
    pub unreadable: bool,
}

/// Asks the daemon, from inside a jail.
pub fn ask<T: DeserializeOwned>(question: &Question) -> Result<T> {
    converse(question).map(|(answer, _)| answer)
}

/// Connects to a service of the daemon's, from inside a jail. The jail's side speaks first.
pub fn open(channel: Channel) -> Result<UnixStream> {
    converse(&Question::Open(channel)).map(|((), stream)| stream)
}

/// Asks a [`Question::Content`], from inside a jail.
pub fn content(question: &Question) -> Result<Option<Vec<u8>>> {
    let exchange = || -> io::Result<Result<Option<Vec<u8>>>> {
        let stream = UnixStream::connect(crate::jail::ASK_SOCKET)?;
        socket::send(&stream, question)?;
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        stream.read_until(b'\n', &mut line)?;
        let mut content = match serde_json::from_slice::<Result<Option<usize>>>(&line)? {
            Ok(Some(size)) => vec![0; size],
            without => return Ok(without.map(|_| None)),
        };
        stream.read_exact(&mut content).map(|()| Ok(Some(content)))
    };
    exchange().doing("ask the daemon")?
}

/// The answers to [`Question::Follow`]. They end when the reader of them or the daemon has gone.
pub struct Following<'a> {
    stream: UnixStream,
    reader: BorrowedFd<'a>,
    failure: Option<Error>,
}

impl<'a> Following<'a> {
    pub fn start(reader: BorrowedFd<'a>) -> Result<Self> {
        let stream = UnixStream::connect(crate::jail::ASK_SOCKET).doing("ask the daemon")?;
        Ok(Self { stream, reader, failure: None })
    }

    /// Fails if it was the daemon that went.
    pub fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    fn exchange(&self) -> io::Result<Option<Result<Overview>>> {
        socket::send(&self.stream, &Question::Follow)?;
        let mut fds = [
            PollFd::new(&self.stream, PollFlags::IN),
            PollFd::from_borrowed_fd(self.reader, PollFlags::empty()),
        ];
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        if !fds[1].revents().is_empty() {
            return Ok(None);
        }
        Ok(Some(socket::receive(&self.stream, u64::MAX)?.ok_or(io::ErrorKind::UnexpectedEof)?))
    }
}

impl Iterator for Following<'_> {
    type Item = Result<Overview>;

    fn next(&mut self) -> Option<Self::Item> {
        self.exchange().doing("ask the daemon").map_err(|error| self.failure = Some(error)).ok()?
    }
}

fn converse<T: DeserializeOwned>(question: &Question) -> Result<(T, UnixStream)> {
    let exchange = || -> io::Result<(Result<T>, _)> {
        let stream = UnixStream::connect(crate::jail::ASK_SOCKET)?;
        socket::send(&stream, question)?;
        let answer = socket::receive(&stream, u64::MAX)?.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok((answer, stream))
    };
    let (answer, stream) = exchange().doing("ask the daemon")?;
    Ok((answer?, stream))
}
