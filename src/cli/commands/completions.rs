//! `holdfs completions`

use clap_complete::Shell;

use crate::cli::output::{Line, Out};
use crate::cli::{Exit, offered};

#[derive(clap::Args)]
#[command(after_help = "For bash, save it as ~/.local/share/bash-completion/completions/holdfs")]
pub struct Args {
    /// The shell that is to load it
    shell: Shell,
}

pub fn run(args: Args, out: &mut Out) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut offered(), "holdfs", &mut script);
    // A tab would be escaped, and the generators use one only to indent.
    let script = String::from_utf8_lossy(&script).replace('\t', "    ");
    script.lines().for_each(|line| out.line(Line::from(line)));
    Exit::Done
}
