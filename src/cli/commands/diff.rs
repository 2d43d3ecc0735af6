//! `holdfs diff`

use std::ffi::OsString;

use crate::cli::output::{self, Out};
use crate::cli::render::Detail;
use crate::cli::select::{Fallback, Selection};
use crate::cli::{Exit, show};
use crate::error::Result;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// A change's id or a unique start of one, or a file or directory [default: every change]
    #[arg(value_name = "ID|PATH")]
    targets: Vec<OsString>,
    #[command(flatten)]
    detail: Detail,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let selection = match args.targets.is_empty() {
        true => Selection::all(project)?,
        false => Selection::of(project, &args.targets, Fallback::ToPath)?,
    };
    let changes = selection.held_only()?;
    if changes.is_empty() {
        output::note("nothing is held");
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
