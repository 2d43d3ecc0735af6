//! What runs leave on the disk: their mount points, and what the last one was refused.

use std::fs;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::mountpoint::of_runs;
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::jail::RefusedHost;
use crate::mask;
use crate::own_files;
use crate::path::RelPath;
use crate::project::Project;

const REFUSED: &str = "refused.json";
const FORMAT: u32 = 1;

pub fn mountpoint(project: &Project, name: &str) -> Result<PathBuf> {
    let path = of_runs(project).join(name);
    let made = own_files::make_dir(&path);
    made.doing(format_args!("create {}", show(&path))).map(|()| path)
}

/// The mount point for the view of a first run.
pub fn prepare(project: &Project) -> Result<PathBuf> {
    clear(project)?;
    mountpoint(project, "view")
}

/// Removes all that earlier runs left mounted, as a killed daemon does. No run may be under way.
pub fn clear(project: &Project) -> Result<()> {
    let dir = of_runs(project);
    for dead in crate::mounts::beneath(&dir)?.iter().rev() {
        crate::fuse::unmount(&project.root, dead, true)?;
    }
    // Never recursively, in case one still shows the project. One that stays is in nobody's way.
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let _ = own_files::remove_empty_dir(&entry.path());
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Refused {
    v: u32,
    hosts: Vec<RefusedHost>,
    #[serde(default)]
    stood_in: Vec<RelPath>,
}

/// This only saves `status` from reading the journal, so a failure loses nothing.
pub fn remember_refused(project: &Project, hosts: &[RefusedHost], stood_in: &[RelPath]) {
    let path = project.state.join(REFUSED);
    // A host that has a passed value in its name is on the record, masked.
    let is_plain = |it: &&RefusedHost| mask::text(&it.host.to_string()) == it.host.to_string();
    let hosts: Vec<_> = hosts.iter().filter(is_plain).cloned().collect();
    let _ = match (&hosts[..], stood_in) {
        ([], []) => own_files::remove(&path),
        _ => serde_json::to_vec(&Refused { v: FORMAT, hosts, stood_in: stood_in.into() })
            .map_err(io::Error::from)
            .and_then(|text| own_files::write(&path, &text)),
    };
}

/// The hosts, and the dotenv files that were read without their values.
pub fn last_refused(project: &Project) -> (Vec<RefusedHost>, Vec<RelPath>) {
    let text = fs::read(project.state.join(REFUSED)).unwrap_or_default();
    let refused = serde_json::from_slice::<Refused>(&text).ok().filter(|it| it.v == FORMAT);
    refused.map(|last| (last.hosts, last.stood_in)).unwrap_or_default()
}
