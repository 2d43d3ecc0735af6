//! Which addresses a name may resolve to. The ranges are those of IANA's special-purpose registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The kind of address that a company's own servers have.
pub const PRIVATE: &str = "private";

/// What kind of address it is, unless it is a public one.
pub fn non_public(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => non_public_v4(address),
        IpAddr::V6(address) => non_public_v6(address),
    }
}

fn non_public_v4(address: Ipv4Addr) -> Option<&'static str> {
    Some(match address.octets() {
        [127, ..] => "loopback",
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => PRIVATE,
        [169, 254, ..] => "link-local",
        [224..=239, ..] => "multicast",
        [0 | 240..=255, ..] | [192, 0, 0, _] | [192, 88, 99, _] | [198, 18 | 19, ..] => "reserved",
        _ if address.is_documentation() => "reserved",
        _ => return None,
    })
}

fn non_public_v6(address: Ipv6Addr) -> Option<&'static str> {
    Some(match address.segments() {
        // IPv4-mapped and NAT64 addresses lead to the IPv4 address in their last 32 bits.
        [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            return non_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32));
        }
        [0, 0, 0, 0, 0, 0, 0, 1] => "loopback",
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => PRIVATE,
        [0xfe80..=0xfebf, ..] => "link-local",
        [0xff00..=0xffff, ..] => "multicast",
        // Teredo and other protocols' own, 6to4, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x2002, ..] | [0x3fff, 0..=0xfff, ..] => "reserved",
        [0x2000..=0x3fff, ..] => return None,
        _ => "reserved",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass_in_any_of_their_forms() {
        for (kind, addresses) in [
            (Some("loopback"), "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1"),
            (Some("private"), "10.0.0.0 172.16.0.1 172.31.255.255 192.168.1.1 ::ffff:10.1.1.1"),
            (Some("private"), "100.64.0.0 100.127.255.255 fc00::1 fdff::1 fec0::1 64:ff9b::a00:1"),
            (Some("link-local"), "169.254.0.1 fe80::1 febf::1 ::ffff:169.254.0.1"),
            (Some("multicast"), "224.0.0.1 239.255.255.255 ff02::1"),
            (Some("reserved"), "0.0.0.0 0.1.2.3 240.0.0.1 255.255.255.255 192.0.0.8 198.19.0.1"),
            (Some("reserved"), "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 3fff::1 100::1"),
            (Some("reserved"), ":: ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1"),
            (None, "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0"),
            (None, "223.255.255.255 198.20.0.0 2001:200::1 2a00::1 ::ffff:11.0.0.0 64:ff9b::b00:0"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(non_public(address.parse().unwrap()), kind, "{address}");
            }
        }
    }
}
