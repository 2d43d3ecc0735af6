//! The host's own tools at work in the IDE view: their caches, and the trash.

use super::pinned;
use crate::harness::pinned::python_with;
use crate::harness::{NONE, Project, Snapshot};

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn python_tools_keep_their_caches_in_the_view() {
    let project = Project::in_git(
        "put test_a.py 'def test_passes() -> None: pass\ndef test_fails() -> None: assert False'",
    );
    let (before, ide) = (Snapshot::of(&project.real), project.ide());
    let pytest = format!("{} -m pytest -q -W error", python_with("pytest"));
    assert!(ide.exits(1, &pytest).stdout.contains("1 failed, 1 passed"));
    let again = ide.exits(1, &format!("{pytest} --last-failed")).stdout;
    assert!(again.contains("1 failed") && !again.contains("passed"), "{again}");

    let ruff = format!("{} check --select F 2>&1", pinned("ruff"));
    assert_eq!(ide.sh(&format!("{ruff}; {ruff}")), "All checks passed!\nAll checks passed!");
    ide.sh("test -s .ruff_cache/*.*.*/[0-9]*");

    let mypy = format!("{} -m mypy -v test_a.py 2>&1", python_with("mypy"));
    assert!(!ide.sh(&mypy).contains("Metadata fresh for builtins"));
    assert!(ide.sh(&mypy).contains("Metadata fresh for builtins"));
    assert_eq!(project.held(), NONE);
    assert_eq!(before.changed(), NONE);
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn gio_deletes_to_the_trash() {
    let project = Project::in_git("put a.txt a; put docs/b.md b; put .exrc old");
    let ide = project.ide();
    assert_eq!(ide.sh("gio trash a.txt docs .exrc; ls -A"), ".git");
    assert_eq!(project.held(), [".exrc"]);
    assert_eq!(project.real.sh("ls -A"), ".exrc\n.git");
    ide.sh("cd .Trash-$(id -u); grep -qx Path=a.txt info/a.txt.trashinfo; mv files/a.txt ..");
    assert_eq!(project.real.read("a.txt"), "a");
}
