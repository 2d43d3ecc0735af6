//! Namespaces of a jail.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::thread::UnshareFlags;

/// The user namespace that owns `namespace`. See ioctl_nsfs(2).
pub fn owner(namespace: BorrowedFd) -> io::Result<OwnedFd> {
    // SAFETY: the request takes no argument, and the descriptor is open for the call.
    let fd = unsafe { libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Moves this process to a copy of its mount namespace.
pub fn copy_mounts() -> io::Result<()> {
    // SAFETY: the hazard of this call is unsharing the descriptor table, which is not asked for.
    Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?)
}
