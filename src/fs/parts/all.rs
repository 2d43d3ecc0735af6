//! All the parts of one project, which the core's lock guards together.

use std::io;
use std::sync::Arc;

use super::caller::ViewId;
use super::claims::Claims;
use super::clock::Clock;
use super::descriptors::Descriptors;
use super::forks::Forks;
use super::git_timer::GitTimer;
use super::hashing::Hashing;
use super::hints::Hints;
use super::judge::{Judge, Ruling};
use super::notifier::Notifier;
use super::overwritten::Overwritten;
use super::pauses::Pauses;
use super::unflushed::Unflushed;
use super::views::{Located, NodeId, Refresh, View, Views};
use super::watches::Watches;
use crate::epoch::Epoch;
use crate::error::{Doing, Result};
use crate::gate::Gate;
use crate::git::Unseen;
use crate::holding::{Holding, Overlay, Shelf};
use crate::journal::SharedJournal;
use crate::path::RelPath;
use crate::project::Project;
use crate::store::{Limit, Store};
use crate::tree::Tree;
use crate::version::{Shape, Side};

/// It has no state of its own. Its methods only hand one part what it needs of the others.
pub struct Parts {
    pub tree: Tree,
    pub gate: Gate,
    pub journal: SharedJournal,
    pub store: Store,
    pub unseen: Arc<Unseen>,
    pub notifier: Arc<dyn Notifier>,
    pub epoch: Epoch,

    pub holding: Holding,
    pub shelf: Shelf,
    pub overwritten: Overwritten,
    pub judge: Judge,
    pub views: Views,
    pub watches: Watches,
    pub hashing: Hashing,
    pub hints: Hints,
    pub limit: Limit,
    pub unflushed: Unflushed,
    pub descriptors: Descriptors,
    pub forks: Forks,
    pub git_timer: GitTimer,
    pub pauses: Pauses,
    pub claims: Claims,
}

impl Parts {
    pub fn open(
        project: &Project,
        notifier: Arc<dyn Notifier>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let (epoch, dir) = (Epoch::default(), &project.holding_dir());
        let store = Store::open(&project.store_dir())?;
        let tree = project.tree()?;
        let holding = Holding::open(dir, store.clone(), epoch.clone())?;
        let journal = SharedJournal::open(&project.journal_dir())?;
        let objects = (dir.as_path(), holding.files().clone());
        let gate = Gate::new(&tree, journal.clone(), store.clone(), objects, epoch.clone());
        Ok(Self {
            gate: gate.doing("open the project")?,
            limit: Limit::read(&project.state, vec![project.store_dir(), dir.join("objects")])?
                .with_journal(journal.size()),
            shelf: Shelf::open(dir)?,
            overwritten: Overwritten::new(clock.clone()),
            forks: Forks::open(dir)?,
            unseen: Unseen::open(dir)?.into(),
            judge: Judge::new(&tree, &epoch, clock.clone()),
            views: Views::new(notifier.clone(), epoch.clone()),
            watches: Watches::new(tree.clone(), notifier.clone(), clock.clone()),
            hashing: Hashing::new(notifier.clone(), clock.clone()),
            hints: Hints::open(&project.state),
            unflushed: Unflushed::default(),
            descriptors: Descriptors::new(&tree),
            pauses: Pauses::new(notifier.clone(), clock.clone()),
            git_timer: GitTimer::new(notifier.clone(), clock),
            claims: Claims::default(),
            tree,
            journal,
            store,
            notifier,
            epoch,
            holding,
        })
    }

    pub fn side(&self, view: ViewId) -> Side {
        self.views[view].side()
    }

    pub fn overlay(&self, side: Side) -> Overlay<'_> {
        Overlay { tree: &self.tree, holding: &self.holding, side }
    }

    pub fn overlay_of(&self, view: ViewId) -> Overlay<'_> {
        self.overlay(self.side(view))
    }

    /// A view to change, with its files to read.
    pub fn view_mut(&mut self, view: ViewId) -> (&mut View, Overlay<'_>) {
        let view = &mut self.views[view];
        let overlay = Overlay { tree: &self.tree, holding: &self.holding, side: view.side() };
        (view, overlay)
    }

    pub fn refresh(&mut self, view: ViewId) -> Refresh<'_> {
        let view = &mut self.views[view];
        let overlay = Overlay { tree: &self.tree, holding: &self.holding, side: view.side() };
        Refresh::new(view, overlay, &mut self.watches)
    }

    pub fn locate(&self, view: ViewId, id: NodeId) -> io::Result<Located> {
        super::views::locate(&self.views[view], self.overlay_of(view), id)
    }

    /// The ruling on leaving something of `shape` at `path`, or on taking it away.
    pub fn rule(&self, view: ViewId, path: &RelPath, shape: Shape) -> io::Result<Ruling> {
        self.judge.rule(self.views[view].policy(), self.overlay_of(view), path, shape)
    }

    /// Brings what approved files name up to date.
    pub fn follow_names(&mut self) {
        self.judge.names.follow(&mut self.watches, self.forks.dropped_tips());
    }

    /// Comes before every verdict. Nothing in a git directory passes, so git's own writes do not wait.
    pub fn follow_names_for(&mut self, path: &RelPath) {
        if !path.is_in_git() {
            self.follow_names();
        }
    }
}
