//! `holdfs log`

use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde_json::Value;

use crate::bytes::show;
use crate::cli::amounts::{self, Period};
use crate::cli::filter::{Filter, OfProcess, OfRun};
use crate::cli::output::{self, Out};
use crate::cli::paths::Paths;
use crate::cli::run_list::RunList;
use crate::cli::run_name::RunName;
use crate::cli::{Exit, progress, render};
use crate::daemon::{Request, Status};
use crate::error::{Error, Result};
use crate::journal::{Event, Op, Reader, Record, Savepoints, check_not_pruned};
use crate::policy::Verdict;
use crate::project::Project;

const FOLLOW_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

#[derive(clap::Args)]
pub struct Args {
    /// Only the records of this path and what is beneath it
    path: Option<PathBuf>,
    /// Only this run, by its number in --runs or `last`, and the decisions on what it held
    #[arg(long, value_name = "RUN")]
    run: Option<RunName>,
    /// Only this process, by its pid or its program's name or path
    #[arg(long, value_name = "NAME|PID", value_parser = NonEmptyStringValueParser::new())]
    process: Option<String>,
    /// Only the records with this verdict; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = verdict())]
    verdict: Vec<Verdict>,
    /// Only from this time on, such as 2h (ago), 09:30 or 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = amounts::period)]
    since: Option<Period>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = amounts::period)]
    until: Option<Period>,
    /// List the runs, with their numbers
    #[arg(long, conflicts_with_all = ["path", "run", "process", "verdict", "follow", "reads"])]
    runs: bool,
    /// List the savepoints, with their numbers and names
    #[arg(long, conflicts_with_all = ["path", "run", "process", "verdict", "follow", "reads", "runs"])]
    savepoints: bool,
    /// Print one JSON object per record, run or savepoint
    #[arg(long)]
    json: bool,
    /// Keep printing records as they are written
    #[arg(short, long)]
    follow: bool,
    /// Also list the files that were read, as --json, --process and a PATH do
    #[arg(long)]
    reads: bool,
}

fn verdict() -> impl TypedValueParser<Value = Verdict> {
    const ALL: [Verdict; 4] = [Verdict::Pass, Verdict::Hold, Verdict::Private, Verdict::Deny];
    let named = |name: String| ALL.into_iter().find(|it| it.name() == name).expect("it is listed");
    PossibleValuesParser::new(ALL.map(Verdict::name)).map(named)
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let Args {
        path,
        run,
        process,
        verdict,
        since,
        until,
        runs,
        savepoints,
        json,
        mut follow,
        reads,
    } = args;
    if since.zip(until).is_some_and(|(since, until)| since.first > until.last) {
        return Err(Error::new("--since is later than --until").hint("swap them"));
    }
    let run = RunName::number_of(run, project)?;
    run.map_or(Ok(()), |number| check_not_pruned(&project.journal_dir(), "run", number))?;
    let reads = reads || path.is_some() || process.is_some();
    let mut filter = Filter {
        within: path.map(|path| Paths::new(project)?.relative(&path)).transpose()?,
        verdicts: verdict,
        since: since.map(|it| it.first),
        until: until.map(|it| it.last),
        process: process.map(OfProcess::new),
        run: run.map(OfRun::new),
    };
    match project.is_known() {
        true => super::settle(project),
        false => output::note(format_args!("{} has no journal yet", show(&project.root))),
    }
    let mut reader = Reader::new(&project.journal_dir());
    let (mut damaged, mut list) = (false, RunList::default());
    let mut saved = Savepoints::default();
    while !out.is_closed() {
        let malformed = |error| {
            out.flush();
            output::error(&error);
            damaged = true;
        };
        match reader.next_record(malformed)? {
            Some(record) if savepoints => saved.note(&record),
            Some(record) if runs => list.note(record),
            Some(record) => filter.select(record).iter().for_each(|record| match record.event.op {
                _ if json => out.json(&Json::of(record)),
                Op::Seen if !reads => {}
                _ => out.line(render::record(record)),
            }),
            None if filter.run.as_ref().is_some_and(|it| !it.is_found()) => {
                return Err(Error::new(format_args!("there is no run {}", run.unwrap_or(0)))
                    .hint("`holdfs log --runs` lists them"));
            }
            // Once --until has passed, what came during the pause is still read.
            None if follow && wait(out) => follow = !filter.is_past(Timestamp::now()),
            None => break,
        }
    }
    // A journal too damaged for the queue to be read still lists its runs.
    let status =
        (runs && project.is_known()).then(|| progress::call::<Status>(project, &Request::Status));
    let queue = status.and_then(Result::ok).map(|status| status.queue.held).unwrap_or_default();
    let all = list.finish(project.tree().ok().as_ref(), &queue);
    let listed = all.iter().filter(|run| filter.has_time(&run.began));
    for (index, run) in listed.enumerate() {
        if index == 0 && !json {
            out.line(render::run_heading());
        }
        if json { out.json(run) } else { out.line(render::listed_run(run)) }
    }
    let saved = Vec::from_iter(saved.iter().filter(|one| filter.has_time(&one.time)));
    if json {
        saved.iter().for_each(|one| out.json(one));
    } else {
        render::savepoints(out, &saved);
    }
    Ok(Exit::refused_if(damaged))
}

/// Pauses, and says whether anyone still reads the output. `poll` reports a pipe that has lost its
/// reader whatever it is asked to watch for.
fn wait(out: &mut Out) -> bool {
    out.flush();
    let stdout = std::io::stdout();
    poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&FOLLOW_INTERVAL)) != Ok(1)
}

/// A record with the fields that scripts may count on, null where the journal leaves them out.
#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(flatten)]
    absent: serde_json::Map<String, Value>,
}

impl<'a> Json<'a> {
    fn of(record: &'a Record) -> Self {
        let Event { path, verdict, blake3, .. } = &record.event;
        let fields = [
            ("path", path.is_none()),
            ("verdict", verdict.is_none()),
            ("blake3", blake3.is_none()),
        ];
        let absent = fields.into_iter().filter(|(_, absent)| *absent);
        Self { record, absent: absent.map(|(name, _)| (name.into(), Value::Null)).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_has_the_promised_fields_even_where_the_record_does_not() {
        let record =
            Record { seq: 1, time: "t".into(), event: Event::default(), hash: blake3::hash(b"") };
        let json = serde_json::to_value(Json::of(&record)).unwrap();
        for field in ["seq", "time", "op", "path", "verdict", "blake3"] {
            assert!(json.get(field).is_some(), "{field} in {json}");
        }
    }
}
