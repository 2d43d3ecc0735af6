//! `holdfs revoke`

use crate::cli::output::{self, Line, Out, Style};
use crate::cli::run_name::RunName;
use crate::cli::targets::Targets;
use crate::cli::{Exit, progress};
use crate::daemon::{Request, Revoked, Target};
use crate::error::{Error, Result};
use crate::profile::{Edit, Item, Kept, Profiles};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Only this run, by its number in `status`, or `last` [default: every jail and agent view]
    #[arg(long, value_name = "N")]
    run: Option<RunName>,
    /// Also remove it from what `grant --save` has kept; no jail need be running
    #[arg(long)]
    save: bool,
}

/// It succeeds only if the jails had each target, and now have none of it.
pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let run = RunName::number_of(args.run, project)?;
    let named = args.targets.resolve(project)?.without_symlinks()?;
    if !args.save {
        let targets = named.targets()?;
        let is_revoked = revoke(project, run, &targets, Missing::Fails, out)?;
        return Ok(Exit::refused_if(!is_revoked));
    }
    let in_use = named.targets_in_use(project)?;
    let is_revoked = in_use.is_empty() || revoke(project, run, &in_use, Missing::IsFine, out)?;
    let is_unsaved = unsave(project, named.items(), out)?;
    Ok(Exit::refused_if(!(is_unsaved && is_revoked)))
}

/// What follows if no jail has a target.
#[derive(PartialEq)]
enum Missing {
    Fails,
    IsFine,
}

/// Returns whether each item was saved.
fn unsave(project: &Project, items: Vec<Item>, out: &mut Out) -> Result<bool> {
    let saved = Kept::of(project).saved()?.entries;
    let (found, missing): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| saved.iter().any(|entry| entry.item == *item));
    if !found.is_empty() {
        progress::call::<()>(project, &Request::Profile(Edit::Unsave(found.clone())))?;
    }
    for item in &found {
        let what = format_args!("{item} from the saved grants");
        out.line(Line::styled(Style::Green, "removed ").plain(what));
    }
    out.flush();
    for item in &missing {
        let error = Error::new(format_args!("{item} is not among the saved grants"));
        output::error(&error.hint("`holdfs status` lists them, and what other profiles grant"));
    }
    for (source, entry) in Profiles::read(project)?.entries() {
        if found.contains(&entry.item) {
            let warning = format_args!("later runs still get {} from {source}", entry.item);
            output::warning(&Error::new(warning).hint(format_args!("it is at {}", entry.place)));
        }
    }
    Ok(missing.is_empty())
}

/// Returns whether it succeeded.
fn revoke(
    project: &Project,
    run: Option<u64>,
    targets: &[Target],
    missing: Missing,
    out: &mut Out,
) -> Result<bool> {
    let request = Request::Revoke(run, targets.into());
    let mut failed = false;
    for (target, Revoked { ended, remaining }) in
        targets.iter().zip(progress::call::<Vec<_>>(project, &request)?)
    {
        for (number, grant) in &ended {
            let what = format_args!("{grant} from run {number}");
            out.line(Line::styled(Style::Green, "revoked ").plain(what));
        }
        out.flush();
        for (number, grant) in &remaining {
            let error = format_args!("{target} is still allowed: run {number} has {grant}");
            output::error(&Error::new(error).hint("revoke that, and grant what it should keep"));
        }
        let is_missing = ended.is_empty() && missing == Missing::Fails;
        if is_missing && remaining.is_empty() {
            let error = Error::new(format_args!("no grant matches {target}"));
            output::error(&error.hint("`holdfs status` lists the grants"));
        }
        failed |= is_missing || !remaining.is_empty();
    }
    Ok(!failed)
}
