//! `holdfs show`

use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use crate::bytes;
use crate::cli::output::{self, Line, Out};
use crate::cli::paths::{PathArg, Paths};
use crate::cli::{Exit, progress};
use crate::content::{Hasher, ReadAt, has_hash};
use crate::daemon::Request;
use crate::error::{Doing, Error, Result};
use crate::holding::{Change, Edit, Real, Which};
use crate::path::RelPath;
use crate::project::Project;

/// How many bytes are in memory at a time.
const PIECE: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// A change's id, or a unique start of one
    pub id: String,
    #[command(flatten)]
    pub path: PathArg,
    /// Write what the real tree has at that path now
    #[arg(long)]
    real: bool,
    /// Write the version that the change has in this commit
    #[arg(long, conflicts_with = "real")]
    commit: Option<String>,
}

impl Args {
    pub fn which(&self) -> Which {
        match &self.commit {
            Some(commit) => Which::InCommit(commit.to_ascii_lowercase()),
            None if self.real => Which::Real,
            None => Which::Held,
        }
    }
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let (path, which) = (args.path.within(&Paths::new(project)?)?, args.which());
    let changes: Vec<Change> = progress::call(project, &Request::Resolve(vec![args.id]))?;
    let change = changes.first().ok_or_else(|| Error::new("the daemon gave no change"))?;
    let edit = change.edit_at(&path, &which)?;
    match which {
        Which::Real => write_real(project, edit, out)?,
        Which::Held | Which::InCommit(_) => write_new(project, edit, out)?,
    }
    Ok(Exit::Done)
}

fn write_real(project: &Project, edit: &Edit, out: &mut Out) -> Result<()> {
    let written = match edit.open_real(&project.tree()?)? {
        Real::File(file) => write(file, out, |_| ()),
        Real::Target(target) => write(&target[..], out, |_| ()),
        Real::Nothing => {
            note_absence(&edit.path, &Which::Real);
            Ok(())
        }
    };
    written.doing(format_args!("read {}", edit.path))
}

/// It checks the content first, so that wrong bytes are not written. A view can write to the file
/// even after that, so it also checks what was written.
fn write_new(project: &Project, edit: &Edit, out: &mut Out) -> Result<()> {
    let Some((new, file)) = edit.open_new(project)? else {
        note_absence(&edit.path, &Which::Held);
        return Ok(());
    };
    let mut write_checked = || -> io::Result<bool> {
        if !has_hash(&file, &new.blake3)? {
            return Ok(false);
        }
        let mut hasher = Hasher::default();
        write(ReadAt::new(&file, 0).take(new.size), out, |piece| hasher.update(piece))?;
        match hasher.finish() {
            _ if out.is_closed() => Ok(true),
            Some(hash) => Ok(hash == new.blake3),
            // A stream does not give the digest of sparse content.
            None => has_hash(&file, &new.blake3),
        }
    };
    let is_intact = write_checked().doing(format_args!("read {}", edit.path))?;
    is_intact.then_some(()).ok_or_else(|| edit.changed_meanwhile())
}

pub fn note_absence(path: &RelPath, which: &Which) {
    match which {
        Which::Real => output::note(format_args!("the real tree has nothing at {path}")),
        Which::Held | Which::InCommit(_) => output::note(format_args!("the change deletes {path}")),
    }
}

/// Copies `content` to the output, and shows each piece to `visit`. A terminal gets it escaped.
pub fn write(content: impl Read, out: &mut Out, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let (mut content, mut piece) = (BufReader::with_capacity(PIECE, content), Vec::new());
    let mut is_line_open = false;
    while !out.is_closed() && (&mut content).take(PIECE as u64).read_until(b'\n', &mut piece)? > 0 {
        visit(&piece);
        if !is_terminal {
            out.raw(&piece);
        } else if let Some(line) = piece.strip_suffix(b"\n") {
            out.line(as_text(line));
        } else {
            out.prompt(as_text(&piece));
        }
        is_line_open = is_terminal && !piece.ends_with(b"\n");
        piece.clear();
    }
    if is_line_open {
        out.blank();
    }
    Ok(())
}

fn as_text(line: &[u8]) -> Line {
    let mut parts = line.split(|&byte| byte == b'\t').map(bytes::encode);
    let first = Line::from(parts.next().unwrap_or_default());
    parts.fold(first, |line, part| line.tab().plain(part))
}
