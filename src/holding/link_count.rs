//! A directory's link count, which is two more than the directories that a view shows in it.

use std::collections::BTreeSet;
use std::io;

use super::area::Holding;
use super::overlay::Overlay;
use crate::path::RelPath;
use crate::tree::Stat;
use crate::version::{Kind, Side};

/// The kernel asks again after each change in a directory, so a count must be cheap.
const MOST_COMPARED: usize = 64;
/// What ext4 gives for a directory with too many, and btrfs for every one.
const UNCOUNTED: u32 = 1;

impl Overlay<'_> {
    /// `stat` is of what backs the directory.
    pub fn link_count(&self, dir: &RelPath, stat: &Stat) -> io::Result<u32> {
        let Self { tree, holding, side } = *self;
        let real = match Holding::object_of(stat.id) {
            None => Some(*stat),
            Some(_) if holding.hides(side, dir.as_bytes()) => None,
            Some(_) => self.real(dir)?.filter(Stat::is_dir),
        };
        let has_nothing_there = |other| holding.layer(other).beneath(dir).next().is_none();
        if real.is_none() && side.is_confined() && side.others().all(has_nothing_there) {
            return Ok(2 + holding.directories_in(side, dir));
        }
        let children = |side| holding.layer(side).children(dir).take(MOST_COMPARED + 1);
        let held: BTreeSet<_> = Side::ALL.into_iter().flat_map(children).collect();
        let mut count = real.map_or(2, |real| real.nlink);
        if held.len() > MOST_COMPARED || count == UNCOUNTED {
            return Ok(UNCOUNTED);
        }
        for path in held {
            count += u32::from(self.listed(&path)?.is_some_and(|(kind, _)| kind == Kind::Dir));
            count = count.saturating_sub(u32::from(real.is_some() && tree.is_dir(&path)));
        }
        Ok(count.max(UNCOUNTED))
    }
}
