//! `--hide` and `secret: true` keep the user's own files from the agent.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use crate::harness::{Jail, NONE, Project, errno};

const RULES: &str = r#"(version: 1, rules: [
    (id: "people", globs: ["customers/"], secret: true, verdict: hold, reason: "Personal data.")])"#;

fn project() -> Project {
    Project::in_git("put customers/a.csv marker; put customers/eu/b.csv marker; put src/a.rs a")
}

#[test]
fn a_hidden_directory_is_listed_but_unreadable_until_it_is_granted() {
    let project = project();
    assert_eq!(project.real.sh("holdfs run -- cat customers/a.csv"), "marker");
    let mut jail = Jail::start(&project, "--hide customers/");
    assert_eq!(jail.sh("ls customers"), "a.csv\neu");
    assert_eq!(jail.sh("grep -rs --exclude-dir=.git . . || true"), "./src/a.rs:a");
    for command in [
        "cat customers/eu/b.csv",
        "mv customers other",
        "mv customers/a.csv a.csv",
        "ln customers/a.csv a.csv",
        "echo more >> customers/a.csv",
        "chmod +x customers/a.csv",
    ] {
        jail.fails(command, "Permission denied");
    }
    assert!(project.real.sh("holdfs status").contains("holdfs grant --read customers/a.csv"));
    project.real.sh("holdfs grant customers/a.csv");
    assert_eq!(jail.sh("cat customers/a.csv"), "marker");
    jail.fails("cat customers/eu/b.csv", "Permission denied");
    jail.end();
    project.real.sh("holdfs run --hide customers --read customers -- cat customers/eu/b.csv");
}

#[test]
fn replacing_or_deleting_a_hidden_file_is_held_and_an_editors_edit_stays_hidden() {
    let project = project();
    let agent = project.mount("agent", "--hide '*.CSV'");
    project.mount("ide", "--hold-all").sh("echo more >> customers/a.csv");
    agent.sh("denied cat customers/a.csv; put customers/eu/b.csv mine");
    assert_eq!(project.held(), ["customers/a.csv", "customers/eu/b.csv"]);
    assert_eq!(project.real.read("customers/eu/b.csv"), "marker");
    project.real.exits(1, "holdfs mount --hide customers").says("--view agent");
}

#[test]
fn any_rule_file_can_hide_and_no_later_rule_reveals() {
    let project = project();
    let pass = r#"(version: 1, rules: [(id: "all", globs: ["*.csv"], verdict: pass, reason: "")])"#;
    project.real.sh(&format!("put ../pass.ron '{pass}'"));
    for file in [".holdfs.ron", "$XDG_CONFIG_HOME/holdfs/rules.ron"] {
        project.real.sh(&format!("put {file} '{RULES}'"));
        let run = "holdfs run --rules ../pass.ron -- cat customers/a.csv";
        project.real.exits(1, run).says("hidden   rule people").says("permission denied");
        project.real.sh(&format!("rm {file}; {run}"));
    }
}

#[test]
fn the_agent_cannot_take_the_rule_away_by_an_edit_or_a_checkout() {
    let project = project();
    project.real.sh(&format!("put .holdfs.ron '{RULES}'; git add -A; git commit -qm Hide"));
    for script in ["rm .holdfs.ron", "git reset -q --hard HEAD~"] {
        project.real.sh(&format!("holdfs run -- sh -c '{script}'"));
        project.real.exits(1, "holdfs run -- cat customers/a.csv").says("permission denied");
        assert_eq!(project.held(), [".holdfs.ron"]);
        project.real.sh("holdfs reject --all --yes");
    }
}

#[test]
fn git_works_around_hidden_files_and_commits_no_change_to_them() {
    let project = project();
    // Git can trust the times of neither file.
    project.real.sh("echo uncommitted >> customers/a.csv; touch customers/eu/b.csv");
    let mut jail = Jail::start(&project, "--hide customers/");
    assert_eq!(jail.sh("git status -s && git diff"), "");
    for script in [
        "echo b > src/a.rs && git add -A && git commit -qm One",
        "echo c > src/a.rs && git stash -q && git stash pop -q && git commit -qam Two",
        "git checkout -qb other HEAD~ && git checkout -q - && git checkout -- . && git reset -q",
        "git reset -q --hard && git clean -fdq && git status -s",
        "rm -r customers && echo d > src/a.rs && git add -A && git commit -qam Three",
    ] {
        assert_eq!(jail.sh(script), "", "{script}");
    }
    project.real.comes_to(
        "git log -3 --format= --name-only | sort -u; git log -1 --format=%s",
        "src/a.rs\nThree",
    );
    project.real.sh("holdfs reject --all --yes");
    assert_eq!(project.real.sh("git status -s"), " M customers/a.csv");

    project.real.sh("holdfs grant customers");
    assert_eq!(jail.sh("git status -s"), " M customers/a.csv");
    project.real.sh("holdfs revoke customers; echo e > src/a.rs; git commit -qm Host src");
    assert_eq!(jail.sh("echo f > new.txt; git add new.txt; git status -s customers"), "");
    jail.end();
    assert_eq!(project.real.sh("holdfs run -- git status -s customers"), " M customers/a.csv");
    assert_eq!(project.real.sh("git ls-files -t customers | cut -c1 | sort -u"), "H");
}

#[test]
fn a_branch_of_a_hidden_name_works_and_a_clone_in_a_hidden_directory_is_hidden_whole() {
    let project = project();
    project.real.sh("git branch customers; git clone -q . customers/clone");
    let agent = project.mount("agent", "--hide customers");
    agent.sh("git rev-parse --verify customers; denied cat customers/clone/.git/objects/??/*");
}

#[test]
fn a_switch_between_commits_that_differ_in_a_hidden_file_lands() {
    let project = project();
    project.real.sh("git checkout -qb other; put customers/a.csv other; git commit -qam Other
        git checkout -q -; touch -d 2020-01-01 customers/a.csv; git status");
    project.real.sh("holdfs run --hide customers -- git checkout -q other");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git status -s; cat customers/a.csv"), "other");
}

#[test]
fn the_banner_says_what_is_hidden_and_where_git_still_has_it() {
    let project = project();
    project.real.sh("put old.sql marker; git add .; git commit -qm Add
        git rm -q --cached old.sql; git commit -qm Remove; put private.md marker");
    let run = project
        .real
        .exits(0, "holdfs run --hide customers/ --hide '*.sql' --hide custmers -- true");
    run.says("hidden   customers/").says("git tracks 2 files that customers/ hides");
    run.says("git's history has old.sql").says("git show").says("--hide custmers matches no file");
    assert_eq!(run.stderr.matches("git show").count(), 1, "{run}");
    let untracked = project.real.exits(0, "holdfs run --hide private.md -- true");
    assert!(!untracked.stderr.contains("git show"), "{untracked}");
    project.real.exits(1, "holdfs run --hide '../a' -- true").says("--hide: bad glob");
}

#[test]
fn explain_says_that_a_file_is_hidden_inside_and_outside() {
    let project = project();
    let secrets = "holdfs explain --json $OPTION customers customers/a.csv src/a.rs | grep -o '.secret.:[a-z]*'";
    let expected = "\"secret\":true\n\"secret\":true\n\"secret\":false";
    assert_eq!(project.real.sh(&format!("OPTION=--hide=customers; {secrets}")), expected);
    let mut jail = Jail::start(&project, "--hide customers");
    assert_eq!(project.real.sh(&format!("OPTION=; {secrets}")), expected);
    for path in ["customers", "customers/a.csv"] {
        let answer = jail.sh(&format!("holdfs explain {path}"));
        assert!(answer.contains(&format!("holdfs grant --read {path}")), "{answer}");
    }
}

#[test]
fn a_run_does_not_join_a_view_that_hides_less() {
    let project = project();
    let _jail = Jail::start(&project, "");
    project.real.exits(1, "holdfs run --hide customers -- true").says("hides other files");
    project.real.sh(&format!("put .holdfs.ron '{RULES}'"));
    project.real.exits(1, "holdfs run -- true").says("holdfs reload");
    project
        .real
        .exits(1, "holdfs reload; holdfs run -- cat customers/a.csv")
        .says("permission denied");
}

#[test]
fn a_bundle_has_no_version_of_a_hidden_file() {
    let project =
        Project::in_git("put customers/a.csv Ann-Person; put customers/eu/b.csv Bo-Person");
    project.real.sh("holdfs run -- sh -c 'echo new > customers/a.csv'; holdfs export ../shown.tar
        grep -qa '[no]-Person' ../shown.tar
        holdfs run --hide customers -- sh -c 'echo new > customers/eu/b.csv'; holdfs export ../hidden.tar
        not grep -qa '[no]-Person' ../hidden.tar");
    // Another rule holds this file, for a more urgent reason.
    project.real.sh("put customers/Makefile '# Ann-Person'
        holdfs run --hide customers -- sh -c 'echo new > customers/Makefile'
        holdfs approve --all --yes; holdfs export ../urgent.tar; not grep -qa '[no]-Person' ../urgent.tar");
}

#[test]
fn journals_and_an_editors_copies_are_hidden_with_their_file() {
    let names = "app.db app.db-wal app.db-journal app.db~ .app.db.swp '#app.db#'";
    let project = Project::with(&format!("for name in {names}; do put $name marker; done"));
    project.real.sh("put other.db-wal other; put ./~ other; put ./-wal other");
    let search = "sh -c 'grep -rsh . . | sort | uniq -c'";
    assert!(project.real.sh(&format!("holdfs run -- {search}")).contains("6 marker"));
    let shown = project.real.sh(&format!("holdfs run --hide '*app.db' -- {search}"));
    assert_eq!(shown.trim(), "3 other");
}

#[test]
fn a_file_that_is_open_when_a_rule_hides_it_shows_no_later_edit() {
    let project = project();
    let agent = project.agent();
    let file = File::open(agent.path("customers/a.csv")).unwrap();
    project
        .real
        .sh(&format!("put .holdfs.ron '{RULES}'; holdfs reload; echo more >> customers/a.csv"));
    assert_eq!(errno(file.read_at(&mut [0; 64], 0)), Errno::ACCESS);
}

#[test]
fn a_project_hides_what_an_agent_obeys_only_if_the_user_agrees() {
    let project = project();
    project.real.sh("put .claude/settings.local.json {}; put src/CLAUDE.local.md text");
    assert!(!project.real.exits(0, "holdfs run --hide customers -- true").stderr.contains("obeys"));
    project.real.sh(&format!("put .holdfs.ron '{}'", RULES.replace("customers/", "*.local.*")));
    let warning = "rule people hides .claude/settings.local.json, which an agent obeys";
    project.real.exits(1, "holdfs run -- touch ran.txt").says(warning).says("--read PATH");
    project.real.sh("not test -e ran.txt");
    project.real.exits(0, "holdfs run --hide .claude/ -- true").says(warning);
    let granted = project.real.exits(0, "holdfs run --read .claude -- cat .claude/*");
    assert!(!granted.stderr.contains("obeys"), "{granted}");
    project.real.sh(r#"rm .holdfs.ron; put .holdfs/profile.ron '(version: 1, hide: ["*.md"])'"#);
    let warning = "*.md hides src/CLAUDE.local.md";
    project.real.exits(1, "cd src; holdfs run -- true").says(warning);
    project.real.exits(0, "holdfs trust --yes; cd src; holdfs run -- true").says(warning);
}

#[test]
fn git_ignores_untracked_secrets_but_not_what_the_agent_writes() {
    let project = Project::in_git("put src/a.rs a; put .gitignore ignored.env");
    project.real.sh(r#"put $XDG_CONFIG_HOME/git/ignore '*.mine'; put a.mine a; put ignored.env A=1
        put .env A=marker; put 'src/[a] *.pem' marker; put "$(printf 'a\nb.key')" marker
        put customers/.gitignore '*.tmp'; put customers/a.tmp marker; put customers/eu/b.csv marker
        git clone -q . customers/clone"#);
    let mut jail = Jail::start(&project, "--hide customers/");
    assert_eq!(jail.sh("git status -s 2>&1"), "");
    jail.sh("echo b > new.txt && git stash -qu && test ! -e new.txt && git stash pop -q");
    let add = "echo A=1 > test.env; echo a > customers/new.csv; git add -A 2>&1; git status -s";
    assert_eq!(jail.sh(add), "A  customers/new.csv\nA  new.txt\nA  test.env");
    jail.end();
    assert_eq!(project.real.read(".env"), "A=marker");
}

#[test]
fn a_run_says_what_its_git_ignores_and_what_it_failed_on() {
    let project = Project::in_git("put src/a.rs a; put .gitignore ignored.env");
    project.real.sh("put ignored.env A=1; put .env A=marker");
    project.real.exits(0, "holdfs run -- git add -A").says("git in the jail ignores .env, unlike");
    assert_eq!(project.real.sh("holdfs run --read .env -- git status -s"), "?? .env");
    project.real.sh("git config core.excludesFile .env");
    let run = project.real.exits(128, "holdfs run -- git add -A");
    run.says("cannot add to this core.excludesFile").says("git in the jail could not read .env");
}

#[test]
fn git_ignores_a_large_hidden_directory_whole() {
    let project = Project::in_git("put src/a.rs a");
    project.real.sh("mkdir customers; cd customers; seq 5001 | xargs touch");
    let run = project.real.exits(0, "holdfs run --hide customers/ -- git add -A");
    run.says("ignores customers, unlike");
}
