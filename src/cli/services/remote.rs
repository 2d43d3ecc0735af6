//! Finds the URL of the remote that `--remote` or `--push` names.
#![allow(unused, reason = "SKELETON")]

use super::Lookup;
use crate::error::Result;
use crate::jail::services::*;

pub fn to_fetch(rule: &RemoteRule, lookup: &Lookup) -> Result<RemoteRule> {
    Ok(rule.clone())
}

pub fn to_push(rule: &PushRule, lookup: &Lookup) -> Result<PushRule> {
    Ok(rule.clone())
}
