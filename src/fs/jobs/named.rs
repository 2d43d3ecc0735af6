//! Finds what a held change would have the host run that it does not run today.

use std::collections::BTreeMap;

use super::job::Job;
use super::live::{Live, Stored};
use crate::holding::{Attachment, Change, Edit, Named, Pending};
use crate::path::RelPath;
use crate::references::{self, Content, Extent, References, Selection, Target};
use crate::tree::Tree;
use crate::version::Side;

/// The most files that are shown for what one change names.
const MOST_SHOWN: usize = 200;

/// What each held file names that its real version does not.
#[derive(Default)]
pub struct NewlyNamed(BTreeMap<Key, ByOneFile>);

/// One held version. The shelf can have others at the same path.
type Key = (Side, RelPath, Option<[u8; 32]>);

fn key(edit: &Edit) -> Key {
    let shelved = edit.new.filter(|_| edit.shelved);
    (edit.view, edit.path.clone(), shelved.map(|version| version.blake3.into()))
}

#[derive(Default)]
struct ByOneFile {
    targets: Vec<Target>,
    /// The files of those that the view does not hold.
    files: Vec<(RelPath, Target)>,
    /// Those that it does hold.
    held: Vec<RelPath>,
    /// Where the search stopped.
    unfollowed: Vec<String>,
}

/// What becomes of a named file when the file that names it lands.
enum Standing {
    Real,
    LandsToo,
    Private,
}

/// The files of each target. Each Python file in a directory names that same directory.
type Listed = BTreeMap<(RelPath, Extent, Selection), Vec<RelPath>>;

fn can_name(edit: &Edit) -> bool {
    (edit.object.is_some() || edit.shelved)
        && edit.new.is_some_and(|new| !new.is_dir())
        && references::can_name(&edit.path)
}

impl ByOneFile {
    /// `files` is the real `tree` as it would be after the edit.
    fn find(
        (tree, now): (&Tree, &References),
        (files, listed): (&dyn Content, &mut Listed),
        edit: &Edit,
        standing: impl Fn(&RelPath) -> Standing,
    ) -> Self {
        let (project, mut found) = (tree.path().unwrap_or_default(), Self::default());
        let after = references::follow_one(files, &project, &edit.path, now);
        let before = edit
            .old
            .map(|_| references::follow_one(tree, &project, &edit.path, now))
            .unwrap_or_default();
        for target in after.targets().filter(|target| !before.has(target)) {
            let list = || Vec::from_iter(target.files(files).take(MOST_SHOWN + 1));
            let paths = listed.entry(target.key()).or_insert_with(list).clone();
            // What a tool would look for, and not find, is not worth a line.
            let is_missing =
                paths.is_empty() && target.extent == Extent::File && target.is_spelled_out;
            for path in paths.into_iter().chain(is_missing.then(|| target.path.clone())) {
                match standing(&path) {
                    Standing::Real => found.files.push((path, target.clone())),
                    Standing::LandsToo => found.held.push(path),
                    Standing::Private => {}
                }
            }
            found.targets.push(target.clone());
        }
        let unfollowed = after.unfollowed.difference(&before.unfollowed);
        found.unfollowed = unfollowed.map(|stop| format!("{}: {}", stop.file, stop.why)).collect();
        found
    }
}

impl NewlyNamed {
    /// Also returns what ties each file to the held ones among those, so that they are one change.
    pub fn find(job: &Job, now: &References, all: &[Pending]) -> (Self, Vec<Attachment>) {
        let (shared, mut listed) = (job.shared(), BTreeMap::<Side, Listed>::new());
        let (tree, mut newly, mut ties) = (&shared.tree, Self::default(), Vec::new());
        for edit in
            all.iter().flat_map(|pending| &pending.change.edits).filter(|edit| can_name(edit))
        {
            let found = if edit.shelved {
                // A shelved version lands alone, so it names the real files.
                let alone = Stored::new(tree, &shared.store, std::slice::from_ref(edit));
                ByOneFile::find((tree, now), (&alone, &mut Listed::new()), edit, |_| Standing::Real)
            } else {
                let view = Live::new(shared, edit.view);
                let standing = |path: &RelPath| match view
                    .ask(|view| view.entry(path).map(|entry| entry.details.private))
                {
                    Some(true) => Standing::Private,
                    Some(false) => Standing::LandsToo,
                    None => Standing::Real,
                };
                ByOneFile::find(
                    (tree, now),
                    (&view, listed.entry(edit.view).or_default()),
                    edit,
                    standing,
                )
            };
            if !found.held.is_empty() && edit.view == Side::SHARED {
                let joins = [&edit.path].into_iter().chain(&found.held).cloned().collect();
                ties.push(Attachment { joins, ..Attachment::default() });
            }
            newly.0.insert(key(edit), found);
        }
        (newly, ties)
    }

    /// The same for the gated ones among edits that land together, as those of a draft do.
    pub fn find_together(tree: &Tree, now: &References, files: &Stored) -> Self {
        let standing =
            |path: &RelPath| if files.changes(path) { Standing::LandsToo } else { Standing::Real };
        let (gated, mut listed) =
            (files.edits().filter(|edit| edit.is_gated() && can_name(edit)), Listed::new());
        Self(
            gated
                .map(|edit| {
                    (key(edit), ByOneFile::find((tree, now), (files, &mut listed), edit, standing))
                })
                .collect(),
        )
    }

    fn by<'a>(&'a self, change: &'a Change) -> impl Iterator<Item = &'a ByOneFile> {
        change.edits.iter().filter_map(|edit| self.0.get(&key(edit)))
    }

    /// The held paths that this held file newly names.
    pub fn held_files_of(&self, edit: &Edit) -> &[RelPath] {
        self.0.get(&key(edit)).map_or(&[], |found| &found.held)
    }

    pub fn targets_of<'a>(&'a self, change: &'a Change) -> impl Iterator<Item = &'a Target> {
        self.by(change).flat_map(|found| &found.targets)
    }

    /// Lists those files in the change. Its id covers them, so a later edit to one makes it stale.
    pub fn show_in(&self, tree: &Tree, change: &mut Change) {
        let files: BTreeMap<_, _> =
            self.by(change).flat_map(|found| &found.files).map(|(path, by)| (path, by)).collect();
        let mut unfollowed: Vec<_> =
            self.by(change).flat_map(|found| found.unfollowed.clone()).collect();
        unfollowed.sort();
        unfollowed.dedup();
        if files.len() > MOST_SHOWN {
            unfollowed
                .push(format!("it names more than {MOST_SHOWN} files, and the rest are not shown"));
        }
        let describe = |(path, target): (&RelPath, &Target)| Named {
            path: path.clone(),
            version: tree.version(path).ok().flatten(),
            chain: target.chain.iter().map(ToString::to_string).collect(),
            is_secret: references::is_secret(tree, path),
        };
        let named = files.into_iter().take(MOST_SHOWN).map(describe).collect();
        (change.named, change.unfollowed) = (named, unfollowed);
    }
}
