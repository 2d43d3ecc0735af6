//! `holdfs take`

use std::path::PathBuf;

use crate::cli::output::{self, Line, Out, Style};
use crate::cli::paths::Paths;
use crate::cli::render::{count, subject};
use crate::cli::{Exit, progress};
use crate::daemon::Request;
use crate::error::Result;
use crate::fs::jobs::Taken;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// A private file or tree from `status`, or a part of one
    path: PathBuf,
}

pub fn run(project: &Project, Args { path }: Args, out: &mut Out) -> Result<Exit> {
    let path = Paths::new(project)?.relative(&path)?;
    let Taken { change, left_out } = progress::call(project, &Request::Take(path.clone()))?;
    if left_out > 0 {
        let paths = count(left_out, "path");
        output::note(format_args!("left out {paths}: git's data, sockets and FIFOs never land"));
    }
    let Some(change) = change else {
        output::note(format_args!(
            "the real tree has {path} as the view has it, so nothing is held"
        ));
        return Ok(Exit::Done);
    };
    let id = &change.id;
    out.line(Line::from("held ").column(Style::Yellow, id, 0).plain(subject(&change)));
    out.hint(format_args!("`holdfs diff {id}` shows it, and `holdfs approve {id}` lands it"));
    Ok(Exit::Done)
}
