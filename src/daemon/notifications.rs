//! Says on the desktop that something is held, for the runs and mounts that asked.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::thread;
use std::time::Duration;

use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use super::desktop::Desktop;
use crate::error::Result;
use crate::fs::{FileSystem, ViewId, jobs};
use crate::holding::Change;
use crate::path::RelPath;
use crate::project::Project;

/// What is held for less than this was a temporary file.
const SETTLE: Duration = Duration::from_secs(2);
/// The least time between two notifications.
const PAUSE: Duration = Duration::from_secs(30);
const MOST_NAMED: usize = 3;
const LONGEST_NAME: usize = 80;

/// The mount or run that asked for notifications. They end when it does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subscriber {
    Mount(ViewId),
    Run(u64),
}

pub struct Notifications {
    core: FileSystem,
    title: String,
    /// Only the last one is notified.
    desktops: Mutex<Vec<(Subscriber, Desktop)>>,
}

impl Notifications {
    pub fn new(project: &Project, core: FileSystem) -> Self {
        let name = project.root.file_name().unwrap_or_default();
        let title = format!("Held in {}", encode(name.as_bytes()));
        Self { core, title, desktops: Mutex::default() }
    }

    /// Does nothing if no desktop is given.
    pub fn subscribe(&self, subscriber: Subscriber, desktop: Option<&Desktop>) {
        if let Some(desktop) = desktop {
            self.unsubscribe(subscriber);
            self.desktops.lock().push((subscriber, desktop.clone()));
            self.core.start_noting_newly_held();
        }
    }

    pub fn unsubscribe(&self, subscriber: Subscriber) {
        self.desktops.lock().retain(|(other, _)| *other != subscriber);
    }

    /// Shows a notification each time that `bell` says that a path is newly held.
    pub fn deliver(&self, bell: &Receiver<()>) {
        while bell.recv().is_ok() {
            let paths: HashSet<_> = self.core.take_newly_held();
            if paths.is_empty() || self.desktops.lock().is_empty() {
                continue;
            }
            thread::sleep(SETTLE);
            let changes = self
                .still_held(paths)
                .inspect_err(|error| log::warn!("{error}"))
                .unwrap_or_default();
            let labels: Vec<_> = changes.iter().map(|change| change.label().clone()).collect();
            let desktop = self.desktops.lock().last().map(|(_, desktop)| desktop.clone());
            if let Some(desktop) = desktop
                && !labels.is_empty()
            {
                desktop.show(&self.title, &body(&labels));
                thread::sleep(PAUSE);
            }
        }
    }

    /// The changes with one of `paths` that has been held ever since it was taken.
    fn still_held(&self, paths: HashSet<RelPath>) -> Result<Vec<Change>> {
        let mut job = self.core.job();
        let paths = jobs::still_held(&job, paths);
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        jobs::settle_queue(&mut job);
        let mut changes = jobs::held(&job)?;
        changes.retain(|change| change.paths().any(|path| paths.contains(path)));
        Ok(changes)
    }
}

fn body(labels: &[RelPath]) -> String {
    let named = labels.iter().take(MOST_NAMED);
    let mut lines: Vec<_> = named.map(|label| encode(label.as_bytes())).collect();
    if labels.len() > MOST_NAMED {
        lines.push(format!("and {} more", labels.len() - MOST_NAMED));
    }
    lines.push("See them with: holdfs diff".into());
    lines.join("\n")
}

/// Percent-encodes a name. `notify-send` expands backslashes and the desktop reads markup, so
/// neither of their notations will do.
fn encode(name: &[u8]) -> String {
    let mut text = String::new();
    for &byte in name {
        if text.len() >= LONGEST_NAME {
            return text + " (cut)";
        }
        if byte.is_ascii_alphanumeric() || b"./_-+".contains(&byte) {
            text.push(byte.into());
        } else {
            text += &format!("%{byte:02X}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notification_names_a_few_paths_with_no_markup() {
        let long = "x".repeat(200);
        let labels = ["<b>\\n", "a/b.rs", &long, "d", "e"].map(|name| RelPath::new(name).unwrap());
        let cut = &long[..LONGEST_NAME];
        assert_eq!(
            body(&labels),
            format!("%3Cb%3E%5Cn\na/b.rs\n{cut} (cut)\nand 2 more\nSee them with: holdfs diff")
        );
    }
}
