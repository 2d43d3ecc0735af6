//! The servers that listen in a jail, from the kernel's tables. See proc_net(5).

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::published;
use crate::daemon::protocol::{Grant, JailServer, Target};
use crate::open;

/// How many lines of a table are read, and how many servers that are not published are listed.
const MAX_READ: usize = 8192;
const MAX_LISTED: usize = 20;
const LISTENING: &str = "0A";

/// The `/proc/PID/net` of a jail's first process.
pub struct SocketTables(File);

impl SocketTables {
    pub fn of(init: u32) -> io::Result<Self> {
        File::open(format!("/proc/{init}/net")).map(Self)
    }

    /// The jail's published ports, and then the other ports where it has a server.
    pub fn servers(&self, grants: &[Grant]) -> Vec<JailServer> {
        let targets = || grants.iter().map(|grant| &grant.target);
        let listening: BTreeSet<_> = self.ports("tcp").chain(self.ports("tcp6")).collect();
        let server =
            |port, host_port| JailServer { port, host_port, listens: listening.contains(&port) };
        let rules: Vec<_> = published::rules(targets()).collect();
        let is_unpublished = |port: &&u16| {
            let mut hosts = targets().filter_map(Target::reaches);
            rules.iter().all(|rule| rule.port != **port)
                && !hosts.any(|host| published::leads_to_host(host, **port))
        };
        let others = listening.iter().filter(is_unpublished).take(MAX_LISTED);
        let published = rules.iter().map(|rule| server(rule.port, Some(rule.host_port)));
        published.chain(others.map(|&port| server(port, None))).collect()
    }

    /// Those that `--publish` can reach. holdfs's own proxy and names are at other addresses.
    fn ports(&self, table: &str) -> impl Iterator<Item = u16> {
        // A kernel without IPv6 has no `tcp6`, and a jail that is ending has neither table.
        let file = open::to_read_in(&self.0, table);
        let lines = file.into_iter().flat_map(|file| BufReader::new(file).lines());
        // The kernel lists the listeners first.
        let listeners = lines.skip(1).take(MAX_READ).map_while(|line| listener(&line.ok()?));
        listeners.filter_map(|(address, port)| {
            let address = address.to_canonical();
            let is_localhost = address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST;
            (is_localhost || address.is_unspecified()).then_some(port)
        })
    }
}

/// An address is written as 32-bit words, each in the machine's byte order.
fn listener(line: &str) -> Option<(IpAddr, u16)> {
    let mut fields = line.split_whitespace();
    let (address, port) = fields.nth(1)?.split_once(':')?;
    if fields.nth(1)? != LISTENING {
        return None;
    }
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => IpAddr::from(v4),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((address, u16::from_str_radix(port, 16).ok()?))
}
