//! The names of files that are on their way into the real tree, or out of it.

use std::io;

pub(super) const TEMP_PREFIX: &str = ".holdfs-";

pub fn temp_name() -> io::Result<String> {
    let mut random = [0; 8];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    Ok(format!("{TEMP_PREFIX}{:016x}", u64::from_ne_bytes(random)))
}

pub fn is_temp_name(name: &[u8]) -> bool {
    let digits = name.strip_prefix(TEMP_PREFIX.as_bytes());
    digits.is_some_and(|digits| digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit))
}

/// Whether a landing uses this name for a file that is coming or going: a temporary name, a dash
/// and more. No view has such a name. It could read a secret under it, or alter what was approved.
pub fn is_landing_name(name: &[u8]) -> bool {
    let parts = name.split_at_checked(TEMP_PREFIX.len() + 16);
    parts.is_some_and(|(temp, rest)| rest.starts_with(b"-") && is_temp_name(temp))
}
