//! Finds what a held change would have the host run that it does not run today.

use std::collections::BTreeMap;

use super::job::Job;
use super::live::{Alone, Live};
use crate::holding::{Attachment, Change, Edit, Named, Pending};
use crate::path::RelPath;
use crate::references::{self, Content, Extent, References, Target};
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

impl NewlyNamed {
    /// Also returns what ties each file to the held ones among those, so that they are one change.
    pub fn find(job: &Job, now: &References, all: &[Pending]) -> (Self, Vec<Attachment>) {
        let tree = &job.shared().tree;
        let (project, mut newly, mut ties) =
            (tree.path().unwrap_or_default(), Self::default(), Vec::new());
        // Each Python file in a directory names that same directory.
        let mut listed = BTreeMap::new();
        let can_name = |edit: &&Edit| {
            (edit.object.is_some() || edit.shelved)
                && edit.new.is_some_and(|new| !new.is_dir())
                && references::can_name(&edit.path)
        };
        for edit in all.iter().flat_map(|pending| &pending.change.edits).filter(can_name) {
            // A shelved version lands alone, so it names the real files.
            let (view, alone) =
                (Live::new(job.shared(), edit.view), Alone::new(job.shared(), edit));
            let files: &dyn Content = if edit.shelved { &alone } else { &view };
            let after = references::follow_one(files, &project, &edit.path, now);
            let before = edit
                .old
                .map(|_| references::follow_one(tree, &project, &edit.path, now))
                .unwrap_or_default();
            let (mut joins, mut found) = (vec![edit.path.clone()], ByOneFile::default());
            for target in after.targets().filter(|target| !before.has(target)) {
                let list = || Vec::from_iter(target.files(files).take(MOST_SHOWN + 1));
                let paths = listed
                    .entry((edit.view, edit.shelved, target.key()))
                    .or_insert_with(list)
                    .clone();
                // What a tool would look for, and not find, is not worth a line.
                let is_missing =
                    paths.is_empty() && target.extent == Extent::File && target.is_spelled_out;
                for path in paths.into_iter().chain(is_missing.then(|| target.path.clone())) {
                    match view.ask(|view| view.entry(&path).map(|entry| entry.details.private)) {
                        _ if edit.shelved => found.files.push((path, target.clone())),
                        Some(true) => {}
                        Some(false) => joins.push(path),
                        None => found.files.push((path, target.clone())),
                    }
                }
                found.targets.push(target.clone());
            }
            let unfollowed = after.unfollowed.difference(&before.unfollowed);
            found.unfollowed =
                unfollowed.map(|stop| format!("{}: {}", stop.file, stop.why)).collect();
            found.held = joins[1..].to_vec();
            if joins.len() > 1 && edit.view == Side::SHARED {
                ties.push(Attachment { joins, ..Attachment::default() });
            }
            newly.0.insert(key(edit), found);
        }
        (newly, ties)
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
