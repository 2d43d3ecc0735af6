//! Git's work that needs no decision, on its way between the views and the host.
//!
//! [`Dir::comes_to`] asks holdfs nothing, so what it waits for has happened by itself.

mod default_branch;

use crate::harness::{Dir, NONE, Project};

/// The branch, the commits and what is uncommitted. It takes no lock.
pub const STATE: &str =
    "git branch --show-current; git log --format=%s; git --no-optional-locks status -s";
const REFS: &str = "git for-each-ref --format='%(refname:short) %(subject)' refs/heads refs/tags";
const STASHES: &str = "git stash list --format=%s";

/// A project, and its agent view with a copy of git's data.
pub fn forked(setup: &str) -> (Project, Dir) {
    let project = Project::in_git("put a.txt one; put b.txt one");
    project.real.sh(setup);
    let agent = project.agent();
    agent.sh("git update-ref ORIG_HEAD HEAD");
    (project, agent)
}

#[track_caller]
pub fn both_come_to(project: &Project, view: &Dir, script: &str, expected: &str) {
    project.real.comes_to(script, expected);
    view.comes_to(script, expected);
}

/// Nothing waits, nothing is stuck and nothing is damaged.
#[track_caller]
pub fn is_at_rest(project: &Project, view: &Dir) {
    let status = project.real.sh("holdfs status");
    let is_announcement =
        |line: &str| line.contains("could not move") || line.contains("only in the view, since");
    let is_stuck = status.lines().any(|line| line.contains(".git") && !is_announcement(line));
    assert!(status.contains("nothing is held") && !is_stuck, "{status}");
    project.real.sh("git fsck --strict; holdfs verify");
    assert_eq!(project.real.sh("find $(git rev-parse --git-common-dir) -name '*.lock'; git for-each-ref refs/holdfs/pin"), "");
    view.sh("git fsck --strict");
}

#[test]
fn commits_branches_tags_and_stashes_land_by_themselves() {
    let (project, agent) = forked("");
    agent.sh("put a.txt two; git mv b.txt c.txt; put d/e.txt new; git add .; git commit -qm Edit");
    both_come_to(&project, &agent, STATE, "main\nEdit\nStart");
    agent.sh("git branch old HEAD~; git tag light; git tag -am Note heavy");
    both_come_to(&project, &agent, REFS, "main Edit\nold Start\nheavy Note\nlight Edit");
    agent.sh("put a.txt three; put f.txt new; git stash -qum Idea");
    both_come_to(&project, &agent, STASHES, "On main: Idea");
    assert_eq!(project.real.sh("git stash pop -q; cat a.txt f.txt"), "three\nnew");
    agent.comes_to(STASHES, "");
    is_at_rest(&project, &agent);
    assert!(project.records("land").contains(&"land .git/refs/heads/main".into()));
}

#[test]
fn file_and_directory_trade_places_in_both_indexes() {
    let (project, agent) = forked("");
    agent.sh("rm a.txt; put a.txt/in.txt new; git add -A; git commit -qm Directory");
    both_come_to(&project, &agent, STATE, "main\nDirectory\nStart");
    project.real.sh("rm -r a.txt; put a.txt file; git add -A; git commit -qm File");
    both_come_to(&project, &agent, STATE, "main\nFile\nDirectory\nStart");
}

#[test]
fn first_commit_of_an_empty_repository_lands() {
    for options in ["", "--object-format=sha256"] {
        let project = Project::with(&format!("git init -q -b main {options}"));
        let agent = project.agent();
        agent.sh("put a.txt one; git add .; git commit -qm First");
        both_come_to(&project, &agent, STATE, "main\nFirst");
        is_at_rest(&project, &agent);
    }
}

#[test]
fn switches_merges_rebases_and_resets_land() {
    let (project, agent) = forked("");
    for (work, state) in [
        ("git switch -qc topic; put a.txt two; git commit -qam Topic", "topic\nTopic\nStart"),
        ("git switch -q main; put b.txt two; git commit -qam Main", "main\nMain\nStart"),
        ("git switch -q topic; git rebase -q main", "topic\nTopic\nMain\nStart"),
        ("git commit -q --amend -m Better", "topic\nBetter\nMain\nStart"),
        ("git switch -q --detach main~", "Start"),
        ("git switch -q main; git merge -q topic", "main\nBetter\nMain\nStart"),
        ("git reset -q --hard HEAD~2", "main\nStart"),
    ] {
        agent.sh(work);
        both_come_to(&project, &agent, STATE, state);
    }
    is_at_rest(&project, &agent);
    assert_eq!(project.real.sh("git log -1 --format=%s main@{1}"), "Better");
}

#[test]
fn hosts_commits_fetches_switches_and_stashes_show_in_the_views() {
    let (project, agent) = forked(r#"git clone -q . ../origin; git remote add origin ../origin"#);
    let ide = project.ide();
    let remote = "git log --format=%s origin/main";
    for (work, script, expected) in [
        ("put a.txt two; git commit -qam Host", STATE, "main\nHost\nStart"),
        ("git switch -qc deep/topic HEAD~", STATE, "deep/topic\nStart"),
        ("put b.txt two; git commit -qam Deep", STATE, "deep/topic\nDeep\nStart"),
        ("git switch -q main; git branch -qD deep/topic; git gc -q", REFS, "main Host"),
        ("git -C ../origin commit -q --allow-empty -m Far; git fetch -q", remote, "Far\nStart"),
        ("put a.txt three; git stash -qm Idea", STASHES, "On main: Idea"),
        ("git stash drop -q", STASHES, ""),
        ("git reset -q --soft HEAD~", STATE, "main\nStart\nM  a.txt"),
    ] {
        project.real.sh(work);
        agent.comes_to(script, expected);
        ide.comes_to(script, expected);
    }
    is_at_rest(&project, &agent);
}

#[test]
fn hosts_staging_shows_until_the_views_stage_something() {
    let (project, agent) = forked("");
    project.real.sh("put a.txt two; git add a.txt");
    agent.comes_to(STATE, "main\nStart\nM  a.txt");
    agent.sh("put b.txt two; git add b.txt");
    project.real.sh("put c.txt new; git add c.txt; holdfs status");
    agent.comes_to(STATE, "main\nStart\nM  a.txt\nM  b.txt\n?? c.txt");
    assert_eq!(project.real.sh(STATE), "main\nStart\nM  a.txt\n M b.txt\nA  c.txt");

    agent.sh("git commit -qm Agent b.txt");
    project.real.comes_to(STATE, "main\nAgent\nStart\nM  a.txt\nA  c.txt");
}

#[test]
fn hosts_earlier_staging_does_not_linger_in_the_view() {
    let (project, agent) = forked("");
    project.real.sh("put a.txt two; git add a.txt");
    agent.comes_to(STATE, "main\nStart\nM  a.txt");
    project.real.sh("put a.txt three; put b.txt two; git commit -qam Host");
    agent.comes_to(STATE, "main\nHost\nStart");
}

/// Stages versions that the files then no longer have.
const OUTDATED: &str = "put a.txt two; put b.txt two; git add .; put a.txt three; rm b.txt";

#[test]
fn hosts_commit_supersedes_an_older_version_that_the_view_has_staged() {
    let (project, agent) = forked("");
    agent.sh(&format!("put c.txt new; {OUTDATED}"));
    project.real.sh("git commit -qam Host");
    agent.comes_to(STATE, "main\nHost\nStart\nA  c.txt");
}

#[test]
fn agents_commit_supersedes_an_older_version_that_the_host_has_staged() {
    let (project, agent) = forked(OUTDATED);
    let staged = project.real.sh("git rev-parse :a.txt");
    agent.sh("git commit -qam Agent");
    both_come_to(&project, &agent, STATE, "main\nAgent\nStart");
    let record = Some(format!("a.txt was staged as {staged}"));
    assert!(project.log(".git/index").iter().any(|it| it.detail == record));
}

#[test]
fn both_sides_keep_their_stashes() {
    let (project, agent) = forked("put a.txt old; git stash -qm Old");
    project.real.sh("touch .git/refs/stash.lock");
    agent.sh("git stash drop -q; put a.txt agent; git stash -qm Agent");
    project.real.sh("put b.txt host; rm .git/refs/stash.lock; git stash -qm Host");
    both_come_to(&project, &agent, &format!("{STASHES} | sort"), "On main: Agent\nOn main: Host");
    is_at_rest(&project, &agent);
}

#[test]
fn deleted_branch_tag_and_stash_outlive_the_hosts_gc() {
    let (project, agent) = forked(
        "for name in Branch Tag; do git commit -q --allow-empty -m $name; git branch $name
             git reset -q HEAD~; done
         git tag -am Note v1 Tag; git branch -qD Tag; put a.txt two; git stash -qm Idea
         git reflog expire --expire=now HEAD main; git pack-refs --all",
    );
    agent.sh("git branch -qD Branch; git tag -d v1; git stash drop -q");
    both_come_to(&project, &agent, &format!("{REFS}; {STASHES}"), "main Start");
    let lost = project.real.sh("git gc -q --prune=now; git reflog --format=%s holdfs/lost | sort");
    assert_eq!(lost, "Branch\nOn main: Idea\nTag");
    is_at_rest(&project, &agent);
}

#[test]
fn branch_can_be_renamed_into_a_directory_of_its_own_name_and_back() {
    let (project, agent) = forked("git branch fix");
    let state = format!("{REFS}; {STATE}");
    for (there, back) in [(&agent, &project.real), (&project.real, &agent)] {
        there.sh("git branch -m fix fix/one; git branch -m main main/line");
        both_come_to(&project, &agent, &state, "fix/one Start\nmain/line Start\nmain/line\nStart");
        back.sh("git branch -m fix/one fix; git branch -m main/line main");
        both_come_to(&project, &agent, &state, "fix Start\nmain Start\nmain\nStart");
    }
    is_at_rest(&project, &agent);
}

#[test]
fn branch_that_the_host_deleted_frees_its_name_in_the_view() {
    let (project, agent) = forked("");
    agent.sh("git branch fix");
    project.real.comes_to(REFS, "fix Start\nmain Start");
    project.real.sh("git branch -qD fix");
    agent.comes_to(REFS, "main Start");
    agent.sh("git branch fix/one");
    project.real.comes_to(REFS, "fix/one Start\nmain Start");
}

const SKILLS: &str = "put .claude/skills/a/SKILL.md one; git add .; git commit -qm One
    git switch -qc other; put .claude/skills/a/SKILL.md two; put .claude/skills/b/SKILL.md new
    git add .; git commit -qm Two; git switch -q main";

#[test]
fn switch_brings_the_gated_files_of_the_hosts_branch() {
    let (project, agent) = forked(SKILLS);
    let state = format!("{STATE}; ls .claude/skills; cat .claude/skills/*/*");
    agent.sh("git switch -q other");
    both_come_to(&project, &agent, &state, "other\nTwo\nOne\nStart\na\nb\ntwo\nnew");
    agent.sh("git switch -q -");
    both_come_to(&project, &agent, &state, "main\nOne\nStart\na\none");
    is_at_rest(&project, &agent);
    assert_eq!(project.real.sh("git switch -q -; git branch --show-current"), "other");
}

#[test]
fn rebase_and_cherry_pick_of_the_hosts_gated_commits_ask_nothing() {
    for work in ["git cherry-pick other", "git switch -q other; git rebase -q main"] {
        let (project, agent) = forked(SKILLS);
        agent.sh(&format!("put a.txt two; git commit -qam Agent; {work}"));
        let state = "git log --format=%s; git --no-optional-locks status -s; cat .claude/*/*/*";
        both_come_to(&project, &agent, state, "Two\nAgent\nOne\nStart\ntwo\nnew");
        is_at_rest(&project, &agent);
    }
}

#[test]
fn gated_file_that_leaves_the_queue_does_not_look_changed_to_git() {
    let (project, agent) = forked(SKILLS);
    for work in ["rm -r .claude; git restore .", "git switch -q other"] {
        agent.sh(work);
        assert_eq!(project.held(), NONE);
        // Like a step of a rebase, it goes by the inode number and times alone.
        agent.sh("git diff-files --exit-code");
    }
}

#[test]
fn fetched_branch_lands_unless_it_carries_something_gated() {
    let (project, agent) = forked(
        r#"git clone -q . ../origin; git remote add origin "$SCRATCH/origin"; cd ../origin
        put a.txt two; git commit -qam Plain; git switch -qc tasks
        put .vscode/tasks.json marker; git add .; git commit -qm Tasks; git tag v1"#,
    );
    let fetched = "git for-each-ref --format='%(subject)' refs/remotes/origin/[mt]* refs/tags";
    assert_eq!(agent.sh(&format!("git fetch -q; {fetched}")), "Plain\nTasks\nTasks");
    project.real.comes_to(fetched, "Plain");
    is_at_rest(&project, &agent);

    agent.sh("git merge -q origin/tasks");
    project.approve();
    assert_eq!(project.real.sh(fetched), "Plain\nTasks\nTasks");
    assert_eq!(project.real.sh(STATE), "main\nTasks\nPlain\nStart");
}

#[test]
fn notes_and_other_refs_stay_in_the_views() {
    let (project, _) = forked("");
    project.dir("agent").sh("git notes add -m Note; git update-ref refs/other/x HEAD");
    project.unmount();
    assert_eq!(project.real.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main");
    let agent = project.agent();
    assert_eq!(agent.sh("git notes show; git log --format=%s other/x"), "Note\nStart");
    is_at_rest(&project, &agent);
}

/// Stops a rebase of the last commit.
const STOP: &str = "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~";

#[test]
fn rebase_lands_when_it_ends_and_never_its_commands() {
    for view in ["agent", "ide"] {
        let project = Project::in_git("put a.txt one");
        project.real.sh("put a.txt two; git commit -qam Draft");
        let view = project.mount(view, "");
        view.sh(&format!("{STOP}; git commit -q --amend -m Final"));
        assert_eq!(project.held(), NONE);
        assert_eq!(project.real.sh(STATE), "main\nDraft\nStart");
        assert!(!project.real.has(".git/rebase-merge"));
        view.sh("git rebase --continue");
        both_come_to(&project, &view, STATE, "main\nFinal\nStart");
        is_at_rest(&project, &view);
    }
}

#[test]
fn hosts_commit_does_not_break_a_rebase_in_the_view() {
    for view in ["agent", "ide"] {
        let project = Project::in_git("put a.txt one");
        project.real.sh("put a.txt two; git commit -qam Draft");
        let view = project.mount(view, "");
        view.sh(&format!("{STOP}; git commit -q --amend -m Final"));
        project.real.sh("git commit -q --allow-empty -m Host; holdfs status");
        view.sh("git rebase --continue");
        both_come_to(&project, &view, REFS, "holdfs/main Final\nmain Host");
        is_at_rest(&project, &view);
    }
}

#[test]
fn gc_in_a_view_asks_nothing_and_takes_nothing_from_the_host() {
    let (project, agent) = forked("git tag v1; git gc -q; git commit -q --allow-empty -m Loose");
    let spare = project.real.sh("echo spare | git hash-object -w --stdin");
    let files = "find .git/objects -type f | sort; cat .git/packed-refs";
    let before = project.real.sh(files);
    agent.sh("git reflog expire --expire=now --all; git gc -q --prune=now; holdfs status");
    assert_eq!(project.real.sh(files), before);
    agent.comes_to(&format!("git cat-file -p {spare}"), "spare");

    agent.sh("put a.txt two; git commit -qam Packed; git gc -q --prune=now");
    both_come_to(&project, &agent, STATE, "main\nPacked\nLoose\nStart");
    project.real.sh("put b.txt two; git commit -qam Host; git gc -q --prune=now");
    agent.comes_to(STATE, "main\nHost\nPacked\nLoose\nStart");
    is_at_rest(&project, &agent);
}

#[test]
fn commit_lands_once_the_hosts_lock_has_gone() {
    for lock in [".git/index.lock", ".git/refs/heads/main.lock"] {
        let (project, agent) = forked("");
        project.real.sh(&format!("put {lock} theirs"));
        agent.sh("put a.txt two; git commit -qam Agent");
        let status = project.real.sh("holdfs status");
        assert!(status.contains(&format!("branch main has to wait: {lock} is in use")), "{status}");
        assert_eq!(project.real.read(lock), "theirs");
        assert_eq!(project.real.sh(STATE), "main\nStart\n M a.txt");
        project.real.sh(&format!("rm {lock}"));
        both_come_to(&project, &agent, STATE, "main\nAgent\nStart");
        is_at_rest(&project, &agent);
    }
}

/// Leaves the host in a merge with a conflict.
const CONFLICT: &str =
    "git switch -qc other; put a.txt other; put b.txt other; git commit -qam Other
    git switch -q main; put a.txt main; git commit -qam Main; not git merge -q other";

#[test]
fn commit_waits_for_the_hosts_merge() {
    let (project, agent) = forked("");
    project.real.sh(CONFLICT);
    agent.comes_to(STATE, "main\nMain\nStart\nUU a.txt\nM  b.txt");
    agent.sh("git merge --abort; put c.txt new; git add .; git commit -qm Agent");
    let status = project.real.sh("holdfs status");
    assert!(status.contains("branch main has to wait: the host's merge is under way"), "{status}");
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Main");
    project.real.sh("git reset -q");
    both_come_to(&project, &agent, STATE, "main\nAgent\nMain\nStart");
    is_at_rest(&project, &agent);

    project.real.sh("not git merge -q other");
    agent.comes_to("git log -1 --format=%s MERGE_HEAD", "Other");
}

#[test]
fn agent_can_conclude_the_hosts_merge() {
    let (project, agent) = forked(CONFLICT);
    agent.sh("put a.txt both; put b.txt one; git commit -qam Merged");
    let state =
        "git log -1 --format=%s; git --no-optional-locks status -s; ls .git | grep -c ^MERGE_ || :";
    both_come_to(&project, &agent, state, "Merged\n0");
    is_at_rest(&project, &agent);
}

#[test]
fn ide_view_commits_what_the_agent_has_staged() {
    let (project, agent) = forked("");
    let ide = project.ide();
    agent.sh("git switch -qc topic; put a.txt two; git add .");
    ide.comes_to(STATE, "topic\nStart\nM  a.txt");
    ide.sh("git commit -qm Editor");
    both_come_to(&project, &agent, STATE, "topic\nEditor\nStart");
    is_at_rest(&project, &ide);
}

#[test]
fn copy_goes_at_the_last_unmount_unless_something_is_staged() {
    let (project, agent) = forked("");
    agent.sh("put a.txt two; git commit -qam Agent; put b.txt two; git add .");
    project.unmount();
    assert_eq!(project.real.sh(STATE), "main\nAgent\nStart\n M b.txt");
    project.real.sh("put c.txt new; git add c.txt; git commit -qm Host");
    let agent = project.agent();
    assert_eq!(agent.sh(STATE), "main\nHost\nAgent\nStart\nM  b.txt");
    agent.sh("git commit -qm Staged; test -e .git/ORIG_HEAD");
    project.unmount();
    let agent = project.agent();
    assert!(!agent.has(".git/ORIG_HEAD"));
    assert_eq!(agent.sh(STATE), "main\nStaged\nHost\nAgent\nStart");
}

#[test]
fn commit_that_a_killed_daemon_left_lands_at_the_next_command() {
    let (project, agent) = forked("touch .git/index.lock");
    agent.sh("put a.txt two; git commit -qam Agent");
    project.kill_daemon();
    project.real.sh("rm .git/index.lock; holdfs status");
    assert_eq!(project.real.sh(&format!("{STATE}; git fsck")), "main\nAgent\nStart");
}

#[test]
fn linked_work_tree_cannot_harm_its_siblings() {
    let project = Project::with(
        r#"git init -q -b main ../main; cd ../main; put a.txt one; git add .; git commit -qm Start
        git worktree add -q -b topic "$REAL"; git worktree add -q ../sibling
        git worktree add -q --detach ../loose
        cd ../sibling; git commit -q --allow-empty -m Sibling; put a.txt staged; git add .
        cd ../loose; git commit -q --allow-empty -m Loose"#,
    );
    let theirs = "for name in main sibling loose; do
        cd ../$name; git log --format=%s; git status -sb; git show :a.txt; git fsck; done";
    let before = project.real.sh(theirs);
    let agent = project.agent();
    agent.sh("git branch -qD sibling; git reflog expire --expire=now --all; git worktree prune
              git gc -q --prune=now; git switch -q main; put a.txt two; git commit -qam Agent");
    let refs = "holdfs/main Agent\nmain Start\nsibling Sibling\ntopic Start";
    both_come_to(&project, &agent, REFS, refs);
    both_come_to(&project, &agent, STATE, "holdfs/main\nAgent\nStart");
    assert_eq!(project.real.sh(theirs), before);
    is_at_rest(&project, &agent);
}

#[test]
fn view_does_not_take_a_siblings_branch_for_the_host() {
    let project = Project::with(
        r#"git init -q -b main ../main; cd ../main; git commit -q --allow-empty -m Start
        git worktree add -q -b topic "$REAL""#,
    );
    project.agent().sh("git switch -q main");
    let status = project.real.sh("holdfs status");
    assert!(status.contains("another work tree has branch main checked out"), "{status}");
    assert_eq!(project.real.sh("git branch --show-current"), "topic");
}

#[test]
fn what_cannot_land_is_explained_and_can_be_discarded() {
    let commit = "put a.txt two; git commit -qam Agent";
    for (setup, work, reason) in [
        ("", "put .git/HEAD nonsense", "HEAD stays in the view: it names no branch or commit"),
        ("git sparse-checkout set --cone --sparse-index src", commit, "index is sparse"),
    ] {
        let (project, agent) = forked(setup);
        agent.sh(work);
        let status = project.real.sh("holdfs status");
        assert!(status.contains(reason), "{status}");
        assert_eq!(project.status().private, [".git"]);
        project.real.sh("holdfs reject --yes .git; git restore .");
        both_come_to(&project, &agent, STATE, "main\nStart");
        is_at_rest(&project, &agent);
    }
}

#[test]
fn a_visit_to_a_tag_that_no_branch_has_ends_back_on_the_branch() {
    let (project, agent) = forked(
        "put Makefile '# See a.txt'; git add .; git commit -qm Make; git switch -q --detach
         put a.txt tagged; git commit -qam Release; git tag v1; git switch -q main
         echo '# And b.txt' >> Makefile; git commit -qam Later",
    );
    agent.sh("git checkout -q v1");
    project.real.comes_to("git log -1 --format=%s", "Release");
    agent.sh("git checkout -q main");
    is_at_rest(&project, &agent);
    assert_eq!(project.real.sh(STATE), "main\nLater\nMake\nStart");
}
