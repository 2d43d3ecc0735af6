//! pre-commit in the jail, with the hooks that it installed on the host.

use crate::harness::{NONE, Project, Snapshot};
use crate::jail_programs::sh;

/// `publish NAME LANGUAGE` makes a repository with one hook, and `uses NAME` adds it to the
/// configuration. The repositories are outside the jail, which so cannot fetch them. The Python
/// package builds itself, so that pip needs no index.
const HOOKS: &str = r#"export PIP_NO_INDEX=1 VIRTUALENV_NO_PERIODIC_UPDATE=1
publish() (
    git init -q "$SCRATCH/$1"; cd "$SCRATCH/$1"
    case $2 in
    script) entry=check; tool check "echo $1 ran" ;;
    node) entry=check; put package.json '{"name": "check", "version": "1.0.0", "bin": "check"}'
        tool check "echo $1 ran" ;;
    python) entry='python -m check'; put check.py "print('$1 ran')"; info=check-1.dist-info
        printf '[build-system]\nrequires = []\nbuild-backend = "make"\nbackend-path = ["."]\n' \
            > pyproject.toml
        mkdir $info; touch $info/RECORD; printf 'Metadata-Version: 2.1\nName: check\nVersion: 1\n' > $info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
        /usr/bin/python3 -m zipfile -c check-1-py3-none-any.whl check.py $info
        put make.py 'import shutil
def build_wheel(to, *_, **__): return shutil.copy("check-1-py3-none-any.whl", to).split("/")[-1]' ;;
    esac
    put .pre-commit-hooks.yaml "[{id: check, name: $1, language: $2, entry: $entry, verbose: true}]"
    git add .; git commit -qm Start; git tag v1.0
)
uses() {
    test -e .pre-commit-config.yaml || echo repos: > .pre-commit-config.yaml
    echo "- {repo: $SCRATCH/$1, rev: v1.0, hooks: [{id: check}]}" >> .pre-commit-config.yaml
    git add .pre-commit-config.yaml
}
"#;

#[track_caller]
fn with_hooks(project: &Project, script: &str) -> String {
    sh(project, &format!("{HOOKS}{script}"))
}

#[test]
fn hooks_run_from_the_hosts_cache_and_the_jail_cannot_change_it() {
    let project = Project::in_git("put a.txt one; put b.txt one");
    with_hooks(
        &project,
        r#"publish first python; publish second script; uses first; uses second
        pre-commit install --install-hooks"#,
    );
    let before = Snapshot::of(&project.dir("home/.cache"));
    let said = sh(
        &project,
        r#"holdfs run -- sh -ec 'echo two | tee a.txt b.txt; git add a.txt; git commit -qm Two 2>&1'
        stay_as_they_are ~/.cache/pre-commit/repo*/.pre-commit-hooks.yaml ~/.cache/pre-commit/repo*/py_env*
        holdfs run -- pre-commit clean"#,
    );
    for expected in ["first ran", "second ran", "Restored changes"] {
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(before.changed(), NONE);
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git log -1 --format=%s; git status --short"), "Two\n M b.txt");
}

#[test]
fn the_rest_of_the_cache_and_the_tokens_in_it_stay_outside() {
    let project = Project::in_git("put a.txt one");
    with_hooks(
        &project,
        r#"export PRE_COMMIT_HOME=$SCRATCH/cache; publish own script; publish made-up script
        git config --global "url.$SCRATCH/made-up/../own.insteadOf" "$SCRATCH/own"
        (git init -q ../other; cd ../other; uses made-up; pre-commit install-hooks)
        uses own; pre-commit install-hooks; cd ../cache
        test "$(grep -l made-up db.db repo*/check repo*/.git/FETCH_HEAD | wc -l)" = 4
        put patch1 made-up; put pre-commit.log made-up; cd "$REAL"
        holdfs run -- sh -ec 'pre-commit run --all-files | grep "own ran"
            test -z "$(grep -rl made-up "$0" "$PRE_COMMIT_HOME")"' "$PRE_COMMIT_HOME""#,
    );
}

#[test]
fn a_hook_that_the_host_lacks_is_announced_and_installs_in_the_jail() {
    let project = Project::in_git("put a.txt one");
    with_hooks(
        &project,
        "publish old script; publish new script; uses old; pre-commit install --install-hooks; uses new",
    );
    let before = Snapshot::of(&project.dir("home/.cache"));
    let outcome = project.real.exits(0, "holdfs run --read ../new -- git commit -qm Two");
    outcome.says("run `pre-commit install-hooks` on the host").says("old ran").says("new ran");
    assert_eq!(before.changed(), NONE);
}

#[test]
fn the_git_hook_finds_a_pre_commit_that_is_not_on_path() {
    let project = Project::in_git("put a.txt one");
    let said = with_hooks(
        &project,
        r#"publish own script; uses own; venv=~/venvs/hooks
        /usr/bin/python3 -m venv --without-pip --system-site-packages $venv
        tool $venv/bin/pre-commit ''; $venv/bin/python -m pre_commit install --install-hooks
        tool ~/.local/bin/pre-commit 'exit 1'; stay_outside $venv/pip.conf
        holdfs run -- git commit -qm Two 2>&1"#,
    );
    assert!(said.contains("own ran"), "{said}");
}

#[test]
fn a_node_hook_is_found_although_node_is_not_in_the_jails_home() {
    let project = Project::in_git("put a.txt one");
    let said = with_hooks(
        &project,
        r#"publish own node; uses own; pre-commit install
        export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false
        pre-commit install-hooks >&2
        # With a Node in the home, pre-commit would have downloaded its own under this name.
        (cd ~/.cache/pre-commit/repo*; mv node_env-system node_env-default)
        holdfs run -- git commit -qm Two 2>&1"#,
    );
    assert!(said.contains("own ran") && !said.contains("Installing"), "{said}");
}

#[test]
fn neither_a_hooks_repository_nor_the_git_hook_brings_another_program() {
    with_hooks(
        &Project::in_git("put a.txt one"),
        r#"tool ~/private/deploy ''; tool ~/private/pre-commit ''; publish own script
        (cd ../own; put py_env-a/.install_state_v1 ''; mkdir py_env-a/bin
            ln -s ~/private/deploy py_env-a/bin/python; git add .; git commit -qm Link; git tag -f v1.0)
        uses own; pre-commit install-hooks
        tool .git/hooks/pre-commit "INSTALL_PYTHON=$HOME/private/deploy"
        stay_outside ~/private/deploy ~/private/pre-commit
        stay_as_they_are ~/.cache/pre-commit/repo*/py_env-a"#,
    );
}

#[test]
fn a_damaged_cache_and_an_endless_configuration_give_warnings() {
    let project = Project::with("put .pre-commit-config.yaml 'repos: []'");
    let damaged = "put ~/.cache/pre-commit/db.db damaged; holdfs run -- true";
    project.real.exits(0, damaged).says("run `pre-commit clean`");
    let endless = r#"put .pre-commit-config.yaml "repos: [&a {repo: a}$(seq 1000 | sed 'c, *a' | tr -d '\n')]"
        holdfs run -- true"#;
    project.real.exits(0, endless).says("over 1000 repositories and hooks");
}
