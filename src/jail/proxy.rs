//! A jail's only way to the network. It serves CONNECT, plain HTTP and the connections that
//! [`super::Network`] takes, for granted hosts, with two threads for each connection.

mod company;

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::net::sockopt;
use serde::{Deserialize, Serialize};

use super::address::{PRIVATE, non_public};
use super::hosts::{Destination, Host, HostRule, LOCALHOST_ADDRESSES};
use super::http::{self, Body, Request};
use super::upstream::Traffic;
use super::{pump, shell_word};
use crate::journal::{Event, Op};

const MAX_CONNECTIONS: usize = 256;
/// How many refused hosts are remembered. The journal has them all.
const MAX_REFUSED: usize = 20;
const HEAD_TIME: Duration = Duration::from_secs(30);
const CONNECT_TIME: Duration = Duration::from_secs(10);
const BUFFER: usize = 64 << 10;
/// A lookup does not say which port the client wants.
const NAME_REFUSED: &str =
    "it is not granted; add :PORT to the name for a port other than 80 or 443";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedHost {
    /// What was asked for. A lookup has no port.
    pub host: HostRule,
    pub why: String,
    /// What to grant. It is an address if the name leads to one that is not public.
    pub grant: HostRule,
}

impl RefusedHost {
    fn is_mended_by(&self, rule: &HostRule) -> bool {
        match self.grant.exact_host() {
            Some(name) if self.why == NAME_REFUSED => rule.allows_some_port_of(name),
            _ => rule.covers(&self.grant),
        }
    }
}

/// Writes an event to the journal, if the test that comes with it still holds at that moment.
type Record = dyn Fn(Event, &dyn Fn() -> bool) -> io::Result<()> + Send + Sync;

pub struct Proxy {
    record: Box<Record>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    rules: Vec<HostRule>,
    open: HashMap<u64, Connection>,
    accepted: u64,
    /// The latest last.
    refused: Vec<RefusedHost>,
    company: company::Company,
    interceptor: Option<Arc<dyn Interceptor>>,
}

struct Connection {
    /// What must stay granted: what was asked for, and the private address that a name led to.
    needs: Vec<Destination>,
    /// The address of `localhost` that it leads to, if any. A grant of the other one will not do.
    localhost: Option<SocketAddr>,
    client: Arc<TcpStream>,
    server: Option<Arc<TcpStream>>,
}

impl Connection {
    fn is_allowed_by(&self, rules: &[HostRule]) -> bool {
        self.needs.iter().all(|to| rules.iter().any(|rule| rule.allows(to)))
            && self.localhost.is_none_or(|address| reaches_localhost(rules, address))
    }
}

/// Whether the rules open this very address of `localhost` on the host.
fn reaches_localhost(rules: &[HostRule], address: SocketAddr) -> bool {
    let to = Destination { host: Host::Address(address.ip()), port: address.port() };
    rules.iter().filter(|rule| rule.allows(&to)).any(|rule| match rule.exact_host() {
        Some(Host::Address(granted)) => *granted == address.ip(),
        _ => true,
    })
}

/// The status and text of the proxy's own response.
pub type Failure = (&'static str, String);

/// Takes over the tunnels to some destinations, in place of the plain relay.
pub trait Interceptor: Send + Sync {
    fn wants(&self, to: &Destination) -> bool;

    /// Runs on the connection's own thread, once the destination is known to be granted. The
    /// connection ends when this returns.
    fn serve(&self, tunnel: Tunnel) -> io::Result<()>;
}

/// A client's stream to one destination, with no onward connection yet.
pub struct Tunnel {
    pub to: Destination,
    pub client: Arc<TcpStream>,
    /// The client's first bytes, which have been read from `client` already.
    pub buffered: Vec<u8>,
    pub onward: Onward,
}

/// Connects to a tunnel's destination, through the proxy's checks, records and revocation.
#[derive(Clone)]
pub struct Onward {
    proxy: Arc<Proxy>,
    id: u64,
    to: Destination,
}

impl Onward {
    /// It blocks. A tunnel has one onward connection at a time, so this closes any earlier one.
    pub fn connect(&self) -> Result<Arc<TcpStream>, Failure> {
        self.proxy.connect(self.id, &self.to)
    }
}

/// How a client has said where it wants to go.
#[derive(Clone, Copy)]
enum Arrival {
    /// With CONNECT. It waits for a response.
    Asked,
    /// With a request for an `http://` URL. It waits for the response to that.
    Plain,
    /// By the address that it connected to. It does not know of the proxy.
    Direct,
}

impl Proxy {
    /// It starts with no host granted.
    pub fn new(
        record: impl Fn(Event, &dyn Fn() -> bool) -> io::Result<()> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { record: Box::new(record), state: Mutex::default() })
    }

    /// Closes the connections that `rules` do not allow.
    pub fn set_rules(&self, rules: Vec<HostRule>) {
        let mut state = self.state.lock();
        let barred = state.open.values().filter(|open| !open.is_allowed_by(&rules));
        barred.flat_map(|open| open.server.iter().chain([&open.client])).for_each(|end| close(end));
        state.refused.retain(|refused| !rules.iter().any(|rule| refused.is_mended_by(rule)));
        state.rules = rules;
    }

    /// It applies to the connections that come later.
    pub fn set_interceptor(&self, interceptor: Option<Arc<dyn Interceptor>>) {
        self.state.lock().interceptor = interceptor;
    }

    pub(super) fn rules(&self) -> Vec<HostRule> {
        self.state.lock().rules.clone()
    }

    pub fn refused(&self) -> Vec<RefusedHost> {
        self.state.lock().refused.clone()
    }

    /// Takes a connection to the proxy's own address, and returns at once.
    pub fn serve(self: &Arc<Self>, client: TcpStream) -> io::Result<()> {
        self.take(client, None)
    }

    /// Takes a connection to an address that stands for `to` in the jail, and returns at once.
    pub fn serve_direct(self: &Arc<Self>, client: TcpStream, to: Destination) -> io::Result<()> {
        self.take(client, Some(to))
    }

    fn take(self: &Arc<Self>, client: TcpStream, to: Option<Destination>) -> io::Result<()> {
        let (client, mut state) = (Arc::new(client), self.state.lock());
        if state.open.len() == MAX_CONNECTIONS {
            drop(state);
            let why = format!("{MAX_CONNECTIONS} connections are open already");
            self.note(Op::Refuse, to.as_ref(), &why);
            if to.is_none() {
                // A new socket has room for this. If the client has gone, nobody needs to know.
                let _ = (&*client).write_all(&http::response_of("503 Service Unavailable", &why));
            }
            return Ok(());
        }
        state.accepted += 1;
        let (id, proxy, end) = (state.accepted, self.clone(), client.clone());
        thread::Builder::new().spawn(move || {
            // An error is one end hanging up.
            let _ = match to {
                Some(to) => proxy.tunnel(id, &client, Vec::new(), to, Arrival::Direct),
                None => proxy.converse(id, &client),
            };
            proxy.state.lock().open.remove(&id);
        })?;
        state.open.insert(
            id,
            Connection { needs: Vec::new(), localhost: None, client: end, server: None },
        );
        Ok(())
    }

    fn converse(self: &Arc<Self>, id: u64, client: &Arc<TcpStream>) -> io::Result<()> {
        let mut from_client = BufReader::with_capacity(BUFFER, &**client);
        let request = match http::read_head_by(&mut from_client, Instant::now() + HEAD_TIME) {
            Ok(head) if head.is_empty() => return Ok(()),
            Ok(head) => http::parse_request(&head).map_err(String::from),
            Err(error) => Err(error.to_string()),
        };
        let request = request.map_err(|why| {
            let why = format!("the request or its host is not valid: {why}");
            self.note(Op::Refuse, None, &why);
            ("403 Forbidden", why)
        });
        match request {
            Ok(Request { to, plain: None }) => {
                let buffered = from_client.buffer().to_vec();
                drop(from_client);
                self.tunnel(id, client, buffered, to, Arrival::Asked)
            }
            Ok(Request { to, plain: Some((head, body)) }) => {
                if self.interceptor_for(&to).is_some() {
                    // The head asks to close the connection, so no later request is served.
                    let buffered = [&head, from_client.buffer()].concat();
                    drop(from_client);
                    return self.tunnel(id, client, buffered, to, Arrival::Plain);
                }
                if let Some(route) = self.upstream().route(&to, Traffic::PlainHttp) {
                    return self.forward(id, &to, route, (head, body), client, from_client);
                }
                match self.connect_directly(id, &to) {
                    Ok(server) => {
                        (&*server).write_all(&head)?;
                        relay(from_client, &server, Some(body))
                    }
                    Err(failure) => respond(client, failure),
                }
            }
            Err(failure) => respond(client, failure),
        }
    }

    /// Carries a client's bytes to `to` and back, or has the interceptor do so.
    fn tunnel(
        self: &Arc<Self>,
        id: u64,
        client: &Arc<TcpStream>,
        buffered: Vec<u8>,
        to: Destination,
        arrival: Arrival,
    ) -> io::Result<()> {
        let accept = || match arrival {
            Arrival::Asked => (&**client).write_all(b"HTTP/1.1 200 Connection established\r\n\r\n"),
            Arrival::Plain | Arrival::Direct => Ok(()),
        };
        let turn_away = |failure| match arrival {
            Arrival::Asked | Arrival::Plain => respond(client, failure),
            // Its protocol is unknown, so closing resets the connection and says nothing.
            Arrival::Direct => Ok(sockopt::set_socket_linger(client, Some(Duration::ZERO))?),
        };
        if let Err(failure) = self.admit(id, &to, None) {
            return turn_away(failure);
        }
        let onward = Onward { proxy: self.clone(), id, to: to.clone() };
        if let Some(interceptor) = self.interceptor_for(&to) {
            accept()?;
            return interceptor.serve(Tunnel { to, client: client.clone(), buffered, onward });
        }
        if Traffic::to(&to) == Traffic::PlainHttp
            && let Some(route) = self.upstream().route(&to, Traffic::PlainHttp)
        {
            accept()?;
            return self.forward_from_tunnel(id, &to, route, client, &buffered);
        }
        match onward.connect() {
            Ok(server) => {
                accept()?;
                (&*server).write_all(&buffered)?;
                copy_both_ways(client, &server)
            }
            Err(failure) => turn_away(failure),
        }
    }

    fn interceptor_for(&self, to: &Destination) -> Option<Arc<dyn Interceptor>> {
        let interceptor = self.state.lock().interceptor.clone();
        interceptor.filter(|interceptor| interceptor.wants(to))
    }

    /// Makes a tunnel's onward connection.
    fn connect(&self, id: u64, to: &Destination) -> Result<Arc<TcpStream>, Failure> {
        match self.upstream().route(to, Traffic::to(to)) {
            Some(route) => self.connect_through(id, to, route),
            None => self.connect_directly(id, to),
        }
    }

    fn connect_directly(&self, id: u64, to: &Destination) -> Result<Arc<TcpStream>, Failure> {
        // A lookup carries the name out, so the grant comes first.
        self.admit(id, to, None)?;
        let mut why = "it has no address".to_owned();
        for address in self.resolve(to)? {
            let is_granted = || self.state.lock().rules.iter().any(|rule| rule.allows(to));
            (self.record)(event(Op::Connect, Some(to), &address.to_string()), &is_granted)
                .map_err(|error| {
                    ("503 Service Unavailable", format!("cannot write the journal: {error}"))
                })?;
            // The record may have waited for the file system, and a revocation does not.
            self.admit(id, to, None)?;
            // A name leads to an address that is not public only while that is granted too.
            let exact = Destination { host: Host::Address(address.ip()), port: to.port };
            let admit_address = || match non_public(address.ip()) {
                Some(_) => self
                    .admit(id, &exact, None)
                    .and_then(|()| self.admit_localhost(id, &exact, address)),
                None => Ok(()),
            };
            admit_address()?;
            match TcpStream::connect_timeout(&address, CONNECT_TIME).map(Arc::new) {
                // The grant may have gone meanwhile.
                Ok(server) => {
                    self.admit(id, to, Some(&server))?;
                    return admit_address().map(|()| server);
                }
                Err(error) => why = error.to_string(),
            }
        }
        Err(self.unreachable(to, &why))
    }

    /// Checks the grant, and from then on a revocation closes the connection.
    fn admit(
        &self,
        id: u64,
        to: &Destination,
        server: Option<&Arc<TcpStream>>,
    ) -> Result<(), Failure> {
        let mut state = self.state.lock();
        if !state.rules.iter().any(|rule| rule.allows(to)) {
            drop(state);
            return Err(self.refuse(to, "it is not granted".into(), to.host.clone()));
        }
        let Some(connection) = state.open.get_mut(&id) else {
            return Err(("503 Service Unavailable", "the client has gone".into()));
        };
        if !connection.needs.contains(to) {
            connection.needs.push(to.clone());
        }
        if let Some(earlier) = server.and_then(|server| connection.server.replace(server.clone())) {
            close(&earlier);
        }
        Ok(())
    }

    /// As [`Self::admit`], for the difference between the two addresses of `localhost`.
    fn admit_localhost(
        &self,
        id: u64,
        to: &Destination,
        address: SocketAddr,
    ) -> Result<(), Failure> {
        if !to.host.is_localhost() {
            return Ok(());
        }
        let mut state = self.state.lock();
        if !reaches_localhost(&state.rules, address) {
            drop(state);
            return Err(self.refuse(to, "it is not granted".into(), to.host.clone()));
        }
        if let Some(connection) = state.open.get_mut(&id) {
            connection.localhost = Some(address);
        }
        Ok(())
    }

    /// The one lookup. Connecting by name would make another, which could give another answer.
    fn resolve(&self, to: &Destination) -> Result<Vec<SocketAddr>, Failure> {
        let name = match &to.host {
            host if host.is_localhost() => return Ok(self.granted_on_localhost(to)),
            Host::Address(address) => return Ok(vec![SocketAddr::new(*address, to.port)]),
            Host::Name(name) => name.as_str(),
        };
        let found = (name, to.port).to_socket_addrs();
        let found: Vec<_> = found.map_err(|it| self.unreachable(to, &it.to_string()))?.collect();
        let mut granted = found.clone();
        granted.retain(|address| {
            let exact = Destination { host: Host::Address(address.ip()), port: to.port };
            non_public(address.ip()) == Some(PRIVATE)
                && self.state.lock().rules.iter().any(|rule| rule.allows(&exact))
        });
        match found.iter().filter_map(|it| Some((it.ip(), non_public(it.ip())?))).min() {
            Some(_) if !granted.is_empty() => Ok(granted),
            Some((address, kind)) => {
                let why = format!("it resolves to the {kind} address {address}");
                Err(self.refuse(to, why, Host::Address(address)))
            }
            None => Ok(found),
        }
    }

    /// The host's own addresses that were granted, whichever name for them the client has used.
    fn granted_on_localhost(&self, to: &Destination) -> Vec<SocketAddr> {
        let rules = self.rules();
        let both = LOCALHOST_ADDRESSES.map(|address| SocketAddr::new(address, to.port));
        both.into_iter().filter(|address| reaches_localhost(&rules, *address)).collect()
    }

    fn refuse(&self, to: &Destination, mut why: String, grant: Host) -> Failure {
        match &grant {
            same if *same == to.host => {}
            Host::Address(address) if non_public(*address) == Some(PRIVATE) => {
                why += "; grant that address too";
            }
            _ => why += &format!("; use {grant} in place of the name"),
        }
        self.note(Op::Refuse, Some(to), &why);
        let (host, grant) = (to.clone().into(), Destination { host: grant, port: to.port });
        let text = format!(
            "{to} was refused: {why}.\nA person can allow it, outside the jail, with: \
             holdfs grant --net {}",
            shell_word(grant.to_string())
        );
        self.remember(RefusedHost { host, why, grant: grant.into() });
        ("403 Forbidden", text)
    }

    /// Lists a name whose lookup was refused, and returns the cause.
    pub(super) fn remember_refused_name(&self, name: &Host) -> &'static str {
        let host = HostRule::from(name.clone());
        self.remember(RefusedHost { host: host.clone(), why: NAME_REFUSED.into(), grant: host });
        "its lookup was refused, because it is not granted"
    }

    fn remember(&self, latest: RefusedHost) {
        let refused = &mut self.state.lock().refused;
        refused.retain(|earlier| earlier.host != latest.host);
        refused.push(latest);
        refused.drain(..refused.len().saturating_sub(MAX_REFUSED));
    }

    pub(super) fn note_refusal(&self, name: Option<&Host>, why: &str) {
        self.write(Event { host: name.map(ToString::to_string), ..event(Op::Refuse, None, why) });
    }

    pub(super) fn note_failure(&self, to: Option<&Destination>, why: &str) {
        self.note(Op::Failed, to, why);
    }

    fn unreachable(&self, to: &Destination, why: &str) -> Failure {
        self.note(Op::Failed, Some(to), why);
        ("502 Bad Gateway", format!("cannot reach {to}: {why}"))
    }

    /// Records something that stands whether or not it can be recorded.
    fn note(&self, op: Op, to: Option<&Destination>, detail: &str) {
        self.write(event(op, to, detail));
    }

    fn write(&self, event: Event) {
        if let Err(error) = (self.record)(event, &|| true) {
            log::warn!("cannot write the journal: {error}");
        }
    }
}

fn event(op: Op, to: Option<&Destination>, detail: &str) -> Event {
    Event { op, host: to.map(ToString::to_string), detail: Some(detail.into()), ..Event::default() }
}

/// Sends the proxy's own response, and ends the connection.
fn respond(mut client: &TcpStream, (status, text): Failure) -> io::Result<()> {
    client.write_all(&http::response_of(status, &text))?;
    // Closing with input unread would reset the connection, and lose the response.
    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(Duration::from_secs(1)))?;
    io::copy(&mut client.take(16 << 20), &mut io::sink()).map(drop)
}

fn close(stream: &TcpStream) {
    // It fails only if the connection has gone already.
    let _ = stream.shutdown(Shutdown::Both);
}

/// Returns when both directions have ended. One may end long before the other.
pub fn copy_both_ways(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    relay(BufReader::with_capacity(BUFFER, client), server, None)
}

/// Copies both ways until both have ended. With a `body`, it is one exchange of plain HTTP: a later
/// request may be meant for another host, so it goes nowhere.
pub fn relay(
    mut from_client: BufReader<&TcpStream>,
    server: &TcpStream,
    body: Option<Body>,
) -> io::Result<()> {
    let client = *from_client.get_ref();
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut upward = move || match body {
        None => pump::copy(&mut from_client, server),
        Some(body) => {
            http::copy_body(&mut from_client, &mut &*server, body)?;
            io::copy(&mut from_client, &mut io::sink()).map(drop)
        }
    };
    let downward = || {
        let mut from_server = BufReader::with_capacity(BUFFER, server);
        if body.is_some() {
            http::copy_response_head(&mut from_server, &mut &*client)?;
        }
        pump::copy(&mut from_server, client)
    };
    let finish = |copied: io::Result<()>, to: &TcpStream| {
        if copied.and_then(|()| to.shutdown(Shutdown::Write)).is_err() {
            close(client);
            close(server);
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, move || finish(upward(), server))?;
        finish(downward(), client);
        Ok(())
    })
}
