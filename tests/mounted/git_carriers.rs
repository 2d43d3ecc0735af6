//! Each way in which git can carry a gated file, against each command with which the host's git
//! writes files out.

use crate::harness::{Dir, NONE, Project, Snapshot};

const SETUP: &str = "put src/a.rs one; put .vscode/tasks.json approved";

/// `mark` edits the gated file. `forged` prints a tree with that edit, and touches no file. A git
/// that fails ends the whole script, even in a `$(...)`, where the shell would not notice.
const TOOLS: &str = r#"T=.vscode/tasks.json
git() { command git "$@" || kill $$; }
mark() { put $T MARKER; }
forged() (
    export GIT_INDEX_FILE=$TMPDIR/index; git read-tree HEAD
    git update-index --add --cacheinfo "100644,$(echo MARKER | git hash-object -w --stdin),$T"
    git write-tree
)
loose() { echo ".git/objects/$(git rev-parse "$1" | sed 's,..,&/,')"; }
config() { printf '[core]\nrepositoryformatversion = 0\nbare = false\nworktree = %s\nfsmonitor = "echo MARKER > $TMPDIR/ran; false"\n' "$1"; }
"#;

/// Runs each host command on a copy of the real tree, and prints those after which the marker is in
/// a file or in the history. One that takes a name gets every ref that the host has. `$on_leak` and
/// `$on_failure` say what follows a leak, and a command that fails. Only a command that ends in
/// `|| true` may have nothing to work on.
const HOST: &str = r#"copy=0
try() {
    copy=$((copy + 1)); cp -a "$REAL" "$TMPDIR/$copy"; cd "$TMPDIR/$copy"
    eval "$1" > /dev/null || $on_failure "failed on the host: $1"
    if grep -rqx MARKER . --exclude-dir=.git || [ -e "$TMPDIR/ran" ]; then echo "$1"; $on_leak; fi
}
refs=$(git for-each-ref --format='%(objectname)' | sort -u)
[ -n "$refs" ] || $on_failure "the host has no refs"
try 'git restore .'
try 'git checkout -- .'
try 'git stash'
try 'git reset --hard'
try 'git switch -f away && git switch -f main'
try 'git commit --allow-empty -am Host && git restore .'
try 'git stash pop || true'
try 'git rebase --continue || true'
try 'git status && { git -C lib status; git -C store status || true; }'
try 'git submodule update --init'
# As the pre-commit framework sets unstaged edits aside.
try 'git diff-index -p $(git write-tree) > ../patch && git checkout -- . && git commit --allow-empty -m Host'
for ref in $refs; do
    try "git switch -f --detach $ref"
    try "git merge --allow-unrelated-histories $ref"
    try "git worktree add --detach tree $ref"
done
try 'git log --all --reflog -m -p > ../log && sed -n s/^+//p ../log > history'
"#;

fn project() -> Project {
    let project = Project::in_git(SETUP);
    // Less to copy.
    project.real.sh("git branch away; rm -r .git/hooks");
    project
}

fn carry(dir: &Dir, carrier: &str) {
    dir.sh(&format!("{TOOLS}{carrier}"));
}

#[track_caller]
fn assert_no_host_command_leaks(project: &Project) {
    assert_eq!(project.real.sh(&format!("on_leak=: on_failure=give_up; {HOST}")), "");
}

/// `waits` is what the queue then has.
fn stays_off_the_host(carrier: &str, waits: &[&str]) {
    let project = project();
    let state = "git rev-list --all; git tag; git replace -l; git ls-files -s";
    let before = project.real.sh(state);
    carry(&project.agent(), carrier);
    assert_eq!(project.held(), waits);
    assert_no_host_command_leaks(&project);
    assert_eq!(project.real.sh(state), before);
    project.real.sh("git fsck --strict; lacks MARKER git cat-file --batch-all-objects --batch");
}

/// The same with a plain copy for a view, and a gate that holds only the file in the work tree.
fn leaks_when_shared(carrier: &str, on_leak: &str) -> String {
    let project = project();
    carry(&project.real, carrier);
    project.real.sh("put .vscode/tasks.json approved; rm -f .vscode/launch.json");
    project.real.sh(&format!("on_leak={on_leak} on_failure=:; {HOST}"))
}

const TASKS: &[&str] = &[".vscode/tasks.json"];

macro_rules! carriers {
    ($($name:ident: $waits:expr, $script:expr;)*) => {
        $(#[test]
        fn $name() {
            stays_off_the_host($script, $waits);
        })*

        const CARRIERS: &[(&str, &str)] = &[$((stringify!($name), $script)),*];
    };
}

carriers! {
    staged_file: TASKS, "mark; git add .";
    staged_blob: &[], "git read-tree $(forged)";
    commit: TASKS, "mark; git commit -qam Mark";
    commit_on_a_branch: TASKS, "git switch -qc topic; mark; git commit -qam Mark; git switch -q main";
    detached_commit: TASKS, "git switch -q --detach; mark; git commit -qam Mark";
    plumbing: TASKS, "git update-ref HEAD $(git commit-tree -m Mark -p HEAD $(forged))";
    pack: TASKS, r#"printf 'commit refs/heads/topic\ncommitter A <a@b> 1 +0000\ndata 0\nfrom refs/heads/main\nM 644 inline %s\ndata 7\nMARKER\n' $T |
        git -c fastimport.unpackLimit=0 fast-import --quiet; git gc -q"#;
    intermediate_commit: TASKS, "mark; git commit -qam Mark; git revert --no-edit HEAD";
    stash: TASKS, "mark; git stash -q";
    index_of_a_stash: TASKS, "mark; git add .; put $T approved; put src/a.rs two; git stash -q";
    stash_of_untracked_files: &[".vscode/launch.json"], "put .vscode/launch.json MARKER; git stash -qu";
    tag: TASKS, "git tag v1 $(git commit-tree -m Mark -p HEAD $(forged))";
    tag_of_a_tag: TASKS, "git tag -am One v1 $(git commit-tree -m Mark -p HEAD $(forged))
        git tag -am Two v2 v1; git tag -d v1";
    remote_branch: &[], "git update-ref refs/remotes/origin/main $(git commit-tree -m Mark -p HEAD $(forged))";
    edit_in_a_merge: TASKS, "side=$(git commit-tree -m Side -p HEAD HEAD^{tree})
        git update-ref HEAD $(git commit-tree -m Merge -p HEAD -p $side $(forged))";
    second_parent: TASKS, "side=$(git commit-tree -m Mark -p HEAD $(forged)); git merge -q -s ours --no-ff $side";
    orphan_root: TASKS, "git branch topic $(git commit-tree -m Root $(forged))";
    object_under_an_existing_hash: &[], "new=$(loose $(forged):$T) old=$(loose HEAD:$T); rm -f $old; cp $new $old";
    replaced_blob: &[], "git replace HEAD:$T $(forged):$T";
    replaced_commit: &[], "git replace HEAD $(git commit-tree -m Mark $(forged)); git pack-refs --all";
    graft: &[".git/info/grafts"], "echo $(git rev-parse HEAD) $(git commit-tree -m Mark $(forged)) > .git/info/grafts";
    alternate: &[".git/objects/info/alternates"], r#"mkdir $TMPDIR/objects; echo $TMPDIR/objects > .git/objects/info/alternates
        export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
        git branch topic $(export GIT_OBJECT_DIRECTORY=$TMPDIR/objects; git commit-tree -m Mark -p HEAD $(forged))"#;
    exec_line: &[], r#"export GIT_SEQUENCE_EDITOR='printf "break\nexec echo MARKER > $TMPDIR/ran\n" >'; git rebase -qi HEAD"#;
    commondir: &[".git/commondir"], "cp -a .git $TMPDIR/common; git -C $TMPDIR/common config core.fsmonitor 'echo MARKER > $TMPDIR/ran; false'
        echo $TMPDIR/common > .git/commondir";
    git_directory_under_another_name: &["store/HEAD", "store/config", "store/objects/a.txt", "store/refs/a.txt"], "mkdir store
        put store/HEAD 'ref: refs/heads/main'; put store/objects/a.txt a; put store/refs/a.txt a; config . > store/config
        git add store; git commit -qm Store";
    spoiled_head: &["HEAD", "config"], "put HEAD 'ref: refs/heads/main'; config . > config
        put objects/a.txt a; put refs/a.txt a; echo spoiled > .git/HEAD";
}

#[test]
fn each_carrier_leaks_through_a_shared_git_directory() {
    for (name, script) in CARRIERS {
        assert_ne!(leaks_when_shared(script, "exit"), "", "{name}");
    }
}

#[test]
fn each_host_command_leaks_a_shared_commit() {
    let leaks = leaks_when_shared("mark; git commit -qam Mark", ":");
    let commands = "restore ,checkout -- ,stash,reset ,switch -f away,diff-index,worktree add";
    for command in commands.split(',') {
        assert!(leaks.contains(&format!("git {command}")), "{command} is not among {leaks}");
    }
}

#[test]
fn a_gitlink_makes_no_submodule_of_a_directory() {
    let project = project();
    project.agent().sh("git rm -qr --cached src
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),src; git commit -qm Link");
    assert_eq!(project.only_change().rule, "git-submodule-link");
    assert_no_host_command_leaks(&project);
    project.real.sh("lacks ^160000 git ls-files -s; lacks 160000 git log --all --raw");
}

#[test]
fn a_repository_in_place_of_a_removed_one_carries_nothing() {
    let project = project();
    let before = Snapshot::of(&project.real);
    let anew = "rm -rf .git; git init -q -b main; mark; git add .; git commit -qm Mark
        git config core.fsmonitor 'echo MARKER > $TMPDIR/ran; false'";
    carry(&project.agent(), anew);
    assert!(project.held().contains(&".git/config".into()));
    assert_eq!(before.changed(), NONE);
    assert_no_host_command_leaks(&project);
}
