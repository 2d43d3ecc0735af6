//! A generated git repository, the same every time, with a home and holdfs state of its own.

use std::ffi::OsStr;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;

const FILES_PER_DIRECTORY: usize = 20;
const FILES_PER_PACKAGE: usize = 500;

pub struct Repository {
    pub root: PathBuf,
    scratch: TempDir,
}

/// A line of commits, each of which edits one file.
pub struct History {
    /// How many files the repository has.
    pub files: usize,
    /// With the first, which exists already.
    pub commits: usize,
    pub tag_every: Option<usize>,
    /// So often, the file is a makefile.
    pub gated_every: Option<usize>,
}

impl Repository {
    /// `files` committed files: packages of a manifest and source of 0.3 to 7 KiB.
    pub fn generate(files: usize) -> Self {
        let scratch = tempfile::Builder::new().prefix("holdfs-bench-").tempdir().unwrap();
        let repository = Self { root: scratch.path().join("project"), scratch };
        for n in 0..files {
            let (path, content) = file(n);
            let path = repository.root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let home = repository.scratch.path().join("home");
        fs::create_dir(&home).unwrap();
        let config = "[user]\nname = Bench\nemail = bench@example.com
            [gc]\nauto = 0\n[maintenance]\nauto = false\n[pack]\nwindow = 0\n";
        fs::write(home.join(".gitconfig"), config).unwrap();
        for step in ["init -b main", "add .", "commit -qm Start", "gc"] {
            output(repository.command("git").args(step.split(' ')));
        }
        // Otherwise the first flush that is timed would pay for writing all of this out.
        rustix::fs::syncfs(fs::File::open(&repository.root).unwrap()).unwrap();
        repository
    }

    pub fn add_history(&self, History { files, commits, tag_every, gated_every }: History) {
        let mut import = self.command("git");
        import.args(["fast-import", "--quiet", "--date-format=now"]);
        let mut import = import.stdin(Stdio::piped()).spawn().unwrap();
        let mut stream = BufWriter::new(import.stdin.take().unwrap());
        writeln!(stream, "reset refs/heads/main\nfrom refs/heads/main^0").unwrap();
        for n in 2..=commits {
            let is_due = |every: Option<usize>| every.is_some_and(|every| n.is_multiple_of(every));
            let (path, content) = if is_due(gated_every) {
                ("Makefile".into(), format!("all:\n\techo {n}\n"))
            } else {
                // The next file after a manifest is source.
                let number = n * 7 % files;
                let (path, content) =
                    file(number + usize::from(number.is_multiple_of(FILES_PER_PACKAGE)));
                (path, format!("{content}// Commit {n}\n"))
            };
            writeln!(stream, "commit refs/heads/main\ncommitter Bench <bench@example.com> now")
                .unwrap();
            writeln!(
                stream,
                "data 4\nEdit\nM 644 inline {path}\ndata {}\n{content}",
                content.len()
            )
            .unwrap();
            if is_due(tag_every) {
                writeln!(stream, "reset refs/tags/v{n}\nfrom refs/heads/main\n").unwrap();
            }
        }
        drop(stream);
        assert!(import.wait().unwrap().success());
        for step in ["reset -q --hard", "-c pack.window=10 gc -q"] {
            output(self.command("git").args(step.split(' ')));
        }
        rustix::fs::syncfs(fs::File::open(&self.root).unwrap()).unwrap();
    }

    /// The directory around the project.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// A command in the real tree. It keeps the caller's `PATH`, which a jail has to provide.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("HOME", self.scratch.path().join("home"));
        command.env("XDG_RUNTIME_DIR", self.scratch.path());
        command
    }

    /// Runs holdfs with arguments that are separated by spaces.
    pub fn holdfs(&self, arguments: &str) -> Vec<u8> {
        output(self.command(program()).args(arguments.split(' ')))
    }

    /// Makes the project new to holdfs again. No daemon may be up.
    pub fn remove_state(&self) {
        fs::remove_dir_all(self.scratch.path().join("home/.local/state")).unwrap();
    }

    /// The daemon's process id, if it is up.
    pub fn daemon(&self) -> Option<u64> {
        let status: serde_json::Value =
            serde_json::from_slice(&self.holdfs("status --json")).unwrap();
        status["pid"].as_u64()
    }

    pub fn wait_for_the_daemon_to_exit(&self) {
        let start = Instant::now();
        while self.daemon().is_some() {
            assert!(start.elapsed() < Duration::from_secs(60), "the daemon did not exit");
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        // Nothing need be mounted.
        let _ = self.command(program()).arg("unmount").output();
    }
}

/// The program to measure: the one that the variable `HOLDFS` names, or else this build's.
pub fn program() -> PathBuf {
    let Some(named) = env::var_os("HOLDFS") else { return env!("CARGO_BIN_EXE_holdfs").into() };
    fs::canonicalize(&named).unwrap_or_else(|error| panic!("HOLDFS={named:?}: {error}"))
}

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The path and content of the `n`th file.
pub fn file(n: usize) -> (String, String) {
    let package = format!("p{}", n / FILES_PER_PACKAGE);
    if n.is_multiple_of(FILES_PER_PACKAGE) {
        return (
            format!("packages/{package}/package.json"),
            format!("{{\"name\": \"{package}\"}}\n"),
        );
    }
    let lines =
        (0..10 + n * 37 % 190).map(|line| format!("export const value{line} = {};\n", n * line));
    (format!("packages/{package}/src/d{}/m{n}.ts", n / FILES_PER_DIRECTORY), lines.collect())
}
