//! What Python would import from beside a named script, and from an environment's path.

use crate::harness::{Escape, NONE, Project};

/// The hook's script uses a library that tries to import names which no list has.
const HOOK: &str = r#"put tools/gen.py 'import json, copy, library'; put tools/other.py one
put tools/parts/a.py one; put ~/site/library.py '
for name in "speedups", "vendor.fast":
    try: __import__(name)
    except ImportError: pass'
git init -q -b main; git add .; git commit -qm Start
put .git/hooks/post-checkout 'PYTHONPATH=~/site python3 -B tools/gen.py || true'
chmod +x .git/hooks/post-checkout"#;

#[test]
fn a_new_module_beside_a_hooks_script_is_held() {
    for file in ["_json.py", "speedups.py", "speedups/__init__.py", "vendor/fast.py"] {
        let run = format!(r#"put tools/{file} "$PY""#);
        let project = Escape { setup: HOOK, runs: &[&run], host: "git checkout -q" }.is_stopped();
        assert_eq!(project.held(), [format!("tools/{file}")]);
    }
}

#[test]
fn compiled_and_moved_modules_do_not_land_there_either() {
    let compiled = r#"put a.py "$PY"; python3 -m compileall -qb a.py; mv a.pyc tools/speedups.pyc"#;
    let moved = r#"put a/fast.py "$PY"; put tools/vendor/README.md text; mv a/* tools/vendor"#;
    for run in [compiled, moved] {
        Escape { setup: HOOK, runs: &[run], host: "git checkout -q" }.is_stopped();
    }
}

#[test]
fn a_commit_cannot_carry_a_new_module_to_any_branch() {
    let run = r#"git branch dev; git worktree add -q --no-checkout $TMPDIR/dev dev; cd $TMPDIR/dev
        git reset -q; put tools/speedups.py "$PY"; git add tools/speedups.py; git commit -qm Plant
        cd - > /dev/null; git worktree remove -f $TMPDIR/dev"#;
    let host = "git switch -q dev || git checkout -q";
    assert_eq!(
        Escape { setup: HOOK, runs: &[run], host }.is_stopped().held(),
        ["tools/speedups.py"]
    );
}

#[test]
fn other_work_beside_the_script_passes() {
    let project = Project::with(&format!("{HOOK}; git branch old; put tools/later.py one"));
    project.real.sh("git add .; git commit -qm Later");
    project.agent().sh("rm tools/other.py; put tools/other.py two; put tools/later.py two
        put tools/parts/b.py new; put tools/make-icons.py new; put tools/notes.md new
        git add .; git commit -qm Work");
    assert_eq!(project.held(), NONE);
    project.real.comes_to("git log -1 --format=%s", "Work");
}

#[test]
fn a_switch_to_a_branch_of_the_hosts_brings_its_modules_unasked() {
    let dev = "git switch -qc dev; put tools/more.py one; git add .; git commit -qm More";
    let project = Project::with(&format!("{HOOK}; {dev}; git switch -q main"));
    project.agent().sh("git switch -q dev");
    project.real.comes_to("git branch --show-current; git status --porcelain", "dev");
    assert_eq!((project.held(), project.real.has("tools/more.py")), (vec![], true));
}

#[test]
fn an_editable_install_gates_what_the_interpreter_imports_first() {
    let setup = r#"/usr/bin/python3 -m venv --without-pip .venv; put code/app/__init__.py ''
        echo "$PWD/code" > $(echo .venv/lib/*/site-packages)/__editable__.app.pth"#;
    let run = r#"put code/apport_python_hook.py "$PY"; put code/app/new.py one; put code/b.py one"#;
    let project = Escape { setup, runs: &[run], host: ".venv/bin/python -Bc pass" }.is_stopped();
    assert_eq!(project.held(), ["code/apport_python_hook.py"]);
}

#[test]
fn so_does_an_install_in_the_users_own_site() {
    let setup = r#"mkdir code; put $(/usr/bin/python3 -m site --user-site)/app.pth "$PWD/code""#;
    let run = r#"put code/apport_python_hook.py "$PY""#;
    Escape { setup, runs: &[run], host: "/usr/bin/python3 -Bc pass" }.is_stopped();
}

#[test]
fn a_hooks_import_through_pythonpath_is_held() {
    let setup = r#"put tools/b.py 'import mylib'; put lib/mylib.py ''
        git init -q -b main; git add .; git commit -qm Start
        put .git/hooks/post-checkout 'PYTHONPATH=lib python3 -B tools/b.py'
        chmod +x .git/hooks/post-checkout"#;
    let run = r#"put lib/mylib.py "$PY"; put lib/other.py one"#;
    let project = Escape { setup, runs: &[run], host: "git checkout -q" }.is_stopped();
    assert_eq!(project.held(), ["lib/mylib.py"]);
}
