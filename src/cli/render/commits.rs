//! The commits that wait in a change.

use super::words::count;
use crate::cli::output::{Line, Out, Style};
use crate::git::describe_ref;
use crate::holding::{Commits, Note};

/// Which ref waits, and why.
pub fn waiting(commits: &Commits) -> String {
    let Commits { repository, name, carries, lands_as, .. } = commits;
    let mut text = describe_ref(name);
    if repository.as_bytes() != b".git" {
        text += &format!(" of {repository}");
    }
    let more = carries.len().saturating_sub(1);
    let paths = carries
        .iter()
        .take(1)
        .map(ToString::to_string)
        .chain((more > 0).then(|| format!(" and {more} more")));
    let paths: String = paths.collect();
    text += &match commits.count {
        0 => format!(" waits: it would bring in {paths}"),
        n => format!(" waits with {}, for {paths}", count(n, "commit")),
    };
    if let Some(other) = lands_as {
        text += &format!("; the host keeps its own, so it lands as {}", describe_ref(other));
    } else if commits.switches_host {
        text += "; approving switches you to it";
    } else if commits.is_left {
        text += "; approving moves only that branch, since you are working on another";
    }
    text
}

/// One line for each of the `most` newest commits.
pub fn list(out: &mut Out, indent: &dyn Fn() -> Line, commits: &Commits, most: usize) {
    for (id, subject) in commits.newest.iter().take(most) {
        out.line(indent().plain("  ").column(Style::Dim, &id[..10], 0).plain(subject));
    }
    let more = commits.count - commits.newest.len().min(most);
    if more > 0 {
        out.line(indent().and(Style::Dim, format_args!("  and {more} more")));
    }
}

/// What became of approved commits, where that is not simply their own ref.
pub fn approved<'a>(out: &mut Out, all: impl Iterator<Item = &'a Commits>, stuck: &[Note]) {
    for Commits { name, lands_as, is_left, .. } in all {
        if let Some(other) = lands_as {
            let [name, other] = [name, other].map(describe_ref);
            out.hint(format_args!("{name} stays yours; the commits are on {other}, to merge"));
        } else if *is_left {
            out.hint(format_args!(
                "the approved files are on {}, not in your work tree; any other edits of its \
                 commits are still here, and `git stash -u` clears them for a switch or merge",
                describe_ref(name)
            ));
        }
    }
    notes(out, stuck);
}

pub fn notes(out: &mut Out, notes: &[Note]) {
    for Note { repository, text } in notes {
        out.line(Line::styled(Style::Yellow, format_args!("{repository}: {text}")));
    }
}
