//! `--key`
#![allow(unused, reason = "SKELETON")]

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::jailed::{Jail, Surroundings};
use super::server::Daemon;
use crate::error::Result;
use crate::jail::services::*;
use crate::user_environment::UserEnvironment;

pub struct Key;

impl Key {
    pub fn prepare(
        rule: &KeyRule,
        jail: &Surroundings,
        user: &UserEnvironment,
    ) -> Result<Arc<Self>> {
        Err(crate::error::Error::new("SKELETON"))
    }
}

/// Brings the jail into line with its grants. It waits for nothing.
pub fn enforce(jail: &Jail) {}
