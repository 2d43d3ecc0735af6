//! The input is read as the URL of a company's proxy, as `NO_PROXY`, and as that proxy's reply.
//! Nothing is looked up or connected to.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use holdfs::jail::hosts::Destination;
use holdfs::jail::upstream::{Traffic, Upstream, error_page};
use httparse::{EMPTY_HEADER, Status};

const PROXY: &[u8] = b"http://me:marker-password@proxy.test:3128";

pub fn check(input: &[u8]) -> bool {
    url(input) | exceptions(input) | reply(input)
}

fn upstream(url: &[u8], exceptions: &[u8]) -> Upstream {
    let variables = [("ALL_PROXY", url), ("NO_PROXY", exceptions)];
    Upstream::of(
        &variables.map(|(name, value)| (name, OsStr::from_bytes(value))).into_iter().collect(),
    )
}

fn destination(text: &str) -> Destination {
    Destination::parse(text, None).unwrap()
}

/// No URL leads to a direct connection, or adds to the request.
fn url(input: &[u8]) -> bool {
    let (upstream, to) = (upstream(input, b""), destination("a.test:443"));
    let route = upstream.route(&to, Traffic::Other);
    assert_eq!(route.is_none(), input.is_empty());
    let Some(Ok(server)) = route else { return false };
    let (sent, mut headers) = (server.tunnel_request(&to), [EMPTY_HEADER; 2]);
    let mut request = httparse::Request::new(&mut headers);
    assert_eq!(request.parse(sent.as_bytes()), Ok(Status::Complete(sent.len())));
    assert_eq!(request.path, Some("a.test:443"));
    true
}

/// A list makes direct just what one of its entries does, and a name only if it is spelled out.
fn exceptions(input: &[u8]) -> bool {
    let is_direct = |list: &[u8], to: &str| {
        upstream(PROXY, list).route(&destination(to), Traffic::Other).is_none()
    };
    let direct = ["b.a.test:443", "10.1.2.3:80", "[fd00::1]:443"].map(|to| {
        let by_an_entry = input.split(|&byte| byte == b',').any(|entry| is_direct(entry, to));
        assert_eq!(is_direct(input, to), by_an_entry);
        by_an_entry
    });
    let text = String::from_utf8_lossy(input).to_lowercase();
    assert!(!direct[0] || text.contains("test") || text.contains('*'));
    direct.contains(&true)
}

/// Neither the error nor the blanked reply has the password.
fn reply(input: &[u8]) -> bool {
    let upstream = upstream(PROXY, b"");
    let Some(Ok(server)) = upstream.route(&destination("a.test:443"), Traffic::Other) else {
        panic!("the proxy's URL is valid")
    };
    let mut blanked = input.to_vec();
    server.blank_login(&mut blanked);
    let reply = server.read_reply(input);
    let error = reply.as_ref().map_or_else(Clone::clone, |reply| server.refusal(reply));
    let shown = format!("{} {}", error.message, error.hint.unwrap());
    assert!(shown.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()));
    assert!(!format!("{shown} {}", String::from_utf8_lossy(&blanked)).contains("marker-password"));
    if let (Ok(reply), Some(end)) = (&reply, input.windows(4).position(|end| end == b"\r\n\r\n")) {
        let (head, body) = input.split_at(end + 4);
        let page = error_page::without_login(server, reply, head.to_vec(), body).unwrap();
        assert!(!String::from_utf8_lossy(&page).contains("marker-password"));
    }
    reply.is_ok()
}
