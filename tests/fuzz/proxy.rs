//! The input is read as a client's request, as a host's response, and as host rules between
//! spaces. Nothing is looked up or connected to.

use std::io::{BufReader, Read};
use std::net::IpAddr;

use holdfs::jail::hosts::{Destination, Host, HostRule};
use holdfs::jail::http::{self, Body, Request};
use httparse::{EMPTY_HEADER, Header, Status};

use crate::pick;

pub fn check(input: &[u8]) -> bool {
    // The bytes arrive in pieces of this size.
    let reader = || BufReader::with_capacity(1 + pick(input, 64), input);
    request(input, reader()) | response(reader()) | rules(input)
}

fn values<'a>(headers: &[Header<'a>], name: &str) -> Vec<&'a [u8]> {
    headers.iter().filter(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value).collect()
}

/// The host gets one request, for the site that was checked, and none of the proxy's headers.
fn request(input: &[u8], mut from: BufReader<&[u8]>) -> bool {
    let Ok(head) = http::read_head(&mut from, |_| Ok(())) else { return false };
    let rest = input.strip_prefix(&head[..]).unwrap();
    let Ok(Request { to, plain }) = http::parse_request(&head) else { return false };
    is_plain(&to.host);
    assert_eq!(Destination::parse(&to.to_string(), None).as_ref(), Ok(&to));
    let Some((sent, body)) = plain else { return true };

    let mut headers = [EMPTY_HEADER; 512];
    let mut parsed = httparse::Request::new(&mut headers);
    assert_eq!(parsed.parse(&sent), Ok(Status::Complete(sent.len())));
    assert!(parsed.path.unwrap().starts_with('/'));
    let [host] = values(parsed.headers, "host")[..] else { panic!("not one Host") };
    assert_eq!(Destination::parse(str::from_utf8(host).unwrap(), Some(80)), Ok(to));
    assert_eq!(values(parsed.headers, "connection"), [b"close"]);
    assert!(values(parsed.headers, "proxy-authorization").is_empty());
    let framing =
        ["content-length", "transfer-encoding"].map(|it| values(parsed.headers, it).len());
    assert!(matches!((body, framing), (Body::Length(_), [0 | 1, 0]) | (Body::Chunked, [0, 1])));

    let (mut copied, mut left) = (Vec::new(), Vec::new());
    let result = http::copy_body(&mut from, &mut copied, body);
    assert!(rest.starts_with(&copied));
    from.read_to_end(&mut left).unwrap();
    if result.is_ok() {
        assert_eq!([&copied[..], &left].concat(), rest);
        let length = match body {
            Body::Length(length) => length.min(rest.len() as u64) as usize,
            Body::Chunked => chunked_length(rest).expect("a host would not take it for chunks"),
        };
        assert_eq!(copied.len(), length);
    }
    result.is_ok()
}

/// Where a chunked body ends by RFC 9112, section 7.1.
fn chunked_length(body: &[u8]) -> Option<usize> {
    let after_line = |at: usize| Some(at + body[at..].windows(2).position(|it| it == b"\r\n")? + 2);
    let mut at = 0;
    loop {
        let digits = body[at..].iter().take_while(|b| b.is_ascii_hexdigit()).count();
        let size = usize::from_str_radix(str::from_utf8(&body[at..at + digits]).ok()?, 16).ok()?;
        at = after_line(at)?;
        if size == 0 {
            while !body[at..].starts_with(b"\r\n") {
                at = after_line(at)?;
            }
            return Some(at + 2);
        }
        at = at.checked_add(size)?;
        at += body.get(at..)?.starts_with(b"\r\n").then_some(2)?;
    }
}

/// Whatever the host says, the client gets whole heads, and the last one closes the connection.
fn response(mut from: BufReader<&[u8]>) -> bool {
    let mut sent = Vec::new();
    http::copy_response_head(&mut from, &mut sent).unwrap();
    let mut rest = &sent[..];
    loop {
        let mut headers = [EMPTY_HEADER; 512];
        let mut parsed = httparse::Response::new(&mut headers);
        rest = &rest[parsed.parse(rest).unwrap().unwrap()..];
        if !matches!(parsed.code, Some(100..200)) {
            assert_eq!(values(parsed.headers, "connection"), [b"close"]);
            return parsed.code != Some(502);
        }
    }
}

/// It is safe to show, and no resolver would read a name as an address.
fn is_plain(host: &Host) {
    let Host::Name(name) = host else { return };
    assert!(name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.')));
    assert!(name.parse::<IpAddr>().is_err() && !name.starts_with('-'));
    assert!(name.rsplit('.').next().unwrap().parse::<u128>().is_err(), "{name}");
}

/// A rule allows what its text says, and `covers` and `overlaps` agree with that.
fn rules(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let words = || text.split_ascii_whitespace().take(8);
    let rules: Vec<HostRule> = words().filter_map(|it| it.parse().ok()).collect();
    let places: Vec<_> = words().filter_map(|it| Destination::parse(it, Some(443)).ok()).collect();
    for rule in &rules {
        let shown = rule.to_string();
        assert_eq!(shown.parse::<HostRule>().unwrap(), *rule);
        for to in &places {
            is_plain(&to.host);
            let bare = Some(&shown[..]).filter(|_| matches!(to.port, 80 | 443));
            let host = shown.strip_suffix(&format!(":{}", to.port)).or(bare);
            let allowed = host.is_some_and(|host| match (host.strip_prefix('*'), &to.host) {
                (Some(domain), Host::Name(name)) => name.ends_with(domain),
                (None, asked) if asked.is_localhost() => {
                    ["localhost", "127.0.0.1", "[::1]"].contains(&host)
                }
                (_, asked) => asked.to_string() == host,
            });
            assert_eq!(rule.allows(to), allowed, "{rule} and {to}");
            for other in &rules {
                assert!(!(other.covers(rule) && allowed) || other.allows(to));
                assert!(!(other.allows(to) && allowed) || other.overlaps(rule));
            }
        }
    }
    !rules.is_empty() && rules.len() == words().count()
}
