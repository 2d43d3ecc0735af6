//! `holdfs export`

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::bytes::show;
use crate::cli::Exit;
use crate::cli::output::{self, Line, Out};
use crate::cli::progress::{self, Bar};
use crate::cli::render::{count, size};
use crate::cli::run_name::RunName;
use crate::daemon::{Request, Status};
use crate::error::{Doing, Error, Result};
use crate::evidence::{self, Exported, Wish};
use crate::jail::shell_word;
use crate::named_files::{self, IfExists};
use crate::project::Project;
use crate::signing::{Signer, fingerprint};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the bundle, a tar archive
    file: PathBuf,
    /// The run, by its number in `holdfs log --runs`, or `last` [default: the last of any kind]
    #[arg(long)]
    run: Option<RunName>,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    /// Take content that nobody has searched for the values passed with --env
    #[arg(long)]
    unsearched: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let Args { file, run, force, unsearched } = args;
    if !project.is_known() {
        return Err(Error::new(format_args!("{} has had no run", show(&project.root)))
            .hint("begin one with `holdfs run`, or name another project with `-C DIR`"));
    }
    let run = RunName::number_of(run, project)?;
    let (dir, temp) = prepare(project, &file, force)?;
    let signer = Signer::load()?;
    signer.probe()?;
    let status = progress::call::<Status>(project, &Request::Status);
    status.iter().for_each(|_| _ = super::sign(project));
    // Nothing can settle a damaged journal, and the export says best what is wrong with it.
    let queue = status.as_ref().map_or(&[][..], |it| &it.queue.held);
    if let Some(altered) = super::altered_held(project)?.into_iter().next() {
        return Err(altered.hint("a bundle would vouch for it, so none was written"));
    }
    let bar = Bar::default();
    let wish = Wish { run, queue, unsearched, signer: &signer, progress: &bar };
    let exported = evidence::export(project, &wish, temp.as_file())?;
    drop(bar);
    status?;
    keep(temp, &dir, &file, force)?;

    let Exported { description: about, size: bytes, files, left_out, warnings } = exported;
    warnings.iter().for_each(output::warning);
    if dir.starts_with(&project.root) {
        let inside = format!("{} is in the project, where an agent can read it", show(&file));
        output::warning(&Error::new(inside).hint("move it elsewhere before the next run"));
    }
    let (records, files) = (count(about.records.count(), "record"), count(files, "file"));
    out.line(Line::from(format_args!(
        "exported run {} to {}: {}, {records}, {files}, {left_out} left out",
        about.run,
        show(&file),
        size(bytes)
    )));
    let (key, name) =
        (fingerprint(signer.public_key()), shell_word(file.as_os_str().as_encoded_bytes()));
    out.line(Line::from(format_args!("signed by {key}")));
    out.hint_as_it_is(format_args!("check it anywhere with `holdfs verify {name} --key {key}`"));
    out.hint(format_args!("take out the report with `tar -xf {name} report.html`"));
    Ok(Exit::Done)
}

fn exists(file: &Path) -> Error {
    Error::new(format_args!("{} exists", show(file))).hint("choose another name, or give --force")
}

/// The bundle grows under another name beside `file`, so that no half of one ever has that name.
fn prepare(project: &Project, file: &Path, force: bool) -> Result<(PathBuf, NamedTempFile)> {
    let found = file.symlink_metadata().ok();
    if file == Path::new("-") || found.as_ref().is_some_and(|it| !it.is_file()) {
        return Err(Error::new(format_args!("{} is not a plain file", show(file)))
            .hint("give the name of a file to write, such as run.tar"));
    }
    if found.is_some() && !force {
        return Err(exists(file));
    }
    let what = format!("write {}", show(file));
    let dir = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let dir = dir.canonicalize().doing(&what)?;
    if crate::mounts::view_around(&project.views()?, &dir).is_some() {
        return Err(Error::new(format_args!("{} is in a view of the project", show(file)))
            .hint("write the bundle outside the project"));
    }
    let temp = named_files::begin(&dir, ".holdfs-export-").doing(&what)?;
    Ok((dir, temp))
}

fn keep(temp: NamedTempFile, dir: &Path, file: &Path, force: bool) -> Result<()> {
    let what = format!("write {}", show(file));
    let if_exists = if force { IfExists::Replace } else { IfExists::Fail };
    match named_files::finish(temp, file, if_exists) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists(file)),
        kept => kept.doing(&what)?,
    }
    File::open(dir).and_then(|dir| dir.sync_all()).doing(&what)
}
