//! Repositories, work trees and submodules that a view makes or removes.

use crate::harness::{NONE, Place, Project, Snapshot, Workplace, eventually, in_both_places};

const WITH_SETTINGS: &str = r#"put src/a.rs one; put .vscode/settings.json '{"a": 1}'"#;
const STATE: &str = "git log --format=%s; git status -sb; git fsck 2>&1";
/// The same in a jail, where the project has no parent to keep an origin in.
const ORIGIN: &str = "git init -q -b main vendor/origin; cd vendor/origin; put lib.rs one
    git add .; git commit -qm Lib; cd ../..; put .gitignore vendor";

in_both_places!(init_and_a_first_commit_land_with_no_prompt);
fn init_and_a_first_commit_land_with_no_prompt(place: Place) {
    let project = Project::with("put src/a.rs one; put Makefile all:");
    let agent = Workplace::new(&project, place, "");
    agent.sh("git init -q -b trunk; git add .; git commit -qm First");
    assert_eq!((project.held(), project.status().private), (vec![], vec![]));
    assert_eq!(project.real.sh(STATE), "First\n## trunk");
    assert_eq!(agent.sh(STATE), "First\n## trunk");
    assert_eq!(project.real.sh("ls .git/hooks"), "");
}

#[test]
fn a_new_repository_lands_by_itself_and_its_hooks_are_then_held() {
    let project = Project::with("put lib/a.rs one");
    let agent = project.agent();
    agent.sh("cd lib; git init -q -b main; git add .; git commit -qm First");
    eventually("it lands", || {
        project.real.spawn("git -C lib log --format=%s").wait().stdout == "First"
    });
    agent.sh("put lib/.git/hooks/pre-commit marker");
    assert_eq!(project.held(), ["lib/.git/hooks/pre-commit"]);
}

#[test]
fn a_repository_that_comes_and_goes_leaves_nothing() {
    let project = Project::in_git("put src/a.rs one");
    let before = Snapshot::of(&project.real);
    project.agent().sh("git init -q scratch; rm -rf scratch");
    assert_eq!(project.held(), NONE);
    project.unmount();
    assert_eq!(before.changed(), NONE);
}

#[test]
fn a_clone_is_one_change_with_the_gated_files_of_its_history() {
    let project = Project::with(
        "git init -q -b main ../origin; cd ../origin; put Makefile first; put a.c one; git add .
        git commit -qm One; put Makefile second; put .exrc marker; git add .; git commit -qm Two; git tag v1",
    );
    project.agent().sh("git clone -q $SCRATCH/origin lib");
    let change = project.only_change();
    for path in ["lib/.exrc", "lib/.git/config", "lib/Makefile"] {
        assert!(change.paths.contains(&path.into()), "{change:?}");
    }
    assert!(!project.real.has("lib/.git") && !project.real.has("lib/Makefile"));
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("+first") && diff.contains("+second"), "{diff}");
    project.approve();
    assert_eq!(project.held(), NONE);
    let state = format!("cd lib; {STATE}; git tag; git branch -r");
    let expected =
        "Two\nOne\n## main...origin/main\nv1\n  origin/HEAD -> origin/main\n  origin/main";
    assert_eq!(project.real.sh(&state), expected);
}

#[test]
fn a_repository_over_tracked_files_waits_since_it_would_take_them_from_the_hooks() {
    let project = Project::in_git("put src/a.rs one");
    project.agent().sh("git init -q src");
    assert!(project.only_change().paths.contains(&"src/.git/config".into()));
    assert!(!project.real.has("src/.git"));
    project.approve();
    assert_eq!(project.real.sh("git -C src rev-parse --git-dir"), ".git");
}

#[test]
fn a_rejected_repository_goes_from_the_view() {
    let project = Project::with("put lib/a.rs one");
    let agent = project.agent();
    agent.sh("cd lib; mkdir .git; git config -f .git/config core.pager marker; git init -q
        git add .; git commit -qm First");
    project.real.sh("holdfs reject --all --yes");
    eventually("it goes", || !agent.has("lib/.git"));
    assert!(!project.real.has("lib/.git") && project.held().is_empty());
}

in_both_places!(a_work_tree_is_added_used_and_removed_with_no_prompt);
fn a_work_tree_is_added_used_and_removed_with_no_prompt(place: Place) {
    for root in ["trees/fix", ".claude/worktrees/fix"] {
        let project = Project::in_git(&format!("{WITH_SETTINGS}; put .gitignore 'trees\n.claude'"));
        let agent = Workplace::new(&project, place, "");
        agent.sh(&format!("git worktree add -q {root}"));
        assert_eq!(project.held(), NONE);
        project.real.sh("git worktree prune");
        let state = format!("cd {root}; {STATE}");
        assert_eq!(project.real.sh(&state), "Start\n## fix");

        agent.sh(&format!("cd {root}; echo two > src/a.rs; git commit -qam Fix"));
        assert_eq!(project.held(), NONE);
        assert_eq!(project.real.sh(&state), "Fix\nStart\n## fix");
        assert_eq!(agent.sh(&state), "Fix\nStart\n## fix");

        agent.sh(&format!("git worktree remove {root}; git merge -q fix; git branch -qd fix"));
        assert_eq!(project.held(), NONE);
        assert!(!project.real.has(root) && !project.real.has(".git/worktrees/fix"));
        assert_eq!(project.real.sh(&format!("{STATE}; git branch")), "Fix\nStart\n## main\n* main");
    }
}

#[test]
fn a_gated_commit_in_a_work_tree_waits_with_that_trees_file() {
    // The second never has the branch at a commit that can land, however slow the machine is.
    for work in [
        "git worktree add -q wt; cd wt; put .exrc marker; git add .; git commit -qm Env",
        r"blob=$(echo marker | git hash-object -w --stdin)
        tree=$({ git ls-tree HEAD; printf '100644 blob %s\t.exrc\n' $blob; } | git mktree)
        git worktree add -q -b wt wt $(git commit-tree -p HEAD -m Env $tree)",
    ] {
        let project = Project::in_git(&format!("{WITH_SETTINGS}; put .gitignore wt"));
        project.agent().sh(work);
        assert_eq!(project.held(), ["wt/.exrc"]);
        project.real.sh("git worktree prune; not git cat-file -e wt:.exrc");
        project.approve();
        assert_eq!(project.held(), NONE);
        assert_eq!(project.real.sh(&format!("cd wt; {STATE}")), "Env\nStart\n## wt");
        assert!(!project.real.has(".exrc"));
    }
}

#[test]
fn a_work_tree_outside_the_project_stays_in_the_view_and_its_branch_lands() {
    let project = Project::in_git(WITH_SETTINGS);
    let work =
        "git worktree add -q /tmp/away; cd /tmp/away; echo two > src/a.rs; git commit -qam Away";
    Workplace::new(&project, Place::Jail, "").sh(work);
    assert_eq!(project.held(), NONE);
    assert_eq!(
        project.real.sh("git worktree prune; git log --format=%s away; git fsck"),
        "Away\nStart"
    );
    assert!(!project.real.has(".git/worktrees"));
}

#[test]
fn a_work_trees_own_commondir_never_lands() {
    let project = Project::in_git(WITH_SETTINGS);
    project.agent().sh("git worktree add -q wt; put .git/worktrees/wt/commondir ../../../elsewhere
        put .git/worktrees/wt/config.worktree marker");
    project.status();
    assert_eq!(project.real.read(".git/worktrees/wt/commondir"), "../..");
    assert!(!project.real.has(".git/worktrees/wt/config.worktree"));
}

#[test]
fn removing_a_work_tree_with_the_hosts_uncommitted_settings_is_one_change() {
    let project = Project::in_git(WITH_SETTINGS);
    project.real.sh("git worktree add -q wt; put wt/.vscode/settings.json mine");
    project.agent().sh("rm -rf wt .git/worktrees/wt");
    assert!(project.only_change().paths.contains(&"wt/.vscode/settings.json".into()));
    assert_eq!(project.real.read("wt/.vscode/settings.json"), "mine");
    project.approve();
    assert!(!project.real.has("wt") && !project.real.has(".git/worktrees/wt"));
}

in_both_places!(a_commit_in_a_submodule_and_the_bump_land_with_no_prompt);
fn a_commit_in_a_submodule_and_the_bump_land_with_no_prompt(place: Place) {
    let project = Project::in_git(ORIGIN);
    project.real.sh("git -c protocol.file.allow=always submodule add -q ./vendor/origin sub; git commit -qm Sub");
    let agent = Workplace::new(&project, place, "");
    agent.sh("cd sub; echo two > lib.rs; git commit -qam Inner; cd ..; git commit -qam Bump");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh(STATE), "Bump\nSub\nStart\n## main");
    assert_eq!(project.real.sh("cd sub; git log --format=%s; git status -s"), "Inner\nLib");
}

#[test]
fn a_bump_to_a_submodules_waiting_commit_waits_too() {
    let project = Project::in_git(ORIGIN);
    project.real.sh("git -c protocol.file.allow=always submodule add -q ./vendor/origin sub; git commit -qm Sub");
    let agent = project.agent();
    agent.sh(
        "cd sub; put .exrc marker; git add .; git commit -qm Inner; cd ..; git commit -qam Bump",
    );
    project.status();
    assert_eq!(
        project.real.sh("git log -1 --format=%s; git -C sub log -1 --format=%s"),
        "Sub\nLib"
    );
    project.real.sh("holdfs approve sub/.exrc --yes");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh(STATE), "Bump\nSub\nStart\n## main");
}

in_both_places!(a_submodule_that_the_agent_adds_works_on_the_host_once_approved);
fn a_submodule_that_the_agent_adds_works_on_the_host_once_approved(place: Place) {
    let project = Project::in_git(ORIGIN);
    let agent = Workplace::new(&project, place, "");
    agent.sh("git -c protocol.file.allow=always submodule add -q ./vendor/origin sub; git commit -qm Sub");
    assert!(project.held().contains(&".gitmodules".into()));
    assert_eq!(project.real.sh("git log --format=%s; git ls-files sub"), "Start");
    project.real.sh("holdfs approve --all --yes");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh(STATE), "Sub\nStart\n## main");
    assert_eq!(project.real.sh("cd sub; git log --format=%s; git status -s"), "Lib");
}

#[test]
fn removing_the_repository_is_one_change_that_can_be_rejected_or_approved() {
    let project = Project::in_git("put src/a.rs one");
    project.real.sh("git branch other; git tag v1");
    let (before, agent) = (Snapshot::of(&project.real), project.agent());
    agent.sh("rm -rf .git");
    assert!(project.only_change().paths.contains(&".git/refs/heads/other".into()));
    assert_eq!(before.changed(), NONE);
    project.real.sh(&format!("holdfs reject {}", project.only_change().id));
    eventually("it is back", || agent.spawn(STATE).wait().stdout == "Start\n## main");
    assert_eq!((project.held(), before.changed()), (vec![], vec![]));

    agent.sh("rm -rf .git");
    project.approve();
    assert!(!project.real.has(".git") && project.held().is_empty());
}

#[test]
fn a_repository_made_in_place_of_the_hosts_lands_only_with_the_removal() {
    let project = Project::in_git("put src/a.rs one");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    agent.sh("rm -rf .git; git init -q -b fresh; git add .; git commit -qm Anew");
    project.only_change();
    assert_eq!(before.changed(), NONE);
    project.approve();
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh(STATE), "Anew\n## fresh");
    assert_eq!(agent.sh(STATE), "Anew\n## fresh");
}

#[test]
fn a_removal_that_stalls_after_the_refs_deletes_no_branch() {
    let project = Project::in_git("put src/a.rs one");
    project.real.sh("git branch other");
    project.agent().sh("rm .git/refs/heads/other; sleep 0.5; rm -rf .git");
    project.only_change();
    assert_eq!(project.real.sh("git branch"), "* main\n  other");
}

#[test]
fn refs_that_are_removed_as_files_stay_on_the_host_whenever_the_queue_is_read() {
    let refs = "git for-each-ref; git stash list";
    for removal in [
        "rm .git/refs/tags/*",
        "rm .git/packed-refs",
        // The branch falls back to its older, packed value.
        "rm .git/refs/heads/other",
        "mv .git/refs/tags .git/refs/gone",
        "rm .git/logs/refs/stash .git/refs/stash",
        "git pack-refs --all; rm .git/packed-refs",
    ] {
        let project = Project::in_git("put a.rs one");
        project.real.sh("git branch other; git tag packed; git pack-refs --all; git tag loose
            git commit -q --allow-empty -m More; git branch -f other; put a.rs two; git stash -q");
        let (before, agent) = (project.real.sh(refs), project.agent());
        agent.sh(removal);
        assert!(project.git_notes().contains("removed in the view without git"), "{removal}");
        agent.sh("rm -rf .git");
        project.real.sh(&format!("holdfs reject {}", project.only_change().id));
        assert_eq!(project.real.sh(refs), before, "{removal}");
        agent.comes_to(refs, &before);
    }
}

#[test]
fn a_repository_that_the_host_removes_does_not_come_back() {
    let project = Project::in_git("put src/a.rs one");
    let agent = project.agent();
    agent.sh("git commit -q --allow-empty -m More");
    project.status();
    project.real.sh("rm -rf .git");
    eventually("it goes from the view", || !agent.has(".git"));
    assert!(project.held().is_empty() && !project.real.has(".git"));
}

#[test]
fn moving_a_directory_takes_its_repository_along_once_approved() {
    let project = Project::with(
        "git init -q -b main lib; cd lib; put a.rs one; git add .; git commit -qm Lib; git tag v1",
    );
    project.agent().sh("mv lib moved");
    assert!(project.real.has("lib/.git/HEAD") && !project.real.has("moved/.git"));
    project.approve();
    assert_eq!(project.held(), NONE);
    assert_eq!(
        project.real.sh(&format!("not test -e lib; cd moved; {STATE}; git tag")),
        "Lib\n## main\nv1"
    );
}
