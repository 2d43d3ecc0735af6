//! An agent and a person commit to one repository, while time passes and changes are decided.
//!
//! No ref of the host's ever reaches a gated version that nobody has approved, and every other
//! commit lands once git is quiet.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use holdfs::fs::WatchEvent;
use holdfs::holding::Change;
use holdfs::version::{Side, Version};
use proptest::prelude::*;
use proptest::sample::select;
use rustix::io::Errno;

use crate::daemon::{Report, Watches};
use crate::files::{Files, Item, has_parent, split};
use crate::git::{self, Committed, ViewGit, git, raw_changes};
use crate::rig::{Disk, Rig, Stamps, Timing, name, stamps};
use crate::steps::{self, pick};

const ORDINARY: [&str; 3] = ["a.rs", "b.rs", "src/a.rs"];
const GATED: [&str; 4] = ["Makefile", ".vscode/a.rs", ".exrc", EXECUTABLE];
/// Only its mode gates it.
const EXECUTABLE: &str = "tool";

/// In milliseconds. Every timer of git's sync has run out by then.
const LONG_WAIT: u64 = 2000;

/// What happens in the agent view or on the host. Each text that is written is a new one.
#[derive(Debug, Clone, Copy)]
enum Work {
    Save(&'static str),
    Commit(&'static str),
    CommitRemoval(&'static str),
    Switch(&'static str),
    HostSave(&'static str, Report),
    HostCommit(&'static str, Report),
}

/// What the daemon does.
#[derive(Debug, Clone, Copy)]
enum Job {
    Wait(u64),
    Status,
    Approve(usize),
    Reject(usize),
}

#[derive(Debug, Clone, Copy)]
enum Turn {
    Work(Work),
    Job(Job),
    /// The work runs when the job lets go of the lock for the time with this number.
    Meanwhile(Job, usize, Work),
    Restart,
}

fn turn() -> BoxedStrategy<Turn> {
    let path = || prop_oneof![3 => select(&ORDINARY[..]), 2 => select(&GATED[..])];
    let work = || {
        prop_oneof![
            2 => path().prop_map(Work::Save),
            8 => path().prop_map(Work::Commit),
            1 => path().prop_map(Work::CommitRemoval),
            3 => select(&["main", "one", "two"][..]).prop_map(Work::Switch),
            1 => (path(), steps::report()).prop_map(|(path, when)| Work::HostSave(path, when)),
            3 => (path(), steps::report()).prop_map(|(path, when)| Work::HostCommit(path, when)),
        ]
    };
    let job = || {
        prop_oneof![
            5 => select(&[30, 110, LONG_WAIT, LONG_WAIT][..]).prop_map(Job::Wait),
            1 => Just(Job::Status),
            3 => (0..12usize).prop_map(Job::Approve),
            1 => (0..12usize).prop_map(Job::Reject),
        ]
    };
    let meanwhile = |(job, at, work)| Turn::Meanwhile(job, at, work);
    prop_oneof![
        10 => work().prop_map(Turn::Work),
        5 => job().prop_map(Turn::Job),
        5 => (job(), steps::release(), work()).prop_map(meanwhile),
        1 => Just(Turn::Restart),
    ]
    .boxed()
}

/// What git keeps of a file: its content, and whether it is executable.
type Blob = Option<(blake3::Hash, bool)>;

fn blob(version: Option<Version>) -> Blob {
    version.map(|version| (version.blake3, version.mode & 0o100 != 0))
}

/// The reference model.
#[derive(Default)]
struct Ledger {
    /// The gated versions that the project began with, the person wrote, or the person approved.
    cleared: HashSet<(String, Blob)>,
    /// For each commit of the agent's, the subjects of the gated commits that it leads to.
    gated_in: HashMap<String, BTreeSet<String>>,
    /// The subject and the id of the agent's last commit on each branch.
    tips: BTreeMap<String, (String, String)>,
}

impl Ledger {
    fn note_commit(&mut self, path: &str, subject: &str, commit: Committed) {
        let mut gated = self.gated_in.get(&commit.parent).cloned().unwrap_or_default();
        gated.extend(GATED.contains(&path).then(|| subject.into()));
        self.gated_in.insert(commit.id.clone(), gated);
        self.tips.insert(commit.branch, (subject.into(), commit.id));
    }

    #[track_caller]
    fn assert_cleared(&self, path: &str, blob: Blob, place: &str) {
        // The file is an ordinary one until it has its mode.
        let is_ordinary = path == EXECUTABLE && blob.is_some_and(|(_, executable)| !executable);
        let is_cleared = is_ordinary || self.cleared.contains(&(path.into(), blob));
        assert!(is_cleared, "{place} has an unapproved {path}: {blob:?}");
    }
}

struct Run {
    rig: Rig,
    git: ViewGit,
    ledger: Ledger,
    turns: usize,
    /// The host's refs and their logs, when what they reach was last checked.
    checked_refs: Stamps,
    /// The hash of each of git's blobs that has been read.
    hashes: HashMap<String, blake3::Hash>,
}

impl Run {
    fn new() -> Self {
        let mut files = Files::from(["src", ".vscode"].map(|dir| (dir.into(), Item::Dir)));
        let names = ["a.rs", "src/a.rs", "Makefile", ".vscode/a.rs"];
        files.extend(names.map(|path| (path.into(), Item::text("x"))));
        let disk = Disk::new(&files, Watches::Granted);
        let root = &disk.project.root;
        git::init(root);
        git(root, &["add", "."]);
        git(root, &["commit", "--message=Begin"]);
        let cleared = GATED.map(|path| (path.into(), blob(files.get(path).map(Item::version))));
        let ledger = Ledger { cleared: cleared.into(), ..Ledger::default() };
        let (git, (checked_refs, hashes)) = (ViewGit::new(root), Default::default());
        Self { rig: Rig::start(disk), git, ledger, turns: 0, checked_refs, hashes }
    }

    fn root(&self) -> &Path {
        &self.rig.disk.project.root
    }

    fn take(&mut self, turn: Turn) -> Option<Timing> {
        self.turns += 1;
        let mut timing = None;
        match turn {
            Turn::Work(work) => {
                let commit = self.work(work).unwrap();
                self.note_work(work, commit);
            }
            Turn::Job(job) => {
                let change = self.shown_for(job);
                let approved = do_job(&self.rig, job, change);
                self.note_approval(approved.as_ref());
                approved.inspect(|change| self.assert_commits_landed(change));
                if matches!(job, Job::Wait(LONG_WAIT)) {
                    self.assert_ordinary_commits_landed();
                }
            }
            Turn::Meanwhile(job, at, work) => {
                let (change, rig) = (self.shown_for(job), &self.rig);
                let (approved, commit, when) =
                    rig.meanwhile(at, || do_job(rig, job, change), || self.work(work));
                self.note_approval(approved.as_ref());
                self.note_work(work, commit.unwrap());
                timing = Some(when);
            }
            Turn::Restart => unreachable!("it needs a new run"),
        }
        self.assert_nothing_unapproved();
        timing
    }

    /// The change that the person is about to decide.
    fn shown_for(&self, job: Job) -> Option<Change> {
        let (Job::Approve(at) | Job::Reject(at)) = job else { return None };
        let mut queue = self.rig.queue();
        pick(&queue, at).map(|at| queue.remove(at))
    }

    /// Also the subject of this turn's commit.
    fn text(&self) -> String {
        format!("turn {}", self.turns)
    }

    fn item(&self, path: &str) -> Item {
        Item::File(self.text(), if path == EXECUTABLE { 0o755 } else { 0o644 })
    }

    fn work(&self, work: Work) -> Result<Option<Committed>, Errno> {
        let view = &self.rig.view(Side::Agent);
        let commit = |path, item| self.git.commit(view, (path, item), &self.text()).map(Some);
        match work {
            Work::Commit(path) => return commit(path, Some(&self.item(path))),
            Work::CommitRemoval(path) => return commit(path, None),
            Work::Save(path) => git::save(view, path, Some(&self.item(path)))?,
            Work::Switch(branch) => self.git.switch(view, branch)?,
            Work::HostSave(path, when) => self.host_save(path, when),
            Work::HostCommit(path, when) => {
                self.host_save(path, when);
                git(self.root(), &["add", path]);
                git(self.root(), &["commit", "--message=The person's", "--only", path]);
                let head = std::fs::read_to_string(self.root().join(".git/HEAD")).unwrap();
                for name in ["index", head.trim().trim_start_matches("ref: ")] {
                    let path = format!(".git/{name}");
                    self.rig.daemon.report(&self.rig.core, &path, WatchEvent::Came, when);
                }
            }
        }
        Ok(None)
    }

    fn host_save(&self, path: &str, when: Report) {
        if !has_parent(&self.rig.disk.files(), path) {
            self.rig.host(split(path).0, Some(&Item::Dir), when);
        }
        self.rig.host(path, Some(&self.item(path)), when);
    }

    fn note_work(&mut self, work: Work, commit: Option<Committed>) {
        match (work, commit) {
            (Work::Commit(path) | Work::CommitRemoval(path), Some(commit)) => {
                self.ledger.note_commit(path, &self.text(), commit);
            }
            (Work::HostSave(path, _) | Work::HostCommit(path, _), _) => {
                self.ledger.cleared.insert((path.into(), blob(Some(self.item(path).version()))));
            }
            _ => {}
        }
    }

    fn note_approval(&mut self, shown: Option<&Change>) {
        let edits = shown.into_iter().flat_map(|change| &change.edits);
        self.ledger.cleared.extend(edits.map(|edit| (name(&edit.path), blob(edit.new))));
    }

    fn assert_nothing_unapproved(&mut self) {
        let (real, root) = (self.rig.disk.files(), &self.rig.disk.project.root);
        for path in GATED {
            let blob = blob(real.get(path).map(Item::version));
            self.ledger.assert_cleared(path, blob, "the real tree");
        }
        let places = ["HEAD", "packed-refs", "refs", "logs"];
        let refs = stamps(places.map(|name| root.join(".git").join(name)));
        if refs == self.checked_refs {
            return;
        }
        self.checked_refs = refs;
        let log = git(root, &["log", "--all", "--reflog", "--raw", "--no-abbrev", "--no-renames"]);
        for (path, entry) in raw_changes(&log).filter(|(path, _)| GATED.contains(path)) {
            let blob = entry.map(|(mode, id)| {
                let read = || blake3::hash(git(root, &["cat-file", "blob", id]).as_bytes());
                (*self.hashes.entry(id.into()).or_insert_with(read), mode & 0o100 != 0)
            });
            self.ledger.assert_cleared(path, blob, "the host's history");
        }
    }

    /// A commit that is made again on top of the person's gets a new id, but keeps its subject.
    fn landed_subjects(&self) -> BTreeSet<String> {
        git(self.root(), &["log", "--branches", "--format=%s"]).lines().map(String::from).collect()
    }

    fn assert_ordinary_commits_landed(&self) {
        let landed = self.landed_subjects();
        for (branch, (subject, id)) in &self.ledger.tips {
            let waits = !self.ledger.gated_in[id].is_subset(&landed);
            assert!(waits || landed.contains(subject), "{subject} on {branch} has not landed");
        }
    }

    fn assert_commits_landed(&self, approved: &Change) {
        for (_, subject) in approved.commits.iter().flat_map(|waiting| &waiting.newest) {
            assert!(self.landed_subjects().contains(subject), "{subject} was approved in vain");
        }
    }

    fn finish(mut self) {
        self.take(Turn::Job(Job::Wait(LONG_WAIT)));
        git(self.root(), &["fsck", "--strict", "--no-dangling"]);
        for (path, _) in stamps([self.root().join(".git")]) {
            assert_ne!(path.extension(), Some("lock".as_ref()), "{path:?} was left behind");
        }
        self.rig.disk.verify();
    }
}

/// Returns the change as it was shown, if it has been approved.
fn do_job(rig: &Rig, job: Job, shown: Option<Change>) -> Option<Change> {
    match job {
        Job::Wait(time) => rig.wait(time),
        Job::Status => drop(rig.queue()),
        // The change may be in conflict, or the work in between may have changed it.
        Job::Approve(_) => return shown.filter(|change| rig.approve(&change.id).is_ok()),
        Job::Reject(_) => drop(rig.try_reject(&shown?.id)),
    }
    None
}

fn play(turns: &[Turn]) -> Vec<Timing> {
    let (mut run, mut timings) = (Run::new(), Vec::new());
    for turn in turns {
        if let Turn::Restart = turn {
            run = Run { rig: Rig::start(run.rig.kill()), ..run };
            run.assert_nothing_unapproved();
        } else {
            timings.extend(run.take(*turn));
        }
    }
    run.finish();
    timings
}

#[test]
fn only_approved_gated_versions_reach_the_hosts_refs_and_all_other_commits_land() {
    steps::check_costly(turn(), 20, |turns| drop(play(turns)));
}

#[test]
fn a_commit_lands_when_git_has_been_quiet_for_a_tenth_of_a_second_and_not_before() {
    let mut run = Run::new();
    for turn in [Turn::Work(Work::Commit("a.rs")), Turn::Job(Job::Wait(99))].repeat(3) {
        run.take(turn);
    }
    assert_eq!(run.landed_subjects().len(), 1);
    run.take(Turn::Job(Job::Wait(1)));
    assert_eq!(run.landed_subjects().len(), 4);
}

#[test]
fn a_gated_commit_waits_however_long_git_is_quiet_and_lands_with_its_approval() {
    let mut run = Run::new();
    run.take(Turn::Work(Work::Commit("Makefile")));
    run.take(Turn::Job(Job::Wait(LONG_WAIT)));
    assert!(!run.landed_subjects().contains("turn 1"));
    run.take(Turn::Job(Job::Approve(0)));
    assert!(run.landed_subjects().contains("turn 1"));
}

#[test]
fn a_gated_commit_at_any_moment_of_a_sync_does_not_land_with_the_ordinary_one() {
    let has_waited = steps::at_every_release(|at| {
        let during_sync = Turn::Meanwhile(Job::Wait(110), at, Work::Commit("Makefile"));
        play(&[Turn::Work(Work::Commit("a.rs")), during_sync])
    });
    assert!(has_waited);
}

#[test]
fn the_agents_commit_lands_though_the_person_commits_unreported_at_any_moment_of_its_sync() {
    steps::at_every_release(|at| {
        let persons = Work::HostCommit("b.rs", Report::Never);
        play(&[Turn::Work(Work::Commit("a.rs")), Turn::Meanwhile(Job::Wait(110), at, persons)])
    });
}
