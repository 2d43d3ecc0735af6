//! `--sign`
#![allow(unused, reason = "SKELETON")]

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::jailed::{Jail, Surroundings};
use super::server::Daemon;
use crate::error::Result;
use crate::jail::services::*;
use crate::user_environment::UserEnvironment;

pub struct Signer;

impl Signer {
    pub fn prepare(jail: &Surroundings, user: &UserEnvironment) -> Result<Arc<Self>> {
        Err(crate::error::Error::new("SKELETON"))
    }
}

/// Serves a connection from the jail with this number, on a thread of its own.
pub fn serve(daemon: &Daemon, jail: u64, stream: UnixStream) {}
