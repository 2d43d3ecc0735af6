//! Repository formats: those that work, and those that say why nothing lands.

use crate::harness::{NONE, Project};

const EDIT: &str = "put src/a.rs edited; git commit -qam Edit";

fn made_by(init: &str) -> Project {
    Project::with(&format!(
        "{init}; put src/a.rs one; put doc/a.md one; git add .; git commit -qm Start"
    ))
}

/// A clone of three commits.
fn cloned(options: &str) -> Project {
    Project::with(&format!(
        "git init -q -b main ../origin; cd ../origin; git config uploadpack.allowFilter true
         for n in 1 2 3; do put src/a.rs $n; put Makefile $n; git add .; git commit -qm $n; done
         git clone -q {options} file://$PWD $REAL"
    ))
}

#[track_caller]
fn lands_nothing(project: &Project, why: &str) {
    let before = project.real.sh("git rev-parse HEAD; git ls-files -s");
    project.agent().sh(EDIT);
    let said = project.real.sh("holdfs status");
    assert!(said.contains(why), "{said}");
    project.unmount();
    assert_eq!(project.real.sh("git rev-parse HEAD; git ls-files -s"), before);
    assert_eq!(project.agent().sh("git log -1 --format=%s"), "Edit");
}

#[track_caller]
fn lands_only_what_is_clear(project: &Project) {
    let agent = project.agent();
    agent.sh(EDIT);
    assert_eq!(project.git_notes(), "");
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s"), "Edit");
    agent.sh("put Makefile new; git add .; git commit -qm Gated; git gc -q");
    assert_eq!(project.held(), ["Makefile"]);
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Edit");
    project.approve();
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s; git fsck"), "Gated");
}

#[test]
fn reftables_land_nothing() {
    // An older git cannot make them.
    let project = made_by("git init -q --ref-format=reftable || git init -q");
    if project.real.has(".git/reftable") {
        return lands_nothing(&project, "extensions.refstorage = reftable");
    }
    an_extension_lands_nothing("refStorage reftable", "extensions.refstorage = reftable");
}

/// The host turns it on after the commit, since git makes none under an extension that it lacks.
fn an_extension_lands_nothing(setting: &str, why: &str) {
    let project = made_by("git init -q");
    let agent = project.agent();
    agent.sh("put Makefile new; git add .; git commit -qm Gated");
    project
        .real
        .sh(&format!("git config core.repositoryFormatVersion 1; git config extensions.{setting}"));
    let before = project.real.sh("cat .git/refs/heads/*");
    project.approve();
    assert!(project.git_notes().contains(why), "{}", project.git_notes());
    assert_eq!(project.real.sh("cat .git/refs/heads/*"), before);
}

#[test]
fn an_unknown_extension_lands_nothing() {
    an_extension_lands_nothing("future yes", "extensions.future = yes");
}

#[test]
fn a_split_index_keeps_the_checked_out_branch() {
    lands_nothing(&made_by("git init -q; git config core.splitIndex true"), "split or sparse");
}

#[test]
fn a_sparse_index_keeps_the_checked_out_branch() {
    let project = made_by("git init -q");
    project.real.sh("git sparse-checkout set --cone --sparse-index src");
    lands_nothing(&project, "split or sparse");
}

#[test]
fn borrowed_objects_are_named_with_the_way_out() {
    let project = cloned("--reference ../origin");
    lands_nothing(&project, "git repack -a");
    project.unmount();
    project.real.sh("git repack -aq");
    assert_eq!(project.git_notes(), "");
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Edit");
}

#[test]
fn sha256_works() {
    lands_only_what_is_clear(&made_by("git init -q --object-format=sha256"));
}

#[test]
fn an_index_with_compressed_paths_and_caches_works() {
    let long = "d".repeat(200);
    let init = format!("git init -q; git config feature.manyFiles true; put {long}/a.md text");
    lands_only_what_is_clear(&made_by(&init));
}

#[test]
fn a_shallow_clone_works() {
    lands_only_what_is_clear(&cloned("--depth 1"));
}

#[test]
fn a_partial_clone_works() {
    lands_only_what_is_clear(&cloned("--filter=blob:none"));
}

#[test]
fn history_that_a_view_deepens_is_whole_on_the_host_once_approved() {
    let project = cloned("--depth 1");
    let agent = project.agent();
    for (option, log) in [("--deepen 1", "3\n2"), ("--unshallow", "3\n2\n1")] {
        agent.sh(&format!("git fetch -q {option}"));
        assert_eq!(project.held(), [".git/shallow"]);
        project.approve();
        assert_eq!(project.real.sh("git log --format=%s; git fsck"), log);
    }
}

#[test]
fn a_shallow_clone_in_a_view_is_one_change() {
    let project = cloned("");
    project.agent().sh("git clone -q --depth 1 file://$SCRATCH/origin lib");
    assert_eq!(project.git_notes(), "");
    project.approve();
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("cd lib; git log --format=%s; git status -s; git fsck"), "3");
}
