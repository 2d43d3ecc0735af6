//! The record of what confines a jail or a plain mount.

use std::collections::BTreeMap;

use super::protocol::Mounted;
use super::recorder::RunId;
use crate::error::{Doing, Result};
use crate::fs::FileSystem;
use crate::jail::Enforced;
use crate::journal::{Event, Op};
use crate::mask;
use crate::policy::Options;

pub fn of_jail(core: &FileSystem, id: RunId, options: &Options, enforced: Enforced) -> Result<()> {
    let Enforced { bubblewrap, env, mount_table, agent_config } = enforced;
    let event = event(id, options, Some(bubblewrap));
    let event = Event { env: Some(env), detail: agent_config, ..event };
    record(core, event, &mount_table)
}

/// A mount confines nobody, so its table has only the view itself.
pub fn of_mount(core: &FileSystem, run: u64, options: &Options, at: &Mounted) -> Result<()> {
    let event = Event { view: Some(at.view), ..event(RunId::of_mount(run), options, None) };
    record(core, event, &crate::mounts::line_of(&at.mountpoint)?)
}

fn record(core: &FileSystem, event: Event, mount_table: &[u8]) -> Result<()> {
    core.record_with(event, &mask::bytes(mount_table)).map(drop).doing("record the boundary")
}

fn event(id: RunId, options: &Options, bubblewrap: Option<String>) -> Event {
    let kernel = rustix::system::uname().release().to_string_lossy().into();
    let mut versions = BTreeMap::from([
        ("holdfs".into(), env!("CARGO_PKG_VERSION").into()),
        ("kernel".into(), kernel),
    ]);
    versions.extend(bubblewrap.map(|version| ("bubblewrap".into(), version)));
    let (versions, options) = (Some(versions), Some(options.words()));
    id.stamp(Event { op: Op::Boundary, versions, options, ..Event::default() })
}
