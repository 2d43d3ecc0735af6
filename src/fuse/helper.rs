//! What the machine must have for a mount: the device and, for all but root, `fusermount3`.

use std::env;
use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use crate::bytes::{encode, show};
use crate::error::{Doing, Error, Result};
use crate::programs::{find_program, first_trusted};

const VARIABLE: &str = "FUSERMOUNT_PATH";
const NAME: &str = "fusermount3";

pub fn check_device() -> Result<()> {
    #[expect(clippy::disallowed_methods, reason = "opens the device, and writes nothing")]
    let Err(cause) = OpenOptions::new().read(true).write(true).open("/dev/fuse") else {
        return Ok(());
    };
    let hint = match cause.kind() {
        ErrorKind::PermissionDenied => {
            "let users open it, as most systems do: `sudo chmod 666 /dev/fuse`"
        }
        _ => "load the module with `sudo modprobe fuse`; in a container, pass `--device /dev/fuse`",
    };
    Err(Error::new(format_args!("cannot open /dev/fuse: {cause}")).hint(hint))
}

/// The mount helper.
pub fn fusermount(project_root: &Path) -> Result<PathBuf> {
    let found = match env::var_os(VARIABLE) {
        Some(given) => first_trusted([given.into()], project_root)?,
        None => find_program(NAME, project_root)?,
    };
    found.ok_or_else(|| {
        Error::new(format_args!("cannot find {NAME}, which mounts views for ordinary users")).hint(format_args!(
            "install it with `sudo apt install fuse3`, or set {VARIABLE} to its path outside the project"
        ))
    })
}

/// Keeps fuser from searching `PATH` itself. Call it before any thread starts.
pub fn pin_fusermount(project_root: &Path) {
    let path = fusermount(project_root).unwrap_or_else(|_| Path::new("/nonexistent").join(NAME));
    crate::sys::set_env_alone(VARIABLE, &path);
}

/// `lazily`: it leaves the mount table now, even if it is in use.
pub fn unmount(project_root: &Path, mountpoint: &Path, lazily: bool) -> Result<()> {
    // After a commit, git leaves a process behind for a moment to see to its maintenance.
    for pause in [0, 50, 200, 750].map(Duration::from_millis) {
        std::thread::sleep(pause);
        if unmount_unless_busy(project_root, mountpoint, lazily)? {
            return Ok(());
        }
    }
    Err(Error::new(format_args!("{} is busy", show(mountpoint))).hint(format_args!(
        "leave it and close its files, then try again; `fuser -vm {}` lists who uses it",
        show(mountpoint)
    )))
}

fn unmount_unless_busy(project_root: &Path, mountpoint: &Path, lazily: bool) -> Result<bool> {
    let flags = if lazily { UnmountFlags::DETACH } else { UnmountFlags::empty() };
    match rustix::mount::unmount(mountpoint, flags | UnmountFlags::NOFOLLOW) {
        Err(Errno::PERM) => {}
        Err(Errno::BUSY) => return Ok(false),
        done => return done.map(|()| true).doing(format_args!("unmount {}", show(mountpoint))),
    }
    let mut helper = Command::new(fusermount(project_root)?);
    helper.arg(if lazily { "-uz" } else { "-u" }).arg("--").arg(mountpoint);
    let output = helper.current_dir("/").env("LC_ALL", "C").stdin(Stdio::null()).output();
    let output = output.doing(format_args!("run {NAME}"))?;
    match encode(output.stderr.trim_ascii()) {
        _ if output.status.success() => Ok(true),
        said if said.ends_with("busy") => Ok(false),
        said => Err(Error::new(said)),
    }
}
