//! `--publish`: a port of the host's loopback that leads to a port of the jail's.

use std::collections::HashMap;
use std::io::{self, BufReader, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::socket_table;
use crate::daemon::protocol::Target;
use crate::daemon::recorder::Recorder;
use crate::error::{Doing, Error, Result};
use crate::jail::editor::{Admission, SignIn};
use crate::jail::hosts::{Destination, Host, LOCALHOST_ADDRESSES};
use crate::jail::services::PublishRule;
use crate::jail::{HostRule, Service, SocketKind, Sockets, copy_both_ways, http, relay};
use crate::journal::{Event, Op};

const MAX_CONNECTIONS: usize = 256;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a connection to an editor has to send its request's head.
const HEAD_TIME: Duration = Duration::from_secs(10);

/// Has the host's port for as long as it lives. Dropping it closes every connection.
pub struct Port {
    listeners: Vec<Arc<TcpListener>>,
    relay: Arc<Relay>,
}

/// What the threads of one port share.
struct Relay {
    rule: PublishRule,
    recorder: Recorder,
    sockets: Arc<OnceLock<Sockets>>,
    /// `None` if everybody on the machine may connect.
    sign_in: Option<SignIn>,
    state: Mutex<State>,
    stage_changed: Condvar,
}

#[derive(Default)]
struct State {
    stage: Stage,
    accepted: u64,
    /// The ends of each connection.
    open: HashMap<u64, Vec<Arc<TcpStream>>>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Stage {
    /// The grant is not on the record yet, or the jail is not made.
    #[default]
    Prepared,
    Granted,
    Ended,
}

impl Port {
    pub fn prepare(
        rule: &PublishRule,
        recorder: &Recorder,
        sockets: &Arc<OnceLock<Sockets>>,
        sign_in: Option<&SignIn>,
    ) -> Result<Arc<Self>> {
        let listeners = listen(rule.host_port).map_err(|cause| cannot_listen(rule, &cause))?;
        let relay = Arc::new(Relay {
            rule: *rule,
            recorder: recorder.clone(),
            sockets: sockets.clone(),
            sign_in: sign_in.filter(|sign_in| sign_in.port == rule.port).cloned(),
            state: Mutex::default(),
            stage_changed: Condvar::new(),
        });
        let port = Self { listeners: listeners.into_iter().map(Arc::new).collect(), relay };
        for listener in &port.listeners {
            let (relay, listener) = (port.relay.clone(), listener.clone());
            thread::Builder::new()
                .spawn(move || relay.accept(&listener))
                .doing("start a thread")?;
        }
        Ok(Arc::new(port))
    }

    /// Lets the port take connections, if the jail is made. It waits for nothing.
    pub fn open(&self) {
        if self.relay.sockets.get().is_some() {
            self.relay.enter(Stage::Granted);
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.relay.enter(Stage::Ended);
        // This frees the port at once, and wakes the thread that waits in `accept`.
        for listener in &self.listeners {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
        self.relay.state.lock().open.values().flatten().for_each(|end| close(end));
    }
}

/// The ports that are published among these grants.
pub fn rules<'a>(targets: impl Iterator<Item = &'a Target>) -> impl Iterator<Item = PublishRule> {
    targets.filter_map(|target| match target.service() {
        Some(Service::Publish(rule)) => Some(*rule),
        _ => None,
    })
}

/// Whether this grant makes a port of the jail's loopback lead to the host's.
pub fn leads_to_host(rule: &HostRule, port: u16) -> bool {
    rule.allows(&Destination { host: Host::Name("localhost".into()), port })
}

/// Refuses grants under which a published port would lead back out of the jail. Every loop, through
/// any number of ports and jails, would have such a step. It also refuses to publish the
/// port that a key is sent to.
pub fn check_no_loop(targets: &[&Target]) -> Result<()> {
    for published in rules(targets.iter().copied()) {
        let mut hosts = targets.iter().filter_map(|target| target.reaches());
        if let Some(host) = hosts.find(|host| leads_to_host(host, published.port)) {
            return Err(Error::new(format_args!(
                "`--publish {published}` and the grant of {host} both need port {} of the jail",
                published.port
            ))
            .hint("leave out or revoke one of them, or give the agent's server another port"));
        }
        let mut keys = targets.iter().filter_map(|target| target.service()?.key());
        let is_on_port = |host| leads_to_host(host, published.host_port);
        if let Some(key) = keys.find(|key| key.host.as_ref().is_some_and(is_on_port)) {
            return Err(Error::new(format_args!(
                "`--publish {published}` would lead the key {key} back into the jail"
            ))
            .hint("leave out or revoke one of them, or publish on another port of the host"));
        }
    }
    Ok(())
}

pub fn is_port_free(port: u16) -> bool {
    listen(port).is_ok()
}

/// Takes both addresses of `localhost`, or a browser could reach another program under that name.
fn listen(port: u16) -> io::Result<Vec<TcpListener>> {
    let mut listeners = vec![TcpListener::bind((Ipv4Addr::LOCALHOST, port))?];
    match TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
        Ok(listener) => listeners.push(listener),
        Err(error) => match Errno::from_io_error(&error) {
            // This machine has no IPv6.
            Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT) => {}
            _ => return Err(error),
        },
    }
    Ok(listeners)
}

fn cannot_listen(rule: &PublishRule, cause: &io::Error) -> Error {
    let PublishRule { host_port, port } = *rule;
    let failed = |why: &str| {
        Error::new(format_args!("cannot publish {rule}: port {host_port} of this machine {why}"))
    };
    let first = if host_port < 1024 { host_port + 8000 } else { host_port.saturating_add(1) };
    let other = (first..=u16::MAX).take(20).find(|&other| is_port_free(other));
    let other = other.map_or("HOSTPORT".into(), |other| other.to_string());
    let another = format!("choose another with `--publish {other}:{port}`");
    match cause.kind() {
        ErrorKind::AddrInUse => failed("is in use").hint(format_args!(
            "end what listens there, or {another}; if several jails run, `grant` needs `--run N`"
        )),
        ErrorKind::PermissionDenied => failed("is only for privileged programs").hint(another),
        _ => failed(&format!("cannot be opened: {cause}")).hint(another),
    }
}

impl Relay {
    fn enter(&self, stage: Stage) {
        self.state.lock().stage = stage;
        self.stage_changed.notify_all();
    }

    fn is_granted(&self) -> bool {
        self.state.lock().stage == Stage::Granted
    }

    /// Returns when the grant has ended.
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        self.stage_changed.wait_while(&mut self.state.lock(), |now| now.stage == Stage::Prepared);
        while self.is_granted() {
            if let Err(error) = listener.accept().and_then(|(client, _)| self.serve(client))
                && self.is_granted()
            {
                // It fails again at once while descriptors are short.
                log::warn!("cannot take a connection to a published port: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    /// Gives a connection its own thread, or closes it.
    fn serve(self: &Arc<Self>, client: TcpStream) -> io::Result<()> {
        let (client, mut state) = (Arc::new(client), self.state.lock());
        if state.open.len() == MAX_CONNECTIONS {
            drop(state);
            return self.record(Op::Refuse, format!("{MAX_CONNECTIONS} connections are open"));
        }
        state.accepted += 1;
        let (id, relay, end) = (state.accepted, self.clone(), client.clone());
        thread::Builder::new().spawn(move || {
            // An error is one end hanging up, or a journal that takes no record.
            let _ = relay.converse(id, &client);
            relay.state.lock().open.remove(&id);
        })?;
        state.open.insert(id, vec![end]);
        Ok(())
    }

    fn converse(&self, id: u64, client: &TcpStream) -> io::Result<()> {
        if let Some(sign_in) = &self.sign_in {
            return self.converse_with_editor(id, client, sign_in);
        }
        self.record(Op::Connect, format!("from {}", client.peer_addr()?))?;
        match self.reach_server(id) {
            Ok(server) => server.map_or(Ok(()), |server| copy_both_ways(client, &server)),
            Err(error) => self.record(Op::Failed, format!("no server answers: {error}")),
        }
    }

    /// A connection carries one request, since a browser may use it again for another page's. The
    /// editor asks for hundreds of files, so only sign-ins, WebSockets and refusals are recorded.
    fn converse_with_editor(
        &self,
        id: u64,
        mut client: &TcpStream,
        sign_in: &SignIn,
    ) -> io::Result<()> {
        let (from, mut from_client) = (client.peer_addr()?, BufReader::new(client));
        let head = http::read_head_by(&mut from_client, Instant::now() + HEAD_TIME)?;
        if head.is_empty() {
            return Ok(());
        }
        let admission = match sign_in.admit(&head) {
            refusal @ Admission::Refuse(_) => refusal,
            _ if may_be_another_user(client)? => Admission::Refuse("another user sent the request"),
            admission => admission,
        };
        let (head, body) = match admission {
            Admission::Refuse(why) => {
                self.record(Op::Refuse, format!("from {from}: {why}"))?;
                let text = format!("{why}. Open the address that `holdfs edit` printed.");
                return client.write_all(&http::response_of("403 Forbidden", &text));
            }
            Admission::SignIn(response) => {
                self.record(Op::Connect, format!("from {from}, to sign in"))?;
                return client.write_all(&response);
            }
            Admission::WebSocket(head) => {
                self.record(Op::Connect, format!("from {from}"))?;
                (head, None)
            }
            Admission::Request(head, body) => (head, Some(body)),
        };
        let Ok(Some(server)) = self.reach_server(id) else {
            return client
                .write_all(&http::response_of("502 Bad Gateway", "the editor does not answer"));
        };
        (&*server).write_all(&head)?;
        relay(from_client, &server, body)
    }

    /// Connects to the jail's server for the connection `id`. `None` if the grant has ended.
    fn reach_server(&self, id: u64) -> io::Result<Option<Arc<TcpStream>>> {
        // A record may have waited for the file system, and a revocation does not.
        if !self.is_granted() {
            return Ok(None);
        }
        let [v4, v6] = LOCALHOST_ADDRESSES;
        let server =
            Arc::new(self.connect(v4).or_else(|error| self.connect(v6).map_err(|_| error))?);
        let mut state = self.state.lock();
        if state.stage != Stage::Granted {
            return Ok(None);
        }
        state.open.entry(id).or_default().push(server.clone());
        Ok(Some(server))
    }

    fn connect(&self, address: IpAddr) -> io::Result<TcpStream> {
        let kind = if address.is_ipv4() { SocketKind::Tcp4 } else { SocketKind::Tcp6 };
        let sockets = self.sockets.get().ok_or(ErrorKind::NotConnected)?;
        let server = TcpStream::from(sockets.make(kind)?);
        let address = SocketAddr::new(address, self.rule.port);
        // The limit for writing is also the limit for connecting. See socket(7).
        server.set_write_timeout(Some(CONNECT_TIME))?;
        rustix::net::connect(&server, &address)?;
        server.set_write_timeout(None)?;
        // With no listener, a socket that happens to get the same port connects to itself.
        if server.local_addr()? == address {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Ok(server)
    }

    fn record(&self, op: Op, detail: String) -> io::Result<()> {
        let service = Some(Service::Publish(self.rule).to_string());
        let event = Event { op, service, detail: Some(detail), ..Event::default() };
        self.recorder.record_use(|| self.is_granted(), |is_granted| is_granted.then_some(event))
    }
}

/// Another user can read the editor's address in the command line of the browser that opens it. Root
/// passes, because it forwards ports for virtual machines, and could take the secret anyway.
fn may_be_another_user(client: &TcpStream) -> io::Result<bool> {
    let (from, to) = (client.peer_addr()?, client.local_addr()?);
    // A table that changes while it is read may leave a row out.
    if let Some(user) = (0..3).find_map(|_| socket_table::user_of(from, to)) {
        return Ok(![0, rustix::process::geteuid().as_raw()].contains(&user));
    }
    // Either the client has closed its socket, which hides its user, or it is outside this kernel,
    // as a browser on Windows can be for WSL.
    let mut fds = [PollFd::new(client, PollFlags::RDHUP)];
    Ok(poll(&mut fds, Some(&Timespec::default()))? > 0)
}

fn close(stream: &TcpStream) {
    // It fails only if the connection has gone already.
    let _ = stream.shutdown(Shutdown::Both);
}
