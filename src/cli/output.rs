//! The only writer to standard output and standard error.
//!
//! Writing never fails a command midway: a decision must not stop half done because its report
//! went to `head`. The first error is kept for [`Out::finish`].

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::OnceLock;

use serde::Serialize;

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::text::escape::{self, Notation};
use crate::text::replace_path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Red,
    Green,
    Yellow,
    Cyan,
}

impl Style {
    fn code(self) -> Option<u8> {
        match self {
            Self::Plain => None,
            Self::Bold => Some(1),
            Self::Dim => Some(2),
            Self::Red => Some(31),
            Self::Green => Some(32),
            Self::Yellow => Some(33),
            Self::Cyan => Some(36),
        }
    }
}

enum Piece {
    Text(Style, String),
    Tab,
}

/// One line of text that is not yet escaped.
#[derive(Default)]
#[must_use]
pub struct Line(Vec<Piece>);

impl Line {
    pub fn styled(style: Style, text: impl Display) -> Self {
        Self::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: impl Display) -> Self {
        self.0.push(Piece::Text(style, text.to_string()));
        self
    }

    pub fn plain(self, text: impl Display) -> Self {
        self.and(Style::Plain, text)
    }

    /// `text`, padded to `width` as it will be shown, and the gap to the next column.
    pub fn column(self, style: Style, text: impl Display, width: usize) -> Self {
        let padding = width.saturating_sub(self::width(&text));
        self.and(style, text).plain(" ".repeat(padding + 2))
    }

    /// A real tab, for a file's indentation. One within text is escaped.
    pub fn tab(mut self) -> Self {
        self.0.push(Piece::Tab);
        self
    }

    /// The escaped text for a full screen, in runs that are escapes or not.
    pub fn runs(&self) -> Vec<(Style, bool, String)> {
        let mut runs = Vec::new();
        for piece in &self.0 {
            let Piece::Text(style, text) = piece else {
                runs.push((Style::Plain, false, "    ".into()));
                continue;
            };
            for part in text.split_inclusive(escape::is_hidden) {
                let (shown, hidden) = part.split_at(part.trim_end_matches(escape::is_hidden).len());
                runs.extend([(*style, false, shown.into()), (*style, true, escape::plain(hidden))]);
            }
        }
        runs
    }
}

impl<T: Display> From<T> for Line {
    fn from(text: T) -> Self {
        Self::styled(Style::Plain, text)
    }
}

/// How many characters `text` takes when shown.
pub fn width(text: impl Display) -> usize {
    escape::plain(&text.to_string()).chars().count()
}

pub struct Out<'a> {
    sink: BufWriter<Box<dyn Write + 'a>>,
    colour: bool,
    failure: Option<io::Error>,
    /// The lines, if they are kept and not written.
    kept: Option<Vec<Line>>,
}

impl<'a> Out<'a> {
    pub fn stdout() -> Self {
        Self::new(io::stdout(), wants_colour(&io::stdout()))
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr(), wants_colour(&io::stderr()))
    }

    fn new(sink: impl Write + 'a, colour: bool) -> Self {
        Self { sink: BufWriter::new(Box::new(sink)), colour, failure: None, kept: None }
    }

    pub fn line(&mut self, line: Line) {
        if let Some(kept) = &mut self.kept {
            return kept.push(line);
        }
        let text = self.render(line) + "\n";
        self.attempt(|sink| sink.write_all(text.as_bytes()));
    }

    pub fn blank(&mut self) {
        self.line(Line::default());
    }

    /// A line left open for an answer.
    pub fn prompt(&mut self, line: Line) {
        let text = self.render(line);
        self.attempt(|sink| sink.write_all(text.as_bytes()));
        self.flush();
    }

    /// One line of JSON.
    pub fn json(&mut self, value: &impl Serialize) {
        self.attempt(|sink| {
            let mut text = String::new();
            escape::escape(&mut text, &serde_json::to_string(value)?, Notation::Json);
            writeln!(sink, "{text}")
        });
    }

    /// Bytes as they are, for a program. The caller has made sure that no terminal gets them.
    pub fn raw(&mut self, bytes: &[u8]) {
        self.attempt(|sink| sink.write_all(bytes));
    }

    pub fn hint(&mut self, hint: impl Display) {
        self.hint_as_it_is(with_draft(hint));
    }

    /// For a command that has nothing to do with a draft.
    pub fn hint_as_it_is(&mut self, hint: impl Display) {
        self.line(Line::styled(Style::Cyan, "hint: ").plain(hint));
    }

    pub fn flush(&mut self) {
        self.attempt(Write::flush);
    }

    /// Whether output is being lost, so that there is no point in making more.
    pub fn is_closed(&self) -> bool {
        self.failure.is_some()
    }

    /// A reader that went away is not an error.
    pub fn finish(mut self) -> Result<()> {
        self.flush();
        let failure = self.failure.filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        failure.map_or(Ok(()), Err).doing("write the output")
    }

    fn attempt(
        &mut self,
        write: impl FnOnce(&mut BufWriter<Box<dyn Write + 'a>>) -> io::Result<()>,
    ) {
        if self.failure.is_none() {
            self.failure = write(&mut self.sink).err();
        }
    }

    fn render(&self, line: Line) -> String {
        let notation = if self.colour { Notation::Marked } else { Notation::Plain };
        let mut shown = String::new();
        for piece in line.0 {
            let Piece::Text(style, text) = piece else {
                shown.push('\t');
                continue;
            };
            let code = style.code().filter(|_| self.colour);
            shown.extend(code.map(|code| format!("\x1b[{code}m")));
            escape::escape(&mut shown, &text, notation);
            shown.extend(code.map(|_| "\x1b[0m"));
        }
        shown
    }
}

fn wants_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

pub fn has_colour() -> bool {
    wants_colour(&io::stdout())
}

/// The lines that `show` writes, after its error if it has one.
pub fn collect(show: impl FnOnce(&mut Out) -> Result<()>) -> Vec<Line> {
    let mut out = Out { kept: Some(Vec::new()), ..Out::new(io::sink(), false) };
    let failure = show(&mut out)
        .err()
        .map(|it| Line::styled(Style::Red, format_args!("not all of it can be shown: {it}")));
    failure.into_iter().chain(out.kept.unwrap_or_default()).collect()
}

pub fn error(error: &Error) {
    report(Style::Red, "error: ", error);
}

pub fn warning(warning: &Error) {
    report(Style::Yellow, "warning: ", warning);
}

/// Tells the person something on standard error, apart from the command's output.
pub fn note(text: impl Display) {
    Out::stderr().line(Line::from(text));
}

fn report(style: Style, label: &str, error: &Error) {
    let mut out = Out::stderr();
    let shown = |text: &str| match FILES_BENEATH.get() {
        Some((root, top)) => replace_path(text, root, top),
        None => text.into(),
    };
    out.line(Line::styled(style, label).plain(shown(&error.message)));
    if let Some(hint) = &error.hint {
        out.hint(shown(hint));
    }
}

/// The draft that this command is about.
static DRAFT: OnceLock<String> = OnceLock::new();

pub fn speak_of_draft(name: &str) {
    DRAFT.get_or_init(|| name.into());
}

pub fn draft() -> Option<&'static str> {
    DRAFT.get().map(String::as_str)
}

/// Adds `--draft NAME` to each command that `text` suggests, since without it that would act on the
/// project itself. `text` is a command, or has them in backquotes.
pub fn with_draft(text: impl Display) -> String {
    const OF_PROJECT: [&str; 6] = ["draft", "--draft", "run --draft", "trust", "login", "doctor"];
    let (text, Some(name)) = (text.to_string(), draft()) else { return text.to_string() };
    let add = |piece: &str| match piece.strip_prefix("holdfs ") {
        Some(rest) if !OF_PROJECT.iter().any(|start| rest.starts_with(start)) => {
            format!("holdfs --draft {name} {rest}")
        }
        _ => piece.into(),
    };
    let is_prose = text.contains('`');
    let pieces = text.split('`').enumerate();
    let pieces =
        pieces.map(|(at, piece)| if is_prose && at % 2 == 0 { piece.into() } else { add(piece) });
    Vec::from_iter(pieces).join("`")
}

/// The real tree, and the view in which errors and warnings name its files.
static FILES_BENEATH: OnceLock<(String, String)> = OnceLock::new();

/// From now on, errors and warnings name the files of `root` by their paths beneath `top`. An editor's
/// terminal makes a link of each path, and a save to the real tree would not be gated.
pub fn name_files_beneath(root: &Path, top: &Path) {
    FILES_BENEATH.get_or_init(|| (show(root).into(), show(top).into()));
}

/// What `show` writes, without colour.
#[cfg(test)]
pub fn capture(show: impl FnOnce(&mut Out)) -> String {
    let mut bytes = Vec::new();
    show(&mut Out::new(&mut bytes, false));
    String::from_utf8(bytes).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_sequences_reach_a_terminal() {
        let line = Line::styled(Style::Green, "a\x1b[8m").tab().plain("\t");
        let shown = Out::new(io::sink(), true).render(line);
        assert_eq!(shown, "\x1b[32ma\x1b[7m\\u{1b}\x1b[27m[8m\x1b[0m\t\x1b[7m\\t\x1b[27m");
    }

    #[test]
    fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let finished = [Out::new(writer, false), Out::new(full, false)].map(|mut out| {
            out.line(Line::from("text"));
            out.finish().is_ok()
        });
        assert_eq!(finished, [true, false]);
    }
}
