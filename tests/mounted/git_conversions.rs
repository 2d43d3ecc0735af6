//! Files whose bytes in the work tree are not those of their blobs.

use crate::harness::{NONE, Project};

const ATTRIBUTES: &str = r"printf '%s\n' '*.txt text eol=crlf' '*.c ident' 'Makefile text eol=crlf' \
    '*.md text working-tree-encoding=UTF-16LE eol=crlf' '.env text eol=crlf' > .gitattributes";

/// Files that a checkout would write differently.
const FILES: &str = r"put a.txt a; put a.c '$Id$'; printf 'a\0\n\0' > a.md";

#[test]
fn after_a_merge_that_converts_files_the_host_is_clean_and_can_switch() {
    let project = Project::in_git(ATTRIBUTES);
    let agent = project.agent();
    agent.sh(&format!("git switch -qc feat; {FILES}; git add .; git commit -qm Add"));
    assert_eq!(project.held(), NONE);
    agent.sh("git switch -q main; git merge -q feat");
    assert_eq!(project.git_notes(), "");
    assert_eq!(project.real.read("a.txt"), "a\r");
    assert_eq!(project.real.sh("git status -sb; git switch -q --detach HEAD~"), "## main");
}

#[test]
fn a_restore_that_converts_files_leaves_the_other_side_clean() {
    let project = Project::in_git(&format!("{ATTRIBUTES}; {FILES}"));
    let agent = project.agent();
    agent.sh("rm a.txt; git restore a.txt");
    project.real.comes_to("git --no-optional-locks status -s", "");
    // The sync has released the index once `status` returns.
    project.status();
    project.real.sh("rm a.c a.md; git restore a.c a.md");
    agent.comes_to("git --no-optional-locks status -s", "");
}

#[test]
fn a_gated_file_that_a_restore_converts_is_clean_once_approved() {
    let project = Project::in_git(&format!("{ATTRIBUTES}; put Makefile all:"));
    project.agent().sh("rm Makefile; git restore Makefile");
    project.unmount();
    project.approve();
    assert_eq!(project.real.read("Makefile"), "all:\r");
    assert_eq!(project.real.sh("git status -s"), "");
}

#[test]
fn what_the_host_has_staged_makes_way_for_a_commit_of_the_converted_file() {
    let project = Project::in_git(&format!("{ATTRIBUTES}; put a.txt a"));
    let agent = project.agent();
    project.real.sh("put a.txt staged; git add a.txt");
    agent.sh(r"printf 'newer\r\n' > a.txt; git commit -qam Edit");
    assert_eq!(project.git_notes(), "");
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s"), "Edit");
}

#[test]
fn a_switch_lands_a_converted_gated_file_that_the_host_has_committed() {
    let project = Project::in_git(&format!(r"{ATTRIBUTES}; printf 'one:\r\n' > Makefile"));
    project.real.sh(r"git switch -qc two; printf 'two:\r\n' > Makefile; git commit -qam Two
        git switch -q main");
    project.agent().sh("git switch -q two");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.read("Makefile"), "two:\r");
    assert_eq!(project.real.sh("git status -sb"), "## two");
}

#[test]
fn a_file_that_merely_converts_to_the_committed_blob_stays_held() {
    let project = Project::in_git("put .gitattributes 'Makefile ident'; put Makefile one:");
    project.real.sh("git switch -qc two; put Makefile 'two: $Id$'; git commit -qam Two
        git switch -q main");
    project.agent().sh("git symbolic-ref HEAD refs/heads/two; put Makefile 'two: $Id: marker $'");
    assert_eq!(project.held(), ["Makefile"]);
    assert_eq!(project.real.read("Makefile"), "one:");
}

#[test]
fn a_commit_of_a_converted_gated_file_waits_only_if_the_real_tree_lacks_it() {
    let project = Project::in_git(ATTRIBUTES);
    project.real.sh(r"printf 'one:\r\n' > Makefile");
    let agent = project.agent();
    agent.sh("git add Makefile; git commit -qm One");
    assert_eq!(project.held(), NONE);
    agent.sh(r"printf 'two:\r\n' > Makefile; git commit -qam Two");
    let diff = project.real.sh("holdfs diff");
    assert_eq!(diff.matches("+two:").count(), 1, "{diff}");
    assert_eq!(project.real.sh("git log -1 --format=%s"), "One");
    project.approve();
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s"), "Two");
}

#[test]
fn one_approval_lands_a_converted_gated_file_on_a_branch_that_the_host_has_left() {
    let project = Project::in_git(&format!(r"{ATTRIBUTES}; printf 'one:\r\n' > Makefile"));
    let agent = project.agent();
    agent.sh("git switch -qc feat");
    assert_eq!(project.held(), NONE);
    agent.sh(r"printf 'two:\r\n' > Makefile; git commit -qam Two");
    assert_eq!(project.held(), ["Makefile"]);
    project.real.sh("git switch -q main");
    project.approve();
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git log -1 --format=%s feat; git status -sb"), "Two\n## main");
}
