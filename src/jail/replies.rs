//! Keeping a terminal's replies out of the user's shell.
//!
//! A terminal answers some escape sequences as if the answer were typed. One that is still on its
//! way when the run ends would reach the shell, and flushing the input is too early to catch it.
//! Terminals answer in order, so the launcher asks last and discards all up to its own answer.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::termios::{QueueSelector, tcflush};

/// How long a terminal that does not answer is waited for.
const PATIENCE: Duration = Duration::from_millis(500);

/// Whether output had anything in it but text, colours, erasing and cursor movement.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub enum Queries {
    #[default]
    Text,
    Escape,
    Parameters,
    /// After the first byte of a two-byte character that may be a C1 control.
    Lead,
    Seen,
}

impl Queries {
    pub fn scan(&mut self, output: &[u8]) {
        const ENQUIRY: u8 = 5;
        for &byte in output {
            *self = match (*self, byte) {
                (Self::Seen, _) => return,
                (Self::Escape, b'[') => Self::Parameters,
                (Self::Parameters, b'0'..=b';') => Self::Parameters,
                (Self::Parameters, b'm' | b'A'..=b'K') => Self::Text,
                (Self::Escape | Self::Parameters, _) => Self::Seen,
                (Self::Lead, 0x80..=0x9f) | (_, ENQUIRY) => Self::Seen,
                (_, 0x1b) => Self::Escape,
                (_, 0xc2) => Self::Lead,
                _ => Self::Text,
            };
        }
    }

    /// An unfinished sequence counts, because the shell's prompt could finish it.
    pub fn may_be_answered(self) -> bool {
        self != Self::Text
    }
}

/// Reads `keyboard`, which is in raw mode, until the terminal has answered all that it was sent.
pub fn discard(keyboard: BorrowedFd, send: impl Fn(&[u8]) -> io::Result<()>) -> io::Result<()> {
    // Status and identity are the two queries that every terminal knows. Their answers end in the
    // same letters as they do. The order is random, so that the jail cannot have asked the same.
    let mut random = [0_u8; 24];
    getrandom(&mut random, GetRandomFlags::empty())?;
    let queries = random.map(|byte| if byte & 1 == 0 { "\x1b[5n" } else { "\x1b[c" }).concat();
    let is_final = |byte: &u8| matches!(byte, b'n' | b'c');
    let expected: Vec<u8> = queries.bytes().filter(is_final).collect();
    send(queries.as_bytes())?;

    let mut heard = Vec::new();
    let mut deadline = Instant::now() + PATIENCE;
    while !heard.ends_with(&expected) {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { break };
        let left = Timespec::try_from(left).map_err(io::Error::other)?;
        if retry_on_intr(|| poll(&mut [PollFd::new(&keyboard, PollFlags::IN)], Some(&left)))? == 0 {
            break;
        }
        let mut input = [0; 4096];
        let length = rustix::io::read(keyboard, &mut input)?;
        if input[..length].contains(&0x1b) {
            // The terminal is still working through what the jail asked.
            deadline = Instant::now() + PATIENCE;
        }
        for byte in input[..length].iter().copied().filter(is_final) {
            heard.drain(..heard.len().saturating_sub(expected.len()));
            heard.push(byte);
            if heard.ends_with(&expected) {
                break;
            }
        }
    }
    Ok(tcflush(keyboard, QueueSelector::IFlush)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_be_answered(output: &str) -> bool {
        let mut queries = Queries::default();
        output.as_bytes().chunks(1).for_each(|piece| queries.scan(piece));
        queries.may_be_answered()
    }

    #[test]
    fn only_text_colour_and_movement_are_known_to_get_no_reply() {
        for quiet in ["", "plain £ ’\r\n", "\x1b[1;38:5:2mgreen\x1b[m", "\x1b[2K\x1b[1A"] {
            assert!(!may_be_answered(quiet), "{quiet:?}");
        }
        for asks in ["\x1b[6n.", "\x1b[?4m", "\x1b]11;?\x07", "\x1bZ", "\x05", "\u{9b}c", "\x1b["] {
            assert!(may_be_answered(asks), "{asks:?}");
        }
    }
}
