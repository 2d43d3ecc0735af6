//! A writer that knows what its directory must have, even after a step that failed halfway.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// Three that pass, and three that are held.
const NAMES: [&str; 6] = ["a.md", "b.md", "c.md", ".exrc", "Makefile", ".tmp1"];

pub fn passes(path: &str) -> bool {
    path.ends_with(".md")
}

pub fn random(seed: u64) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4))
}

#[derive(Debug, Clone, Copy)]
pub enum Step {
    Write(&'static str),
    Append(&'static str),
    Rename(&'static str, &'static str),
    Remove(&'static str),
}

type Files = BTreeMap<String, String>;

pub struct Ledger {
    dir: PathBuf,
    files: Files,
    /// What else the last step may have left, if it failed.
    doubts: Vec<Files>,
    writes: usize,
}

fn read(dir: &Path) -> Files {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    paths.map(|path| (name(&path), fs::read_to_string(path).unwrap())).collect()
}

impl Ledger {
    pub fn of(dir: PathBuf) -> Self {
        Self { files: read(&dir), dir, doubts: Vec::new(), writes: 0 }
    }

    /// A step that must succeed on a sound file system.
    pub fn choose(&self, random: &mut TestRng) -> Step {
        let [name, other] = [(); 2].map(|()| NAMES[random.random_range(..NAMES.len())]);
        match (random.random_range(0..6), self.files.contains_key(name)) {
            (0, true) => Step::Remove(name),
            (1 | 2, true) if name != other => Step::Rename(name, other),
            (3, _) => Step::Append(name),
            _ => Step::Write(name),
        }
    }

    pub fn take(&mut self, step: Step) -> io::Result<()> {
        self.writes += 1;
        let line = format!("{} {}\n", self.dir.display(), self.writes);
        let (mut midway, mut after) = (self.files.clone(), self.files.clone());
        let result = match step {
            Step::Write(name) => {
                midway.insert(name.into(), String::new());
                after.insert(name.into(), line.clone());
                fs::write(self.dir.join(name), line)
            }
            Step::Append(name) => {
                midway.entry(name.into()).or_default();
                after.entry(name.into()).or_default().push_str(&line);
                let file = File::options().append(true).create(true).open(self.dir.join(name));
                file.and_then(|mut file| file.write_all(line.as_bytes()))
            }
            Step::Rename(from, to) => {
                // Across the gate a file is copied, and then removed.
                let content = after.remove(from).unwrap();
                midway.insert(to.into(), content.clone());
                after.insert(to.into(), content);
                fs::rename(self.dir.join(from), self.dir.join(to))
            }
            Step::Remove(name) => {
                after.remove(name);
                fs::remove_file(self.dir.join(name))
            }
        };
        match result {
            Ok(()) => self.files = after,
            Err(_) => self.doubts = vec![midway, after],
        }
        result
    }

    /// Every step that succeeded shows in the view, and in `real` if it passes.
    #[track_caller]
    pub fn check(&mut self, real: &Path) {
        let (found, doubts) = (read(&self.dir), std::mem::take(&mut self.doubts));
        let is_expected = found == self.files || doubts.contains(&found);
        assert!(is_expected, "found {found:#?}, not {:#?} or one of {doubts:#?}", self.files);
        let passing = |files: Files| Files::from_iter(files.into_iter().filter(|it| passes(&it.0)));
        assert_eq!(passing(read(real)), passing(found.clone()));
        self.files = found;
    }
}
