//! The network as a client finds it that knows of no proxy.
//!
//! A resolver in the jail gives each granted name an address of its own. Sockets listen there, and
//! at each granted address, and hand their connections to the [`Proxy`]. Only the proxy decides
//! what may leave, so a listener that outlasts its grant by a moment gives nothing away.

pub mod dns;
mod listeners;
mod names;
mod route;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use self::dns::{Found, Lookup, Record};
use self::listeners::Listeners;
use self::names::{Names, RefusedNames};
use super::hosts::Host;
use super::{HostRule, Proxy, SocketKind, Sockets};
use crate::error::{Doing, Error, Result};

/// Where the resolver listens, inside the jail.
pub(super) const RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 72, 70, 83);
const DNS_PORT: u16 = 53;
/// A query with one question is far shorter.
const LONGEST_QUERY: usize = 1500;
/// How many failures to listen one jail can put in the journal. Each lookup can cause one.
const MAX_FAILURES: usize = 100;

/// Serves one jail on a thread of its own, until it is dropped.
pub struct Network(Arc<Shared>);

/// Keeps the listeners for some rules that are about to be granted.
pub struct Reservation {
    rules: Option<Arc<[HostRule]>>,
    network: Arc<Network>,
}

struct Shared {
    proxy: Arc<Proxy>,
    sockets: Arc<OnceLock<Sockets>>,
    /// An eventfd that has the thread look at the proxy's rules again.
    bell: OwnedFd,
    is_over: AtomicBool,
    /// Its holder may wait for the journal and for the jail.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    names: Names,
    refused: RefusedNames,
    listeners: Listeners,
    failures_recorded: usize,
    reserved: Vec<Weak<[HostRule]>>,
}

impl Network {
    /// When it returns, the proxy's present rules are served. `sockets` is set already.
    pub fn start(proxy: Arc<Proxy>, sockets: Arc<OnceLock<Sockets>>) -> Result<Arc<Self>> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let bell = bell.doing("serve the jail's network")?;
        let (is_over, state) = Default::default();
        let shared = Arc::new(Shared { proxy, sockets, bell, is_over, state });
        // Clients that use the proxy variables need no resolver, so the run goes on.
        let resolver = shared.bind_resolver().inspect_err(|error| {
            shared.proxy.note_failure(None, &format!("the jail has no resolver: {error}"));
        });
        shared.update(&mut shared.state.lock());
        let serving = shared.clone();
        let serve = move || {
            while !serving.is_over.load(Ordering::Acquire) {
                if let Err(error) = serving.serve_next(resolver.as_ref().ok()) {
                    // A listener stays readable while descriptors are short.
                    log::warn!("cannot serve a jail's network: {error}");
                    thread::sleep(Duration::from_millis(100));
                }
            }
        };
        thread::Builder::new().spawn(serve).doing("serve the jail's network")?;
        Ok(Arc::new(Self(shared)))
    }

    /// Call this when the proxy's rules have changed. It waits for nothing.
    pub fn follow_rules(&self) {
        // It fails only if the bell has been rung already.
        let _ = rustix::io::write(&self.0.bell, &1_u64.to_ne_bytes());
    }

    /// Listens for rules before they are granted, so that they work from their first moment. It
    /// fails if one is for a port of `localhost` that a program in the jail has.
    pub fn reserve(self: &Arc<Self>, rules: &[HostRule]) -> Result<Reservation> {
        let reservation = Reservation { rules: Some(rules.into()), network: self.clone() };
        let mut state = self.0.state.lock();
        state.reserved.extend(reservation.rules.as_ref().map(Arc::downgrade));
        self.0.update(&mut state);
        let local = rules.iter().filter(|rule| rule.exact_host().is_some_and(Host::is_localhost));
        let mut ports = local.flat_map(|rule| rule.ports().iter().map(move |port| (rule, port)));
        match ports.find(|(_, port)| state.listeners.is_taken_on_localhost(**port)) {
            Some((rule, port)) => Err(Error::new(format_args!(
                "cannot grant {rule}: a program in the jail is using port {port}"
            ))
            .hint("have the agent stop that program or move it to another port, and grant again")),
            None => Ok(reservation),
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Release);
        self.follow_rules();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        drop(self.rules.take());
        self.network.follow_rules();
    }
}

impl Shared {
    fn sockets(&self) -> &Sockets {
        self.sockets.get().expect("the network starts once the jail is made")
    }

    fn bind_resolver(&self) -> io::Result<UdpSocket> {
        let socket = UdpSocket::from(self.sockets().make(SocketKind::Udp4)?);
        rustix::net::bind(&socket, &SocketAddr::from((RESOLVER, DNS_PORT)))?;
        socket.set_nonblocking(true).map(|()| socket)
    }

    /// Opens and closes listeners to suit the rules and the names that have been looked up.
    fn update(&self, state: &mut State) {
        state.reserved.retain(|rules| rules.strong_count() > 0);
        // A reservation ends only after the proxy has its rules, so this order misses none.
        let reserved: Vec<_> = state.reserved.iter().filter_map(Weak::upgrade).collect();
        let mut rules = self.proxy.rules();
        state.refused.forget_granted(&rules);
        rules.extend(reserved.iter().flat_map(|rules| rules.iter().cloned()));
        let wanted = listeners::wanted(&rules, &state.names);
        let failures = state.listeners.update(wanted, self.sockets());
        for (to, why) in failures.into_iter().take(MAX_FAILURES - state.failures_recorded) {
            self.proxy.note_failure(Some(&to), &why);
            state.failures_recorded += 1;
            if state.failures_recorded == MAX_FAILURES {
                let last = format!("listening failed {MAX_FAILURES} times; no more are recorded");
                self.proxy.note_failure(None, &last);
            }
        }
    }

    /// Sleeps until there is something to do, and does it.
    fn serve_next(&self, resolver: Option<&UdpSocket>) -> io::Result<()> {
        let listeners = self.state.lock().listeners.all();
        let mut fds = vec![PollFd::new(&self.bell, PollFlags::IN)];
        fds.extend(listeners.iter().map(|open| PollFd::new(&open.socket, PollFlags::IN)));
        fds.extend(resolver.map(|socket| PollFd::new(socket, PollFlags::IN)));
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        let ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        let mut outcome = Ok(());
        for (listener, _) in listeners.iter().zip(&ready[1..]).filter(|(_, is_ready)| **is_ready) {
            let served = listener.socket.accept();
            let served =
                served.and_then(|(client, _)| self.proxy.serve_direct(client, listener.to.clone()));
            outcome = outcome.and(served);
        }
        drop(listeners);
        if ready[0] {
            rustix::io::read(&self.bell, &mut [0; 8])?;
            if !self.is_over.load(Ordering::Acquire) {
                self.update(&mut self.state.lock());
            }
        }
        if let (Some(resolver), Some(true)) = (resolver, ready.last()) {
            let mut query = [0; LONGEST_QUERY];
            let (length, client) = resolver.recv_from(&mut query)?;
            if let Some(response) = dns::respond(&query[..length], |lookup| self.look_up(lookup)) {
                // A client that gets no response asks again.
                let _ = resolver.send_to(&response, client);
            }
        }
        outcome
    }

    fn look_up(&self, Lookup { name, wanted }: Lookup) -> Found {
        let is_own = name.as_deref().is_some_and(names::is_the_jails_own);
        let host = name.map(Host::Name);
        let is_granted =
            |host: &Host| self.proxy.rules().iter().any(|rule| rule.allows_some_port_of(host));
        match (host, wanted) {
            (_, Record::Ipv4Address) if is_own => Found::Address(Ipv4Addr::LOCALHOST),
            (Some(host), Record::Ipv4Address) if is_granted(&host) => self.address_of(host),
            (host, Record::Ipv4Address) => {
                self.state.lock().refused.add(host, &self.proxy);
                Found::NoSuchName
            }
            // A client that means to connect asks for an IPv4 address too, which is on the record.
            (Some(host), Record::Other) if is_own || is_granted(&host) => Found::NoSuchRecord,
            (_, Record::Other) => Found::NoSuchName,
        }
    }

    fn address_of(&self, name: Host) -> Found {
        let mut state = self.state.lock();
        let Some(address) = state.names.address_of(name) else { return Found::Failure };
        self.update(&mut state);
        // With no listener, the address could lead to a server of the agent's instead.
        if state.listeners.listens_at(address.into()) {
            Found::Address(address)
        } else {
            Found::Failure
        }
    }
}
