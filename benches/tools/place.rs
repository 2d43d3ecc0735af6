//! A copy of the repository, and the file system through which the tools reach it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Output, Stdio};

use crate::common::repository::{Repository, output, program};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Holdfs,
    Draft,
    Bindfs,
    Overlay,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::Holdfs, Self::Draft, Self::Bindfs, Self::Overlay];

    pub fn name(self) -> &'static str {
        ["Plain", "holdfs", "In a draft", "bindfs", "fuse-overlayfs"][self as usize]
    }
}

pub struct Place<'a> {
    repository: &'a Repository,
    kind: Kind,
    /// Has `real`, and the mount point `view`.
    dir: PathBuf,
    /// A draft cannot be mounted, so its commands go to a shell in its jail.
    jail: Option<Child>,
}

/// Runs each line as a script, and answers with its exit status.
const SHELL: &str = "while read -r line; do sh -ec \"$line\" </dev/null >/dev/null; echo $?; done";

impl<'a> Place<'a> {
    pub fn new(repository: &'a Repository, kind: Kind) -> Self {
        let dir = repository.scratch().join(kind.name().replace(' ', "-"));
        fs::create_dir(&dir).unwrap();
        let place = Self { repository, kind, dir, jail: None };
        place.outside("mkdir view; cp -a ../project real");
        place
    }

    fn run_in(&self, dir: &Path, script: &str) -> std::process::Command {
        let mut command = self.repository.command("sh");
        command.current_dir(dir).args(["-ec", script]);
        command.env("INPUTS", self.repository.scratch().join("inputs")).env("HOLDFS", program());
        command.env("XDG_STATE_HOME", self.dir.join("state"));
        command
    }

    fn outside(&self, script: &str) {
        output(&mut self.run_in(&self.dir, script));
    }

    pub fn sh(&mut self, script: &str) {
        if let Some(jail) = &mut self.jail {
            writeln!(jail.stdin.as_mut().unwrap(), "{script}").unwrap();
            let mut status = String::new();
            BufReader::new(jail.stdout.as_mut().unwrap()).read_line(&mut status).unwrap();
            return assert_eq!(status, "0\n", "{script}");
        }
        let top = if self.kind == Kind::Plain { "real" } else { "view" };
        output(&mut self.run_in(&self.dir.join(top), script));
    }

    pub fn prepare(&mut self, script: &str) {
        self.sh(script);
        self.settle();
    }

    /// Lets what the last command left for later finish, so that it slows no other place.
    pub fn settle(&self) {
        match self.kind {
            Kind::Holdfs => self.outside("\"$HOLDFS\" -C real status"),
            Kind::Draft => self.outside("\"$HOLDFS\" -C real --draft bench status"),
            _ => {}
        }
        self.outside("sync -f .");
    }

    /// holdfs starts with no state, so it has to save all that it overwrites.
    pub fn mount(&mut self) {
        // Git reads every file that is as new as the index, to the second.
        self.outside("sleep 1; git -C real update-index -q --refresh --force-write-index");
        self.outside(match self.kind {
            Kind::Plain | Kind::Draft => "",
            Kind::Holdfs => "\"$HOLDFS\" -C real mount --view agent \"$PWD/view\"",
            Kind::Bindfs => "bindfs --no-allow-other real view",
            Kind::Overlay => {
                "mkdir upper work; fuse-overlayfs -o lowerdir=real,upperdir=upper,workdir=work view"
            }
        });
        if self.kind == Kind::Draft {
            let run = "exec \"$HOLDFS\" -C real run --draft bench --read \"$INPUTS\" --env INPUTS -- sh -c \"$0\"";
            let mut run = self.run_in(&self.dir, run);
            run.arg(SHELL).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            self.jail = Some(run.spawn().unwrap());
            self.sh("cat \"$INPUTS/modules.tar\" \"$INPUTS/large\"");
        }
    }

    pub fn unmount(&mut self) {
        let Output { status, stderr, .. } = self.try_unmount();
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        match self.kind {
            Kind::Holdfs | Kind::Draft => self.outside("rm -rf state"),
            Kind::Overlay => self.outside("chmod -R u+rwx work; rm -rf upper work"),
            _ => {}
        }
    }

    fn try_unmount(&mut self) -> Output {
        if let Some(mut jail) = self.jail.take() {
            // The shell ends with its input.
            drop(jail.stdin.take());
            jail.wait().unwrap();
        }
        let script = match self.kind {
            Kind::Plain | Kind::Draft => "",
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
