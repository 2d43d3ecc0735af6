//! The only unsafe code: system calls that no safe wrapper offers.
#![allow(unsafe_code)]

pub mod namespace;
pub mod process;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// A record lock as FUSE describes it. `end` is inclusive, and `i64::MAX` means "to the end".
#[derive(Debug, Clone, Copy)]
pub struct RangeLock {
    /// `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    pub kind: i32,
    pub start: u64,
    pub end: u64,
    pub pid: u32,
}

impl RangeLock {
    /// Takes or releases the lock for `file`'s open file description, without waiting.
    pub fn set(self, file: &File) -> io::Result<()> {
        self.fcntl(file, libc::F_OFD_SETLK).map(drop)
    }

    /// The lock that stands in this one's way, or one of kind `F_UNLCK`.
    pub fn blocker(self, file: &File) -> io::Result<Self> {
        self.fcntl(file, libc::F_OFD_GETLK)
    }

    fn fcntl(self, file: &File, command: i32) -> io::Result<Self> {
        const END: u64 = i64::MAX as u64;
        // SAFETY: `flock` is plain integers, for which zero is valid.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = self.kind as _;
        lock.l_whence = libc::SEEK_SET as _;
        lock.l_start = self.start as _;
        lock.l_len = if self.end >= END { 0 } else { (self.end - self.start + 1) as _ };
        // SAFETY: the descriptor is open for the call, and both commands take a `flock` pointer.
        if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } < 0 {
            return Err(io::Error::last_os_error());
        }
        let start = lock.l_start as u64;
        let end = if lock.l_len == 0 { END } else { start + lock.l_len as u64 - 1 };
        Ok(Self { kind: lock.l_type.into(), start, end, pid: lock.l_pid.max(0) as u32 })
    }
}

/// Sets a variable of this process's environment.
///
/// # Panics
/// If the process has a second thread.
pub fn set_env_alone(name: &str, value: &Path) {
    let threads = std::fs::read_dir("/proc/self/task").map(Iterator::count);
    assert!(matches!(threads, Ok(1)), "the environment is set before any thread starts");
    // SAFETY: no other thread exists that could be reading the environment.
    unsafe { std::env::set_var(name, value) }
}

/// Runs `work` on a thread that has a descriptor table of its own, with only the standard streams
/// in it. `work` must neither use nor drop a descriptor that it did not open, nor hand one out.
/// Before Linux 5.9 it does not run.
pub fn spawn_without_descriptors(work: impl FnOnce() + Send + 'static) {
    std::thread::spawn(move || {
        // SAFETY: the call takes no pointer. It closes only this new thread's copies of the
        // descriptors, so their owners on other threads keep theirs.
        let failed = unsafe {
            libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, libc::CLOSE_RANGE_UNSHARE) != 0
        };
        match failed {
            true => log::warn!("cannot start a thread: {}", std::io::Error::last_os_error()),
            false => work(),
        }
    });
}

/// The name of this process's user, wherever the system keeps its accounts.
pub fn user_name() -> Option<Vec<u8>> {
    let mut entry = std::mem::MaybeUninit::<libc::passwd>::uninit();
    let (mut texts, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
    let uid = rustix::process::geteuid().as_raw();
    // SAFETY: each pointer is to room of the size that the call expects. It leaves `found` null, or
    // points it at `entry`, whose name is then a C string within `texts`.
    unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), texts.as_mut_ptr(), texts.len(), &mut found);
        found.as_ref().map(|it| std::ffi::CStr::from_ptr(it.pw_name).to_bytes().into())
    }
}
