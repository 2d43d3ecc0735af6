//! Writes the files that holdfs itself owns: state, keys, mount points and scratch space.
//!
//! Callers must not pass a path in the project. `clippy.toml` refuses the calls that change files,
//! so every write is a call of this module, or is in another module that opts out as this one does.

#![expect(clippy::disallowed_methods, reason = "it owns holdfs's state, keys and scratch space")]

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;

use tempfile::{NamedTempFile, TempDir};

const PRIVATE_DIR: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

/// Gives `path` this content in one step, with mode 0600. Several processes may do so at once.
/// After a power loss the file may have its old content, or none.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    NewFile::with(path, content)?.rename_to(path)
}

/// As [`replace`], and flushes the file and its directory, so the content outlasts a power loss.
pub fn replace_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    let new = NewFile::with(path, content)?;
    new.file().sync_all()?;
    new.rename_to(path)?;
    flush_name(path)
}

/// As [`replace`], for a file that the user may have given another mode. It flushes the content,
/// and leaves [`flush_name`] to the caller.
pub fn replace_keeping_mode(path: &Path, content: &[u8]) -> io::Result<()> {
    let new = NewFile::with(path, content)?;
    if let Ok(old) = fs::metadata(path) {
        new.file().set_permissions(old.permissions())?;
    }
    new.file().sync_all()?;
    new.rename_to(path)
}

/// Makes a whole, flushed file in one step, or fails with [`io::ErrorKind::AlreadyExists`].
pub fn create_once(path: &Path, content: &[u8]) -> io::Result<()> {
    let new = NewFile::with(path, content)?;
    new.file().sync_all()?;
    new.0.persist_noclobber(path)?;
    Ok(())
}

/// Writes a file in place, with the usual mode. A reader may find only a part of it.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::write(path, content)
}

/// Opens a file to read, append to or lock, and makes it with mode 0600 if need be.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(PRIVATE_FILE).open(path)
}

/// Makes a socket at `path`, and listens on it.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    UnixListener::bind(path)
}

pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

pub fn remove_empty_dir(dir: &Path) -> io::Result<()> {
    fs::remove_dir(dir)
}

/// Flushes the directory around `path`, so that its creation or removal outlasts a power loss.
pub fn flush_name(path: &Path) -> io::Result<()> {
    File::open(dir_of(path))?.sync_all()
}

/// Makes a directory and its missing parents, with mode 0700. One that exists keeps its mode.
pub fn make_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_DIR).create(dir)
}

/// Gives a directory mode 0700, and anything else 0600.
pub fn close_to_others(path: &Path) -> io::Result<()> {
    let mode = if path.is_dir() { PRIVATE_DIR } else { PRIVATE_FILE };
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// A directory in `parent` with mode 0700, which is removed with its content when it is dropped.
pub fn scratch_dir(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    let private = Permissions::from_mode(PRIVATE_DIR);
    tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent)
}

/// A file with no name, on the file system of `dir`.
pub fn scratch_file(dir: &Path) -> io::Result<File> {
    tempfile::tempfile_in(dir)
}

/// A file under a temporary name, `.NAME.tmpXXXXXX`. It is removed unless it gets its real name.
pub struct NewFile(NamedTempFile);

impl NewFile {
    pub fn beside(path: &Path) -> io::Result<Self> {
        let prefix = format!(".{}.tmp", path.file_name().unwrap_or_default().display());
        tempfile::Builder::new().prefix(&prefix).tempfile_in(dir_of(path)).map(Self)
    }

    fn with(path: &Path, content: &[u8]) -> io::Result<Self> {
        let new = Self::beside(path)?;
        new.file().write_all(content)?;
        Ok(new)
    }

    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn rename_to(self, path: &Path) -> io::Result<()> {
        self.0.persist(path)?;
        Ok(())
    }
}

fn dir_of(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_reader_sees_one_whole_version_while_others_replace_the_file() {
        let dir = tempfile::tempdir().unwrap();
        let path = &dir.path().join("state.json");
        replace_durably(path, &[0; 9000]).unwrap();
        std::thread::scope(|scope| {
            for writer in 1..4 {
                scope.spawn(move || {
                    for _ in 0..30 {
                        replace(path, &[writer; 9000]).unwrap();
                        let seen = fs::read(path).unwrap();
                        assert_eq!(seen, [seen[0]; 9000]);
                    }
                });
            }
        });
        assert_eq!((mode(path), dir.path().read_dir().unwrap().count()), (0o600, 1));
    }

    #[test]
    fn a_failure_leaves_what_was_there_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let [key, taken] = ["key", "taken"].map(|name| dir.path().join(name));
        create_once(&key, b"first").unwrap();
        let error = create_once(&key, b"second").unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read(&key).unwrap(), b"first");
        make_dir(&taken).unwrap();
        assert_eq!(replace(&taken, b"text").unwrap_err().kind(), io::ErrorKind::IsADirectory);
        assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    }

    #[test]
    fn the_mode_that_the_user_gave_a_file_can_be_kept() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("rules.ron");
        replace_keeping_mode(&path, b"old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        replace_keeping_mode(&path, b"new").unwrap();
        assert_eq!((mode(&path), fs::read(&path).unwrap()), (0o640, b"new".into()));
    }
}
