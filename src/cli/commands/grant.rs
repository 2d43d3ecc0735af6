//! `holdfs grant`

use jiff::{SignedDuration, Timestamp};

use crate::cli::output::{self, Line, Out, Style};
use crate::cli::targets::Targets;
use crate::cli::{Exit, amounts, progress, render};
use crate::daemon::{Grant, Request};
use crate::error::{Error, Result};
use crate::project::Project;

const LONGEST: SignedDuration = SignedDuration::from_hours(365 * 24);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Expire after this long, such as 90s, 30m or 1h30m [default: when the run ends]
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    duration: Option<SignedDuration>,
    /// Only this run, by its number in `status` [default: every jail and agent view]
    #[arg(long, value_name = "N")]
    run: Option<u64>,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let until = args.duration.map(|duration| Timestamp::now() + duration);
    let targets = args.targets.resolve(project)?;
    let loopback = targets.iter().find_map(|target| target.host()?.loopback());
    let grants: Vec<_> = targets.into_iter().map(|target| Grant { target, until }).collect();
    let made: Vec<(u64, Grant)> = progress::call(project, &Request::Grant(args.run, grants))?;
    for (number, Grant { target, until }) in made {
        let what = format_args!("{target} to run {number}{}", render::expiry(until));
        out.line(Line::styled(Style::Green, "granted ").plain(what));
    }
    if let Some(name) = loopback {
        out.flush();
        let warning = format_args!("clients in the jail skip the proxy while NO_PROXY has {name}");
        output::warning(&Error::new(warning).hint(
            "unset NO_PROXY and no_proxy there, or grant the address from the start with `run --net`",
        ));
    }
    Ok(Exit::Done)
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
