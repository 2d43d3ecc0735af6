//! `holdfs savepoint`

use crate::cli::output::with_draft;
use crate::cli::output::{Line, Out};
use crate::cli::{Exit, progress};
use crate::daemon::Request;
use crate::daemon::ask::{Question, ask};
use crate::error::Result;
use crate::journal::Savepoint;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// What to call it, besides its number
    name: Option<String>,
}

pub fn run(project: &Project, Args { name }: Args, out: &mut Out) -> Result<Exit> {
    name.as_deref().into_iter().try_for_each(Savepoint::check_name)?;
    let number: u64 = progress::call(project, &Request::Savepoint(name))?;
    out.line(Line::from(with_draft(format_args!(
        "made savepoint {number}; `holdfs undo --to {number}` comes back to it"
    ))));
    Ok(Exit::Done)
}

pub fn run_in_jail(Args { name }: Args, out: &mut Out) -> Result<Exit> {
    name.as_deref().into_iter().try_for_each(Savepoint::check_name)?;
    let number: u64 = ask(&Question::Savepoint(name))?;
    out.line(Line::from(with_draft(format_args!(
        "made savepoint {number}; outside the jail, `holdfs undo --to {number}` comes back to it"
    ))));
    Ok(Exit::Done)
}
