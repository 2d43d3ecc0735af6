//! The user's configuration of an agent, and their organisation's policy, in the jail.
//!
//! Every made-up token has `madeup` in it.

use crate::harness::{Jail, Project, in_namespace};

const CLAUDE: &str = "--preset claude";

const CONFIGURATION: &str = r#"cd ~
put .claude/CLAUDE.md 'Be brief. @~/notes/style.md @~/notes/diary.txt'
put notes/style.md 'Use tabs.'; put notes/diary.txt madeup; put notes/private.md madeup
put .claude/.credentials.json '{"token": "madeup"}'
put .claude/history.jsonl madeup; put .claude/projects/other/session.jsonl madeup
for dir in skills/tidy commands agents rules hooks output-styles plugins/cache/shop/tool; do
    put .claude/$dir/note.md "In $dir."; put .claude/$dir/.env KEY=madeup
done
put .claude/skills/tidy/.git/config 'url = https://madeup@example.test'
put .claude/skills/tidy/run.sh 'SERVICE_TOKEN=madeup-token-1234'
put .claude/plugins/cache/shop/tool/.mcp.json '{"a": {"env": {"A_KEY": "madeup"}}}'
put .claude/hooks/prompts.jsonl madeup; put .claude/hooks/logs/a.json madeup; put .claude/scripts/a.log madeup
put .claude/status.sh 'echo status'; chmod +x .claude/status.sh
put .claude/settings.json '{ // "old": "madeup"
  "permissions": {"deny": ["Bash(rm:*)", "Read(~/notes/private.md)"]}, "model": "opus",
  "statusLine": {"command": "'$HOME'/.claude/status.sh"},
  "env": {"SERVICE_TOKEN": "madeup", "MAX_THINKING_TOKENS": "9000"}}'
put .claude.json '{"oauthAccount": {"emailAddress": "madeup"}, "primaryApiKey": "madeup",
  "mcpServers": {"docs": {"url": "https://example.test/?token=madeup", "headers": {"X-A": "madeup"}}},
  "projects": {"/other/madeup": {}, "'$REAL'": {"history": ["madeup"], "mcpServers": {"local": {}}}}}'
"#;

fn configured() -> Project {
    let project = Project::with("put a.txt a");
    project.real.sh(CONFIGURATION);
    project
}

/// What `run` and the script print. The script has the host's home as `$HOST`.
#[track_caller]
fn run(project: &Project, options: &str, script: &str) -> String {
    project.real.sh(&format!(
        "HOST=$HOME holdfs run --env HOST {options} -- bash -es 2>&1 <<'END'\n{script}\nEND"
    ))
}

#[track_caller]
fn has_all(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in: {text}"));
}

/// Prints every file that the jail has of either home, and then tries to spoil the host's.
const READ_AND_SPOIL: &str = r#"find ~ "$HOST" -type f -exec cat {} +
find "$HOST" -type f | while read -r file; do
    if { echo spoilt >> "$file"; } 2> /dev/null; then echo "wrote to $file"; exit 1; fi
done
find ~ -type f | while read -r file; do echo spoilt >> "$file"; done"#;

const DIGEST: &str = "find ~ -type f -exec cat {} + | sort | cksum";

#[test]
fn claudes_configuration_comes_in_without_logins_history_or_tokens() {
    let project = configured();
    let before = project.real.sh(DIGEST);
    let script = format!("$HOST/.claude/status.sh; ~/.claude/status.sh; {READ_AND_SPOIL}");
    let said = run(&project, CLAUDE, &script);
    has_all(
        &said,
        &["status\nstatus\n", "Be brief.", "Use tabs.", "Bash(rm:*)", "9000", "\"local\""],
    );
    has_all(&said, &["In skills/tidy.", "In commands.", "In agents.", "In hooks.", "In plugins"]);
    has_all(&said, &["config ", "env.SERVICE_TOKEN in ~/.claude/settings.json", "--env NAME"]);
    assert!(!said.contains("madeup"), "{said}");
    assert_eq!(project.real.sh(DIGEST), before);
    let recorded = project.whole("", "boundary")[0]["detail"].to_string();
    has_all(&recorded, &["CLAUDE.md", "~/.claude/skills/tidy/.env", "mcpServers.docs.url"]);
    project.real.sh("not grep -r madeup $XDG_STATE_HOME");
    let export = "holdfs export ../run.tar >&2; tar xOf ../run.tar --wildcards '*report.html'";
    has_all(&project.real.sh(export), &["<div><code>config: ", "<div><code>without: "]);
}

#[test]
fn other_agents_configuration_comes_in_from_where_variables_put_it() {
    let project = Project::with(
        r#"cd ~
        put moved/AGENTS.md 'Be brief.'; put moved/auth.json madeup; put moved/sessions/a madeup
        put moved/rules/default.rules forbidden; put .agents/skills/a/api_key.txt madeup
        printf '\357\273\277model = "m1"\r\n[mcp_servers.a]\r\nargs = ["--token", "madeup"]\r\n' > moved/config.toml
        put .gemini/GEMINI.md 'Be brief.'; put .gemini/oauth_creds.json madeup; put .gemini/.env madeup
        put .gemini/settings.json '{"model": "m1", "mcpServers": {"a": {"env": {"PASSWORD": "madeup"}}}}'
        put xdg/opencode/AGENTS.md 'Be brief.'; put .local/share/opencode/auth.json madeup
        put xdg/opencode/opencode.jsonc '{"model": "m1", "provider": {"a": {"apiKey": "madeup"}},}'
        printf 'model: m1\nopenai-api-key: madeup\nread: [brief.md]' > .aider.conf.yml; put brief.md 'Be brief.'"#,
    );
    let before = project.real.sh(DIGEST);
    for (preset, file) in [
        ("codex", ".codex/config.toml"),
        ("gemini", ".gemini/settings.json"),
        ("opencode", ".config/opencode/opencode.jsonc"),
        ("aider", ".aider.conf.yml"),
    ] {
        let said = project.real.sh(&format!(
            "CODEX_HOME=~/moved XDG_CONFIG_HOME=~/xdg HOST=$HOME holdfs run --env HOST \
             --preset {preset} -- bash -es 2>&1 <<'END'\ngrep m1 ~/{file}; {READ_AND_SPOIL}\nEND"
        ));
        assert!(said.contains("Be brief.") && !said.contains("madeup"), "{said}");
    }
    assert_eq!(project.real.sh(DIGEST), before);
}

#[test]
fn the_hosts_edits_arrive_the_agents_stay_and_a_deny_rule_comes_back() {
    let project = configured();
    run(
        &project,
        CLAUDE,
        r#"cd ~/.claude; echo '{"disableAllHooks": true, "model": "other"}' > settings.json
        echo Remembered. >> CLAUDE.md; echo weakened > hooks/note.md; echo mine > commands/mine.md"#,
    );
    project.real.sh("cd ~/.claude; rm -r skills/tidy; put agents/note.md Edited.");
    let script = "cd ~/.claude; test ! -e skills/tidy; test ! -e $HOST/.claude/skills/tidy
        cat settings.json CLAUDE.md hooks/note.md agents/note.md commands/mine.md";
    let said = run(&project, CLAUDE, script);
    has_all(&said, &["Bash(rm:*)", "opus", "Remembered.", "In hooks.", "Edited.", "mine"]);
    has_all(&said, &["settings.json (disableAllHooks)", "reset", "~/.claude/hooks/note.md"]);

    project.real.sh(r#"put ~/.claude/settings.json '{"permissions": {"deny": ["Bash(dd:*)"]}}'"#);
    let script =
        "grep -r dd: /etc/claude-code; cat ~/.claude/settings.json ~/.claude/hooks/*.replaced-*";
    let said = run(&project, CLAUDE, script);
    has_all(&said, &["Bash(dd:*)", "weakened"]);
    assert!(!said.contains("Bash(rm:*)") && !said.contains("opus"), "{said}");
}

#[test]
fn a_home_from_before_keeps_its_own_and_no_agent_config_takes_the_users_out() {
    let project = configured();
    run(&project, "", "true");
    let home = project.status().state_dir.join("homes/claude");
    project.real.sh(&format!(
        r#"mkdir -p {0}; cd {0}; put .claude/.credentials.json login
        put .claude/settings.json '{{"permissions": {{"deny": ["Own"]}}}}'; put .claude.json '{{"userID": "u1"}}'"#,
        home.display()
    ));
    let all = r#"find ~ "$HOST" /etc/claude-code -type f -exec cat {} + 2> /dev/null || true"#;
    has_all(&run(&project, CLAUDE, all), &["login", "\"Own\"", "u1", "Bash(rm:*)", "Be brief."]);

    let jail = Jail::start(&project, CLAUDE);
    project
        .real
        .exits(1, "holdfs run --preset claude --no-agent-config -- true")
        .says("another run");
    jail.end();
    let said = run(&project, "--preset claude --no-agent-config", all);
    has_all(&said, &["login", "\"Own\"", "u1"]);
    for users in ["Bash(rm:*)", "Be brief.", "In ", "docs", "Use tabs."] {
        assert!(!said.contains(users), "{said}");
    }
}

#[test]
fn settings_that_a_home_had_before_are_kept_when_the_users_replace_them() {
    let project = Project::with("put a.txt a");
    run(
        &project,
        CLAUDE,
        r#"mkdir -p ~/.claude; echo '{"model": "earlier"}' > ~/.claude/settings.json"#,
    );
    project.real.sh(CONFIGURATION);
    let said = run(&project, CLAUDE, "cd ~/.claude; cat settings.json settings.json.replaced-*");
    has_all(&said, &["reset", "opus", "earlier"]);
}

#[test]
fn a_rule_for_the_home_holds_at_the_hosts_path_too() {
    let script = r#"grep -rF "Read(/$HOST/notes/private.md)" /etc/claude-code"#;
    has_all(&run(&configured(), CLAUDE, script), &["holdfs-users-rules.json"]);
}

#[test]
fn a_hook_has_the_scripts_that_it_loads_or_the_run_says_which_it_lacks() {
    let project = Project::with(
        r#"cd ~; put .claude/hooks/guard.sh '. ~/lib/a.sh; test -e ~/lib/private.sh || true
        test ! -e ~/lib/secrets.sh || source "$HOME/lib/secrets.sh"'
        put lib/a.sh '. "$HOME"/lib/b.sh'
        put lib/b.sh 'echo guarded'; put lib/private.sh madeup; put lib/secrets.sh madeup"#,
    );
    let said = run(
        &project,
        CLAUDE,
        &format!("bash ~/.claude/hooks/guard.sh | tr a-z A-Z; {READ_AND_SPOIL}"),
    );
    has_all(&said, &["GUARDED", "~/lib/secrets.sh is left out"]);
    assert!(!said.contains("madeup"), "{said}");
}

#[test]
fn what_is_left_out_is_named_when_it_changes_and_else_counted() {
    let project = Project::with("put ~/.gemini/GEMINI.md Brief.; put ~/.gemini/.env KEY=madeup");
    has_all(&run(&project, "--preset gemini", "true"), &["~/.gemini/.env", "--env NAME"]);
    let said = run(&project, "--preset gemini", "true");
    assert!(said.contains("as last time; 1 left out") && !said.contains("--env"), "{said}");
    has_all(&project.real.sh("holdfs log"), &["~/.gemini/.env"]);
    project.real.sh("put ~/.gemini/skills/a/.env KEY=madeup");
    has_all(&run(&project, "--preset gemini", "true"), &["skills/a/.env"]);
}

#[test]
fn what_the_agent_leaves_in_its_home_cannot_redirect_or_stall_the_next_run() {
    let project = configured();
    project
        .scratch
        .sh("put outside/note.md outside; put outside/secret.json '{\"a\": \"madeup\"}'");
    let outside = project.scratch.path("outside").display().to_string();
    let script = format!(
        "cd ~/.claude; rm -r agents commands settings.json CLAUDE.md ../.claude.json rules/note.md
        ln -s {outside} agents; ln -s {outside} commands; ln -s {outside}/secret.json ../.claude.json
        mkfifo settings.json; mkdir -p CLAUDE.md/deep; ln -s {outside}/note.md rules/note.md"
    );
    run(&project, CLAUDE, &script);
    project.real.sh("rm -r ~/.claude/commands");
    let script =
        "cd ~/.claude; cat agents/note.md rules/note.md settings.json CLAUDE.md ../.claude.json";
    let said = run(&project, CLAUDE, script);
    has_all(&said, &["In agents.", "In rules.", "Bash(rm:*)", "Be brief."]);
    assert!(!said.contains("madeup"), "{said}");
    assert_eq!(
        project.scratch.sh("ls outside; cat outside/note.md"),
        "note.md\nsecret.json\noutside"
    );
}

#[test]
fn a_dotfile_managers_symlinks_are_followed_but_not_to_the_project_or_a_login() {
    let project = configured();
    project.real.sh(
        "put inside/a.md madeup; cd ~; mkdir dotfiles; mv .claude dotfiles/claude; ln -s dotfiles/claude .claude
        put dotfiles/linked/SKILL.md Linked.; put elsewhere.yml madeup; cd .claude/skills
        ln -s ~/dotfiles/linked linked; ln -s . loop; ln -s $REAL/inside project; ln -s ~ home
        ln -s ../history.jsonl history; ln -s ~/.claude.json account; ln -s ~/elsewhere.yml tidy/a.yml
        mkfifo pipe",
    );
    let said = run(&project, CLAUDE, &format!("$HOST/.claude/status.sh; {READ_AND_SPOIL}"));
    has_all(&said, &["Linked.", "~/.claude/skills/project is left out: it leads into a project"]);
    assert!(!said.contains("madeup"), "{said}");
}

#[test]
fn a_broken_file_is_left_out_and_stops_the_run_if_it_may_have_a_deny_rule() {
    let project = configured();
    project.real.sh(r#"put ~/.claude/settings.json '{"model": "madeup" "a"}'; truncate -s 33M ~/.claude/rules/big.md"#);
    let said = run(&project, CLAUDE, "test ! -e ~/.claude/settings.json");
    has_all(
        &said,
        &["settings.json is left out: it is not valid JSON at line 1", "larger than 32 MiB"],
    );
    project.real.sh(r#"put ~/.claude/settings.json '{"permissions": {"deny": ["Bash"]'"#);
    let refused = project.real.exits(1, "holdfs run --preset claude -- touch ran");
    refused.says("not valid JSON").says("--no-agent-config");
    assert!(!project.real.has("ran"));
    run(&project, "--preset claude --no-agent-config", "true");
}

#[test]
fn the_organisations_policy_comes_in_even_without_the_users_configuration() {
    in_namespace(|| {
        let project = Project::in_memory("put a.txt a");
        project.scratch.sh(
            r#"mkdir upper work; mount -t overlay -o lowerdir=/etc,upperdir=$PWD/upper,workdir=$PWD/work none /etc
            for dir in claude-code gemini-cli opencode; do
                put /etc/$dir/managed.json '{"deny": ["Forbidden"], "env": {"A_TOKEN": "madeup"}}'
            done
            put /etc/codex/client.key madeup
            printf 'deny = "Forbidden"\napi_key = "madeup"' > /etc/codex/requirements.toml"#,
        );
        for (preset, dir) in [
            ("claude", "claude-code"),
            ("codex", "codex"),
            ("gemini", "gemini-cli"),
            ("opencode", "opencode"),
        ] {
            let script = format!("cat /etc/{dir}/*; if touch /etc/{dir}/*; then exit 1; fi");
            let said = run(&project, &format!("--preset {preset} --no-agent-config"), &script);
            has_all(&said, &["Forbidden", &format!("policy   /etc/{dir}")]);
            assert!(!said.contains("madeup"), "{said}");
        }
        project.real.sh(
            r#"cd /etc/gemini-cli; put policies/a.toml 'decision = "deny"'; put settings.json '{"a": "policy"}'
            put system-defaults.json '{"a": "default", "b": "default", "c": "default"}'
            put ~/.gemini/settings.json '{"a": "user", "b": "user"}'"#,
        );
        let said = run(&project, "--preset gemini", "cd ~/.gemini; cat settings.json policies/*");
        has_all(&said, &[r#""a": "policy""#, r#""b": "user""#, r#""c": "default""#, r#"= "deny""#]);
        project.real.sh("put /etc/codex/requirements.toml '= broken'");
        project.real.exits(1, "holdfs run --preset codex -- true").says("organisation's policy");
    });
}

#[test]
fn a_preset_of_the_users_own_brings_its_configuration_and_login() {
    let project = Project::with(
        r#"put ~/.mine/brief.md 'Be brief.'; put ~/.mine/auth.json madeup
        put $XDG_CONFIG_HOME/holdfs/settings.ron '(version: 1, presets: [(name: "mine", commands: ["mine"], config: (
            directories: [(path: ".mine", files: ["*.md"])],
            login: (command: ["sh", "-c", "cd; echo {\\\"shared\\\":1} > auth.json"], file: "auth.json"),
        ))])'
        holdfs login mine"#,
    );
    let said = run(&project, "--preset mine", READ_AND_SPOIL);
    has_all(&said, &["Be brief.", r#"{"shared":1}"#]);
    assert!(!said.contains("madeup"), "{said}");
}

#[test]
fn work_trees_share_a_home_whichever_runs_first() {
    for order in [["real", "one", "two"], ["one", "real", "two"]] {
        let project = Project::in_git("put a.txt a");
        project.real.sh("git worktree add -q ../one; git worktree add -q ../two");
        let visit = |dir| {
            project.dir(dir).sh("holdfs run -- sh -ec 'echo x >> ~/visits; wc -l < ~/visits'")
        };
        assert_eq!(order.map(visit), ["1", "2", "3"]);
    }
}

#[test]
fn a_forged_pointer_does_not_get_another_repositorys_home() {
    let project = Project::in_git("put a.txt a");
    project.real.sh("git worktree add -q ../one; holdfs run -- sh -c 'touch ~/mark'");
    project.scratch.sh(
        r#"put to-main/.git "gitdir: $REAL/.git"; put to-one/.git "gitdir: $REAL/.git/worktrees/one"
        mkdir by-link; ln -s $REAL/.git by-link/.git
        put by-common/.git "gitdir: $SCRATCH/forged"; cp -r $REAL/.git/worktrees/one forged
        put forged/commondir $REAL/.git; put forged/gitdir $SCRATCH/by-common/.git"#,
    );
    let look = |dir| project.dir(dir).sh("holdfs run -- sh -c 'ls ~'");
    assert_eq!(
        ["one", "to-main", "to-one", "by-link", "by-common"].map(look),
        ["mark", "", "", "", ""]
    );
}
