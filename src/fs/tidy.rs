//! Takes out of the queue what needs no decision: edits that came to nothing.

use std::io;

use super::nodes::{Backing, NodeId, Times};
use super::resolve::{Found, Place};
use super::{Core, ViewId};
use crate::holding::{Entry, Holding, ObjectId, Terms, Update};
use crate::path::RelPath;
use crate::policy::{Decision, Verdict};
use crate::tree::Stat;
use crate::version::{Shape, Side};

impl Core {
    /// Drops every held entry that the real tree has caught up with.
    pub(super) fn tidy(&mut self) -> io::Result<()> {
        for view in self.views.ids() {
            self.rejudge_trees(view)?;
        }
        self.merge_all();
        for side in [Side::Agent, Side::Ide] {
            let held = self.holding.layer(side).iter().filter(|(_, entry)| !entry.terms.private);
            for path in held.map(|(path, _)| path.clone()).collect::<Vec<_>>().iter().rev() {
                self.drop_if_moot(side, path)?;
            }
        }
        Ok(())
    }

    /// npm makes `node_modules` before `package.json`: a held tree can turn out to be private.
    pub(super) fn rejudge_trees(&mut self, view: ViewId) -> io::Result<()> {
        if self.views[view].side != Side::Agent {
            return Ok(());
        }
        let layer = self.holding.layer(Side::Agent);
        let is_new_tree = |(path, it): &(&RelPath, &Entry)| {
            it.is_live_hold()
                && it.terms.tree == Some(path.depth())
                && it.terms.base.is_none()
                && it.binding().is_none()
        };
        let mut updates = Vec::new();
        for (root, entry) in layer.iter().filter(is_new_tree) {
            let Decision { verdict, rule, tree } = self.rule(view, root, Shape::DIR)?.decision;
            if verdict != Verdict::Private || tree.as_ref() != Some(root) {
                continue;
            }
            updates.extend([(root, entry)].into_iter().chain(layer.beneath(root)).map(
                |(path, it)| {
                    let (tree, since) = (Some(root.depth()), it.terms.since);
                    let terms = Terms {
                        private: true,
                        opaque: path == root,
                        tree,
                        since,
                        ..Terms::default()
                    };
                    Update::Set(
                        Side::Agent,
                        path.clone(),
                        Entry { object: it.object, rule: rule.clone(), terms },
                    )
                },
            ));
        }
        self.holding.commit(updates)
    }

    pub(super) fn drop_if_moot(&mut self, side: Side, path: &RelPath) -> io::Result<bool> {
        let Some(entry) = self.holding.layer(side).get(path.as_bytes()).cloned() else {
            return Ok(false);
        };
        // A real file that cannot be read is not known to be the same, and shows as a conflict.
        let moot = self.is_moot(side, path, &entry).unwrap_or(false);
        if moot {
            self.let_go(side, std::slice::from_ref(path))?;
        }
        Ok(moot)
    }

    fn is_moot(&mut self, side: Side, path: &RelPath, entry: &Entry) -> io::Result<bool> {
        let real = self.tree.stat(path)?;
        let Some(id) = entry.object else {
            let other = self.holding.layer(if side == Side::Ide { Side::Agent } else { Side::Ide });
            return Ok(match real {
                None => !other.holds_within(path),
                Some(_) if entry.is_mask() => true,
                // The host has put something new in a directory that the view had emptied.
                Some(real) if real.is_dir() && entry.terms.base.is_some_and(|it| it.is_dir()) => {
                    let is_new = |name: Vec<u8>| {
                        path.join(name)
                            .is_ok_and(|it| self.holding.entry(side, it.as_bytes()).is_none())
                    };
                    !entry.terms.opaque
                        && self.tree.list(path)?.into_iter().any(|it| is_new(it.name))
                }
                Some(_) => false,
            });
        };
        let (Some(real), held) = (real, self.holding.stat(id)?) else { return Ok(false) };
        if held.is_dir() {
            return Ok(real.is_dir()
                && !entry.terms.opaque
                && (entry.terms.base.is_none() || real.shape == held.shape));
        }
        // Its other names, or a writer, would be parted from it.
        let in_use = held.nlink > 1 || self.dirty.contains_key(&Backing::Held(id));
        Ok(!in_use
            && (real.shape, real.size) == (held.shape, held.size)
            && self.tree.version(path)? == Some(self.holding.version(id)?))
    }

    /// Drops entries whose paths the real tree now has as the view had them. Open files follow.
    pub(super) fn let_go(&mut self, side: Side, paths: &[RelPath]) -> io::Result<()> {
        let object = |path: &RelPath| {
            let id = self.holding.layer(side).get(path.as_bytes())?.object?;
            Some((id, self.holding.stat(id).ok()))
        };
        let objects: Vec<_> = paths.iter().map(object).collect();
        self.holding.unset(paths.iter().map(|path| (side, path.clone())))?;
        self.epoch += 1;
        for (path, object) in paths.iter().zip(objects) {
            if let Some(((object, was), stat)) = object.zip(self.tree.stat(path)?) {
                self.follow_object(object, was, path, Found { stat, place: Place::Real })?;
            }
        }
        // Only now: news of a directory would part the files in it from their nodes.
        paths.iter().for_each(|path| self.changed(None, path));
        Ok(())
    }

    fn follow_object(
        &mut self,
        object: ObjectId,
        was: Option<Stat>,
        path: &RelPath,
        to: Found,
    ) -> io::Result<()> {
        let held = Backing::Held(object);
        for view in self.views.ids() {
            let (side, nodes) = (self.views[view].side, &self.views[view].nodes);
            // An editor writes to the held file through the approved file's node.
            let writes_to_it = |id: &NodeId| {
                let grant = nodes.get(*id).ok().and_then(|it| it.open.as_ref()?.grant.as_ref());
                grant.is_some_and(|it| it.backing == held)
            };
            let ids = [nodes.sharing(held), nodes.at(path.as_bytes()).filter(writes_to_it)];
            for id in ids.into_iter().flatten() {
                if self.resolve(side, path)?.is_none_or(|now| now.place != Place::Real) {
                    break;
                }
                let is_gated =
                    side == Side::Agent && self.rule(view, path, to.stat.shape)?.is(Verdict::Hold);
                let node = self.views[view].nodes.get(id)?;
                let (open, ino) = (node.open.as_ref(), node.borrowed_ino);
                // If the approved mode shuts us out, whoever has it open keeps the copy.
                if let Ok(file) = open.map(|_| self.tree.open(path)).transpose() {
                    self.follow(view, id, to, file.map(Into::into))?;
                    // Git has noted these, and stops a rebase if they change under it.
                    if let Some(Stat { id: file, atime, mtime, ctime, .. }) =
                        was.filter(|_| is_gated)
                    {
                        let node = self.views[view].nodes.get_mut(id)?;
                        // The number of a real file that has been replaced is free for the next one.
                        let is_safe = |it: &u64| *it >= Holding::ino(0);
                        node.borrowed_ino = ino.or(Some(file.ino)).filter(is_safe);
                        node.times = Some(Box::new(Times { atime, mtime, ctime }));
                    }
                }
            }
        }
        Ok(())
    }
}
