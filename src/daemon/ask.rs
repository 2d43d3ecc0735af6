//! What the agent may ask from inside its jail. This socket has its own types, so that nothing
//! added to the control socket reaches it. An answer never has an id, and a question decides nothing.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::protocol::{Explained, JailStatus};
use super::socket;
use crate::error::{Doing, Result};
use crate::holding::Note;
use crate::path::RelPath;
use crate::policy::RuleInfo;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Answered with [`Overview`].
    Status,
    /// An absolute path with no `..`. Answered with [`AboutPath`], or null outside the project.
    Path(#[serde(with = "crate::bytes")] PathBuf),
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
    pub held_count: usize,
    #[serde(default)]
    pub git_notes: Vec<Note>,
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
