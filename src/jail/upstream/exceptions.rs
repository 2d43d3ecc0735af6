//! `NO_PROXY`: the destinations that are reached directly.

use std::net::IpAddr;

use crate::jail::hosts::{Destination, Host};

#[derive(Default)]
pub struct Exceptions(Vec<Entry>);

struct Entry {
    hosts: Hosts,
    /// `None` stands for every port.
    port: Option<u16>,
}

enum Hosts {
    All,
    /// This name and those beneath it.
    Domain(String),
    /// The addresses that begin with so many of this one's bits.
    Network(IpAddr, u32),
}

impl Exceptions {
    /// Other programs have entries of their own, such as `<local>`. As in curl, those match nothing.
    pub fn parse(list: &str) -> Self {
        Self(list.split(|c: char| c == ',' || c.is_whitespace()).filter_map(Entry::parse).collect())
    }

    /// A name is never looked up to compare its address.
    pub fn include(&self, to: &Destination) -> bool {
        let has_port = |entry: &&Entry| entry.port.is_none_or(|port| port == to.port);
        self.0.iter().filter(has_port).any(|entry| entry.hosts.include(&to.host))
    }
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        let on_every_port = |hosts| Some(Self { hosts, port: None });
        if text == "*" {
            return on_every_port(Hosts::All);
        }
        if let Some((address, length)) = text.split_once('/') {
            let address = address.trim_matches(['[', ']']).parse().ok()?;
            let length = length.parse().ok().filter(|&length| length <= bits(address).1)?;
            return on_every_port(Hosts::Network(address, length));
        }
        // Here an IPv6 address needs no brackets.
        if let Ok(address) = text.parse() {
            return on_every_port(Hosts::of(Host::Address(address)));
        }
        let text = text.strip_prefix("*.").or(text.strip_prefix('.')).unwrap_or(text);
        // No entry can name port 0.
        let Destination { host, port } = Destination::parse(text, Some(0)).ok()?;
        Some(Self { hosts: Hosts::of(host), port: (port != 0).then_some(port) })
    }
}

impl Hosts {
    fn of(host: Host) -> Self {
        match host {
            Host::Name(name) => Self::Domain(name),
            Host::Address(address) => Self::Network(address, bits(address).1),
        }
    }

    fn include(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::All, _) => true,
            (Self::Domain(domain), Host::Name(name)) => name
                .strip_suffix(domain)
                .is_some_and(|labels| labels.is_empty() || labels.ends_with('.')),
            (Self::Network(network, length), Host::Address(address)) => {
                let ((ours, width), (theirs, their_width)) = (bits(*network), bits(*address));
                width == their_width && (ours ^ theirs).unbounded_shr(width - length) == 0
            }
            _ => false,
        }
    }
}

/// An address as a number, and how many bits it has.
fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}
