//! Decides which requests reach the editor.
//!
//! holdfs does this itself, outside the jail. Both servers answer some requests without their own
//! password, neither keeps two editors' cookies apart in every version, and the jail could read it.

use std::fmt::{self, Debug};

use httparse::{EMPTY_HEADER, Header, Status};
use serde::{Deserialize, Serialize};

use super::Address;
use crate::error::{Doing, Result};
use crate::jail::http::{self, Body, MAX_HEADERS};

/// The start of the cookie's name. The port follows it.
const COOKIE: &str = "holdfs-editor-";
/// The start of the address that has the secret.
const WITH_SECRET: &str = "/?secret=";

/// What guards one port of a jail. The secret lasts for one run, and is not passed into the jail.
#[derive(Clone, Serialize, Deserialize)]
pub struct SignIn {
    /// In the jail.
    pub port: u16,
    secret: String,
}

impl Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("SignIn").field("port", &self.port).finish_non_exhaustive()
    }
}

/// What to do with the one request of a connection.
pub enum Admission {
    /// Why. It never quotes the request.
    Refuse(&'static str),
    /// The response that gives the browser its cookie.
    SignIn(Vec<u8>),
    /// The head to send on, and the body that follows it.
    Request(Vec<u8>, Body),
    /// The head to send on. The connection then carries whatever both ends send.
    WebSocket(Vec<u8>),
}

impl SignIn {
    pub fn new(port: u16) -> Result<Self> {
        Ok(Self { port, secret: super::random_digits().doing("make the editor's secret")? })
    }

    /// The address that lets a browser in.
    pub fn url(&self, Address { host, port, .. }: &Address) -> String {
        format!("http://{host}:{port}{WITH_SECRET}{}", self.secret)
    }

    /// A request that is let in, and that both servers answer once they are up.
    pub fn probe(&self) -> String {
        format!("GET /version HTTP/1.1\r\nHost: localhost\r\nCookie: {}\r\n\r\n", self.cookie())
    }

    fn cookie(&self) -> String {
        format!("{COOKIE}{}={}", self.port, self.secret)
    }

    pub fn admit(&self, head: &[u8]) -> Admission {
        self.try_admit(head).unwrap_or_else(Admission::Refuse)
    }

    fn try_admit(&self, head: &[u8]) -> Result<Admission, &'static str> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let (Ok(Status::Complete(_)), Some(method), Some(target), Some(version)) =
            (request.parse(head), request.method, request.path, request.version)
        else {
            return Err("the request is not HTTP/1");
        };
        let headers = &*request.headers;
        if let Some(given) = target.strip_prefix(WITH_SECRET) {
            if !is_same(given.as_bytes(), &self.secret) {
                return Err("the address has a wrong secret, or that of an earlier run");
            }
            return Ok(Admission::SignIn(self.welcome()));
        }
        let expected = self.cookie();
        if !cookies(headers).any(|cookie| is_same(cookie, &expected)) {
            return Err("the request has no secret, or that of an earlier run");
        }
        if is_from_another_page(headers) {
            return Err("another page sent the request");
        }

        // Another editor's cookie comes too if both are opened as `localhost`.
        let others = cookies(headers).filter(|cookie| !cookie.starts_with(COOKIE.as_bytes()));
        let others = Vec::from_iter(others).join(&b"; "[..]);
        let mut kept = Vec::from_iter(headers.iter().copied());
        kept.retain(|header| !header.name.eq_ignore_ascii_case("cookie"));
        kept.extend((!others.is_empty()).then_some(Header { name: "Cookie", value: &others }));
        let start = format!("{method} {target} HTTP/1.{version}\r\n");
        if values(headers, "upgrade").any(|wanted| wanted.eq_ignore_ascii_case(b"websocket")) {
            return Ok(Admission::WebSocket(http::websocket_head(start, kept.iter())));
        }
        Ok(Admission::Request(http::closing_head(start, kept.iter()), http::body(headers)?))
    }

    /// It leads on to an address without the secret, which the editor's page could read.
    fn welcome(&self) -> Vec<u8> {
        let start = format!(
            "HTTP/1.1 303 See Other\r\nLocation: /\r\nSet-Cookie: {}; Path=/; HttpOnly; SameSite=Strict\r\n\
             Cache-Control: no-store\r\nContent-Length: 0\r\n",
            self.cookie()
        );
        http::closing_head(start, [].iter())
    }
}

/// Hashes are compared in constant time.
fn is_same(given: &[u8], expected: &str) -> bool {
    blake3::hash(given) == blake3::hash(expected.as_bytes())
}

fn values<'a>(headers: &'a [Header<'a>], name: &'static str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value)
}

fn cookies<'a>(headers: &'a [Header<'a>]) -> impl Iterator<Item = &'a [u8]> {
    let all = values(headers, "cookie").flat_map(|line| line.split(|&byte| byte == b';'));
    all.map(<[u8]>::trim_ascii)
}

/// A browser also sends the cookie for a page on another port of the same host. It says so in
/// `Sec-Fetch-Site`, or for a WebSocket in `Origin`.
fn is_from_another_page(headers: &[Header]) -> bool {
    let own = values(headers, "host").next().map(|host| [b"http://", host].concat());
    values(headers, "sec-fetch-site").any(|site| !matches!(site, b"same-origin" | b"none"))
        || values(headers, "origin").any(|origin| Some(origin) != own.as_deref())
}
