//! What an edit does, in its inspector's words.

use std::collections::HashSet;

use super::change::Read;
use crate::cli::output::{Line, Out, Style};
use crate::holding::{Change, Edit};
use crate::path::RelPath;
use crate::policy::Inspector;
use crate::policy::inspect::lock::is_lock;
use crate::version::Kind;

const IN_DIFF: usize = 20;
const IN_STATUS: usize = 3;
/// The most versions from commits that are described for a change. A clone can have thousands.
const OF_COMMITS: usize = 20;

#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Effect {
    pub path: RelPath,
    pub text: String,
}

/// Of all its edits, a manifest's before its lock file's.
pub fn effects(change: &Change, read: &Read) -> Vec<Effect> {
    let mut edits: Vec<_> = change.edits.iter().filter(|it| inspector(it).is_some()).collect();
    edits.sort_by_key(|it| is_lock(&it.path));
    let mut committed = 0;
    let is_beyond = |edit: &mut &Edit| {
        committed += usize::from(edit.commit.is_some());
        edit.commit.is_some() && committed > OF_COMMITS
    };
    let beyond: Vec<_> = edits.extract_if(.., is_beyond).collect();
    let text = "has further versions in the commits, which `holdfs diff` describes";
    let beyond =
        beyond.into_iter().map(|edit| Effect { path: edit.path.clone(), text: text.into() });
    let all = edits.into_iter().flat_map(|edit| {
        let texts = match read(edit, Inspector::LIMIT) {
            Ok((old, new)) => of_edit(edit, old.as_deref(), new.as_deref()),
            // The agent may be writing it, which must not hide the queue.
            Err(error) => vec![format!("is not described: {}", error.message)],
        };
        texts.into_iter().map(|text| Effect { path: edit.path.clone(), text })
    });
    let mut seen = HashSet::new();
    all.chain(beyond).filter(|it| seen.insert(it.clone())).collect()
}

/// Why a change is held: what its edit does, or else what such a file can do.
pub fn reason(change: &Change, effects: &[Effect]) -> String {
    let own = change.edits.iter().filter(|edit| edit.rule == change.rule);
    let paths: HashSet<_> = own.map(|edit| &edit.path).collect();
    let texts = effects.iter().filter(|effect| paths.contains(&effect.path));
    match &first(texts.map(|effect| effect.text.clone()).collect(), IN_STATUS)[..] {
        [] => change.rule.reason.clone(),
        texts => format!("This edit {}.", texts.join("; ")),
    }
}

/// Whether an inspector says what each edit under the change's own rule does.
pub fn are_described(change: &Change) -> bool {
    let mut own = change.edits.iter().filter(|edit| edit.rule == change.rule).peekable();
    own.peek().is_some() && own.all(|edit| inspector(edit).is_some())
}

fn inspector(edit: &Edit) -> Option<Inspector> {
    let is_file = edit.new.is_some_and(|new| new.kind == Kind::File);
    Inspector::of(&edit.rule).filter(|it| is_file && it.reads(&edit.path))
}

/// Why the file's inspector, if it has one, does not find the edit inert.
fn of_edit(edit: &Edit, old: Option<&[u8]>, new: Option<&[u8]>) -> Vec<String> {
    let Some(inspector) = inspector(edit) else { return Vec::new() };
    let size = edit.old.iter().chain(&edit.new).map(|it| it.size).max().unwrap_or_default();
    match new.filter(|_| old.is_some() || edit.old.is_none()) {
        Some(new) => inspector.reasons(&edit.path, old, new),
        None => Vec::from_iter(inspector.too_large(&edit.path, size)),
    }
}

/// Above the lines of a diff.
pub fn reasons(out: &mut Out, edit: &Edit, old: Option<&[u8]>, new: Option<&[u8]>, all: bool) {
    for reason in first(of_edit(edit, old, new), if all { usize::MAX } else { IN_DIFF }) {
        out.line(Line::styled(Style::Yellow, format_args!("why: {reason}")));
    }
}

/// Below a row of the queue.
pub fn brief(change: &Change, effects: Vec<Effect>) -> Vec<String> {
    let lead = super::words::lead(change);
    let text = |Effect { path, text }| match path == *lead {
        true => text,
        false => format!("{path} {text}"),
    };
    first(effects.into_iter().map(text).collect(), IN_STATUS)
}

fn first(mut texts: Vec<String>, limit: usize) -> Vec<String> {
    if let more @ 2.. = texts.len().saturating_sub(limit) {
        texts.truncate(limit);
        texts.push(format!("and {more} more"));
    }
    texts
}
