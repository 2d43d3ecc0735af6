//! Escaped lines as rows of the screen. A line is wrapped, or else cut with a mark.

use ratatui::style::{Color, Modifier, Style as Look};
use ratatui::text::{Line as Row, Span};

use crate::cli::output::{Line, Style};

/// Begins each further row of a line, so that content cannot pass for a line of its own.
const WRAPPED: &str = "↪";

pub fn look(style: Style, colour: bool) -> Look {
    let look = Look::new();
    match style {
        Style::Bold => look.add_modifier(Modifier::BOLD),
        Style::Dim => look.add_modifier(Modifier::DIM),
        Style::Red if colour => look.fg(Color::Red),
        Style::Green if colour => look.fg(Color::Green),
        Style::Yellow if colour => look.fg(Color::Yellow),
        Style::Cyan if colour => look.fg(Color::Cyan),
        _ => look,
    }
}

/// One character as the eye counts them.
struct Glyph {
    symbol: String,
    look: Look,
    width: usize,
}

fn glyphs(line: &Line, colour: bool) -> Vec<Glyph> {
    let mut glyphs = Vec::new();
    for (style, is_escape, text) in line.runs() {
        let marked = if is_escape { Modifier::REVERSED } else { Modifier::empty() };
        let (look, whole) = (look(style, colour).add_modifier(marked), Span::raw(text));
        for grapheme in whole.styled_graphemes(look) {
            // A mark with nothing to sit on would not be drawn.
            let base = if Span::raw(grapheme.symbol).width() == 0 { "◌" } else { "" };
            let symbol = format!("{base}{}", grapheme.symbol);
            glyphs.push(Glyph { width: Span::raw(&symbol).width(), symbol, look });
        }
    }
    glyphs
}

/// How many of them fit in `width`: at least one, so that wrapping ends.
fn fitting(glyphs: &[Glyph], width: usize) -> usize {
    let ends = glyphs.iter().scan(0, |end, it| {
        *end += it.width;
        Some(*end)
    });
    ends.take_while(|end| *end <= width).count().max(1).min(glyphs.len())
}

fn spans(glyphs: &[Glyph]) -> impl Iterator<Item = Span<'static>> {
    glyphs.chunk_by(|a, b| a.look == b.look).map(|run| {
        Span::styled(run.iter().map(|it| it.symbol.as_str()).collect::<String>(), run[0].look)
    })
}

/// A row ends before a blank where it can, so the blank begins the next row and stays in sight.
pub fn wrap(line: &Line, width: usize, colour: bool) -> Vec<Row<'static>> {
    let glyphs = glyphs(line, colour);
    let (mut rows, mut rest) = (Vec::new(), &glyphs[..]);
    while rows.is_empty() || !rest.is_empty() {
        let mark = (!rows.is_empty()).then(|| Span::styled(WRAPPED, look(Style::Dim, colour)));
        let most = fitting(rest, width.saturating_sub(mark.iter().len()));
        let is_break = |at: &usize| rest.get(*at).is_none_or(|it| it.symbol == " ");
        let (row, next) = rest.split_at((most * 3 / 4 + 1..=most).rfind(is_break).unwrap_or(most));
        rows.push(mark.into_iter().chain(spans(row)).collect());
        rest = next;
    }
    rows
}

/// For a line that the page has whole.
pub fn cut(line: &Line, width: usize, colour: bool) -> Row<'static> {
    let glyphs = glyphs(line, colour);
    if fitting(&glyphs, width) == glyphs.len() {
        return spans(&glyphs).collect();
    }
    spans(&glyphs[..fitting(&glyphs, width.saturating_sub(1))]).chain([Span::raw("…")]).collect()
}

/// Text that scrolls.
#[derive(Default)]
pub struct Page {
    lines: Vec<Line>,
    rows: Vec<Row<'static>>,
    width: usize,
    pub height: usize,
    pub top: usize,
}

impl Page {
    pub fn new(lines: Vec<Line>) -> Self {
        Self { lines, ..Self::default() }
    }

    pub fn scroll(&mut self, by: isize) {
        self.top =
            self.top.saturating_add_signed(by).min(self.rows.len().saturating_sub(self.height));
    }

    /// Lays it out for a pane of this size.
    pub fn fit(&mut self, width: usize, height: usize, colour: bool) {
        if std::mem::replace(&mut self.width, width) != width {
            self.rows = self.lines.iter().flat_map(|it| wrap(it, width, colour)).collect();
        }
        self.height = height;
        self.scroll(0);
    }

    pub fn visible(&self) -> Vec<Row<'static>> {
        self.rows.iter().skip(self.top).take(self.height).cloned().collect()
    }

    /// How many rows are out of sight below.
    pub fn below(&self) -> usize {
        self.rows.len().saturating_sub(self.top + self.height)
    }
}
