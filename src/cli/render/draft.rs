//! Drafts: their rows in a list, and the lines around a draft's diff.

use serde::Serialize;

use super::{commits, count};
use crate::cli::output::{Line, Out, Style, width};
use crate::error::Error;
use crate::fs::jobs::draft::Offer;
use crate::git::describe_ref;
use crate::holding::{Change, Edit};
use crate::project::{Draft, Standing};

/// What is known of a draft without opening it.
#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    pub number: u64,
    pub state: Standing,
    pub began: String,
    pub ended: Option<String>,
    /// A jail is at work in it.
    pub running: bool,
}

impl Listed {
    pub fn of(draft: &Draft) -> Self {
        Self {
            name: draft.name().into(),
            number: draft.number(),
            state: draft.standing(),
            began: format!("{:.0}", draft.began()),
            ended: draft.ended().map(|time| format!("{time:.0}")),
            running: crate::daemon::socket::connect(draft.project()).is_some(),
        }
    }
}

/// As in "3 files and 1 commit".
pub fn amount(offer: &Offer) -> String {
    let files = files(offer.edits().filter(|edit| edit.commit.is_none()));
    let commits = offer.commits.as_ref().filter(|commits| commits.count > 0 || files == 0);
    match commits.map(|commits| count(commits.count, "commit")) {
        Some(commits) if files == 0 => commits,
        Some(commits) => format!("{} and {commits}", count(files, "file")),
        None if offer.is_empty() => "no changes".into(),
        None => count(files, "file"),
    }
}

/// A directory counts only where no file does.
fn files<'a>(edits: impl Iterator<Item = &'a Edit>) -> usize {
    let (dirs, files): (Vec<_>, Vec<_>) =
        edits.partition(|edit| edit.old.iter().chain(&edit.new).all(|version| version.is_dir()));
    if files.is_empty() { dirs.len() } else { files.len() }
}

/// The command that lands exactly this offer.
pub fn command(name: &str, offer: &Offer, branch: Option<&str>) -> String {
    let branch = branch.map(|branch| format!(" --branch={branch}")).unwrap_or_default();
    format!("holdfs draft land {name} {}{branch}", offer.id)
}

pub fn heading(out: &mut Out, name: &str, offer: &Offer) {
    let title = Line::default().column(Style::Bold, format_args!("draft {name}"), 0);
    out.line(title.column(Style::Yellow, &offer.id, 0).plain(amount(offer)));
    if let Some(new) = &offer.commits {
        out.line(Line::from(format_args!(
            "  your {} moves to {:.10}",
            describe_ref(&new.name),
            new.tip
        )));
        commits::list(out, &Line::default, new, usize::MAX);
    }
    staying(out, offer);
}

pub fn staying(out: &mut Out, offer: &Offer) {
    for what in &offer.staying {
        out.line(Line::styled(Style::Yellow, format_args!("  stays in the draft: {what}")));
    }
}

pub fn section(out: &mut Out, title: &str) {
    out.blank();
    out.line(Line::styled(Style::Bold, format_args!("== {title}")));
}

pub fn next_step(out: &mut Out, name: &str, offer: &Offer, branch: Option<&str>) {
    if let Some(error) = &offer.obstacle {
        obstacle(out, error);
    } else if !offer.is_empty() {
        out.blank();
        out.hint(format_args!("`{}` lands exactly this", command(name, offer, branch)));
    }
}

pub fn obstacle(out: &mut Out, Error { message, hint }: &Error) {
    out.blank();
    out.line(Line::styled(Style::Red, message));
    hint.iter().for_each(|hint| out.hint(hint));
}

pub fn row(draft: &Listed, column: usize, offer: Option<&Offer>) -> Line {
    let state = if draft.running { "running" } else { draft.state.name() };
    let line = Line::default()
        .column(Style::Bold, &draft.name, column)
        .column(Style::Plain, state, "running".len())
        .column(
            Style::Dim,
            format_args!("since {}", draft.ended.as_ref().unwrap_or(&draft.began)),
            0,
        );
    if draft.ended.is_some() {
        return line.plain(format_args!("number {}", draft.number));
    }
    let Some(offer) = offer else { return line };
    let mut line = line.plain(amount(offer));
    if let gated @ 1.. = files(offer.gated.iter().flat_map(|change| &change.edits)) {
        line = line.and(Style::Yellow, format_args!("; {} could run", count(gated, "file")));
    }
    if let Some(obstacle) = &offer.obstacle {
        line = line.and(Style::Red, format_args!("; {}", obstacle.message));
    }
    line
}

/// For `status`.
pub fn list(out: &mut Out, drafts: &[Listed]) {
    let Some(first) = drafts.first() else { return };
    out.blank();
    let title =
        format!("{}, apart from your project until you land one", count(drafts.len(), "draft"));
    out.line(Line::styled(Style::Bold, title));
    let column = drafts.iter().map(|draft| width(&draft.name)).max().unwrap_or_default();
    drafts.iter().for_each(|draft| out.line(row(draft, column, None)));
    out.hint(format_args!("`holdfs draft list` counts what each has changed, and `holdfs draft diff {}` shows the first", first.name));
}

/// In place of the queue, in a draft's own `status` and at the end of its runs. It has no count,
/// because what the draft holds includes what a sync has brought from the project.
pub fn in_draft(out: &mut Out, name: &str, held: &[Change]) {
    if held.is_empty() {
        return out.line(Line::from(format_args!("the draft {name} has no changes")));
    }
    out.line(Line::from(format_args!(
        "the changes of the draft {name} are not in your project yet"
    )));
    out.hint(format_args!(
        "`holdfs draft diff {name}` shows them, and `holdfs draft land {name}` lands them"
    ));
}
