//! The sockets that listen in a jail in place of granted hosts.
//!
//! An agent's server that listens on all addresses competes with these. It cannot have a port that
//! one of them has, and at any other port it also answers for the granted names.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use rustix::net::sockopt;

use super::names::Names;
use super::route;
use crate::jail::hosts::{Destination, Host, LOCALHOST_ADDRESSES};
use crate::jail::{HostRule, SocketKind, Sockets};

const BACKLOG: i32 = 1024;

pub struct Listener {
    pub socket: TcpListener,
    /// What it stands for.
    pub to: Destination,
}

#[derive(Default)]
pub struct Listeners {
    open: BTreeMap<SocketAddr, Arc<Listener>>,
    /// Each of these is tried again at the next update.
    failed: BTreeMap<SocketAddr, ErrorKind>,
}

/// Where to listen, and for what. A listener keeps the agent's servers from binding its port on
/// all addresses, so a name gets none until it has been looked up.
pub fn wanted(rules: &[HostRule], names: &Names) -> BTreeMap<SocketAddr, Destination> {
    let mut wanted = BTreeMap::new();
    for rule in rules {
        let mut add = |host: &Host, address: IpAddr| {
            for &port in rule.ports() {
                let to = || Destination { host: host.clone(), port };
                wanted.entry(SocketAddr::new(address, port)).or_insert_with(to);
            }
        };
        match rule.exact_host() {
            Some(host) if host.is_localhost() => {
                LOCALHOST_ADDRESSES.into_iter().for_each(|address| add(host, address));
            }
            Some(Host::Address(address)) if address.to_canonical().is_unspecified() => {}
            Some(host @ Host::Address(address)) => add(host, address.to_canonical()),
            _ => {
                let covered = names.all().iter().filter(|(name, _)| rule.allows_some_port_of(name));
                covered.for_each(|(name, address)| add(name, (*address).into()));
            }
        }
    }
    wanted
}

impl Listeners {
    /// Returns each failure that is new, with its cause.
    pub fn update(
        &mut self,
        wanted: BTreeMap<SocketAddr, Destination>,
        sockets: &Sockets,
    ) -> Vec<(Destination, String)> {
        self.open.retain(|address, _| wanted.contains_key(address));
        let (failed_before, mut failures) = (std::mem::take(&mut self.failed), Vec::new());
        for (address, to) in wanted {
            let socket = match self.open.get(&address) {
                Some(open) if open.to == to => continue,
                // `localhost` is now granted under another of its names.
                Some(open) => open.socket.try_clone(),
                None => listen(address, sockets),
            };
            match socket {
                Ok(socket) => drop(self.open.insert(address, Arc::new(Listener { socket, to }))),
                // A system may have no IPv6.
                Err(error)
                    if address.is_ipv6() && address.ip().is_loopback() && !is_taken(&error) => {}
                Err(error) => {
                    self.failed.insert(address, error.kind());
                    if !failed_before.contains_key(&address) {
                        failures.push((to, explain(&error, address)));
                    }
                }
            }
        }
        failures
    }

    pub fn all(&self) -> Vec<Arc<Listener>> {
        self.open.values().cloned().collect()
    }

    pub fn listens_at(&self, address: IpAddr) -> bool {
        self.open.keys().any(|open| open.ip() == address)
    }

    pub fn is_taken_on_localhost(&self, port: u16) -> bool {
        let failure = |address| self.failed.get(&SocketAddr::new(address, port));
        LOCALHOST_ADDRESSES.map(failure).contains(&Some(&ErrorKind::AddrInUse))
    }
}

fn is_taken(error: &io::Error) -> bool {
    error.kind() == ErrorKind::AddrInUse
}

fn explain(error: &io::Error, address: SocketAddr) -> String {
    if is_taken(error) {
        format!("a program in the jail is using port {}", address.port())
    } else {
        format!("cannot listen at {address} in the jail: {error}")
    }
}

fn listen(address: SocketAddr, sockets: &Sockets) -> io::Result<TcpListener> {
    let kind = if address.is_ipv4() { SocketKind::Tcp4 } else { SocketKind::Tcp6 };
    let socket = TcpListener::from(sockets.make(kind)?);
    // The connections of an earlier grant may linger.
    sockopt::set_socket_reuseaddr(&socket, true)?;
    if !LOCALHOST_ADDRESSES.contains(&address.ip()) {
        // A server of the agent's that sets this too can have the same port on all other addresses.
        sockopt::set_socket_reuseport(&socket, true)?;
    }
    match address.ip() {
        ip if ip.is_loopback() => {}
        IpAddr::V4(_) => sockopt::set_ip_freebind(&socket, true)?,
        IpAddr::V6(_) => sockopt::set_ipv6_freebind(&socket, true)?,
    }
    rustix::net::bind(&socket, &address)?;
    rustix::net::listen(&socket, BACKLOG)?;
    socket.set_nonblocking(true)?;
    if !address.ip().is_loopback() {
        route::to_loopback(address.ip(), sockets)?;
    }
    Ok(socket)
}
