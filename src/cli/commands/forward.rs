//! `holdfs forward`

use crate::cli::Exit;
use crate::cli::output::{Line, Out, Style};
use crate::cli::render::count;
use crate::error::Result;
use crate::forward::{self, Backlog};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// Follow the journal until standard input closes; the daemon starts this
    #[arg(long, hide = true)]
    background: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    if args.background {
        return forward::follow(project).map(|()| Exit::Done);
    }
    if project.is_known() {
        super::sign(project);
    }
    forward::catch_up(project).map_err(|error| match error.hint {
        Some(_) => error,
        None => error.hint("nothing is lost: the records stay in the journal, and are sent later"),
    })?;
    if let Some(Backlog { to, .. }) = Backlog::of(project)? {
        out.line(Line::from(format_args!("{to} has the whole journal")));
    }
    Ok(Exit::Done)
}

/// For `status`.
pub fn show_backlog(out: &mut Out, backlog: &Backlog) {
    let behind = match backlog.records {
        _ if backlog.is_empty() => return,
        0 => count(backlog.checkpoints as usize, "checkpoint"),
        records => count(records as usize, "record"),
    };
    let style = if backlog.error.is_some() { Style::Yellow } else { Style::Dim };
    out.blank();
    out.line(Line::styled(style, format_args!("forwarding to {} is {behind} behind", backlog.to)));
    if let Some(error) = &backlog.error {
        out.line(Line::from("  ").plain(error));
        out.hint("it is tried again by itself; `holdfs forward` tries now");
    }
}
