//! A company's proxy, as the user's variables describe it: which connections go through which
//! proxy, and what is said to it. Nothing here opens a connection.

pub mod error_page;
mod exceptions;
mod server;

use self::exceptions::Exceptions;
pub use self::server::{Reply, Server};
use super::hosts::{Destination, Host};
use crate::error::{Error, Result};
use crate::mask::Variable;
use crate::user_environment::UserEnvironment;

/// A variable that cannot be used is kept as its error. The connections that it would carry then
/// fail, and a run that makes none of them still works.
#[derive(Default)]
pub struct Upstream {
    plain: Option<Result<Server>>,
    other: Option<Result<Server>>,
    exceptions: Exceptions,
}

/// What a connection carries, which decides the variable that applies.
#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    PlainHttp,
    Other,
}

impl Traffic {
    /// For a connection whose client has named only a host and a port.
    pub fn to(destination: &Destination) -> Self {
        if destination.port == 80 { Self::PlainHttp } else { Self::Other }
    }
}

impl Upstream {
    pub fn of(user: &UserEnvironment) -> Self {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|name| Some((*name, user.get(name)?.as_encoded_bytes())))
        };
        let server = |lower, upper| {
            let (name, url) = first(&[lower, upper, "all_proxy", "ALL_PROXY"])?;
            Some(Server::parse(name, url))
        };
        let exceptions = first(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list).unwrap_or_default();
        Self {
            plain: server("http_proxy", "HTTP_PROXY"),
            other: server("https_proxy", "HTTPS_PROXY"),
            exceptions: Exceptions::parse(&String::from_utf8_lossy(exceptions)),
        }
    }

    pub fn is_set(&self) -> bool {
        self.all().next().is_some()
    }

    /// `None` if the connection is direct.
    pub fn route(&self, to: &Destination, traffic: Traffic) -> Option<&Result<Server>> {
        if is_this_machine(&to.host) || self.exceptions.include(to) {
            return None;
        }
        match traffic {
            Traffic::PlainHttp => self.plain.as_ref(),
            Traffic::Other => self.other.as_ref(),
        }
    }

    /// Each proxy and its variable, for a banner.
    pub fn names(&self) -> Vec<String> {
        let name = |server: &Server| format!("{} ({})", server.address(), server.variable());
        let mut names: Vec<_> = self.all().flatten().map(name).collect();
        names.dedup();
        names
    }

    /// Why each variable that cannot be used is at fault.
    pub fn faults(&self) -> Vec<Error> {
        let mut faults: Vec<_> = self.all().filter_map(|set| set.as_ref().err()).cloned().collect();
        faults.dedup_by(|one, other| one.message == other.message);
        faults
    }

    /// What to mask in all that is recorded.
    pub fn secrets(&self) -> Vec<Variable> {
        self.all().flatten().flat_map(Server::secrets).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Result<Server>> {
        self.other.iter().chain(&self.plain)
    }
}

/// At a proxy, such a host would mean the proxy's machine.
fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Name(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Address(address) => {
            address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(variables: &str, to: &str) -> String {
        let user = variables.split(';').filter_map(|variable| variable.split_once('=')).collect();
        let to = Destination::parse(to, None).unwrap();
        match Upstream::of(&user).route(&to, Traffic::to(&to)) {
            None => "direct".into(),
            Some(Ok(server)) => server.address().to_string(),
            Some(Err(error)) => error.to_string(),
        }
    }

    #[test]
    fn the_narrowest_variable_applies_and_lower_case_comes_first() {
        for (variables, to, expected) in [
            ("", "a.test:443", "direct"),
            ("HTTPS_PROXY=p.test:1", "a.test:443", "p.test:1"),
            ("HTTPS_PROXY=p.test:1", "a.test:5432", "p.test:1"),
            ("HTTPS_PROXY=p.test:1", "a.test:80", "direct"),
            ("HTTP_PROXY=p.test:1", "a.test:443", "direct"),
            ("HTTP_PROXY= HTTP://P.test:1/\r", "a.test:80", "p.test:1"),
            ("HTTPS_PROXY=p.test:1;https_proxy=[::1]:2", "a.test:443", "[::1]:2"),
            ("HTTPS_PROXY=p.test:1;https_proxy=", "a.test:443", "p.test:1"),
            ("HTTPS_PROXY=p.test:1;all_proxy=socks5://q.test", "a.test:443", "p.test:1"),
            ("ALL_PROXY=http://me:a@b/c@p.test", "a.test:80", "p.test:1080"),
            ("ALL_PROXY=p.test:1", "localhost:443", "direct"),
            ("ALL_PROXY=p.test:1", "127.0.0.2:443", "direct"),
            ("ALL_PROXY=p.test:1", "[::ffff:127.0.0.1]:443", "direct"),
        ] {
            assert_eq!(route(variables, to), expected, "{variables} for {to}");
        }
    }

    #[test]
    fn a_url_that_cannot_be_used_is_an_error_that_does_not_quote_it() {
        for (url, cause) in [
            ("socks5h://me:marker@p.test", "SOCKS"),
            ("https://me:marker@p.test", "over TLS"),
            ("marker://p.test", "http://"),
            ("http://me:marker", "port"),
            ("http://me:marker@", "labels"),
        ] {
            let error = route(&format!("ALL_PROXY={url}"), "a.test:443");
            assert!(error.contains(cause) && !error.contains("marker"), "{error}");
        }
    }

    #[test]
    fn no_proxy_names_domains_addresses_networks_and_ports() {
        for (list, direct, proxied) in [
            ("*", "a.test:443 10.0.0.1:80", ""),
            ("a.test", "a.test:443 b.a.test:80", "ba.test:443 a.test.b.test:443"),
            ("b.test, .A.test. *.c.test", "a.test:443 b.a.test:443 d.c.test:80", "d.test:80"),
            ("a.test:8443", "a.test:8443 b.a.test:8443", "a.test:443"),
            ("10.0.0.1,10.0.0.2:81", "10.0.0.1:80 10.0.0.2:81", "10.0.0.2:80 110.0.0.1:80"),
            ("10.1.2.3/15", "10.0.0.0:80 10.1.255.255:80", "10.2.0.0:80 [a00::]:80 a.test:80"),
            ("0.0.0.0/0", "10.0.0.1:80", "[fd00::1]:80 a.test:80"),
            ("fd00::/8,fc00::1,[fc00::2]", "[fd12::1]:80 [fc00::1]:80 [fc00::2]:1", "[fc00::3]:80"),
            ("[fc00::2]:81", "[fc00::2]:81", "[fc00::2]:80"),
            (",.,<local>,10.0.0.0/33,0.1,a.test:x", "", "a.test:80 10.0.0.1:80 10.0.0.0:80"),
        ] {
            let variables = format!("ALL_PROXY=p.test:1;NO_PROXY={list}");
            for (destinations, expected) in [(direct, "direct"), (proxied, "p.test:1")] {
                for to in destinations.split_whitespace() {
                    assert_eq!(route(&variables, to), expected, "{list} for {to}");
                }
            }
        }
    }
}
