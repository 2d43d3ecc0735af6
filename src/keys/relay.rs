//! Serves one connection from a jail to a key's host: it ends the jail's TLS, and makes each request
//! again over TLS of its own.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::scrub::{Scrubber, Stream};
use super::{Authority, Trust, reply, request};
use crate::error::{Error, Result};
use crate::jail::hosts::{Destination, Host};
use crate::jail::{Onward, Tunnel};

const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
/// For a request's head to arrive. An idle connection ends after this long too.
const HEAD_TIME: Duration = Duration::from_secs(120);
/// For the body of a request that is refused.
const DISCARD_TIME: Duration = Duration::from_secs(2);
const LONGEST_HEAD: usize = 64 << 10;
const BUFFER: usize = 128 << 10;
/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 22;

/// The daemon's side of one connection.
pub trait Keeper {
    /// The keys for the connection's host, as they are now.
    fn keys(&self) -> Vec<request::Key>;
    fn trust(&self) -> Option<Trust>;
    fn scrubber(&self) -> Arc<Scrubber>;
    /// From now on, the end of a key's grant shuts the socket down.
    fn watch(&self, socket: &Arc<std::net::TcpStream>);
    /// Records that these keys are about to be sent. It fails if one is no longer granted.
    fn record_use(&self, names: &BTreeSet<String>, head: &Parts) -> Result<()>;
    fn report(&self, problem: &Problem);
}

/// Why a request got holdfs's own reply.
pub enum Problem {
    Refused(Error),
    Failed(Error),
    /// It asked for a WebSocket. Clients fall back to plain requests.
    Upgrade,
}

impl Problem {
    pub fn error(&self) -> Error {
        match self {
            Self::Refused(error) | Self::Failed(error) => error.clone(),
            Self::Upgrade => Error::new("a WebSocket is not relayed to a key's host")
                .hint("use plain requests, or pass the key with --env"),
        }
    }

    fn response(&self) -> Response<Full<Bytes>> {
        let Error { message, hint } = self.error();
        let text =
            format!("holdfs: {message}{}", hint.map_or(String::new(), |hint| format!("; {hint}")));
        // Some clients show the one field, and some the other.
        let json =
            serde_json::json!({"message": text, "error": {"type": "holdfs", "message": text}});
        let mut response = Response::new(Full::from(format!("{json}\n")));
        *response.status_mut() = match self {
            Self::Refused(_) => StatusCode::FORBIDDEN,
            Self::Failed(_) => StatusCode::BAD_GATEWAY,
            // This status makes Codex fall back at once.
            Self::Upgrade => StatusCode::UPGRADE_REQUIRED,
        };
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        response
    }
}

/// Returns when the connection has ended.
pub fn serve(tunnel: Tunnel, authority: &Authority, keeper: &dyn Keeper) -> io::Result<()> {
    let Tunnel { to, client, mut buffered, onward } = tunnel;
    keeper.watch(&client);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let (mut reader, writer) = adopt(&client)?.into_split();
        if buffered.is_empty() {
            timeout(HANDSHAKE_TIME, reader.read_buf(&mut buffered)).await??;
        }
        let scheme =
            if buffered.first() == Some(&HANDSHAKE) { Scheme::Https } else { Scheme::Http };
        let client = tokio::io::join(Cursor::new(buffered).chain(reader), writer);
        let relay = Relay { to, scheme, onward, keeper, idle: Mutex::default() };
        if scheme == Scheme::Http {
            return relay.converse(client).await;
        }
        let config = authority.server_for(&relay.to.host).map_err(io::Error::other)?;
        let accepted = timeout(HANDSHAKE_TIME, TlsAcceptor::from(config).accept(client)).await?;
        if let Some(cause) = accepted.as_ref().err().and_then(tls_error) {
            let error = Error::new(format_args!("a program in the jail gave up on TLS: {cause}"));
            keeper.report(&Problem::Failed(error.hint(
                "have it use HTTP/1.1 and trust the file that SSL_CERT_FILE names in the jail",
            )));
        }
        relay.converse(accepted?).await
    })
}

fn adopt(socket: &std::net::TcpStream) -> io::Result<TcpStream> {
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    TcpStream::from_std(socket.try_clone()?)
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Http,
    Https,
}

struct Relay<'a> {
    to: Destination,
    /// What the client speaks, and so what the host is spoken to in.
    scheme: Scheme,
    onward: Onward,
    keeper: &'a dyn Keeper,
    /// The connection to the host, between requests.
    idle: Mutex<Option<SendRequest<Incoming>>>,
}

impl Relay<'_> {
    async fn converse(&self, client: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(match self.exchange(request).await {
                Ok(response) => response.map(Either::Left),
                Err(problem) => {
                    self.keeper.report(&problem);
                    problem.response().map(Either::Right)
                }
            })
        });
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_header_size(LONGEST_HEAD)
            .max_buf_size(BUFFER)
            .preserve_header_case(true)
            .serve_connection(TokioIo::new(client), service)
            .await
            .map_err(io::Error::other)
    }

    async fn exchange(&self, request: Request<Incoming>) -> Result<Response<Scrubbed>, Problem> {
        let (mut head, mut body) = request.into_parts();
        let is_body_coming = !head.headers.contains_key(header::EXPECT);
        let mut host = match self.admit(&mut head).await {
            Ok(host) => host,
            Err(problem) => {
                // Closing with input unread would reset the connection, and lose the reply.
                let discard = async { while let Some(Ok(_)) = body.frame().await {} };
                if is_body_coming {
                    let _ = timeout(DISCARD_TIME, discard).await;
                }
                return Err(problem);
            }
        };
        let response = host.send_request(Request::from_parts(head, body)).await;
        let response = response.map_err(|cause| self.unreachable(cause))?;
        *self.idle.lock() = Some(host);
        let ((mut head, body), scrubber) = (response.into_parts(), self.keeper.scrubber());
        let framing = [header::CONTENT_LENGTH, header::TRANSFER_ENCODING];
        let ends_at_close = !framing.iter().any(|name| head.headers.contains_key(name));
        reply::rewrite(&mut head, &scrubber).map_err(Problem::Failed)?;
        Ok(Response::from_parts(
            head,
            Scrubbed { body: Some(body), ends_at_close, stream: Stream::new(scrubber) },
        ))
    }

    /// Rewrites a request that may go, and returns the connection to send it on.
    async fn admit(&self, head: &mut Parts) -> Result<SendRequest<Incoming>, Problem> {
        if self.scheme == Scheme::Http && !self.to.host.is_localhost() {
            let error = Error::new("a key does not leave this machine over plain HTTP");
            return Err(Problem::Refused(error.hint("use an https:// URL")));
        }
        let upgrade = head.headers.get(header::UPGRADE).map(HeaderValue::as_bytes);
        if upgrade.is_some_and(|protocol| protocol.eq_ignore_ascii_case(b"websocket")) {
            return Err(Problem::Upgrade);
        }
        let used =
            request::rewrite(head, &self.to, &self.keeper.keys()).map_err(Problem::Refused)?;
        let mut earlier = self.idle.lock().take();
        if let Some(host) = &mut earlier
            && host.ready().await.is_err()
        {
            earlier = None;
        }
        let host = match earlier {
            Some(host) => host,
            None => self.connect().await?,
        };
        if !used.is_empty() {
            self.keeper.record_use(&used, head).map_err(Problem::Refused)?;
        }
        Ok(host)
    }

    async fn connect(&self) -> Result<SendRequest<Incoming>, Problem> {
        // This blocks the runtime, which has nothing else to do meanwhile.
        let socket = self.onward.connect().map_err(|(_, why)| Problem::Failed(Error::new(why)))?;
        self.keeper.watch(&socket);
        let socket = adopt(&socket).map_err(|cause| self.unreachable(cause))?;
        if self.scheme == Scheme::Http {
            return self.start_http(socket).await;
        }
        let name = match &self.to.host {
            Host::Name(name) => {
                ServerName::try_from(name.clone()).map_err(|cause| self.unreachable(cause))?
            }
            Host::Address(address) => ServerName::from(*address),
        };
        let trust = self.keeper.trust().ok_or_else(|| self.unreachable("it has no key"))?;
        // By itself, rustls asks the kernel for a few kilobytes at a time.
        let socket = BufReader::with_capacity(BUFFER, socket);
        let handshake = timeout(HANDSHAKE_TIME, TlsConnector::from(trust.0).connect(name, socket));
        match handshake.await.unwrap_or_else(|late| Err(late.into())) {
            Ok(secured) => self.start_http(secured).await,
            Err(cause)
                if matches!(tls_error(&cause), Some(rustls::Error::InvalidCertificate(_))) =>
            {
                let why = format!("its certificate is not trusted, so no key was sent: {cause}");
                Err(Problem::Failed(Error::new(why).hint(
                    "if you know its authority, name that certificate in SSL_CERT_FILE, outside \
                     the jail, and grant the key again",
                )))
            }
            Err(cause) => Err(self.unreachable(cause)),
        }
    }

    async fn start_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<SendRequest<Incoming>, Problem> {
        let (host, connection) = hyper::client::conn::http1::Builder::new()
            .max_header_size(LONGEST_HEAD)
            .max_buf_size(BUFFER)
            .preserve_header_case(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|cause| self.unreachable(cause))?;
        // Its errors show in the request or the body that they end.
        tokio::spawn(connection);
        Ok(host)
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::Failed(Error::new(format_args!("cannot talk to {}: {cause}", self.to)))
    }
}

/// A reply's body with its keys overwritten, and with no trailers.
struct Scrubbed {
    /// `None` once it has ended.
    body: Option<Incoming>,
    /// Nothing but the end of the connection says where it ends.
    ends_at_close: bool,
    stream: Stream,
}

impl Scrubbed {
    /// Many servers close without the last message of TLS, and clients take that for the end.
    fn is_ended_by(&self, error: &hyper::Error) -> bool {
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
        self.ends_at_close && cause.map(io::Error::kind) == Some(io::ErrorKind::UnexpectedEof)
    }
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        while let Some(body) = &mut self.body {
            let data = match ready!(Pin::new(body).poll_frame(context)) {
                Some(Ok(frame)) => self.stream.push(frame.into_data().unwrap_or_default()),
                Some(Err(error)) if !self.is_ended_by(&error) => {
                    return Poll::Ready(Some(Err(error)));
                }
                Some(Err(_)) | None => {
                    self.body = None;
                    self.stream.finish()
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_empty() && self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
