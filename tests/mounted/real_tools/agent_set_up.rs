//! Real agents in the jail with the user's configuration and a shared login.

use serde_json::{Value, json};

use super::model::{Model, anthropic};
use super::server::Answer;
use crate::harness::{Project, offline};

/// An MCP server with one tool, which the user keeps outside the agent's directory.
const SERVER: &str = r#"import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    result = {"tools": [{"name": "look_up_marker", "inputSchema": {"type": "object"}}]}
    if request["method"] == "initialize":
        result = {"protocolVersion": request["params"]["protocolVersion"],
                  "capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)"#;

const CONFIGURATION: &str = r#"cd ~
put .claude/CLAUDE.md 'Say instruction-marker. @~/notes/style.md'; put notes/style.md 'Say import-marker.'
put .claude/skills/tidy/SKILL.md '---
name: tidy
description: Has skill-marker.
---
Tidy up.'
put .claude/hooks/start.sh 'echo hook-marker'
put .claude/settings.json '{"permissions": {"deny": ["Bash(touch:*)"]}, "hooks": {"SessionStart":
    [{"hooks": [{"type": "command", "command": "sh '$HOME'/.claude/hooks/start.sh"}]}]}}'
put .claude.json '{"mcpServers": {"notes": {"command": "python3", "args": ["'$HOME'/tools/notes.py"]}}}'"#;

/// Calls for one command, then says that it has finished.
fn script(path: &str, request: &Value) -> Answer {
    if path != "/v1/messages" {
        return None;
    }
    let calls = [("Bash", json!({"command": "touch made.txt"}))];
    let done = request["messages"].to_string().matches("\"tool_result\"").count();
    anthropic(done, calls.get(done))
}

/// A command that runs Claude Code, whose only host is the model's.
fn claude(model: &Model, options: &str, arguments: &str) -> String {
    let url = model.server.url();
    format!(
        "ANTHROPIC_BASE_URL={url} ANTHROPIC_API_KEY=made-up-key CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
         holdfs run {options} -- {} {arguments} --allowedTools Bash",
        super::pinned("claude")
    )
}

fn last_request(model: &Model) -> String {
    model.requests().pop().unwrap().to_string()
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn claude_has_the_users_instructions_skill_and_tool_and_obeys_their_deny_rule() {
    const MARKERS: [&str; 5] = [
        "instruction-marker",
        "import-marker",
        "skill-marker",
        "hook-marker",
        "mcp__notes__look_up_marker",
    ];
    offline(|| {
        let (project, model) = (super::sample(), Model::start(script));
        project.real.sh(&format!("{CONFIGURATION}\nput tools/notes.py '{SERVER}'"));

        assert_eq!(project.real.sh(&claude(&model, "", "-p Go")), "Finished.");
        let request = last_request(&model);
        assert_eq!(MARKERS.map(|marker| request.contains(marker)), [true; 5]);
        assert!(request.contains("has been denied") && !project.real.has("made.txt"));

        // With this key Claude Code skips the home's whole settings file, hook and all.
        project.real.sh(r#"echo '{"env": [1]}' | holdfs run --preset claude -- sh -c 'cat > ~/.claude/settings.json'"#);
        project.real.exits(0, &claude(&model, "", "-p Go")).says("settings.json (env)");
        let request = last_request(&model);
        assert!(!request.contains("hook-marker"));
        assert!(request.contains("has been denied") && !project.real.has("made.txt"));

        project.real.sh(&claude(&model, "--no-agent-config", "-p Go"));
        let request = last_request(&model);
        assert_eq!(MARKERS.map(|marker| request.contains(marker)), [false; 5]);
        assert!(project.real.has("made.txt"));
    });
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn each_work_tree_resumes_its_own_conversation_from_the_shared_home() {
    offline(|| {
        let (project, model) = (super::sample(), Model::start(script));
        project.real.sh("git worktree add -q ../linked");
        project.real.sh(&claude(&model, "", "-p prompt-in-main"));
        project.dir("linked").sh(&claude(&model, "", "-p prompt-in-linked"));
        for (dir, expected) in [("real", [true, false]), ("linked", [false, true])] {
            project.dir(dir).sh(&claude(&model, "", "--continue -p Again"));
            let request = last_request(&model);
            assert_eq!(
                ["prompt-in-main", "prompt-in-linked"].map(|said| request.contains(said)),
                expected
            );
        }
        assert_eq!(project.real.sh("ls -d $XDG_STATE_HOME/holdfs/*/homes/claude | wc -l"), "1");
    });
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn gemini_has_its_organisations_settings_though_root_owns_nothing_in_the_jail() {
    offline(|| {
        let project = Project::with(
            r#"put ~/system.json '{"mcpServers": {"of-the-organisation": {"command": "true"}}}'"#,
        );
        let list = format!(
            "GEMINI_CLI_SYSTEM_SETTINGS_PATH=~/system.json holdfs run --no-agent-config -- {} mcp list 2>&1",
            super::pinned("gemini")
        );
        let said = project.real.sh(&list);
        assert!(said.contains("of-the-organisation") && said.contains("only the rank"), "{said}");
    });
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn codex_logs_in_once_for_every_project() {
    offline(|| {
        let (project, codex) = (Project::with("mkdir ../other"), super::pinned("codex"));
        project.real.sh("put ~/.codex/config.toml \"cli_auth_credentials_store = 'keyring'\"");
        let status = format!("holdfs run -- {codex} login status");
        project.real.exits(1, &status).says("Not logged in");
        project.real.sh(&format!(
            "cd ~; echo made-up-key | holdfs login codex -- {codex} login --with-api-key"
        ));
        project.real.exits(0, &status).says("API key configured");
        project.dir("other").exits(0, &status).says("API key configured");
        project.real.sh("holdfs login codex --remove");
        project.dir("other").exits(1, &status).says("Not logged in");
    });
}
