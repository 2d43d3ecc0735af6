//! Projects whose `.git` is a pointer or a symlink to a git directory elsewhere.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use holdfs::path::RelPath;
use holdfs::tree::Tree;

use crate::harness::{NONE, Place, Project, Workplace, eventually, in_both_places};

/// Makes the repository `../main`, with one commit.
const MAIN: &str = r#"git init -q -b main ../main; put ../main/a.txt one
git -C ../main add .; git -C ../main commit -qm Start
git config --global protocol.file.allow always
"#;

const LINKED: &str = r#"git -C ../main worktree add -q -b topic "$REAL""#;
const OF_BARE: &str =
    r#"git clone -q --bare ../main ../bare; git -C ../bare worktree add -q -b topic "$REAL""#;
const SEPARATE: &str = "git clone -q --separate-git-dir ../store ../main .";
const SYMLINK: &str = "git clone -q ../main .; mv .git ../store; ln -s ../store .git";
/// The scratch directory is the superproject.
const SUBMODULE: &str = r#"cd ..; rmdir real; git init -q; git submodule -q add "$SCRATCH/main" real
git submodule -q update --init --recursive; cd real"#;

/// Gives `../main` a submodule.
const NEST: &str = r#"git clone -q ../main ../lib
git -C ../main submodule -q add "$SCRATCH/lib" deps/lib; git -C ../main commit -qm Lib"#;

fn project(setup: &str) -> Project {
    Project::with(&format!("{MAIN}{setup}"))
}

fn tree(project: &Project) -> Tree {
    Tree::new(&project.real.root).unwrap()
}

/// Commits go both ways, and an inert setting lands, and a hook and another setting wait and then land
/// where the host's git looks.
fn works_like_any_repository(setup: &str, place: Place) {
    let project = project(setup);
    let pointer = "readlink .git || cat .git";
    let before = project.real.sh(pointer);
    let agent = Workplace::new(&project, place, "");
    agent.sh(r#"test -d .git; test "$(git rev-parse --show-toplevel)" = "$PWD"
                test -z "$(git status -s)"; echo two > a.txt; git add .; git commit -qm Agent"#);
    assert_eq!(project.held(), NONE);
    let state = "git log --format=%s; git status -s";
    assert_eq!(project.real.sh(&format!("{state}; git fsck --no-dangling")), "Agent\nStart");

    project.real.sh("put b.txt host; git add .; git commit -qm Host; git pack-refs --all");
    project.status();
    eventually("the host's commit shows", || agent.sh(state) == "Host\nAgent\nStart");

    agent.sh("printf '#!/bin/sh\necho hook fired\n' > .git/hooks/pre-commit
              chmod +x .git/hooks/pre-commit; git config core.pager marker; git config pull.ff only");
    assert_eq!(project.held(), [".git/config", ".git/hooks/pre-commit"]);
    assert_eq!(project.real.sh("git config pull.ff"), "only");
    let effects = "git commit -q --allow-empty -m Try 2>&1; git config core.pager || true";
    assert_eq!(project.real.sh(effects), "");
    for change in project.status().held {
        project.real.sh(&format!("holdfs approve {}", change.id));
    }
    assert_eq!(project.real.sh(effects), "hook fired\nmarker");
    assert_eq!(project.real.sh(pointer), before);
    assert_eq!(project.scratch.sh("find . -path ./agent -prune -o -name '.holdfs-*' -print"), "");
}

in_both_places!(linked_worktree_works);
fn linked_worktree_works(place: Place) {
    works_like_any_repository(LINKED, place);
}

in_both_places!(worktree_of_a_bare_repository_works);
fn worktree_of_a_bare_repository_works(place: Place) {
    works_like_any_repository(OF_BARE, place);
}

in_both_places!(submodule_works);
fn submodule_works(place: Place) {
    works_like_any_repository(SUBMODULE, place);
}

in_both_places!(separate_git_directory_works);
fn separate_git_directory_works(place: Place) {
    works_like_any_repository(SEPARATE, place);
}

in_both_places!(symlinked_git_directory_works);
fn symlinked_git_directory_works(place: Place) {
    works_like_any_repository(SYMLINK, place);
}

#[test]
fn symlink_to_a_pointer_with_crlf_works() {
    let link = r#"printf '%s\r\n' "$(cat .git)" > ../pointer; ln -sf ../pointer .git"#;
    works_like_any_repository(&format!("{LINKED}; {link}"), Place::Mount);
}

#[test]
fn configuration_for_each_work_tree_works() {
    // It moves `core.bare` and `core.worktree` to the main work tree's `config.worktree`.
    for setup in [OF_BARE, SUBMODULE] {
        works_like_any_repository(&format!("{setup}; git sparse-checkout set src"), Place::Jail);
    }
}

in_both_places!(submodules_of_the_project_work);
fn submodules_of_the_project_work(place: Place) {
    for setup in [SUBMODULE, LINKED] {
        let project = project(&format!("{NEST}; {setup}; git submodule -q update --init"));
        let agent = Workplace::new(&project, place, "");
        assert_eq!(agent.sh("git submodule update; git status -s"), "");
        assert_eq!(project.held(), NONE);
        let edited = agent.sh("echo two > deps/lib/a.txt; git -C deps/lib diff --name-only");
        assert_eq!(edited, "a.txt");

        agent.sh("cd deps/lib; git config pull.ff only; git config core.pager marker");
        assert_eq!(project.held(), [".git/modules/deps/lib/config"]);
        project.real.sh("cd deps/lib; git config pull.ff; not git config core.pager");
        project.approve();
        let state = project.real.sh("cd deps/lib; git config core.pager; git diff --name-only");
        assert_eq!(state, "marker\na.txt");
    }
}

#[test]
fn submodule_initialised_in_a_view_works_on_the_host() {
    for (setup, umask) in [(LINKED, "022"), (SEPARATE, "002")] {
        let project = project(&format!("{NEST}; {setup}"));
        let agent = project.agent();
        agent.sh(&format!("umask {umask}; git submodule -q update --init"));
        let ties = "cd deps/lib; cat .git; git config core.worktree; stat -c %a .git";
        let shown = agent.sh(ties);
        project.real.sh("holdfs approve --all --yes");
        assert_eq!(agent.sh(ties), shown);
        assert_eq!(project.real.sh("git status -s; git -C deps/lib log --format=%s"), "Start");
        let landed = project.real.sh(ties);
        assert_eq!(project.real.sh(&format!("git submodule -q absorbgitdirs; {ties}")), landed);

        agent.sh("rm -r deps/lib");
        project.real.sh("holdfs approve --all --yes; test ! -e deps/lib");
    }
}

#[test]
fn pointer_that_would_lead_nowhere_on_the_host_is_not_landed() {
    let project = project(LINKED);
    project.agent().sh(r#"put sub/.git "gitdir: $REAL/.git/worktrees/sub""#);
    let approve = format!("holdfs approve {}", project.only_change().id);
    project.real.exits(1, &approve).says("change it on the host");
    assert_eq!(project.real.sh("ls -A sub"), "");
}

#[test]
fn other_work_trees_are_out_of_reach() {
    let project = project(&format!(
        "{LINKED}; git -C ../main worktree add -q ../sibling; put ../main/.git/MERGE_MSG theirs"
    ));
    let theirs = "cd ../main; cat a.txt .git/HEAD .git/logs/HEAD .git/worktrees/sibling/HEAD
                  cksum .git/index .git/worktrees/sibling/index";
    let before = project.real.sh(theirs);
    let agent = Workplace::new(&project, Place::Jail, "");
    agent.sh("for path in ../main ../sibling .git/worktrees .git/gitdir .git/MERGE_MSG; do
                  test ! -e $path; done
              git switch -qc other; echo two > a.txt; git commit -qam Agent");
    assert_eq!(
        agent.sh("ls .git | grep -xE 'HEAD|config|worktrees|gitdir|MERGE_MSG'"),
        "HEAD\nconfig"
    );
    project.status();
    assert_eq!(project.real.sh("git branch --show-current"), "other");
    assert_eq!(project.real.sh(theirs), before);
}

#[test]
fn file_of_the_work_tree_in_a_shared_directory_lands_in_its_own() {
    let project = project(LINKED);
    let agent = project.agent();
    agent.sh("put .git/info/sparse-checkout /a.txt");
    project.approve();
    assert_eq!(project.scratch.read("main/.git/worktrees/real/info/sparse-checkout"), "/a.txt");
    assert_eq!(agent.sh("ls .git/info"), "exclude\nsparse-checkout");
    project.real.sh("put ../main/.git/worktrees/real/info/sparse-checkout /host");
    eventually("the host's edit shows", || agent.read(".git/info/sparse-checkout") == "/host");
}

#[test]
fn approval_cannot_change_what_ties_the_project_to_its_repository() {
    for change in ["put .git/commondir ../elsewhere", "put .git/gitdir elsewhere"] {
        let project = project(LINKED);
        let ties = "cat .git; cd ../main/.git/worktrees/real; cat commondir gitdir";
        let before = project.real.sh(ties);
        project.agent().sh(change);
        let approve = format!("holdfs approve {}", project.only_change().id);
        project.real.exits(1, &approve).says("change it on the host");
        assert_eq!(project.real.sh(ties), before);
    }
}

#[test]
fn approved_move_of_dot_git_leaves_the_repository_whole() {
    let project = project(LINKED);
    project.agent().sh("mv .git moved");
    let approve = format!("holdfs approve {}", project.only_change().id);
    project.real.exits(1, &approve).says("change it on the host");
    assert_eq!(project.real.sh("test -f .git; git fsck; git log --format=%s"), "Start");
}

#[test]
fn heads_of_hidden_work_trees_are_known() {
    let sibling = "git worktree add -q ../sibling";
    let heads =
        |setup: &str| tree(&project(&format!("{setup}; {sibling}"))).foreign_heads().concat();
    assert_eq!(heads(LINKED), b"ref: refs/heads/main\nref: refs/heads/sibling\n");
    assert_eq!(heads(OF_BARE), b"ref: refs/heads/sibling\n");
    assert_eq!(heads(SEPARATE), b"ref: refs/heads/sibling\n");
    assert_eq!(heads("git clone -q ../main ."), b"");
}

#[test]
fn each_path_is_where_git_says() {
    let project = project(LINKED);
    let paths = "index index.lock config.lock packed-refs.lock shallow ORIG_HEAD config.worktree
                 logs/HEAD logs/HEAD.lock logs/refs/heads/x logs/refs/bisect/x refs/bisect/bad
                 refs/bisection refs/worktree/x refs/stash info/sparse-checkout.lock info/attributes
                 rr-cache/x modules/x/HEAD rebase-merge/done hooks/x configs";
    for path in paths.split_whitespace() {
        project.real.sh(&format!(r#"put "$(git rev-parse --git-path {path})" {path}"#));
        let name = RelPath::new(format!(".git/{path}")).unwrap();
        let content = tree(&project).read(&name, 100).unwrap().unwrap_or_default();
        assert_eq!(OsStr::from_bytes(content.trim_ascii()), path);
        project.real.sh(&format!(r#"rm "$(git rev-parse --git-path {path})""#));
    }
}

#[test]
fn pointer_to_no_repository_or_through_the_project_stays_what_it_is() {
    for setup in [
        "put .git 'gitdir: ../nowhere'",
        "put .git 'gitdir: ../main'",
        "put .git nonsense",
        "mkfifo ../fifo; ln -s ../fifo .git",
        "git clone -q --bare ../main store; put .git 'gitdir: ./store'",
        "git clone -q --bare ../main store; ln -s store .git",
        "put pointer 'gitdir: ../main/.git'; ln -s pointer .git",
        "ln -s ../main/.git hop; put .git 'gitdir: hop'",
        "ln -s ../main/.git hop; ln -s real/hop ../hop; put .git 'gitdir: ../hop'",
        "ln -s ../main hop; put .git 'gitdir: hop/../main/.git'",
        "ln -s loop ../loop; put .git 'gitdir: ../loop'",
        "mkdir ../objects ../refs; cp ../main/.git/HEAD ..; put .git 'gitdir: ..'",
    ] {
        let project = project(setup);
        assert!(!tree(&project).is_dir(&RelPath::new(".git").unwrap()), "{setup}");
    }
}

#[test]
fn git_directory_inside_the_project_is_gated_under_its_own_name() {
    let project = project("git clone -q ../main .; mv .git store; put .git 'gitdir: ./store'");
    project.agent().sh("git config core.pager marker; put store/hooks/pre-commit marker");
    assert_eq!(project.held(), ["store/config", "store/hooks/pre-commit"]);
}
