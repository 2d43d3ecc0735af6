//! A diff on a terminal. A note's line starts with `\`, as no line of content can.

use crate::cli::output::{Line, Out, Style};
use crate::text::diff::{self, Piece, Row, Sign};

pub fn diff(out: &mut Out, old: &[u8], new: &[u8]) {
    diff::diff(old, new, &mut |row| out.line(line(row)));
}

pub fn unchanged(out: &mut Out, text: &[u8]) {
    diff::unchanged(text, &mut |row| out.line(line(row)));
}

fn line(row: Row) -> Line {
    let (sign, pieces) = match row {
        Row::Hunk(header) => return Line::styled(Style::Cyan, header),
        Row::Note(text) => return Line::styled(Style::Yellow, format_args!("\\ {text}")),
        Row::Line(sign, pieces) => (sign, pieces),
    };
    let style = match sign {
        Sign::Same => Style::Plain,
        Sign::Removed => Style::Red,
        Sign::Added => Style::Green,
    };
    pieces.into_iter().fold(Line::styled(style, sign.mark()), |line, piece| match piece {
        Piece::Text(text) => line.and(style, text),
        Piece::Space => line.plain(' '),
        Piece::Tab => line.tab(),
        Piece::Blanks(count) => line.and(Style::Yellow, format_args!(" [{count} blanks] ")),
        Piece::Return => line.and(Style::Dim, '\r'),
    })
}
