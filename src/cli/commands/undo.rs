//! `holdfs undo`

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::cli::output::with_draft;
use crate::cli::output::{self, Line, Out};
use crate::cli::paths::Paths;
use crate::cli::render::{self, count};
use crate::cli::run_name::RunName;
use crate::cli::{Exit, decide, progress};
use crate::daemon::{self, Request};
use crate::error::{Error, Result};
use crate::fs::jobs::undo::{Fate, Subject, Undo, Wish};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// Only these paths and what is beneath them
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The run or earlier undo with this number, or `last` [default: the last run that changed anything]
    #[arg(long, value_name = "RUN")]
    run: Option<RunName>,
    /// Go back, or forward again, to the savepoint with this name or number
    #[arg(long, value_name = "SAVEPOINT", conflicts_with_all = ["run", "rejected"])]
    to: Option<String>,
    /// Put the last rejected change, or the last with a PATH, back into the queue
    #[arg(long, conflicts_with = "run")]
    rejected: bool,
    /// Only show what would be done
    #[arg(short = 'n', long, conflicts_with = "yes")]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    if project.draft.is_some() && args.to.is_none() && args.run.is_none() && !args.rejected {
        return Err(Error::new("a draft goes back only to a savepoint").hint(
            "`holdfs log --savepoints` lists them, and `holdfs undo --to SAVEPOINT` goes to one",
        ));
    }
    let typed = Paths::new(project)?;
    let paths = args.paths.iter().map(|path| typed.relative(path)).collect::<Result<_>>()?;
    let run = RunName::number_of(args.run, project)?;
    let mut wish = Wish { run, rejected: args.rejected, paths, agreed: None };
    let ask = |doing: &str, savepoint: Option<String>, wish: &Wish| {
        let request = match savepoint {
            Some(savepoint) => Request::UndoTo(savepoint, wish.clone()),
            None => Request::Undo(wish.clone()),
        };
        progress::during(doing, || daemon::call::<Undo>(project, &request))
    };
    let shown = ask("comparing the journal with the files", args.to, &wish)?;
    render::undo(out, &shown);
    out.flush();
    let with =
        |fate| shown.steps.iter().filter(move |step| step.fate == fate).map(|step| &step.path);
    let requeued = shown.queue_steps_to_take().map(|step| &step.path);
    let (landing, held) =
        (BTreeSet::from_iter(with(Fate::Lands).chain(requeued)).len(), with(Fate::Held).count());
    let host_refs = shown.refs_to_restore().map(|one| (&one.dir, &one.name));
    let view_refs = shown.view_refs_to_move().map(|one| (&one.dir, &one.name));
    let (refs, skips) = (BTreeSet::from_iter(host_refs.chain(view_refs)).len(), shown.skips_any());
    if landing + held + refs == 0 {
        output::note(if skips { "nothing else to undo" } else { "nothing to undo" });
    }
    if landing + held + refs == 0 || args.dry_run {
        return Ok(Exit::refused_if(skips));
    }
    let all = amount(landing + held, refs);
    if !args.yes {
        let verb = if args.rejected { "bring back" } else { "undo" };
        decide::agree(&format!("{verb} {all}"), "add --yes", out)?;
    }
    // A name, or "the last", may mean another one by now.
    let mut savepoint = None;
    match &shown.subject {
        Subject::Run { number, jail, .. } => {
            wish.run = Some(jail.as_ref().map_or(*number, |(start, _)| *start))
        }
        Subject::Savepoint(shown) => savepoint = Some(shown.number.to_string()),
        Subject::Rejected { .. } => {}
    }
    wish.agreed = Some(shown.digest());
    let done = ask(&format!("restoring {all}"), savepoint, &wish)?;
    if let Some(number) = done.number.filter(|_| landing + refs > 0) {
        let undone = amount(landing, refs);
        out.line(Line::from(with_draft(format_args!(
            "undid {undone}; `holdfs undo --run {number}` takes that back"
        ))));
    }
    if held > 0 {
        let next = done.queued.map_or(String::new(), |id| {
            format!("; see `holdfs diff {id}`, then `holdfs approve {id}`")
        });
        out.line(Line::from(format_args!("held {}{next}", count(held, "path"))));
    }
    Ok(Exit::refused_if(skips))
}

fn amount(paths: usize, refs: usize) -> String {
    match (paths, refs) {
        (_, 0) => count(paths, "path"),
        (0, _) => count(refs, "ref"),
        _ => format!("{} and {}", count(paths, "path"), count(refs, "ref")),
    }
}
