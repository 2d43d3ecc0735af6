//! `--publish`
#![allow(unused, reason = "SKELETON")]

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::jailed::{Jail, Surroundings};
use super::server::Daemon;
use crate::error::Result;
use crate::jail::services::*;
use crate::user_environment::UserEnvironment;

pub struct Port;

impl Port {
    pub fn prepare(rule: &PublishRule, jail: &Surroundings) -> Result<Arc<Self>> {
        Err(crate::error::Error::new("SKELETON"))
    }
}

/// Brings the jail into line with its grants. It waits for nothing.
pub fn enforce(jail: &Jail) {}
