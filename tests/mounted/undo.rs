//! `undo` takes back a run, `gc` drops what it would need, and the store has a limit.

use crate::harness::{Jail, NONE, Project, Snapshot, eventually};

#[test]
fn undo_restores_what_a_jail_changed_and_can_be_undone() {
    let project = Project::with(
        "put a.md a; put b.md b; put docs/deep/c.md c; mkdir -m 700 empty; put one.md 1; ln one.md two.md",
    );
    let before = Snapshot::of(&project.real);
    project.real.sh("holdfs run -- sh -ec 'echo new > a.md; rm b.md; mv docs manual; rmdir empty
        chmod 600 manual/deep/c.md; chmod 750 manual; mkdir d; echo d > d/d.md
        cat two.md; echo 2 >> one.md'
        holdfs run -- true");
    let after = Snapshot::of(&project.real);
    let shown = project.real.exits(1, "holdfs undo");
    shown.says("add --yes");
    assert!(shown.stdout.contains("restore  docs/deep/c.md  (from manual/deep/c.md)"), "{shown}");
    project.real.sh("holdfs undo --dry-run");
    assert_eq!(after.changed(), NONE);

    let report = project.real.sh("holdfs undo --yes");
    assert_eq!(before.changed(), NONE);
    project.real.exits(0, "holdfs undo --yes").says("nothing to undo");
    project.real.sh(&format!("{} --yes", report.split('`').nth(1).unwrap()));
    assert_eq!(after.changed(), NONE);
    project.real.exits(1, "holdfs undo --run 9999").says("there is no run 9999");
    assert!(project.real.sh("holdfs verify").contains("content ok"));
}

#[test]
fn undo_by_path_takes_both_ends_of_a_move_and_shows_in_the_view() {
    let project = Project::with("put a.md a; put b.md b; put docs/c.md c; put docs/d.md d");
    let agent = project.agent();
    agent.sh("put a.md new; mv b.md moved.md; rm -r docs; cat moved.md");
    project.real.sh("holdfs undo --yes moved.md docs/c.md");
    for dir in [&project.real, &agent] {
        assert_eq!(dir.sh("grep -r . | sort"), "a.md:new\nb.md:b\ndocs/c.md:c");
    }
    agent.sh("put b.md again");
    project.real.sh("holdfs undo --yes");
    assert_eq!(agent.sh("grep -r . | sort"), "a.md:a\nb.md:b\ndocs/c.md:c\ndocs/d.md:d");
}

#[test]
fn undo_skips_and_names_what_has_changed_since() {
    let project = Project::with("for it in a b c d e; do put $it.md $it; done");
    let agent = project.agent();
    agent.sh("put a.md new; put b.md new; mv c.md moved.md; rm d.md; put e.md new; put dir/f.md f");
    project.status();
    project.real.sh("sleep 0.05; for it in b moved d e dir/g; do put $it.md mine; done");
    agent.sh("echo more >> e.md");
    let outcome = project.real.exits(1, "holdfs undo --yes");
    let skipped = outcome.stdout.lines().filter_map(|it| it.strip_prefix("  skip"));
    let skipped: Vec<_> = skipped.filter_map(|it| it.split_whitespace().next()).collect();
    assert_eq!(skipped, ["b.md", "c.md", "d.md", "dir/", "moved.md"], "{outcome}");
    assert_eq!(
        project.real.sh("grep -r . | sort"),
        "a.md:a\nb.md:mine\nd.md:mine\ndir/g.md:mine\ne.md:mine\nmoved.md:mine"
    );
}

#[test]
fn undo_holds_an_old_version_whose_path_has_become_gated() {
    let project = Project::with("");
    project.agent().sh("put tools/gen.py unseen");
    project.unmount();
    project.agent().sh("put tools/gen.py seen");
    project.unmount();
    project.real.sh(r#"put package.json '{"scripts":{"prepare":"python3 tools/gen.py"}}'"#);
    assert!(project.real.sh("holdfs undo --yes").contains("into the queue"));
    assert_eq!(project.real.read("tools/gen.py"), "seen");
    assert_eq!(project.held(), ["tools/gen.py"]);
    project.approve();
    assert_eq!(project.real.read("tools/gen.py"), "unseen");
}

#[test]
fn undo_takes_an_approved_change_back_through_the_queue() {
    let project = Project::with("put a.md a; put Makefile old");
    let before = Snapshot::of(&project.real);
    project.agent().sh("put a.md new; put Makefile new; put .vscode/tasks.json {}");
    project.unmount();
    project.real.sh("holdfs approve --all --yes");
    let report = project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh("cat a.md Makefile .vscode/tasks.json"), "a\nnew\n{}");
    project.real.sh(report.rsplit('`').nth(1).unwrap());
    assert_eq!(before.changed(), NONE);
    project.real.exits(0, "holdfs undo --yes").says("nothing to undo");
}

#[test]
fn a_secret_that_undo_queues_stays_a_secret() {
    let project = Project::with("put .env marker");
    let agent = project.agent();
    agent.sh("put .env replaced");
    project.approve();
    project.real.sh("holdfs undo --yes");
    agent.exits(1, "grep marker .env");
    project.real.sh("holdfs reject --all --yes; holdfs undo --rejected --yes");
    agent.exits(1, "grep marker .env");
    project.approve();
    assert_eq!(project.real.read(".env"), "marker");
}

#[test]
fn undo_works_in_read_only_directories() {
    let project = Project::with("put shut/a.md a; put opened/b.md b; chmod 555 shut opened");
    let before = Snapshot::of(&project.real);
    project.agent().sh("echo more >> shut/a.md; chmod 755 opened; rm opened/b.md; chmod 500 opened
        put made/c.md c; chmod 555 made");
    project.real.sh("holdfs undo --yes");
    assert_eq!(before.changed(), NONE);
    project.real.sh("chmod 755 shut opened");
}

const REFS: &str =
    "git for-each-ref refs/heads refs/tags; git symbolic-ref HEAD; git status --short";

#[test]
fn undo_restores_the_refs_that_a_run_moved_made_and_lost() {
    let project = Project::in_git("put a.md a");
    project.real.sh("put b.md b; git add b.md; git commit -qm B; git branch old; git tag -am v1 v1
        put staged.md s; git add staged.md; git pack-refs --all");
    let (before, agent) = (project.real.sh(REFS), project.agent());
    agent.sh("git branch -qD old; git tag -d v1; git reset -q --keep HEAD~; git switch -qc topic
        put a.md new; git commit -qm Edit a.md");
    project.status();
    let after = project.real.sh(REFS);
    let report = project.real.sh("holdfs undo --yes");
    assert!(report.contains("restore  branch old"), "{report}");
    assert_eq!(project.real.sh(REFS), before);
    assert_eq!(agent.sh("git log -1 --format=%s; git branch --list topic"), "B");
    project.real.sh(&format!("git fsck; {} --yes", report.split('`').nth(1).unwrap()));
    assert_eq!(project.real.sh(REFS), after);
}

#[test]
fn undo_takes_back_commits_that_were_approved_after_their_run() {
    let project = Project::in_git("put a.md a");
    let before = project.real.sh(REFS);
    project.agent().sh("put .exrc marker; git add .exrc; git commit -qm Add");
    project.unmount();
    project.approve();
    project.real.sh("holdfs undo --yes; test -e .exrc");
    project.approve();
    assert_eq!(project.real.sh(REFS), before);
}

#[test]
fn undo_leaves_a_branch_that_has_gone_on_since() {
    let project = Project::in_git("put a.md a");
    project.agent().sh("git switch -qc topic; put a.md new; git commit -qam Edit");
    project.unmount();
    project.real.sh("git commit -q --allow-empty -m Mine");
    let outcome = project.real.exits(1, "holdfs undo --yes");
    assert!(outcome.stdout.contains("skip     branch topic"), "{outcome}");
    assert_eq!(project.real.sh("cat a.md; git log -1 --format=%s"), "a\nMine");
}

#[test]
fn a_rejected_change_comes_back_into_the_queue_whole() {
    let project = Project::with("put old/Makefile m; put old/a.md a");
    let (before, agent) = (Snapshot::of(&project.real), project.agent());
    project.real.exits(1, "holdfs undo --rejected --yes").says("no file has been rejected");
    agent.sh("mv old new; ln -s new link; put .exrc first");
    let held = project.held();
    project.real.sh("holdfs reject --all --yes");
    agent.sh("put .exrc second");
    let refused = project.real.exits(1, "holdfs undo --rejected --yes .exrc");
    assert!(refused.stdout.contains("a held change is in the way"), "{refused}");
    project.real.sh("holdfs reject --all --yes; holdfs undo --rejected --yes
        holdfs undo --rejected --yes link; holdfs undo --rejected --yes new/a.md");
    assert_eq!((project.held(), project.status().held.len()), (held, 3));
    assert_eq!(before.changed(), NONE);
    assert_eq!(agent.sh("not test -e old; cat .exrc link/a.md"), "second\na");
    project.real.sh("holdfs approve --all --yes");
    assert_eq!(project.real.sh("not test -e old; cat .exrc link/Makefile"), "second\nm");
}

#[test]
fn gc_drops_by_size_and_by_age_and_leaves_the_journal_verifiable() {
    let project = Project::with("put a.md first; put b.md later; put c.md first");
    project.agent().sh("rm a.md b.md; sleep 0.05; rm c.md");
    project.real.sh("holdfs gc; holdfs gc --older-than 1h; holdfs gc --max-size 0 --dry-run");
    assert!(project.can_recover("first") && project.can_recover("later"));
    project.real.sh("holdfs gc --max-size 6");
    assert!(project.can_recover("first") && !project.can_recover("later"));
    assert!(project.real.exits(1, "holdfs undo --yes").stdout.contains("skip     b.md"));
    assert_eq!(project.real.sh("ls"), "a.md\nc.md");
    project.real.sh("holdfs gc --older-than 0s");
    assert!(!project.can_recover("first"));
    let verified = project.real.exits(0, "holdfs verify");
    assert!(verified.stdout.contains("content ok") && verified.stderr.is_empty(), "{verified}");
    project.unmount();
    project.agent().sh("rm a.md");
    project.real.sh(r#"grep -lx first "$XDG_STATE_HOME"/holdfs/*/store/*/* | xargs rm"#);
    project.real.exits(0, "holdfs verify").says("lacks the content of 1 record");
}

#[test]
fn gc_drops_old_recordings_on_the_record() {
    let project = Project::with("");
    project.real.sh("holdfs run -- true");
    let dir = project.status().state_dir.join("recordings");
    let dir = dir.display();
    let listed = project.real.sh(&format!(
        "put {dir}/old.cast old; put {dir}/new.cast new; touch -d '31 days ago' {dir}/old.cast
        holdfs gc; ls {dir}"
    ));
    assert!(listed.contains("new.cast") && !listed.contains("old.cast"), "{listed}");
    assert!(project.real.sh("holdfs log --json").contains(r#""recording":"old.cast""#));
}

#[test]
fn gc_keeps_what_the_queue_needs() {
    let project = Project::in_git("put a.md a");
    let agent = project.agent();
    agent.sh("put .exrc committed; git add .exrc; git commit -qm Add; put .exrc held
        git config core.pager marker");
    project.real.sh("holdfs gc --max-size 0");
    let blobs = r#"cat "$XDG_STATE_HOME"/holdfs/*/store/*/*"#;
    assert!(project.real.sh(blobs).contains("committed"));
    // The host's edit reaches the view only by a merge from the saved base.
    project.real.sh("git config user.name Host");
    project.status();
    assert_eq!(agent.sh("git config user.name; git config core.pager"), "Host\nmarker");
    project.real.sh("holdfs approve --all --yes");
    assert_eq!(project.real.read(".exrc"), "held");
}

#[test]
fn a_full_store_refuses_to_overwrite_and_says_what_to_do() {
    let project = Project::with("head -c 1M /dev/urandom > a.md; put b.md b");
    project.real.sh("holdfs run -- true; holdfs gc --limit 1M");
    let outcome = project.real.exits(1, "holdfs run -- sh -ec 'rm a.md; touch new.md; rm b.md'");
    outcome.says("quota exceeded").says("limit of 1024 KiB").says("holdfs gc");
    assert_eq!(project.real.sh("ls"), "b.md\nnew.md");
    project.real.exits(0, "holdfs status").says("limit of 1024 KiB");
    project.real.sh("holdfs gc --max-size 0; holdfs run -- rm b.md");
    project.real.exits(2, "holdfs gc --limit lots").says("such as 500M");
}

#[test]
fn held_and_private_content_count_towards_the_limit() {
    let project = Project::with("put package.json {}");
    let agent = project.agent();
    project.real.sh("holdfs gc --max-size 0 --limit 64K");
    agent.exits(1, "fallocate -l 1G .exrc").says("quota exceeded");
    agent.sh("put .exrc held; mkdir node_modules");
    agent.exits(1, "head -c 1M /dev/urandom > node_modules/big").says("quota exceeded");
    agent.exits(1, "cat package.json >> .exrc").says("quota exceeded");
    project.real.exits(0, "holdfs gc --max-size 0").says("holdfs reject PATH");
    project.real.sh("holdfs reject --yes node_modules");
    assert_eq!(agent.sh("echo more >> .exrc; cat .exrc"), "held\nmore");
}

#[test]
fn a_late_approval_does_not_make_its_run_the_last() {
    let project = Project::with(
        "holdfs run -- touch a.md Makefile; holdfs run -- touch b.md; holdfs approve --yes Makefile",
    );
    let shown = project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh("ls"), "Makefile\na.md");
    let number = shown.split([' ', ',']).nth(1).unwrap();
    let runs = project.real.sh("holdfs log --runs");
    assert!(runs.lines().any(|it| it.contains("b.md") && it.split(' ').any(|it| it == number)));
}

#[test]
fn a_masked_path_is_skipped_and_named() {
    let project = Project::with(
        "export TOKEN=a-marker-of-some-length; holdfs run --env TOKEN -- sh -c 'touch $TOKEN.md'",
    );
    assert!(
        project.real.exits(1, "holdfs undo --yes").stdout.contains("skip     [masked TOKEN].md")
    );
}

#[test]
fn undo_goes_back_and_forward_between_savepoints_with_files_commits_and_what_is_held() {
    const STATE: &str =
        "cat a.md; cat Makefile .exrc 2>&1 || true; git log --format=%s; git status --short";
    let project = Project::in_git("put a.md a");
    project.real.sh("holdfs savepoint start");
    let mut jail = Jail::start(&project, "");
    let mut states = vec![("start", jail.sh(STATE))];
    for (name, work) in [
        ("landed", "echo one > a.md; git commit -qam One; echo held > Makefile"),
        ("waiting", "echo two > a.md; echo two > Makefile; git add -A; git commit -qm Two"),
        ("more", "echo three > a.md; echo three > .exrc; git add -A; git commit -qm Three"),
    ] {
        jail.sh(&format!("{work}; holdfs savepoint {name}"));
        states.push((name, jail.sh(STATE)));
    }
    jail.fails("holdfs undo --to start", "not available in the jail");
    for (name, state) in [2, 1, 3, 0, 2].map(|at| &states[at]) {
        project.real.sh(&format!("holdfs undo --yes --to {name}"));
        eventually(name, || jail.sh(STATE) == *state);
    }
    assert_eq!(project.real.sh("git log -1 --format=%s; test ! -e Makefile"), "One");
    jail.end().succeeded();

    let report = project.real.sh("holdfs undo --yes --to start");
    assert!(report.contains("drop     Makefile"), "{report}");
    assert_eq!(project.held(), NONE);
    project.real.sh(&format!("{} --yes", report.split('`').nth(1).unwrap()));
    project.approve();
    assert_eq!(project.real.sh("git log -1 --format=%s; cat a.md Makefile"), "Two\ntwo\ntwo");

    let listed = project.real.sh("holdfs log --savepoints; holdfs log --savepoints --json");
    assert!(listed.contains("waiting  Makefile, a.md"), "{listed}");
    assert!(listed.contains(r#""name":"start","by":"person""#), "{listed}");
    project.real.exits(1, "holdfs undo --to missing").says("there is no savepoint missing");
    assert!(project.real.sh("holdfs verify").contains("content ok"));
}

#[test]
fn going_back_leaves_a_commit_that_was_made_through_the_ide_view_and_still_waits() {
    let project = Project::in_git("put a.md a");
    let (agent, ide) = (project.agent(), project.ide());
    project.real.sh("holdfs savepoint start");
    agent.sh("echo held > Makefile; git add -A; git commit -qm Agent");
    ide.sh("git commit -q --allow-empty -m Person");
    let outcome = project.real.exits(1, "holdfs undo --yes --to start");
    assert!(outcome.stdout.contains("branch main  (you have moved it since"), "{outcome}");
    assert_eq!(agent.sh("git log -1 --format=%s"), "Person");
}

#[test]
fn undo_takes_back_one_of_two_agents_and_skips_what_both_changed() {
    let project = Project::in_git("for name in first second both; do put $name.md old; done");
    let (mut first, mut second) = (Jail::start(&project, ""), Jail::start(&project, ""));
    first.sh("echo first | tee first.md both.md; git branch of-first");
    second.sh("echo second | tee second.md both.md new.md; git branch of-second");
    first.end().succeeded();
    second.end().succeeded();
    assert!(project.can_recover("first"));
    let state = || project.real.sh("grep . *.md | xargs; git branch --list 'of-*' | xargs");

    let outcome = project.real.exits(1, "holdfs undo --yes --run last");
    assert!(outcome.stdout.contains("skip     both.md  (another agent"), "{outcome}");
    assert_eq!(state(), "both.md:second first.md:first second.md:old\nof-first");
    // The view's own number stands for all of its jails.
    project.real.sh("holdfs undo --yes --run 1");
    assert_eq!(state(), "both.md:old first.md:old second.md:old");
}
