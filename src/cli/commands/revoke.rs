//! `holdfs revoke`

use crate::cli::output::{self, Line, Out, Style};
use crate::cli::targets::Targets;
use crate::cli::{Exit, progress};
use crate::daemon::{Request, Revoked, Target};
use crate::error::{Error, Result};
use crate::mounts;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Only this run, by its number in `status` [default: every jail and agent view]
    #[arg(long, value_name = "N")]
    run: Option<u64>,
}

/// It succeeds only if the jails had each target, and now have none of it.
pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let mut targets = args.targets.resolve(project)?;
    for target in &mut targets {
        if let Target::Read(path) = target {
            *path = mounts::resolve(&mounts::views()?, path)?;
        }
    }
    let request = Request::Revoke(args.run, targets.clone());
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
        if ended.is_empty() && remaining.is_empty() {
            let error = Error::new(format_args!("no grant matches {target}"));
            output::error(&error.hint("`holdfs status` lists the grants"));
        }
        failed |= ended.is_empty() || !remaining.is_empty();
    }
    Ok(Exit::refused_if(failed))
}
