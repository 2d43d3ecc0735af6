//! Tells a project's directory from any other, wherever it has been moved to.
//!
//! Nothing is written into the project for this. Device numbers are left out, because they can
//! change at any reboot.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    /// The directory's birth time. Inode numbers are used again, and this tells those uses apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub born: Option<Timestamp>,
    /// When git made the repository in it. A copy that keeps file times has the same, and so does
    /// a project that was moved to another file system. A new clone has another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<Timestamp>,
}

/// What is at a path now.
#[derive(Debug, Clone, Copy)]
pub struct Directory {
    pub identity: Identity,
    /// Whether another birth time means another directory. Overlayfs gives a directory a new one
    /// at the first write in it.
    pub keeps_birth_time: bool,
}

impl Directory {
    pub fn at(path: &Path) -> Option<Self> {
        let meta = fs::metadata(path).ok().filter(fs::Metadata::is_dir)?;
        // Some file systems report the epoch for a birth time that they do not have.
        let born = meta.created().ok().and_then(|time| Timestamp::try_from(time).ok());
        let born = born.filter(|time| *time != Timestamp::UNIX_EPOCH);
        let is_overlay = rustix::fs::statfs(path)
            .is_ok_and(|system| system.f_type as u32 == libc::OVERLAYFS_SUPER_MAGIC as u32);
        let identity = Identity { inode: meta.ino(), born, repository: repository_made(path) };
        Some(Self { identity, keeps_birth_time: born.is_some() && !is_overlay })
    }

    /// Whether this is the directory that was recorded at the same path. Here a doubt counts for
    /// it, since some file systems number their inodes anew at each mount.
    pub fn is_still(&self, recorded: &Identity) -> bool {
        let now = &self.identity;
        if now.born.is_some() && now.born == recorded.born {
            // Directories that are made within one tick of the clock have the same birth time.
            return now.inode == recorded.inode || now.repository == recorded.repository;
        }
        if self.keeps_birth_time && recorded.born.is_some() {
            return false;
        }
        match (now.repository, recorded.repository) {
            (Some(now), Some(recorded)) => now == recorded,
            _ => now.inode == recorded.inode,
        }
    }

    /// Whether this is the directory that was recorded at another path. Here a doubt counts against it.
    pub fn was(&self, recorded: &Identity) -> bool {
        let now = &self.identity;
        now.inode == recorded.inode
            && match (now.born, recorded.born) {
                (Some(now), Some(recorded)) => now == recorded,
                _ => self.has_repository_of(recorded),
            }
    }

    /// Whether this is the recorded directory or a copy of it.
    pub fn has_repository_of(&self, recorded: &Identity) -> bool {
        recorded.repository.is_some() && self.identity.repository == recorded.repository
    }
}

/// The time of a file that git writes once, and that no view can change without an approval: a
/// sample hook, or the `.git` file of a linked work tree.
fn repository_made(root: &Path) -> Option<Timestamp> {
    let time_of = |name| {
        let file = fs::symlink_metadata(root.join(name)).ok().filter(fs::Metadata::is_file)?;
        Timestamp::try_from(file.modified().ok()?).ok()
    };
    time_of(".git/hooks/update.sample").or_else(|| time_of(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number 0 stands for no time.
    fn identity(inode: u64, born: i64, repository: i64) -> Identity {
        let time = |second| (second > 0).then(|| Timestamp::from_second(second).unwrap());
        Identity { inode, born: time(born), repository: time(repository) }
    }

    #[test]
    fn a_directory_is_known_in_its_place_and_elsewhere() {
        // What is there now, whether its birth time lasts, and what was recorded. Then whether it
        // counts as the same at the same path, and at another.
        for (case, now, keeps_birth_time, recorded, expected) in [
            ("unchanged", (1, 5, 7), true, (1, 5, 7), (true, true)),
            ("git init in it", (1, 5, 7), true, (1, 5, 0), (true, true)),
            ("cloned again onto its inode", (1, 6, 8), true, (1, 5, 7), (false, false)),
            ("a copy", (2, 6, 7), true, (1, 5, 7), (false, false)),
            ("inodes numbered anew", (2, 5, 7), true, (1, 5, 7), (true, false)),
            ("copied up by overlayfs", (1, 6, 0), false, (1, 5, 0), (true, false)),
            ("cloned again on overlayfs", (1, 6, 8), false, (1, 5, 7), (false, false)),
            ("no birth times", (1, 0, 7), false, (1, 0, 7), (true, true)),
            ("no birth times, numbered anew", (2, 0, 7), false, (1, 0, 7), (true, false)),
            ("no birth times, cloned again", (1, 0, 8), false, (1, 0, 7), (false, false)),
            ("no birth times and no git", (1, 0, 0), false, (1, 0, 0), (true, false)),
        ] {
            let now = Directory { identity: identity(now.0, now.1, now.2), keeps_birth_time };
            let recorded = identity(recorded.0, recorded.1, recorded.2);
            assert_eq!((now.is_still(&recorded), now.was(&recorded)), expected, "{case}");
        }
    }
}
