//! Answers what the agent asks from inside its jail.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::bytes::show;
use crate::daemon::access::{Access, Jail};
use crate::daemon::ask::{AboutPath, Channel, Overview, Question};
use crate::daemon::follow::{Follower, Look};
use crate::daemon::protocol::Explained;
use crate::daemon::recorder::Recorder;
use crate::daemon::services::remotes::{self, Remote, Requester};
use crate::daemon::services::signer;
use crate::daemon::socket::{self, json};
use crate::error::{Doing, Error, Result};
use crate::fs::ViewHandle;
use crate::fs::jobs::undo::save_for_jail;
use crate::fs::questions::{Questions, Summary};
use crate::holding::Rejection;
use crate::jail::Service;
use crate::path::RelPath;
use crate::policy::Policy;
use crate::project::Project;

const QUESTION_LIMIT: u64 = 32 << 10;
const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);
/// Each has a thread and an inotify instance, and counts among the questions in hand.
const MOST_FOLLOWERS: usize = 8;

/// Answers one jail. Each question in hand has a clone of it.
pub struct Desk {
    project: Project,
    questions: Arc<Questions>,
    access: Arc<Access>,
    jail: u64,
    view: ViewHandle,
    /// Each follower has a clone.
    followers: Arc<()>,
}

impl Desk {
    pub fn new(
        project: Project,
        questions: Arc<Questions>,
        access: Arc<Access>,
        jail: u64,
        view: ViewHandle,
    ) -> Arc<Self> {
        Arc::new(Self { project, questions, access, jail, view, followers: Arc::default() })
    }

    /// Takes a connection, and returns at once.
    pub fn serve(self: &Arc<Self>, stream: UnixStream) -> io::Result<()> {
        if Arc::strong_count(self) > AT_ONCE {
            return Ok(());
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let desk = self.clone();
        // A failure to answer is the jail's own: it has hung up, or does not read.
        thread::Builder::new().spawn(move || drop(desk.converse(stream))).map(drop)
    }

    fn converse(&self, stream: UnixStream) -> io::Result<()> {
        let Ok(Some(question)) = socket::receive(&stream, QUESTION_LIMIT) else {
            return refuse(&stream, Error::new("that is not a question that a jail may ask"));
        };
        match question {
            Question::Status => {
                let summary = self.policy().and_then(|policy| self.questions.summary(&policy));
                socket::send(&stream, &summary.and_then(|summary| self.overview(&summary)))
            }
            Question::Follow => self.follow(&stream),
            Question::Content { alias, path, which } => {
                let content = self.policy().and_then(|policy| {
                    self.questions.content(&self.project, &policy, (&alias, &path, &which))
                });
                let size = content.as_ref().map(|content| content.as_ref().map(Vec::len));
                socket::send(&stream, &size)?;
                (&stream).write_all(&content.ok().flatten().unwrap_or_default())
            }
            Question::Path(path) => socket::send(&stream, &self.about(&path)),
            Question::Savepoint(name) => {
                let asker = (self.view.run(), self.jail);
                let made = save_for_jail(&mut self.view.core().job(), name.as_deref(), asker);
                socket::send(&stream, &made)
            }
            Question::Open(channel) => {
                socket::send(&stream, &Ok::<_, Error>(()))?;
                self.open(channel, stream);
                Ok(())
            }
        }
    }

    fn open(&self, channel: Channel, stream: UnixStream) {
        match channel {
            Channel::Remotes => {
                remotes::serve(&self.project, self.view.core(), self, stream);
            }
            Channel::Signer => {
                let parts = |jail: &Jail| (jail.recorder(), jail.signer());
                signer::serve(&self.project, stream, || self.access.with_jail(self.jail, parts));
            }
        }
    }

    /// Gives an answer for each time that the question is asked, so a slow reader misses answers
    /// and none pile up.
    fn follow(&self, stream: &UnixStream) -> io::Result<()> {
        let place = self.followers.clone();
        if Arc::strong_count(&place) > 1 + MOST_FOLLOWERS {
            let full = format!("a jail can follow the queue {MOST_FOLLOWERS} times at once");
            return refuse(stream, Error::new(full).hint("end another `holdfs status --follow`"));
        }
        stream.set_read_timeout(None)?;
        let look = || -> Result<Look> {
            let summary = self.questions.fresh_summary(&self.policy()?)?;
            Ok(Look {
                answer: json(self.overview(&summary)?),
                queue: summary.queue.clone(),
                is_provisional: summary.is_git_behind,
                alarms: Vec::new(),
            })
        };
        let mut follower = Follower::new(&self.project, stream.as_fd());
        while let Some(answer) = follower.next_answer(look) {
            socket::send(stream, &answer)?;
            if !matches!(socket::receive(stream, QUESTION_LIMIT)?, Some(Question::Follow)) {
                break;
            }
        }
        Ok(())
    }

    fn policy(&self) -> Result<Arc<Policy>> {
        self.view.policy().ok_or_else(over)
    }

    fn overview(&self, summary: &Summary) -> Result<Overview> {
        let Summary { queue, listed, rejections, state_full, .. } = summary;
        let held = queue.held.iter().take(listed.len());
        Ok(Overview {
            project: self.project.root.clone(),
            jail: self.access.jail_statuses(Some(self.jail)).pop().ok_or_else(over)?,
            stood_in: self.access.stood_in(Some(self.view.id())),
            refused_secrets: self.access.refused_secrets(Some(self.view.id())),
            held: held.map(|change| (change.label().clone(), change.rule.clone())).collect(),
            listed: listed.clone(),
            held_count: queue.held.len(),
            git_notes: queue.notes.clone(),
            rejections: Rejection::for_jail(rejections, self.jail, jiff::Timestamp::now()),
            state_full: *state_full,
        })
    }

    fn about(&self, path: &Path) -> Result<Option<AboutPath>> {
        let Ok(inside) = path.strip_prefix(&self.project.root) else { return Ok(None) };
        let path = RelPath::new(inside.as_os_str().as_bytes())
            .map_err(|invalid| Error::new(format_args!("{} is {invalid}", show(path))))?;
        let (core, policy) = (self.view.core(), self.policy()?);
        let held = self.questions.summary(&policy)?.rules.get(&path).cloned();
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

fn refuse(stream: &UnixStream, why: Error) -> io::Result<()> {
    socket::send(stream, &Err::<(), _>(why))
}

fn over() -> Error {
    Error::new("the run is over")
}
