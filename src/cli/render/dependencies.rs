//! A lock file's edit as a list of packages.

use std::collections::BTreeMap;

use super::change::Read;
use super::words::rows;
use crate::cli::output::{Line, Out, Style};
use crate::error::Result;
use crate::holding::Edit;
use crate::policy::Inspector;
use crate::policy::inspect::lock::{Action, Summary, is_lock};
use crate::version::Kind;

/// Returns whether the list stands for the edit. If not, its lines must be shown.
pub fn list(out: &mut Out, edit: &Edit, read: &Read) -> Result<bool> {
    let are_files = edit.old.iter().chain(&edit.new).all(|it| it.kind == Kind::File);
    if !is_lock(&edit.path) || !are_files {
        return Ok(false);
    }
    let (old, new) = read(edit, Inspector::LIMIT)?;
    if (old.is_some(), new.is_some()) != (edit.old.is_some(), edit.new.is_some()) {
        return Ok(false);
    }
    let Some(Ok(summary)) = Summary::of(&edit.path, old.as_deref(), new.as_deref()) else {
        return Ok(false);
    };
    show(out, &summary);
    out.hint("`holdfs diff --full` shows the lock file's lines");
    Ok(true)
}

/// Packages with the same marks share rows, the marked before the plain. None is left out.
fn show(out: &mut Out, summary: &Summary) {
    let mut alike: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for entry in &summary.entries {
        let key = (entry.marks.is_empty(), entry.action, &entry.marks);
        alike.entry(key).or_default().push(entry.package.clone());
    }
    for ((_, action, marks), packages) in alike {
        let (mut name, style) = match action {
            Action::Altered => ("altered", Style::Red),
            Action::Added => ("added", Style::Green),
            Action::Changed => ("changed", Style::Cyan),
            Action::Removed => ("removed", Style::Dim),
        };
        let field = |name| Line::from("  ").column(style, name, "altered".len());
        for row in rows(packages) {
            out.line(field(std::mem::take(&mut name)).plain(row));
        }
        for mark in marks {
            out.line(field("").and(Style::Yellow, format_args!("! {mark}")));
        }
    }
    for note in &summary.notes {
        out.line(Line::styled(Style::Yellow, format_args!("  {note}")));
    }
}
