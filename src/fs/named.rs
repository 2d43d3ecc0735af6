//! Keeps what approved files name up to date, and finds what a held change would add to it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Core;
use super::resolve::Place;
use crate::holding::{Named, Pending, Rider};
use crate::path::RelPath;
use crate::references::{self, Content, Extent, OuterInputs, Outside, References, Sources, Target};
use crate::version::{Kind, Shape, Side};

/// The most files that are shown for what one change names.
const MOST_SHOWN: usize = 200;
/// Beyond this many paths to look at again, the whole project is walked.
const MOST_HINTS: usize = 10_000;
/// The least time between two walks that make up for a missing watch.
const UNWATCHED: Duration = Duration::from_secs(1);

/// It is worked out when a verdict first needs it, so a run that writes nothing does not wait for it.
#[derive(Default)]
pub struct Naming {
    pub references: References,
    sources: Option<Sources>,
    outside: Vec<Outside>,
    /// Where the real tree may have changed, and whether all beneath may have.
    hints: BTreeMap<RelPath, bool>,
    is_stale: bool,
    /// When to walk again, if a watch could not be had.
    expiry: Option<Instant>,
    must_walk: bool,
    outer: Option<OuterInputs>,
    /// When to look again at the repository around the project, and at what could not be read.
    next_check: Option<Instant>,
}

impl Naming {
    /// The files from which references start, once they have been found, and the users' set-ups.
    pub fn inputs(&self) -> Option<(&Sources, &[Outside])> {
        Some((self.sources.as_ref()?, &self.outside))
    }

    /// A view has made or left the directory at `path` with this shape, and the gate let that pass.
    pub fn note_mode(&mut self, path: &RelPath, shape: Shape) {
        if let Some(sources) = self.sources.as_mut().filter(|_| shape.is_closed_dir()) {
            sources.know(path);
        }
    }

    /// Finds out about what no watch reports.
    fn check_unwatched(&mut self) {
        let now = Instant::now();
        if self.next_check.is_none_or(|due| now < due) {
            return;
        }
        self.must_walk |= self.references.is_provisional();
        self.is_stale |= self.outer.as_ref().is_some_and(OuterInputs::have_changed);
        self.next_check = Some(now + UNWATCHED);
    }
}

/// The files of a view.
struct InView<'a>(&'a Core, Side);

impl Content for InView<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        Some(self.0.resolve(self.1, path).ok()??.stat.shape.kind)
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        match self.0.resolve(self.1, path).ok()?? {
            found if found.stat.is_dir() => None,
            super::resolve::Found { place: Place::Held(id, _), .. } => {
                self.0.holding.read(id, limit).ok()?
            }
            _ => self.0.tree.bytes(path, limit),
        }
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        let entries = self.0.list(self.1, dir).unwrap_or_default().into_iter();
        entries.filter_map(|it| Some((dir.join(it.name).ok()?, it.kind))).collect()
    }
}

impl Core {
    /// Takes in the set-up of whoever starts a view or asks a question.
    pub fn look_outside(&mut self, outside: Outside) {
        self.naming.outside.retain(|it| *it != outside);
        self.naming.outside.insert(0, outside);
        self.naming.is_stale = true;
    }

    /// The real tree has changed at `path`, or beneath it if `deeply`.
    pub(super) fn names_may_differ(&mut self, path: &RelPath, deeply: bool) {
        self.branches_may_differ(path);
        let naming = &mut self.naming;
        let Some(sources) = &naming.sources else { return };
        let deeply = deeply || sources.depend_on(path);
        if naming.references.is_outdated_by(path, &self.tree) {
            naming.is_stale = true;
            self.epoch += 1;
        }
        if deeply {
            naming.hints.insert(path.clone(), true);
        }
        if naming.hints.len() > MOST_HINTS {
            naming.hints.clear();
            naming.must_walk = true;
        }
    }

    /// A directory that had no watch may have gained a file since the walk.
    pub(super) fn now_watched(&mut self, dir: &RelPath, succeeded: bool) {
        if !succeeded {
            self.naming.expiry.get_or_insert_with(|| Instant::now() + UNWATCHED);
        }
        if self.naming.sources.is_some() {
            self.naming.hints.entry(dir.clone()).or_default();
        }
    }

    /// Comes before every verdict. Nothing in a git directory passes, so git's own writes do not wait.
    pub(super) fn follow_names_for(&mut self, path: &RelPath) {
        if !path.is_in_git() {
            self.follow_names();
        }
    }

    pub(super) fn follow_names(&mut self) {
        let expired = self.naming.expiry.map(|due| (due, Instant::now())).filter(|it| it.0 <= it.1);
        self.naming.must_walk |= expired.is_some();
        self.naming.check_unwatched();
        self.update_names();
        self.follow_branches();
        if let Some((_, start)) = expired {
            // However large the project, walking takes a tenth of the time at most.
            self.naming.expiry = Some(Instant::now() + UNWATCHED.max(start.elapsed() * 9));
        }
    }

    fn update_names(&mut self) {
        let naming = &mut self.naming;
        let hints = std::mem::take(&mut naming.hints);
        let must_walk = std::mem::take(&mut naming.must_walk);
        match &mut naming.sources {
            Some(sources) if must_walk => {
                sources.find_again(&self.tree);
                naming.is_stale = true;
            }
            Some(sources) => {
                for (path, deeply) in hints {
                    naming.is_stale |= sources.update(&self.tree, &path, deeply);
                }
            }
            None => (naming.sources, naming.is_stale) = (Some(Sources::find(&self.tree)), true),
        }
        let Some(sources) = naming.sources.as_ref().filter(|_| naming.is_stale) else { return };
        let (found, outer) = references::follow_all(&self.tree, sources, &naming.outside);
        let is_unwatched = outer.is_some() || found.is_provisional();
        (naming.outer, naming.next_check) =
            (outer, is_unwatched.then(|| Instant::now() + UNWATCHED));
        let before = std::mem::replace(&mut naming.references, found);
        naming.is_stale = false;
        self.epoch += 1;
        for dir in naming.references.directories().difference(&before.directories()) {
            if !self.host.watch(dir) && self.tree.is_dir(dir) {
                naming.expiry.get_or_insert_with(|| Instant::now() + UNWATCHED);
            }
        }
        self.real_names_changed();
    }

    /// What each held file names that its real version does not. Held files among those are decided
    /// with it. The others are listed in the returned changes, for [`Self::show_named`].
    pub(super) fn newly_named(
        &self,
        all: &[Pending],
    ) -> (Vec<Rider>, BTreeMap<(Side, RelPath), Newly>) {
        let (project, now) = (self.tree.path().unwrap_or_default(), &self.naming.references);
        let (mut riders, mut newly) = (Vec::new(), BTreeMap::new());
        // Each Python file in a directory names that same directory.
        let mut listed = BTreeMap::new();
        for edit in all.iter().flat_map(|it| &it.change.edits) {
            if edit.object.is_none()
                || edit.new.is_none_or(|it| it.is_dir())
                || !references::can_name(&edit.path)
            {
                continue;
            }
            let view = InView(self, edit.view);
            let after = references::follow_one(&view, &project, &edit.path, now);
            let before = edit
                .old
                .map(|_| references::follow_one(&self.tree, &project, &edit.path, now))
                .unwrap_or_default();
            let (mut joins, mut found) = (vec![edit.path.clone()], Newly::default());
            for target in after.targets().filter(|it| !before.has(it)) {
                let key = (edit.view, target.key());
                let paths = listed
                    .entry(key)
                    .or_insert_with(|| Vec::from_iter(target.files(&view).take(MOST_SHOWN + 1)))
                    .clone();
                // What a tool would look for, and not find, is not worth a line.
                let is_missing =
                    paths.is_empty() && target.extent == Extent::File && target.is_spelled_out;
                for path in paths.into_iter().chain(is_missing.then(|| target.path.clone())) {
                    match self.holding.entry(edit.view, path.as_bytes()) {
                        Some((_, entry)) if entry.terms.private => {}
                        Some(_) => joins.push(path),
                        None => found.files.push((path, target.clone())),
                    }
                }
            }
            found.unfollowed = after
                .unfollowed
                .difference(&before.unfollowed)
                .map(|it| format!("{}: {}", it.file, it.why))
                .collect();
            riders.extend(
                (joins.len() > 1 && edit.view == Side::Agent)
                    .then(|| Rider { joins, ..Rider::default() }),
            );
            newly.insert((edit.view, edit.path.clone()), found);
        }
        (riders, newly)
    }

    /// The id covers what is shown, so a later edit to a named file makes it stale.
    pub(super) fn show_named(&self, all: &mut [Pending], newly: &BTreeMap<(Side, RelPath), Newly>) {
        for Pending { change, .. } in all {
            let found: Vec<_> = change
                .edits
                .iter()
                .filter_map(|it| newly.get(&(it.view, it.path.clone())))
                .collect();
            let files: BTreeMap<_, _> =
                found.iter().flat_map(|it| &it.files).map(|(path, it)| (path, it)).collect();
            change.unfollowed = found.iter().flat_map(|it| it.unfollowed.clone()).collect();
            change.unfollowed.sort();
            change.unfollowed.dedup();
            if files.len() > MOST_SHOWN {
                change.unfollowed.push(format!(
                    "it names more than {MOST_SHOWN} files, and the rest are not shown"
                ));
            }
            let named = |(path, target): (&RelPath, &Target)| Named {
                path: path.clone(),
                version: self.tree.version(path).ok().flatten(),
                chain: target.chain.iter().map(ToString::to_string).collect(),
                is_secret: references::is_secret(&self.tree, path),
            };
            change.named = files.into_iter().take(MOST_SHOWN).map(named).collect();
            if !change.named.is_empty() {
                change.id = self.ids.with_named(&change.id, &change.named);
            }
        }
    }
}

#[derive(Default)]
pub struct Newly {
    files: Vec<(RelPath, Target)>,
    unfollowed: Vec<String>,
}
