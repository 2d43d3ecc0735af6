//! The editor of `holdfs edit`: its server, its address, and who is let in.

mod address;
mod server;
mod sign_in;

pub use address::{Address, Claim};
pub use server::Server;
pub use sign_in::{Admission, SignIn};

use std::io;

use rustix::rand::{GetRandomFlags, getrandom};

/// 128 random bits, as hexadecimal digits.
fn random_digits() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
