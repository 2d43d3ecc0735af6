//! The kernel's tables of TCP sockets. See proc_net(5).

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// The tables in a process's `net` directory. A kernel without IPv6 lacks the second.
pub const TABLES: [&str; 2] = ["tcp", "tcp6"];
const LISTENING: &str = "0A";

/// One socket. An IPv4 address is given as such, whichever table it is in.
pub struct Row {
    pub local: SocketAddr,
    remote: SocketAddr,
    pub listens: bool,
    /// `None` if no process has it open any more.
    owner: Option<u32>,
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let fields = Vec::from_iter(line.split_whitespace());
        let [_, local, remote, state, _, _, _, user, _, inode, ..] = fields[..] else {
            return None;
        };
        let owner = if inode == "0" { None } else { Some(user.parse().ok()?) };
        let listens = state == LISTENING;
        Some(Self { local: address(local)?, remote: address(remote)?, listens, owner })
    }
}

/// The kernel lists the listeners first.
pub fn rows(table: File) -> impl Iterator<Item = Row> {
    BufReader::new(table).lines().skip(1).map_while(|line| Row::parse(&line.ok()?))
}

/// The user whose process has connected from `client` to `server`, on this machine.
pub fn user_of(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let tables = TABLES.iter().filter_map(|name| File::open(format!("/proc/self/net/{name}")).ok());
    let ends = tables.flat_map(rows).filter(|row| (row.local, row.remote) == (client, server));
    ends.filter_map(|row| row.owner).next()
}

/// An address is written as 32-bit words, each in the machine's byte order.
fn address(field: &str) -> Option<SocketAddr> {
    let (address, port) = field.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => IpAddr::from(v4),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_its_user_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let client = stream.local_addr().unwrap();
        // A table that changes while it is read may leave a row out.
        let user = (0..100).find_map(|_| user_of(client, server));
        assert_eq!(user, Some(rustix::process::geteuid().as_raw()));
        let row = |inode| format!("0: 00000000:0001 00000000:0002 05 0:0 0:0 0 1000 0 {inode} 1");
        assert_eq!(Row::parse(&row(7)).unwrap().owner, Some(1000));
        assert_eq!(Row::parse(&row(0)).unwrap().owner, None);
    }
}
