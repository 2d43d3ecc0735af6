//! `holdfs diff`

use std::ffi::OsString;

use crate::cli::output::{self, Out};
use crate::cli::paths::Paths;
use crate::cli::render::Detail;
use crate::cli::run_name::RunName;
use crate::cli::select::{Fallback, Selection};
use crate::cli::work::{self, Form, Wish};
use crate::cli::{Exit, show};
use crate::error::Result;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// A change's id or a unique start of one, or a file or directory [default: every change]
    #[arg(value_name = "ID|PATH")]
    targets: Vec<OsString>,
    /// Show all that this run changed, applied or held: a number from `holdfs log --runs`, or `last`
    #[arg(long, value_name = "RUN")]
    run: Option<RunName>,
    /// List the files, with how many lines each gains and loses
    #[arg(long)]
    stat: bool,
    /// Write a patch that `git apply` takes; it has held edits too, so applying it skips approval
    #[arg(long, conflicts_with_all = ["stat", "text"])]
    patch: bool,
    /// With --run or --patch, show content that nobody has searched for the values passed with --env
    #[arg(long)]
    unsearched: bool,
    #[command(flatten)]
    detail: Detail,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let form = match (args.stat, args.patch) {
        (true, _) => Form::Stat,
        (_, true) => Form::Patch,
        _ => Form::Lines,
    };
    let wish = Wish { form, detail: args.detail, paths: &[], unsearched: args.unsearched };
    if let Some(run) = RunName::number_of(args.run, project)? {
        let typed = Paths::new(project)?;
        let paths = args.targets.iter().map(|path| typed.relative(path.as_ref()));
        let paths = &paths.collect::<Result<Vec<_>>>()?;
        return work::show_run(out, project, run, &Wish { paths, ..wish }).map(|()| Exit::Done);
    }
    let selection = match args.targets.is_empty() {
        true => Selection::all(project)?,
        false => Selection::of(project, &args.targets, Fallback::ToPath)?,
    };
    let changes = selection.held_only()?;
    if changes.is_empty() {
        output::note("nothing is held");
    } else if form != Form::Lines {
        return work::show_queue(out, project, &changes, &wish).map(|()| Exit::Done);
    }
    let mut failed = false;
    for (nth, chosen) in changes.iter().enumerate() {
        if out.is_closed() {
            break;
        }
        if nth > 0 {
            out.blank();
        }
        // One file that the agent is still writing must not hide the changes after it.
        if let Err(error) = show::change(out, project, &chosen.change, &chosen.edits(), args.detail)
        {
            out.flush();
            output::error(&error);
            failed = true;
        }
    }
    Ok(Exit::refused_if(failed))
}
