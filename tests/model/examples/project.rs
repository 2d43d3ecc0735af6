//! A project that an example acts on with [`steps`], as the host, the agent and the editor.

use holdfs::holding::Change;
use holdfs::version::Side;

use super::steps;
use super::tree::Tree;
use crate::daemon::{Report, Watches};
use crate::files::Files;
use crate::git::{self, git};
use crate::rig::{Disk, Rig, name};

pub struct Project {
    pub rig: Rig,
}

/// The paths of a change, in order.
pub fn paths(change: &Change) -> Vec<String> {
    change.edits.iter().map(|edit| name(&edit.path)).collect()
}

fn set_up(disk: &Disk, setup: &str) {
    steps::on_host(setup, || disk.files(), |path, item| disk.put(path, item));
}

impl Project {
    /// A project whose real tree is what `setup` makes.
    pub fn with(setup: &str) -> Self {
        let disk = Disk::new(&Files::new(), Watches::Granted);
        set_up(&disk, setup);
        Self { rig: Rig::start(disk) }
    }

    /// A repository with one commit, and with files that git does not track.
    pub fn in_git(committed: &str, untracked: &str) -> Self {
        let disk = Disk::new(&Files::new(), Watches::Granted);
        set_up(&disk, committed);
        git::init(&disk.project.root);
        git(&disk.project.root, &["add", "."]);
        git(&disk.project.root, &["commit", "--quiet", "--message=Start"]);
        set_up(&disk, untracked);
        Self { rig: Rig::start(disk) }
    }

    pub fn host(&self, steps: &str) {
        let real = || self.rig.disk.files();
        steps::on_host(steps, real, |path, item| self.rig.host(path, item, Report::AtOnce));
    }

    pub fn run(&self, side: Side, steps: &str) {
        steps::in_view(steps, &self.rig.view(side));
    }

    pub fn agent(&self, steps: &str) {
        self.run(Side::Agent, steps);
    }

    pub fn ide(&self, steps: &str) {
        self.run(Side::Ide, steps);
    }

    pub fn real(&self) -> Tree {
        Tree::new(self.rig.disk.files())
    }

    pub fn view(&self, side: Side) -> Tree {
        Tree::new(self.rig.view(side).files())
    }

    /// Every path in the queue, in order.
    pub fn held(&self) -> Vec<String> {
        let mut held: Vec<_> = self.rig.queue().iter().flat_map(paths).collect();
        held.sort();
        held
    }

    /// The queue's change, of which there must be exactly one.
    #[track_caller]
    pub fn only_change(&self) -> Change {
        let mut held = self.rig.queue();
        assert_eq!(held.len(), 1, "{held:#?}");
        held.remove(0)
    }

    /// Approves the queue's only change by its id.
    #[track_caller]
    pub fn approve(&self) {
        self.rig.approve(&self.only_change().id).unwrap();
    }
}
