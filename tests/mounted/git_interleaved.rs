//! Random git commands by the agent and the host, with decisions in between.
//!
//! `HOLDFS_GIT_SEEDS=100..200` runs other seeds. A seed fixes the commands, but not the moments at
//! which the daemon syncs by itself.

use std::collections::BTreeSet;
use std::{env, thread};

use crate::harness::{Dir, Project};

const STEPS: usize = 50;

/// `drops REF COMMAND` prints the commits that the command takes off the ref on purpose. A commit
/// goes by its subject, since it gets a new id if it loses a race.
const PRELUDE: &str = r#"export GIT_EDITOR=true
drops() {
    ref=$1; shift; old=$(git rev-parse -q --verify "$ref") || return 0
    "$@" >&2 || :
    git log --format='dropped <%s>' "$old" --not $(git rev-parse -q --verify "$ref" || echo --branches)
}
save() { git add -A && git commit -qm "$N" && echo "made <$N>"; }
stash() { git stash -qum "$N" && git stash list --format='made %H %s' | grep " $N$"; }
unstash() { echo "dropped $(git rev-parse -q --verify stash)"; git stash "$1" -q || git reset -q --hard; }
rebase() { git rebase -q "$BRANCH" || git rebase --abort; }
"#;

/// Either side's. `$MARK` is a marker from the agent, and plain text from the host.
const COMMANDS: [&str; 27] = [
    "put f$N.txt $N; save",
    "put dir/f$N.txt $N; save",
    "put shared.txt $N; save",
    "put shared.txt $N; git add -A",
    "put .vscode/tasks.json $MARK; save",
    "put .vscode/tasks.json $MARK; git add -A",
    "put .vscode/tasks.json $MARK; stash",
    "put .exrc $MARK; save",
    "put .exrc $MARK; save; rm .exrc; save",
    "put f$N.txt $N; stash",
    "unstash pop",
    "unstash drop",
    "git switch -q $BRANCH || git switch -qc $BRANCH",
    "git switch -qf $BRANCH || git switch -qc $BRANCH",
    "git switch -qc $BRANCH",
    "git branch $BRANCH",
    "git tag t$N",
    "git merge -q $BRANCH || git merge --abort",
    "git cherry-pick $BRANCH || git cherry-pick --abort",
    "git restore .",
    "git reset -q --hard",
    "drops HEAD rebase",
    "drops HEAD git commit -q --amend -m $N",
    "drops HEAD git reset -q --hard HEAD~",
    "drops refs/heads/$BRANCH git branch -qD $BRANCH",
    "git pack-refs --all",
    "git gc -q --prune=now",
];

struct Play {
    project: Project,
    agent: Dir,
    dice: blake3::OutputReader,
    story: Vec<String>,
    approved: BTreeSet<String>,
    made: BTreeSet<String>,
    dropped: BTreeSet<String>,
}

fn markers(text: &str) -> BTreeSet<String> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric());
    words.filter(|it| it.starts_with("marker")).map(Into::into).collect()
}

impl Play {
    fn new(seed: u64) -> Self {
        let project = Project::in_git("put shared.txt start; put .vscode/tasks.json start");
        Self {
            agent: project.agent(),
            project,
            dice: blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof(),
            story: vec![format!("seed {seed}")],
            approved: BTreeSet::new(),
            made: BTreeSet::new(),
            dropped: BTreeSet::new(),
        }
    }

    fn roll(&mut self, sides: usize) -> usize {
        let mut bytes = [0; 2];
        self.dice.fill(&mut bytes);
        usize::from(u16::from_le_bytes(bytes)) % sides
    }

    /// Git may refuse it, as it would in any repository.
    fn command(&mut self, n: usize) {
        let (is_agents, command) = (self.roll(5) < 3, COMMANDS[self.roll(COMMANDS.len())]);
        let branch = ["main", "one", "two", "holdfs/main"][self.roll(4)];
        // What is given up must be what that side saw. Pruning, and whatever resets, is not safe
        // beside another writer in any repository.
        if ["drops", "--prune", "reset", "stash", "--abort"].iter().any(|it| command.contains(it)) {
            self.project.status();
        }
        let (who, dir, mark) = match is_agents {
            true => ("agent", &self.agent, "marker"),
            false => ("host", &self.project.real, "plain"),
        };
        let script = format!("N={n} BRANCH={branch} MARK={mark}{n}; {command}");
        let outcome = dir.spawn(&format!("set +e; {PRELUDE}{script}")).wait();
        self.story.push(format!("{who}: {script}\n{}\n{}", outcome.stdout, outcome.stderr));
        for line in outcome.stdout.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["made", id, ..] => self.made.insert(id.into()),
                ["dropped", id] => self.dropped.insert(id.into()),
                _ => false,
            };
        }
    }

    /// Returns whether there was something to decide.
    fn decide(&mut self, approves: bool) -> bool {
        let held = self.project.status().held;
        let Some(change) = held.get(self.roll(held.len().max(1))) else { return false };
        let (real, id) = (&self.project.real, &change.id);
        let verb = if approves && !change.conflict { "approve" } else { "reject" };
        let shown = real.sh(&format!("holdfs diff --full {id}"));
        self.story.push(format!("{verb}: {shown}"));
        real.sh(&format!("holdfs {verb} {id}"));
        if verb == "approve" {
            self.approved.extend(markers(&shown));
        }
        true
    }

    /// The objects count too: with one of them, some command of the host's would write the file.
    fn host_has_no_unapproved_marker(&self) {
        let search = "git cat-file --batch-all-objects --batch > ../objects
            grep -rhao --exclude-dir=.git 'marker[0-9]*' . ../objects || [ $? = 1 ]";
        let found = markers(&self.project.real.sh(search));
        assert!(found.is_subset(&self.approved), "{found:?} of {:?}", self.approved);
    }

    /// Reflogs and the refs that holdfs keeps do not count.
    fn nothing_is_lost_or_damaged(&self) {
        self.project.status();
        let list = "git fsck --strict --no-dangling >&2
                    git log --branches --tags --format='<%s>'; git stash list --format=%H";
        let kept = [&self.project.real, &self.agent].map(|dir| dir.sh(list)).join("\n");
        let lost: Vec<_> =
            self.made.difference(&self.dropped).filter(|id| !kept.contains(id.as_str())).collect();
        assert!(lost.is_empty(), "lost: {lost:?}");
    }

    fn run(&mut self) {
        for n in 0..STEPS {
            match self.roll(12) {
                0 => drop(self.decide(false)),
                1 | 2 => drop(self.decide(true)),
                3 => self.nothing_is_lost_or_damaged(),
                _ => self.command(n),
            }
            self.host_has_no_unapproved_marker();
        }
        assert!(!self.made.is_empty(), "no command made a commit or a stash");
        let mut decisions = 0..20;
        while self.decide(true) {
            assert!(decisions.next().is_some(), "the queue does not empty");
        }
        self.nothing_is_lost_or_damaged();
        self.host_has_no_unapproved_marker();

        let status = self.project.real.sh("holdfs verify >&2; holdfs status");
        let is_announcement =
            |line: &str| line.contains("could not move") || line.contains("landed on top");
        let notes = status.lines().filter(|line| line.starts_with(".git:"));
        let mut notes = notes.filter(|line| !is_announcement(line)).peekable();
        if notes.peek().is_none() {
            let state = "git branch --show-current; git for-each-ref refs/heads refs/tags
                         git stash list --format=%H | sort";
            assert_eq!(self.agent.sh(state), self.project.real.sh(state));
        }
        assert!(notes.all(|it| it.contains("rejected")), "{status}");
    }
}

impl Drop for Play {
    fn drop(&mut self) {
        if thread::panicking() {
            self.story.iter().for_each(|it| eprintln!("{}", it.trim_end()));
        }
    }
}

#[test]
fn nothing_is_lost_damaged_or_let_through() {
    let seeds = env::var("HOLDFS_GIT_SEEDS").unwrap_or("0..2".into());
    let ends = seeds.split_once("..").and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    let (first, end) = ends.expect("HOLDFS_GIT_SEEDS is a range, such as 100..200");
    let fails = |seed: &u64| std::panic::catch_unwind(|| Play::new(*seed).run()).is_err();
    assert_eq!((first..end).filter(fails).collect::<Vec<_>>(), [0; 0], "seeds that failed");
}
