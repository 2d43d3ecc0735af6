//! `holdfs man`

use std::io;
use std::path::{Path, PathBuf};

use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::bytes::show;
use crate::cli::render::count;
use crate::cli::{Exit, guide, offered, output};
use crate::error::{Doing, Result};
use crate::named_files;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them, such as ~/.cargo/share/man/man1; it is made if need be
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    to: PathBuf,
}

pub fn run(Args { to }: Args) -> Result<Exit> {
    let written = write(&to).doing(format_args!("write the man pages to {}", show(&to)))?;
    output::note(format_args!("wrote {} to {}", count(written, "man page"), show(&to)));
    Ok(Exit::Done)
}

fn write(dir: &Path) -> io::Result<usize> {
    named_files::make_dir(dir)?;
    let mut top = offered().disable_help_subcommand(true);
    top.build();
    page(dir, &top, &guide())?;
    let mut see_also = Roff::new();
    see_also.control("SH", ["SEE ALSO"]).text([bold("holdfs"), roman("(1)")]);
    let commands = top.get_subcommands();
    let commands = commands.flat_map(|command| command.get_subcommands().chain([command]));
    let commands = Vec::from_iter(commands.filter(|command| !command.is_hide_set()));
    commands.iter().try_for_each(|command| page(dir, command, &see_also))?;
    Ok(1 + commands.len())
}

fn page(dir: &Path, command: &clap::Command, end: &Roff) -> io::Result<()> {
    let version = concat!("holdfs ", env!("CARGO_PKG_VERSION"));
    // An empty date would be left out, and the other fields would move up.
    let man = Man::new(command.clone()).date("\\&").source(version).manual("holdfs manual");
    let mut text = Vec::new();
    man.render_title(&mut text)?;
    man.render_name_section(&mut text)?;
    // clap_mangen's own synopsis shows no option's value.
    let usage = command.clone().render_usage().to_string();
    let usage = roman(usage.trim_start_matches("Usage: "));
    Roff::new().control("SH", ["SYNOPSIS"]).text([usage]).to_writer(&mut text)?;
    man.render_options_section(&mut text)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut text)?;
    }
    if let Some(notes) = command.get_after_help() {
        Roff::new()
            .control("SH", ["NOTES"])
            .text([roman(notes.to_string())])
            .to_writer(&mut text)?;
    }
    text.extend(end.to_roff().as_bytes());
    named_files::write(&dir.join(man.get_filename()), &text)
}

fn guide() -> Roff {
    let mut roff = Roff::new();
    for (heading, terms) in guide::SECTIONS {
        roff.control("SH", [heading.to_uppercase().as_str()]);
        for (term, meaning) in terms {
            roff.control("TP", []).text([bold(*term)]).text([roman(*meaning)]);
        }
    }
    roff
}
