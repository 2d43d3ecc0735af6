//! The parts of the operating system that every jail gets.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::layout::{Entry, Layout};
use crate::bytes::Bytes;
use crate::error::{Doing, Result};

const DIRECTORIES: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /sys/devices/system/cpu";

/// `/etc` is an allowlist, because root owns its credentials and any configuration file may hold a
/// token. Shell start-up files are left out too: they export variables and reset `PATH`.
const ETC: &str = "alternatives ca-certificates chromium/master_preferences chromium.d \
    crypto-policies debian_version fonts groff inputrc \
    ld.so.cache ld.so.conf ld.so.conf.d locale.alias localtime lsb-release magic manpath.config \
    maven/logging maven/m2.conf mime.types os-release pki/ca-trust/extracted pki/java/cacerts \
    pki/tls/cert.pem pki/tls/certs/ca-bundle.crt pki/tls/openssl.cnf protocols services shells \
    ssl/ca-bundle.pem ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone vim";

/// Directories in `/etc`, by the start of their names, that an interpreter in `/usr` links to.
const ETC_VERSIONED: [&str; 3] = ["java", "perl", "python3"];

pub fn add(layout: &mut Layout) {
    let is_versioned = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        ETC_VERSIONED.iter().any(|start| name.starts_with(start.as_bytes()))
    };
    let versioned = entries("/etc").map(|entry| entry.path()).filter(is_versioned);
    let etc = ETC.split(' ').map(|name| Path::new("/etc").join(name)).chain(versioned);
    for path in DIRECTORIES.split(' ').map(PathBuf::from).chain(etc) {
        layout.share(path);
    }
    for configuration in ["/usr/etc", "/usr/local/etc", "/etc/chromium.d/apikeys"] {
        layout.hide(configuration);
    }
    for dir in ["/tmp", "/var/tmp", super::RUNTIME] {
        layout.put(dir, Entry::Temporary);
    }
    layout.put("/dev", Entry::Devices);
    layout.put("/proc", Entry::Processes);
    layout.put("/etc/mtab", Entry::Symlink("/proc/self/mounts".into()));
    if rustix::process::geteuid().is_root() {
        protect_kernel_settings(layout);
    }
}

/// Root's user id may write these even with no capability. Covering them also makes the kernel
/// refuse a fresh `/proc` in a nested namespace, where they would be writable again.
fn protect_kernel_settings(layout: &mut Layout) {
    let is_process =
        |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
    for entry in entries("/proc").filter(|entry| !is_process(entry)) {
        let writable =
            |file: &fs::Metadata| file.is_file() && file.permissions().mode() & 0o200 != 0;
        if entry.metadata().is_ok_and(|it| it.is_dir() || writable(&it)) {
            layout.put(entry.path(), Entry::Shared);
        }
    }
}

/// A read-only mount does not stop a connection to a socket in it. The kernel lists the bound
/// ones, which saves a search of everything shared. See proc_pid_net(5).
pub fn hide_sockets(layout: &mut Layout) -> Result<()> {
    let table = fs::read("/proc/net/unix").doing("read /proc/net/unix")?;
    let paths = table.split(|&b| b == b'\n').filter_map(|line| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        Some(PathBuf::from_bytes(line[start + 1..].into()))
    });
    paths.collect::<BTreeSet<_>>().into_iter().for_each(|path| layout.hide(path));
    Ok(())
}

/// What a directory lists, or nothing if it cannot be read.
pub fn entries(dir: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}
