//! `holdfs verify`

mod content;
mod signatures;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;

use crate::bytes::show;
use crate::cli::Exit;
use crate::cli::output::{self, Line, Out};
use crate::cli::progress::Progress;
use crate::cli::render::{count, second};
use crate::error::{Doing, Error, Result};
use crate::journal::{self, Kept, Pruning, Verified};
use crate::project::Project;
use crate::signing::Pin;

#[derive(clap::Args)]
pub struct Args {
    /// Check this file from `holdfs export` instead; it needs no project
    #[arg(conflicts_with = "checkpoint")]
    bundle: Option<PathBuf>,
    /// Require this signer: a .pub file, an allowed_signers file or line, or a SHA256: fingerprint;
    /// may be repeated
    #[arg(long, value_name = "KEY")]
    key: Vec<OsString>,
    /// Check the journal against the checkpoints in this file, such as a syslog file, or in
    /// standard input for `-`; may be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
}

pub fn run(project: impl Fn() -> Result<Project>, args: Args, out: &mut Out) -> Result<Exit> {
    let pin = Pin::parse_all(&args.key)?;
    if let Some(bundle) = &args.bundle {
        return super::verify_bundle::run(bundle, pin.as_ref(), out);
    }
    let project = &project()?;
    if project.draft.is_some() {
        crate::project::Draft::of(project)?.check_kept()?;
    }
    if !project.is_known() {
        return Err(Error::new(format_args!("{} has no journal", show(&project.root))).hint(
            "it begins with the first `holdfs run` or `mount`; name another project with `-C DIR`",
        ));
    }
    let settled = super::sign(project);
    let dir = project.journal_dir();
    let mut kept = read_kept(project, &args.checkpoint)?;
    let mut content = content::Check::new(project)?;
    let mut progress = Progress::new("records", journal::last(&dir, false).ok().map(|it| it.seq));
    let chain = journal::verify(&dir, |head, named| {
        progress.reach(head.seq);
        named.into_iter().for_each(|named| content.note(head.seq, named));
        kept.as_mut().map_or(Ok(()), |kept| kept.record(head))
    });
    drop(progress);

    let mut faults = Vec::new();
    match chain {
        Err(fault) => faults.push(fault),
        Ok(chain) => {
            faults.extend(kept.as_ref().and_then(|kept| kept.finish(chain.records).err()));
            faults.extend(signatures::judge(&chain.coverage, pin.as_ref(), settled).err());
            if pin.is_some() && chain.records == 0 {
                faults.push(Error::new("the journal is empty, so the key vouches for nothing"));
            }
            show_chain(out, &chain, faults.is_empty());
            signatures::show(out, &chain.coverage, settled);
            kept.iter().for_each(|kept| show_kept(out, kept, chain.records));
            content.altered.extend(super::altered_held(project)?);
        }
    }
    out.flush();
    faults.iter().for_each(output::error);
    let is_intact = content.finish(out)?;
    Ok(Exit::refused_if(!faults.is_empty() || !is_intact))
}

fn read_kept(project: &Project, files: &[PathBuf]) -> Result<Option<Kept>> {
    if files.is_empty() {
        return Ok(None);
    }
    let mut kept = Kept::new(&project.journal_dir())?;
    for path in files {
        match path.as_os_str() == "-" {
            true => kept.read(io::stdin().lock()),
            false => File::open(path).and_then(|file| kept.read(BufReader::new(file))),
        }
        .doing(format_args!("read checkpoints from {}", show(path)))?;
    }
    Ok(Some(kept))
}

fn show_chain(out: &mut Out, chain: &Verified, is_good: bool) {
    let Verified { records, head, sealed, torn, recovered, pruned, .. } = chain;
    let records = records - pruned.as_ref().map_or(0, |pruning| pruning.through);
    let (label, records) =
        (if is_good { "journal ok" } else { "journal" }, count(records as usize, "record"));
    out.line(Line::from(format_args!("{label}: {records}, sealed up to {sealed}")));
    out.line(Line::from(format_args!("head: {head}")));
    if let Some(Pruning { record, time, through }) = pruned {
        let time = second(time);
        out.line(Line::from(format_args!(
            "records 1 to {through} were dropped by gc on {time}, as the signed record {record} says"
        )));
    }
    if let Some((times, last)) = recovered {
        let times = count(*times, "time");
        out.line(Line::from(format_args!(
            "cleared up after a crash {times}, last in record {last}"
        )));
    }
    if *torn {
        out.line(Line::from("an unfinished record follows: a write in progress, or a crash"));
    }
}

fn show_kept(out: &mut Out, kept: &Kept, records: u64) {
    if kept.matched > 0 {
        let (matched, up_to) = (count(kept.matched as usize, "checkpoint"), kept.up_to);
        out.line(Line::from(format_args!(
            "kept elsewhere: {matched} in agreement, up to record {up_to} of {records}"
        )));
    }
    if kept.pruned > 0 {
        let pruned = count(kept.pruned as usize, "checkpoint");
        out.line(Line::from(format_args!(
            "kept elsewhere: {pruned} of dropped records, not compared"
        )));
    }
    if kept.bad > 0 {
        let bad = count(kept.bad as usize, "checkpoint");
        out.line(Line::from(format_args!("kept elsewhere: {bad} with a bad signature, ignored")));
    }
}
