//! Answers what the agent asks from inside its jail.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::bytes::show;
use crate::daemon::access::{Access, Jail};
use crate::daemon::ask::{AboutPath, Channel, Overview, Question};
use crate::daemon::protocol::Explained;
use crate::daemon::recorder::Recorder;
use crate::daemon::services::remotes::{self, Remote, Requester};
use crate::daemon::services::signer;
use crate::daemon::socket::{self, json};
use crate::error::{Doing, Error, Result};
use crate::fs::ViewHandle;
use crate::fs::questions::Questions;
use crate::jail::Service;
use crate::path::RelPath;
use crate::project::Project;

const QUESTION_LIMIT: u64 = 32 << 10;
const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);
const HELD_LISTED: usize = 200;

/// Answers one jail. Each question in hand has a clone of it.
pub struct Desk {
    project: Project,
    questions: Arc<Questions>,
    access: Arc<Access>,
    jail: u64,
    view: ViewHandle,
}

impl Desk {
    pub fn new(
        project: Project,
        questions: Arc<Questions>,
        access: Arc<Access>,
        jail: u64,
        view: ViewHandle,
    ) -> Arc<Self> {
        Arc::new(Self { project, questions, access, jail, view })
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
                    remotes::serve(&desk.project, desk.view.core(), &*desk, stream);
                }
                (Ok(()), Some(Question::Open(Channel::Signer))) => {
                    let parts = |jail: &Jail| (jail.recorder(), jail.signer());
                    signer::serve(&desk.project, stream, || {
                        desk.access.with_jail(desk.jail, parts)
                    });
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
        let jail = self.access.jail_statuses(Some(self.jail)).pop();
        let summary = self.questions.summary()?;
        Ok(Overview {
            project: self.project.root.clone(),
            jail: jail.ok_or_else(over)?,
            stood_in: self.access.stood_in(Some(self.view.id())),
            refused_secrets: self.access.refused_secrets(Some(self.view.id())),
            held: summary.changes.iter().take(HELD_LISTED).cloned().collect(),
            held_count: summary.changes.len(),
            git_notes: summary.git_notes.clone(),
        })
    }

    fn about(&self, path: &Path) -> Result<Option<AboutPath>> {
        let Ok(inside) = path.strip_prefix(&self.project.root) else { return Ok(None) };
        let path = RelPath::new(inside.as_os_str().as_bytes())
            .map_err(|invalid| Error::new(format_args!("{} is {invalid}", show(path))))?;
        let (core, policy) = (self.view.core(), self.view.policy().ok_or_else(over)?);
        let held = self.questions.summary()?.rules.get(&path).cloned();
        let explanation = core.explain(&policy, &path).doing(format_args!("look at {path}"))?;
        let explained = Explained::new(&path, explanation);
        let is_secret =
            core.is_secret(&policy, &path) || explained.secret && core.tree().is_dir(&path);
        let unreadable = is_secret && !self.view.is_granted(&path);
        Ok(Some(AboutPath { explained, held, unreadable }))
    }
}

impl Requester for Desk {
    fn recorder(&self) -> Option<Recorder> {
        self.access.with_jail(self.jail, Jail::recorder)
    }

    fn grants_for(&self, name: &str) -> Vec<(Service, Arc<Remote>)> {
        self.access.with_jail(self.jail, |jail| jail.remotes_named(name)).unwrap_or_default()
    }

    fn note_refused(&self, wanted: Service) {
        self.access.note_refused_remote(self.jail, wanted);
    }
}

fn over() -> Error {
    Error::new("the run is over")
}
