//! Hosts as people grant them and as the agent asks for them. Parsing leaves only lower-case
//! letters, digits and a little punctuation, so a parsed host is safe to show.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What a grant without a port covers.
const WEB_PORTS: [u16; 2] = [80, 443];

pub const LOCALHOST_ADDRESSES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Whether it is `localhost` or one of its addresses. To a rule, these are one host.
    pub fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => LOCALHOST_ADDRESSES.contains(address),
        }
    }
}

/// One port of one host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

/// `HOST[:PORT]`, where the host is a name, `*.domain`, an IPv4 address or `[an IPv6 address]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    host: Host,
    /// It covers the names beneath `host`, and not `host` itself.
    wildcard: bool,
    port: Option<u16>,
}

impl HostRule {
    pub fn allows(&self, to: &Destination) -> bool {
        self.covers(&to.clone().into())
    }

    pub fn allows_some_port_of(&self, host: &Host) -> bool {
        self.covers_host(&host.clone().into())
    }

    /// Its host, unless it is a wildcard.
    pub fn exact_host(&self) -> Option<&Host> {
        (!self.wildcard).then_some(&self.host)
    }

    /// The name that it covers, or covers those beneath.
    pub fn domain(&self) -> Option<&str> {
        if let Host::Name(name) = &self.host { Some(name) } else { None }
    }

    /// If it has no port, it gets that of HTTPS alone.
    #[must_use]
    pub fn for_tls(self) -> Self {
        Self { port: self.port.or(Some(443)), ..self }
    }

    /// Whether this allows everything that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.covers_host(other) && other.ports().iter().all(|port| self.ports().contains(port))
    }

    /// Whether some destination is allowed by both.
    pub fn overlaps(&self, other: &Self) -> bool {
        (self.covers_host(other) || other.covers_host(self))
            && other.ports().iter().any(|port| self.ports().contains(port))
    }

    fn covers_host(&self, other: &Self) -> bool {
        match (&self.host, &other.host) {
            (ours, theirs) if ours == theirs => self.wildcard == other.wildcard,
            (ours, theirs) if ours.is_localhost() && theirs.is_localhost() => {
                !self.wildcard && !other.wildcard
            }
            (Host::Name(domain), Host::Name(name)) if self.wildcard => {
                name.strip_suffix(domain).is_some_and(|labels| labels.ends_with('.'))
            }
            _ => false,
        }
    }

    pub fn ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&WEB_PORTS, std::slice::from_ref)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('/') {
            return Err("give the host alone, with no scheme or path");
        }
        if text.parse::<Ipv6Addr>().is_ok() {
            return Err("an IPv6 address goes in brackets");
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(parse_port(port)?)),
            None => (text, None),
        };
        let domain = host.strip_prefix("*.");
        match (parse_host(domain.unwrap_or(host))?, domain.is_some()) {
            (Host::Address(_), true) => Err("`*.` goes before a name, not an address"),
            (host, wildcard) => Ok(Self { host, wildcard, port }),
        }
    }
}

pub(super) fn parse_port(text: &str) -> Result<u16, &'static str> {
    let port = text.parse().ok().filter(|&port| port > 0 && !text.starts_with('+'));
    port.ok_or("a port is a number from 1 to 65535")
}

pub(super) fn parse_host(text: &str) -> Result<Host, &'static str> {
    if let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let address = inner.parse().map_err(|_| "only an IPv6 address goes in brackets")?;
        return Ok(Host::Address(IpAddr::V6(address)));
    }
    if let Ok(address) = text.parse() {
        return Ok(Host::Address(IpAddr::V4(address)));
    }
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_'))
    };
    // The C library reads 0x7f.1 and 2130706433 as addresses. No top-level domain is a number.
    let last = name.rsplit('.').next().unwrap_or_default();
    let (digits, radix) = last.strip_prefix("0x").map_or((last, 10), |digits| (digits, 16));
    if name.contains('*') {
        Err("a wildcard is written `*.domain`")
    } else if !name.is_ascii() {
        Err("give an international name in its xn-- form")
    } else if name.len() > 253 || !name.split('.').all(is_label) {
        Err("a name is labels of letters, digits and hyphens, joined by dots")
    } else if digits.chars().all(|c| c.is_digit(radix)) {
        Err("it is a number; write an address as four decimal parts")
    } else {
        Ok(Host::Name(name))
    }
}

impl Destination {
    /// The authority of a request. `default_port` is its scheme's, if it has a scheme.
    pub fn parse(authority: &str, default_port: Option<u16>) -> Result<Self, &'static str> {
        let HostRule { host, wildcard: false, port } = HostRule::parse(authority)? else {
            return Err("a wildcard is not a host");
        };
        Ok(Self { host, port: port.or(default_port).ok_or("it has no port")? })
    }
}

impl From<Destination> for HostRule {
    fn from(Destination { host, port }: Destination) -> Self {
        Self { host, wildcard: false, port: Some(port) }
    }
}

impl From<Host> for HostRule {
    fn from(host: Host) -> Self {
        Self { host, wildcard: false, port: None }
    }
}

impl FromStr for HostRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).map_err(|why| {
            Error::new(format_args!("`{text}` is not a host: {why}")).hint(
                "write example.com, example.com:8443, '*.example.com', 127.0.0.1:8080 or '[::1]:8080'",
            )
        })
    }
}

impl TryFrom<String> for HostRule {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

impl Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_allows_whole_labels_and_its_own_ports() {
        for (rule, to, allowed) in [
            ("a.test", "a.test:443", true),
            ("A.Test.", "a.TEST:80", true),
            ("a.test", "a.test.:80", true),
            ("a.test", "a.test:22", false),
            ("a.test", "b.a.test:443", false),
            ("a.test:22", "a.test:22", true),
            ("a.test:22", "a.test:443", false),
            ("*.a.test", "b.a.test:443", true),
            ("*.a.test", "c.b.a.test:80", true),
            ("*.a.test", "a.test:443", false),
            ("*.a.test", "ba.test:443", false),
            ("*.a.test", "b.a.test.c.test:443", false),
            ("127.0.0.1", "127.0.0.1:80", true),
            ("127.0.0.1", "127.0.0.1:8080", false),
            ("127.0.0.1:81", "localhost:81", true),
            ("localhost:81", "[::1]:81", true),
            ("localhost:81", "localhost:82", false),
            ("localhost:81", "127.0.0.2:81", false),
            ("*.localhost:81", "127.0.0.1:81", false),
            ("127.0.0.1:81", "[::ffff:127.0.0.1]:81", false),
            ("[::1]:81", "[0:0::1]:81", true),
            ("[::1]", "[::1]:443", true),
        ] {
            let (rule, to): (HostRule, _) = (rule.parse().unwrap(), Destination::parse(to, None));
            assert_eq!(rule.allows(to.as_ref().unwrap()), allowed, "{rule} and {to:?}");
            assert_eq!(rule.to_string().parse::<HostRule>().unwrap(), rule);
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused_with_the_cause() {
        for (texts, cause) in [
            (
                &["0x7f.1", "2130706433", "127.1", "0177.0.0.1", "0X7F000001", "1.2.3.4."][..],
                "number",
            ),
            (&["a.test:0", "a.test:65536", "a.test:", "a.test:+80", "u:p@a.test"], "port"),
            (&["", ".", "a..test", "-a.test", "a b", "u@a.test", "$(a).test", "a\n"], "labels"),
            (&["https://a.test", "a.test/", "10.0.0.0/8"], "no scheme"),
            (&["*", "*a.test", "a.*.test"], "wildcard"),
            (&["::1", "[a.test]", "[fe80::1%lo]"], "brackets"),
            (&["*.1.2.3.4"], "not an address"),
            (&["bücher.test"], "xn--"),
        ] {
            for text in texts {
                let error = text.parse::<HostRule>().unwrap_err();
                assert!(error.message.contains(cause), "{error}");
            }
        }
        assert!(Destination::parse("*.a.test:80", None).is_err());
    }
}
