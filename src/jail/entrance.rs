//! Putting a granted path into a jail that is already running.
//!
//! The user made the jail's user namespace, and so has every capability in it. Only a process with
//! one thread can enter it, so the daemon starts `holdfs jail-mount` for each mount.

#![expect(clippy::disallowed_methods, reason = "it owns the mount points inside a running jail")]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{self, CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::bounds::Traced;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::open;
use crate::sys::namespace;

/// A jail's mount namespace. The jail's mounts last as long as this does.
pub struct Entrance(File);

/// What `holdfs jail-mount` does. Its standard input is the jail's mount namespace.
#[derive(clap::Args)]
pub struct Placement {
    /// Mounts SOURCE, a path of the host, at PLACE in the jail.
    #[arg(long, value_names = ["SOURCE", "PLACE"], num_args = 2)]
    bind: Vec<PathBuf>,
    /// Makes a symlink at PLACE, unless the jail has something there.
    #[arg(long, value_names = ["PLACE", "TARGET"], num_args = 2, allow_hyphen_values = true)]
    link: Vec<PathBuf>,
}

impl Entrance {
    /// `init` is the jail's first process.
    pub fn of(init: u32) -> io::Result<Self> {
        File::open(format!("/proc/{init}/ns/mnt")).map(Self)
    }

    /// Makes the symlinks that lead to `place`, and mounts `source` there if one is given.
    pub fn place(&self, source: Option<&Path>, place: &Traced) -> Result<()> {
        // The program's own path may name a newer version by now.
        let mut command = Command::new("/proc/self/exe");
        command.arg("jail-mount").env_clear().current_dir("/").stdout(Stdio::null());
        if let Some(source) = source {
            command.arg("--bind").args([source, &place.path]);
        }
        for (at, target) in &place.links {
            command.arg("--link").args([at, target]);
        }
        let ran = self.0.try_clone().and_then(|namespace| command.stdin(namespace).output());
        let output = ran.doing("enter the jail")?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = said.trim().trim_start_matches("error: ");
        Err(Error::new(format_args!("{} is not granted: {cause}", show(&place.path)))
            .hint("give a copy under another name, or start a jail with `holdfs run --read PATH`"))
    }
}

impl Placement {
    pub fn carry_out(&self) -> Result<()> {
        let stdin = io::stdin();
        let jail = stdin.as_fd();
        let owner = namespace::owner(jail).doing("find the jail's user namespace")?;
        move_into_link_name_space(owner.as_fd(), Some(LinkNameSpaceType::User))
            .doing("enter the jail's user namespace")?;
        let bind = match &self.bind[..] {
            [source, place] => {
                Some((detached_copy(source).doing("copy the grant's mount")?, place))
            }
            _ => None,
        };

        enter_writable_copy(jail).doing("enter the jail")?;
        for [at, target] in self.link.as_chunks().0 {
            make(at, |dir, name| fs::symlinkat(target, dir, name))
                .doing(format_args!("make the link {} in the jail", show(at)))?;
        }
        let Some((tree, place)) = bind else { return Ok(()) };
        mount_at(jail, &tree, place).map_err(|errno| match errno {
            Errno::LOOP | Errno::NOTDIR | Errno::INVAL => {
                Error::new("the jail has something of its own at that path")
            }
            errno => Error::new(format_args!("cannot mount it in the jail: {errno}")),
        })
    }
}

/// A mount can be copied only in a namespace where this process has the capability to mount.
fn detached_copy(source: &Path) -> io::Result<OwnedFd> {
    namespace::copy_mounts()?;
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(mount::open_tree(CWD, source, flags)?)
}

/// Enters a copy of the jail's mounts in which the root directory can be written. It stays
/// read-only for the jail, and what the jail shares with the host stays read-only here too.
fn enter_writable_copy(jail: BorrowedFd) -> io::Result<()> {
    move_into_link_name_space(jail, Some(LinkNameSpaceType::Mount))?;
    namespace::copy_mounts()?;
    Ok(mount::mount_remount("/", MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV, "")?)
}

fn mount_at(jail: BorrowedFd, tree: &OwnedFd, place: &Path) -> rustix::io::Result<()> {
    let kind = FileType::from_raw_mode(fs::fstat(tree)?.st_mode);
    make(place, |dir, name| match kind {
        FileType::Directory => fs::mkdirat(dir, name, Mode::RWXU),
        _ => fs::mknodat(dir, name, FileType::RegularFile, Mode::RUSR, 0),
    })?;
    move_into_link_name_space(jail, Some(LinkNameSpaceType::Mount))?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, "", open(place)?, "", flags)
}

/// Has `create` make an absolute path that does not exist, after the directories above it.
fn make(
    path: &Path,
    create: impl FnOnce(&OwnedFd, &Path) -> rustix::io::Result<()>,
) -> rustix::io::Result<()> {
    let mut dir = open(Path::new("/"))?;
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    let unless_there = |made| if made == Err(Errno::EXIST) { Ok(()) } else { made };
    for step in parent.iter().skip(1) {
        unless_there(fs::mkdirat(&dir, step, Mode::RWXU))?;
        dir = open_in(dir.as_fd(), step.as_ref())?;
    }
    unless_there(create(&dir, name.as_ref()))
}

fn open(path: &Path) -> rustix::io::Result<OwnedFd> {
    open_in(CWD, path)
}

/// The agent can put a symlink in `/tmp`, to lead a write into the project or the home.
fn open_in(dir: BorrowedFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    open::location(dir, path)
}
