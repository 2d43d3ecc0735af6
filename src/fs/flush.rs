//! What an `fsync` must bring to the disk: the file, its name, its records, and the old content
//! that has been saved since the last time.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::nodes::{Backing, NodeId};
use super::{Core, ViewId};

/// Beyond this many saved files, one flush of their file system is cheaper than one for each.
pub const FEW_TO_FLUSH: usize = 32;

/// The work of an `fsync`, to be done outside the lock.
pub struct Flush {
    files: Vec<Arc<File>>,
    file_system: Option<Arc<File>>,
}

impl Flush {
    pub fn run(self) -> io::Result<()> {
        self.file_system.iter().try_for_each(rustix::fs::syncfs)?;
        self.files.iter().try_for_each(|file| file.sync_all())
    }
}

impl Core {
    pub fn fsync(&mut self, view: ViewId, id: NodeId) -> io::Result<Flush> {
        let saved = std::mem::take(&mut self.unflushed);
        let file_system = (saved.len() > FEW_TO_FLUSH).then(|| self.journal.sync_handle());
        let one_by_one = saved.iter().filter(|_| file_system.is_none());
        let mut files: Vec<_> =
            one_by_one.filter_map(|hash| self.store.get(hash).ok()).map(Arc::new).collect();
        files.push(self.journal.sync_handle());
        let node = self.views[view].nodes.get(id)?;
        let held = match &node.open {
            Some(open) => {
                files.push(open.grant.as_ref().map_or(&open.file, |grant| &grant.file).clone());
                matches!(
                    open.grant.as_ref().map_or(node.backing, |it| it.backing),
                    Backing::Held(_)
                )
            }
            None => {
                files.extend(
                    node.paths.first().and_then(|dir| self.tree.open(dir).ok()).map(Arc::new),
                );
                true
            }
        };
        files.extend(self.holding.sync_handles().into_iter().filter(|_| held));
        Ok(Flush { files, file_system })
    }
}
