//! The journal's files. Each is named for the `seq` of its first record.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub fn path(dir: &Path, first: u64) -> PathBuf {
    dir.join(format!("{first:016}.jsonl"))
}

/// The first `seq` of each segment, in order. A directory that does not exist has none.
pub fn list(dir: &Path) -> io::Result<Vec<u64>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut firsts = Vec::new();
    for entry in entries {
        let found = entry?.path();
        let first = found.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        firsts.extend(first.filter(|&first| path(dir, first) == found));
    }
    firsts.sort_unstable();
    Ok(firsts)
}

pub struct Segment {
    /// The `seq` of its first record.
    pub first: u64,
    pub bytes: u64,
}

/// The oldest first.
pub fn segments(dir: &Path) -> io::Result<Vec<Segment>> {
    let describe = |first| Ok(Segment { first, bytes: fs::metadata(path(dir, first))?.len() });
    list(dir)?.into_iter().map(describe).collect()
}

/// The end of a segment.
pub struct Tail {
    /// The last whole line, without its newline.
    pub line: Option<Vec<u8>>,
    /// What follows the last newline.
    pub rest: Vec<u8>,
    /// Where `rest` starts.
    pub end: u64,
}

pub fn tail(file: &File) -> io::Result<Tail> {
    let len = file.metadata()?.len();
    let mut window = 4096;
    loop {
        let start = len.saturating_sub(window);
        let mut bytes = vec![0; (len - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        let mut parts = bytes.rsplitn(3, |&b| b == b'\n').map(<[u8]>::to_vec);
        let (rest, line) = (parts.next().unwrap_or_default(), parts.next());
        if start == 0 || parts.next().is_some() {
            return Ok(Tail { line, end: len - rest.len() as u64, rest });
        }
        window *= 8;
    }
}
