//! The text of an asciicast. It is all that was printed, not what the screen came to show: text
//! that was erased or overwritten is still there.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use super::secrets::Secrets;

/// How much of the start is kept, and how much of the end.
const KEPT: usize = 192 << 10;
const LONGEST_LINE: usize = 16 << 10;
const LONGEST_EVENT: u64 = 4 << 20;

#[derive(Default)]
pub struct Transcript {
    pub start: Vec<String>,
    /// How many lines lie between the two.
    pub folded: usize,
    pub end: VecDeque<String>,
    /// How many lines quoted a secret, and were replaced.
    pub masked: usize,
}

struct Printer<'a> {
    secrets: &'a Secrets,
    text: Transcript,
    sizes: (usize, usize),
    line: String,
    previous: String,
    /// The cursor has gone back or elsewhere, so the next character begins a line.
    moved: bool,
}

impl Transcript {
    pub fn read(mut cast: impl BufRead, secrets: &Secrets) -> io::Result<Self> {
        let (text, sizes, line, previous, moved) = Default::default();
        let mut printer = Printer { secrets, text, sizes, line, previous, moved };
        let (mut parser, mut event) = (Parser::<DefaultCharAccumulator>::new(), Vec::new());
        while cast.by_ref().take(LONGEST_EVENT).read_until(b'\n', &mut event)? > 0 {
            if let Ok((_, code, data)) = serde_json::from_slice::<(f64, String, String)>(&event)
                && code == "o"
            {
                data.bytes().for_each(|byte| parser.advance(&mut printer, byte));
            }
            event.clear();
        }
        if !printer.line.is_empty() {
            printer.end_line();
        }
        Ok(printer.text)
    }
}

impl Printer<'_> {
    fn end_line(&mut self) {
        let mut line = self.line.trim_end_matches(' ').to_owned();
        self.line.clear();
        // A program that draws the screen again repeats itself without end.
        let is_redrawn = std::mem::take(&mut self.moved) || line.is_empty();
        if is_redrawn && line == self.previous {
            return;
        }
        self.previous.clone_from(&line);
        if self.secrets.are_quoted(line.as_bytes()) {
            self.text.masked += 1;
            line = "[a line that quotes a secret]".into();
        }
        let (Transcript { start, folded, end, .. }, sizes) = (&mut self.text, &mut self.sizes);
        if sizes.0 < KEPT {
            sizes.0 += line.len() + 1;
            return start.push(line);
        }
        sizes.1 += line.len() + 1;
        end.push_back(line);
        while sizes.1 > KEPT {
            sizes.1 -= end.pop_front().map_or(0, |it| it.len() + 1);
            *folded += 1;
        }
    }
}

impl Perform for Printer<'_> {
    fn print(&mut self, c: char) {
        if self.moved && !self.line.is_empty() || self.line.len() >= LONGEST_LINE {
            self.end_line();
        }
        self.moved = false;
        self.line.push(c);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => {
                self.moved = false;
                self.end_line();
            }
            b'\r' => self.moved = true,
            b'\t' => (self.line.chars().count() % 8..8).for_each(|_| self.print(' ')),
            // The bell, and the switches between character sets.
            0x07 | 0x0e | 0x0f => {}
            _ => self.print(byte.into()),
        }
    }

    fn csi_dispatch(&mut self, _: &Params, _: &[u8], _: bool, action: u8) {
        match action {
            b'A' | b'B' | b'E' | b'F' | b'H' | b'd' | b'f' => self.moved = true,
            b'C' | b'G' if !self.moved && !self.line.is_empty() => self.print(' '),
            _ => {}
        }
    }
}
