//! Git directories that a view has removed. Its deletions of refs and objects are private, so the
//! removal lands as a whole or not at all.

use std::io;

use super::Core;
use crate::git::{self, Approval, Files, at};
use crate::holding::Edit;
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::version::{Kind, Side};

impl Core {
    /// Whether a view has removed a linked work tree's git directory.
    pub(super) fn is_removed(&self, own: &RelPath) -> bool {
        self.holding.entry(Side::Agent, own.as_bytes()).is_some_and(|(_, it)| it.is_gone())
    }

    /// The deletions that no held entry stands for, of what the views no longer have in `dir`.
    pub(super) fn private_deletions(&self, dir: &RelPath) -> io::Result<Vec<Edit>> {
        let (view, mut todo, mut found) =
            (self.overlay(Side::Agent), vec![dir.clone()], Vec::new());
        while let Some(next) = todo.pop() {
            for (path, kind) in self.tree.children(&next)? {
                let entry = self.holding.entry(Side::Agent, path.as_bytes()).map(|(_, it)| it);
                if entry.map_or(!view.has(&path), |it| it.terms.private) {
                    let rule = RuleInfo::builtin(Builtin::GitDirectory);
                    found.push(Edit::new(
                        Side::Agent,
                        &path,
                        self.tree.version(&path)?,
                        None,
                        rule,
                    ));
                }
                todo.extend((kind == Kind::Dir).then_some(path));
            }
        }
        Ok(found)
    }

    /// `git worktree remove` lands unasked if every held file that goes is as it was committed.
    pub(super) fn remove_work_trees(&mut self, dir: &RelPath) {
        for linked in self.repository(dir).work_trees.into_iter().skip(1) {
            let Some(root) = linked.root.filter(|it| !it.is_root() && self.is_removed(&linked.dir))
            else {
                continue;
            };
            let Some((side, parts)) = self.spent_work_tree(dir, &linked.dir, &root) else {
                continue;
            };
            let landed =
                self.land_proven(side, parts, "a work tree with nothing of its own is removed");
            if let Err(error) = landed {
                log::warn!("the removal of {root:?} stays held: {error}");
            } else if let Err(error) = self.drop_git_state(&linked.dir) {
                log::warn!("cannot tidy {:?}: {error}", linked.dir);
            }
        }
    }

    fn spent_work_tree(
        &mut self,
        dir: &RelPath,
        own: &RelPath,
        root: &RelPath,
    ) -> Option<(Side, Vec<Edit>)> {
        let (side, _) =
            self.holding.entry(Side::Agent, root.as_bytes()).filter(|it| it.1.is_gone())?;
        let held = [root, own].into_iter().flat_map(|top| self.holding.layer(side).within(top));
        let held: Vec<_> =
            held.filter(|(_, it)| !it.terms.private).map(|(path, _)| path.clone()).collect();
        let mut parts =
            held.iter().map(|path| self.held_edit(side, path)).collect::<Option<Vec<_>>>()?;
        let ties = [at(root, ".git"), at(own, "gitdir"), at(own, "commondir")];
        let files = parts
            .iter()
            .filter(|it| !ties.contains(&it.path) && it.old.is_some_and(|it| !it.is_dir()));
        let (paths, olds): (Vec<_>, Vec<_>) =
            files.map(|it| (it.path.strip_prefix(root), it.old)).unzip();
        let committed =
            git::spent(&self.tree, dir, own, &paths.into_iter().collect::<Option<Vec<_>>>()?)?;
        let is_committed = committed.into_iter().zip(olds).all(|(a, b)| Approval::is_same(a, b));
        parts.extend(self.private_deletions(own).ok()?);
        (self.may_land_unasked() && is_committed && parts.iter().all(|it| it.new.is_none()))
            .then_some((side, parts))
    }
}
