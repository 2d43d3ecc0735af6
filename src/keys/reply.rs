//! Checks the head of a host's reply, and takes keys out of it.

use hyper::StatusCode;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::http::response::Parts;

use super::request::{HOP_BY_HOP, has_only};
use super::scrub::Scrubber;
use crate::error::{Error, Result};

/// A cookie may be a session that the key has opened. The others offer what the relay does not do.
const DROPPED: &str = "set-cookie accept-ranges alt-svc";

/// Makes `head` what the jail is to get. It fails if the body could not be searched for a key.
pub fn rewrite(head: &mut Parts, scrubber: &Scrubber) -> Result<()> {
    let headers = &mut head.headers;
    let is_plain = has_only(headers, "content-encoding", "identity")
        && has_only(headers, "transfer-encoding", "chunked");
    if !is_plain {
        return Err(Error::new("the reply is compressed, so it cannot be searched for the key")
            .hint(
                "have the server honour `Accept-Encoding: identity`, or pass the key with --env",
            ));
    }
    if [StatusCode::PARTIAL_CONTENT, StatusCode::SWITCHING_PROTOCOLS].contains(&head.status) {
        return Err(Error::new(format_args!(
            "the reply has the status {}, so it cannot be searched for the key",
            head.status
        )));
    }
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in HOP_BY_HOP.split_ascii_whitespace().chain(DROPPED.split_ascii_whitespace()) {
        headers.remove(name);
    }
    let telling = headers.keys().filter(|name| scrubber.is_in_lower_case(name.as_str()));
    for name in Vec::from_iter(telling.cloned()) {
        headers.remove(name);
    }
    for value in headers.values_mut() {
        if let Some(scrubbed) = scrubber.whole(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&scrubbed).map_err(Error::new)?;
        }
    }
    head.extensions.remove::<ReasonPhrase>();
    // The client's own version decides how the reply is framed.
    head.version = hyper::Version::HTTP_11;
    Ok(())
}
