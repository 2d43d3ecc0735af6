//! An error page from a proxy may quote the request, and the login in it. The jail writes that
//! request, so it can ask for compression, or pad it until the login lies across a boundary.

use std::io::{self, Read};

use httparse::Status;

use super::server::{Coding, Reply, Server};
use crate::jail::http;

const MAX_LENGTH: usize = 1 << 20;

/// Returns the whole response, with the login overwritten. A page that cannot be searched is left
/// out. Nothing is passed on early: holding back only what begins like the login would give it
/// away byte by byte.
pub fn without_login(
    company: &Server,
    reply: &Reply,
    mut head: Vec<u8>,
    from_company: impl Read,
) -> io::Result<Vec<u8>> {
    company.blank_login(&mut head);
    let mut sent = Vec::new();
    from_company.take(MAX_LENGTH as u64 + 1).read_to_end(&mut sent)?;
    let page = match reply.coding {
        // The response to HEAD has no body, whatever its headers say.
        _ if sent.is_empty() => return Ok(head),
        _ if sent.len() > MAX_LENGTH => None,
        Coding::Plain => Some(sent),
        Coding::Chunked => join_chunks(&sent),
        Coding::Other => None,
    };
    let Some(mut page) = page else {
        let why = "this error page is left out, because it cannot be searched for the proxy's \
            login: it is compressed, damaged or over 1 MiB";
        return Ok(http::response_of(&format!("{} Error", reply.status), why));
    };
    company.blank_login(&mut page);
    if reply.coding == Coding::Chunked {
        page = as_one_chunk(&page);
    }
    Ok([head, page].concat())
}

/// Leaves out any trailers.
fn join_chunks(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut page = Vec::new();
    loop {
        let Ok(Status::Complete((start, size))) = httparse::parse_chunk_size(rest) else {
            return None;
        };
        if size == 0 {
            return Some(page);
        }
        let (chunk, after) = rest[start..].split_at_checked(size.try_into().ok()?)?;
        page.extend_from_slice(chunk);
        rest = after.strip_prefix(b"\r\n")?;
    }
}

fn as_one_chunk(page: &[u8]) -> Vec<u8> {
    let last = b"0\r\n\r\n";
    if page.is_empty() {
        return last.to_vec();
    }
    [format!("{:x}\r\n", page.len()).as_bytes(), page, b"\r\n", last].concat()
}
