//! Each case is a small project, with the paths that are gated and those that are not.

use std::collections::BTreeMap;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::version::Kind;

struct Files(BTreeMap<RelPath, (Kind, Vec<u8>)>);

fn path(text: &str) -> RelPath {
    RelPath::new(text).unwrap()
}

impl Files {
    fn new(files: &[(&str, &str)]) -> Self {
        let mut all = BTreeMap::from([(RelPath::root(), (Kind::Dir, Vec::new()))]);
        for (name, text) in files {
            all.extend(path(name).ancestors().map(|dir| (dir, (Kind::Dir, Vec::new()))));
            let entry =
                text.strip_prefix("-> ").map_or((Kind::File, *text), |it| (Kind::Symlink, it));
            all.insert(path(name), (entry.0, entry.1.into()));
        }
        Self(all)
    }

    fn follow(&self) -> References {
        let mut follower = Follower::new(self, Path::new("/project"), None);
        Sources::find(self).start(&mut follower);
        follower.finish()
    }
}

impl Content for Files {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        Some(self.0.get(path)?.0)
    }

    fn bytes(&self, path: &RelPath, _: u64) -> Option<Vec<u8>> {
        self.0.get(path).filter(|it| it.0 != Kind::Dir).map(|it| it.1.clone())
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        let inside = self.0.iter().filter(|(it, _)| !it.is_root() && it.parent() == *dir);
        inside.map(|(path, it)| (path.clone(), it.0)).collect()
    }
}

/// The same holds for the files as Windows saves them.
#[track_caller]
fn check(files: &[(&str, &str)], gated: &str, free: &str) -> References {
    let saved = |text: &str| match text.starts_with("-> ") {
        true => text.into(),
        false => format!("\u{feff}{}", text.replace('\n', "\r\n")),
    };
    let windows: Vec<_> = files.iter().map(|(name, text)| (*name, saved(text))).collect();
    let windows: Vec<_> = windows.iter().map(|(name, text)| (*name, text.as_str())).collect();
    let [_, found] = [&windows, files].map(|files| Files::new(files).follow()).map(|found| {
        let all: Vec<_> = found.targets().map(|it| &it.path).collect();
        for name in gated.split_whitespace() {
            assert!(
                found.target(&path(name)).is_some(),
                "{name} is not among {all:?}; {:?}",
                found.unfollowed
            );
        }
        for name in free.split_whitespace() {
            assert!(found.target(&path(name)).is_none(), "{name} is among {all:?}");
        }
        found
    });
    found
}

#[track_caller]
fn hook(script: &str, gated: &str, free: &str) -> References {
    check(
        &[
            (".git/HEAD", ""),
            (".git/hooks/pre-commit", script),
            ("src/a.py", ""),
            ("sub/b.txt", ""),
        ],
        gated,
        free,
    )
}

#[test]
fn a_command_names_its_program_and_an_interpreters_script() {
    hook(
        "./tools/run --x\nFOO=1 env -i python3.12 -u tools/a.py src/a.py",
        "tools/run tools/a.py",
        "src/a.py",
    );
    hook("if true; then node --require ./pre.js 'a b/c.js' > out.js; fi", "pre.js", "out.js");
    hook("uv run --with x python a.py && npx tsx b.ts | sh setup", "a.py b.ts setup", "x");
    hook(
        "bash -ec \"ruby 'r.rb'\"; sh < s.txt; unknown-tool u.lua notes.md",
        "r.rb s.txt u.lua",
        "notes.md",
    );
    hook("python -m tools.gen; node scripts/x", "tools.py scripts/x.js", "src/a.py");
    hook(
        "cat <<END\npython no.py\nEND\n# python nor.py\nperl \\\n yes.pl",
        "yes.pl",
        "no.py nor.py",
    );
}

#[test]
fn shifts_and_rarer_quotes_hide_no_later_command() {
    hook("x=$((1 << 2))\n./a.sh\n((x <<= 1, y << 1))\n./b.sh", "a.sh b.sh", "");
    hook("echo $'it\\'s'\n./a.sh", "a.sh", "");
    hook("x=${y:-'}'}\n./a.sh\necho \"${y:-it's}\"\n./b.sh", "a.sh b.sh", "");
    hook(": ${x:=$(./a.sh)}; d=sub; sh ${y:-$d/b.sh}", "a.sh sub/b.sh", "");
    hook("echo \\\rx; ./a.sh; ./b\\\n.sh", "a.sh b.sh", "");
}

fn reasons(found: &References) -> Vec<&str> {
    found.unfollowed.iter().map(|note| note.why.as_str()).collect()
}

#[test]
fn a_here_document_is_code_to_an_interpreter_without_a_script() {
    hook("sh <<EOF\npython3 a.py\nEOF\n./b.sh", "a.py b.sh", "");
    hook("env python3 - src/a.py <<-EOF || exit\n\timport helper\n\tEOF", "helper.py", "src/a.py");
    hook("d=x\nnode <<'EOF'\nrequire('./a.js') // `./no.sh`\nEOF", "a.js", "no.sh");
    hook("d=sub\nbash -es -- x <<EOF\n./$d/a.sh\ny=b; ./\\$y.sh\nEOF", "sub/a.sh b.sh", "x");
    hook("(cd sub; sh <<A); cat <<B | sh\n./a.sh\nA\n./b.sh\nB", "sub/a.sh b.sh", "b/sub.sh");
    hook(
        "sh <<A\ncd sub\nA\n./a.sh; bash <<< ./b.sh; . /dev/stdin <<< ./c.sh",
        "a.sh b.sh c.sh",
        "sub/a.sh",
    );
    hook("cat <<EOF\nit's $(./a.sh)\nEOF\nsh b.sh <<EOF\n./no.sh\nEOF", "a.sh b.sh", "no.sh");
}

#[test]
fn so_is_what_comes_down_a_pipe() {
    hook("cat a.txt b.txt | python3; cat c.txt |\n tr a b | (sh)", "a.txt b.txt c.txt", "");
    hook(
        "echo ./a.sh | sh; sed 1d b.py | uv run python -; < c.txt sh -c node",
        "a.sh b.py c.txt",
        "",
    );
    let data = "cat a.txt | python3 b.py; cat c.txt || sh; command -v node; cat d.txt | wc
        case $1 in sh | bash | zsh) ;; esac";
    assert!(hook(data, "b.py", "a.txt c.txt d.txt").unfollowed.is_empty());
    for command in ["cat tools/a.js | node", "node < tools/a.js"] {
        check(&[(".envrc", command), ("tools/a.js", "require('./b.js')")], "tools/a.js b.js", "");
    }
    for command in ["git show x:y | sh", "bash <(git show x:y)", "python3 -c \"$(cat a)\""] {
        let found = hook(command, "", "");
        assert_eq!(reasons(&found), ["it runs code that only running it would spell out"]);
    }
}

#[test]
fn a_scripts_child_processes_name_files_too() {
    let python = r#"import os, sys, subprocess as sp
from subprocess import check_call
sp.run([sys.executable,  # It's the same one.
        "tools/b.py", name], check=True)
os.system("sh tools/c.sh " + name); check_call(args=("./d",), cwd="sub")
os.execvp("sh", ["sh", 'e f.txt']); sp.call(f"{sys.executable} -V; node g.js", shell=True)
sp.run(["ruff", "check", "src/a.py"] + more); app.run("./no.sh")
sp.run(["sh"], input=b"./h.sh")"#;
    let node = r#"const cp = require('node:child_process'); import { fork } from "child_process"
        cp.execSync(`node tools/i.js ${x}`); cp.spawn(process.execPath, ['j.js'], { cwd: 'sub' })
        fork(path.join(__dirname, 'k.js')); require('child_process').execFile('./l', () => {})
        pattern.exec('./nor.sh')"#;
    let found = check(
        &[
            (".envrc", "python3 tools/a.py; node tools/a.js"),
            ("tools/a.py", python),
            ("tools/a.js", node),
        ],
        "tools/b.py tools/c.sh sub/d g.js h.sh tools/i.js sub/j.js tools/k.js l",
        "src/a.py no.sh nor.sh",
    );
    let chain = &found.target(&path("e f.txt")).unwrap().chain;
    assert_eq!(chain[1].to_string(), "tools/a.py (a child process)");
}

#[test]
fn a_computed_child_process_is_said() {
    let said = |call: &str| {
        let script = format!("import subprocess\nsubprocess.run({call})");
        reasons(&check(&[(".envrc", "python3 a.py"), ("a.py", &script)], "", "")).join("\n")
    };
    for call in ["command", "[sys.executable, name]", "['sh'] + rest", "'sh %s' % name", "*all"] {
        assert_eq!(said(call), "it runs `$…`, which only running it would spell out", "{call}");
    }
    assert_eq!(
        said("['./b.sh'], cwd=top"),
        "it runs a script in a directory that it works out as it runs"
    );
    for harmless in ["['git', 'diff', name], cwd=top", "", "[]", "'cat a.py | python3'"] {
        assert_eq!(said(harmless), "");
    }
}

#[test]
fn one_shell_call_of_a_makefile_is_listed_once() {
    let makefile = "ifdef X\nN = a\nelse\nN = b\nendif\nV := $(shell sh $(N).sh)\n";
    let found = check(&[("Makefile", makefile)], "a.sh b.sh", "");
    let parts: Vec<_> = found.commands.iter().map(|command| &command.at.part).collect();
    assert_eq!(parts, ["whenever it is read, in one of 2 forms"]);
}

#[test]
fn a_url_is_no_path() {
    hook("curl https://example.com/a.sh; run b.sh", "b.sh", "https:/example.com/a.sh");
}

#[test]
fn tests_and_linters_gate_no_source() {
    let script = "pytest src tests/test_a.py; eslint . src/b.js --config lint/c.js; ruff check src/a.py
        python -m pytest src; cargo test; go vet ./...; npx prettier --write src/b.js; node --test src/b.js";
    hook(script, "lint/c.js", "src/a.py src/b.js tests/test_a.py src/new.py");
}

#[test]
fn wrapped_test_runners_and_a_toolchains_checks_gate_no_source() {
    let script = "coverage run -m pytest src/a.py; c8 mocha test/b.js; go vet c.go; deno lint d.ts
        dotenv -e x -- node e.js src/f.js; go run g.go; deno h.ts; helper.sh get; python3 -mpytest src/a.py";
    hook(script, "e.js g.go h.ts pytest.py", "src/a.py test/b.js c.go d.ts src/f.js helper.sh");
    let found = hook("just lint", "", "");
    assert_eq!(found.unfollowed.first().unwrap().why, "what `just lint` runs is not looked for");
}

#[test]
fn source_with_a_configurations_name_starts_nothing() {
    let files = [
        ("src/app/app.config.ts", "import './app.routes'"),
        ("src/vitest.config.ts", "import './plugin'"),
        ("lib/web/package.json", "{}"),
        ("lib/web/next.config.js", "require('./headers')"),
        ("shop/__init__.py", ""),
        ("shop/setup.py", "from . import models"),
    ];
    check(&files, "src/plugin.ts lib/web/headers.js", "src/app/app.routes.ts shop/models.py");
}

#[test]
fn a_task_that_you_start_gates_its_script_but_not_the_application() {
    let tasks =
        r#"{"tasks": [{"command": "node src/main.js"}, {"command": "python tools/gen.py"}]}"#;
    let mut files = vec![
        (".vscode/tasks.json", tasks),
        ("src/main.js", "require('./routes')"),
        ("tools/__init__.py", ""),
        ("tools/gen.py", "import helper, shop.models"),
        ("shop/__init__.py", ""),
        ("shop/models.py", ""),
    ];
    check(&files, "src/main.js tools/helper.py", "src/routes.js shop/models.py");
    files.push((".mcp.json", r#"{"mcpServers": {"a": {"command": "node src/main.js"}}}"#));
    check(&files, "src/routes.js", "shop/models.py");
}

#[test]
fn a_source_directory_in_a_setting_or_named_like_a_plugin_is_not_gated() {
    let files = [
        (".vscode/settings.json", r#"{"C_Cpp.default.includePath": ["${workspaceFolder}/src"]}"#),
        (".eslintrc.json", r#"{"plugins": ["react"], "extends": ["next/core", "./lint/base"]}"#),
        ("Cargo.toml", "[package]"),
        ("build.rs", r#"fn main() { let path = "src/b.rs"; }"#),
        ("src/a.c", ""),
        ("react/a.js", ""),
    ];
    check(&files, "lint/base.js", "src/a.c src/b.rs react/a.js next/core");
}

#[test]
fn hooks_from_other_repositories_are_listed() {
    let config = "repos:\n- repo: https://example.com/hooks\n- repo: local\n";
    let found = check(&[(".pre-commit-config.yaml", config)], "", "");
    let commands: Vec<_> = found.commands.iter().map(|it| it.command.as_str()).collect();
    assert_eq!(commands, ["the hooks of https://example.com/hooks"]);
}

#[test]
fn nothing_that_passes_can_free_a_named_file() {
    let tasks = r#"{"tasks": [{"command": "python a.py; node b.js; python gen/run.py"}]}"#;
    let mut files = vec![(".vscode/tasks.json", tasks), ("gen/run.py", "import helper")];
    let gated = "a.py a.py/__main__.py b.js b.js.js b.js/index.js gen/helper.py gen/__init__.py";
    check(&files, gated, "gen/other.py");
    files.extend([("a.py/x.txt", ""), ("b.js/x.txt", ""), ("gen/helper.py/x.txt", "")]);
    check(&files, gated, "a.py/x.txt");
}

#[test]
fn the_usual_ways_to_find_a_scripts_own_directory_are_understood() {
    let script = r#"root=$(git rev-parse --show-toplevel); "$root/a.py"
        here="$(cd "$(dirname "$0")/../.." && pwd)"; python3 ${here}/b.py
        . "${BASH_SOURCE[0]%/*}/../../c.txt"; (cd sub; python d.py); python e.py; `pwd`/f.py"#;
    hook(script, "a.py b.py c.txt sub/d.py e.py f.py", "sub/e.py d.py");
}

#[test]
fn what_only_running_would_tell_is_said() {
    let found = hook("python \"tools/$NAME.py\"; sh /elsewhere/x.sh", "", "tools/NAME.py x.sh");
    let why: Vec<_> = found.unfollowed.iter().map(|it| it.why.as_str()).collect();
    assert_eq!(why, ["it runs `tools/$….py`, which only running it would spell out"]);
}

#[test]
fn tasks_pass_their_trigger_on() {
    let tasks = r#"{"tasks": [ // Comments and trailing commas are allowed.
        {"label": "start", "dependsOn": ["gen"], "runOptions": {"runOn": "folderOpen"}},
        {"label": "gen", "command": "python3", "args": ["${workspaceFolder}/tools/gen.py"]},
        {"label": "other", "linux": {"command": "node x.js"}, "options": {"cwd": "${workspaceFolder}/web"}},
        {"type": "npm", "script": "build"},]}"#;
    let manifest = r#"{"scripts": {"prebuild": "node pre.js", "dev": "node src/main.js"}}"#;
    let files = [
        (".vscode/tasks.json", tasks),
        ("package.json", manifest),
        ("tools/gen.py", "import helper, os"),
    ];
    let found = check(
        &files,
        "TOOLS/Gen.py tools/helper.py tools/re.py web/x.js pre.js",
        "src/main.js tools/other.py",
    );
    let trigger = |name| found.target(&path(name)).unwrap().rule.trigger.name();
    assert_eq!(["tools/helper.py", "web/x.js"].map(trigger), ["open", "explicit"]);
    let chain: Vec<_> = found
        .chain(&path("tools/helper.py"), &Files::new(&files))
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(chain, [".vscode/tasks.json (task `gen`)", "tools/gen.py"]);
    assert_eq!(found.commands.len(), 1);
}

#[test]
fn agents_name_hooks_servers_and_instructions() {
    let hooks = r#"{"hooks": {"Stop": [{"hooks": [{"command": "python3 \"$CLAUDE_PROJECT_DIR\"/tools/stop.py"}]}]}}"#;
    let files = [
        (".claude/settings.local.json", hooks),
        (".mcp.json", r#"{"mcpServers": {"a": {"command": "node", "args": ["mcp/server.js"]}}}"#),
        ("mcp/server.js", "import {a} from './lib/a.js'; const b = require('../src/b')"),
        ("mcp/lib/a.ts", "import './deep'"),
        ("src/b.js", "require('./c')"),
        (".codex/config.toml", "notify = ['python3', 'tools/notify.py']"),
        ("CLAUDE.md", "See @docs/rules.md, not `@docs/code.md` or a@b.c."),
        ("docs/rules.md", "@more.md"),
    ];
    let gated = "tools/stop.py mcp/server.js mcp/lib/a.js mcp/lib/a.ts mcp/lib/deep.js src/b.js tools/notify.py docs/more.md";
    check(&files, gated, "src/c.js docs/code.md b.c");
}

#[test]
fn git_config_names_hooks_includes_and_commands() {
    let config = "[core]\nhooksPath = tools/hooks\nfsmonitor = python3 tools/watch.py\n[includeIf \"onbranch:x\"]\npath = ../conf/git.txt\n";
    let files = [
        (".git/HEAD", ""),
        (".git/config", config),
        ("conf/git.txt", "[include]\npath = next.txt\n[alias]\nx = !ruby x.rb\ny = log y.rb"),
        ("tools/hooks/pre-push", "#!/usr/bin/env python3\nimport checks"),
        (".git/hooks/post-merge", "-> ../../scripts/merge.py"),
    ];
    check(
        &files,
        "tools/hooks/new.md tools/watch.py conf/git.txt conf/next.txt x.rb scripts/merge.py",
        "y.rb tools/a.py",
    );
}

#[test]
fn hook_managers_lead_through_scripts_and_makefiles() {
    let config = "x: &local {language: system, entry: python tools/a.py}\nrepos:\n- hooks:\n  - <<: *local\n  - entry: make lint\n";
    let makefile = "PY = python3\n-include rules.txt\nV := $(shell sh version.txt)\nlint: first\n\t@$(PY) tools/b.py\n\nfirst:\n\tnpm test\nrun:\n\t$(PY) src/main.py\n";
    let manifest = r#"{"scripts": {"test": "node tools/c.js", "postinstall": "husky"}, "lint-staged": {"*.js": ["node d.js"]}}"#;
    let files = [
        (".pre-commit-config.yaml", config),
        ("Makefile", makefile),
        ("package.json", manifest),
        (".husky/pre-push", "node e.js"),
    ];
    check(
        &files,
        "tools/a.py tools/b.py tools/c.js d.js e.js rules.txt version.txt",
        "src/main.py",
    );
}

#[test]
fn shells_name_sourced_files_and_search_paths() {
    let envrc = "source conf/env.txt\nsource_env sub\nPATH_add tools\nexport PYTHONPATH=$PWD/src:$PYTHONPATH\ndotenv conf/vars.txt\nPATH=.:$PATH";
    let files = [
        (".envrc", envrc),
        ("sub/.envrc", ". local.txt"),
        ("conf/vars.txt", "BASH_ENV=start.txt\npython no.py"),
    ];
    check(
        &files,
        "conf/env.txt sub/local.txt tools/a.py src/json.py start.txt",
        "tools/deep/a.py src/app.py no.py README.md",
    );
}

#[test]
fn cargo_runs_build_scripts_and_macro_crates() {
    let files = [
        (
            "Cargo.toml",
            "[package]\nbuild = 'gen/main.rs'\n[build-dependencies]\nhelp.workspace = true\n[dependencies]\nplain = {path = 'plain'}\n[workspace.dependencies]\nhelp = {path = 'help'}",
        ),
        ("gen/main.rs", "mod a; #[path = \"../src/cli.rs\"] mod cli;"),
        ("gen/a.rs", "pub mod b;"),
        ("help/Cargo.toml", "[dependencies]\ndeep = {path = '../deep'}"),
        ("deep/Cargo.toml", "[package]"),
        ("plain/Cargo.toml", "[package]"),
        ("derive/Cargo.toml", "[lib]\nproc-macro = true"),
    ];
    let gated = "gen/main.rs gen/a.rs gen/a/b.rs src/cli.rs help/src/x.rs deep/src/lib.rs derive/src/new/x.rs";
    check(&files, gated, "src/main.rs plain/src/lib.rs derive/tests/a.rs derive/README.md");
}

#[test]
fn settings_name_interpreters_and_plugins() {
    let settings = r#"{"python.defaultInterpreterPath": "${workspaceFolder}/tools/env/bin/python", "typescript.tsdk": "sdk/lib", "git.path": "git", "java.sourcePath": "."}"#;
    let files = [
        (".vscode/settings.json", settings),
        (".vscode/launch.json", r#"{"configurations": [{"program": "src/main.py"}]}"#),
        (
            "pyproject.toml",
            "[build-system]\nbuild-backend = 'back'\nbackend-path = ['build_support']\n[tool.mypy]\nplugins = ['lint/plugin.py']",
        ),
        (".yarnrc.yml", "yarnPath: tools/yarn.cjs"),
        ("eslint.config.js", "import rules from './lint/rules.js'"),
        (".nvim.lua", "dofile('tools/editor.lua')"),
    ];
    let gated = "tools/env/lib/a.py sdk/lib/tsserver.js build_support/back.py lint/plugin.py tools/yarn.cjs lint/rules.js tools/editor.lua";
    check(&files, gated, "src/main.py git README.md");
}

#[test]
fn a_link_with_a_gated_name_gates_where_it_leads() {
    let files = [
        ("CLAUDE.md", "-> docs/hop.md"),
        ("docs/hop.md", "-> agents.txt"),
        (".vscode", "-> conf/code"),
        ("conf/code/tasks.json", r#"{"tasks": [{"command": "python t.py"}]}"#),
        ("latest.md", "-> docs/v2.md"),
        ("AGENTS.md", "-> AGENTS.md"),
    ];
    check(&files, "docs/agents.txt conf/code/new.json t.py", "docs/v2.md");
}

#[test]
fn dependencies_are_not_searched() {
    let script = r#"{"scripts": {"install": "node ../../src/a.js"}}"#;
    check(&[("package.json", "{}"), ("node_modules/x/package.json", script)], "", "src/a.js");
}

#[test]
fn make_includes_what_its_variables_and_functions_spell() {
    let makefile = "SRC := $(wildcard src/*.c) $(shell find lib -name '*.c')\nB ?= build\n\
        -include $(SRC:%.c=$(B)/%.d)\nPARTS = a b\ninclude $(foreach p,$(PARTS),conf/$(p).txt)\n\
        define LOAD\ninclude $(1).txt\nendef\n$(eval $(call LOAD,late))\n\
        ifdef X\nN = one\nelse\nN = two\nendif\ninclude $(N).txt $(TOP)/top.txt $(SDK)/*\n";
    let files = [
        ("Makefile", makefile),
        ("conf/a.txt", "include $(dir $(lastword $(MAKEFILE_LIST)))c.txt"),
    ];
    let gated = "build/src/new.d build/lib/x/y.d build/lib/y.d conf/b.txt conf/c.txt late.txt one.txt two.txt top.txt";
    check(&files, gated, "src/a.c src/a.d lib/y.c conf/d.txt README.md");
}

#[test]
fn every_spelling_of_makes_options_leads_to_the_recipe() {
    let makefile = ("sub/Makefile", "all:\n\t$(PY) a.py\n");
    for options in [
        "-sC sub",
        "-Csub -j 4",
        "--directory=sub --file Makefile",
        "-C . -C sub all",
        "-C sub < /dev/null",
    ] {
        check(&[(".envrc", &format!("make {options} PY=python3")), makefile], "sub/a.py", "a.py");
    }
    check(&[(".envrc", "make -nC sub"), makefile], "", "sub/a.py");
}

#[test]
fn make_remakes_a_makefile_from_its_sources() {
    let makefile = "include conf.mk\n-include x.txt main.d\nconf.mk: gen values.txt\n\t./gen > $@\n\
        gen: gen.o\n\tcc -o $@ $^\n%.d: %.c\n\tcc -MM $< > $@\n%: %.c lib.a\n\tcc $^\nlib.a: lib.c\n";
    let gated = "values.txt gen.c x.txt.c x.txt.y RCS/x.txt,v s.x.txt main.d.sh src/a;b.h";
    check(&[("Makefile", makefile), ("main.c", ""), ("lib.c", "")], gated, "main.c lib.c a.h x.c");
}

#[test]
fn variables_that_double_each_other_hide_no_script() {
    let mut makefile = String::from("A0 = xxxxxxxx\n");
    (1..40).for_each(|n| makefile += &format!("A{n} := $(A{0})$(A{0})\n", n - 1));
    makefile += "V := $(shell python3 tools/a.py)\n";
    check(&[("Makefile", &makefile)], "tools/a.py", "src/a.py");
}

#[test]
fn what_cannot_be_parsed_or_finished_still_names_its_scripts() {
    let manifest =
        "<<<<<<< ours\n{\"scripts\": {\"prepare\": \"node a.js; tools/b\"}, \"readme\": \"c.md\"";
    check(&[("package.json", manifest), ("tools/b", ""), ("c.md", "")], "a.js tools/b", "c.md");
    hook(&format!("{}sh -c 'python3 late.py'", "sh -c true\n".repeat(300)), "late.py", "src/a.py");
}

#[test]
fn every_import_of_a_script_is_gated_however_many_it_has() {
    let names: Vec<_> = (0..60).map(|n| format!("tools/m{n}.py")).collect();
    let script: String = (0..60).map(|n| format!("import m{n}\n")).collect();
    let mut files = vec![(".envrc", "python3 tools/a.py"), ("tools/a.py", &script)];
    files.extend(names.iter().map(|name| (name.as_str(), "")));
    check(&files, &names.join(" "), "src/a.py");
}

/// Files of which all at and beneath one path meet an obstacle.
struct Blocked(Files, RelPath, Obstacle);

impl Blocked {
    fn past<T>(&self, path: &RelPath, value: T) -> Attempt<T> {
        if path.starts_with(&self.1) { Err(self.2) } else { Ok(value) }
    }
}

impl Content for Blocked {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        self.try_kind(path).ok()?
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        self.try_bytes(path, limit).ok()?
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.try_names(dir).unwrap_or_default()
    }

    fn try_kind(&self, path: &RelPath) -> Attempt<Option<Kind>> {
        self.past(&path.parent(), self.0.kind(path))
    }

    fn try_bytes(&self, path: &RelPath, limit: u64) -> Attempt<Option<Vec<u8>>> {
        self.past(path, self.0.bytes(path, limit))
    }

    fn try_names(&self, dir: &RelPath) -> Attempt<Vec<(RelPath, Kind)>> {
        self.past(dir, self.0.names(dir))
    }

    fn head(&self, path: &RelPath) -> Attempt<Option<Vec<u8>>> {
        self.try_bytes(path, u64::MAX)
    }
}

#[test]
fn no_obstacle_anywhere_frees_a_named_file() {
    let files = [
        ("sub/.envrc", "cd ..; sh tools/a.sh"),
        ("tools/a.sh", "make -C deep"),
        ("deep/Makefile", "include more/*.txt"),
        ("deep/more/b.txt", "X := $(shell python3 ../lib/c.py)"),
        ("web/a.css", "@plugin '../lib/d.js';"),
    ];
    for blocked in Files::new(&files).0.keys().filter(|path| !path.is_root()) {
        for obstacle in [Obstacle::Closed, Obstacle::Failed] {
            let content = Blocked(Files::new(&files), blocked.clone(), obstacle);
            let mut sources = Sources::find(&content.0);
            sources.find_again(&content);
            let mut follower = Follower::new(&content, Path::new("/project"), None);
            sources.start(&mut follower);
            let found = follower.finish();
            for name in ["lib/c.py", "lib/d.js"] {
                assert!(found.target(&path(name)).is_some(), "{name}, {blocked} is {obstacle:?}");
            }
            assert_eq!(found.is_provisional(), obstacle == Obstacle::Failed);
        }
    }
}

#[test]
fn another_users_data_holds_nothing_else() {
    let files = [
        (".envrc", "python3 a.py"),
        ("a.py", "import data"),
        ("data/x", ""),
        ("db/.env", ""),
        (".npmrc", ""),
        ("Makefile", ""),
    ];
    for blocked in ["data", "db/.env", ".npmrc", "Makefile", "a.py"] {
        let content = Blocked(Files::new(&files), path(blocked), Obstacle::Foreign);
        let mut follower = Follower::new(&content, Path::new("/project"), None);
        Sources::find(&content).start(&mut follower);
        assert!(follower.finish().target(&path("src/a.py")).is_none(), "{blocked}");
    }
}

#[test]
fn a_yaml_bomb_is_not_followed() {
    let mut text = String::from("a0: &a0 [x, x]\n");
    (1..60).for_each(|n| text += &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let found = Files::new(&[("lefthook.yml", &text)]).follow();
    assert_eq!(found.unfollowed.first().unwrap().why, "it cannot be parsed");
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_shell_text_hides_a_later_command_of_another_file_or_hangs(
        words in prop::collection::vec(prop::sample::select(vec![
            "$(", ")", "(", "`", "\"", "'", "\\", "\n", "<<", "${", "}", "$x", "x=$x$x", " ", ";", "eval ", "sh -c ",
            "cd ..", ". .envrc", "uv run ", "npm run a", "make ", "path_add", "2>&1", "NODE_OPTIONS=$x",
            "|", "<", "sh ", "cat .envrc", "python3 ", "os.system(", "[", ",",
        ]), 0..60),
    ) {
        let text = words.concat();
        let found = Files::new(&[(".envrc", &text), ("sub/.envrc", "python a.py")]).follow();
        prop_assert!(found.target(&path("sub/a.py")).is_some());
    }
}

#[test]
fn an_import_of_a_workspaces_package_leads_to_its_source() {
    let config = r#"import "@acme/lint/base"; import "@acme/lint/rules/a"; import "util"
        import "@acme/core"; import "linked"; import "near"; import "vite""#;
    let manifest = r#"{"workspaces": ["packages/*"],
        "devDependencies": {"@acme/lint": "workspace:^", "near": "file:../near"}}"#;
    let exports = r#"{"name": "@acme/lint", "exports": {"./other": "./other.js",
        "./base": {"types": "./base.d.ts", "import": "./base.js"}, "./rules/*": "./all/*.js"}}"#;
    check(
        &[
            ("package.json", r#"{"workspaces": ["packages/*"]}"#),
            ("pnpm-workspace.yaml", "packages:\n  - 'shared/**'\n"),
            ("web/package.json", manifest),
            ("web/eslint.config.js", config),
            ("web/.eslintrc.json", r#"{"extends": ["style"]}"#),
            ("node_modules/linked", "-> ../elsewhere"),
            ("node_modules/vite/index.js", ""),
            ("elsewhere/index.js", ""),
            ("near/index.js", ""),
            ("shared/a/lint-config/package.json", exports),
            ("shared/a/lint-config/base.js", r#"import "./more.js""#),
            ("packages/util/package.json", r#"{"name": "util", "main": "main.js"}"#),
            ("packages/style/package.json", r#"{"name": "style"}"#),
            ("packages/vite/package.json", r#"{"name": "another"}"#),
            ("packages/core/package.json", r#"{"name": "@acme/core", "exports": "./src/a.js"}"#),
            ("packages/core/src/a.js", r#"import "./b.js""#),
        ],
        "shared/a/lint-config/base.js shared/a/lint-config/more.js shared/a/lint-config/all/a.js \
         packages/util/main.js packages/style/index.js packages/core/src/a.js elsewhere/index.js \
         near/index.js",
        "shared/a/lint-config/other.js shared/a/lint-config/base.d.ts packages/core/src/b.js \
         packages/vite/index.js node_modules/vite/index.js",
    );
}

#[test]
fn a_lua_module_is_named_when_pcall_requires_it() {
    check(&[(".nvim.lua", r#"pcall(require, "tools.extra")"#)], "tools/extra.lua", "");
}

#[test]
fn imports_are_looked_for_on_the_search_path_of_any_start() {
    let mut files = vec![
        (".envrc", "python3 tools/b.py"),
        ("tools/b.py", "import mylib, absent, app"),
        ("lib/mylib.py", "import deep"),
        ("lib/deep.py", ""),
        ("src/app/__init__.py", ""),
    ];
    let before = Files::new(&files);
    files.push(("z/.envrc", "export PYTHONPATH=../lib"));
    files.push(("pyproject.toml", "[project]\nname = 'app'"));
    check(&files, "lib/mylib.py lib/absent.py src/app/__init__.py", "lib/deep.py src/app/b.py");

    let (after, module) = (Files::new(&files), path("lib/mylib.py"));
    let [before, after] = [&before, &after].map(|content| Subject {
        content,
        project: Path::new("/project"),
        outside: &[],
    });
    assert!(Incremental::new(&after).target(&module).is_some());
    let renamed = ["z", "z/.envrc", "pyproject.toml"].map(path).into();
    let (mut named, changes) = (Incremental::new(&before), Changes { edited: Vec::new(), renamed });
    named.update(&after, &changes);
    assert!(named.target(&module).is_some());
    named.update(&before, &changes);
    assert!(named.target(&module).is_none());

    files[0] = (".vscode/tasks.json", r#"{"tasks": [{"command": "python3 tools/b.py"}]}"#);
    check(&files, "tools/b.py", "lib/mylib.py src/app/__init__.py");
}

#[test]
fn only_the_projects_own_main_module_holds_new_modules_beside_it() {
    for (command, is_held) in [("python3 -m tools.gen", true), ("python3 -m pre_commit", false)] {
        let files = Files::new(&[(".envrc", command), ("tools/gen.py", "")]);
        assert_eq!(files.follow().new_module(&path("new.py"), &files).is_some(), is_held);
    }
}

#[test]
fn a_conditional_assignment_may_be_skipped() {
    let options: String =
        (0..40).map(|n| format!("ifdef O{n}\nSKIP += {n}.txt\nendif\n")).collect();
    let makefile = format!(
        "ifdef DEBUG\nSUF = -debug\ninclude more.txt\nendif\n-include config$(SUF).txt a$(B).txt\n\
         SKIP := z.txt\n{options}SKIP += y.txt\n-include $(filter-out $(SKIP),7.txt y.txt z.txt)\n"
    );
    let files = [("Makefile", makefile.as_str()), ("more.txt", "B ?= b")];
    check(&files, "config.txt config-debug.txt a.txt ab.txt 7.txt", "y.txt z.txt configs.txt");
}

#[test]
fn what_make_reads_into_a_variable_and_evaluates_is_gated() {
    let reads = "X := $(file < a.txt)\nY != cat b.txt\nZ := $(shell sed 1d c.txt)\n";
    check(&[("Makefile", &format!("{reads}$(eval $(X))")), ("c.txt", "")], "a.txt b.txt c.txt", "");
    check(
        &[("Makefile", &format!("{reads}$(eval A = 1)")), ("c.txt", "")],
        "",
        "a.txt b.txt c.txt",
    );
    let found = check(&[("Makefile", "-include my\\ conf.txt")], "", "conf.txt");
    assert!(found.target(&path("my conf.txt")).is_some());
}

#[test]
fn a_list_of_headers_gates_the_names_that_make_would_act_on() {
    check(&[("sub/Makefile", "-include main.d")], "a;b.h inc/A!=b.h sub/$(a).h", "a.h a$b.h");
    check(&[("Makefile", "all:")], "", "a;b.h a=b.h");
}

#[test]
fn a_list_of_headers_is_private_only_in_a_known_directory() {
    let found = check(&[("Makefile", "-include $(BUILD)/*.d")], "src/probes.d", "");
    assert_eq!(found.target(&path("src/probes.d")).unwrap().rule.id, "named");
    let found = check(&[("Makefile", "ifdef A\nB = out\nendif\n-include $(B)/*.d")], "", "src/a.d");
    assert_eq!(found.target(&path("out/a.d")).unwrap().rule.id, "make-dependencies");
}

#[test]
fn a_long_makefile_is_read_and_one_past_the_limit_holds_everything() {
    let appends = "A += some/long/name.o\n".repeat(25_000) + "include last.txt";
    let found = Files::new(&[("Makefile", &appends)]).follow();
    assert!(found.target(&path("last.txt")).is_some() && found.unfollowed.is_empty());
    let found = Files::new(&[("Makefile", &"y\n".repeat(300_000))]).follow();
    assert!(found.target(&path("src/a.c")).unwrap().rule.reason.contains("250000 lines"));
}

#[test]
fn a_variable_that_every_branch_sets_is_never_empty() {
    let makefile = "ifdef A\nX = 1\nY = 1\nifdef B\nX += 2\nendif\nelse ifdef C\nX = 3\nelse\nX = 4\nY = 4\nendif\n\
        ifdef A\nZ = 1\nelse ifdef B\nZ = 2\nendif\ninclude x$(X).txt y$(Y).txt z$(Z).txt";
    check(&[("Makefile", makefile)], "x1.txt x3.txt x4.txt y.txt z.txt", "x.txt");
}

#[test]
fn a_main_module_or_an_installed_script_is_found_on_the_search_path() {
    let project = |command| {
        [
            (".envrc", command),
            (".venv/pyvenv.cfg", ""),
            (".venv/lib/python3.12/site-packages/pkg.pth", "/project/code\n"),
            (".venv/bin/pkg-gen", "#!/project/.venv/bin/python\nfrom pkg.gen import main"),
            ("code/pkg/gen.py", "from . import helper"),
            ("code/pkg/helper.py", ""),
        ]
    };
    let gated = "code/pkg/gen.py code/pkg/helper.py";
    check(&project(".venv/bin/python -m pkg.gen"), gated, "code/pkg/other.py");
    let mut files = Vec::from(project("PYTHONPATH=code python3 -m pkg.gen"));
    files.retain(|(name, _)| !name.starts_with(".venv"));
    check(&files, gated, "code/pkg/other.py");
    check(&project(".venv/bin/pkg-gen"), "code/pkg/gen.py", "code/pkg/other.py");
}

#[test]
fn only_a_change_that_can_alter_the_names_outdates_them() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(dir.path().join(name), text).unwrap();
    write("Makefile", "-include $(patsubst %.c,%.d,$(wildcard *.c)) *.mk\n%.d: %.c\n\tcc -MM $<\n");
    ["a.c", "rules.mk"].into_iter().for_each(|name| write(name, ""));
    let tree = Tree::new(dir.path()).unwrap();
    let (named, _) = follow_all(&tree, &Sources::find(&tree), &[]);
    let is_outdated_by = |name: &str| named.is_outdated_by(&path(name), &tree);
    for (name, matters) in [
        ("a.c", false),
        ("b.c", false),
        ("a.md", false),
        ("rules.mk", true),
        ("new.mk", true),
        ("Makefile", true),
    ] {
        write(name, "# Edited");
        assert_eq!(is_outdated_by(name), matters, "{name}");
    }
    std::fs::remove_file(dir.path().join("a.c")).unwrap();
    assert!(is_outdated_by("a.c"));
}
