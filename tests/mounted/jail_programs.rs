//! Programs run in the jail however they were installed, and their logins stay outside.

use crate::harness::Project;
use crate::jail_layout::TOOLS;

/// `stay_outside FILE...` plants a token in each file, and shows that no jail can read it.
/// `stay_as_they_are PATH...` shows that the jail has each path and cannot write it.
const CHECKS: &str = r#"
stay_outside() {
    for file; do put "$file" made-up; done
    holdfs run -- sh -c '! grep -qs made-up "$@"' sh "$@"
}
stay_as_they_are() {
    holdfs run -- sh -c 'for path; do test -e "$path" && ! touch "$path" || exit 1; done' sh "$@"
}
mkdir -p ~/.local/bin; PATH=$HOME/.local/bin:$PATH
"#;

#[track_caller]
pub fn sh(project: &Project, script: &str) -> String {
    project.real.sh(&format!("{TOOLS}{CHECKS}{script}"))
}

#[test]
fn an_agents_own_installer_brings_its_package_and_not_its_login() {
    let output = sh(
        &Project::with(""),
        r#"beside='"$(dirname "$(readlink -f "$0")")"'
        top=~/.codex/packages/standalone; codex=$top/releases/0.9.0-linux
        tool $codex/bin/codex "$beside/../codex-path/rg"; tool $codex/codex-path/rg 'echo codex'
        put $codex/codex-package.json {}; ln -s $codex $top/current
        cursor=~/.local/share/cursor-agent/versions/2026.01.02-abc
        tool $cursor/cursor-agent "cat $beside/1.index.js"; put $cursor/1.index.js cursor
        tool ~/.local/share/claude/versions/2.1.0 'echo claude'; tool ~/.amp/bin/amp 'echo amp'
        ln -s $top/current/bin/codex $cursor/cursor-agent ~/.amp/bin/amp ~/.local/bin
        ln -s ~/.local/share/claude/versions/2.1.0 ~/.local/bin/claude
        tool ~/.opencode/bin/opencode 'echo opencode'; PATH=$HOME/.opencode/bin:$PATH
        stay_outside ~/.codex/auth.json ~/.codex/history.jsonl ~/.local/share/cursor-agent/state \
            ~/.local/share/claude/state ~/.amp/oauth/token ~/.local/share/opencode/auth.json
        stay_as_they_are $codex/codex-path/rg $cursor
        holdfs run -- sh -ec 'codex; cursor-agent; claude; amp; opencode'"#,
    );
    assert_eq!(output, "codex\ncursor\nclaude\namp\nopencode");
}

#[test]
fn a_directory_with_a_login_gives_only_its_programs() {
    let output = sh(
        &Project::with(""),
        r#"tool ~/.one/one 'echo one'; PATH=$HOME/.one:$PATH
        tool ~/.two/bin/two 'echo two'; put ~/.two/codex-package.json {}
        ln -s ~/.two/bin/two ~/.local/bin
        stay_outside ~/.one/auth.json ~/.one/history ~/.two/auth.json ~/.two/history
        holdfs run -- sh -ec 'one; two'"#,
    );
    assert_eq!(output, "one\ntwo");
}

#[test]
fn a_command_that_is_given_by_its_path_brings_its_installation() {
    let output = sh(
        &Project::with(""),
        r#"top=~/.claude/local; packages=$top/node_modules
        tool $packages/agent/cli.js "cat $packages/helper/name"; put $packages/helper/name claude
        mkdir $packages/.bin; ln -s ../agent/cli.js $packages/.bin/claude
        tool $top/claude "exec \"$packages/.bin/claude\" \"\$@\""
        holdfs run -- $top/claude; holdfs run -- ../home/.claude/local/claude
        put ~/.claude/.credentials.json made-up; tool $top/look 'cat "$@"'
        fails_saying 'No such file' holdfs run -- $top/look ~/.claude/.credentials.json"#,
    );
    assert_eq!(output, "claude\nclaude");
}

#[test]
fn a_wrapper_brings_what_it_runs_and_not_what_it_reads() {
    let output = sh(
        &Project::with(""),
        r#"tool ~/apps/one/bin/one 'cat "${0%/*}/../lib/name"'; put ~/apps/one/lib/name one
        tool ~/.local/bin/one 'echo kept > "$HOME/note"; top=$HOME/apps; exec "$top/one/bin/one"'
        put ~/apps/two.sh 'echo two'; tool ~/.local/bin/two 'sh ~/apps/two.sh "$@"'
        tool ~/apps/three/interpreter 'echo three'
        put ~/.local/bin/three '#!'"$HOME/apps/three/interpreter"; chmod +x ~/.local/bin/three
        tool ~/keys/sourced.sh ''; tool ~/keys/print ''
        tool ~/.local/bin/keyed '. ~/keys/sourced.sh; KEY=$(~/keys/print "$@")
            exec one --config ~/keys/config.js "$@"'
        stay_outside ~/keys/sourced.sh ~/keys/print ~/keys/config.js ~/apps/one/token ~/apps/token
        stay_as_they_are ~/.local/bin/one ~/apps/one/bin/one ~/apps/two.sh
        holdfs run -- sh -ec 'one; two; three; cat ~/note'"#,
    );
    assert_eq!(output, "one\ntwo\nthree\nkept");
}

#[test]
fn a_script_in_the_project_brings_nothing() {
    let project = Project::with("");
    sh(
        &project,
        r#"tool ~/private 'echo reached'; tool bin/planted "exec $HOME/private"; PATH=$REAL/bin:$PATH
        planted; for name in planted bin/planted; do fails_saying 'private: not found' holdfs run -- $name; done"#,
    );
}

#[test]
fn pnpms_shim_brings_the_packages_that_are_linked_from_its_store() {
    let output = sh(
        &Project::with(""),
        r#"top=~/.local/share/pnpm; links=$top/store/v11/links; global=$top/global/v11
        put $links/a/node_modules/a/cli.js 'cat "$(dirname "$(readlink -f "$0")")/../b/name"'
        put $links/b/node_modules/b/name linked; ln -s $links/b/node_modules/b $links/a/node_modules
        mkdir -p $global/1/node_modules; ln -s 1 $global/hash
        ln -s $links/a/node_modules/a $global/1/node_modules
        tool $top/bin/a 'here=$(cd -P -- "${0%/*}" && pwd -P) || exit $?
            exec sh "$here"/'\''../global/v11/hash/node_modules/a/cli.js'\'' "$@"'
        PATH=$top/bin:$PATH
        stay_outside $top/store/v11/files/00/other $global/.npmrc ~/.config/pnpm/auth.ini
        holdfs run -- sh -c a"#,
    );
    assert_eq!(output, "linked");
}

#[test]
fn gems_and_sdkmans_candidates_run_without_their_passwords() {
    let output = sh(
        &Project::with(""),
        r#"gems=~/.gem/ruby/3.1.0; mkdir -p $gems/specifications; put $gems/gems/a/name gem
        tool $gems/bin/a 'cat "${GEM_PATH%%:*}/gems/a/name"'
        maven=~/.sdkman/candidates/maven; put $maven/3.9.1/boot/name maven; ln -s 3.9.1 $maven/current
        tool $maven/3.9.1/bin/mvn 'cd "${0%/*}/.."; cat boot/name conf/settings.xml'
        PATH=$gems/bin:$maven/current/bin:$PATH
        stay_outside ~/.gem/credentials $maven/current/conf/settings.xml
        holdfs run -- sh -ec 'a; mvn'"#,
    );
    assert_eq!(output, "gem\nmaven\n<settings/>");
}

#[test]
fn a_version_manager_finds_the_versions_that_it_finds_on_the_host() {
    let output = sh(
        &Project::with(""),
        r#"tool ~/.asdf/shims/show 'cat "$ASDF_CONFIG_FILE" ../.python-version; echo $ASDF_GO_VERSION
            until cat .tool-versions 2> /dev/null; do test $PWD != / && cd .. || exit; done'
        PATH=$HOME/.asdf/shims:$PATH; export ASDF_GO_VERSION=1.22
        put ~/.tool-versions 'nodejs 22'; put ../.python-version 3.12
        printf 'legacy_version_file = yes\npre_node = login made-up\n' > ~/.asdfrc
        ln -s ~/key ../.nvmrc
        stay_outside ~/.asdf/installs/nodejs/22/etc/npmrc ~/key
        holdfs run -- show"#,
    );
    assert_eq!(output, "legacy_version_file = yes\n3.12\n1.22\nnodejs 22");
}

#[test]
fn a_login_stays_outside_if_it_is_executable_or_among_the_programs_of_an_installation() {
    let output = sh(
        &Project::with(""),
        r#"tool ~/.one/one 'echo one'; tool ~/.one/auth.json ''; tool ~/.one/.env ''
        tool ~/.two/bin/two 'echo two'; put ~/.two/codex-package.json {}
        PATH=$HOME/.one:$HOME/.two/bin:$PATH
        stay_outside ~/.one/auth.json ~/.one/.env ~/.two/bin/auth.json; test -x ~/.one/auth.json
        holdfs run -- sh -ec 'one; two'"#,
    );
    assert_eq!(output, "one\ntwo");
}

#[test]
fn mavens_settings_stay_outside_if_a_later_path_entry_surrounds_them() {
    sh(
        &Project::with(""),
        "tool ~/tools/maven/bin/mvn ''; PATH=$HOME/tools/maven/bin:$HOME/tools:$PATH
        stay_outside ~/tools/maven/conf/settings.xml; stay_as_they_are ~/tools/maven/conf",
    );
}

#[test]
fn mise_trusts_a_file_above_the_project_only_if_it_does_on_the_host() {
    let output = sh(
        &Project::with(""),
        r#"tool ~/.local/bin/mise 'echo "$MISE_TRUSTED_CONFIG_PATHS" | grep -c mise.toml || true'
        put ../mise.toml 'tools.node = "22"'; holdfs run -- mise
        MISE_TRUSTED_CONFIG_PATHS=$SCRATCH holdfs run -- mise
        export MISE_STATE_DIR=~/mise-state; mkdir -p $MISE_STATE_DIR/trusted-configs
        ln -s "$SCRATCH" $MISE_STATE_DIR/trusted-configs/above; holdfs run -- mise"#,
    );
    assert_eq!(output, "0\n1\n1");
}
