//! Makes an address local to a jail, as `ip route add local ADDRESS dev lo` does. See rtnetlink(7).
//!
//! An address on the interface would do too, but would change which families `getaddrinfo` returns.

use std::io;
use std::net::IpAddr;

use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{RecvFlags, SendFlags, recv, sendto};

use crate::jail::{SocketKind, Sockets};

/// The index of `lo` in every network namespace.
const LOOPBACK_INTERFACE: u32 = 1;
/// The length of `struct nlmsghdr`.
const HEADER: usize = 16;

/// The route stays after its grant has ended, and then leads to no listener.
pub fn to_loopback(address: IpAddr, sockets: &Sockets) -> io::Result<()> {
    let socket = sockets.make(SocketKind::Routes)?;
    // Given an address to send to, the kernel checks the sender's rights and not those of the
    // socket's maker, who has none.
    sendto(&socket, &request(address), SendFlags::empty(), &SocketAddrNetlink::new(0, 0))?;
    // The kernel has answered by now, with a header and a negated error number.
    let mut answer = [0; HEADER + 4];
    recv(&socket, &mut answer[..], RecvFlags::DONTWAIT)?;
    let [.., a, b, c, d] = answer;
    match -i32::from_ne_bytes([a, b, c, d]) {
        0 | libc::EEXIST => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn request(address: IpAddr) -> Vec<u8> {
    let (family, octets) = match address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let attribute = |kind: u16, value: &[u8]| {
        [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat()
    };
    let prefix_length = 8 * octets.len() as u8;
    let body = [
        // `struct rtmsg`, with no source, type of service or flags.
        &[family as u8, prefix_length, 0, 0][..],
        &[libc::RT_TABLE_LOCAL, libc::RTPROT_STATIC, libc::RT_SCOPE_HOST, libc::RTN_LOCAL],
        &[0; 4],
        &attribute(libc::RTA_DST, &octets),
        &attribute(libc::RTA_OIF, &LOOPBACK_INTERFACE.to_ne_bytes()),
    ]
    .concat();
    let flags = libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_EXCL;
    [
        // `struct nlmsghdr`, with no sequence number or sender.
        &((HEADER + body.len()) as u32).to_ne_bytes()[..],
        &libc::RTM_NEWROUTE.to_ne_bytes(),
        &(flags as u16).to_ne_bytes(),
        &[0; 8],
        &body,
    ]
    .concat()
}
