//! What a draft begins with, and what keeps it apart from the host and from other drafts.

use super::{STATE, in_draft, project, refused};
use crate::harness::{Jail, NONE, Project};

#[test]
fn a_draft_has_the_project_as_it_was_and_changes_nothing_of_the_hosts() {
    let project = project();
    let real = &project.real;
    real.sh("put b.md uncommitted; put new.md untracked; ln -s a.md link; touch -d 2020-01-01 a.md; mkdir -m 555 shut");
    let look = "pwd; stat -c \"%n %a %y\" . shut a.md link; cat b.md new.md";
    let (files, state) = (real.sh(look), real.sh(STATE));
    let mut jail = Jail::start(&project, "--draft one");
    real.sh("put b.md later; put later.md later");
    assert_eq!(jail.sh(look), files);
    assert_eq!(jail.sh(STATE), state.replace("main", "one"));
    real.sh("put b.md uncommitted; rm later.md");

    jail.sh("echo draft >> a.md; rm new.md; mkdir src; git commit -qam Draft; git tag v1");
    assert_eq!(in_draft(&project, "two", "tail -n 1 a.md; git log --format=%s"), "9\nStart");
    jail.end().succeeded();
    assert_eq!(real.sh(STATE), state);
    assert_eq!(real.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main");
    assert_eq!(project.held(), NONE);
    real.sh("holdfs approve --all --yes; lacks draft cat a.md");

    assert_eq!(in_draft(&project, "one", "tail -n 1 a.md; git log -1 --format=%s"), "draft\nDraft");
    let hash = real.sh("(seq 9; echo draft) | b3sum --no-names");
    real.sh(&format!(
        "holdfs --draft one log --json a.md | grep -q {hash}; holdfs --draft one verify"
    ));
    assert!(real.sh("holdfs status").contains("2 drafts"));
    real.sh("holdfs draft drop one; holdfs gc --older-than 0s");
}

#[test]
fn dependency_trees_are_the_hosts_until_written_and_secrets_stay_hidden() {
    let project = project();
    project.real.sh(
        "put package.json {}; put node_modules/a/index.js host; put node_modules/b/index.js host
        put .env KEY=made-up-value",
    );
    let mut jail = Jail::start(&project, "--draft one");
    jail.sh("echo draft > node_modules/a/index.js");
    assert!(!jail.sh("cat .env node_modules/b/index.js").contains("made-up-value"));
    project.real.sh("grep -x host node_modules/a/index.js; rm -r node_modules
        put node_modules/a/index.js again; put node_modules/b/index.js again");
    crate::harness::eventually("the rebuilt tree", || {
        jail.attempt("cat node_modules/*/index.js").1 == "draft\nagain"
    });
    jail.end().succeeded();
    project.scratch.sh("not grep -r made-up-value state");
    assert!(project.real.sh("holdfs draft diff one").contains("no changes"));
}

#[test]
fn the_hosts_branches_show_in_a_running_draft() {
    let project = project();
    let mut jail = Jail::start(&project, "--draft one");
    project.real.sh("put b.md later; git commit -qam Later; git branch topic/new");
    let log = "git show -s --format=%s main; git log -1 --format=%s topic/new";
    crate::harness::eventually("the branches", || jail.attempt(log).1 == "Later\nLater");
    assert_eq!(jail.sh(&format!("{STATE}; cat b.md")), "one\nStart\nold");
}

#[test]
fn a_draft_keeps_its_own_options_and_grants() {
    let project = project();
    project.real.sh("put customers/list.md names");
    assert_eq!(in_draft(&project, "open", "cat customers/list.md"), "names");
    let mut jail = Jail::start(&project, "--draft one --hide customers/");
    jail.fails("cat customers/list.md", "Permission denied");
    assert!(jail.sh("holdfs status").contains("holdfs --draft one grant --read customers/list.md"));
    project.real.sh("holdfs --draft one grant --read customers/list.md; holdfs --draft one grant --save docs.rs");
    assert_eq!(jail.sh("cat customers/list.md"), "names");
    jail.end().succeeded();
    for options in ["", "--hold-on-hint"] {
        let mut jail = Jail::start(&project, &format!("--draft one {options}"));
        jail.fails("cat customers/list.md", "Permission denied");
        assert!(jail.sh("holdfs status").contains("docs.rs"));
        jail.end().succeeded();
    }
    assert!(!in_draft(&project, "open", "holdfs status").contains("docs.rs"));
}

#[test]
fn a_draft_has_savepoints_and_evidence_of_its_own() {
    let project = project();
    in_draft(&project, "one", "echo one > b.md; git commit -qam One");
    let made = project.real.sh("holdfs savepoint --draft one good");
    assert!(made.contains("`holdfs --draft one undo --to"), "{made}");
    in_draft(&project, "one", "echo two > b.md; echo new > c.md; git add .; git commit -qm Two");
    assert!(project.real.sh("holdfs --draft one diff --run last").contains("-one\n+two"));
    project
        .real
        .sh("holdfs --draft one export --run last ../bundle.tar; holdfs verify ../bundle.tar
        holdfs --draft one undo --to good --yes");
    assert_eq!(in_draft(&project, "one", &format!("{STATE}; cat b.md")), "one\nOne\nStart\none");
}

#[test]
fn a_push_from_a_draft_carries_source_and_no_gated_file() {
    let project = project();
    project.real.sh("git init -q -b main --bare ../origin; git remote add origin $SCRATCH/origin; git push -q origin main");
    let mut jail = Jail::start(&project, "--draft one --push origin");
    jail.sh("echo new > b.md; git commit -qam Source; git push -q origin one");
    jail.fails("echo new: > Makefile; git commit -qam Gated; git push -q origin one", "Makefile");
    assert_eq!(project.scratch.sh("git -C origin log -1 --format=%s one"), "Source");
}

#[test]
fn bad_names_and_bad_moments_are_refused_with_the_next_step() {
    let project = project();
    project.real.sh("git branch topic/a");
    for name in ["''", "'a b'", "a..b", "../a", "a.lock", "HEAD", "'$(a)'", "a/"] {
        refused(&project, &format!("run --draft={name} -- true"))
            .says("cannot be the name of a draft");
    }
    refused(&project, "run --draft main -- true").says("there is a branch main already");
    refused(&project, "run --draft topic -- true").says("branch topic/a is in the way");
    refused(&project, "draft diff none").says("there is no draft none");
    project.real.sh("mkdir .git/rebase-merge");
    refused(&project, "run --draft one -- true").says("rebase is under way");
    project.real.sh("rmdir .git/rebase-merge");
    project.real.sh("mv .git/refs ../refs; ln -s $SCRATCH/refs .git/refs");
    refused(&project, "run --draft one -- true").says("behind a symlink");
    project.real.sh("rm .git/refs; mv ../refs .git/refs");
    assert_eq!(project.real.sh("holdfs draft list --all --json"), "");

    let mut jail = Jail::start(&project, "--draft fix/one");
    jail.sh("echo new > b.md");
    for command in ["land --yes", "drop", "sync"] {
        refused(&project, &format!("draft {command} fix/one")).says("is in use: bash runs in it");
    }
    refused(&project, "--draft fix/one approve --all --yes").says("holdfs draft land fix/one");
    assert!(project.real.sh("holdfs draft diff fix/one").contains("+new"));
}

#[test]
fn a_dropped_draft_comes_back_until_gc_and_its_journal_stays() {
    let project = Project::with("put a.md old");
    let real = &project.real;
    in_draft(&project, "one", "echo new > a.md");
    assert_eq!(real.sh("holdfs draft drop one >&2; holdfs gc >&2; holdfs draft list --json"), "");
    refused(&project, "draft land one").says("holdfs draft restore one");
    real.sh("holdfs draft restore one");
    assert_eq!(in_draft(&project, "one", "cat a.md"), "new");
    assert!(
        real.sh("holdfs draft drop one; holdfs gc --older-than 0s")
            .contains("removed the draft one")
    );
    refused(&project, "draft restore one").says("gc has removed the draft one");
    assert!(real.sh("holdfs --draft one log").contains("a.md"));
    assert_eq!(in_draft(&project, "one", "cat a.md"), "old");
    let told = project.whole("", "draft").into_iter().map(|record| record["detail"].clone());
    assert_eq!(Vec::from_iter(told), ["made", "dropped", "restored", "dropped", "removed", "made"]);
}

#[test]
fn a_dropped_draft_can_be_restored_after_its_name_was_used_again() {
    let project = project();
    let real = &project.real;
    in_draft(&project, "one", "echo first > first.md");
    real.sh("holdfs draft drop one");
    real.exits(0, "holdfs run --draft one -- true").says("`holdfs draft restore one 1`");
    refused(&project, "draft restore one 1").says("there is an open draft one");
    real.sh("holdfs draft drop one; holdfs gc --max-size 1K");
    refused(&project, "draft restore one 3").says("no draft one has the number 3");
    real.sh("holdfs draft restore one 1");
    assert_eq!(in_draft(&project, "one", "cat first.md"), "first");
}
