//! A jail that stays up while a test acts on it from outside.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use rustix::process::Pid;

use super::shell::{Job, Outcome};
use super::{Project, eventually};

/// One bash in a `holdfs run`, so variables and descriptors last from script to script.
pub struct Jail {
    job: Job,
    input: File,
    output: PathBuf,
    seen: usize,
}

struct Answer {
    /// Of the script's last command.
    status: u32,
    /// How many of its commands failed where `set -e` would have noticed.
    failures: u32,
    output: String,
}

impl Jail {
    /// Returns once the shell answers.
    #[track_caller]
    pub fn start(project: &Project, options: &str) -> Self {
        Self::start_with(project, "", options)
    }

    /// `variables` are assignments for the environment of `holdfs run`.
    #[track_caller]
    pub fn start_with(project: &Project, variables: &str, options: &str) -> Self {
        let dir = project.scratch.sh(r#"cd "$(mktemp -d)"; mkfifo in; touch out; pwd"#);
        let input = project.scratch.open(&format!("{dir}/in"));
        // A bash that reads its script from descriptor 0 can crash when a command redirects that.
        let run = format!(
            "exec env {variables} holdfs run {options} -- bash /dev/stdin < {dir}/in > {dir}/out"
        );
        let output = PathBuf::from(dir).join("out");
        let mut jail = Self { job: project.real.spawn(&run), input, output, seen: 0 };
        // `set -e` would end the shell. The trap counts the same failures.
        jail.sh("trap '((++failures))' ERR");
        jail
    }

    /// Of `holdfs run`.
    pub fn pid(&self) -> Pid {
        self.job.pid()
    }

    /// Runs a script in which every command must succeed, and returns all that it printed.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        let (succeeded, output) = self.attempt(script);
        assert!(succeeded, "`{script}` failed in the jail: {output}");
        output
    }

    /// Runs a script whose last command, and no other, must fail, and print `text`.
    #[track_caller]
    pub fn fails(&mut self, script: &str, text: &str) {
        let Answer { status, failures, output } = self.ask(script);
        assert!(status != 0 && output.contains(text), "`{script}` in the jail: {output}");
        assert!(failures <= 1, "the set-up in `{script}` failed in the jail: {output}");
    }

    /// Returns whether every command succeeded, and all that the script printed.
    #[track_caller]
    pub fn attempt(&mut self, script: &str) -> (bool, String) {
        let Answer { status, failures, output } = self.ask(script);
        (status == 0 && failures == 0, output)
    }

    #[track_caller]
    fn ask(&mut self, script: &str) -> Answer {
        const END: &str = "<status ";
        let report = format!(r#"echo "{END}$? $failures>""#);
        writeln!(self.input, "failures=0; {{ {script}\n}} < /dev/null 2>&1; {report}").unwrap();
        let mut new = String::new();
        eventually("the jail's shell answers", || {
            assert!(self.job.is_running(), "the run has ended");
            new = fs::read_to_string(&self.output).unwrap().split_off(self.seen);
            new.contains(END) && new.ends_with(">\n")
        });
        self.seen += new.len();
        let (output, report) = new.rsplit_once(END).unwrap();
        let (status, failures) = report.trim_end_matches(">\n").split_once(' ').unwrap();
        let [status, failures] = [status, failures].map(|number| number.parse().unwrap());
        Answer { status, failures, output: output.trim_end().into() }
    }

    /// Waits for a run that ends by itself.
    pub fn wait(self) -> Outcome {
        self.job.wait()
    }

    pub fn end(mut self) -> Outcome {
        writeln!(self.input, "exit 0").unwrap();
        self.wait()
    }
}
