//! The agent view bound into a container, as docs/containers.md has it. Bubblewrap is the engine.

use crate::harness::Project;

#[test]
fn container_sees_its_own_writes_and_the_host_only_those_that_pass() {
    let project = Project::in_git("put src/a.rs old; put .env TOKEN=marker; put .gitignore .env");
    project.agent();
    let seen =
        project.real.sh(r#"bwrap --unshare-all --die-with-parent --clearenv --ro-bind /usr /usr \
            --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 \
            --dev /dev --bind "$AGENT" "$PWD" --chdir "$PWD" /bin/sh -euc '
                echo new > src/a.rs; echo echo marker > .envrc
                cat .envrc; cat .env || echo refused; git status -s'"#);
    assert_eq!(seen, "echo marker\nrefused\n M src/a.rs\n?? .envrc");
    assert_eq!(project.real.sh("cat src/a.rs; test ! -e .envrc"), "new");
    project.unmount();
    project.approve();
    assert_eq!(project.real.read(".envrc"), "echo marker");
}
