//! Finds the key with which `--sign` signs.
#![allow(unused, reason = "SKELETON")]

use super::Lookup;
use crate::error::Result;
use crate::jail::services::*;

pub fn look_up(lookup: &Lookup) -> Result<Option<String>> {
    Ok(None)
}
