//! Remembers, across runs, the content that views have landed with nobody looking at it.
//!
//! Such a file was harmless when it passed, because nothing named it. A later switch or merge could
//! put it under a hook, and must then wait.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::path::RelPath;
use crate::version::{Hash, Kind, Version};

const HEADER: &str = "holdfs-unseen 1\n";

/// The file is only appended to. It is read when a named file is first asked about.
pub struct Unseen {
    path: PathBuf,
    file: File,
    lines: Mutex<Option<Lines>>,
}

#[derive(Default)]
struct Lines {
    /// The starts of hashes. Two alike can only cause one more question.
    passed: HashSet<u64>,
    shown: HashSet<Hash>,
}

fn start_of(hash: &Hash) -> u64 {
    u64::from_be_bytes(*hash.as_bytes().first_chunk().expect("a hash is longer"))
}

fn shown_key(path: &RelPath, content: &Hash) -> Hash {
    blake3::hash(&[content.as_bytes(), path.as_bytes()].concat())
}

impl Lines {
    /// A line that a crash has cut short is passed over.
    fn add(&mut self, text: &str) {
        for line in text.lines() {
            match line.split_once(' ') {
                Some(("passed", hex)) => self.passed.extend(u64::from_str_radix(hex, 16)),
                Some(("shown", hex)) => self.shown.extend(Hash::from_hex(hex)),
                _ => {}
            }
        }
    }
}

impl Unseen {
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("unseen.txt");
        let opened = own_files::open_to_append(&path);
        let file = opened.doing(format_args!("open {}", show(&path)))?;
        let start = io::read_to_string(io::Read::take(&file, HEADER.len() as u64));
        let start = start.doing(format_args!("read {}", show(&path)))?;
        if start.ends_with('\n') && start != HEADER {
            return Err(Error::new(format_args!("{} has an unknown format", show(&path)))
                .hint("a later holdfs may have written it; upgrade holdfs"));
        }
        Ok(Self { path, file, lines: Mutex::default() })
    }

    fn append(&self, lines: String) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let mut known = self.lines.lock();
        let header = if self.file.metadata()?.len() == 0 { HEADER } else { "" };
        (&self.file).write_all([header, &lines].concat().as_bytes())?;
        known.iter_mut().for_each(|known| known.add(&lines));
        Ok(())
    }

    /// Content with these hashes has reached the host as ordinary source.
    pub fn note_passed(&self, hashes: &[Hash]) -> io::Result<()> {
        // Each line begins with its newline, so that it cannot join the rest of a torn one.
        self.append(hashes.iter().map(|hash| format!("\npassed {:016x}", start_of(hash))).collect())
    }

    /// A person has approved a change whose review showed these files.
    pub fn note_shown<'a>(
        &self,
        files: impl Iterator<Item = (&'a RelPath, Version)>,
    ) -> io::Result<()> {
        let line =
            |(path, version): (_, Version)| format!("\nshown {}", shown_key(path, &version.blake3));
        self.append(files.map(line).collect())
    }

    /// Whether a view wrote this content, and no review has shown it at `path`.
    pub fn has(&self, path: &RelPath, version: Version) -> io::Result<bool> {
        if version.kind != Kind::File || version.size == 0 {
            return Ok(false);
        }
        let mut lines = self.lines.lock();
        if lines.is_none() {
            let text = fs::read(&self.path)?;
            lines.insert(Lines::default()).add(&String::from_utf8_lossy(&text));
        }
        let Lines { passed, shown } = lines.as_ref().expect("they have been read");
        let content = &version.blake3;
        Ok(passed.contains(&start_of(content)) && !shown.contains(&shown_key(path, content)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::version::Shape;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    #[test]
    fn content_stays_unseen_at_every_path_at_which_no_review_has_shown_it() {
        let dir = tempfile::tempdir().unwrap();
        let [agents, users] = [b"agent", b"human"].map(|text| Version::of(Shape::FILE, text));
        Unseen::open(dir.path()).unwrap().note_passed(&[agents.blake3]).unwrap();
        // A crash leaves half a line.
        let mut file = File::options().append(true).open(dir.path().join("unseen.txt")).unwrap();
        file.write_all(b"\nsho").unwrap();

        let unseen = Unseen::open(dir.path()).unwrap();
        assert!(unseen.has(&path("a.py"), agents).unwrap());
        assert!(!unseen.has(&path("a.py"), users).unwrap());
        unseen.note_shown([(&path("a.py"), agents)].into_iter()).unwrap();
        for unseen in [unseen, Unseen::open(dir.path()).unwrap()] {
            assert!(!unseen.has(&path("a.py"), agents).unwrap());
            assert!(unseen.has(&path("b.py"), agents).unwrap());
        }
    }

    #[test]
    fn the_sample_of_version_1_opens() {
        let dir = tempfile::tempdir().unwrap();
        let sample = include_bytes!("../../fixtures/unseen-v1.txt");
        fs::write(dir.path().join("unseen.txt"), sample).unwrap();
        let (unseen, version) =
            (Unseen::open(dir.path()).unwrap(), Version::of(Shape::FILE, b"agent"));
        assert!(unseen.has(&path("b.py"), version).unwrap());
        assert!(!unseen.has(&path("a.py"), version).unwrap());
    }
}
