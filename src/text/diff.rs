//! A unified diff in which nothing can hide. No line is cut short; whatever is not shown as it is
//! gets a note.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::count;
use super::escape::is_hidden;

const CONTEXT: usize = 3;
/// After this the diff is still correct, but no longer short.
const TIME_LIMIT: Duration = Duration::from_secs(1);
/// In bytes. A pager may show only the start of such a line.
const LONG_LINE: usize = 200;
/// In columns. So much white space can push the rest of a line out of sight.
const PADDING: usize = 64;
const TAB_WIDTH: usize = 8;
/// More blank lines in a row than this are counted, or they could scroll a line away.
const BLANK_LINES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Same,
    Removed,
    Added,
}

impl Sign {
    pub fn mark(self) -> char {
        match self {
            Self::Same => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

pub enum Row {
    Hunk(String),
    Line(Sign, Vec<Piece>),
    /// About the line before it.
    Note(String),
}

pub enum Piece {
    /// Not yet escaped.
    Text(String),
    Space,
    Tab,
    /// So many spaces and tabs that they are counted.
    Blanks(usize),
    /// The first half of a CRLF.
    Return,
}

type Sink<'a> = dyn FnMut(Row) + 'a;

fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&b| b == b'\n').collect()
}

fn hunks(old: &[&[u8]], new: &[&[u8]]) -> Vec<Vec<DiffOp>> {
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline);
    similar::group_diff_ops(ops, CONTEXT)
}

/// How many lines are added, and how many removed.
pub fn count_lines(old: &[u8], new: &[u8]) -> (usize, usize) {
    let ops = hunks(&split(old), &split(new)).concat();
    let changes = || ops.iter().filter(|op| op.tag() != DiffTag::Equal);
    (changes().map(|op| op.new_range().len()).sum(), changes().map(|op| op.old_range().len()).sum())
}

/// The hunks with every byte as it is, for a program that applies them.
pub fn unified(old: &[u8], new: &[u8]) -> Vec<u8> {
    let (old, new, mut text) = (split(old), split(new), Vec::new());
    for hunk in hunks(&old, &new) {
        // A hunk with no context before it is at the start of both files.
        let (old_start, new_start) = match hunk[0] {
            DiffOp::Equal { old_index, new_index, .. } => (old_index, new_index),
            _ => (0, 0),
        };
        let range =
            |start: usize, lines: usize| format!("{},{lines}", start + usize::from(lines > 0));
        let before = range(old_start, hunk.iter().map(|op| op.old_range().len()).sum());
        let after = range(new_start, hunk.iter().map(|op| op.new_range().len()).sum());
        text.extend(format!("@@ -{before} +{after} @@\n").bytes());
        for (tag, removed, added) in hunk.iter().map(|op| op.as_tag_tuple()) {
            let parts = match tag {
                DiffTag::Equal => [(b' ', &new[added]), (b' ', &[][..])],
                _ => [(b'-', &old[removed]), (b'+', &new[added])],
            };
            for (sign, line) in
                parts.iter().flat_map(|(sign, lines)| lines.iter().map(move |line| (*sign, *line)))
            {
                text.push(sign);
                text.extend(line);
                if !line.ends_with(b"\n") {
                    text.extend(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
    text
}

pub fn diff(old: &[u8], new: &[u8], to: &mut Sink) {
    let (old, new) = (split(old), split(new));
    for hunk in hunks(&old, &new) {
        to(Row::Hunk(similar::udiff::UnifiedHunkHeader::new(&hunk).to_string()));
        for (tag, removed, added) in hunk.iter().map(|op| op.as_tag_tuple()) {
            if tag == DiffTag::Equal {
                run(Sign::Same, &new[added], to);
            } else {
                run(Sign::Removed, &old[removed], to);
                run(Sign::Added, &new[added], to);
            }
        }
    }
}

pub fn unchanged(text: &[u8], to: &mut Sink) {
    if !text.is_empty() {
        to(Row::Hunk("@@ same content @@".into()));
        run(Sign::Same, &split(text), to);
    }
}

fn run(sign: Sign, lines: &[&[u8]], to: &mut Sink) {
    let blank = |line: &[u8]| line.trim_ascii().is_empty();
    for group in lines.chunk_by(|a, b| blank(a) && blank(b)) {
        let shown = if group.len() > BLANK_LINES { &group[..1] } else { group };
        shown.iter().for_each(|text| line(sign, text, to));
        if shown.len() < group.len() {
            to(Row::Note(format!("{} more blank lines", group.len() - 1)));
        }
    }
}

fn line(sign: Sign, text: &[u8], to: &mut Sink) {
    let body = text.strip_suffix(b"\r\n").or(text.strip_suffix(b"\n")).unwrap_or(text);
    let (mut pieces, mut escaped, mut padded) = (Vec::new(), 0, false);
    let is_space = |b: &u8| matches!(b, b' ' | b'\t');
    for piece in body.chunk_by(|a, b| is_space(a) == is_space(b)) {
        if !is_space(&piece[0]) {
            for chunk in piece.utf8_chunks() {
                let (valid, invalid) = (chunk.valid(), chunk.invalid());
                escaped += valid.matches(is_hidden).count() + invalid.len();
                pieces.push(Piece::Text(format!("{valid}{}", invalid.escape_ascii())));
            }
        } else if piece.iter().map(|&b| if b == b'\t' { TAB_WIDTH } else { 1 }).sum::<usize>()
            < PADDING
        {
            pieces
                .extend(piece.iter().map(|&b| if b == b'\t' { Piece::Tab } else { Piece::Space }));
        } else {
            pieces.push(Piece::Blanks(piece.len()));
            padded = true;
        }
    }
    pieces.extend(text.ends_with(b"\r\n").then_some(Piece::Return));
    to(Row::Line(sign, pieces));
    if escaped > 0 {
        let escaped = count(escaped, "hidden character");
        to(Row::Note(format!("{escaped} in the line above, shown escaped")));
    }
    if padded {
        to(Row::Note("the line above is padded with spaces or tabs, shown as a count".into()));
    }
    if body.len() > LONG_LINE {
        to(Row::Note(format!("the line above is long: {} bytes", body.len())));
    }
    if !text.ends_with(b"\n") {
        to(Row::Note("No newline at end of file".into()));
    }
}

/// One NUL is not enough, or a script could hide behind it: a shell skips those after line one.
pub fn is_binary(content: &[u8]) -> bool {
    let first_line = content.split(|&b| b == b'\n').next().unwrap_or_default();
    let garbled = || content.contains(&0) && str::from_utf8(content).is_err();
    !content.starts_with(b"#!") && (first_line.contains(&0) || garbled())
}
