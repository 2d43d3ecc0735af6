//! What the agent may ask from inside its jail. This socket has its own types, so that nothing
//! added to the control socket reaches it. An answer never has an id, and a question decides nothing.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::server::Daemon;
use super::socket::json;
use super::{Explained, JailStatus, remotes, signer, socket};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::fs::ViewId;
use crate::holding::{Change, Note};
use crate::path::RelPath;
use crate::policy::RuleInfo;

const QUESTION_LIMIT: u64 = 32 << 10;
const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);
const HELD_LISTED: usize = 200;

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

/// Answers one jail. Each question in hand has a clone of it.
pub(super) struct Desk {
    daemon: Arc<Daemon>,
    jail: u64,
    view: ViewId,
}

impl Desk {
    pub fn new(daemon: Arc<Daemon>, jail: u64, view: ViewId) -> Arc<Self> {
        Arc::new(Self { daemon, jail, view })
    }

    /// Takes a connection, and returns at once.
    pub fn serve(self: &Arc<Self>, stream: UnixStream) -> io::Result<()> {
        if Arc::strong_count(self) > AT_ONCE {
            return Ok(());
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let desk = self.clone();
        let converse = move || {
            let question = socket::receive(&stream, QUESTION_LIMIT).ok().flatten();
            let answer = match &question {
                Some(question) => desk.answer(question),
                None => Err(Error::new("that is not a question that a jail may ask")),
            };
            match (socket::send(&stream, &answer), question) {
                (Ok(()), Some(Question::Open(Channel::Remotes))) => {
                    remotes::serve(&desk.daemon, desk.jail, stream);
                }
                (Ok(()), Some(Question::Open(Channel::Signer))) => {
                    signer::serve(&desk.daemon, desk.jail, stream);
                }
                _ => {}
            }
        };
        thread::Builder::new().spawn(converse).map(drop)
    }

    fn answer(&self, question: &Question) -> Result<Value> {
        match question {
            Question::Status => self.overview().map(json),
            Question::Path(path) => self.about(path).map(json),
            Question::Open(_) => Ok(Value::Null),
        }
    }

    fn overview(&self) -> Result<Overview> {
        let jail = self.daemon.access.lock().jails.get(&self.jail).map(|jail| jail.status());
        let held = self.daemon.core.lock().held()?;
        let git_notes = self.daemon.core.lock().git_notes();
        let named = |change: &Change| (change.label().clone(), change.rule.clone());
        Ok(Overview {
            project: self.daemon.project.root.clone(),
            jail: jail.ok_or_else(over)?,
            stood_in: self.daemon.stood_in(Some(self.view)),
            refused_secrets: self.daemon.refused_secrets(Some(self.view)),
            held: held.iter().take(HELD_LISTED).map(named).collect(),
            held_count: held.len(),
            git_notes,
        })
    }

    fn about(&self, path: &Path) -> Result<Option<AboutPath>> {
        let Ok(inside) = path.strip_prefix(&self.daemon.project.root) else { return Ok(None) };
        let path = RelPath::new(inside.as_os_str().as_bytes())
            .map_err(|invalid| Error::new(format_args!("{} is {invalid}", show(path))))?;
        let mut core = self.daemon.core.lock();
        let policy = core.policy_of(self.view).ok_or_else(over)?;
        let mut edits = core.held()?.into_iter().flat_map(|change| change.edits);
        let held = edits.find(|edit| edit.path == path).map(|edit| edit.rule);
        let explanation = core.explain(&policy, &path).doing(format_args!("look at {path}"))?;
        let explained = Explained::new(&path, explanation);
        let is_secret =
            core.is_secret(&policy, &path) || explained.secret && core.tree().is_dir(&path);
        let unreadable = is_secret && !core.is_granted(self.view, &path);
        Ok(Some(AboutPath { explained, held, unreadable }))
    }
}

fn over() -> Error {
    Error::new("the run is over")
}
