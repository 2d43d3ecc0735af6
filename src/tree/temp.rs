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
