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
    if conflicts.is_empty() {
        return Ok(Exit::Done);
    }
    let ids = conflicts.iter().map(|change| change.id.clone()).collect();
    let mut resolved = 0;
    for result in progress::call::<Vec<Result<Change>>>(project, &Request::Rebase(ids))? {
        match result {
            Ok(change) => {
                let label = change.label();
                out.line(Line::from(format_args!("resolved {label}; nothing has landed")));
                resolved += 1;
            }
            Err(error) => output::error(&error),
        }
    }
    if resolved > 0 {
        out.hint("`holdfs diff` shows which of the host's lines an approval would now replace");
    }
    Ok(Exit::refused_if(resolved < conflicts.len()))
}
