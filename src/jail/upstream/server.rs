//! One proxy: its address and login, the requests that it is sent, and what its replies mean.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use httparse::{EMPTY_HEADER, Status};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

use crate::error::{Error, Result};
use crate::jail::hosts::Destination;
use crate::mask::{SHORTEST, Variable};

/// As in curl.
const DEFAULT_PORT: u16 = 1080;
const MAX_HEADERS: usize = 256;

/// No error quotes its URL, which may have a password, or a word of its replies.
pub struct Server {
    variable: &'static str,
    address: Destination,
    login: Option<Login>,
}

struct Login {
    /// The user's name and password, in base64.
    token: String,
    /// The token and the password, in each form that they may turn up in.
    spellings: Vec<Vec<u8>>,
}

/// What the head of a proxy's response says.
pub struct Reply {
    pub status: u16,
    /// The response says that the proxy made it, and not the host.
    is_proxys_own: bool,
    /// It asks for a login, but not for a Basic one.
    wants_other_login: bool,
    pub(super) coding: Coding,
}

/// How the body of a response is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coding {
    Plain,
    Chunked,
    /// Compressed, for example.
    Other,
}

impl Server {
    /// `url` is `[http://][USER[:PASSWORD]@]HOST[:PORT][/]`.
    pub(super) fn parse(variable: &'static str, url: &[u8]) -> Result<Self> {
        let fault = |why: &str| {
            Error::new(format_args!("holdfs cannot use the proxy in {variable}: {why}")).hint(
                "set it like http://USER:PASSWORD@proxy.example.com:3128, or unset it to connect \
                 directly",
            )
        };
        let url = str::from_utf8(url).map_err(|_| fault("it is not UTF-8"))?.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        match &*scheme.to_ascii_lowercase() {
            "http" => {}
            "https" => return Err(fault("a proxy that is reached over TLS is not supported")),
            socks if socks.starts_with("socks") => return Err(fault("SOCKS is not supported")),
            _ => return Err(fault("it does not begin with http://")),
        }
        let (login, place) = match rest.rsplit_once('@') {
            Some((login, place)) => (Some(Login::parse(login)), place),
            None => (None, rest),
        };
        let authority = place.split(['/', '?', '#']).next().unwrap_or_default();
        let address = Destination::parse(authority, Some(DEFAULT_PORT)).map_err(fault)?;
        Ok(Self { variable, address, login })
    }

    pub fn variable(&self) -> &str {
        self.variable
    }

    pub fn address(&self) -> &Destination {
        &self.address
    }

    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = Variable> {
        self.spellings().map(|value| Variable { name: self.variable.into(), value: value.clone() })
    }

    fn spellings(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.login.iter().flat_map(|login| &login.spellings)
    }

    /// Overwrites the login wherever a response repeats it. The length stays the same.
    pub fn blank_login(&self, response: &mut [u8]) {
        for secret in self.spellings() {
            for start in 0..response.len() {
                if response[start..].starts_with(secret) {
                    response[start..][..secret.len()].fill(b'*');
                }
            }
        }
    }

    pub fn tunnel_request(&self, to: &Destination) -> String {
        format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{}\r\n", self.authorization())
    }

    /// Puts the whole URL and the login into a head that was made for the host itself. With a
    /// login it asks for no compression, so that an error page can be searched.
    pub fn plain_request(&self, to: &Destination, head: &[u8]) -> Vec<u8> {
        let after = |wanted| head.iter().position(|&byte| byte == wanted).map_or(0, |at| at + 1);
        let (path, headers) = (after(b' '), after(b'\n'));
        let authority = if to.port == 80 { to.host.to_string() } else { to.to_string() };
        let (site, login) = (format!("http://{authority}"), self.authorization());
        let is_kept = |line: &&[u8]| {
            !self.has_login() || !line.to_ascii_lowercase().starts_with(b"accept-encoding:")
        };
        let mut parts =
            vec![&head[..path], site.as_bytes(), &head[path..headers], login.as_bytes()];
        parts.extend(head[headers..].split_inclusive(|&byte| byte == b'\n').filter(is_kept));
        parts.concat()
    }

    fn authorization(&self) -> String {
        let header = |login: &Login| format!("Proxy-Authorization: Basic {}\r\n", login.token);
        self.login.as_ref().map(header).unwrap_or_default()
    }

    /// The error for a proxy that cannot be reached, or that says nothing of use.
    pub fn is_down(&self, cause: impl std::fmt::Display) -> Error {
        let Self { variable, address, .. } = self;
        Error::new(format_args!("the proxy {address} does not answer: {cause}")).hint(format_args!(
            "check your network or VPN, or correct {variable} and start the run again"
        ))
    }

    pub fn read_reply(&self, head: &[u8]) -> Result<Reply> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        let (Ok(Status::Complete(_)), Some(status)) = (response.parse(head), response.code) else {
            return Err(self.is_down("it sent no HTTP/1 response"));
        };
        let values = |name: &'static str| {
            let headers = response.headers.iter();
            let named = headers.filter(move |header| header.name.eq_ignore_ascii_case(name));
            named.map(|header| String::from_utf8_lossy(header.value).to_lowercase())
        };
        let logins: Vec<_> = values("proxy-authenticate").collect();
        let takes_basic = logins.iter().any(|login| login.contains("basic"));
        let codings = values("content-encoding").chain(values("transfer-encoding"));
        let codings: Vec<_> = codings.filter(|coding| coding != "identity").collect();
        let coding = match &codings[..] {
            [] => Coding::Plain,
            [coding] if coding == "chunked" => Coding::Chunked,
            _ => Coding::Other,
        };
        Ok(Reply {
            status,
            coding,
            is_proxys_own: status == 407 || status >= 400 && values("x-squid-error").count() > 0,
            wants_other_login: !logins.is_empty() && !takes_basic,
        })
    }

    /// The error for a reply that the proxy has sent in place of reaching the host.
    pub fn refusal(&self, reply: &Reply) -> Error {
        let Self { variable, address, .. } = self;
        let (what, hint) = match reply.status {
            407 if reply.wants_other_login => (
                "wants a kind of login other than Basic",
                format!("for NTLM or Kerberos, run a relay such as Px, and name it in {variable}"),
            ),
            407 if self.has_login() => (
                "does not accept the login",
                format!("correct the user and password in {variable}, and start the run again"),
            ),
            407 => (
                "wants a login",
                format!(
                    "set {variable} to http://USER:PASSWORD@{address}, and start the run again"
                ),
            ),
            400..500 => (
                "forbids it",
                "ask the proxy's administrator to allow it, or add the host to NO_PROXY".into(),
            ),
            _ => (
                "did not connect to it",
                "check the host's name and port; if it is an internal host, add it to NO_PROXY"
                    .into(),
            ),
        };
        Error::new(format_args!("the proxy {address} {what} (status {})", reply.status)).hint(hint)
    }
}

impl Reply {
    /// In plain HTTP, any other response may be the host's.
    pub fn is_proxys_own(&self) -> bool {
        self.is_proxys_own
    }
}

impl Login {
    fn parse(text: &str) -> Self {
        let decode = |part: &str| Vec::from_iter(percent_decode(part.as_bytes()));
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        let token = STANDARD.encode([decode(user), decode(password)].join(&b':'));
        // A login with no password is a token.
        let secret = if password.is_empty() { user } else { password };
        let unpadded = token.trim_end_matches('=');
        let in_a_link = utf8_percent_encode(unpadded, NON_ALPHANUMERIC).to_string();
        let mut spellings = vec![unpadded.into(), in_a_link.into(), secret.into(), decode(secret)];
        spellings.retain(|spelling| spelling.len() >= SHORTEST);
        spellings.dedup();
        Self { token, spellings }
    }
}
