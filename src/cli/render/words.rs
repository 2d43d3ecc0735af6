//! Phrases that several commands use.

use crate::bytes::show;
use crate::cli::output::{Line, Style};
use crate::error::Error;
use crate::holding::Change;
use crate::journal::Process;
use crate::path::RelPath;
use crate::policy::inspect::lock::is_lock;
use crate::policy::{Trigger, Verdict};
pub use crate::text::{count, size};

pub fn state_full(limit: u64) -> Error {
    Error::new(format_args!(
        "old, held and private content and the journal have reached their limit of {}, so writes \
         that would add content fail with \"Disk quota exceeded\"",
        size(limit)
    ))
    .hint(
        "`holdfs gc --max-size SIZE` drops old content and records, `holdfs reject PATH` drops a \
         private tree, and `holdfs gc --limit SIZE` raises the limit",
    )
}

/// What a change is to: a path, or a tree with a count.
pub fn subject(change: &Change) -> String {
    let (lead, paths) = (lead(change), change.paths().count());
    match paths {
        _ if change.tree.as_ref() == Some(lead) => format!("{lead}/ ({})", count(paths, "path")),
        2.. => format!("{lead} and {} more", paths - 1),
        _ => lead.to_string(),
    }
}

/// The path to show beside the change's rule and tool, so one that this rule holds.
pub fn lead(change: &Change) -> &RelPath {
    let ruled =
        || change.edits.iter().filter(|edit| edit.rule == change.rule).map(|edit| &edit.path);
    let tree = change.tree.as_ref().filter(|tree| ruled().any(|path| path.starts_with(tree)));
    tree.or(ruled().min_by_key(|path| is_lock(path))).unwrap_or_else(|| change.label())
}

/// As [`when`], for a heading or a row.
pub fn when_briefly(trigger: Trigger) -> &'static str {
    match trigger {
        Trigger::Open => "can run when you open the folder",
        Trigger::Routine => "can run in a build, install or commit",
        Trigger::Explicit => "runs only when you start it",
        Trigger::Instructs => "is read by agents as instructions",
    }
}

/// When the host would act on a path.
pub fn when(trigger: Trigger) -> String {
    let when = match trigger {
        Trigger::Open => "unasked, as soon as you open or enter the project",
        Trigger::Routine => "during routine work, such as a commit, an install or a build",
        Trigger::Explicit => "when you run it by name",
        Trigger::Instructs => "as instructions, the next time an agent reads it",
    };
    format!("{trigger}: {when}")
}

pub fn trigger_style(trigger: Trigger) -> Style {
    match trigger {
        Trigger::Open => Style::Red,
        Trigger::Routine => Style::Yellow,
        Trigger::Explicit | Trigger::Instructs => Style::Plain,
    }
}

/// Adds a column for a verdict.
pub fn verdict(line: Line, verdict: Option<Verdict>) -> Line {
    let style = match verdict {
        Some(Verdict::Pass) => Style::Green,
        Some(Verdict::Hold) => Style::Yellow,
        Some(Verdict::Deny) => Style::Red,
        Some(Verdict::Private) | None => Style::Cyan,
    };
    line.column(style, verdict.map_or("", Verdict::name), Verdict::Private.name().len())
}

pub fn process(process: &Process) -> String {
    match process.exe.as_os_str().is_empty() {
        true => format!("pid {}", process.pid),
        false => format!("{} (pid {})", show(&process.exe), process.pid),
    }
}

/// Items joined by commas, in rows that fit a terminal.
pub fn rows(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for item in items {
        match rows.last_mut() {
            Some(row) if row.len() + item.len() < 90 => *row += &format!(", {item}"),
            _ => rows.push(item),
        }
    }
    rows
}
