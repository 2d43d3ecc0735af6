//! Read-only files served in place of those that tie a git directory to its work tree. The real
//! ones give paths that hold only where the git directory really is.

use std::fs::File;
use std::io::{self, Write};

use gix_config::file::Metadata;
use rustix::fs::{MemfdFlags, Mode, OFlags, SealFlags};

use super::submodule::Tie;
use super::{ExternalGit, Root, read_beneath, reopen};
use crate::content::{Readable, read_up_to};
use crate::path::RelPath;
use crate::tree::beneath::open_beneath;
use crate::tree::stat::Stat;
use crate::version::{Shape, Version};

/// The substitutes that may have no real file behind them, all directly in `.git`.
pub(super) const ADDED: [&str; 2] = ["commondir", "config.worktree"];

const CONFIG_LIMIT: u64 = 16 << 20;

impl ExternalGit {
    /// The content that `path` has instead of the real one.
    pub(super) fn substitute(&self, path: &RelPath) -> Option<Vec<u8>> {
        match path.as_bytes() {
            // With this file, git ignores `core.bare` and `core.worktree`.
            b".git/commondir" => Some(b".\n".into()),
            b".git/config.worktree" => self.worktree_config(),
            _ => {
                let tie = Tie::at(path)?;
                let (dir, rest) = self.place_of_tie(tie, path);
                self.layout.for_view(tie, path, &read_beneath(dir, rest, CONFIG_LIMIT)?)
            }
        }
    }

    fn place_of_tie<'a>(&self, tie: Tie, path: &'a RelPath) -> (&File, &'a [u8]) {
        match tie {
            Tie::Pointer => (&self.project, path.as_bytes()),
            Tie::Config => (&self.own, &path.as_bytes()[b".git/".len()..]),
        }
    }

    /// What the host needs in place of `landing`, a file that is about to land at `path`, if that has
    /// paths which hold only in a view.
    pub fn for_host(&self, path: &RelPath, landing: &impl Readable) -> io::Result<Option<Vec<u8>>> {
        let Some(tie) = Tie::at(path) else { return Ok(None) };
        self.layout.for_host(tie, path, &read_up_to(landing, CONFIG_LIMIT)?.unwrap_or_default())
    }

    /// The version that `path` had when it was the file that is now at `temp`, if it had a substitute.
    pub fn displaced(&self, path: &RelPath, temp: &RelPath) -> Option<Version> {
        let tie = Tie::at(path)?;
        let (dir, rest) = self.place_of_tie(tie, temp);
        let text = self.layout.for_view(tie, path, &read_beneath(dir, rest, CONFIG_LIMIT)?)?;
        Some(Version::of(self.shape_of(tie, temp)?, &text))
    }

    fn shape_of(&self, tie: Tie, path: &RelPath) -> Option<Shape> {
        let (dir, rest) = self.place_of_tie(tie, path);
        Some(Stat::of(&open_beneath(dir, rest, OFlags::PATH).ok()?).ok()?.shape)
    }

    /// `extensions.worktreeConfig` makes git heed `core.worktree` again, this file's last.
    fn worktree_config(&self) -> Option<Vec<u8>> {
        let shared = self.config(Root::Common, b"config")?;
        flag(&shared, "extensions.worktreeConfig").filter(|on| *on)?;
        let mut text =
            read_beneath(&self.own, b"config.worktree", CONFIG_LIMIT).unwrap_or_default();
        parse(&text)?.string("core.worktree").or(shared.string("core.worktree"))?;
        text.extend(b"\n[core]\n\tworktree = ..\n");
        Some(text)
    }

    pub(super) fn is_bare(&self) -> bool {
        let bare = |name: &[u8]| flag(&self.config(Root::Common, name)?, "core.bare");
        bare(b"config.worktree").or_else(|| bare(b"config")).unwrap_or(false)
    }

    fn config(&self, home: Root, rest: &[u8]) -> Option<gix_config::File> {
        parse(&read_beneath(self.dir(home), rest, CONFIG_LIMIT)?)
    }

    /// A substitute keeps its inode for as long as it keeps its content and mode.
    pub(super) fn open_substitute(
        &self,
        path: &RelPath,
        content: Vec<u8>,
        flags: OFlags,
    ) -> io::Result<File> {
        let shape = Tie::at(path).and_then(|tie| self.shape_of(tie, path)).unwrap_or(Shape::FILE);
        let version = Version::of(shape, &content);
        let mut files = self.substitutes.lock();
        if files.get(path).is_none_or(|(known, _)| *known != version) {
            files.insert(path.clone(), (version, sealed(&content, shape.mode)?));
        }
        reopen(&files[path].1, flags)
    }
}

fn sealed(content: &[u8], mode: u32) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create("holdfs-git", flags)?);
    file.write_all(content)?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(mode))?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file)
}

pub(super) fn parse(text: &[u8]) -> Option<gix_config::File> {
    gix_config::File::from_bytes_no_includes(text, Metadata::api(), Default::default()).ok()
}

fn flag(config: &gix_config::File, key: &str) -> Option<bool> {
    config.boolean(key).ok()?
}
