//! Finds the hosts of the keys that `--key` names.
#![allow(unused, reason = "SKELETON")]

use super::Lookup;
use crate::error::Result;
use crate::jail::services::*;

pub fn look_up(rule: &KeyRule, lookup: &Lookup) -> Result<Vec<KeyRule>> {
    Ok(vec![rule.clone()])
}

pub fn meaning(rule: &KeyRule, lookup: &Lookup) -> Result<String> {
    Ok("SKELETON".into())
}
