//! Keeps the views' git away from tracked files that it cannot read.
//!
//! Git rereads a file whose times it does not trust, and takes one that it cannot read for
//! modified. So the views' index marks hidden files as left out of the work tree. That is done
//! whenever a view is about to read or lock the index, so it follows each grant at once.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use crate::fs::base::Base;
use crate::fs::gate::Ruling;
use crate::fs::nodes::NodeId;
use crate::fs::{Core, ViewId};
use crate::git::{self, Draft, Repository};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::tree::{FileId, Owner, Stamp};
use crate::version::{Shape, Side};

/// What the marks in each index were made from.
#[derive(Default)]
pub struct Marked(HashMap<RelPath, Basis>);

struct Basis {
    index: Option<(FileId, Stamp)>,
    /// The policy and the grants of each view that hides something.
    hiders: Vec<(Arc<Policy>, Vec<RelPath>)>,
}

impl Basis {
    fn is_same(&self, other: &Self) -> bool {
        let mut pairs = self.hiders.iter().zip(&other.hiders);
        (self.index, self.hiders.len()) == (other.index, other.hiders.len())
            && pairs.all(|(ours, theirs)| Arc::ptr_eq(&ours.0, &theirs.0) && ours.1 == theirs.1)
    }
}

impl Core {
    pub fn set_user_inside(&mut self, view: ViewId, user: Owner) {
        self.views[view].user_inside = user;
    }

    /// A view is about to open the node. If that is an index, it may be replaced.
    pub(in crate::fs) fn index_opening(&mut self, view: ViewId, id: NodeId) {
        let path = self.views[view].nodes.get(id).ok().and_then(|node| node.paths.first());
        let Some(path) = path.filter(|path| path.name() == b"index").cloned() else { return };
        if !self.needs_marks() {
            return;
        }
        let policy = &self.views[view].policy;
        let decision = policy.judge_committed(&path, Shape::FILE, &self.surroundings(None));
        let ruling = Ruling { path, decision, group: None, base: Base::Unread };
        // The marks are a write to the index, for which the views need their own copy.
        if ruling.decision.rule.id == "git-index"
            && let Err(error) = self.git_written(view, &ruling)
        {
            log::warn!("cannot copy {:?} for the views: {error}", ruling.path);
        }
    }

    fn needs_marks(&self) -> bool {
        !self.hiders().is_empty()
            || self.git.state.forks.values().any(|fork| !fork.hidden.is_empty())
    }

    fn hiders(&self) -> Vec<(Arc<Policy>, Vec<RelPath>)> {
        let views = self.views.ids().into_iter().map(|id| &self.views[id]);
        let hiders = views.filter(|view| view.side == Side::Agent && view.policy.hides_any());
        hiders.map(|view| (view.policy.clone(), view.secrets.granted_paths())).collect()
    }

    fn basis(&self, index: &RelPath) -> io::Result<Basis> {
        let found = self.resolve(Side::Agent, index)?;
        let index = found.map(|found| (found.stat.id, found.stat.stamp()));
        Ok(Basis { index, hiders: self.hiders() })
    }

    /// Brings the marks up to date, if `path` is an index of a forked repository or its lock.
    pub(super) fn mark_hidden(&mut self, view: ViewId, path: &RelPath) -> io::Result<()> {
        if !matches!(path.name(), b"index" | b"index.lock") || !self.needs_marks() {
            return Ok(());
        }
        let own = path.parent();
        let (dir, index) = (Repository::common(&own), git::at(&own, "index"));
        let basis = self.basis(&index)?;
        let Some(fork) = self.git.state.forks.get(&dir) else { return Ok(()) };
        if self.git.marked.0.get(&index).is_some_and(|last| last.is_same(&basis)) {
            return Ok(());
        }
        let context = self.context();
        let is_hidden = |path: &RelPath| {
            let hides = |(policy, granted): &(Arc<Policy>, Vec<RelPath>)| {
                policy.hidden(path, &context).is_some()
                    && !granted.iter().any(|granted| path.starts_with(granted))
            };
            let is_agents = || {
                let found = self.resolve(Side::Agent, path).ok().flatten();
                found.is_some_and(|found| found.own_object(Side::Agent).is_some())
                    && self.tree.peek(path).is_err()
            };
            basis.hiders.iter().any(hides) && !is_agents()
        };
        let (overlay, mut hidden) = (self.overlay(Side::Agent), fork.hidden.clone());
        let draft = Draft::new(&overlay);
        let (repository, user) = (self.repository(&dir), self.views[view].user_inside);
        let marked = git::mark_hidden(&draft, (&repository, &own), user, &mut hidden, is_hidden);
        let changes = draft.into_changes();
        drop(context);
        if let Err(fault) = marked {
            log::debug!("the marks in {index:?} stay as they are: {fault}");
            return Ok(());
        }
        if !changes.is_empty() {
            self.git.state.forks.entry(dir.clone()).and_modify(|fork| fork.hidden = hidden);
            self.git.state.save()?;
            self.write_views(&dir, changes)?;
        }
        let basis = self.basis(&index)?;
        self.git.marked.0.insert(index, basis);
        Ok(())
    }
}
