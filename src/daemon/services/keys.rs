//! The keys of `--key`: which ones a jail may use, and the record of their use. [`crate::keys`] has
//! the TLS and HTTP.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, OnceLock, Weak};

use hyper::http::request::Parts;
use parking_lot::Mutex;

use crate::daemon::recorder::Recorder;
use crate::error::{Doing, Error, Result};
use crate::jail::hosts::Destination;
use crate::jail::services::KeyRule;
use crate::jail::{HostRule, Interceptor, Placeholders, RefusedHost, Service, Tunnel};
use crate::journal::{Event, Op};
use crate::keys::relay::{self, Keeper, Problem};
use crate::keys::scrub::Scrubber;
use crate::keys::{Authority, Secret, Trust, request};
use crate::user_environment::UserEnvironment;
use crate::{mask, text};

/// How many problems are remembered for the person. The journal has them all.
const MAX_PROBLEMS: usize = 5;
/// How many characters of a request's method and path are recorded.
const REQUEST_RECORDED: usize = 200;

/// One grant's key.
pub struct Key {
    rule: KeyRule,
    secret: Secret,
    trust: Trust,
}

impl Key {
    pub fn prepare(rule: &KeyRule, keyring: &Keyring, user: &UserEnvironment) -> Result<Arc<Self>> {
        let secret = Secret::new(&rule.name, user.get(&rule.name))?;
        mask::learn(&[secret.to_mask(&rule.name)]);
        keyring.check_usable(rule)?;
        Ok(Arc::new(Self { rule: rule.clone(), secret, trust: Trust::of(user)? }))
    }
}

/// All of one jail's keys. A key's host is intercepted until the run ends, so that revoking the key
/// does not open the host to other credentials.
pub struct Keyring {
    recorder: Recorder,
    /// It stays empty in a jail that starts with no key.
    start: OnceLock<Start>,
    state: Mutex<State>,
}

/// What is fixed once the jail's command runs.
struct Start {
    rules: Vec<KeyRule>,
    authority: Authority,
    placeholders: BTreeMap<String, String>,
}

#[derive(Default)]
struct State {
    granted: Vec<Arc<Key>>,
    /// The last key of each rule, granted or not. The newest is last.
    known: Vec<Arc<Key>>,
    /// Every value that has been granted, since a host may send back an earlier one.
    secrets: Vec<Secret>,
    /// For `secrets`, once a reply has needed it.
    scrubber: Option<Arc<Scrubber>>,
    sockets: Vec<(Destination, Weak<TcpStream>)>,
    /// The latest last.
    problems: Vec<Error>,
}

impl Keyring {
    pub fn new(recorder: Recorder) -> Arc<Self> {
        Arc::new(Self { recorder, start: OnceLock::new(), state: Mutex::default() })
    }

    /// Makes what a new jail gets in place of the keys among `services`, if there are any.
    pub fn begin(
        &self,
        services: &[Service],
        user: &UserEnvironment,
    ) -> Result<Option<Placeholders>> {
        let rules = Vec::from_iter(services.iter().filter_map(Service::key).cloned());
        if rules.is_empty() {
            return Ok(None);
        }
        let mut variables = BTreeMap::new();
        for KeyRule { name, .. } in &rules {
            variables.insert(name.clone(), Secret::new(name, user.get(name))?.placeholder()?);
        }
        let authority =
            Authority::new(rules.iter().filter_map(|rule| rule.host.as_ref()?.domain()))?;
        let made = Placeholders { authority: authority.pem(), variables: variables.clone() };
        self.start.get_or_init(|| Start { rules, authority, placeholders: variables });
        Ok(Some(made))
    }

    /// What a person should know of the requests that holdfs answered itself. A host among
    /// `refused` may have been granted only by a key.
    pub fn problems(&self, refused: &[RefusedHost]) -> Vec<Error> {
        let state = self.state.lock();
        let is_missed = |rule: &&KeyRule| {
            let was_refused = |own: &HostRule| refused.iter().any(|asked| own.covers(&asked.host));
            rule.host.as_ref().is_some_and(was_refused)
                && state.granted.iter().all(|key| key.rule != **rule)
        };
        let missed = self.first_rules().iter().filter(is_missed).map(request::ended);
        state.problems.iter().cloned().chain(missed).collect()
    }

    fn first_rules(&self) -> &[KeyRule] {
        self.start.get().map_or(&[], |start| &start.rules)
    }

    fn check_usable(&self, rule: &KeyRule) -> Result<()> {
        if self.first_rules().iter().any(|first| first.covers(rule)) {
            return Ok(());
        }
        let number = self.recorder.id().number();
        let restart = format!("start it again with `holdfs run --key {rule}`");
        let hint = match self.first_rules().iter().find(|first| first.name == rule.name) {
            Some(first) => format!("grant `--key {first}`, as it had at first, or {restart}"),
            None => format!("{restart}; `--run N` grants a key to one run only"),
        };
        Err(Error::new(format_args!(
            "run {number} did not start with the key {rule}, and a running program can be given \
             neither a variable nor a certificate"
        ))
        .hint(hint))
    }

    /// Closes the connections to the hosts of the keys that have ended. It waits for nothing.
    pub fn set_granted(&self, granted: Vec<Arc<Key>>) {
        let state = &mut *self.state.lock();
        let has_ended = |old: &&Arc<Key>| granted.iter().all(|new| new.rule != old.rule);
        for ended in state.granted.iter().filter(has_ended) {
            let sockets = state.sockets.iter().filter(|(to, _)| ended.rule.is_for(to));
            for socket in sockets.filter_map(|(_, socket)| socket.upgrade()) {
                // It fails only if the connection has gone already.
                let _ = socket.shutdown(Shutdown::Both);
            }
        }
        for key in &granted {
            if state.known.iter().any(|known| Arc::ptr_eq(known, key)) {
                continue;
            }
            state.known.retain(|known| known.rule != key.rule);
            state.known.push(key.clone());
            state.problems.clear();
            if !state.secrets.contains(&key.secret) {
                state.secrets.push(key.secret.clone());
                state.scrubber = None;
            }
        }
        state.granted = granted;
    }
}

impl Interceptor for Keyring {
    fn wants(&self, to: &Destination) -> bool {
        self.first_rules().iter().any(|rule| rule.is_for(to))
    }

    fn serve(&self, tunnel: Tunnel) -> io::Result<()> {
        let Some(start) = self.start.get() else { return Ok(()) };
        let connection = Connection { keyring: self, start, to: tunnel.to.clone() };
        relay::serve(tunnel, &start.authority, &connection)
    }
}

struct Connection<'a> {
    keyring: &'a Keyring,
    start: &'a Start,
    to: Destination,
}

impl Connection<'_> {
    fn secret(&self, name: &str) -> Option<Secret> {
        let state = self.keyring.state.lock();
        let mut keys = state.granted.iter().filter(|key| key.rule.is_for(&self.to));
        keys.find(|key| key.rule.name == name).map(|key| key.secret.clone())
    }

    fn event(&self, op: Op, detail: String) -> Event {
        Event { op, host: Some(self.to.to_string()), detail: Some(detail), ..Event::default() }
    }
}

impl Keeper for Connection<'_> {
    fn keys(&self) -> Vec<request::Key> {
        let rules = self.start.rules.iter().filter(|rule| rule.is_for(&self.to));
        let key = |rule: &KeyRule| request::Key {
            rule: rule.clone(),
            placeholder: self.start.placeholders[&rule.name].clone(),
            secret: self.secret(&rule.name),
        };
        rules.map(key).collect()
    }

    fn trust(&self) -> Option<Trust> {
        let state = self.keyring.state.lock();
        state.known.iter().rfind(|key| key.rule.is_for(&self.to)).map(|key| key.trust.clone())
    }

    fn scrubber(&self) -> Arc<Scrubber> {
        let State { scrubber, secrets, .. } = &mut *self.keyring.state.lock();
        scrubber.get_or_insert_with(|| Scrubber::of(secrets.iter()).into()).clone()
    }

    fn watch(&self, socket: &Arc<TcpStream>) {
        let sockets = &mut self.keyring.state.lock().sockets;
        sockets.retain(|(_, socket)| socket.strong_count() > 0);
        sockets.push((self.to.clone(), Arc::downgrade(socket)));
    }

    fn record_use(&self, names: &BTreeSet<String>, head: &Parts) -> Result<()> {
        let request = format!("{} {}", head.method, head.uri.path());
        let request = text::start_of(&mask::text(&request), REQUEST_RECORDED);
        let listed = Vec::from_iter(names.iter().map(String::as_str)).join(" and ");
        let event = self.event(Op::Key, format!("{listed} in {request}"));
        let is_granted = || names.iter().all(|name| self.secret(name).is_some());
        let recorded = self.keyring.recorder.record_use(is_granted, |is| is.then_some(event));
        recorded.doing("write the journal")?;
        // The record may have waited for the file system, and a revocation does not.
        if !is_granted() {
            return Err(Error::new(format_args!("the key {listed} is no longer granted")));
        }
        Ok(())
    }

    fn report(&self, problem: &Problem) {
        let error = problem.error();
        let op = if matches!(problem, Problem::Failed(_)) { Op::Failed } else { Op::Refuse };
        if let Err(error) = self.keyring.recorder.record(self.event(op, error.message.clone())) {
            log::warn!("cannot write the journal: {error}");
        }
        if !matches!(problem, Problem::Upgrade) {
            let (error, problems) = (error.at(&self.to), &mut self.keyring.state.lock().problems);
            problems.retain(|earlier| earlier.message != error.message);
            problems.push(error);
            problems.drain(..problems.len().saturating_sub(MAX_PROBLEMS));
        }
    }
}
