//! A base URL that sends an agent to another server than its vendor's.

use std::net::Ipv4Addr;

use crate::error::{Error, Result};
use crate::jail::HostRule;
use crate::jail::hosts::{Destination, Host};

pub struct Gateway {
    pub host: HostRule,
    /// The URL for the jail, if the user's would lead to the jail's own loopback there.
    pub rewritten: Option<String>,
}

impl Gateway {
    /// `source` says where the URL is from. No error quotes the URL, which may have a password.
    pub fn parse(source: &str, url: &str) -> Result<Self> {
        Self::of(url).map_err(|why| {
            Error::new(format_args!("{source} is not a gateway's URL: {why}"))
                .hint("write it like https://gateway.example.com/v1, or unset it")
        })
    }

    fn of(url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let default_port = match &*scheme.to_ascii_lowercase() {
            "http" => 80,
            "https" => 443,
            _ => return Err("it must begin with https:// or http://"),
        };
        // Clients disagree about where the host is in such a URL.
        if rest.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control()) {
            return Err("it has a backslash, a space or a control character");
        }
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, server) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let Destination { host, port } = Destination::parse(server, Some(default_port))?;

        // The proxy lets no name lead to the loopback, and `localhost` stays the jail's own.
        let is_local = host == Host::Name("localhost".into());
        let host = if is_local { Host::Address(Ipv4Addr::LOCALHOST.into()) } else { host };
        let rewritten = is_local.then(|| format!("{scheme}://{login}{host}:{port}{path}"));
        Ok(Self { host: Destination { host, port }.into(), rewritten })
    }
}
