//! Answers the requests of a jail's git.

use std::os::unix::net::UnixStream;

use serde_json::Value;

use super::errand::{Errand, Requester};
use super::fetch;
use super::listing::Listing;
use super::protocol::{Action, Granted, REQUEST_LIMIT, Request};
use super::push::Push;
use super::scratch::Scratch;
use crate::daemon::socket::{self, json};
use crate::error::{Doing, Error, Result};
use crate::fs::FileSystem;
use crate::git::remote::Address;
use crate::jail::Service;
use crate::jail::services::{PushRule, RemoteRule};
use crate::journal::{Event, Op};
use crate::project::Project;

/// Serves a connection from a jail.
pub fn serve(project: &Project, core: &FileSystem, jail: &dyn Requester, stream: UnixStream) {
    let answer = match socket::receive(&stream, REQUEST_LIMIT) {
        Ok(Some(request)) => answer(project, core, jail, &request, &stream),
        _ => Err(Error::new("that request is too long, or not one that a jail may make")),
    };
    // A fetch has been answered, and its connection is closed. Otherwise the jail has gone.
    let _ = socket::send(&stream, &answer);
}

fn answer(
    project: &Project,
    core: &FileSystem,
    jail: &dyn Requester,
    request: &Request,
    stream: &UnixStream,
) -> Result<Value> {
    request.check()?;
    let Request { remote: name, action } = request;
    let mut grants = jail.grants_for(name);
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
    let recorder = &jail.recorder().ok_or_else(|| Error::new("the run is over"))?;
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
        jail.note_refused(wanted);
        return Err(
            refusal.hint(format!("a person can allow it, outside the jail, with `{command}`"))
        );
    };
    let place = if pushes { &remote.found.push } else { &remote.found.fetch };
    // A grant that was made for an earlier URL allows nothing at this one.
    grants.retain(|(_, other)| !pushes || other.found.push.url == place.url);
    let services: Vec<_> = grants.into_iter().map(|(service, _)| service).collect();
    let shown = format!("remote {name} at {}", place.shown());
    let errand = Errand { project, core, jail, recorder, remote: &remote, services, shown };
    carry_out(&errand, action, stream)
        .inspect_err(|error| errand.note(Op::Failed, error.to_string()))
}

fn carry_out(errand: &Errand, action: &Action, stream: &UnixStream) -> Result<Value> {
    let (found, is_granted) = (&errand.remote.found, || errand.is_granted());
    let scratch = Scratch::new(errand.project, found, &is_granted)?;
    match action {
        Action::Probe | Action::Fetch => {
            errand.record(Op::Fetch, "for the jail's git".into())?;
            fetch::relay(found, &scratch, stream).map(json)
        }
        Action::List => {
            errand.record(Op::Fetch, "the list of branches, for a push".into())?;
            Ok(json(Listing::of(&scratch, &found.push.url)?.for_jail()))
        }
        Action::Push { updates, is_dry_run } => {
            let rule = |service: &Service| match service {
                Service::Push(rule) => Some(rule.clone()),
                _ => None,
            };
            let rules: Vec<_> = errand.services.iter().filter_map(rule).collect();
            errand.record(Op::Fetch, "what the check of a push needs".into())?;
            let push = Push::begin(errand, &scratch, &rules)?;
            Ok(json(if *is_dry_run { push.rehearse(updates) } else { push.carry_out(updates) }))
        }
    }
}
