//! What a jail has of the host's files and environment, and what it has not.

use std::os::unix::net::UnixListener;

use crate::harness::{Project, in_namespace};

/// `tool PATH TEXT` writes a script. `only_outside CHECK` shows that a check passes on the host,
/// and then that it fails in a jail that did start.
pub const TOOLS: &str = r##"
tool() { put "$1" "#!/bin/sh
$2"; chmod +x "$1"; }
only_outside() { sh -c "$1"; holdfs run -- sh -c "if $1; then echo reached; exit 1; fi"; }
"##;

#[track_caller]
fn sh(project: &Project, script: &str) -> String {
    project.real.sh(&format!("{TOOLS}{script}"))
}

#[test]
fn the_project_is_the_agent_view_and_the_summary_says_what_became_of_each_write() {
    let project = Project::with("put src/a.rs old");
    let script = "holdfs run -- sh -ec 'echo new > src/a.rs; echo x > .exrc; pwd; exit 3'";
    let outcome = project.real.exits(3, script);
    assert_eq!(outcome.stdout, project.real.root.to_str().unwrap());
    outcome.says("network  none").says("changed  src/a.rs").says(".exrc").says("holdfs diff");
    assert_eq!(project.real.read("src/a.rs"), "new");
    assert!(!project.real.has(".exrc"));
}

#[test]
fn the_directory_is_kept_in_the_project_and_in_the_ide_view() {
    let project = Project::with("put src/a.rs old");
    for start in [&project.real, &project.ide()] {
        assert_eq!(start.sh("cd src; holdfs run -- pwd"), start.path("src").to_str().unwrap());
    }
    project.scratch.sh(r#"test "$(holdfs -C real run -- pwd)" = "$REAL""#);
}

#[test]
fn the_home_the_state_the_control_socket_and_the_rules_are_out_of_reach() {
    let project = Project::with(r#"put "$HOME/notes" marker; mkdir "$XDG_CONFIG_HOME/holdfs""#);
    project.agent();
    let state = project.status().state_dir;
    let state = state.display();
    // Each is tried again with the directories around it on PATH.
    for path in ["", "$HOME:$SCRATCH:$XDG_STATE_HOME:$XDG_CONFIG_HOME:/:/tmp:..:.:"] {
        let script = format!(
            r#"PATH={path}{state}:$PATH
            only_outside "test -r $HOME/notes"
            only_outside "test -d {state}/journal"
            only_outside "test -S {state}/control.sock"
            only_outside "test -d $XDG_CONFIG_HOME/holdfs"
            only_outside "test -d $AGENT""#
        );
        sh(&project, &script);
    }
}

#[test]
fn a_shared_directory_does_not_show_the_project_or_the_state_within_it() {
    in_namespace(|| {
        let project = Project::with("put .exrc approved");
        sh(
            &project,
            r#"export PYENV_ROOT=$SCRATCH/pyenv; tool "$PYENV_ROOT/bin/pyenv" true
            PATH=$PYENV_ROOT/bin:$PATH; export XDG_STATE_HOME=$PYENV_ROOT/state
            mkdir "$PYENV_ROOT/alias"; mount --bind "$REAL" "$PYENV_ROOT/alias"
            only_outside "test -e $PYENV_ROOT/alias/.exrc"
            only_outside "ls $XDG_STATE_HOME/holdfs/*/project.json"
            mkdir "$PYENV_ROOT/inner"; cd "$PYENV_ROOT/inner"
            holdfs run -- sh -c 'pyenv && echo held > .exrc'
            not test -e .exrc"#,
        );
    });
}

#[test]
fn a_socket_in_a_toolchain_is_covered() {
    let project = Project::with("mkdir -p ../tool/bin ../tool/lib/deep");
    let _listener = UnixListener::bind(project.scratch.path("tool/lib/deep/socket")).unwrap();
    sh(
        &project,
        r#"PATH=$SCRATCH/tool/bin:$PATH
        holdfs run -- test -d "$SCRATCH/tool/lib/deep"
        only_outside "test -S $SCRATCH/tool/lib/deep/socket""#,
    );
}

#[test]
fn toolchains_run_read_only_and_without_their_credentials() {
    let project = Project::with("");
    let output = sh(
        &project,
        r#"cd "$HOME"; node=.nvm/versions/node/v1; venv=.local/share/pipx/venvs/helper
        tool .cargo/bin/rustup 'cat "$RUSTUP_HOME/settings.toml"'; put .rustup/settings.toml rust
        tool $node/lib/node_modules/npm/cli 'echo npm'; mkdir -p $node/bin .local/bin
        ln -s ../lib/node_modules/npm/cli $node/bin/npm
        tool $venv/bin/helper "cat $HOME/$venv/pyvenv.cfg"; put $venv/pyvenv.cfg venv
        tool .local/share/agent/versions/1 'echo agent'
        ln -s "$HOME/$venv/bin/helper" .local/bin; ln -s ../share/agent/versions/1 .local/bin/agent
        ln -s "$HOME/.ssh" "$HOME/.ssh/id" .local/bin
        tokens=".cargo/credentials.toml $node/etc/npmrc $venv/pip.conf .local/share/keyrings/a .ssh/id"
        for file in $tokens; do put $file marker; done
        PATH=$HOME/.cargo/bin:$HOME/$node/bin:$HOME/.local/bin:$PATH; cd "$REAL"
        for file in $tokens; do only_outside "grep -q marker $HOME/$file"; done
        only_outside "touch $HOME/.cargo/bin/new"
        holdfs run -- sh -ec 'rustup; npm; helper; agent'"#,
    );
    assert_eq!(output, "rust\nnpm\nvenv\nagent");
}

#[test]
fn cargo_builds_in_the_jail() {
    let project = Project::with("cargo init -q --vcs none --name app");
    assert_eq!(project.real.sh("holdfs run -- cargo run -q --offline"), "Hello, world!");
    assert!(!project.real.has("target"));
}

#[test]
fn the_system_is_read_only_and_has_no_credentials() {
    in_namespace(|| {
        sh(
            &Project::with("put ../system/token marker"),
            r#"mount --bind ../system/token /etc/shadow
            mount --bind ../system /var/lib; mount --bind ../system /usr/share
            only_outside "grep -q marker /etc/shadow"
            only_outside "grep -q marker /var/lib/token"
            holdfs run -- grep -q marker /usr/share/token
            only_outside "touch /usr/share/token"
            holdfs run -- sh -ec 'for path in /usr/bin /etc / /proc/sys/kernel/core_pattern; do
                    if test -w $path; then exit 1; fi
                done
                grep -q "^CapEff:.0*$" /proc/self/status'"#,
        );
    });
}

#[test]
fn the_jail_has_the_systems_certificates() {
    Project::with("")
        .real
        .sh(r#"test "$(ls /etc/ssl/certs/)" = "$(holdfs run -- ls /etc/ssl/certs/)""#);
}

#[test]
fn the_environment_has_only_what_was_asked_for() {
    let project = Project::with("");
    sh(
        &project,
        r#"export TOKEN=marker OPENAI_API_KEY=key
        only_outside "printenv TOKEN"
        only_outside "printenv OPENAI_API_KEY"
        only_outside 'grep -qs TOKEN=[m]arker /proc/self/environ /proc/$PPID/environ'
        test "$(holdfs run --env TOKEN -- printenv TOKEN)" = marker
        tool ../bin/codex 'printenv OPENAI_API_KEY'; PATH=$SCRATCH/bin:$PATH
        test "$(holdfs run -- codex)" = key"#,
    );
    project.real.exits(0, "holdfs run --env ABSENT -- true").says("ABSENT is not set");
    project.real.exits(2, "holdfs run --env A=b -- true").says("only the name");
    project.real.exits(2, "holdfs run --preset nmp -- true").says("npm");
}

#[test]
fn the_private_home_persists_for_its_preset_and_its_symlinks_are_never_followed() {
    let project = Project::with("mkdir ../outside");
    sh(
        &project,
        r#"tool "$HOME/.cargo/bin/tool" true; PATH=$HOME/.cargo/bin:$PATH
        holdfs run -- sh -ec 'cd; echo kept > note
            for name in .cargo .config .local; do ln -s "$0" $name; done
            ln -s "$0/file" .gitconfig' "$SCRATCH/outside"
        test "$(holdfs run -- sh -c 'tool && cat ~/note')" = kept
        holdfs run --preset codex -- sh -c '! test -e ~/note'
        not test -e "$HOME/note"; rmdir ../outside"#,
    );
}

#[test]
fn the_agent_has_an_account_and_only_the_name_and_email_of_the_users_git_configuration() {
    let project = Project::in_git("put a.txt a");
    let output = sh(
        &project,
        r#"printf '\357\273\277[User]\r\nname = "A \\"B\\" C" # note\r\n' > "$HOME/.gitconfig"
        git config --global github.token marker
        git config --global "includeIf.gitdir:$REAL/.path" work
        git config --file "$HOME/work" user.email work@example.com
        only_outside "git config github.token > /dev/null"
        USER=me holdfs run -- sh -ec 'id -un; git config user.name; git config user.email'"#,
    );
    assert_eq!(output, "me\nA \"B\" C\nwork@example.com");
}

#[test]
fn the_account_has_the_users_shell_if_the_jail_has_it() {
    let project = Project::with("put ../absent/sh text");
    for (shell, expected) in [("/bin/bash", "/bin/bash"), ("$SCRATCH/absent/sh", "/bin/sh")] {
        let script =
            format!("SHELL={shell} holdfs run -- awk -F: 'NR == 1 {{print $7}}' /etc/passwd");
        assert_eq!(project.real.sh(&script), expected);
    }
}

#[test]
fn git_ignores_in_the_jail_what_it_ignores_for_the_user() {
    let project = Project::in_git("put a.txt a");
    project.real.sh("put data.txt data; put notes.md notes");
    let untracked = |setup| project.real.sh(&format!("{setup}; holdfs run -- git status -s"));
    assert_eq!(untracked(r#"put "$XDG_CONFIG_HOME/git/ignore" data.txt"#), "?? notes.md");
    let named = r#"put ~/ignore '*.md'; git config --global core.excludesFile '~/ignore'"#;
    assert_eq!(untracked(named), "?? data.txt");
}

#[test]
fn a_preset_grants_its_hosts_and_the_opening_lines_say_so() {
    let project = Project::with("");
    let outcome = project.real.exits(0, "holdfs run --preset pypi -- holdfs status");
    outcome.says("preset   pypi").says("network  pypi.org:443");
    assert!(outcome.stdout.contains("host pypi.org:443"), "{outcome}");
}

#[test]
fn a_read_grant_is_read_only_under_the_name_given_and_never_reaches_the_state() {
    let project = Project::with("put ../docs/a.txt text; ln -s docs ../link; put .env marker");
    sh(
        &project,
        r#"only_outside "test -e $SCRATCH/docs/a.txt"
        holdfs run --read ../link -- sh -ec 'cat ../link/a.txt; ! touch ../link/b.txt'
        only_outside "grep marker .env"
        holdfs run --read .env -- grep marker .env
        ls ../state/holdfs/*; holdfs run --read ../state -- sh -c '! ls ../state/holdfs/*'
        (cd /; holdfs -C "$REAL" run --read .env --read ../docs -- sh -ec "grep marker .env; cat ../docs/a.txt")
        ln -s ../docs link; holdfs run --read link -- sh -c '! cat link/a.txt'
        ln -s real/link ../through; ln -s state/holdfs ../states"#,
    );
    for (path, why) in [
        ("../state/holdfs", "state directory"),
        ("../states", "state directory"),
        ("../through", "leads into a project"),
        ("../absent", "does not exist"),
        ("/", "its own"),
        ("..", "contains the project"),
    ] {
        project.real.exits(1, &format!("holdfs run --read {path} -- true")).says(why);
    }
}

#[test]
fn a_command_that_the_jail_lacks_gives_127_and_a_hint() {
    let project = Project::with("");
    sh(&project, "tool ../elsewhere/agent true; ln -s ../elsewhere/agent link; ./link");
    project.real.exits(127, "holdfs run -- ./link").says("--read");
    project.real.exits(127, "holdfs run -- absent").says("hint");
    project.real.sh("holdfs run --read ../elsewhere -- ./link");
}
