//! What it costs to land one commit, in a large repository and a small one. See docs/performance.md.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use common::repository::{History, Repository, file, output};
use common::timing::{Case, is_trial, report};

/// Longer than the daemon's quiet period, so that no case pays for the one before.
const REST: Duration = Duration::from_millis(150);

struct Subject {
    title: String,
    repository: Repository,
    cases: [Case; 5],
    edits: usize,
}

fn main() {
    let (large, rounds) = if is_trial() { ((200, 100), 2) } else { ((20_000, 10_000), 30) };
    let mut subjects = [large, (100, 50)].map(Subject::new);
    // The repositories take turns, so that a busy spell slows them both.
    for _ in 0..rounds {
        subjects.iter_mut().for_each(Subject::round);
    }
    for Subject { title, repository, cases, .. } in &subjects {
        assert_eq!(output(repository.command("git").args(["status", "-s"])), b"");
        println!("\n{title}\n");
        report(cases);
    }
}

impl Subject {
    fn new((files, commits): (usize, usize)) -> Self {
        let repository = Repository::generate(files);
        repository.add_history(History { files, commits, tag_every: None, gated_every: None });
        repository.holdfs("mount ../view --view agent");
        let cases = [
            "`git commit` on the host",
            "`git commit` in the view",
            "`holdfs status`, nothing to land",
            "`holdfs status` that lands the commit",
            "Until it has landed by itself",
        ];
        let title = format!("{files} files, {commits} commits");
        Self { title, repository, cases: cases.map(Case::new), edits: 0 }
    }

    fn round(&mut self) {
        let Self { repository, cases: [plain, in_view, idle, landing, by_itself], edits, .. } =
            self;
        let (real, view) = (&repository.root, &repository.root.with_file_name("view"));
        let git = |dir: &Path, arguments: &[&str]| {
            output(repository.command("git").arg("-C").arg(dir).args(arguments))
        };
        let mut stage = |dir: &Path| {
            *edits += 1;
            let (path, content) = file(1);
            fs::write(dir.join(&path), format!("{content}// Edit {edits}\n")).unwrap();
            git(dir, &["add", &path]);
            thread::sleep(REST);
        };
        let commit = |dir| git(dir, &["commit", "-qm", "Edit"]);
        let tip = || fs::read(real.join(".git/refs/heads/main")).unwrap();

        stage(real);
        plain.time(|| commit(real));
        thread::sleep(REST);
        idle.time(|| repository.holdfs("status"));

        stage(view);
        in_view.time(|| commit(view));
        landing.time(|| repository.holdfs("status"));
        assert_eq!(tip(), git(view, &["rev-parse", "HEAD"]));

        stage(view);
        let before = tip();
        commit(view);
        by_itself.time(|| {
            let start = Instant::now();
            while tip() == before || real.join(".git/index.lock").exists() {
                assert!(start.elapsed() < Duration::from_secs(60), "the commit did not land");
                thread::sleep(Duration::from_millis(1));
            }
        });
    }
}
