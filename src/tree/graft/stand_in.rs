//! Read-only files served in place of those that tie a git directory to its work tree. The real
//! ones give paths that hold only where the git directory really is.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_config::file::Metadata;
use rustix::fs::{MemfdFlags, OFlags, SealFlags};

use super::layout::{POINTER_LIMIT, normalize, pointer_target};
use super::{Graft, Home, read_beneath};
use crate::path::RelPath;
use crate::tree::inode;

/// The stand-ins that may have no real file behind them, all directly in `.git`.
pub(super) const ADDED: [&str; 2] = ["commondir", "config.worktree"];

const CONFIG_LIMIT: u64 = 16 << 20;

impl Graft {
    /// The content that `path` has instead of the real one.
    pub(super) fn stand_in(&self, path: &RelPath) -> Option<Vec<u8>> {
        match (path.as_bytes(), path.split()) {
            // With this file, git ignores `core.bare` and `core.worktree`.
            (b".git/commondir", _) => Some(b".\n".into()),
            (b".git/config.worktree", _) => self.worktree_config(),
            (_, ([_, ..], b".git")) => self.submodule_pointer(path),
            (whole, (_, b"config" | b"config.worktree")) if whole.starts_with(b".git/modules/") => {
                self.submodule_config(path)
            }
            _ => None,
        }
    }

    /// `extensions.worktreeConfig` makes git heed `core.worktree` again, this file's last.
    fn worktree_config(&self) -> Option<Vec<u8>> {
        let shared = self.config(Home::Common, b"config")?;
        flag(&shared, "extensions.worktreeConfig").filter(|on| *on)?;
        let mut text =
            read_beneath(&self.own, b"config.worktree", CONFIG_LIMIT).unwrap_or_default();
        parse(&text)?.string("core.worktree").or(shared.string("core.worktree"))?;
        text.extend(b"\n[core]\n\tworktree = ..\n");
        Some(text)
    }

    fn submodule_pointer(&self, path: &RelPath) -> Option<Vec<u8>> {
        let text = read_beneath(&self.root, path.as_bytes(), POINTER_LIMIT)?;
        let dir = path.parent();
        let target = self.layout.root.join(dir.as_os_str()).join(pointer_target(&text)?);
        let name = self.layout.name_of(&normalize(&target))?;
        let is_module = name.as_bytes().starts_with(b".git/modules/");
        is_module.then(|| [b"gitdir: ", &from(&dir, name.as_bytes())[..], b"\n"].concat())
    }

    /// The value is the one that `git submodule update` writes, so that it changes nothing.
    fn submodule_config(&self, path: &RelPath) -> Option<Vec<u8>> {
        let rest = path.as_bytes().strip_prefix(b".git/")?;
        let mut config = self.config(Home::Own, rest)?;
        let git_dir = self.layout.own.join(Path::new(OsStr::from_bytes(rest)).parent()?);
        let real = normalize(&git_dir.join(OsStr::from_bytes(&config.string("core.worktree")?)));
        let work_tree = real.strip_prefix(&self.layout.root).ok()?.as_os_str().as_bytes();
        let value = from(&path.parent(), work_tree);
        config.set_existing_raw_value("core.worktree", &value[..]).ok()?;
        Some(config.to_bstring().into())
    }

    pub(super) fn is_bare(&self) -> bool {
        let bare = |name: &[u8]| flag(&self.config(Home::Common, name)?, "core.bare");
        bare(b"config.worktree").or_else(|| bare(b"config")).unwrap_or(false)
    }

    fn config(&self, home: Home, rest: &[u8]) -> Option<gix_config::File> {
        parse(&read_beneath(self.dir(home), rest, CONFIG_LIMIT)?)
    }

    /// A stand-in keeps its inode for as long as it keeps its content.
    pub(super) fn open_stand_in(
        &self,
        path: &RelPath,
        content: Vec<u8>,
        flags: OFlags,
    ) -> io::Result<File> {
        let mut files = self.stand_ins.lock();
        if files.get(path).is_none_or(|(known, _)| *known != content) {
            let file = sealed(&content)?;
            files.insert(path.clone(), (content, file));
        }
        inode::reopen(&files[path].1, flags)
    }
}

fn sealed(content: &[u8]) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create("holdfs-git", flags)?);
    file.write_all(content)?;
    // Git rewrites a submodule's pointer in place. That write is held, and must not fail.
    inode::chmod(&file, 0o644)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file)
}

/// The way from `dir` up to the project's root and down to `to`.
fn from(dir: &RelPath, to: &[u8]) -> Vec<u8> {
    [&b"../".repeat(dir.depth()), to].concat()
}

fn parse(text: &[u8]) -> Option<gix_config::File> {
    gix_config::File::from_bytes_no_includes(text, Metadata::api(), Default::default()).ok()
}

fn flag(config: &gix_config::File, key: &str) -> Option<bool> {
    config.boolean(key).ok()?
}
