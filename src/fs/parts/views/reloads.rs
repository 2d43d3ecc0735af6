//! Makes an editor reload a file whose save has been rejected.
//!
//! The editor still has the rejected text, and the real file has not changed. So the view shows a
//! later time for that file. It keeps showing it, because editors ignore a time that goes back.

use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use crate::path::RelPath;
use crate::tree::{FileId, Stamp, Stat};

/// VS Code compares times in milliseconds.
const TICK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Reloads {
    /// The paths at which the view has had a save held. Another view may take that save over.
    saved: HashSet<RelPath>,
    /// The time to show for a real file, for as long as it has that stamp.
    times: HashMap<FileId, (Stamp, SystemTime)>,
}

impl Reloads {
    pub(super) fn note_save(&mut self, path: &RelPath) {
        self.saved.insert(path.clone());
    }

    /// Returns whether the view has had a save of `path` held since the last call.
    pub(super) fn take_save(&mut self, path: &RelPath) -> bool {
        self.saved.remove(path)
    }

    pub(super) fn make_newer(&mut self, real: &Stat) {
        let shown = self.time_of(real).unwrap_or(real.mtime);
        let time = SystemTime::now().max(shown.checked_add(TICK).unwrap_or(shown));
        self.times.insert(real.id, (real.stamp(), time));
    }

    pub(super) fn time_of(&self, real: &Stat) -> Option<SystemTime> {
        let (stamp, time) = self.times.get(&real.id)?;
        (*stamp == real.stamp()).then_some(*time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reload_is_later_than_the_last_until_the_file_itself_changes() {
        let file = Stat::of(&tempfile::tempfile().unwrap()).unwrap();
        let real = Stat { mtime: file.mtime + Duration::from_secs(3600), ..file };
        let mut reloads = Reloads::default();
        for ticks in 1..3 {
            reloads.make_newer(&real);
            assert_eq!(reloads.time_of(&real), Some(real.mtime + TICK * ticks));
        }
        assert_eq!(reloads.time_of(&Stat { size: 1, ..real }), None);
    }
}
