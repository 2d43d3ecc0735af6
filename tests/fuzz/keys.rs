//! The input is read as a jail's request to a key's host, and as a reply's body.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfs::jail::hosts::Destination;
use holdfs::keys::scrub::{Scrubber, Stream};
use holdfs::keys::{Secret, request};
use hyper::body::Bytes;
use hyper::http::request::Parts;

use crate::pick;

const KEY: &str = "sk-made/up";
const PLACEHOLDER: &str = "PLACEHOLDER";

static SECRET: LazyLock<Secret> = LazyLock::new(|| Secret::new("KEY", Some(KEY.as_ref())).unwrap());
static SCRUBBER: LazyLock<Arc<Scrubber>> = LazyLock::new(|| Scrubber::of([&*SECRET]).into());

pub fn check(input: &[u8]) -> bool {
    body(input);
    parse(input).is_some_and(swap)
}

fn has_key(bytes: &[u8]) -> bool {
    bytes.windows(KEY.len()).any(|part| part == KEY.as_bytes())
}

/// However a body is cut up, the jail gets no key, and all else as it was sent.
fn body(input: &[u8]) {
    let (before, after) = input.split_at(pick(input, input.len() + 1));
    for whole in [input, &[before, KEY.as_bytes(), after].concat()] {
        let (mut stream, mut sent) = (Stream::new(SCRUBBER.clone()), Vec::new());
        for chunk in whole.chunks(1 + pick(whole, 24)) {
            sent.extend(stream.push(Bytes::copy_from_slice(chunk)));
            assert!(!chunk.ends_with(b"\n") || stream.is_empty());
        }
        sent.extend(stream.finish());
        assert!(!has_key(&sent) && SCRUBBER.whole(&sent).is_none());
        assert_eq!(sent.len(), whole.len());
        assert!(sent.iter().zip(whole).all(|(got, was)| got == was || *got == b'*'));
        assert!(sent == whole || SCRUBBER.whole(whole).is_some());
    }
}

fn parse(input: &[u8]) -> Option<Parts> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(input).ok().filter(httparse::Status::is_complete)?;
    let mut request = hyper::Request::builder().method(parsed.method?).uri(parsed.path?);
    for header in parsed.headers {
        request = request.header(header.name, header.value);
    }
    Some(request.body(()).ok()?.into_parts().0)
}

/// The host gets a request for its own site, with no credential but the key. An echo of any of its
/// headers would be scrubbed.
fn swap(mut head: Parts) -> bool {
    let to = Destination::parse("a.test:443", None).unwrap();
    let secret = Some(SECRET.clone());
    let key = request::Key {
        rule: "KEY=a.test".parse().unwrap(),
        placeholder: PLACEHOLDER.into(),
        secret,
    };
    let Ok(used) = request::rewrite(&mut head, &to, &[key]) else { return false };
    assert!(head.uri.authority().is_none() && head.method != "TRACE");
    for (name, only) in [("host", "a.test"), ("accept-encoding", "identity")] {
        assert_eq!(Vec::from_iter(head.headers.get_all(name)), [only]);
    }
    assert!(["range", "cookie", "upgrade"].iter().all(|name| !head.headers.contains_key(*name)));
    for value in
        ["authorization", "x-api-key"].into_iter().flat_map(|name| head.headers.get_all(name))
    {
        let text = value.to_str().unwrap().trim();
        if !["", "Bearer"].contains(&text) {
            let login =
                text.strip_prefix("Basic ").and_then(|login| BASE64_STANDARD.decode(login).ok());
            assert!(has_key(&login.unwrap_or(text.into())) && !used.is_empty());
            assert!(SCRUBBER.whole(value.as_bytes()).is_some());
        }
    }
    true
}
