//! Overwrites keys in what a host sends back. Lengths stay as they are, so framing does too.
//!
//! Only whole keys in their usual spellings are found. A part of one, such as its last four
//! characters in an error message, reaches the jail.

use std::collections::BTreeSet;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind, packed};
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::body::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Secret;

/// How many of a spelling's first bytes decide whether the end of a chunk waits for the next. The
/// jail can see what waits, so comparing more would let it guess the key byte by byte.
const COMPARED: usize = 3;

const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Scrubber {
    finder: AhoCorasick,
    /// Rules out most chunks with vector instructions, if the processor has them.
    glance: Option<packed::Searcher>,
    spellings: BTreeSet<String>,
    /// The bytes that keys in general are made of, and any others that these have.
    alphabet: [bool; 256],
}

impl Scrubber {
    pub fn of<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let spellings: BTreeSet<_> = secrets.into_iter().flat_map(spellings).collect();
        // The finder's own shortcut looks for rare letters, and base64 text is full of those.
        let finder = AhoCorasick::builder()
            .prefilter(false)
            .match_kind(MatchKind::LeftmostLongest)
            .build(&spellings);
        let finder = finder.expect("keys are far smaller than the finder's limits");
        let mut alphabet = [false; 256];
        let usual = (0..=u8::MAX).filter(u8::is_ascii_alphanumeric).chain(*b"-_+/=.~%\\");
        for byte in usual.chain(spellings.iter().flat_map(|spelling| spelling.bytes())) {
            alphabet[usize::from(byte)] = true;
        }
        Self { finder, glance: packed::Searcher::new(&spellings), spellings, alphabet }
    }

    /// `None` if there is no key in them.
    pub fn whole(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.starting_before(bytes.len(), bytes)
    }

    /// For a header's name, whose letter case has been lost.
    pub fn is_in_lower_case(&self, text: &str) -> bool {
        self.spellings.iter().any(|spelling| text.contains(&spelling.to_ascii_lowercase()))
    }

    fn starting_before(&self, end: usize, bytes: &[u8]) -> Option<Vec<u8>> {
        if self.glance.as_ref().is_some_and(|glance| glance.find(bytes).is_none()) {
            return None;
        }
        let mut scrubbed = None;
        for found in self.finder.find_iter(bytes).take_while(|found| found.start() < end) {
            scrubbed.get_or_insert_with(|| bytes.to_vec())[found.range()].fill(b'*');
        }
        scrubbed
    }

    /// How many bytes come before the first that may begin an unfinished key.
    fn settled(&self, bytes: &[u8]) -> usize {
        let last = bytes.iter().rev().take(self.finder.max_pattern_len().saturating_sub(1));
        let word = last.take_while(|&&byte| self.alphabet[usize::from(byte)]).count();
        let may_begin_a_key = |&at: &usize| {
            let start = &bytes[at..bytes.len().min(at + COMPARED)];
            self.spellings.iter().any(|spelling| spelling.as_bytes().starts_with(start))
        };
        (bytes.len() - word..bytes.len()).find(may_begin_a_key).unwrap_or(bytes.len())
    }
}

/// The key as it is, in a URL, in JSON, and at each of the three offsets within base64.
fn spellings(secret: &Secret) -> Vec<String> {
    let key = secret.expose();
    let json = key.replace('\\', r"\\").replace('"', "\\\"");
    let in_url = || utf8_percent_encode(key, ESCAPED_IN_URLS);
    let in_lower_case =
        |part: &str| if part.starts_with('%') { part.to_lowercase() } else { part.into() };
    let (upper, lower) = (in_url().to_string(), in_url().map(in_lower_case).collect::<String>());
    let mut all = vec![key.into(), upper.replace("%2F", "/"), upper, lower];
    // PHP, .NET and Gson each escape one more character that keys often have.
    let escapes = [('/', r"\/"), ('+', r"\u002B"), ('=', r"\u003d")];
    all.extend(escapes.map(|(character, escape)| json.replace(character, escape)));
    all.push(json);
    // The characters at either end also depend on the key's neighbours.
    for (offset, mixed_at_start) in [(0, 0), (1, 2), (2, 3)] {
        let shifted = [&[0; 2][..offset], key.as_bytes()].concat();
        for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            all.push(engine.encode(&shifted)[mixed_at_start..shifted.len() * 4 / 3].into());
        }
    }
    all
}

/// Scrubs one body as it arrives.
pub struct Stream {
    scrubber: Arc<Scrubber>,
    waiting: Vec<u8>,
}

impl Stream {
    pub fn new(scrubber: Arc<Scrubber>) -> Self {
        Self { scrubber, waiting: Vec::new() }
    }

    /// What can go to the jail now. A chunk with no part of a key is not copied.
    pub fn push(&mut self, mut chunk: Bytes) -> Bytes {
        if !self.waiting.is_empty() {
            chunk = [&self.waiting[..], &chunk[..]].concat().into();
        }
        let settled = self.scrubber.settled(&chunk);
        if let Some(scrubbed) = self.scrubber.starting_before(settled, &chunk) {
            chunk = scrubbed.into();
        }
        self.waiting = chunk[settled..].to_vec();
        chunk.slice(..settled)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The rest, once the body is complete.
    pub fn finish(&mut self) -> Bytes {
        let rest = std::mem::take(&mut self.waiting);
        self.scrubber.whole(&rest).unwrap_or(rest).into()
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    const KEY: &str = "sk-made/up+key";

    fn stream() -> Stream {
        Stream::new(Scrubber::of([&Secret::new("KEY", Some(KEY.as_ref())).unwrap()]).into())
    }

    #[test]
    fn each_spelling_is_overwritten_wherever_a_chunk_ends() {
        let basic = ["", "a", "ab"].map(|user| BASE64_STANDARD.encode(format!("{user}:{KEY}")));
        let plain = [KEY, r"sk-made\/up+key", "sk-made%2Fup%2Bkey"];
        for spelling in basic.iter().map(String::as_str).chain(plain) {
            let text = Bytes::from(format!("is {spelling}"));
            for cut in 0..=text.len() {
                let mut stream = stream();
                let parts = [
                    stream.push(text.slice(..cut)),
                    stream.push(text.slice(cut..)),
                    stream.finish(),
                ];
                let sent = String::from_utf8(parts.concat()).unwrap();
                assert_eq!(sent.len(), text.len());
                assert!(sent.starts_with("is ") && sent.contains(&"*".repeat(KEY.len())), "{sent}");
            }
        }
    }

    #[test]
    fn a_whole_event_never_waits_and_a_right_guess_waits_like_a_wrong_one() {
        let sent = |text: &'static str| stream().push(text.into());
        assert_eq!(sent("data: sk-made\n\n"), "data: sk-made\n\n");
        assert_eq!([sent("try sk-mad"), sent("try sk-max")], ["try ", "try "]);
    }
}
