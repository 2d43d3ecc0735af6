//! A project, its views and its queue.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::reports::{Change, Explained, Record, Status};
use super::{Dir, eventually, hash_of_line, snapshot};

/// Scripts find `holdfs` on `PATH`, and the directories as `$REAL`, `$AGENT`, `$IDE` and
/// `$SCRATCH`. Dropping the project unmounts everything beneath `$SCRATCH`, then deletes it.
pub struct Project {
    pub real: Dir,
    /// Contains the real tree, the mount points and the home directory.
    pub scratch: Dir,
    _temp: TempDir,
}

impl Project {
    /// A project whose real tree is what `setup` makes.
    #[track_caller]
    pub fn with(setup: &str) -> Self {
        Self::beneath(&std::env::temp_dir(), setup)
    }

    /// As [`Project::with`], for a test that flushes too often to wait for a disk.
    #[track_caller]
    pub fn in_memory(setup: &str) -> Self {
        Self::beneath(Path::new("/dev/shm"), setup)
    }

    #[track_caller]
    fn beneath(parent: &Path, setup: &str) -> Self {
        let temp = tempfile::Builder::new().prefix("holdfs-").tempdir_in(parent).unwrap();
        let root = temp.path().canonicalize().unwrap();
        let mut env = vec![("PATH", search_path()), ("SCRATCH", root.clone().into())];
        for (variable, dir) in [
            ("REAL", "real"),
            ("AGENT", "agent"),
            ("IDE", "ide"),
            ("HOME", "home"),
            ("TMPDIR", "tmp"),
            ("XDG_CONFIG_HOME", "config"),
            ("XDG_RUNTIME_DIR", "run"),
            ("XDG_STATE_HOME", "state"),
        ] {
            rustix::fs::mkdir(root.join(dir), rustix::fs::Mode::RWXU).unwrap();
            env.push((variable, root.join(dir).into()));
        }
        env.push(("GIT_CONFIG_NOSYSTEM", "1".into()));
        let identity = "[user]\nname = Test\nemail = test@example.com\n";
        fs::write(root.join("home/.gitconfig"), identity).unwrap();

        let env: Arc<[_]> = env.into();
        let real = Dir { root: root.join("real"), env: env.clone() };
        real.sh(setup);
        Self { real, scratch: Dir { root, env }, _temp: temp }
    }

    /// As [`Project::with`], with everything committed on the branch `main`.
    #[track_caller]
    pub fn in_git(setup: &str) -> Self {
        Self::with(&format!("{setup}\ngit init -q -b main; git add .; git commit -qm Start"))
    }

    /// A real project to work on: a clone of a repository with some of this package's own files.
    #[track_caller]
    pub fn clone_of_holdfs() -> Self {
        Self::with(concat!(
            "git init -q -b main ../origin; cd '",
            env!("CARGO_MANIFEST_DIR"),
            r#"'
            cp -R --parents .ci .gitignore Cargo.* Makefile fixtures/sample src/*.rs src/cli "$SCRATCH/origin"
            cd "$SCRATCH/origin"; git add .; git commit -qm Start; git clone -q . "$REAL""#
        ))
    }

    #[track_caller]
    pub fn agent(&self) -> Dir {
        self.mount("agent", "")
    }

    #[track_caller]
    pub fn ide(&self) -> Dir {
        self.mount("ide", "")
    }

    #[track_caller]
    pub fn mount(&self, view: &str, options: &str) -> Dir {
        self.real.sh(&format!(r#"holdfs mount "$SCRATCH/{view}" --view {view} {options}"#));
        assert!(self.is_mounted(view), "mount returned before the view was ready");
        self.dir(view)
    }

    /// A directory beneath `$SCRATCH`.
    pub fn dir(&self, name: &str) -> Dir {
        Dir { root: self.scratch.path(name), env: self.scratch.env.clone() }
    }

    pub fn is_mounted(&self, name: &str) -> bool {
        self.mounts().iter().any(|mount| Path::new(mount) == self.scratch.path(name))
    }

    /// The mount points beneath `$SCRATCH`, oldest first.
    fn mounts(&self) -> Vec<String> {
        let table = fs::read("/proc/self/mounts").unwrap();
        let table = String::from_utf8_lossy(&table);
        let points = table.lines().filter_map(|line| line.split(' ').nth(1));
        let points = points.map(|point| point.replace(r"\040", " "));
        points.filter(|point| Path::new(point).starts_with(&self.scratch.root)).collect()
    }

    /// Unmounts every view and waits for the daemon to go.
    #[track_caller]
    pub fn unmount(&self) {
        self.real.sh("holdfs unmount");
        eventually("the daemon exits", || self.status().pid.is_none());
    }

    #[track_caller]
    pub fn kill_daemon(&self) {
        let pid = self.status().pid.expect("a daemon is up");
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
        // The main thread is a zombie before the others have let go of the daemon's files.
        eventually("the daemon dies", || {
            let status = fs::read_to_string(format!("/proc/{pid}/status"));
            status.map_or(true, |text| text.contains("(zombie)") && text.contains("Threads:\t1\n"))
        });
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        serde_json::from_str(&self.real.sh("holdfs status --json")).unwrap()
    }

    /// Every path in the queue, in order.
    #[track_caller]
    pub fn held(&self) -> Vec<String> {
        let mut paths: Vec<_> = self.status().held.into_iter().flat_map(|it| it.paths).collect();
        paths.sort();
        paths
    }

    /// Why something of git's stays in the views, one reason to a line.
    #[track_caller]
    pub fn git_notes(&self) -> String {
        self.status().git_notes.into_iter().map(|it| it.text + "\n").collect()
    }

    /// The queue's change, of which there must be exactly one.
    #[track_caller]
    pub fn only_change(&self) -> Change {
        let mut held = self.status().held;
        assert_eq!(held.len(), 1, "{held:#?}");
        held.remove(0)
    }

    /// Approves the queue's only change by its id.
    #[track_caller]
    pub fn approve(&self) {
        self.real.sh(&format!("holdfs approve {}", self.only_change().id));
    }

    #[track_caller]
    pub fn explain(&self, arguments: &str) -> Vec<Explained> {
        json_lines(&self.real.sh(&format!("holdfs explain --json {arguments}")))
    }

    #[track_caller]
    pub fn log(&self, arguments: &str) -> Vec<Record> {
        self.status();
        json_lines(&self.real.sh(&format!("holdfs log --json {arguments}")))
    }

    /// What `log --json` prints with these arguments: the records of these kinds, or all.
    #[track_caller]
    pub fn whole(&self, arguments: &str, ops: &str) -> Vec<serde_json::Value> {
        let mut all: Vec<serde_json::Value> =
            json_lines(&self.real.sh(&format!("holdfs log --json {arguments}")));
        all.retain(|it| ops.is_empty() || ops.split(' ').any(|op| it["op"] == op));
        all
    }

    /// The journal's records of these kinds, each as its `op` and its host, path or detail.
    #[track_caller]
    pub fn records(&self, ops: &str) -> Vec<String> {
        let wanted = self.log("").into_iter().filter(|it| ops.split(' ').any(|op| op == it.op));
        let words = wanted.map(|it| [Some(it.op), it.host.or(it.path).or(it.detail)]);
        words.map(|words| words.into_iter().flatten().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Whether the store has a file with this line in it, named by its hash.
    #[track_caller]
    pub fn can_recover(&self, line: &str) -> bool {
        // The store may use the first digits as a directory.
        let name = &hash_of_line(line)[4..];
        let state = snapshot::walk(&self.status().state_dir);
        state.iter().any(|(path, (_, content))| {
            path.to_string_lossy().ends_with(name) && *content == format!("{line}\n").as_bytes()
        })
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if self.mounts().is_empty() {
            return;
        }
        if self.real.spawn("holdfs unmount").wait().code != Some(0) {
            let status = self.real.spawn("holdfs status --json").wait().stdout;
            if let Ok(Status { pid: Some(pid), .. }) = serde_json::from_str(&status) {
                let _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
            }
        }
        for mount in self.mounts().iter().rev() {
            self.scratch.spawn(&format!("umount -l '{mount}' || fusermount3 -uz '{mount}'")).wait();
        }
    }
}

/// The toolchain and the system come before the caller's `PATH`, whose version managers' shims
/// do not work under another `HOME`.
fn search_path() -> OsString {
    let programs = [env!("CARGO_BIN_EXE_holdfs"), env!("CARGO")];
    let own = programs.map(|program| Path::new(program).parent().unwrap().to_owned());
    let rest = format!("/usr/local/bin:/usr/bin:/bin:{}", std::env::var("PATH").unwrap());
    std::env::join_paths(own.into_iter().chain(std::env::split_paths(&rest))).unwrap()
}

#[track_caller]
fn json_lines<T: DeserializeOwned>(text: &str) -> Vec<T> {
    text.lines().map(serde_json::from_str).collect::<Result<_, _>>().unwrap()
}
