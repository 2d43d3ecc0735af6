//! Hints, and the files in which a change's commands and URLs stand.

use super::words::count;
use crate::cli::output::{Line, Out, Style};
use crate::origins::{Hint, Origin};

const MOST_HINTS: usize = 10;
const MOST_QUOTES: usize = 20;
const MOST_PLACES: usize = 3;

pub fn hints(out: &mut Out, hints: &[Hint]) {
    if hints.is_empty() {
        return;
    }
    let title = format!("{} of planted instructions in what was read", count(hints.len(), "hint"));
    out.line(Line::styled(Style::Bold, title).and(Style::Dim, " (the text may be harmless)"));
    let older = hints.len().saturating_sub(MOST_HINTS);
    for Hint { path, line, says, .. } in &hints[older..] {
        let place = Line::from("  ").column(Style::Yellow, format_args!("{path}:{line}"), 0);
        out.line(place.plain(says));
    }
    if older > 0 {
        out.line(Line::from("  ").plain(format_args!("and {older} more, which `holdfs log` has")));
    }
    for Hint { path, .. } in hints.iter().filter(|it| it.switched) {
        let text = format_args!("the view switched to --hold-all on reading {path}");
        out.line(Line::from("  ").and(Style::Bold, text));
    }
}

/// `unsearched`: how many files that were read have not been looked at.
pub fn origins(out: &mut Out, origins: &[Origin], unsearched: usize) {
    if origins.is_empty() && unsearched == 0 {
        return;
    }
    out.blank();
    out.line(Line::styled(Style::Bold, "also in files that were read before this was written"));
    for Origin { quote, places } in origins.iter().take(MOST_QUOTES) {
        out.line(Line::from("  ").plain(quote));
        for place in places.iter().take(MOST_PLACES) {
            let at = format_args!("{}:{}", place.path, place.line);
            let line = Line::from("    ").and(Style::Yellow, at);
            out.line(match place.has_hint {
                true => line.and(Style::Red, "  the file has a hint of planted instructions"),
                false => line,
            });
        }
        if places.len() > MOST_PLACES {
            let more = count(places.len() - MOST_PLACES, "more file");
            out.line(Line::from("    ").and(Style::Dim, format_args!("and {more}")));
        }
    }
    if origins.len() > MOST_QUOTES {
        out.line(Line::from("  ").plain(format_args!("and {} more", origins.len() - MOST_QUOTES)));
    }
    if unsearched > 0 {
        let text = format!("too much was read: {} not searched", count(unsearched, "file"));
        out.line(Line::from("  ").and(Style::Dim, text));
    }
}
