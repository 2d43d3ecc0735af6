//! A directory's link count, which is two more than the directories that a view shows in it.

use std::collections::BTreeSet;
use std::io;

use super::Core;
use crate::path::RelPath;
use crate::tree::Stat;
use crate::version::{Kind, Side};

/// The kernel asks again after each change in a directory, so a count must be cheap.
const MOST_COMPARED: usize = 64;
/// What ext4 gives for a directory with too many, and btrfs for every one.
const UNCOUNTED: u32 = 1;

impl Core {
    /// `stat` is of what backs the directory.
    pub(super) fn link_count(&self, side: Side, dir: &RelPath, stat: &Stat) -> io::Result<u32> {
        let [agents, ides] = [Side::Agent, Side::Ide].map(|it| self.holding.layer(it));
        let real = match stat.id.dev {
            0 if self.holding.hides(side, dir.as_bytes()) => None,
            0 => self.real(side, dir)?.filter(Stat::is_dir),
            _ => Some(*stat),
        };
        if real.is_none() && side == Side::Agent && ides.beneath(dir).next().is_none() {
            return Ok(2 + self.holding.directories_in(dir));
        }
        let children = [agents, ides].map(|it| it.children(dir).take(MOST_COMPARED + 1));
        let held: BTreeSet<_> = children.into_iter().flatten().collect();
        let mut count = real.map_or(2, |it| it.nlink);
        if held.len() > MOST_COMPARED || count == UNCOUNTED {
            return Ok(UNCOUNTED);
        }
        for path in held {
            count += u32::from(self.listed(side, &path)?.is_some_and(|it| it.0 == Kind::Dir));
            count = count.saturating_sub(u32::from(real.is_some() && self.tree.is_dir(&path)));
        }
        Ok(count.max(UNCOUNTED))
    }
}
