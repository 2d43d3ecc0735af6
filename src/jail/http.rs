//! As much HTTP/1 as a forward proxy needs: it reads heads, and finds the end of a request's body.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use httparse::{EMPTY_HEADER, Header, Status};

use super::hosts::Destination;

const HEAD_LIMIT: usize = 64 << 10;
pub(super) const MAX_HEADERS: usize = 256;
const CHUNK_LINE_LIMIT: u64 = 4096;
/// These concern one connection, and every connection here carries one request.
const HOP_BY_HOP: [&str; 5] =
    ["connection", "proxy-connection", "proxy-authorization", "keep-alive", "upgrade"];

pub struct Request {
    pub to: Destination,
    /// The head to send on, and the body that follows it. `None` for CONNECT.
    pub plain: Option<(Vec<u8>, Body)>,
}

#[derive(Clone, Copy)]
pub enum Body {
    Length(u64),
    Chunked,
}

/// Reads up to and including the blank line. It is empty if the peer closed without a word.
pub fn read_head<R: Read>(
    from: &mut BufReader<R>,
    before_waiting: impl Fn(&R) -> io::Result<()>,
) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if from.buffer().is_empty() {
            before_waiting(from.get_ref())?;
        }
        let Some(byte) = from.bytes().next().transpose()? else { break };
        if head.len() == HEAD_LIMIT {
            return Err(io::Error::other(format!("its head is over {HEAD_LIMIT} bytes")));
        }
        head.push(byte);
    }
    Ok(head)
}

/// As [`read_head`], but the whole of it has to arrive in time.
pub fn read_head_by(from: &mut BufReader<&TcpStream>, by: Instant) -> io::Result<Vec<u8>> {
    let head = read_head(from, |stream| {
        let left = by.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        stream.set_read_timeout(Some(left))
    })?;
    from.get_ref().set_read_timeout(None).map(|()| head)
}

/// An error never quotes the request.
pub fn parse_request(head: &[u8]) -> Result<Request, &'static str> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let (Ok(Status::Complete(_)), Some(method), Some(target), Some(version)) =
        (request.parse(head), request.method, request.path, request.version)
    else {
        return Err("it is not HTTP/1");
    };
    // A company's proxy may take it in any case, and read a URL after it as another host.
    if method.eq_ignore_ascii_case("CONNECT") {
        return Ok(Request { to: Destination::parse(target, None)?, plain: None });
    }
    let (_, rest) = target
        .split_once("://")
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))
        .ok_or("it is neither CONNECT nor for an http:// URL")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let to = Destination::parse(authority, Some(80))?;
    let slash = if path.starts_with('/') { "" } else { "/" };
    // The URL was checked, so a Host header that names another site of the same server gives way.
    let start = format!("{method} {slash}{path} HTTP/1.{version}\r\nHost: {authority}\r\n");
    let kept = request.headers.iter().filter(|header| !header.name.eq_ignore_ascii_case("host"));
    Ok(Request { to, plain: Some((closing_head(start, kept), body(request.headers)?)) })
}

pub(super) fn body(headers: &[Header]) -> Result<Body, &'static str> {
    let values = |name: &str| -> Vec<_> {
        let named = headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value).collect()
    };
    let body = match (&values("content-length")[..], &values("transfer-encoding")[..]) {
        ([], []) => Some(Body::Length(0)),
        ([digits], []) if digits.iter().all(u8::is_ascii_digit) => {
            String::from_utf8_lossy(digits).parse().ok().map(Body::Length)
        }
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Some(Body::Chunked),
        _ => None,
    };
    body.ok_or("the length of its body is unclear")
}

pub(super) fn closing_head<'a>(
    start: String,
    headers: impl Iterator<Item = &'a Header<'a>>,
) -> Vec<u8> {
    head_with(start, headers, "Connection: close")
}

pub(super) fn websocket_head<'a>(
    start: String,
    headers: impl Iterator<Item = &'a Header<'a>>,
) -> Vec<u8> {
    head_with(start, headers, "Connection: Upgrade\r\nUpgrade: websocket")
}

/// `own` has the lines that take the place of the headers about the connection.
fn head_with<'a>(
    start: String,
    headers: impl Iterator<Item = &'a Header<'a>>,
    own: &str,
) -> Vec<u8> {
    let mut head = start.into_bytes();
    for Header { name, value } in headers {
        if !HOP_BY_HOP.iter().any(|hop| name.eq_ignore_ascii_case(hop)) {
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
    }
    head.extend([own, "\r\n\r\n"].concat().as_bytes());
    head
}

/// Copies one body and nothing after it.
pub fn copy_body(from: &mut impl BufRead, to: &mut impl Write, body: Body) -> io::Result<()> {
    if let Body::Length(length) = body {
        return io::copy(&mut from.take(length), to).map(drop);
    }
    loop {
        let line = copy_line(from, to)?;
        let size = match httparse::parse_chunk_size(&line) {
            // httparse reads a line without digits as 0.
            Ok(Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => size,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        io::copy(&mut from.take(size), to)?;
        // Only the last chunk has trailers before its line end.
        while copy_line(from, to)? != b"\r\n" {
            if size > 0 {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        if size == 0 {
            return Ok(());
        }
    }
}

fn copy_line(from: &mut impl BufRead, to: &mut impl Write) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    from.take(CHUNK_LINE_LIMIT).read_until(b'\n', &mut line)?;
    if !line.ends_with(b"\r\n") {
        return Err(io::ErrorKind::InvalidData.into());
    }
    to.write_all(&line).map(|()| line)
}

/// Copies the heads of a response, and tells the client not to use the connection again.
pub fn copy_response_head(from: &mut BufReader<impl Read>, to: &mut impl Write) -> io::Result<()> {
    loop {
        let (head, mut headers) = (read_head(from, |_| Ok(()))?, [EMPTY_HEADER; MAX_HEADERS]);
        let mut response = httparse::Response::new(&mut headers);
        match (response.parse(&head), response.version, response.code, response.reason) {
            (Ok(Status::Complete(_)), _, Some(100..200), _) => to.write_all(&head)?,
            (Ok(Status::Complete(_)), Some(version), Some(code), Some(reason)) => {
                let start = format!("HTTP/1.{version} {code:03} {reason}\r\n");
                return to.write_all(&closing_head(start, response.headers.iter()));
            }
            _ => return to.write_all(&response_of("502 Bad Gateway", "the host sent no HTTP/1")),
        }
    }
}

/// The proxy's own answer.
pub fn response_of(status: &str, text: &str) -> Vec<u8> {
    let body = format!("holdfs: {text}\n");
    let length = body.len();
    let start =
        format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n");
    [closing_head(start, [].iter()), body.into()].concat()
}
