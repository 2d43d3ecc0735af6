//! `holdfs resolve`

use std::ffi::OsString;

use crate::cli::output::{self, Line, Out};
use crate::cli::select::{Fallback, Selection};
use crate::cli::{Exit, progress};
use crate::daemon::Request;
use crate::error::Result;
use crate::holding::Change;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// A change that is in conflict, by its id from `status` or by a path
    #[arg(value_name = "ID|PATH", required = true)]
    targets: Vec<OsString>,
}

pub fn run(project: &Project, Args { targets }: Args, out: &mut Out) -> Result<Exit> {
    let chosen = Selection::of(project, &targets, Fallback::ToPath)?.held_only()?;
    let (conflicts, others): (Vec<_>, Vec<_>) =
        chosen.into_iter().map(|one| one.change).partition(Change::conflict);
    others.iter().for_each(|change| output::note(format_args!("{} is not in conflict", change.id)));
    let ids = conflicts.iter().map(|change| change.id.clone()).collect();
    for result in progress::call::<Vec<Result<Change>>>(project, &Request::Rebase(ids))? {
        let label = result?.label().clone();
        out.line(Line::from(format_args!("resolved {label}; nothing has landed")));
    }
    if !conflicts.is_empty() {
        out.hint("`holdfs diff` shows which of the host's lines an approval would now replace");
    }
    Ok(Exit::Done)
}
