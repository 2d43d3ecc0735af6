//! `--remote` and `--push`: fetches and pushes for a jail, with credentials that stay outside it.
//! `docs/remotes.md` gives the rules.

mod branches;
mod fetch;
mod found;
mod listing;
mod made;
pub mod protocol;
mod push;
mod refused;
mod scratch;
mod user_git;

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use serde_json::Value;

pub use self::fetch::pump;
pub use self::found::Found;
use self::listing::Listing;
use self::protocol::{Action, Granted, REQUEST_LIMIT, Request};
use self::push::Push;
pub(super) use self::refused::Refused;
use self::scratch::Scratch;
use super::grants::Recorder;
use super::jailed::Surroundings;
use super::means::Means;
use super::server::Daemon;
use super::socket::{self, json};
use crate::error::{Doing, Error, Result};
use crate::fs::ViewId;
use crate::git::remote::{Address, routes};
use crate::jail::Service;
use crate::jail::services::{PushRule, RemoteRule};
use crate::journal::{Event, Op};
use crate::text::start_of;
use crate::user_environment::UserEnvironment;

/// How many characters of a refusal or a failure are recorded.
const DETAIL_LIMIT: usize = 1000;

/// A granted remote. Its URLs and the user's settings are fixed.
pub struct Remote {
    found: Found,
    view: ViewId,
}

impl Remote {
    pub(super) fn to_fetch(
        rule: &RemoteRule,
        jail: &Surroundings,
        user: &UserEnvironment,
    ) -> Result<Arc<Self>> {
        Self::prepare(rule, jail, user, Found::shown_for_fetch)
    }

    pub(super) fn to_push(
        rule: &PushRule,
        jail: &Surroundings,
        user: &UserEnvironment,
    ) -> Result<Arc<Self>> {
        Self::prepare(&rule.remote, jail, user, Found::shown_for_push)
    }

    fn prepare(
        RemoteRule { name, url }: &RemoteRule,
        jail: &Surroundings,
        user: &UserEnvironment,
        shown: fn(&Found) -> String,
    ) -> Result<Arc<Self>> {
        let found = Found::look_up(&jail.project, name, user)?;
        if *url != Some(shown(&found)) {
            return Err(Error::new(format_args!("the URL of {name} has just changed"))
                .hint("look at it with `git remote -v`, and try again"));
        }
        if let Some(doubt) = found.doubt()? {
            return Err(doubt);
        }
        routes::write(&jail.project, &found.git.remotes())?;
        Ok(Arc::new(Self { found, view: jail.view }))
    }
}

/// Serves a connection from the jail with this number, on a thread of its own.
pub(super) fn serve(daemon: &Daemon, jail: u64, stream: UnixStream) {
    let answer = match socket::receive(&stream, REQUEST_LIMIT) {
        Ok(Some(request)) => answer(daemon, jail, &request, &stream),
        _ => Err(Error::new("that request is too long, or not one that a jail may make")),
    };
    // A fetch has been answered, and its connection is closed. Otherwise the jail has gone.
    let _ = socket::send(&stream, &answer);
}

fn answer(daemon: &Daemon, jail: u64, request: &Request, stream: &UnixStream) -> Result<Value> {
    request.check()?;
    let Request { remote: name, action } = request;
    let mut grants = grants(daemon, jail, name);
    let pushes = matches!(action, Action::List | Action::Push { .. });
    if pushes {
        grants.retain(|(service, _)| matches!(service, Service::Push(_)));
    }
    let newest = grants.last().cloned();
    if let Action::Probe = action {
        return Ok(json(newest.map(|(_, remote)| Granted {
            urls: vec![remote.found.fetch.shown(), remote.found.push.shown()],
            is_stateless: remote.found.fetch.address == Address::Http,
        })));
    }
    let recorder = daemon.access.lock().jails.get(&jail).map(|jail| jail.grants.recorder.clone());
    let recorder = &recorder.ok_or_else(|| Error::new("the run is over"))?;
    let Some((_, remote)) = newest else {
        let remote = RemoteRule { name: name.clone(), url: None };
        let (wanted, what) = if pushes {
            (Service::Push(PushRule { remote, branches: Vec::new() }), "pushing to")
        } else {
            (Service::Remote(remote), "the remote")
        };
        let refusal = Error::new(format_args!("{what} {name} is not granted"));
        let (service, detail) = (Some(wanted.to_string()), Some(refusal.to_string()));
        let event = Event { op: Op::Refuse, service, detail, ..Event::default() };
        recorder.record(event).doing("write the journal")?;
        let command = format!("holdfs grant {}", wanted.as_option());
        if let Some(jail) = daemon.access.lock().jails.get_mut(&jail) {
            jail.refused_remotes.add(wanted);
        }
        return Err(
            refusal.hint(format!("a person can allow it, outside the jail, with `{command}`"))
        );
    };
    let place = if pushes { &remote.found.push } else { &remote.found.fetch };
    // A grant that was made for an earlier URL allows nothing at this one.
    grants.retain(|(_, other)| !pushes || other.found.push.url == place.url);
    let services: Vec<_> = grants.into_iter().map(|(service, _)| service).collect();
    let shown = format!("remote {name} at {}", place.shown());
    let errand = Errand { daemon, jail, recorder, remote: &remote, services, shown };
    errand.run(action, stream).inspect_err(|error| errand.note(Op::Failed, error.to_string()))
}

/// The jail's grants for the remote with this name, oldest first.
fn grants(daemon: &Daemon, jail: u64, name: &str) -> Vec<(Service, Arc<Remote>)> {
    let access = daemon.access.lock();
    let Some(jail) = access.jails.get(&jail) else { return Vec::new() };
    let of_remote = |target| match jail.grants.means().get(target)? {
        Means::Remote(remote) if remote.found.name == name => {
            Some((target.service()?.clone(), remote.clone()))
        }
        _ => None,
    };
    jail.grants.targets().filter_map(of_remote).collect()
}

/// One request that a grant allows.
struct Errand<'a> {
    daemon: &'a Daemon,
    jail: u64,
    recorder: &'a Recorder,
    remote: &'a Remote,
    /// The grants that it relies on. It ends when any of them does.
    services: Vec<Service>,
    /// The remote, as the journal names it.
    shown: String,
}

impl Errand<'_> {
    fn run(&self, action: &Action, stream: &UnixStream) -> Result<Value> {
        let (found, is_granted) = (&self.remote.found, || self.is_granted());
        let scratch = Scratch::new(&self.daemon.project, found, &is_granted)?;
        match action {
            Action::Probe | Action::Fetch => {
                self.record(Op::Fetch, "for the jail's git".into())?;
                fetch::relay(found, &scratch, stream).map(json)
            }
            Action::List => {
                self.record(Op::Fetch, "the list of branches, for a push".into())?;
                Ok(json(Listing::of(&scratch, &found.push.url)?.for_jail()))
            }
            Action::Push { updates, is_dry_run } => {
                let rule = |service: &Service| match service {
                    Service::Push(rule) => Some(rule.clone()),
                    _ => None,
                };
                let rules: Vec<_> = self.services.iter().filter_map(rule).collect();
                self.record(Op::Fetch, "what the check of a push needs".into())?;
                let push = Push::begin(self, &scratch, &rules)?;
                Ok(json(if *is_dry_run { push.rehearse(updates) } else { push.carry_out(updates) }))
            }
        }
    }

    fn is_granted(&self) -> bool {
        let now = grants(self.daemon, self.jail, &self.remote.found.name);
        self.services.iter().all(|needed| now.iter().any(|(service, _)| service == needed))
    }

    fn event(&self, op: Op, detail: &str) -> Event {
        let (service, detail) = (Some(self.shown.clone()), Some(start_of(detail, DETAIL_LIMIT)));
        Event { op, service, detail, ..Event::default() }
    }

    /// Records a use of the grant before it begins.
    fn record(&self, op: Op, detail: String) -> Result<()> {
        let mut is_recorded = false;
        let event = |is_granted: bool| {
            is_recorded = is_granted;
            is_granted.then(|| self.event(op, &detail))
        };
        self.recorder.record_use(|| self.is_granted(), event).doing("write the journal")?;
        if is_recorded { Ok(()) } else { Err(Error::new("the grant has ended")) }
    }

    /// Records a refusal or a failure.
    fn note(&self, op: Op, detail: String) {
        if let Err(error) = self.recorder.record(self.event(op, &detail)) {
            log::warn!("cannot write the journal: {error}");
        }
    }
}
