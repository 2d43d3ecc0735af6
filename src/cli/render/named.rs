//! The files that a change would have the host run, though it does not change them.

use super::change::{Detail, side};
use super::{lines, words};
use crate::cli::output::{Line, Out, Style};
use crate::holding::{Change, Named};
use crate::journal::Record;

/// Of files that the agent has not written, no more than this many are shown whole.
const MOST_WHOLE: usize = 10;

/// A named file as it is shown.
pub struct Shown<'a> {
    pub named: &'a Named,
    /// `None` if it has none, is over the limit, or is a secret that the agent did not write.
    pub content: Option<Vec<u8>>,
    /// The record of the last write to it that passed.
    pub written: Option<Record>,
}

/// For `status`.
pub fn brief(change: &Change) -> Option<String> {
    let first = &change.named.first()?.path;
    Some(match change.named.len() - 1 {
        0 => format!("names {first}"),
        more => format!("names {first} and {more} more"),
    })
}

pub fn named(out: &mut Out, change: &Change, files: Vec<Shown>, detail: Detail) {
    let is_crowded =
        !detail.full && files.iter().filter(|it| it.written.is_none()).count() > MOST_WHOLE;
    for Shown { named, content, written } in files {
        out.blank();
        let title = Line::default().column(Style::Bold, format_args!("names {}", named.path), 0);
        out.line(title.and(Style::Dim, format_args!("from {}", named.chain.join(" > "))));
        match &written {
            _ if named.version.is_none() => {
                out.line(Line::from("it does not exist; from now on a write to it is held"))
            }
            Some(record) => {
                let by = record
                    .event
                    .process
                    .as_deref()
                    .map(words::process)
                    .unwrap_or("a process".into());
                let when = &record.time;
                let text =
                    format_args!("written through a view, as an ordinary file, by {by} at {when}");
                out.line(Line::styled(Style::Red, text));
            }
            None if named.is_secret => out.line(Line::from("a secret, so it is not shown")),
            None if is_crowded => out.line(Line::from("no view has written it (--full shows it)")),
            None => out.line(Line::styled(Style::Dim, "no view has written it")),
        }
        let is_shown = written.is_some() || !(named.is_secret || is_crowded);
        if let Some(text) =
            side(out, Style::Plain, "content", named.version.filter(|_| is_shown), content, detail)
        {
            lines::unchanged(out, &text);
        }
    }
    if !change.unfollowed.is_empty() {
        out.blank();
    }
    for why in &change.unfollowed {
        out.line(Line::styled(Style::Yellow, format_args!("not followed: {why}")));
    }
}
