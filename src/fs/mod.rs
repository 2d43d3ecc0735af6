//! The file system without a kernel: both views, the gate and the queue, behind one lock.
//!
//! The methods of [`Core`] are the FUSE operations in all but their encoding, so tests can drive
//! them directly. None of them waits for a person, for another process or for the kernel.

mod absent;
mod attrs;
mod base;
mod boundary;
mod caches;
mod conflicts;
mod create;
mod cross;
mod decisions;
mod descriptors;
mod echoes;
mod flush;
mod gate;
mod gc;
mod git;
mod handles;
mod hints;
mod holes;
mod inspect;
mod io;
mod leftovers;
mod link_count;
mod locks;
mod lookup;
mod merge;
mod named;
mod nested;
mod newly_held;
mod nodes;
mod outbox;
mod reads;
mod record;
mod refusals;
mod reload;
mod remove;
mod rename;
mod replace;
mod resolve;
mod room;
mod seal;
mod secrets;
mod stand_ins;
mod style_sheets;
mod target;
mod tidy;
mod tracked;
pub mod undo;
mod versions;
mod view;
mod xattr;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

pub use attrs::Changes;
pub use caches::Notice;
pub use echoes::{Echo, Gone, Hint};
pub use gate::{Explanation, explain_unheld};
pub use gc::{Ages, Sweep, Swept};
pub use git::GIT_RULE;
pub use handles::Opened;
pub use locks::{CatchUp, LockOwner};
pub use lookup::{Attr, Listed};
pub use nodes::{NodeId, ROOT};
pub use outbox::{Outbox, Posted};
pub use secrets::SecretGrants;
pub use view::ViewId;

use crate::error::{Doing, Result};
use crate::holding::{Holding, Ids};
use crate::journal::{Event, Journal, Notary, Op, Process};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::project::Project;
use crate::store::{Limit, Store};
use crate::tree::{Owner, Tree};
use crate::version::Side;
use view::{View, Views};

/// What the core asks of the daemon. It is called under the lock, so it must not wait for it.
pub trait Host: Send {
    /// Starts reporting changes in a real directory to [`Core::host_reported`]. False if it cannot.
    fn watch(&mut self, dir: &RelPath) -> bool;
    /// [`Core::take_notices`] or [`Core::take_echoes`] has something.
    fn notices_waiting(&mut self, view: ViewId);
    /// [`Core::next_quiet`] has something.
    fn seal_deferred(&mut self);
    /// [`Core::sync_git_when_quiet`] has something, or has it sooner.
    fn git_due(&mut self);
    /// [`Core::next_scans`] has something.
    fn scans_waiting(&mut self);
    /// [`Core::take_newly_held`] has something.
    fn newly_held(&mut self);
    /// Closes a file within milliseconds, without keeping the caller.
    fn close_soon(&mut self, file: File);
    /// The means to wait for the watcher, if there is one.
    fn watcher(&self) -> Option<Arc<dyn CatchUp>>;
}

/// For a core with no kernel above it.
pub struct NoHost;

impl Host for NoHost {
    fn watch(&mut self, _: &RelPath) -> bool {
        false
    }
    fn notices_waiting(&mut self, _: ViewId) {}
    fn seal_deferred(&mut self) {}
    fn git_due(&mut self) {}
    fn scans_waiting(&mut self) {}
    fn newly_held(&mut self) {}
    fn close_soon(&mut self, _: File) {}
    fn watcher(&self) -> Option<Arc<dyn CatchUp>> {
        None
    }
}

/// Who asks for a change, and through which view.
#[derive(Clone)]
pub struct Caller {
    pub view: ViewId,
    pub owner: Owner,
    pub process: Arc<Process>,
}

impl Caller {
    /// By the program's name alone, so nothing may be granted for it.
    fn is_git(&self) -> bool {
        self.process.exe.file_name().is_some_and(|name| name == "git")
    }
}

pub struct Core {
    tree: Tree,
    holding: Holding,
    ids: Ids,
    journal: Journal,
    outbox: Outbox,
    store: Store,
    limit: Limit,
    tracked: tracked::Tracked,
    git: git::Git,
    naming: named::Naming,
    style_sheets: style_sheets::StyleSheets,
    hints: hints::Hints,
    views: Views,
    host: Box<dyn Host>,
    /// Files written since their hash was last recorded.
    dirty: HashMap<nodes::Backing, seal::Dirty>,
    resumable: seal::Resumable,
    unflushed: flush::Unflushed,
    descriptors: descriptors::Descriptors,
    /// Advances whenever a name changes, which ends every open file's leave to write.
    epoch: u64,
}

impl Core {
    /// Opens the project's state and completes a landing that a crash interrupted. The caller
    /// holds the project's lock file.
    pub fn open(project: &Project, host: Box<dyn Host>) -> Result<Self> {
        let store = Store::open(&project.store_dir())?;
        let last = crate::journal::last_event(&project.journal_dir());
        let tree = Tree::of_project(&project.root)?;
        let mut core = Self {
            descriptors: descriptors::Descriptors::new(&tree),
            tree,
            holding: Holding::open(&project.holding_dir(), store.clone())?,
            ids: Ids::open(&project.holding_dir())?,
            journal: Journal::open(&project.journal_dir())?,
            outbox: Outbox::default(),
            store,
            limit: Limit::read(
                &project.state,
                vec![project.store_dir(), project.holding_dir().join("objects")],
            )?,
            tracked: tracked::Tracked::default(),
            git: git::Git::open(&project.holding_dir())?,
            naming: named::Naming::default(),
            style_sheets: style_sheets::StyleSheets::default(),
            hints: hints::Hints::open(&project.state),
            views: Views::default(),
            host,
            dirty: HashMap::new(),
            resumable: seal::Resumable::default(),
            unflushed: flush::Unflushed::default(),
            epoch: 0,
        };
        if let Some(Err(error)) = last.map(|it| core.clear_leftovers(it)) {
            log::warn!("cannot remove a temporary file: {error}");
        }
        core.recover()?;
        core.clear_own_locks();
        core.clear_view_locks()
            .unwrap_or_else(|error| log::warn!("cannot clear git's locks: {error}"));
        Ok(core)
    }

    /// Begins a run. `mount` is its first record, which this completes.
    pub fn add_view(&mut self, side: Side, policy: Arc<Policy>, mount: Event) -> Result<ViewId> {
        let root = self
            .resolve(side, &RelPath::root())
            .and_then(resolve::present)
            .doing("read the project")?;
        let run = self.journal.next_seq();
        let mount = Event { op: Op::Mount, view: Some(side), run: Some(run), ..mount };
        self.journal.append(&mount).doing("write the journal")?;
        if self.git_needs_policy() {
            self.judge_commits_by(policy.clone());
        }
        let view = self.views.add(View::new(side, policy, run, root.stat));
        self.watch(view, ROOT);
        self.drop_old_hints();
        self.sync_git();
        Ok(view)
    }

    /// Ends a run, once the kernel sends no more requests for it, and flushes everything.
    pub fn remove_view(&mut self, view: ViewId) -> Result<()> {
        if self.views.get_mut(view).is_none() {
            return Ok(());
        }
        for handle in self.views[view].handles.keys().copied().collect::<Vec<_>>() {
            self.release(view, handle);
        }
        let settled = self.settle().and_then(|()| self.rejudge_trees(view).doing("tidy the queue"));
        // While the view is there, what lands is on the record as its run's.
        self.sync_git();
        let View { side, run, wrote, .. } = self.views.remove(view);
        if self.views.ids().is_empty() {
            self.clear_view_locks()
                .unwrap_or_else(|error| log::warn!("cannot clear git's locks: {error}"));
            self.sync_git();
        }
        if wrote {
            self.holding.discard_blank();
            self.holding.compact_beyond(1000);
            self.holding.sync().doing("flush the holding area")?;
        }
        let unmount =
            Event { op: Op::Unmount, view: Some(side), run: Some(run), ..Event::default() };
        self.journal
            .append(&unmount)
            .and_then(|_| self.journal.seal())
            .doing("seal the journal")?;
        settled
    }

    /// Records every write so far, git's included.
    pub fn settle_all(&mut self) -> Result<()> {
        self.settle().map(|()| self.sync_git())
    }

    /// Records every write so far, and flushes the journal.
    pub fn flush_journal(&mut self) -> Result<()> {
        self.settle_all()?;
        self.journal.sync_handle().sync_data().doing("flush the journal")
    }

    pub fn notary(&self) -> Arc<Notary> {
        self.journal.notary()
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The policy of the agent view, or else of any view.
    pub fn mounted_policy(&self) -> Option<Arc<Policy>> {
        let views = self.views.ids().into_iter().map(|id| &self.views[id]);
        views.min_by_key(|view| view.side).map(|view| view.policy.clone())
    }
}
