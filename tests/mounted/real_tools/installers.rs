//! Programs as real installers and version managers leave them on the host.

use super::pinned;
use crate::harness::Project;
use crate::jail_programs::sh;

#[test]
fn a_program_from_pnpm_add_global_finds_its_dependencies() {
    let script = format!(
        r#"cd "$SCRATCH"; put package/package.json '{{"name": "word", "version": "1.0.0"}}'
        put package/index.js 'module.exports = "from pnpm"'; tar czf word.tgz package
        put package/package.json '{{"name": "say", "version": "1.0.0", "bin": "index.js",
            "dependencies": {{"word": "file:'$PWD'/word.tgz"}}}}'
        put package/index.js '#!/usr/bin/env node
        console.log(require("word"))'; tar czf say.tgz package
        npm_config_update_notifier=false npm_config_global_bin_dir=~/.local/bin \
            {} add --global --offline $PWD/say.tgz >&2
        cd "$REAL"; global=~/.local/share/pnpm/global/5
        stay_outside $global/.npmrc ~/.config/pnpm/rc ~/.local/share/pnpm/store/other
        stay_as_they_are $global/.pnpm
        holdfs run -- say; holdfs run -- sh -c say"#,
        pinned("pnpm")
    );
    assert_eq!(sh(&Project::with(""), &script), "from pnpm\nfrom pnpm");
}

#[test]
fn a_program_from_uv_tool_install_runs_with_a_python_from_outside_the_system() {
    let script = format!(
        r#"cd "$SCRATCH"; python=~/pythons/cpython; mkdir -p $python/bin $python/lib
        cp /usr/bin/python3 $python/bin
        ln -s "$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')" $python/lib
        info=say-1.dist-info; put say.py 'def main(): print("from uv")'; put $info/RECORD ''
        printf 'Metadata-Version: 2.1\nName: say\nVersion: 1\n' > $info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
        printf '[console_scripts]\nsay = say:main\n' > $info/entry_points.txt
        /usr/bin/python3 -m zipfile -c say-1-py3-none-any.whl say.py $info
        {} tool install --offline --python $python/bin/python3 ./say-1-py3-none-any.whl
        cd "$REAL"; top=~/.local/share/uv
        stay_outside $top/tools/say/uv-receipt.toml $top/credentials/credentials.toml
        stay_as_they_are $top/tools/say/lib $python/bin/python3
        holdfs run -- sh -c say"#,
        pinned("uv")
    );
    assert_eq!(sh(&Project::with(""), &script), "from uv");
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn a_mise_shim_runs_the_hosts_version_without_the_tokens_of_its_configuration() {
    let project = Project::with("");
    let start = format!(
        r#"top=~/.local/share/mise; PATH=$top/shims:$PATH; config=$XDG_CONFIG_HOME/mise/config.toml
        ln -sf {} ~/.local/bin/mise; export MISE_OFFLINE=1
        "#,
        pinned("mise")
    );
    let on_both_sides = |setup: &str| {
        let both = r#"node; holdfs run -- node 2> "$SCRATCH/said""#;
        sh(&project, &format!("{start}{setup}\n{both}"))
    };
    let global = r#"for version in 1.0.0 2.0.0 3.0.0; do
            tool $top/installs/node/$version/bin/node "echo $version \${TOKEN-} \${OWN-}"
        done
        printf '[tools]\nnode = "1"\n[env]\nTOKEN = "made-up"\n' > ../dotfile
        mkdir "${config%/*}"; ln -s "$SCRATCH/dotfile" "$config"; mise reshim"#;
    assert_eq!(on_both_sides(global), "1.0.0 made-up\n1.0.0");
    assert!(project.scratch.read("said").contains("lacks the [env] of"));
    let above = r#"put ../mise.toml 'tools.node = "2"'; mise trust -q ../mise.toml"#;
    assert_eq!(on_both_sides(above), "2.0.0 made-up\n2.0.0");
    let untrusted = r#"printf 'tools.node = "3"\nenv.OWN = "own"\n' > mise.toml
        not node; holdfs run -- node 2>&1 | grep 'not trusted'"#;
    sh(&project, &format!("{start}{untrusted}"));
    let by_setting =
        r#"printf '[settings]\ntrusted_config_paths = ["%s"]\n' "$SCRATCH" >> "$config""#;
    assert_eq!(on_both_sides(by_setting), "3.0.0 made-up own\n3.0.0 own");
    let own = "sed -i /trusted/d ../dotfile; mise trust -q";
    assert_eq!(on_both_sides(own), "3.0.0 made-up own\n3.0.0 own");
    let checks = r#"only_outside "grep -q made-up $config"; stay_as_they_are "$config" $top/installs
        stay_outside "${config%/*}/github_tokens.toml" "${config%/*}/age.txt"
        holdfs run --read "$config" -- node
        put mise.toml 'tools.node = "4.0.0"'; not holdfs run -- node --version"#;
    assert_eq!(sh(&project, &format!("{start}{checks}")), "3.0.0 made-up own");
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn debians_chromium_renders_a_page() {
    let project = Project::with("put page.html '<script>document.write(6 * 7)</script>'");
    let page = sh(
        &project,
        r#"only_outside "test -s /etc/chromium.d/apikeys"; stay_as_they_are /etc/chromium.d
        holdfs run -- chromium --headless --screenshot=page.png --dump-dom "file://$REAL/page.html""#,
    );
    assert!(page.contains("42"), "{page}");
    project.real.sh("head -c 4 page.png | grep -q PNG");
}
