//! `holdfs gc`

use jiff::{SignedDuration, Timestamp};

use crate::cli::amounts;
use crate::cli::output::{self, Line, Out};
use crate::cli::render::{self, count, size};
use crate::cli::{Exit, progress};
use crate::daemon::Request;
use crate::error::{Error, Result};
use crate::forward::Backlog;
use crate::fs::jobs::{Need, Sweep, Swept, SweptJournal};
use crate::project::Project;

const DEFAULT_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(clap::Args)]
pub struct Args {
    /// Drop the content and records that were last used longer ago than this, such as 12h or 7d [default: 30d]
    #[arg(long, value_name = "TIME", value_parser = age)]
    older_than: Option<SignedDuration>,
    /// Drop the oldest content and records until at most this much is left besides the newest 4 MiB of the journal, such as 500M or 2G
    #[arg(long, value_name = "SIZE", value_parser = amounts::bytes)]
    max_size: Option<u64>,
    /// Set how large the content and the journal may grow together; by itself this drops nothing
    #[arg(long, value_name = "SIZE", value_parser = amounts::bytes)]
    limit: Option<u64>,
    /// Only say what would be dropped
    #[arg(short = 'n', long)]
    dry_run: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let Args { older_than, max_size, limit, dry_run } = args;
    let age = older_than.or((max_size.is_none() && limit.is_none()).then_some(DEFAULT_AGE));
    let before = age.and_then(|age| Timestamp::now().checked_sub(age).ok());
    // If the settings cannot be read, they may still name a receiver that has had nothing.
    let unsent = Backlog::of(project).map_or(Some(1), |backlog| Some(backlog?.next));
    let sweep = Sweep { before, max_size, limit, dry_run, unsent };
    let Swept { dropped, freed, left, needed, holding, limit, savepoints, journal } =
        progress::call(project, &Request::Gc(sweep))?;
    let verb = if dry_run { "would drop" } else { "dropped" };
    out.line(Line::from(format_args!("{verb} {} ({})", count(dropped, "file"), size(freed))));
    if savepoints > 0 {
        out.line(Line::from(format_args!("{verb} {}", count(savepoints, "savepoint"))));
    }
    show_journal(out, project, &journal, verb);
    let is_explained = journal.kept_for.is_some() || journal.failure.is_some();
    if max_size.is_some_and(|most| journal.left > most) && !is_explained {
        out.line(Line::from(
            "the newest 4 MiB of the journal and its signatures always stay, on top of --max-size",
        ));
    }
    if let Some(time) = before.filter(|_| project.draft.is_none()) {
        let verb = if dry_run { "would remove" } else { "removed" };
        for name in super::draft::sweep(project, time, dry_run)? {
            out.line(Line::from(format_args!("{verb} the draft {name}, which had ended")));
        }
    }
    for (bytes, what) in [
        (left, format!("old content, of which the queue needs {}", size(needed))),
        (holding, "held and private files".into()),
        (journal.left, "the journal".into()),
        (limit, "the limit for all three".into()),
    ] {
        out.line(Line::from(format_args!("{:>12}  {what}", size(bytes))));
    }
    out.flush();
    if let Some(Error { message, hint }) = journal.failure {
        output::warning(&Error {
            message: format!("the journal keeps its old records: {message}"),
            hint,
        });
    }
    if left + holding + journal.left >= limit {
        output::warning(&render::state_full(limit));
    }
    Ok(Exit::Done)
}

fn show_journal(out: &mut Out, project: &Project, journal: &SweptJournal, verb: &str) {
    if let Some(last) = journal.through {
        let freed = size(journal.freed);
        out.line(Line::from(format_args!("{verb} the journal up to record {last} ({freed})")));
    }
    if let Some((first, need)) = journal.kept_for {
        let why = match need {
            Need::MountedView => "a view has been mounted since then; unmount it to drop more",
            Need::HeldChange if project.draft.is_some() => {
                "the draft has changes from since then; land or drop it"
            }
            Need::HeldChange => "a change from since then waits for you to approve or reject it",
            Need::Savepoint => "that is a savepoint of yours, which only --older-than drops",
            Need::Forwarding => "`holdfs forward` has yet to send it",
        };
        out.line(Line::from(format_args!("the journal stays from record {first} on: {why}")));
    }
}

fn age(text: &str) -> Result<SignedDuration, &'static str> {
    amounts::duration(text)
        .filter(|age| !age.is_negative())
        .ok_or("give a time with its unit, such as 0s, 12h or 7d")
}
