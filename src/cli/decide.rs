//! What `approve` and `reject` share: choosing, showing, asking and reporting.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};

use clap::builder::{OsStringValueParser, TypedValueParser};

use super::output::{self, Line, Out, Style};
use super::progress;
use super::render::{self, Detail, count};
use super::select::{Chosen, Fallback, Selection};
use crate::daemon::{Decision, Request, Status};
use crate::error::{Doing, Error, Result};
use crate::holding::{Change, Outcome, Reason};
use crate::path::RelPath;
use crate::project::Project;
use crate::text::shell_word;

#[derive(clap::Args)]
pub struct Args {
    /// An id from `status`, or its start, decides at once; a path shows its changes and asks
    #[arg(value_name = "ID|PATH", required_unless_present_any = ["all", "only"], value_parser = not_empty())]
    targets: Vec<OsString>,
    /// Decide only this part of a change, and leave the rest held; may be repeated. With an ID, it does not ask
    #[arg(long, value_name = "PATH", conflicts_with = "all", value_parser = not_empty())]
    only: Vec<OsString>,
    /// Every held change; shows them and asks
    #[arg(long, conflicts_with = "targets")]
    all: bool,
    /// Do not show or ask: decide on whatever is held at this moment
    #[arg(short, long)]
    yes: bool,
}

/// An empty shell variable must not come to mean the whole project.
fn not_empty() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new()
        .try_map(|arg| if arg.is_empty() { Err("it is empty") } else { Ok(arg) })
}

impl Args {
    pub fn select(&self, project: &Project, outcome: Outcome) -> Result<Selection> {
        if !self.only.is_empty() {
            return Selection::parts(project, &self.targets, &self.only, outcome);
        }
        let fallback = if self.yes { Fallback::Never } else { Fallback::ToPath };
        if self.all {
            Selection::all(project)
        } else {
            Selection::of(project, &self.targets, fallback)
        }
    }

    /// Returns once the person has agreed to all of it. Changes named by id need no question, and
    /// `more` has a line for each other thing that does.
    pub fn confirm(
        &self,
        project: &Project,
        verb: &str,
        changes: &[Chosen],
        more: Vec<Line>,
        out: &mut Out,
    ) -> Result<()> {
        self.show(project, changes, out)?;
        if self.yes || (changes.iter().all(|chosen| chosen.by_id) && more.is_empty()) {
            return Ok(());
        }
        let what = match (changes.len(), more.len()) {
            (changes, 0) if !self.only.is_empty() => {
                format!("only what is shown of {}", count(changes, "change"))
            }
            (changes, 0) => count(changes, "change"),
            (0, more) => count(more, "private path"),
            (changes, more) => {
                [count(changes, "change"), count(more, "private path")].join(" and ")
            }
        };
        more.into_iter().for_each(|line| out.line(line));
        let by_id = if changes.is_empty() { "" } else { "name the changes by id, or " };
        self.ask(&format!("{verb} {what}"), &format!("{by_id}add --yes"), out)
    }

    /// Shows the changes that were not named by id, unless `--yes` was given.
    pub fn show(&self, project: &Project, changes: &[Chosen], out: &mut Out) -> Result<()> {
        let unseen = changes.iter().filter(|chosen| !chosen.by_id);
        if self.yes {
            unseen.filter_map(larger).for_each(output::note);
            return Ok(());
        }
        for chosen in unseen {
            let edits: Vec<_> = chosen.change.edits.iter().collect();
            super::show::change(out, project, &chosen.change, &edits, Detail::default())?;
            if let Some(larger) = larger(chosen) {
                out.line(Line::styled(Style::Yellow, larger));
            }
            out.blank();
        }
        Ok(())
    }

    /// Returns once the person has agreed to `action`. `hint` is for where there is no terminal.
    pub fn ask(&self, action: &str, hint: &str, out: &mut Out) -> Result<()> {
        out.flush();
        if self.yes { Ok(()) } else { agree(action, hint, out) }
    }
}

/// Asks, whatever the options. `hint` is for where there is no terminal.
pub fn agree(action: &str, hint: &str, out: &mut Out) -> Result<()> {
    if out.is_closed() || !io::stdin().is_terminal() {
        let error = Error::new(format_args!("cannot ask whether to {action}: no terminal"));
        return Err(error.hint(hint));
    }
    Out::stderr().prompt(Line::styled(Style::Bold, format_args!("{action}? [y/N] ")));
    match ask().doing("read the answer")? {
        true => Ok(()),
        false => Err(Error::new("nothing was decided")),
    }
}

pub fn ask() -> io::Result<bool> {
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
}

/// Says so if the paths that were named are only part of their change.
fn larger(chosen: &Chosen) -> Option<String> {
    let (path, change) = (chosen.paths.first()?, &chosen.change);
    (chosen.edits().len() < change.edits.len()).then(|| {
        let (id, label, paths) = (&change.id, change.label(), count(change.edits.len(), "path"));
        format!(
            "{path} is part of a larger change, decided as a whole: {id}, {paths} at {label}; \
             `--only {}` decides just that part",
            shell_word(path.as_bytes())
        )
    })
}

/// Sends exactly the ids that were chosen, so that anything written since is refused, and reports
/// on each. Returns those that were decided.
pub fn send(
    project: &Project,
    request: impl FnOnce(Vec<String>) -> Request,
    done: &str,
    changes: &[Chosen],
    out: &mut Out,
) -> Result<Vec<Change>> {
    let ids = changes.iter().map(|chosen| chosen.change.id.clone()).collect();
    let request = request(ids);
    let results: Vec<Result<Change>> = progress::call(project, &request)?;
    for result in &results {
        match result {
            Ok(change) => out.line(
                Line::from(format_args!("{done} "))
                    .column(Style::Yellow, &change.id, 0)
                    .plain(render::subject(change)),
            ),
            Err(error) => output::error(error),
        }
        out.flush();
    }
    let decided: Vec<_> = results.into_iter().flatten().collect();
    let commits: Vec<_> = decided.iter().flat_map(|it| &it.commits).collect();
    if matches!(request, Request::Approve(_)) && !commits.is_empty() {
        let status: Status = progress::call(project, &Request::Status)?;
        render::approved_commits(out, commits.into_iter(), &status.queue.notes);
    }
    Ok(decided)
}

/// As [`send`], for the parts of changes at or beneath `only`, or with no paths for whole changes.
/// It then names what is still held of those changes, which has new ids.
pub fn send_parts(
    project: &Project,
    request: fn(Decision<Vec<String>>) -> Request,
    done: &str,
    parts: &[Chosen],
    (only, reason): (Vec<RelPath>, Option<Reason>),
    out: &mut Out,
) -> Result<Vec<Change>> {
    let is_whole = only.is_empty();
    let request = |ids| request(Decision::new(ids, only, reason));
    if is_whole {
        return send(project, request, done, parts, out);
    }
    let ids = parts.iter().map(|part| part.change.id.clone()).collect();
    let wholes: Vec<Change> = progress::call(project, &Request::Resolve(ids))?;
    let paths: HashSet<_> = wholes.iter().flat_map(Change::paths).collect();
    let shown: usize = parts.iter().map(|part| part.change.paths().count()).sum();
    let done = if shown < paths.len() { format!("{done} part of") } else { done.into() };
    let decided = send(project, request, &done, parts, out)?;
    let status: Status = progress::call(project, &Request::Status)?;
    for change in &status.queue.held {
        if change.paths().any(|path| paths.contains(path)) {
            let line = Line::from("still held ").column(Style::Yellow, &change.id, 0);
            out.line(line.plain(render::subject(change)));
            for waiting in &change.commits {
                out.line(Line::from("  ").plain(render::waiting_commits(waiting)));
            }
        }
    }
    Ok(decided)
}
