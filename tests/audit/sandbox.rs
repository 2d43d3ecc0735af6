//! Runs a host tool on a project's real tree, with the project's own home, a cleared environment
//! and no network but loopback. Only the project's scratch directory is writable.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::Project;

/// Only a stuck tool reaches this.
const SECONDS: &str = "300";

/// A command that runs `script` in the real tree. Its standard error goes to the file `stderr`.
pub fn command(project: &Project, script: &str) -> Command {
    let scratch = &project.scratch;
    let cargo_dir = Path::new(env!("CARGO")).parent().unwrap();
    let toolchain = cargo_dir.parent().unwrap();
    let mut command = Command::new("bwrap");
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]);
    for dir in ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"] {
        command.args(["--ro-bind-try", dir, dir]);
    }
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    command.arg("--ro-bind").args([toolchain, toolchain]);
    command.arg("--bind").args([&scratch.root, &scratch.root]);
    for (variable, dir) in [("SCRATCH", ""), ("HOME", "home"), ("TMPDIR", "tmp")] {
        command.args(["--setenv", variable]).arg(scratch.path(dir));
    }
    let search_path = format!("{}:/usr/local/bin:/usr/bin:/bin", cargo_dir.display());
    command.args(["--setenv", "PATH", &search_path, "--setenv", "PIP_CONFIG_FILE", "/dev/null"]);
    command.arg("--chdir").arg(&project.real.root);
    command.args(["timeout", "--signal=KILL", SECONDS, "sh", "-euc", script]);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(std::fs::File::create(scratch.path("stderr")).unwrap());
    command
}

/// The end of what the last command wrote to standard error.
pub fn complaint(project: &Project) -> String {
    project.scratch.sh("grep -av '^# \\|^import ' stderr | tail -n 30")
}

/// `text` as one word of the shell's.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
