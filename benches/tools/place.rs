//! A copy of the repository, and the file system through which the tools reach it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use crate::common::repository::{Repository, output, program};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Holdfs,
    Bindfs,
    Overlay,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Plain, Self::Holdfs, Self::Bindfs, Self::Overlay];

    pub fn name(self) -> &'static str {
        ["Plain", "holdfs", "bindfs", "fuse-overlayfs"][self as usize]
    }
}

pub struct Place<'a> {
    repository: &'a Repository,
    kind: Kind,
    /// Has `real`, and the mount point `view`.
    dir: PathBuf,
}

impl<'a> Place<'a> {
    pub fn new(repository: &'a Repository, kind: Kind) -> Self {
        let dir = repository.scratch().join(kind.name());
        fs::create_dir(&dir).unwrap();
        let place = Self { repository, kind, dir };
        place.outside("mkdir view; cp -a ../project real");
        place
    }

    fn run_in(&self, dir: &Path, script: &str) -> std::process::Command {
        let mut command = self.repository.command("sh");
        command.current_dir(dir).args(["-ec", script]);
        command.env("SCRATCH", self.repository.scratch()).env("HOLDFS", program());
        command
    }

    fn outside(&self, script: &str) {
        output(&mut self.run_in(&self.dir, script));
    }

    pub fn sh(&self, script: &str) {
        let top = if self.kind == Kind::Plain { "real" } else { "view" };
        output(&mut self.run_in(&self.dir.join(top), script));
    }

    pub fn prepare(&self, script: &str) {
        self.sh(script);
        self.settle();
    }

    /// Lets what the last command left for later finish, so that it slows no other place.
    pub fn settle(&self) {
        if self.kind == Kind::Holdfs {
            self.outside("\"$HOLDFS\" -C real status");
        }
        self.outside("sync -f .");
    }

    /// holdfs starts with no state, so it has to save all that it overwrites.
    pub fn mount(&self) {
        // Git reads every file that is as new as the index, to the second.
        self.outside("sleep 1; git -C real update-index -q --refresh --force-write-index");
        self.outside(match self.kind {
            Kind::Plain => "",
            Kind::Holdfs => "\"$HOLDFS\" -C real mount --view agent \"$PWD/view\"",
            Kind::Bindfs => "bindfs --no-allow-other real view",
            Kind::Overlay => {
                "mkdir upper work; fuse-overlayfs -o lowerdir=real,upperdir=upper,workdir=work view"
            }
        });
    }

    pub fn unmount(&self) {
        let Output { status, stderr, .. } = self.try_unmount();
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        match self.kind {
            Kind::Holdfs => self.repository.remove_state(),
            Kind::Overlay => self.outside("chmod -R u+rwx work; rm -rf upper work"),
            _ => {}
        }
    }

    fn try_unmount(&self) -> Output {
        let script = match self.kind {
            Kind::Plain => "",
            Kind::Holdfs => "\"$HOLDFS\" -C real unmount",
            Kind::Bindfs | Kind::Overlay => "fusermount3 -u view",
        };
        self.run_in(&self.dir, script).output().unwrap()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.try_unmount();
    }
}
