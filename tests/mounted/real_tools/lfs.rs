//! Git LFS, installed for the user as `git lfs install` does it.

use crate::harness::{NONE, Project};

/// A repository in which images, `Makefile` and `.nvmrc` are LFS files.
fn with_lfs() -> Project {
    Project::in_git(
        "git lfs install --skip-repo
        printf '%s filter=lfs -text\n' '*.png' Makefile .nvmrc > .gitattributes
        put old.png old; put other.png other; put Makefile all:; put .nvmrc 20",
    )
}

#[test]
fn commits_and_restores_in_the_jail_are_as_on_the_host() {
    let project = with_lfs();
    project
        .real
        .sh("holdfs run -- sh -ec 'touch other.png; echo spoiled > old.png; git restore old.png
            echo new > new.png; git add new.png; git commit -qam Add'");
    assert_eq!(project.held(), NONE);
    assert_eq!(
        project.real.sh("git show --format=%s --name-only; git status -s"),
        "Add\n\nnew.png"
    );
    assert_eq!(project.real.read("old.png"), "old");
    project.real.sh("git show HEAD:new.png | git lfs pointer --check --stdin");
    assert_eq!(project.real.sh("rm new.png; git restore new.png; cat new.png"), "new");
}

#[test]
fn the_hooks_and_keys_that_git_lfs_adds_raise_no_prompt() {
    let project = with_lfs();
    project.real.sh("rm .git/hooks/post-* .git/hooks/pre-push; git config --remove-section lfs");
    let agent = project.agent();
    agent.sh("put new.png new; git add .; git commit -qm Add
        git config lfs.https://a.test/b.git/info/lfs.access basic
        git init -q lib; cd lib; cp ../new.png .; put .git/info/x y; rm .git/info/x; git lfs update");
    project.real.comes_to("holdfs status > /dev/null; ls lib/.git/hooks | grep -c .", "4");
    assert_eq!(project.held(), NONE);
    project.real.sh("test -x .git/hooks/pre-push");
    agent.sh("echo 'touch marker' >> .git/hooks/pre-push; git config lfs.url https://a.test/");
    assert_eq!(project.held(), [".git/config", ".git/hooks/pre-push"]);
}

#[test]
fn an_object_that_does_not_match_its_hash_never_lands() {
    let project = with_lfs();
    let objects = "find .git/lfs/objects -type f | sort | xargs cat";
    let before = project.real.sh(objects);
    // Each object keeps its size, which is all that git-lfs compares.
    project.agent().sh(r"put new.png new; git add new.png
        for object in $(find .git/lfs/objects -type f); do
            spoiled=$(tr -c '\n' x < $object); rm -f $object; put $object $spoiled
        done
        git commit -qm Add");
    assert!(project.git_notes().contains("does not match its hash"), "{}", project.git_notes());
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Start");
    assert_eq!(project.real.sh(objects), before);
}

/// Commits a blob at a path, and leaves the work tree as it is.
fn commit_blob(path: &str, make_blob: &str) -> String {
    format!(
        "blob=$({make_blob} | git hash-object -w --no-filters --stdin)
        git update-index --add --cacheinfo 100644,$blob,{path}; git commit -qm Pointer"
    )
}

#[test]
fn a_gated_lfs_file_is_shown_and_inspected_as_its_content() {
    let project = with_lfs();
    let agent = project.agent();
    agent.sh("put .nvmrc 22; git commit -qam Bump");
    assert_eq!(project.held(), NONE);
    agent.sh("put Makefile 'all: marker'; git commit -qam Gated");
    let diff = project.real.sh("holdfs diff");
    assert!(diff.matches("+all: marker").count() == 1 && !diff.contains("sha256"), "{diff}");
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Bump");
    project.approve();
    assert_eq!(project.real.sh("git log -1 --format=%s; git status -s"), "Gated");
    assert_eq!(project.real.sh("rm Makefile; git restore Makefile; cat Makefile"), "all: marker");
    agent.sh("git switch -q --detach HEAD~");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git status -s; cat Makefile"), "all:");
}

#[test]
fn content_that_landed_as_an_image_is_shown_when_a_gated_path_points_to_it() {
    let project = with_lfs();
    let agent = project.agent();
    agent.sh("put new.png 'all: marker'; git add .; git commit -qm Image");
    assert_eq!(project.held(), NONE);
    agent.sh(&commit_blob("Makefile", "git show HEAD:new.png"));
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("+all: marker"), "{diff}");
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Image");
}

#[test]
fn a_pointer_to_missing_content_waits_and_no_inspector_clears_it() {
    let project = with_lfs();
    // Beside a secret, `.gitignore` is gated, and more patterns in it are inert.
    project.real.sh("put .env KEY=made-up");
    let agent = project.agent();
    let pointer = "git show HEAD:old.png | sed 's/sha256:..../sha256:0000/'";
    agent.sh(&format!("{pointer} > .gitignore; {}", commit_blob(".gitignore", pointer)));
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("cannot be shown"), "{diff}");
    assert!(!project.real.has(".gitignore"));
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Start");
}

#[test]
fn a_pointer_cannot_replace_a_gated_file_that_is_not_under_the_filter() {
    let project = with_lfs();
    project.real.sh("put Dockerfile 'FROM scratch'; git add .; git commit -qm Plain");
    project.agent().sh(&commit_blob("Dockerfile", "git lfs clean < Dockerfile"));
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("Git LFS may replace this pointer"), "{diff}");
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Plain");
}

#[test]
fn an_lfs_file_on_another_branch_names_what_its_content_names() {
    let project = with_lfs();
    project.real.sh("git switch -qc dev; put Makefile 'include rules.txt'; git commit -qam Include
        git switch -q main");
    project.agent().sh("put rules.txt marker; put other.txt harmless");
    assert_eq!(project.held(), ["rules.txt"]);
}
