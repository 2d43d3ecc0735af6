//! The onward connections that go through a company's proxy. That proxy looks the name up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use super::{
    BUFFER, CONNECT_TIME, Failure, HEAD_TIME, Proxy, close, copy_both_ways, event, respond,
};
use crate::error::{Error, Result};
use crate::jail::hosts::Destination;
use crate::jail::http::{self, Body, Request};
use crate::jail::pump;
use crate::jail::upstream::{Server, Upstream, error_page};
use crate::journal::Op;

/// How many failures are remembered. The journal has them all.
const MAX_FAILURES: usize = 5;
/// The answer to each of these repeats the request. `TRACK` is Microsoft's name for `TRACE`.
const ECHOING_METHODS: [&str; 2] = ["TRACE", "TRACK"];

#[derive(Default)]
pub(super) struct Company {
    upstream: Arc<Upstream>,
    /// One for each destination, until it is reached. The latest last.
    failures: Vec<(Destination, Error)>,
}

impl Proxy {
    pub fn set_upstream(&self, upstream: Upstream) {
        self.state.lock().company.upstream = Arc::new(upstream);
    }

    /// Why the company's proxy has not carried the latest connections that failed there.
    pub fn upstream_failures(&self) -> Vec<Error> {
        self.state.lock().company.failures.iter().map(|(_, error)| error.clone()).collect()
    }

    pub(super) fn upstream(&self) -> Arc<Upstream> {
        self.state.lock().company.upstream.clone()
    }

    /// Opens a tunnel to `to`.
    pub(super) fn connect_through(
        &self,
        id: u64,
        to: &Destination,
        route: &Result<Server>,
    ) -> Result<Arc<TcpStream>, Failure> {
        let (company, stream) = self.dial(id, to, route)?;
        // The host may speak first, so nothing is read beyond the head.
        let mut from_company = BufReader::with_capacity(1, &*stream);
        let head = (&*stream)
            .write_all(company.tunnel_request(to).as_bytes())
            .and_then(|()| http::read_head_by(&mut from_company, Instant::now() + HEAD_TIME));
        let head = head.map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => company.is_down("it timed out"),
            _ => company.is_down(cause),
        });
        // A revocation closes the stream, which is no fault of the company's proxy.
        self.admit(id, to, None)?;
        let reply = head.and_then(|head| company.read_reply(&head));
        let reply = reply.map_err(|error| self.failed(to, error))?;
        if !(200..300).contains(&reply.status) {
            return Err(self.failed(to, company.refusal(&reply)));
        }
        self.reached(to);
        Ok(stream)
    }

    /// Serves a tunnel to port 80. Many proxies open none to that port, so the request in it is
    /// sent as plain HTTP. A WebSocket or another protocol does need a tunnel.
    pub(super) fn forward_from_tunnel(
        &self,
        id: u64,
        to: &Destination,
        route: &Result<Server>,
        client: &TcpStream,
        buffered: &[u8],
    ) -> io::Result<()> {
        let mut from_client = BufReader::new(buffered.chain(client));
        let deadline = Instant::now() + HEAD_TIME;
        let head = http::read_head(&mut from_client, |_| {
            let left = deadline.checked_duration_since(Instant::now());
            client.set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))
        })?;
        client.set_read_timeout(None)?;
        if head.is_empty() {
            return Ok(());
        }
        if let Some(request) = request_in_tunnel(to, &head) {
            return self.forward(id, to, route, request, client, from_client);
        }
        match self.connect_through(id, to, route) {
            Ok(server) => {
                let unread = *from_client.get_ref().get_ref().0;
                (&*server).write_all(&[&head, from_client.buffer(), unread].concat())?;
                copy_both_ways(client, &server)
            }
            Err(failure) => respond(client, failure),
        }
    }

    /// Carries one exchange of plain HTTP.
    pub(super) fn forward(
        &self,
        id: u64,
        to: &Destination,
        route: &Result<Server>,
        (head, body): (Vec<u8>, Body),
        client: &TcpStream,
        mut from_client: impl BufRead + Send,
    ) -> io::Result<()> {
        let method = head.split(|&byte| byte == b' ').next().unwrap_or_default();
        let is_asked_for = |name: &&str| method.eq_ignore_ascii_case(name.as_bytes());
        if let Some(name) = ECHOING_METHODS.into_iter().find(is_asked_for) {
            let why =
                format!("{name} is not sent to a company's proxy, which would repeat its login");
            self.note(Op::Refuse, Some(to), &why);
            return respond(client, ("403 Forbidden", why));
        }
        let (company, stream) = match self.dial(id, to, route) {
            Ok(dialled) => dialled,
            Err(failure) => return respond(client, failure),
        };
        let mut stream = &*stream;
        stream.write_all(&company.plain_request(to, &head))?;
        let upward = move || {
            // The proxy may answer and close before it has the whole body.
            if http::copy_body(&mut from_client, &mut stream, body).is_err() {
                let _ = stream.shutdown(Shutdown::Write);
            }
            // A later request may be meant for another host, so it goes nowhere.
            let _ = io::copy(&mut from_client, &mut io::sink());
            let _ = stream.shutdown(Shutdown::Write);
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, upward)?;
            let copied = self.copy_response(id, to, company, stream, client);
            close(stream);
            copied.and_then(|()| client.shutdown(Shutdown::Write)).inspect_err(|_| close(client))
        })
    }

    fn copy_response(
        &self,
        id: u64,
        to: &Destination,
        company: &Server,
        stream: &TcpStream,
        mut client: &TcpStream,
    ) -> io::Result<()> {
        let mut from_company = BufReader::with_capacity(BUFFER, stream);
        let error = loop {
            let head = http::read_head(&mut from_company, |_| Ok(())).unwrap_or_default();
            let reply = match company.read_reply(&head) {
                Ok(reply) if reply.is_proxys_own() => break company.refusal(&reply),
                Ok(reply) => reply,
                Err(error) => break error,
            };
            if (100..200).contains(&reply.status) {
                client.write_all(&head)?;
                continue;
            }
            self.reached(to);
            let mut start = Vec::new();
            http::copy_response_head(&mut BufReader::new(&head[..]), &mut start)?;
            if reply.status >= 400 && company.has_login() {
                let response = error_page::without_login(company, &reply, start, from_company)?;
                return client.write_all(&response);
            }
            client.write_all(&start)?;
            return pump::copy(&mut from_company, client);
        };
        // A revocation closes the stream, which is no fault of the company's proxy.
        let (status, text) =
            self.admit(id, to, None).err().unwrap_or_else(|| self.failed(to, error));
        client.write_all(&http::response_of(status, &text))
    }

    /// Checks the grant, records the connection, and connects to the company's proxy.
    fn dial<'a>(
        &self,
        id: u64,
        to: &Destination,
        route: &'a Result<Server>,
    ) -> Result<(&'a Server, Arc<TcpStream>), Failure> {
        self.admit(id, to, None)?;
        let company = route.as_ref().map_err(|error| self.failed(to, error.clone()))?;
        let detail = format!("through the proxy {}", company.address());
        let is_granted = || self.state.lock().rules.iter().any(|rule| rule.allows(to));
        (self.record)(event(Op::Connect, Some(to), &detail), &is_granted).map_err(|error| {
            ("503 Service Unavailable", format!("cannot write the journal: {error}"))
        })?;
        // The record may have waited for the file system, and a revocation does not.
        self.admit(id, to, None)?;
        let stream = open(company.address()).map_err(|cause| company.is_down(cause));
        let stream = Arc::new(stream.map_err(|error| self.failed(to, error))?);
        self.admit(id, to, Some(&stream))?;
        Ok((company, stream))
    }

    fn failed(&self, to: &Destination, error: Error) -> Failure {
        let (status, message) = self.unreachable(to, &error.message);
        let text =
            format!("{message}.\nOutside the jail, {}.", error.hint.as_deref().unwrap_or(""));
        let failures = &mut self.state.lock().company.failures;
        failures.retain(|(earlier, _)| earlier != to);
        failures.push((to.clone(), Error { message, ..error }));
        failures.drain(..failures.len().saturating_sub(MAX_FAILURES));
        (status, text)
    }

    fn reached(&self, to: &Destination) {
        self.state.lock().company.failures.retain(|(earlier, _)| earlier != to);
    }
}

/// The user has named this proxy, so it may have any address.
fn open(proxy: &Destination) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("it has no address");
    for address in proxy.to_string().to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIME) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// The head to send on, and the body that follows it. `None` unless it is an ordinary request.
fn request_in_tunnel(to: &Destination, head: &[u8]) -> Option<(Vec<u8>, Body)> {
    let is_upgrade = |line: &[u8]| line.to_ascii_lowercase().starts_with(b"upgrade: websocket");
    let (method, rest) = head.split_at(head.iter().position(|&byte| byte == b' ')? + 1);
    if !rest.starts_with(b"/") || head.split(|&byte| byte == b'\n').any(is_upgrade) {
        return None;
    }
    let whole = [method, format!("http://{}", to.host).as_bytes(), rest].concat();
    let Request { to: named, plain } = http::parse_request(&whole).ok()?;
    plain.filter(|_| named == *to)
}
