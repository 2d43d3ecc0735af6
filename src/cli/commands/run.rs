//! `holdfs run`

use std::ffi::OsString;
use std::path::Path;

use crate::cli::Exit;
use crate::cli::jailed::{Options, Prepared, Task};
use crate::cli::paths::Paths;
use crate::cli::start::Start;
use crate::error::Result;
use crate::jail::Console;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The program to run and its arguments, best after `--`; its name chooses its preset
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

/// Standard output is the command's alone.
pub fn run(project: &Project, dash_c: Option<&Path>, args: Args) -> Result<Exit> {
    let Args { command, options } = args;
    let Some(setup) = options.user_setup()? else { return Ok(Exit::Usage) };
    let start = Start::find(project, &Paths::new(project)?, dash_c)?;
    let task = Task { start, command, grants: Vec::new(), first_on_path: None, sign_in: None };
    let finished = Prepared::new(project, options, setup, task)?.run(Console::Attached)?;
    Ok(finished.exit_as_command())
}
