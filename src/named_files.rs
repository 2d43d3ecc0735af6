//! Makes what a command's caller names: a bundle, man pages, a signature, a mount point.

#![expect(clippy::disallowed_methods, reason = "it owns the files named on the command line")]

use std::path::Path;
use std::{fs, io};

use tempfile::NamedTempFile;

/// What to do if the name is taken.
#[derive(Clone, Copy)]
pub enum IfExists {
    Replace,
    Fail,
}

pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::write(path, content)
}

pub fn make_dir(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)
}

/// A file in `dir` that is removed again unless it is given to [`finish`].
pub fn begin(dir: &Path, prefix: &str) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(prefix).tempfile_in(dir)
}

/// Flushes a file from [`begin`], and gives it the name `path`.
pub fn finish(file: NamedTempFile, path: &Path, if_exists: IfExists) -> io::Result<()> {
    file.as_file().sync_all()?;
    match if_exists {
        IfExists::Replace => file.persist(path)?,
        IfExists::Fail => file.persist_noclobber(path)?,
    };
    Ok(())
}
