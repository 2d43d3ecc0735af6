//! The jail's file system: what is where, and the bubblewrap arguments that make it so.
//!
//! Bubblewrap follows symlinks when it makes a mount point. So nothing is ever placed beneath the
//! agent view or the private home, which the agent writes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

use super::bounds::{Bounds, Traced};

pub enum Entry {
    /// What the host has at the same path, read-only.
    Shared,
    /// Something empty, over a part of what is shared.
    Hidden,
    /// The same, and over a part of a grant too.
    Barred,
    /// A `--read` grant that the daemon serves at this path.
    Granted(PathBuf),
    /// Other bytes in place of a file of the host's, read-only.
    Altered(Vec<u8>),
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// Another way to what is writable at `first`. It is a symlink, so that tools that resolve paths
    /// agree on one. Within something shared, where no symlink can be made, it is a mount of `source`.
    SecondPath {
        first: PathBuf,
        source: PathBuf,
    },
    Symlink(PathBuf),
    Text(Vec<u8>),
    Temporary,
    Processes,
    Devices,
}

pub struct Layout<'a> {
    pub bounds: &'a Bounds,
    /// In this order a directory comes before all that is beneath it.
    entries: BTreeMap<PathBuf, Entry>,
}

/// A file with no name, to be read from its start.
pub fn memory_file(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("holdfs", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file)
}

impl<'a> Layout<'a> {
    pub fn new(bounds: &'a Bounds) -> Self {
        Self { bounds, entries: BTreeMap::new() }
    }

    pub fn put(&mut self, at: impl Into<PathBuf>, entry: Entry) {
        self.entries.insert(at.into(), entry);
    }

    /// Makes the symlinks that lead to a path.
    pub fn link(&mut self, traced: &Traced) {
        for (at, target) in &traced.links {
            self.entries.entry(at.clone()).or_insert_with(|| Entry::Symlink(target.clone()));
        }
    }

    /// Shares a directory or a plain file if it exists and may be shared, and says where it is.
    pub fn share(&mut self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let traced = self.bounds.trace(path.as_ref()).ok()?;
        let kind = traced.path.metadata().ok()?.file_type();
        if self.bounds.is_too_wide(&traced.path) || !(kind.is_dir() || kind.is_file()) {
            return None;
        }
        self.link(&traced);
        self.put(&traced.path, Entry::Shared);
        Some(traced.path)
    }

    /// Keeps a path out of whatever is shared around it.
    pub fn hide(&mut self, path: impl AsRef<Path>) {
        if let Ok(traced) = self.bounds.trace(path.as_ref()) {
            self.entries.entry(traced.path).or_insert(Entry::Hidden);
        }
    }

    /// Gives the jail other bytes for a file of the host's, by every path that leads to it.
    pub fn alter(&mut self, path: &Path, bytes: Vec<u8>) {
        if let Some(traced) = self.bounds.trace(path).ok().filter(|traced| traced.path.is_file()) {
            self.link(&traced);
            self.put(traced.path, Entry::Altered(bytes));
        }
    }

    /// Whether a path with no symlink in it is shared so far.
    pub fn shares(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|up| self.entries.get(up));
        matches!(nearest, Some(Entry::Shared | Entry::Altered(_)))
    }

    /// Whether a mount at a path with no symlink in it would meet nothing else.
    pub fn is_vacant(&self, path: &Path) -> bool {
        let is_empty = |entry: &Entry| matches!(entry, Entry::Hidden | Entry::Temporary);
        let around = path.ancestors().find_map(|up| self.entries.get(up));
        let within = self.entries.range(path.to_owned()..).next();
        around.is_none_or(is_empty) && within.is_none_or(|(at, _)| !at.starts_with(path))
    }

    /// Whether a path leads to something shared. If so it will in the jail too.
    pub fn reach(&mut self, path: &Path) -> bool {
        let traced = self.bounds.trace(path).ok().filter(|traced| self.shares(&traced.path));
        traced.inspect(|traced| self.link(traced)).is_some()
    }

    /// Adds the arguments, and returns the descriptors that they name.
    pub fn arguments(&self, args: &mut Vec<OsString>) -> io::Result<Vec<OwnedFd>> {
        let mut fds = Vec::new();
        let mut data = |bytes: &[u8]| -> io::Result<Option<OsString>> {
            let file = memory_file(bytes)?;
            let number = file.as_raw_fd().to_string();
            fds.push(file.into());
            Ok(Some(number.into()))
        };
        let mut made: Vec<(&Path, &Entry)> = Vec::new();
        for (at, entry) in &self.entries {
            let around = made.iter().rev().find(|(up, _)| at.starts_with(up)).map(|made| made.1);
            let from = |source: &PathBuf| Some(source.into());
            let (option, source) = match (entry, around) {
                (_, Some(Entry::Writable(_) | Entry::SecondPath { .. }))
                | (Entry::Shared, Some(Entry::Shared))
                | (Entry::Altered(_), Some(Entry::Granted(_)))
                | (Entry::Symlink(_), Some(Entry::Shared | Entry::Granted(_))) => continue,
                (Entry::Hidden | Entry::Barred, Some(Entry::Shared))
                | (Entry::Barred, Some(Entry::Granted(_))) => match at.is_dir() {
                    true => ("--tmpfs", None),
                    false => ("--ro-bind-data", data(b"")?),
                },
                (Entry::Hidden | Entry::Barred, _) => continue,
                (Entry::Altered(bytes), _) => {
                    // It may be a script.
                    args.extend(["--perms", "0555"].map(OsString::from));
                    ("--ro-bind-data", data(bytes)?)
                }
                (Entry::Shared, _) => ("--ro-bind", from(at)),
                (Entry::Granted(source) | Entry::ReadOnly(source), _) => {
                    ("--ro-bind", from(source))
                }
                (Entry::Writable(source), _)
                | (Entry::SecondPath { source, .. }, Some(Entry::Shared | Entry::Granted(_))) => {
                    ("--bind", from(source))
                }
                (Entry::Symlink(target) | Entry::SecondPath { first: target, .. }, _) => {
                    ("--symlink", from(target))
                }
                (Entry::Text(text), _) => ("--file", data(text)?),
                (Entry::Temporary, _) => ("--tmpfs", None),
                (Entry::Processes, _) => ("--proc", None),
                (Entry::Devices, _) => ("--dev", None),
            };
            args.extend([Some(option.into()), source, Some(at.into())].into_iter().flatten());
            made.push((at, entry));
        }
        args.extend(["--remount-ro", "/"].map(OsString::from));
        Ok(fds)
    }
}
