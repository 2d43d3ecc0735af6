//! `holdfs grant`

use jiff::{SignedDuration, Timestamp};

use crate::cli::output::{Line, Out, Style};
use crate::cli::run_name::RunName;
use crate::cli::services::Lookup;
use crate::cli::targets::Targets;
use crate::cli::{Exit, amounts, progress, render};
use crate::daemon::{Grant, Request, Target};
use crate::error::Result;
use crate::profile::Edit;
use crate::project::Project;
use crate::user_environment::UserEnvironment;

const LONGEST: SignedDuration = SignedDuration::from_hours(365 * 24);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Expire after this long, such as 90s, 30m or 1h30m [default: when the run ends]
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    duration: Option<SignedDuration>,
    /// Only this run, by its number in `status`, or `last` [default: every jail and agent view]
    #[arg(long, value_name = "N")]
    run: Option<RunName>,
    /// Also keep the grant for every later run in this project; no jail need be running
    #[arg(long, conflicts_with = "duration")]
    save: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let run = RunName::number_of(args.run, project)?;
    let until = args.duration.map(|duration| Timestamp::now() + duration);
    let named = args.targets.resolve(project)?;
    let items = args.save.then(|| named.items_to_save(project)).transpose()?;
    let Some(items) = items else {
        return grant(project, run, named.targets()?, until, out).map(|()| Exit::Done);
    };
    grant(project, run, named.targets_in_use(project)?, None, out)?;
    progress::call::<()>(project, &Request::Profile(Edit::Save(items.clone())))?;
    for item in items {
        out.line(Line::styled(Style::Green, "saved ").plain(format_args!("{item} for later runs")));
    }
    Ok(Exit::Done)
}

fn grant(
    project: &Project,
    run: Option<u64>,
    targets: Vec<Target>,
    until: Option<Timestamp>,
    out: &mut Out,
) -> Result<()> {
    let targets = complete(project, targets)?;
    let grant = |target| Grant { target, until, from: Grant::BY_COMMAND.into() };
    // An outside path can fail once it is on the record. By then the rest has been reported.
    for together in targets.chunk_by(|_, next| next.read().is_none()) {
        let has_service = together.iter().any(|target| target.service().is_some());
        let environment = has_service.then(UserEnvironment::of_this_process).unwrap_or_default();
        let request =
            Request::Grant(run, together.iter().cloned().map(grant).collect(), environment);
        let made: Vec<(u64, Grant)> = progress::call(project, &request)?;
        for (number, Grant { target, until, .. }) in made {
            let what = format_args!("{target} to run {number}{}", render::expiry(until));
            out.line(Line::styled(Style::Green, "granted ").plain(what));
        }
    }
    Ok(())
}

/// Looks up what the services among the targets leave out.
fn complete(project: &Project, targets: Vec<Target>) -> Result<Vec<Target>> {
    let (lookup, mut all) =
        (Lookup { project, presets: None, own_presets: None, is_saved: false }, Vec::new());
    for target in targets {
        match target.service() {
            Some(asked) => all.extend(lookup.complete(asked)?.into_iter().map(Target::Service)),
            None => all.push(target),
        }
    }
    Ok(all)
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    amounts::duration(text)
        .filter(|duration| duration.is_positive() && *duration <= LONGEST)
        .ok_or("give a time with its unit, such as 90s, 30m, 8h or 2d, of at most 365d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_a_unit_and_lies_ahead() {
        let seconds = |text| duration(text).ok().map(|it| it.as_secs());
        assert_eq!(["90s", "30m", "1h30m", "2d"].map(seconds), [90, 1800, 5400, 172_800].map(Some));
        assert_eq!(["30", "0s", "-5m", "366d", "soon", ""].map(seconds), [None; 6]);
    }
}
