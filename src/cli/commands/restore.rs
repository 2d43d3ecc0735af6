//! `holdfs restore`

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use indexmap::IndexMap;

use crate::bytes::show;
use crate::cli::output::{self, Line, Out, Style};
use crate::cli::paths::Paths;
use crate::cli::render::{second, size};
use crate::cli::{Exit, progress};
use crate::daemon::Request;
use crate::error::{Error, Result};
use crate::journal::{Event, Op, Reader, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::project::Project;
use crate::store::Store;
use crate::text::shell_word;
use crate::version::{Hash, Kind, Shape, Version};

const DIGITS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// The file
    path: PathBuf,
    /// The start of a version's hash [default: list the versions]
    version: Option<String>,
}

/// A version in the store, as its first record tells of it.
struct Kept {
    version: Version,
    time: String,
    origin: String,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let paths = Paths::new(project)?;
    let path = paths.relative(&args.path)?;
    progress::call::<()>(project, &Request::Settle)?;
    let (kept, typed) =
        (kept_versions(project, &path)?, shell_word(paths.typed(&path).as_os_str().as_bytes()));
    if kept.is_empty() {
        return Err(Error::new(format_args!("no earlier version of {path} is kept"))
            .hint(format_args!("`holdfs log {typed}` shows what became of it")));
    }
    let Some(start) = args.version.map(|start| start.to_ascii_lowercase()) else {
        kept.iter().for_each(|one| out.line(row(one)));
        out.flush();
        Out::stderr().hint(format_args!("`holdfs restore {typed} HASH` puts one into the queue"));
        return Ok(Exit::Done);
    };
    let fits = |one: &&Kept| one.version.blake3.to_hex().starts_with(&start);
    let version = match Vec::from_iter(kept.iter().filter(fits))[..] {
        [one] => one.version,
        ref others => {
            let how_many = if others.is_empty() { "no" } else { "more than one" };
            return Err(Error::new(format_args!(
                "{how_many} version of {path} begins with {start}"
            ))
            .hint(format_args!("`holdfs restore {typed}` lists them")));
        }
    };
    match progress::call::<Option<String>>(project, &Request::Restore(path.clone(), version))? {
        Some(id) => out.line(Line::from(format_args!(
            "held {path}; see `holdfs diff {id}`, then `holdfs approve {id}`"
        ))),
        None => output::note(format_args!("the real tree has that version of {path}")),
    }
    Ok(Exit::Done)
}

fn row(Kept { version, time, origin }: &Kept) -> Line {
    Line::styled(Style::Yellow, &version.blake3.to_hex()[..DIGITS]).plain(format_args!(
        "  {}  {:>11}  {origin}",
        second(time),
        size(version.size)
    ))
}

/// The versions of the file that the journal names and the store has, the oldest first.
fn kept_versions(project: &Project, path: &RelPath) -> Result<Vec<Kept>> {
    if !project.journal_dir().exists() {
        return Ok(Vec::new());
    }
    let (store, mut found) = (Store::open(&project.store_dir())?, IndexMap::<Hash, Kept>::new());
    let mut shape = Shape::FILE;
    Reader::new(&project.journal_dir()).each(|Record { time, event, .. }| {
        if event.path.as_ref() != Some(path) || event.verdict == Some(Verdict::Private) {
            return;
        }
        // A record of a write may leave out what the records before it have said.
        shape = match event.op {
            Op::Symlink => Shape::SYMLINK,
            Op::Create | Op::Write => {
                Shape { kind: Kind::File, mode: event.mode.unwrap_or(shape.mode) }
            }
            _ => Shape {
                kind: event.kind.unwrap_or(shape.kind),
                mode: event.mode.unwrap_or(shape.mode),
            },
        };
        let replaced = event.old.map(|old| (old, "as it was in the real tree".into()));
        let written = event.content_hash().zip(event.size);
        let written = written.map(|(hash, size)| (Version::new(shape, size, hash), writer(&event)));
        for (version, origin) in replaced.into_iter().chain(written) {
            if version.kind == Kind::File && store.has(&version.blake3, version.size) {
                found.entry(version.blake3).or_insert(Kept { version, time: time.clone(), origin });
            }
        }
    })?;
    Ok(found.into_values().collect())
}

fn writer(event: &Event) -> String {
    if let Some(detail) = &event.detail {
        return detail.clone();
    }
    let program = event.process.as_ref().and_then(|process| process.exe.file_name());
    let by = program.map_or(String::new(), |name| format!(" by {}", show(name.as_ref())));
    let view = event.view.map_or(String::new(), |view| format!(" in the {} view", view.name()));
    format!("written{by}{view}")
}
