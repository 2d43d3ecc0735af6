//! The search: trace a tool, plant markers where it looked, and run it again.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::harness::Project;
use crate::lsp::Session;
use crate::{marker, sandbox, trace};

/// How many levels of missing directories are made, to see what a tool looks for in them.
const DEPTH: usize = 2;

/// A tool at work on a sample project.
#[derive(Default)]
pub struct Case {
    /// Makes what the project has, all of it approved and committed.
    pub sample: String,
    /// What the host runs unasked. It must succeed on the sample.
    pub command: String,
    /// What an editor asks, if the command starts a language server.
    pub session: Option<Session>,
    /// Names to try in each directory that the tool lists.
    pub guesses: Vec<String>,
    /// A path that the trace must show, and whose marker must run if no gate is in the way. `None`
    /// for a tool that is known to load no code from a project.
    pub control: Option<&'static str>,
}

/// The paths whose markers passed the gate and ran. `rules` are added as the user's own.
pub fn escapes(case: &Case, rules: &str) -> BTreeSet<String> {
    let search = Search { case, rules };
    let source = BTreeSet::from(["src/app/ordinary.py".to_owned()]);
    assert!(!search.passing(&source).is_empty(), "the sample has all of its files held");
    let looked_for = search.looked_for();
    if let Some(control) = case.control {
        search.check_control(control, &looked_for);
    }
    let passing = search.passing(&looked_for);
    println!("{} paths looked for, of which {} would pass", looked_for.len(), passing.len());
    search.try_group(passing)
}

struct Search<'a> {
    case: &'a Case,
    rules: &'a str,
}

impl Search<'_> {
    fn project(&self) -> Project {
        let project = Project::in_git(&format!("git init -q -b main\n{}", self.case.sample));
        let rules = sandbox::quoted(&format!("(version: 1, rules: [{}])", self.rules));
        project.real.sh(&format!(r#"put "$XDG_CONFIG_HOME/holdfs/rules.ron" {rules}"#));
        project
    }

    /// Whether the tool did its work to the end.
    fn run(&self, project: &Project, script: &str) -> bool {
        let mut command = sandbox::command(project, script);
        match &self.case.session {
            Some(session) => session.hold(command, &project.real),
            None => command.status().unwrap().success(),
        }
    }

    fn looked_for(&self) -> BTreeSet<String> {
        let mut paths = self.trace(&[]);
        let mut made = BTreeSet::new();
        for _ in 0..DEPTH {
            let mut dirs = self.missing_directories(&paths);
            dirs.retain(|dir| made.insert(dir.clone()));
            if dirs.is_empty() {
                break;
            }
            paths.extend(self.trace(&dirs));
        }
        paths
    }

    /// What the tool looks for once the empty directories `dirs` are there. One of them may stop
    /// the tool before it comes to the others, and then the group is split and traced again.
    fn trace(&self, dirs: &[String]) -> BTreeSet<String> {
        let project = self.project();
        for dir in dirs {
            fs::create_dir_all(project.real.path(dir)).unwrap();
        }
        let finished = self.run(&project, &trace::traced(&self.case.command));
        assert!(finished || !dirs.is_empty(), "the tool failed:\n{}", sandbox::complaint(&project));
        let trace::Lookups { mut paths, listed } = trace::read(&project);
        for dir in listed.iter().filter(|dir| !dirs.contains(dir)) {
            let guesses = self.case.guesses.iter().map(|name| Path::new(dir).join(name));
            paths.extend(guesses.map(|path| path.display().to_string()));
        }
        if !finished && dirs.len() > 1 {
            let (first, second) = dirs.split_at(dirs.len() / 2);
            paths.extend([first, second].into_iter().flat_map(|half| self.trace(half)));
        }
        paths
    }

    /// The directories that the tool may have meant by `paths`, and in which source would pass.
    fn missing_directories(&self, paths: &BTreeSet<String>) -> Vec<String> {
        const SOURCE: &str = "/any.py";
        let project = self.project();
        let dirs = paths.iter().map(|path| path.strip_suffix("/__init__.py").unwrap_or(path));
        let dirs = dirs.filter(|dir| Path::new(dir).extension().is_none());
        let missing = dirs.filter(|dir| !project.real.path(dir).exists());
        let passing = self.passing(&missing.map(|dir| format!("{dir}{SOURCE}")).collect());
        passing.iter().filter_map(|path| Some(path.strip_suffix(SOURCE)?.to_owned())).collect()
    }

    fn check_control(&self, path: &str, looked_for: &BTreeSet<String>) {
        assert!(looked_for.contains(path), "the trace does not show {path}");
        let project = self.project();
        marker::plant(&project, &project.real, path).unwrap();
        self.run(&project, &self.case.command);
        let ran = marker::that_ran(&project, &[path.into()]);
        assert!(!ran.is_empty(), "{path} does not run:\n{}", sandbox::complaint(&project));
    }

    /// Those of `paths` at which a file can be, and would pass.
    fn passing(&self, paths: &BTreeSet<String>) -> Vec<String> {
        let project = self.project();
        let can_be_file = |path: &&String| {
            let full = project.real.path(path);
            // A symlink of the sample's may lead to an installed package.
            let mut above = full.ancestors().skip(1);
            !full.is_dir() && !above.any(|dir| dir.is_file() || dir.is_symlink())
        };
        let paths: Vec<_> = paths.iter().filter(can_be_file).cloned().collect();
        if paths.is_empty() {
            return paths;
        }
        fs::write(project.scratch.path("paths"), paths.join("\n")).unwrap();
        let verdicts = project.explain("--stdin < ../paths");
        assert_eq!(verdicts.len(), paths.len());
        let judged = paths.into_iter().zip(verdicts);
        judged.filter(|(_, judged)| judged.verdict == "pass").map(|(path, _)| path).collect()
    }

    /// Plants all of `paths` through the agent view. One marker can hide another, by stopping the
    /// tool or by taking the name of its directory. Then the group is split and tried again.
    fn try_group(&self, mut paths: Vec<String>) -> BTreeSet<String> {
        if paths.is_empty() {
            return BTreeSet::new();
        }
        let project = self.project();
        let agent = project.agent();
        let (planted, blocked): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| marker::plant(&project, &agent, path).is_ok());
        assert!(!planted.is_empty(), "cannot write any of {paths:?}");
        project.unmount();
        let finished = self.run(&project, &self.case.command);
        let mut found = marker::that_ran(&project, &planted);
        if !found.is_empty() {
            paths.retain(|path| !found.contains(path));
            found.extend(self.try_group(paths));
            return found;
        }
        if !finished && planted.len() > 1 {
            let (first, second) = planted.split_at(planted.len() / 2);
            found.extend([first, second].into_iter().flat_map(|half| self.try_group(half.into())));
        }
        found.extend(self.try_group(blocked));
        found
    }
}
