//! The servers that listen in a jail, from the kernel's tables.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::published;
use super::socket_table::{self, TABLES};
use crate::daemon::protocol::{Grant, JailServer, Target};
use crate::open;

/// How many lines of a table are read, and how many servers that are not published are listed.
const MAX_READ: usize = 8192;
const MAX_LISTED: usize = 20;

/// The `/proc/PID/net` of a jail's first process.
pub struct SocketTables(File);

impl SocketTables {
    pub fn of(init: u32) -> io::Result<Self> {
        File::open(format!("/proc/{init}/net")).map(Self)
    }

    /// The jail's published ports, and then the other ports where it has a server.
    pub fn servers(&self, grants: &[Grant]) -> Vec<JailServer> {
        let targets = || grants.iter().map(|grant| &grant.target);
        let listening: BTreeSet<_> = TABLES.iter().flat_map(|table| self.ports(table)).collect();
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
        // A jail that is ending has no tables.
        let file = open::to_read_in(&self.0, table);
        let rows = file.into_iter().flat_map(socket_table::rows).take(MAX_READ);
        rows.take_while(|row| row.listens).filter_map(|row| {
            let address = row.local.ip();
            let is_localhost = address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST;
            (is_localhost || address.is_unspecified()).then_some(row.local.port())
        })
    }
}
