//! The large jobs. Each makes a project of its own, and checks afterwards that its work was done.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde_json::Value;

use crate::common::repository::{History, Repository, file, output, program};
use crate::probes::{Views, Waits};

const GIGABYTE: usize = 1_000_000_000;
/// Everything beneath this directory is gated.
const GATED: &str = ".vscode/sources";

/// The factor by which each job's size is multiplied.
#[derive(Clone, Copy)]
pub struct Scale(pub f64);

impl Scale {
    fn of(self, full_size: usize) -> usize {
        ((full_size as f64 * self.0).round() as usize).max(2)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Job {
    Clone,
    Commit,
    RemoveFile,
    RemoveFiles,
    Move,
    Approve,
    Reject,
    Undo,
    Gc,
    Status,
    Questions,
}

impl Job {
    /// Returns the title of the job's row, and its figures.
    pub fn measure(self, scale: Scale) -> (String, Waits) {
        let project = &Repository::generate(2);
        let (files, bytes) = (scale.of(10_000), scale.of(GIGABYTE));
        let megabytes = bytes as f64 / 1e6;
        match self {
            Self::Clone => {
                let commits = scale.of(5_000);
                let waits = clone(project, files, commits);
                (format!("Cloning {files} files and {commits} commits"), waits)
            }
            Self::Commit => (format!("Committing {files} files"), commit(project, files)),
            Self::RemoveFile => {
                (format!("Removing a file of {megabytes} MB"), remove(project, 1, bytes))
            }
            Self::RemoveFiles => {
                let files = scale.of(1_000);
                let waits = remove(project, files, bytes / files);
                (format!("Removing {megabytes} MB in {files} files"), waits)
            }
            Self::Move => {
                (format!("Moving {files} files to a gated place"), move_to_gated(project, files))
            }
            Self::Approve => {
                (format!("Approving a move of {files} files"), approve(project, files))
            }
            Self::Reject => {
                let files = scale.of(50_000);
                (format!("Rejecting {files} private files"), reject(project, files))
            }
            Self::Undo => (format!("`undo` of {files} edits"), undo(project, files)),
            Self::Gc => (format!("`gc` of {files} saved files"), gc(project, files)),
            Self::Status => (format!("`status` with {files} files held"), status(project, files)),
            Self::Questions => {
                let rounds = scale.of(100).min(10);
                let title =
                    format!("{rounds} rounds of a jail's questions, with {files} files held");
                (title, questions(project, files, rounds))
            }
        }
    }
}

fn clone(project: &Repository, files: usize, commits: usize) -> Waits {
    const URL: &str = "https://example.com/lib";
    // With no manifest it carries nothing gated, so holdfs checks it and also imports it.
    let origin = Repository::generate(files);
    git(&origin, &origin.root, "rm -q packages/*/package.json");
    git(&origin, &origin.root, "commit -q --amend --no-edit");
    origin.add_history(History { files, commits, tag_every: Some(50), gated_every: None });
    // A remote that is a path would be held.
    let rewrite = format!("url.file://{}.insteadOf={URL}", origin.root.display());

    let views = Views::mount(project);
    let waits = views.probe_during(|| {
        let mut clone = project.command("git");
        output(clone.args(["-c", &rewrite, "clone", "-q", URL]).arg(views.agent().join("lib")));
        project.holdfs("status");
    });
    let landed = git(project, &project.root.join("lib"), "rev-list main");
    assert_eq!(landed, git(&origin, &origin.root, "rev-list main"));
    waits
}

fn commit(project: &Repository, files: usize) -> Waits {
    write_sources(&project.root.join("sources"), files);
    let views = Views::mount(project);
    let tip = || fs::read(project.root.join(".git/refs/heads/main")).ok();
    let before = tip();
    let waits = views.probe_during(|| {
        git(project, views.agent(), "add sources");
        git(project, views.agent(), "commit -qm Sources");
        let start = Instant::now();
        while tip() == before || project.root.join(".git/index.lock").exists() {
            assert!(start.elapsed() < Duration::from_secs(600), "the commit did not land");
            thread::sleep(Duration::from_millis(5));
        }
    });
    assert_eq!(git(project, &project.root, "ls-tree -r main sources").lines().count(), files);
    waits
}

/// The host has written the files, so holdfs must save each one before it goes.
fn remove(project: &Repository, files: usize, bytes_each: usize) -> Waits {
    let real = project.root.join("data");
    fs::create_dir(&real).unwrap();
    let mut noise = blake3::Hasher::new().finalize_xof();
    for number in 0..files {
        let mut file = File::create(real.join(format!("{number}.csv"))).unwrap();
        io::copy(&mut noise.by_ref().take(bytes_each as u64), &mut file).unwrap();
    }
    let views = Views::mount(project);
    let waits = views.probe_during(|| fs::remove_dir_all(views.agent().join("data")).unwrap());
    assert!(!real.exists());
    let is_saved_copy =
        |file: &&PathBuf| file.metadata().is_ok_and(|stat| stat.len() == bytes_each as u64);
    assert_eq!(state_files(project).iter().filter(is_saved_copy).count(), files);
    waits
}

fn move_to_gated(project: &Repository, files: usize) -> Waits {
    let views = mount_with_sources(project, files);
    let waits = views.probe_during(|| move_sources(&views));
    assert_eq!(held_sources(project), files);
    assert!(!project.root.join(GATED).exists());
    waits
}

fn approve(project: &Repository, files: usize) -> Waits {
    let views = mount_with_sources(project, files);
    move_sources(&views);
    assert_eq!(held_sources(project), files);
    let waits = views.probe_during(|| drop(project.holdfs("approve --all --yes")));
    assert_has_sources(&project.root.join(GATED), files);
    assert!(!project.root.join("sources").exists());
    waits
}

fn reject(project: &Repository, files: usize) -> Waits {
    let views = Views::mount(project);
    // The packages are private only beside a manifest.
    assert!(project.root.join("packages/p0/package.json").exists());
    let path = "packages/p0/node_modules";
    let private = views.agent().join(path);
    write_sources(&private, files);
    assert_eq!(read_status(project)["private"][0], path);
    let waits = views.probe_during(|| drop(project.holdfs(&format!("reject --yes {path}"))));
    assert!(!private.exists() && !project.root.join(path).exists());
    waits
}

fn undo(project: &Repository, files: usize) -> Waits {
    let real = project.root.join("sources");
    write_sources(&real, files);
    let edit = "for file in sources/*/*; do echo // Edited >> $file; done; holdfs status --json";
    let told = output(project.command(program()).args(["run", "--", "sh", "-ec", edit]));
    let run = &serde_json::from_slice::<Value>(&told).unwrap()["runs"][0]["run"];
    for (path, content) in sources(files) {
        assert_eq!(fs::read_to_string(real.join(path)).unwrap(), content + "// Edited\n");
    }
    let views = Views::mount(project);
    let waits = views.probe_during(|| drop(project.holdfs(&format!("undo --yes --run {run}"))));
    assert_has_sources(&real, files);
    waits
}

fn gc(project: &Repository, files: usize) -> Waits {
    let views = mount_with_sources(project, files);
    fs::remove_dir_all(views.agent().join("sources")).unwrap();
    let saved = state_files(project);
    let waits = views.probe_during(|| drop(project.holdfs("gc --max-size 0")));
    let dropped = saved.iter().filter(|file| !file.exists()).count();
    assert!(dropped >= files, "gc dropped only {dropped} files");
    waits
}

fn status(project: &Repository, files: usize) -> Waits {
    let views = Views::mount(project);
    write_sources(&views.agent().join(GATED), files);
    views.probe_during(|| assert_eq!(held_sources(project), files))
}

/// The jail starts before the probes and ends after them, so that only its questions count.
fn questions(project: &Repository, files: usize, rounds: usize) -> Waits {
    let views = Views::mount(project);
    write_sources(&views.agent().join(GATED), files);
    let (path, _) = sources(files).next().unwrap();
    let script = format!(
        "echo ready; while read line; do
            holdfs status --json; holdfs explain --json {GATED}/{path}
        done"
    );
    let mut run = project.command(program());
    run.args(["run", "--", "sh", "-ec", &script]);
    let log = project.scratch().join("run.log");
    run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
    let mut jail = run.spawn().unwrap();
    let mut input = jail.stdin.take().unwrap();
    let mut lines = BufReader::new(jail.stdout.take().unwrap()).lines();
    let mut answer = || match lines.next() {
        Some(line) => line.unwrap(),
        None => panic!("the jail has ended: {}", fs::read_to_string(&log).unwrap()),
    };
    assert_eq!(answer(), "ready");

    let waits = views.probe_during(|| {
        for _ in 0..rounds {
            writeln!(input, "ask").unwrap();
            let [status, explained] =
                [answer(), answer()].map(|line| serde_json::from_str::<Value>(&line).unwrap());
            assert!(status["held_count"].as_u64().unwrap() > 0, "{status}");
            assert_eq!(explained["held"], true, "{explained}");
        }
    });
    drop(input);
    assert!(jail.wait().unwrap().success());
    assert_eq!(held_sources(project), files);
    waits
}

/// The paths and contents of source files that all differ, a hundred to a directory.
fn sources(count: usize) -> impl Iterator<Item = (String, String)> {
    // An odd number never gives a manifest.
    (0..count).map(|number| (format!("d{}/m{number}.ts", number / 100), file(2 * number + 1).1))
}

fn write_sources(dir: &Path, count: usize) {
    for (path, content) in sources(count) {
        let path = dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

fn assert_has_sources(dir: &Path, count: usize) {
    for (path, content) in sources(count) {
        assert_eq!(fs::read_to_string(dir.join(&path)).unwrap(), content, "{path}");
    }
}

fn mount_with_sources(project: &Repository, count: usize) -> Views {
    write_sources(&project.root.join("sources"), count);
    Views::mount(project)
}

fn move_sources(views: &Views) {
    let gated = views.agent().join(GATED);
    fs::create_dir(gated.parent().unwrap()).unwrap();
    fs::rename(views.agent().join("sources"), gated).unwrap();
}

fn read_status(project: &Repository) -> Value {
    serde_json::from_slice(&project.holdfs("status --json")).unwrap()
}

/// How many source files beneath [`GATED`] are in the queue.
fn held_sources(project: &Repository) -> usize {
    let status = read_status(project);
    let changes = status["held"].as_array().unwrap().iter();
    let paths = changes.flat_map(|change| change["paths"].as_array().unwrap());
    let paths = paths.map(|path| path.as_str().unwrap());
    paths.filter(|path| path.starts_with(GATED) && path.ends_with(".ts")).count()
}

/// Every file in the project's state directory.
fn state_files(project: &Repository) -> Vec<PathBuf> {
    let status = read_status(project);
    let state = status["state_dir"].as_str().unwrap();
    let list = output(project.command("find").args([state, "-ignore_readdir_race", "-type", "f"]));
    String::from_utf8(list).unwrap().lines().map(PathBuf::from).collect()
}

/// Runs git in `dir`, with arguments that are separated by spaces.
fn git(project: &Repository, dir: &Path, arguments: &str) -> String {
    let printed = output(project.command("git").arg("-C").arg(dir).args(arguments.split(' ')));
    String::from_utf8(printed).unwrap()
}
