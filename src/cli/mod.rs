//! The command line: parsing, dispatch and exit statuses.
//!
//! Nothing here prints directly. Names, contents and messages may come from the agent, so all
//! output goes through [`output::Out`], which escapes it.

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod always;
mod amounts;
mod commands;
mod decide;
mod filter;
mod inside;
mod logger;
mod output;
mod paths;
mod policy_args;
mod progress;
mod render;
mod review;
mod run_list;
mod select;
mod show;
mod targets;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::output::{Line, Out};
use crate::daemon;
use crate::error::Result;
use crate::jail;
use crate::project::Project;
use crate::text::escape;

/// Holds a coding agent's execution-bearing writes until you approve them
#[derive(Parser)]
#[command(name = "holdfs", bin_name = "holdfs", version, after_help = AFTER_HELP)]
struct Cli {
    /// The project [default: the known project or git work tree around the current directory]
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str =
    "Exit status: 0 done, 1 refused or check failed, 2 usage; `run` exits with its command's.";

#[derive(Subcommand)]
enum Command {
    /// Run a command in a jail, with the agent view at the project's own path
    Run(commands::run::Args),
    /// Mount a view of the project and print its path
    Mount(commands::mount::Args),
    /// Seal the journal and unmount; also clears a dead mount
    Unmount(commands::unmount::Args),
    /// List the held changes, most urgent first
    Status(commands::status::Args),
    /// Show what would land, which tool would run it, and when
    Diff(commands::diff::Args),
    /// Land held changes in the real tree
    Approve(commands::approve::Args),
    /// Drop held changes, or a private tree, from the views
    Reject(decide::Args),
    /// Work the queue on a full screen, while the agent works
    Review,
    /// Restore what a run changed in the real tree, or bring back a rejected change
    Undo(commands::undo::Args),
    /// Let the running jails reach a host or read a secret
    Grant(commands::grant::Args),
    /// Take a grant away from the running jails
    Revoke(commands::revoke::Args),
    /// Show the verdict that a write to a path would get, and its rule
    Explain(commands::explain::Args),
    /// Have the mounted views and running jails read the rule files again
    Reload,
    /// List what in the project already runs by itself, and in which tool
    Scan(commands::scan::Args),
    /// Print the journal
    Log(commands::log::Args),
    /// Check the journal's chain and signatures, and the stored content
    Verify(commands::verify::Args),
    /// Send the rest of the journal to syslog, and wait until it has arrived
    Forward(commands::forward::Args),
    /// Write a run's evidence as one signed archive, with a report
    Export(commands::export::Args),
    /// Drop old content from the store, or set its size limit
    Gc(commands::gc::Args),
    /// Check that this machine can run holdfs
    Doctor,
    /// Serve the project's views; `mount` starts this
    #[command(hide = true)]
    Daemon,
    /// Be the first process of a jail; `run` starts this
    #[command(hide = true)]
    JailInit {
        #[arg(long)]
        terminal: bool,
    },
}

/// How a command ended, when it has nothing more to say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done,
    Refused,
    Usage,
    /// The status of the command that `run` ran.
    Command(u8),
}

impl Exit {
    fn refused_if(refused: bool) -> Self {
        if refused { Self::Refused } else { Self::Done }
    }
}

pub fn main() -> ExitCode {
    logger::install();
    let mut out = Out::stdout();
    let ran = match Cli::try_parse() {
        Ok(cli) => run(cli, &mut out),
        Err(error) => Ok(usage(error, &mut out)),
    };
    let written = out.finish();
    let exit = ran.and_then(|exit| written.map(|()| exit)).unwrap_or_else(|error| {
        output::error(&error);
        Exit::Refused
    });
    ExitCode::from(match exit {
        Exit::Done => 0,
        Exit::Refused => 1,
        Exit::Usage => 2,
        Exit::Command(status) => status,
    })
}

fn run(Cli { dir, command }: Cli, out: &mut Out) -> Result<Exit> {
    if inside::is_jailed() {
        return inside::run(command, out);
    }
    let project = || Project::locate(dir.as_deref());
    match command {
        Command::Run(args) => commands::run::run(&project()?, args),
        Command::Mount(args) => commands::mount::run(&project()?, args, out),
        Command::Unmount(args) => commands::unmount::run(dir.as_deref(), args),
        Command::Status(args) => commands::status::run(&project()?, args, out),
        Command::Diff(args) => commands::diff::run(&project()?, args, out),
        Command::Approve(args) => commands::approve::run(&project()?, args, out),
        Command::Reject(args) => commands::reject::run(&project()?, args, out),
        Command::Review => review::run(&project()?),
        Command::Undo(args) => commands::undo::run(&project()?, args, out),
        Command::Gc(args) => commands::gc::run(&project()?, args, out),
        Command::Grant(args) => commands::grant::run(&project()?, args, out),
        Command::Revoke(args) => commands::revoke::run(&project()?, args, out),
        Command::Explain(args) => commands::explain::run(&project()?, args, out),
        Command::Reload => commands::reload::run(&project()?),
        Command::Scan(args) => commands::scan::run(&project()?, args, out),
        Command::Log(args) => commands::log::run(&project()?, args, out),
        Command::Verify(args) => commands::verify::run(dir.as_deref(), args, out),
        Command::Forward(args) => commands::forward::run(&project()?, args, out),
        Command::Export(args) => commands::export::run(&project()?, args, out),
        Command::Doctor => Ok(commands::doctor::run(dir.as_deref(), out)),
        Command::JailInit { terminal } => jail::init(terminal, output::error).map(|()| Exit::Done),
        Command::Daemon => daemon::serve(&project()?, None, |_| ()).map(|()| Exit::Done),
    }
}

/// Shows help, the version or a usage error.
fn usage(error: clap::Error, out: &mut Out) -> Exit {
    // clap quotes arguments, and a newline in one must not pass for a line of the message.
    let escaped = std::env::args_os().map(|arg| escape::plain(&arg.to_string_lossy()));
    let error = Cli::try_parse_from(escaped).err().unwrap_or(error);
    let (out, exit) = match error.use_stderr() {
        true => (&mut Out::stderr(), Exit::Usage),
        false => (out, Exit::Done),
    };
    error.render().to_string().lines().for_each(|line| out.line(Line::from(line)));
    exit
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn deciding_takes_targets_or_all_but_not_both() {
        Cli::command().debug_assert();
        let parses = |line: &str| Cli::try_parse_from(line.split(' ')).is_ok();
        assert!(parses("holdfs approve 3f9a Makefile --yes"));
        assert!(parses("holdfs reject --all -C dir"));
        assert!(!parses("holdfs approve"));
        assert!(!parses("holdfs approve --all 3f9a"));
    }
}
