//! Records and checkpoints as RFC 5424 messages. The text of each is the journal's own line, so its
//! hash can be checked at the other end.

use std::io;

use crate::journal::checkpoint;

/// The facility "log audit" (13) at the severity "informational" (6).
const PRIORITY: u8 = 13 * 8 + 6;
/// Room for the fields around a part's text.
const PART_FIELDS: usize = 100;

pub struct Messages<'a> {
    host: String,
    journal: &'a str,
    size: usize,
}

impl<'a> Messages<'a> {
    pub fn new(journal: &'a str, size: usize) -> Self {
        Self { host: checkpoint::host(), journal, size }
    }

    /// The journal's id stands as the process id, which the usual file formats keep.
    fn header(&self, kind: &str, line: &[u8]) -> Vec<u8> {
        let (Self { host, journal, .. }, time) = (self, time_of(line).unwrap_or("-"));
        format!("<{PRIORITY}>1 {time} {host} holdfs {journal} {kind} - ").into()
    }

    pub fn checkpoint(&self, line: &[u8]) -> Vec<u8> {
        [&self.header("checkpoint", line), line].concat()
    }

    /// A line that is too long for the receiver goes in parts.
    pub fn record(
        &self,
        seq: u64,
        line: &[u8],
        mut send: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let whole = [&self.header("record", line), line].concat();
        if whole.len() <= self.size {
            return send(&whole);
        }
        let (header, text) = (self.header("part", line), String::from_utf8_lossy(line));
        let pieces = split(&text, self.size - header.len() - PART_FIELDS);
        (1..).zip(&pieces).try_for_each(|(part, piece)| {
            let (parts, text) = (pieces.len(), serde_json::to_string(piece)?);
            let body =
                format!(r#"{{"v":1,"seq":{seq},"part":{part},"parts":{parts},"text":{text}}}"#);
            send(&[&header, body.as_bytes()].concat())
        })
    }
}

/// The first `time` in a line is its own.
fn time_of(line: &[u8]) -> Option<&str> {
    const FIELD: &[u8] = b"\"time\":\"";
    let start = line.windows(FIELD.len()).position(|it| it == FIELD)? + FIELD.len();
    let time = line[start..].split(|&byte| byte == b'"').next()?;
    let is_plain = time.iter().all(|byte| byte.is_ascii_digit() || b"-:.TZ".contains(byte));
    str::from_utf8(time).ok().filter(|time| is_plain && (20..=27).contains(&time.len()))
}

/// Pieces that each take at most `room` bytes in a JSON string.
fn split(text: &str, room: usize) -> Vec<&str> {
    let (mut pieces, mut start, mut used) = (Vec::new(), 0, 0);
    for (at, c) in text.char_indices() {
        let cost = match c {
            '"' | '\\' => 2,
            ..' ' => 6,
            _ => c.len_utf8(),
        };
        if used + cost > room {
            pieces.push(&text[start..at]);
            (start, used) = (at, 0);
        }
        used += cost;
    }
    pieces.push(&text[start..]);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(line: &str) -> Vec<String> {
        let mut sent = Vec::new();
        let messages = Messages { host: "box".into(), journal: "0123", size: 2048 };
        let keep = |message: &[u8]| {
            sent.push(String::from_utf8(message.into()).unwrap());
            Ok(())
        };
        messages.record(7, line.as_bytes(), keep).unwrap();
        sent
    }

    #[test]
    fn a_record_is_sent_as_it_is_under_its_own_time() {
        let line = r#"{"v":1,"seq":7,"time":"2026-03-01T09:30:00.123456Z","op":"mount"}"#;
        let header = "<110>1 2026-03-01T09:30:00.123456Z box holdfs 0123 record -";
        assert_eq!(sent(line), [format!("{header} {line}")]);
    }

    #[test]
    fn a_long_record_goes_in_parts_that_fit_and_join_up() {
        let line = format!(r#"{{"detail":"{}"}}"#, r#"é\"🙂x"#.repeat(3000));
        let (parts, mut joined) = (sent(&line), String::new());
        for (number, message) in (1..).zip(&parts) {
            assert!(message.len() <= 2048);
            let body = message.strip_prefix("<110>1 - box holdfs 0123 part - ").unwrap();
            let body: serde_json::Value = serde_json::from_str(body).unwrap();
            assert_eq!([&body["seq"], &body["part"], &body["parts"]], [7, number, parts.len()]);
            joined += body["text"].as_str().unwrap();
        }
        assert_eq!(joined, line);
    }
}
