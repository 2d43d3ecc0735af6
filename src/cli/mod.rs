//! The command line: parsing, dispatch and exit statuses.
//!
//! Nothing here prints directly. Names, contents and messages may come from the agent, so all
//! output goes through [`output::Out`], which escapes it.

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod always;
mod amounts;
mod asked;
mod commands;
mod decide;
mod draft_options;
mod filter;
mod guide;
mod hidden;
mod inside;
mod jailed;
mod logger;
mod other_names;
mod output;
mod patch;
mod paths;
mod policy_args;
mod preset_name;
mod progress;
mod remote_helper;
mod render;
mod review;
mod run_list;
mod run_name;
mod select;
mod services;
mod show;
mod signing_helper;
mod stale;
mod start;
mod targets;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueHint};

use self::output::{Line, Out};
use crate::daemon;
use crate::error::Result;
use crate::jail;
use crate::project::Project;
use crate::text::escape;

/// Holds what a coding agent writes that your machine would run, until you approve it
#[derive(Parser)]
#[command(name = "holdfs", bin_name = "holdfs", version, after_help = guide::text())]
struct Cli {
    /// The project's directory [default: the project or git work tree that you are in]
    #[arg(short = 'C', value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(global = true, display_order = 100)]
    dir: Option<PathBuf>,
    /// Act on this draft and not on the project itself; `run` and `edit` make it at first use
    #[arg(long, value_name = "NAME", global = true, display_order = 101)]
    draft: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an agent or any command in a jail, where its writes to the project are checked
    Run(commands::run::Args),
    /// Run VS Code's server in a jail, and print its address for your browser
    Edit(commands::edit::Args),
    /// List, show, land, sync and drop the drafts that `run --draft NAME` makes
    #[command(subcommand)]
    Draft(commands::draft::Command),
    /// Log an agent in once, for the jails of all your projects
    Login(commands::login::Args),
    /// Mount a view of the project for an editor or a container, and print its path
    Mount(commands::mount::Args),
    /// Unmount views, even ones that no longer answer; held changes stay
    Unmount(commands::unmount::Args),
    /// List the held changes, most urgent first
    Status(commands::status::Args),
    /// Show what a held change would do and when it would run, or all that a run changed
    Diff(commands::diff::Args),
    /// Write the bytes of one held file, or of the real one, for an editor or a script
    Show(commands::show::Args),
    /// Put held changes into the real tree
    Approve(commands::approve::Args),
    /// Drop held changes, or a private tree such as node_modules, from the views
    Reject(commands::reject::Args),
    /// Put a copy of a private file or tree, such as a coverage report, into the queue
    Take(commands::take::Args),
    /// Let a held change win where it conflicts with the host's edits; it stays held
    Resolve(commands::resolve::Args),
    /// Give a held file the content of standard input; it stays held
    Amend(commands::amend::Args),
    /// Approve and reject on a full screen, even while the agent works
    Review,
    /// Mark this moment, so that undo can come back to it
    Savepoint(commands::savepoint::Args),
    /// Restore what a run changed, go back to a savepoint, or bring back a rejected change
    Undo(commands::undo::Args),
    /// List the earlier versions of a file, or put one back into the queue
    Restore(commands::restore::Args),
    /// Let the running jails reach a host, or read a secret or an outside path
    Grant(commands::grant::Args),
    /// Take a grant away from the running jails
    Revoke(commands::revoke::Args),
    /// Show the project's profile, or what changed in it, and accept its grants
    Trust(commands::trust::Args),
    /// Say whether a write to a path would pass or be held, and why
    Explain(commands::explain::Args),
    /// Have the mounted views and running jails read the rule files again
    Reload,
    /// List what in the project already runs by itself, and in which tool
    Scan(commands::scan::Args),
    /// Print the journal of writes and decisions
    Log(commands::log::Args),
    /// Check that the journal and the saved content have not been altered
    Verify(commands::verify::Args),
    /// Send the rest of the journal to syslog, and wait until it has arrived
    Forward(commands::forward::Args),
    /// Write a run's evidence as one signed archive, with a report
    Export(commands::export::Args),
    /// Free the disk space that old content takes, or set its size limit
    Gc(commands::gc::Args),
    /// Take over the held changes, rules and journal that this project had elsewhere
    Adopt(commands::adopt::Args),
    /// Check that this machine can run holdfs
    Doctor,
    /// Print a shell's script for tab completion
    Completions(commands::completions::Args),
    /// Write the man pages to a directory
    Man(commands::man::Args),
    /// Serve the project's views; `mount` starts this
    #[command(hide = true)]
    Daemon,
    /// Be the first process of a jail; `run` starts this
    #[command(hide = true)]
    JailInit {
        #[arg(long)]
        terminal: bool,
    },
    /// Put a granted path into a running jail; the daemon starts this
    #[command(hide = true)]
    JailMount(jail::Placement),
}

impl Command {
    fn check_takes_draft(&self, name: &str) -> Result<()> {
        use Command::*;
        let hint = match self {
            Approve(_) | Resolve(_) | Review => {
                format!(
                    "a draft lands as a whole: see `holdfs draft diff {name}`, then `holdfs draft land {name}`"
                )
            }
            Draft(_) => {
                "give the draft's name after the command, as in `holdfs draft diff NAME`".into()
            }
            Mount(_) | Amend(_) | Take(_) | Restore(_) => {
                format!(
                    "`holdfs edit --draft {name}` and `holdfs run --draft {name} -- CMD` work on its files"
                )
            }
            Login(_) | Trust(_) | Scan(_) | Adopt(_) | Doctor | Completions(_) | Man(_) => {
                "leave it out".into()
            }
            _ => return Ok(()),
        };
        Err(crate::error::Error::new("this command does not take --draft").hint(hint))
    }
}

/// The command line without its hidden commands, which the generators of completions would offer.
fn offered() -> clap::Command {
    let all = Cli::command();
    clap::Command::new("holdfs")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|it| !it.is_hide_set()))
        .subcommand_required(true)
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
    let ran = other_names::run(&mut out).unwrap_or_else(|| match Cli::try_parse() {
        Ok(cli) => run(cli, &mut out),
        Err(error) => Ok(usage(error, &mut out)),
    });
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

fn run(Cli { dir, draft, command }: Cli, out: &mut Out) -> Result<Exit> {
    if inside::is_jailed() {
        return inside::run(command, out);
    }
    if let Some(name) = &draft {
        command.check_takes_draft(name)?;
        output::speak_of_draft(name);
    }
    let project = || match (Project::locate(dir.as_deref())?, &draft) {
        (project, Some(name)) => Ok(project.draft_named(name)?.project().clone()),
        (project, None) => Ok(project),
    };
    // These are the commands with which a person notices that held changes or rules are missing.
    let with_strays = || match &draft {
        Some(_) => project(),
        None => project().inspect(commands::adopt::point_to_strays),
    };
    let to_run_in = || match &draft {
        Some(name) => commands::draft::open_or_begin(&Project::locate(dir.as_deref())?, name),
        None => with_strays(),
    };
    match command {
        Command::Run(args) => commands::run::run(&to_run_in()?, dir.as_deref(), args),
        Command::Edit(args) => commands::edit::run(&to_run_in()?, dir.as_deref(), args),
        Command::Draft(command) => commands::draft::run(&project()?, command, out),
        Command::Login(args) => commands::login::run(args),
        Command::Mount(args) => commands::mount::run(&with_strays()?, args, out),
        Command::Unmount(_) if draft.is_some() => commands::unmount::all(&project()?),
        Command::Unmount(args) => commands::unmount::run(dir.as_deref(), args),
        Command::Status(args) => commands::status::run(&with_strays()?, args, out),
        Command::Diff(args) => commands::diff::run(&project()?, args, out),
        Command::Show(args) => commands::show::run(&project()?, args, out),
        Command::Approve(args) => commands::approve::run(&project()?, args, out),
        Command::Reject(args) => commands::reject::run(&project()?, args, out),
        Command::Resolve(args) => commands::resolve::run(&project()?, args, out),
        Command::Amend(args) => commands::amend::run(&project()?, args, out),
        Command::Take(args) => commands::take::run(&project()?, args, out),
        Command::Review => review::run(&project()?),
        Command::Savepoint(args) => commands::savepoint::run(&project()?, args, out),
        Command::Undo(args) => commands::undo::run(&project()?, args, out),
        Command::Restore(args) => commands::restore::run(&project()?, args, out),
        Command::Gc(args) => commands::gc::run(&project()?, args, out),
        Command::Grant(args) => commands::grant::run(&project()?, args, out),
        Command::Revoke(args) => commands::revoke::run(&project()?, args, out),
        Command::Trust(args) => commands::trust::run(&project()?, args, out),
        Command::Explain(args) => commands::explain::run(&project()?, args, out),
        Command::Reload => commands::reload::run(&project()?),
        Command::Scan(args) => commands::scan::run(&project()?, args, out),
        Command::Log(args) => commands::log::run(&project()?, args, out),
        Command::Verify(args) => commands::verify::run(project, args, out),
        Command::Forward(args) => commands::forward::run(&project()?, args, out),
        Command::Export(args) => commands::export::run(&project()?, args, out),
        Command::Adopt(args) => commands::adopt::run(&project()?, args),
        Command::Doctor => Ok(commands::doctor::run(dir.as_deref(), out)),
        Command::Completions(args) => Ok(commands::completions::run(args, out)),
        Command::Man(args) => commands::man::run(args),
        Command::JailInit { terminal } => jail::init(terminal, output::error).map(|()| Exit::Done),
        Command::JailMount(placement) => placement.carry_out().map(|()| Exit::Done),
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
    use super::*;

    #[test]
    fn every_offered_command_and_argument_has_help() {
        for command in offered().get_subcommands() {
            assert!(command.get_about().is_some(), "{command}");
            command.get_arguments().for_each(|it| assert!(it.get_help().is_some(), "{command}"));
        }
    }

    #[test]
    fn deciding_takes_targets_or_all_but_not_both() {
        Cli::command().debug_assert();
        let parses = |line: &str| Cli::try_parse_from(line.split(' ')).is_ok();
        assert!(parses("holdfs approve 3f9a Makefile --yes"));
        assert!(parses("holdfs reject --all -C dir"));
        assert!(parses("holdfs reject --only a --only b --reason why"));
        assert!(!parses("holdfs approve --all --only a"));
        assert!(!parses("holdfs approve --always --only a"));
        assert!(!parses("holdfs approve"));
        assert!(!parses("holdfs approve --all 3f9a"));
    }
}
