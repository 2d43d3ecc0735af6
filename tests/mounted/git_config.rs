//! Git's config: what lands unasked, what waits, and how the host's edits survive.

use crate::harness::{Dir, NONE, Project, eventually};

const CONFIG: [&str; 1] = [".git/config"];

fn project() -> Project {
    let project = Project::in_git("put README.md text");
    project.real.sh("git init -q --bare ../origin.git; git remote add origin $SCRATCH/origin.git");
    project
}

fn settings(dir: &Dir) -> String {
    dir.sh("git config --local --list | sort")
}

#[test]
fn push_with_upstream_lands_the_tracking_keys() {
    let project = project();
    project.agent().sh("git push -qu origin main");
    assert_eq!(project.held(), NONE);
    let tracking = project.real.sh("git config branch.main.remote; git config branch.main.merge");
    assert_eq!(tracking, "origin\nrefs/heads/main");
    assert!(!project.real.has(".git/config.lock"));
    let log = project.log(".git/config");
    let last = log.iter().rfind(|it| it.op == "land").unwrap();
    let content = std::fs::read(project.real.path(".git/config")).unwrap();
    assert_eq!(last.blake3, Some(blake3::hash(&content).to_string()));
}

#[test]
fn everyday_commands_hold_no_config() {
    let project = project();
    let agent = project.agent();
    for command in [
        "git switch -qc topic --track main",
        "git branch -m topic fix/one",
        "git remote add up git@example.invalid:a/b.git",
        "git config user.name 'A. Name'",
        "git switch -q main; git branch -qd fix/one",
        "git worktree add -q --track -b other $SCRATCH/other main",
    ] {
        agent.sh(command);
        assert!(!project.held().contains(&CONFIG[0].into()), "{command}");
        assert_eq!(project.real.read(CONFIG[0]), agent.read(CONFIG[0]), "{command}");
    }
}

#[test]
fn what_init_and_clone_write_is_inert() {
    let project = project();
    project.real.sh(
        "git tag v1; git push -q origin main v1; cd ..; git -C origin.git symbolic-ref HEAD refs/heads/main
        git init -q sha1; git init -q --object-format=sha256 sha256
        clone() { url=$1; shift; git -c url.$PWD/origin.git.insteadOf=$url clone -q $url \"$@\"; }
        clone https://example.invalid/a.git https --recurse-submodules
        clone git@example.invalid:a.git ssh --single-branch --branch v1 --no-tags 2> /dev/null
        git clone -q origin.git path",
    );
    let is_inert = |name: &str| {
        let config = std::fs::read(project.scratch.path(name).join(CONFIG[0])).unwrap();
        let path = holdfs::path::RelPath::new(CONFIG[0]).unwrap();
        holdfs::policy::Inspector::GitConfig.is_inert(&path, None, &config)
    };
    assert_eq!(
        ["sha1", "sha256", "https", "ssh", "path"].map(is_inert),
        [true, true, true, true, false]
    );
}

#[test]
fn inert_keys_flow_both_ways_around_one_that_waits() {
    let project = project();
    let agent = project.agent();
    agent.sh(r"printf '[core]\n\tpager = mark\n[pull]\n\tff = only\n' >> .git/config");
    assert_eq!(project.held(), CONFIG);
    project.real.sh("git config pull.ff; not git config core.pager");
    assert!(project.real.sh("holdfs diff").contains("why: sets `core.pager`, which git runs"));

    project.real.sh("echo '# mine' >> .git/config; git config alias.st status");
    eventually("the host's key shows", || {
        agent.spawn("git config alias.st").wait().code == Some(0)
    });
    agent.sh("git config user.name Agent; git config user.email agent@example.com");
    assert!(!project.only_change().conflict);
    project.real.sh("git config --local user.email; not git config core.pager");

    project.approve();
    project.real.sh("grep -q '# mine' .git/config; git config alias.st; git config core.pager");
    assert_eq!(settings(&project.real), settings(&agent));
}

#[test]
fn host_edit_is_merged_with_no_daemon_up() {
    let project = project();
    project.agent().sh("git config core.pager mark");
    project.unmount();
    project.real.sh("git config alias.st status");
    project.approve();
    assert_eq!(project.real.sh("git config alias.st; git config core.pager"), "status\nmark");
}

#[test]
fn key_that_both_changed_is_a_conflict_until_they_agree() {
    let project = project();
    let agent = project.agent();
    agent.sh("git config core.pager mark");
    project.real.sh("git config core.pager less");
    assert!(project.only_change().conflict);
    agent.sh("git config pull.ff only");
    assert!(project.only_change().conflict);
    assert_eq!(project.real.sh("git config core.pager; git config pull.ff"), "less\nonly");
    agent.sh("git config core.pager less");
    assert_eq!(project.held(), NONE);
}

#[test]
fn hosts_lock_delays_the_landing_until_the_next_status() {
    let project = project();
    project.real.sh("put .git/config.lock host");
    project.agent().sh(r"printf '[pull]\n\tff = only\n' >> .git/config");
    assert_eq!(project.held(), CONFIG);
    assert_eq!(project.real.read(".git/config.lock"), "host");
    project.real.sh("not git config pull.ff; rm .git/config.lock");
    assert_eq!(project.held(), NONE);
    project.real.sh("git config pull.ff; not test -e .git/config.lock");
}

#[test]
fn host_edit_made_while_the_view_has_the_lock_survives() {
    let project = project();
    let agent = project.agent();
    agent.sh(r"cd .git; cp config config.lock; printf '[pull]\n\tff = only\n' >> config.lock");
    project.real.sh("git config user.name Host");
    agent.sh("mv .git/config.lock .git/config");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git config user.name; git config pull.ff"), "Host\nonly");
    assert_eq!(settings(&project.real), settings(&agent));
}

#[test]
fn git_killed_during_git_config_leaves_the_host_no_lock() {
    let project = project();
    let before = project.real.read(CONFIG[0]);
    // The limit ends git with a signal that it does not catch, at its first write to the lock.
    let agent = project.agent();
    agent.sh("not sh -c 'ulimit -c 0; ulimit -f 0; exec git config pull.ff only'");
    assert!(agent.has(".git/config.lock"));
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.read(CONFIG[0]), before);
    project.real.sh("not test -e .git/config.lock; git config pull.ff false");
}

#[test]
fn changed_url_path_remote_and_mode_wait() {
    let project = project();
    let before = settings(&project.real);
    project.agent().sh("git remote set-url origin https://example.invalid/a.git
                        git remote add near ../near; chmod +x .git/config");
    assert_eq!(project.held(), CONFIG);
    assert_eq!(settings(&project.real), before);
    project.real.sh("not test -x .git/config");
}

#[test]
fn editors_git_lands_inert_keys_too() {
    let project = project();
    let ide = project.ide();
    ide.sh("git config pull.ff only; git config branch.main.vscode-merge-base origin/main");
    assert_eq!(project.held(), NONE);
    project.real.sh("git config pull.ff; git config branch.main.vscode-merge-base");
    assert_eq!(settings(&project.real), settings(&ide));
}

#[test]
fn nothing_lands_under_hold_all() {
    let project = project();
    project.mount("agent", "--hold-all").sh("git config pull.ff only");
    project.unmount();
    assert_eq!(project.held(), CONFIG);
}

#[test]
fn exclusions_saved_by_another_editor_land_if_the_patterns_are_the_same() {
    let project = project();
    project.real.sh(r"printf '%s\n' '*.log' 'a\ ' > .git/info/exclude");
    let agent = project.agent();
    agent.sh(r"printf '\357\273\277*.log  \r\na\\ \r\n' > .git/info/exclude");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git check-ignore 'a ' a.log"), "a \na.log");
    agent.sh(r"printf '%s\n' '*.log' 'a\' > .git/info/exclude");
    assert_eq!(project.held(), [".git/info/exclude"]);
}

#[test]
fn comment_in_the_exclusions_lands_and_a_pattern_waits() {
    let project = project();
    let agent = project.agent();
    agent.sh("echo '# note' >> .git/info/exclude");
    assert_eq!(project.held(), NONE);
    agent.sh("echo hidden >> .git/info/exclude");
    assert!(project.real.sh("holdfs diff").contains("why: adds the pattern `hidden`"));
    assert_eq!(project.real.sh("tail -1 .git/info/exclude"), "# note");
}
