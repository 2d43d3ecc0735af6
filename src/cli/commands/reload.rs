//! `holdfs reload`

use crate::cli::render::count;
use crate::cli::{Exit, output, progress};
use crate::daemon::Request;
use crate::error::Result;
use crate::project::Project;

pub fn run(project: &Project) -> Result<Exit> {
    match progress::call(project, &Request::Reload)? {
        0 => output::note("the rule files are sound; the next mount or run will read them"),
        views => output::note(format_args!("reloaded the rules of {}", count(views, "view"))),
    }
    Ok(Exit::Done)
}
