//! Answers `undo` and `gc`, which read the journal before they take the core.

use std::ops::DerefMut;
use std::sync::Arc;

use serde_json::Value;

use super::protocol::Request;
use super::rules;
use super::socket::json;
use crate::error::{Error, Result};
use crate::fs::undo::Past;
use crate::fs::{Ages, Core};
use crate::journal::Process;
use crate::project::Project;

pub fn answer<Guard: DerefMut<Target = Core>>(
    project: &Project,
    core: impl FnOnce() -> Guard,
    request: &Request,
    by: &Arc<Process>,
) -> Result<Value> {
    match request {
        Request::Undo(wish) => {
            let policy = rules::load(project, &Default::default())?;
            let past = Past::read(&project.journal_dir(), wish)?;
            core().undo(past, &policy, wish, by).map(json)
        }
        Request::Gc(sweep) => {
            let ages = Ages::read(project)?;
            core().gc(ages, sweep, by).map(json)
        }
        _ => Err(Error::new("the request is neither `undo` nor `gc`")),
    }
}
