//! `holdfs approve`

use crate::cli::output::{self, Out};
use crate::cli::{Exit, always, decide};
use crate::daemon::Request;
use crate::error::{Error, Result};
use crate::holding::Outcome;
use crate::project::Project;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    which: decide::Args,
    /// Also save a rule that lets later edits to exactly these files land unasked; shows it and asks
    #[arg(long, conflicts_with = "only")]
    always: bool,
}

pub fn run(project: &Project, Args { which: args, always }: Args, out: &mut Out) -> Result<Exit> {
    let selection = args.select(project, Outcome::Approved)?;
    let (mut only, chosen) = (selection.only.clone(), selection.held_only()?);
    let wanted = chosen.len();
    let (changes, undecided): (Vec<_>, Vec<_>) =
        chosen.into_iter().partition(|one| one.by_id || one.change.alternatives.is_empty());
    for change in undecided.iter().map(|one| &one.change) {
        let (id, label, others) = (&change.id, change.label(), change.alternatives.join(" "));
        let skipped =
            Error::new(format_args!("skipped {id}: another version of {label} is held too"));
        output::error(&skipped.hint(format_args!(
            "compare them with `holdfs diff {id} {others}`, then approve one by its id"
        )));
    }
    if wanted == 0 {
        output::note("nothing is held");
    }
    if changes.is_empty() {
        return Ok(Exit::refused_if(wanted > 0));
    }
    if always {
        return always::approve(project, &args, &changes, wanted, out);
    }
    args.confirm(project, "approve", &changes, Vec::new(), out)?;
    // A path of a change that was skipped is no part of those that are sent.
    only.retain(|top| {
        changes.iter().flat_map(|one| one.change.paths()).any(|path| path.starts_with(top))
    });
    let landed =
        decide::send_parts(project, Request::Approve, "approved", &changes, (only, None), out)?;
    Ok(Exit::refused_if(landed.len() < wanted))
}
