//! The held saves that an editor is replacing, until the later save is complete.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::clock::Clock;
use crate::holding::Shelved;
use crate::journal::Process;
use crate::path::RelPath;

/// Some programs save by taking the old file away and making a new one. After this long, a new file
/// at the path is no longer taken for the second half of that.
const ONE_SAVE: Duration = Duration::from_secs(5);

pub struct Earlier {
    pub save: Shelved,
    pub replaced_by: Arc<Process>,
}

pub struct Overwritten {
    clock: Arc<dyn Clock>,
    /// The oldest first.
    saves: HashMap<RelPath, Vec<Earlier>>,
    /// Those that were removed or renamed away, and when.
    removed: Vec<(Instant, Earlier)>,
}

impl Overwritten {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, saves: HashMap::new(), removed: Vec::new() }
    }

    pub fn note(&mut self, earlier: Earlier) {
        self.saves.entry(earlier.save.path.clone()).or_default().push(earlier);
    }

    pub fn note_removed(&mut self, earlier: Earlier) {
        let now = self.clock.now();
        self.removed.retain(|(since, _)| now - *since < ONE_SAVE);
        self.removed.push((now, earlier));
    }

    /// A person has decided on the path, so its removal is no longer the start of a save.
    pub fn forget_removed(&mut self, path: &RelPath) {
        self.removed.retain(|(_, earlier)| earlier.save.path != *path);
    }

    fn recently_removed(&self) -> impl Iterator<Item = &Earlier> {
        let recent = self.removed.iter().filter(|(since, _)| self.clock.now() - *since < ONE_SAVE);
        recent.map(|(_, earlier)| earlier)
    }

    pub fn has(&self, path: &RelPath) -> bool {
        self.saves.contains_key(path)
            || self.recently_removed().any(|earlier| earlier.save.path == *path)
    }

    /// The paths whose saves have been overwritten, and not merely removed.
    pub fn paths(&self) -> Vec<RelPath> {
        self.saves.keys().cloned().collect()
    }

    /// The earlier saves of `path`, the oldest first.
    pub fn take(&mut self, path: &RelPath) -> Vec<Earlier> {
        let now = self.clock.now();
        let removed = self.removed.extract_if(.., |(_, earlier)| earlier.save.path == *path);
        let recent = removed.filter(|(since, _)| now - *since < ONE_SAVE);
        recent
            .map(|(_, earlier)| earlier)
            .chain(self.saves.remove(path).unwrap_or_default())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::clock::StillClock;
    use crate::policy::{Builtin, RuleInfo};
    use crate::version::{Shape, Version};

    #[test]
    fn a_removed_save_is_forgotten_after_a_while_and_an_overwritten_one_never() {
        let (clock, path) = (StillClock::new(), RelPath::new("Makefile").unwrap());
        let earlier = |text: &str| {
            let (version, rule) =
                (Version::of(Shape::FILE, text.as_bytes()), RuleInfo::builtin(Builtin::Unknown));
            let save = Shelved {
                path: path.clone(),
                base: None,
                version,
                rule,
                process: None,
                is_save: true,
            };
            Earlier { save, replaced_by: Arc::default() }
        };
        let mut overwritten = Overwritten::new(clock.clone());
        overwritten.note_removed(earlier("removed"));
        assert!(overwritten.has(&path));
        clock.pass(ONE_SAVE);
        assert!(!overwritten.has(&path));
        overwritten.note(earlier("kept"));
        clock.pass(ONE_SAVE);
        let sizes = Vec::from_iter(overwritten.take(&path).iter().map(|one| one.save.version.size));
        assert_eq!(sizes, [4]);
        assert!(!overwritten.has(&path));
    }
}
