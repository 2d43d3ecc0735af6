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

pub fn wrap(line: &Line, width: usize, colour: bool) -> Vec<Row<'static>> {
    let (mut rows, mut row, mut used) = (Vec::new(), Row::default(), 0);
    for (style, is_escape, text) in line.runs() {
        let marked = if is_escape { Modifier::REVERSED } else { Modifier::empty() };
        let (look, whole) = (look(style, colour).add_modifier(marked), Span::raw(text));
        for grapheme in whole.styled_graphemes(look) {
            // A mark with nothing to sit on would not be drawn.
            let base = if Span::raw(grapheme.symbol).width() == 0 { "◌" } else { "" };
            let symbol = format!("{base}{}", grapheme.symbol);
            let needs = Span::raw(&symbol).width();
            if used + needs > width && used > 1 {
                rows.push(std::mem::replace(
                    &mut row,
                    Row::from(Span::styled(WRAPPED, self::look(Style::Dim, colour))),
                ));
                used = 1;
            }
            match row.spans.last_mut().filter(|last| last.style == look) {
                Some(last) => last.content.to_mut().push_str(&symbol),
                None => row.push_span(Span::styled(symbol, look)),
            }
            used += needs;
        }
    }
    rows.push(row);
    rows
}

/// For a line that the page has whole.
pub fn cut(line: &Line, width: usize, colour: bool) -> Row<'static> {
    let mut rows = wrap(line, width.saturating_sub(1), colour).into_iter();
    let mut row = rows.next().unwrap_or_default();
    row.spans.extend(rows.next().map(|_| Span::raw("…")));
    row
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
