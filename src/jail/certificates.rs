//! The certificate authorities that the user trusts by way of `SSL_CERT_DIR`.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use super::layout::Layout;
use super::system::entries;

/// For each directory. A system's whole store has about 300 entries.
const MAX_ENTRIES: usize = 1000;
const MAX_SIZE: u64 = 1 << 20;

/// Gives the jail the certificates in a list of directories, and says whether it has any of them.
/// Such a directory may have keys too, so its files are shared one by one.
pub fn share_directories(layout: &mut Layout, list: &OsStr) -> bool {
    let mut has_any = false;
    for directory in env::split_paths(list).filter(|directory| directory.is_absolute()) {
        if layout.reach(&directory) {
            has_any = true;
            continue;
        }
        for file in entries(&directory).take(MAX_ENTRIES).map(|entry| entry.path()) {
            // Tracing refuses a path that leads through the project, which the agent writes.
            let traced = layout.bounds.trace(&file);
            if traced.is_ok_and(|traced| has_certificates_and_no_key(&traced.path)) {
                has_any |= layout.reach(&file) || layout.share(&file).is_some();
            }
        }
    }
    has_any
}

fn has_certificates_and_no_key(file: &Path) -> bool {
    if !file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_SIZE) {
        return false;
    }
    let bytes = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.contains("CERTIFICATE-----") && !text.contains("PRIVATE KEY")
}
