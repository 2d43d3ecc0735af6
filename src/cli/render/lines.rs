//! A unified diff in which nothing can hide. No line is cut short; whatever is not shown as it is
//! gets a note, on a line that starts with `\` as no line of content can.

use std::fmt::Display;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::words::count;
use crate::cli::escape::is_hidden;
use crate::cli::output::{Line, Out, Style};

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

type Sign = (char, Style);
const SAME: Sign = (' ', Style::Plain);
const REMOVED: Sign = ('-', Style::Red);
const ADDED: Sign = ('+', Style::Green);

fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&b| b == b'\n').collect()
}

pub fn diff(out: &mut Out, old: &[u8], new: &[u8]) {
    let (old, new) = (split(old), split(new));
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    for hunk in similar::group_diff_ops(ops, CONTEXT) {
        out.line(Line::styled(Style::Cyan, similar::udiff::UnifiedHunkHeader::new(&hunk)));
        for (tag, removed, added) in hunk.iter().map(|op| op.as_tag_tuple()) {
            if tag == DiffTag::Equal {
                run(out, SAME, &new[added]);
            } else {
                run(out, REMOVED, &old[removed]);
                run(out, ADDED, &new[added]);
            }
        }
    }
}

pub fn unchanged(out: &mut Out, text: &[u8]) {
    if !text.is_empty() {
        out.line(Line::styled(Style::Cyan, "@@ same content @@"));
        run(out, SAME, &split(text));
    }
}

fn run(out: &mut Out, sign: Sign, lines: &[&[u8]]) {
    let blank = |line: &[u8]| line.trim_ascii().is_empty();
    for group in lines.chunk_by(|a, b| blank(a) && blank(b)) {
        let shown = if group.len() > BLANK_LINES { &group[..1] } else { group };
        shown.iter().for_each(|text| line(out, sign, text));
        if shown.len() < group.len() {
            note(out, format_args!("{} more blank lines", group.len() - 1));
        }
    }
}

fn line(out: &mut Out, (sign, style): Sign, text: &[u8]) {
    let body = text.strip_suffix(b"\r\n").or(text.strip_suffix(b"\n")).unwrap_or(text);
    let mut line = Line::styled(style, sign);
    let (mut escaped, mut padded) = (0, false);
    let is_space = |b: &u8| matches!(b, b' ' | b'\t');
    for piece in body.chunk_by(|a, b| is_space(a) == is_space(b)) {
        if !is_space(&piece[0]) {
            for chunk in piece.utf8_chunks() {
                escaped += chunk.valid().matches(is_hidden).count() + chunk.invalid().len();
                line = line.and(
                    style,
                    format_args!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()),
                );
            }
        } else if piece.iter().map(|&b| if b == b'\t' { TAB_WIDTH } else { 1 }).sum::<usize>()
            < PADDING
        {
            line = piece
                .iter()
                .fold(line, |line, &b| if b == b'\t' { line.tab() } else { line.plain(' ') });
        } else {
            line = line.and(Style::Yellow, format_args!(" [{} blanks] ", piece.len()));
            padded = true;
        }
    }
    if text.ends_with(b"\r\n") {
        line = line.and(Style::Dim, '\r');
    }
    out.line(line);
    if escaped > 0 {
        note(
            out,
            format_args!("{} in the line above, shown escaped", count(escaped, "hidden character")),
        );
    }
    if padded {
        note(out, "the line above is padded with spaces or tabs, shown as a count");
    }
    if body.len() > LONG_LINE {
        note(out, format_args!("the line above is long: {} bytes", body.len()));
    }
    if !text.ends_with(b"\n") {
        note(out, "No newline at end of file");
    }
}

fn note(out: &mut Out, text: impl Display) {
    out.line(Line::styled(Style::Yellow, format_args!("\\ {text}")));
}
