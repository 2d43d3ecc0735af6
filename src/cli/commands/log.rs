//! `holdfs log`

use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde_json::Value;

use crate::bytes::show;
use crate::cli::output::{self, Out};
use crate::cli::paths::Paths;
use crate::cli::{Exit, render};
use crate::error::Result;
use crate::journal::{Event, Op, Reader, Record};
use crate::path::RelPath;
use crate::project::Project;

const FOLLOW_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

#[derive(clap::Args)]
pub struct Args {
    /// Only the records of this path and what is beneath it
    path: Option<PathBuf>,
    /// Print one JSON object per record
    #[arg(long)]
    json: bool,
    /// Keep printing records as they are written
    #[arg(short, long)]
    follow: bool,
    /// Also list the files that were read, as --json and a PATH do
    #[arg(long)]
    reads: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let within = args.path.map(|path| Paths::new(project)?.relative(&path)).transpose()?;
    match project.is_known() {
        true => super::settle(project),
        false => output::note(format_args!("{} has no journal yet", show(&project.root))),
    }
    let mut reader = Reader::new(&project.journal_dir());
    let mut damaged = false;
    while !out.is_closed() {
        let malformed = |error| {
            out.flush();
            output::error(&error);
            damaged = true;
        };
        match reader.next_record(malformed)? {
            Some(record) if within.as_ref().is_some_and(|dir| !touches(&record.event, dir)) => {}
            Some(record) if args.json => out.json(&Json::of(&record)),
            Some(record) if record.event.op == Op::Seen && !args.reads && within.is_none() => {}
            Some(record) => out.line(render::record(&record)),
            None if args.follow && wait(out) => {}
            None => break,
        }
    }
    Ok(Exit::refused_if(damaged))
}

fn touches(event: &Event, dir: &RelPath) -> bool {
    event.path.iter().chain(&event.from).chain(&event.links).any(|path| path.starts_with(dir))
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

    #[test]
    fn a_rename_is_in_the_log_of_both_its_ends() {
        let path = |text| RelPath::new(text).unwrap();
        let event = Event { from: Some(path("a/x")), path: Some(path("b/x")), ..Event::default() };
        assert_eq!(
            ["a", "b/x", "b/x2"].map(|dir| touches(&event, &path(dir))),
            [true, true, false]
        );
    }
}
