//! `holdfs draft sync`, and landing afterwards.

use super::{STATE, in_draft, project, refused};

#[test]
fn the_second_of_two_drafts_lands_after_a_sync_whose_hooks_run_in_its_jail() {
    let project = project();
    let real = &project.real;
    in_draft(
        &project,
        "one",
        "sed -i s/1/one/ a.md; echo new: > Makefile; git rm -q b.md; git commit -qam One",
    );
    in_draft(&project, "two", "sed -i s/9/two/ a.md; git commit -qam Two; echo uncommitted >> a.md
        printf \"#!/bin/sh\\ntouch hook.md $PWD/../marker\\n\" > .git/hooks/post-rewrite; chmod +x .git/hooks/post-rewrite");
    real.sh("holdfs draft land --yes one");
    refused(&project, "draft land --yes two").says("holdfs draft sync two");
    real.sh("holdfs draft sync two; test ! -e ../marker; lacks Makefile holdfs draft diff two");
    // From the draft's first version, this edit would conflict with the first draft's.
    in_draft(&project, "two", "rm hook.md; sed -i s/one/both/ a.md");
    assert!(real.sh("holdfs draft sync two").contains("already"));
    real.sh("holdfs draft land --yes two");
    assert_eq!(real.sh(STATE), "main\nTwo\nOne\nStart\n M a.md");
    assert_eq!(real.sh("sed -n '1p;9,$p' a.md"), "both\ntwo\nuncommitted");
}

#[test]
fn a_conflict_stays_in_the_draft_for_the_agent_and_its_markers_cannot_land() {
    for (work, finish) in [
        ("git commit -qam Draft", "git add b.md; GIT_EDITOR=true git rebase --continue"),
        ("true", "git add b.md"),
    ] {
        let project = project();
        in_draft(&project, "one", &format!("echo draft > b.md; {work}"));
        project.real.sh("put b.md host; git commit -qam Host");
        refused(&project, "draft sync one").says("is unfinished in the draft one");
        refused(&project, "draft land --yes one").says("is unfinished in it");
        in_draft(&project, "one", &format!("echo resolved > b.md; {finish}"));
        assert_eq!(project.real.sh("holdfs draft land --yes one >&2; cat b.md"), "resolved");
    }
}

#[test]
fn a_commit_that_the_user_has_amended_or_left_does_not_come_back() {
    for host in ["put b.md amended; git commit -qa --amend -m Start2", "git switch -qc other HEAD~"]
    {
        let project = project();
        project.real.sh("put b.md second; git commit -qam Second");
        in_draft(&project, "one", "echo draft >> a.md; git commit -qam Draft");
        let look = "git log --format=%s; git status -s; cat b.md";
        let before = project.real.sh(&format!("{host}; {look}"));
        refused(&project, "draft land --yes one").says("your HEAD has moved");
        project.real.sh("holdfs draft sync one; holdfs draft land --yes one");
        assert_eq!(project.real.sh(look), format!("Draft\n{before}"));
    }
}

#[test]
fn a_revert_of_the_hosts_later_commit_lands_in_the_files_too() {
    let project = project();
    in_draft(&project, "one", "true");
    project.real.sh("put b.md later; git commit -qam Later");
    in_draft(&project, "one", "git merge -q main; git revert --no-edit HEAD");
    project.real.sh("holdfs draft land --yes one");
    assert_eq!(project.real.sh("git status -s; cat b.md"), "old");
}

#[test]
fn what_was_uncommitted_at_the_start_neither_stops_a_sync_nor_comes_back() {
    let project = project();
    let real = &project.real;
    real.sh("put new.md untracked; echo debug >> a.md");
    in_draft(&project, "one", "echo draft > b.md; git commit -qm Draft b.md");
    real.sh("git checkout -q a.md; sed -i s/1/host/ a.md; git add .; git commit -qm Host");
    real.sh("holdfs draft sync one; holdfs draft land --yes one; lacks debug cat a.md");
    assert_eq!(real.sh(STATE), "main\nDraft\nHost\nStart");
}

#[test]
fn a_draft_that_has_amended_the_hosts_commit_is_told_so() {
    let project = project();
    in_draft(&project, "one", "echo new > c.md; git add c.md; git commit -q --amend -m Amended");
    refused(&project, "draft land --yes one").says("has rewritten the commit");
    project.real.sh("holdfs draft sync one; holdfs draft land --yes one");
    assert_eq!(project.real.sh(STATE), "main\nAmended\nStart");
}
