//! Resolving a conflict in favour of the held version.

use std::io;

use super::Core;
use crate::error::{Doing, Result};
use crate::holding::{Change, Pending, Update};
use crate::version::Kind;

impl Core {
    /// Makes the real tree's present versions the ones that these changes replace. Nothing lands:
    /// each gets a new id, and is approved or not as any other.
    pub fn rebase(&mut self, ids: &[String]) -> Result<Vec<Result<Change>>> {
        let selected = self.select(ids)?;
        let rebase =
            |it: Pending| self.rebase_one(&it).doing("update the holding area").map(|()| it.change);
        Ok(selected.into_iter().map(rebase).collect())
    }

    fn rebase_one(&mut self, pending: &Pending) -> io::Result<()> {
        let mut updates = Vec::new();
        for path in pending.parts.iter().filter(|it| it.conflict).map(|it| &it.path) {
            let Some(mut entry) = self.holding.layer(pending.side).get(path.as_bytes()).cloned()
            else {
                continue;
            };
            entry.terms.base = self.tree.version(path)?;
            if entry.terms.merged
                && let Some(base) = entry.terms.base.as_mut().filter(|base| base.kind == Kind::File)
            {
                (base.blake3, base.size) = self.store.put(&self.tree.open(path)?)?;
            }
            updates.push(Update::Set(pending.side, path.clone(), entry));
        }
        self.holding.commit(updates)
    }
}
