//! `holdfs approve`

use crate::cli::Exit;
use crate::cli::decide::{self, Args};
use crate::cli::output::{self, Out};
use crate::daemon::Request;
use crate::error::{Error, Result};
use crate::project::Project;

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let chosen = args.select(project)?.held_only()?;
    let wanted = chosen.len();
    let (changes, undecided): (Vec<_>, Vec<_>) =
        chosen.into_iter().partition(|one| one.by_id || one.change.alternatives.is_empty());
    for change in undecided.iter().map(|one| &one.change) {
        let (id, label, others) = (&change.id, change.label(), change.alternatives.join(" "));
        let skipped = Error::new(format_args!("skipped {id}: the other view also changed {label}"));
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
    args.confirm(project, "approve", &changes, Vec::new(), out)?;
    let landed = decide::send(project, Request::Approve, "approved", &changes, out)?;
    Ok(Exit::refused_if(landed < wanted))
}
