//! Gives the views their own refs and index, and syncs them with the host's.

mod adopt;
mod fork;
mod formats;
mod hidden;
mod judge;
mod names;
mod notes;
mod overlay;
mod push;
mod removal;
mod riders;
mod timer;
mod unasked;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Core, ViewId};
use crate::error::Result;
use crate::git::{
    self, BranchNames, Draft, Fault, Files, Judged, Memo, Memories, Report, Repository, Sides,
    State, Unseen, at,
};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Policy, Verdict};
use crate::version::{Kind, Side};
use judge::Judge;
use overlay::Overlay;
use timer::QUIET;

const RETRY: Duration = Duration::from_millis(250);
/// How often the host's refs are read where no watch reports on them.
const UNWATCHED: Duration = Duration::from_secs(1);

/// The rule in the records of what holdfs itself writes in a git directory.
pub const GIT_RULE: &str = "git-checked";

/// The record of such a write.
pub fn checked(path: &RelPath, detail: String) -> Event {
    Event {
        op: Op::Land,
        path: Some(path.clone()),
        verdict: Some(Verdict::Pass),
        rule: Some(GIT_RULE.into()),
        detail: Some(detail),
        ..Event::default()
    }
}

pub struct Git {
    state: State,
    key: String,
    /// Where the state is kept.
    dir: PathBuf,
    memos: HashMap<RelPath, (Memo, Judged)>,
    unseen: Unseen,
    marked: hidden::Marked,
    branch_names: BranchNames,
    /// `branch_names` may be out of date.
    tips_moved: bool,
    /// By git directory and branch: how many commits have been made again on top of the host's.
    replayed: BTreeMap<(RelPath, RelPath), usize>,
    /// What the last sync of each repository found.
    reports: BTreeMap<RelPath, Report>,
    /// Commits must pass the policy of each mounted view that has used git, or else of the last.
    writers: Vec<(Option<ViewId>, Arc<Policy>)>,
    due: Option<Instant>,
    last_write: Option<Instant>,
    last_stir: Option<Instant>,
    /// Syncs in a row that a lock was in the way of.
    retries: u32,
}

impl Git {
    pub fn open(dir: &Path) -> Result<Self> {
        Ok(Self {
            state: State::open(dir)?,
            key: blake3::hash(dir.as_os_str().as_encoded_bytes()).to_hex()[..8].into(),
            dir: dir.into(),
            memos: HashMap::new(),
            unseen: Unseen::open(dir)?,
            marked: hidden::Marked::default(),
            branch_names: BranchNames::default(),
            tips_moved: true,
            replayed: BTreeMap::new(),
            reports: BTreeMap::new(),
            writers: Vec::new(),
            due: None,
            last_write: None,
            last_stir: None,
            retries: 0,
        })
    }

    /// What is remembered of the repository in `dir`. It is read at the first call.
    fn memo(&mut self, dir: &RelPath) -> &mut (Memo, Judged) {
        let name = || format!("judged-{}.json", &blake3::hash(dir.as_bytes()).to_hex()[..16]);
        let open = || (Memo::default(), Judged::open(self.dir.join(name())));
        self.memos.entry(dir.clone()).or_insert_with(open)
    }

    /// Forgets a repository whose copy in the views begins or ends.
    fn take_memo(&mut self, dir: &RelPath) -> io::Result<Memo> {
        self.memo(dir);
        let (memo, mut judged) = self.memos.remove(dir).expect("it has just been read");
        judged.keep_only(&Default::default());
        judged.save().map(|()| memo)
    }

    pub fn policies(&mut self) -> impl Iterator<Item = &mut Arc<Policy>> {
        self.writers.iter_mut().map(|(_, policy)| policy)
    }

    pub fn replace_policy_of(&mut self, view: ViewId, policy: &Arc<Policy>) {
        for (_, old) in self.writers.iter_mut().filter(|it| it.0 == Some(view)) {
            *old = policy.clone();
        }
    }
}

impl Core {
    /// Whether commits wait to be judged, and no view has been mounted to say by which policy.
    pub fn git_needs_policy(&self) -> bool {
        self.git.writers.is_empty() && !self.git.state.forks.is_empty()
    }

    pub fn judge_commits_by(&mut self, policy: Arc<Policy>) {
        self.git.writers = vec![(None, policy)];
    }

    /// Lands what can land, and brings the host's work into the views.
    pub(super) fn sync_git(&mut self) {
        self.sync_repositories(true);
    }

    fn sync_repositories(&mut self, adopts: bool) {
        (self.git.due, self.git.reports) = (None, BTreeMap::new());
        // A submodule's commits land before the commit that names them.
        let mut dirs: Vec<_> = self.git.state.forks.keys().cloned().collect();
        dirs.sort_by_key(|dir| std::cmp::Reverse(dir.depth()));
        for dir in dirs {
            let mut report = self.sync_repository(&dir, adopts).unwrap_or_else(|fault| {
                let is_final = matches!(fault, Fault::Refused(_));
                let ahead = !is_final || self.has_own_history(&dir);
                let note = format!("holdfs cannot check it, so no commit lands: {fault}");
                Report {
                    notes: Vec::from_iter(ahead.then_some(note)),
                    ahead,
                    retry: !is_final,
                    ..Report::default()
                }
            });
            if let Err(error) = self.end_fork_if_level(&dir, &report) {
                report.notes.push(format!("cannot tidy the view's copy: {error}"));
            }
            self.git.reports.insert(dir, report);
        }
        if let Err(error) = self.git.state.save() {
            log::warn!("cannot save the state of git: {error}");
        }
        self.git.retries = match self.git.reports.values().any(|it| it.retry) {
            true => {
                self.sync_git_in(RETRY * (1 << self.git.retries.min(6)));
                self.git.retries + 1
            }
            false => 0,
        };
    }

    fn sync_repository(
        &mut self,
        dir: &RelPath,
        adopts: bool,
    ) -> std::result::Result<Report, Fault> {
        if !self.check_fork(dir)? {
            return Ok(Report { ahead: true, ..Report::default() });
        }
        if self.git.writers.is_empty() {
            return Err(io::Error::other("the rules cannot be loaded").into());
        }
        if self.is_young(dir) && !adopts {
            self.sync_git_in(QUIET);
            return Ok(Report { ahead: true, ..Report::default() });
        }
        self.follow_names();
        self.adopt(dir)?;
        self.remove_work_trees(dir);
        self.watch_git(dir);
        let mut repository = self.repository(dir);
        let removed = repository.work_trees.extract_if(1.., |it| self.is_removed(&it.dir));
        repository.elsewhere.extend(removed.map(|it| it.dir).collect::<Vec<_>>());

        self.git.memo(dir);
        let Self { tree, holding, tracked, naming, journal, store, git, views, .. } = self;
        let overlay = Overlay { tree, holding, side: Side::Agent };
        let draft = Draft::new(&overlay);
        let gate = Judge {
            overlay,
            tracked,
            references: &naming.references,
            policies: git.writers.iter().map(|it| &*it.1).collect(),
        };
        let view =
            git.writers.last().and_then(|it| views.get_mut(it.0?)).map(|it| (it.side, it.run));
        let record = &mut |path: &RelPath, detail| {
            let (view, run) = view.unzip();
            journal.append(&Event { view, run, ..checked(path, detail) }).map(drop)
        };
        let (approved, key, unseen) = (&git.state.approved, &git.key[..], &git.unseen);
        let (view, gate, named) = (&draft, &gate, &naming.references);
        let sides = Sides { tree, view, gate, approved, named, unseen, store, key, record };
        let mut fork = git.state.forks[dir].clone();
        let (memo, judged) = git.memos.get_mut(dir).expect("it has just been read");
        let names = git.branch_names.of_commits(tree, &repository);
        let mut report =
            git::sync(sides, &repository, Memories { fork: &mut fork, memo, judged, names })?;
        if let Err(error) = judged.save() {
            log::warn!("cannot save what has been judged in {dir:?}: {error}");
        }
        git.state.dropped.append(&mut report.dropped);
        git.tips_moved |= report.moved;
        for (name, count) in report.replayed.drain(..) {
            *git.replayed.entry((dir.clone(), name)).or_default() += count;
        }

        let changes = draft.into_changes();
        self.write_views(dir, changes)?;
        self.git.state.forks.insert(dir.clone(), fork);
        report.gone.iter().try_for_each(|dir| self.drop_git_state(dir))?;
        self.land_checkouts(&report.checkouts);
        self.uncover_progress(&repository)?;
        match self.git.has_rested(QUIET) {
            true => self.uncover_objects(dir)?,
            false => self.sync_git_in(QUIET),
        }
        Ok(report)
    }

    fn overlay(&self, side: Side) -> Overlay<'_> {
        Overlay { tree: &self.tree, holding: &self.holding, side }
    }

    fn repository(&self, dir: &RelPath) -> Repository {
        let view = self.overlay(Side::Agent);
        Repository::find(&self.tree, if self.is_young(dir) { &view } else { &self.tree }, dir)
    }

    /// Only the views have it.
    fn is_young(&self, dir: &RelPath) -> bool {
        !self.tree.has(&at(dir, "HEAD"))
    }

    /// The views have their own `refs`, so no lookup asks for these watches.
    fn watch_git(&mut self, dir: &RelPath) {
        let below = [("refs", usize::MAX), ("worktrees", 1), ("logs/refs", 0)];
        let below = below.map(|(name, depth)| (at(dir, name), depth));
        if !self.watch_trees([(dir.clone(), 0)].into_iter().chain(below).collect()) {
            self.sync_git_in(UNWATCHED);
        }
    }

    /// Watches each real directory, and those down to so many levels beneath it. Returns whether
    /// there was a watch for all of them.
    fn watch_trees(&mut self, mut todo: Vec<(RelPath, usize)>) -> bool {
        let mut is_watched = true;
        while let Some((next, depth)) = todo.pop() {
            if !self.tree.is_dir(&next) {
                continue;
            }
            is_watched &= self.host.watch(&next);
            let children = self.tree.children(&next).ok().filter(|_| depth > 0).unwrap_or_default();
            let dirs = children.into_iter().filter(|(_, kind)| *kind == Kind::Dir);
            todo.extend(dirs.map(|(path, _)| (path, depth - 1)));
        }
        is_watched
    }
}
