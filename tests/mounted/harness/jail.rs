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
        jail.sh("true");
        jail
    }

    /// Of `holdfs run`.
    pub fn pid(&self) -> Pid {
        self.job.pid()
    }

    /// Runs a script whose last command must succeed, and returns all that it printed.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        let (succeeded, output) = self.attempt(script);
        assert!(succeeded, "`{script}` failed in the jail: {output}");
        output
    }

    /// Runs a script whose last command must fail, and print `text`.
    #[track_caller]
    pub fn fails(&mut self, script: &str, text: &str) {
        let (succeeded, output) = self.attempt(script);
        assert!(!succeeded && output.contains(text), "`{script}` in the jail: {output}");
    }

    #[track_caller]
    pub fn attempt(&mut self, script: &str) -> (bool, String) {
        const END: &str = "<status ";
        writeln!(self.input, "{{ {script}\n}} < /dev/null 2>&1; echo \"{END}$?>\"").unwrap();
        let mut new = String::new();
        eventually("the jail's shell answers", || {
            assert!(self.job.is_running(), "the run has ended");
            new = fs::read_to_string(&self.output).unwrap().split_off(self.seen);
            new.contains(END) && new.ends_with(">\n")
        });
        self.seen += new.len();
        let (output, status) = new.rsplit_once(END).unwrap();
        (status == "0>\n", output.trim_end().into())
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
