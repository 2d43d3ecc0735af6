//! What a run changed: as lines, or as a row for each file.

use std::collections::BTreeMap;

use super::change::Detail;
use super::lines;
use super::record::{command, second};
use super::words::{count, size};
use crate::bytes::encode;
use crate::cli::output::{Line, Out, Style, width};
use crate::evidence::Recount;
use crate::git::{Moved, describe_ref};
use crate::path::RelPath;
use crate::text::diff::{self, is_binary};
use crate::version::Hash;
use crate::work::{Counts, Fate, File, FileEdit, Standing, State, Step};

/// How many characters of a command the title has, and how many refs it names.
const COMMAND: usize = 70;
const REFS: usize = 5;
/// A longer name pushes the rest of its own row along, and no other row.
const NAME_COLUMN: usize = 50;

/// Gives the content with a hash, or `None` if that is over a limit. An error completes "left out,
/// because".
pub type Content<'a> = dyn Fn(Hash, u64) -> Result<Option<Vec<u8>>, String> + 'a;

pub fn title(out: &mut Out, recount: &Recount) {
    let (work, first) = (recount.work(), recount.first_record());
    out.line(Line::styled(
        Style::Bold,
        format_args!("run {} {}", work.number, Counts::of(&work.files)),
    ));
    let mut field = |name: &str, text: String| {
        out.line(Line::from("  ").column(Style::Dim, name, "command".len()).plain(text));
    };
    match (&first.event.command, first.event.view, &first.event.draft) {
        (Some(words), ..) => field("command", command(words, COMMAND)),
        (None, Some(view), _) => field("mount", format!("the {} view", view.name())),
        (None, None, Some(draft)) => field("landing", format!("the draft {draft}")),
        (None, None, None) => {}
    }
    let unfinished = if recount.has_ended() { "" } else { ", and has not ended" };
    field("began", format!("{}{unfinished}", second(&first.time)));
    let is_move = |(path, detail): &(&RelPath, &String)| Moved::parse(path, detail).is_some();
    let moves = work.refs.iter().filter_map(|event| event.path.as_ref().zip(event.detail.as_ref()));
    let updated = moves.filter(is_move).map(|(path, _)| (ref_name(path), "was updated".to_owned()));
    let mut refs = BTreeMap::from_iter(updated);
    for change in work.changes.list.iter().filter(|change| matches!(change.fate, Fate::Held { .. }))
    {
        for (path, _) in &change.refs {
            refs.insert(ref_name(path), format!("waits for the approval of {}", change.id));
        }
    }
    refs.iter().take(REFS).for_each(|(name, what)| field("git", format!("{name} {what}")));
    if let more @ 1.. = refs.len().saturating_sub(REFS) {
        field("git", format!("and {}", count(more, "more ref")));
    }
}

/// `path` is from the project's root.
fn ref_name(path: &RelPath) -> String {
    let depth = path.names().position(|name| name == b"refs");
    let git_dir = depth.map_or_else(|| path.parent(), |depth| path.prefix(depth));
    describe_ref(&path.strip_prefix(&git_dir).unwrap_or_default())
}

fn style(step: &Step) -> Style {
    match step.standings().last().unwrap_or(step.standing) {
        Standing::Landed | Standing::Approved => Style::Green,
        Standing::Rejected | Standing::Undone => Style::Red,
        Standing::Drafted => Style::Plain,
        Standing::Held | Standing::Rewritten | Standing::Gone => Style::Yellow,
    }
}

/// Each step of each file, with its lines.
pub fn files(out: &mut Out, files: &[&File], detail: Detail, content: &Content) {
    for step @ Step { edit, standing, change, .. } in files.iter().flat_map(|file| &file.steps) {
        if out.is_closed() {
            break;
        }
        out.blank();
        let mark = match (standing, change) {
            (Standing::Held, Some(id)) => format!("held in change {id}"),
            _ => Vec::from_iter(step.standings().map(Standing::name)).join(", then "),
        };
        out.line(
            Line::default()
                .column(Style::Bold, format_args!("{} {}", edit.action().name(), edit.name()), 0)
                .and(style(step), format_args!("({mark})")),
        );
        let remarks = [
            mode(edit),
            edit.is_mixed.then(|| {
                "somebody else also wrote it during the run, so some lines may be theirs".into()
            }),
            edit.builds_on_held
                .then(|| "compared with the version that an earlier run left held".into()),
        ];
        remarks
            .into_iter()
            .flatten()
            .for_each(|remark| out.line(Line::styled(Style::Yellow, remark)));
        edit_lines(out, edit, detail, content);
    }
}

fn mode(edit: &FileEdit) -> Option<String> {
    Some(match edit.notable_mode()? {
        (Some(old), new) => format!("mode {old:04o} -> {new:04o}"),
        (None, new) => format!("mode {new:04o}"),
    })
}

/// One side of an edit.
enum Side {
    Text(Vec<u8>),
    /// Says what it is, in a word or two and in full.
    Other(&'static str, String),
}

fn side(state: State, detail: Detail, content: &Content) -> Side {
    let Some(hash) = state.hash() else {
        return match state {
            State::Absent => Side::Text(Vec::new()),
            _ => Side::Other("not recorded", "not recorded".into()),
        };
    };
    match content(hash, detail.limit()) {
        Err(why) => Side::Other("left out", format!("left out, because {why}")),
        Ok(None) if detail.full => Side::Other("large", "too large to show".into()),
        Ok(None) => Side::Other("large", "too large to show (--full shows up to 64 MiB)".into()),
        Ok(Some(target)) if matches!(state, State::Link(_)) => {
            Side::Other("symlink", format!("link to {}", encode(&target)))
        }
        Ok(Some(bytes)) if is_binary(&bytes) && !detail.text => {
            Side::Other("binary", format!("binary, {} (--text shows it)", size(bytes.len() as u64)))
        }
        Ok(Some(text)) => Side::Text(text),
    }
}

fn edit_lines(out: &mut Out, edit: &FileEdit, detail: Detail, content: &Content) {
    if edit.has_same_content() {
        return;
    }
    let [old, new] = [("old", Style::Red, edit.old), ("new", Style::Green, edit.new)].map(
        |(name, style, state)| match side(state, detail, content) {
            Side::Text(text) => Some(text),
            Side::Other(_, description) => {
                out.line(Line::styled(style, format_args!("{name}: {description}")));
                None
            }
        },
    );
    match new {
        Some(new) => lines::diff(out, &old.unwrap_or_default(), &new),
        None if matches!(edit.new, State::Link(_)) => {
            lines::diff(out, &old.unwrap_or_default(), b"")
        }
        // Against content that is not shown, the old lines would all seem to go.
        None => {}
    }
}

/// A row for each file, and the sum of their lines.
pub fn stat(out: &mut Out, files: &[&File], detail: Detail, content: &Content) {
    let names = Vec::from_iter(files.iter().map(|file| file.net.name()));
    let column =
        names.iter().map(width).filter(|&width| width <= NAME_COLUMN).max().unwrap_or_default();
    let (mut all_added, mut all_removed) = (0, 0);
    for (file, name) in files.iter().zip(&names) {
        let (edit, last) = (&file.net, &file.steps[file.steps.len() - 1]);
        let read = |state| side(state, detail, content);
        let amount = match (!edit.has_same_content()).then(|| (read(edit.old), read(edit.new))) {
            None => mode(edit).unwrap_or_default(),
            Some((Side::Text(old), Side::Text(new))) => {
                let (added, removed) = diff::count_lines(&old, &new);
                (all_added, all_removed) = (all_added + added, all_removed + removed);
                format!("+{added} -{removed}")
            }
            Some((_, Side::Other(word, _)) | (Side::Other(word, _), _)) => word.into(),
        };
        out.line(
            Line::from("  ")
                .column(Style::Plain, file.action().name(), "changed".len())
                .column(Style::Bold, name, column)
                .column(Style::Plain, amount, "+000 -000".len())
                .and(style(last), file.standing()),
        );
    }
    let (files, added) = (count(files.len(), "file"), count(all_added, "line"));
    out.line(Line::from(format_args!("{files}, {added} added, {all_removed} removed")));
}
