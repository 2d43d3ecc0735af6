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

/// Both `run`, at its start, and `doctor` must warn with each of `texts`.
#[track_caller]
fn warns_beforehand(project: &Project, texts: &[&str]) {
    let run = project.real.exits(0, "holdfs run -- true");
    let doctor = project.real.sh("holdfs doctor");
    for text in texts {
        run.says(text);
        assert!(doctor.contains(text), "{doctor}");
    }
}

/// Leaves what `git refs migrate --ref-format=reftable` does, with a git of any version.
const TO_REFTABLES: &str = "git config core.repositoryFormatVersion 1
    git config extensions.refStorage reftable; put .git/reftable/tables.list ''
    put .git/HEAD 'ref: refs/heads/.invalid'; rm -r .git/refs/heads; put .git/refs/heads unused";

#[test]
fn reftables_and_unknown_extensions_are_announced() {
    let project = made_by("git init -q");
    assert!(project.real.sh("holdfs doctor").contains("commits can land"));
    project.real.sh("git config extensions.future yes");
    warns_beforehand(&project, &["will stay in the view", "extensions.future", "git format-patch"]);
    project
        .real
        .sh(&format!("git config --file .git/config --unset extensions.future; {TO_REFTABLES}"));
    warns_beforehand(&project, &["reftables", "git refs migrate --ref-format=files"]);
}

#[test]
fn a_new_repository_that_cannot_be_checked_is_refused_with_the_reason() {
    let reftables = format!(
        "if git init -q --ref-format=reftable; then git commit -q --allow-empty -m Start
        else git init -q; {TO_REFTABLES}; fi"
    );
    let future =
        "git init -q; git config core.repositoryFormatVersion 1; git config extensions.future yes";
    for (script, why) in [(&reftables[..], "reftable"), (future, "extensions.future")] {
        let project = Project::with("");
        project.agent().sh(script);
        let approve = format!("holdfs approve {}", project.only_change().id);
        project.real.exits(1, &approve).says(why).says("--ref-format=files");
        assert!(!project.real.has(".git"));
        project.real.sh("holdfs reject --all --yes");
        project.dir("agent").sh("git init -q; git commit -q --allow-empty -m Again");
        assert_eq!(project.held(), NONE);
        assert_eq!(project.real.sh("git log --format=%s"), "Again");
    }
}

#[test]
fn a_migration_to_reftables_in_a_view_leaves_the_hosts_repository_as_it_is() {
    let project = made_by("git init -q -b main; git config core.logAllRefUpdates false");
    let refs = "git for-each-ref; git status -sb";
    let before = project.real.sh(&format!("git branch other; {refs}"));
    project.agent().sh(&format!("git refs migrate --ref-format=reftable || {{ {TO_REFTABLES}; }}"));
    assert!(project.git_notes().contains("reftables"), "{}", project.git_notes());
    project.real.exits(1, "holdfs approve --all --yes").says("would leave .git broken");
    assert_eq!(project.real.sh(refs), before);
    project.real.sh("holdfs reject --all --yes
        if holdfs status | grep -q 'private to the view'; then holdfs reject .git; fi");
    assert_eq!(project.real.sh(refs), before);
    assert_eq!(project.dir("agent").sh(refs), before);
}

#[test]
fn a_split_index_works() {
    let split = "git config core.splitIndex true; git config splitIndex.maxPercentChange 100";
    let project = made_by(&format!("git init -q; {split}; put gone.md a; put changed.md a"));
    project
        .real
        .sh("git update-index --split-index; git rm -q gone.md; put changed.md b; put added.md b
        git add .; git commit -qm 'Differ from the shared index'");
    lands_only_what_is_clear(&project);
}

#[test]
fn a_sparse_index_keeps_the_checked_out_branch_until_the_remedy_is_taken() {
    const REMEDY: &str = "git sparse-checkout reapply --no-sparse-index";
    let project = made_by("git init -q");
    project.real.sh("git sparse-checkout set --cone --sparse-index src");
    warns_beforehand(&project, &["will stay in the view", REMEDY]);
    lands_nothing(&project, REMEDY);
    project.real.sh(REMEDY);
    assert_eq!(project.git_notes(), "");
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s"), "Edit");
}

#[test]
fn a_new_file_outside_a_sparse_checkout_does_not_look_deleted() {
    let project = made_by("git init -q -b main");
    project.real.sh("git switch -qc more; put doc/b.md new; git add .; git commit -qm More
        git switch -q main; git sparse-checkout set --cone --no-sparse-index src");
    project.agent().sh("git merge -q more");
    assert_eq!(project.git_notes(), "");
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s"), "More");
}

#[test]
fn borrowed_objects_work() {
    lands_only_what_is_clear(&cloned("--reference ../origin"));
}

#[test]
fn a_jail_needs_a_grant_for_borrowed_objects_and_says_which() {
    let project = cloned("--reference ../origin");
    project
        .real
        .sh("ln -s origin ../link; echo $SCRATCH/link/.git/objects > .git/objects/info/alternates");
    let grant = format!("--read {}", project.scratch.path("origin/.git/objects").display());
    warns_beforehand(&project, &[&grant]);
    let script = "echo edited > src/a.rs; git commit -qam Edit";
    let outcome = project.real.exits(0, &format!("holdfs run {grant} -- sh -ec '{script}'"));
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s; git fsck"), "Edit");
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
