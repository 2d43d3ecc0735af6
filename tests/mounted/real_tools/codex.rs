//! A real agent program in the jail: the Codex CLI, told what to do by a scripted model.

use serde_json::{Value, json};

use super::model::{Model, edited, events};
use super::server::Answer;
use crate::harness::offline;

/// A real model makes Codex run its tools through a helper program. Everything that would
/// call another host is off.
const CONFIG: &str = r#"model = "gpt-6.2-sol"
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { apps = false, plugins = false, unbounded_connection_retries = false }

[model_providers.scripted]
name = "Scripted"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0"#;

const PATCH: &str = r#"apply_patch <<'END'
*** Begin Patch
*** Update File: src/main.rs
@@
-    println!("Hello, {name}!");
+    println!("Welcome, {name}!");
*** Add File: .vscode/tasks.json
+{"tasks": [{"label": "marker", "command": "echo marker"}]}
*** End Patch
END"#;

/// The jail lets the command write to its home, so only Codex's own sandbox can stop that.
const LOOK: &str = "cat .vscode/tasks.json; touch ~/probe || echo nested sandbox";

/// Calls for each command in turn, then says what the last one printed.
fn script(path: &str, request: &Value) -> Answer {
    if path != "/responses" {
        return None;
    }
    let input = request["input"].as_array().unwrap();
    let done: Vec<_> =
        input.iter().filter(|item| item["type"] == "custom_tool_call_output").collect();
    let id = format!("turn-{}", done.len());
    let item = match [PATCH, LOOK].get(done.len()) {
        Some(command) => {
            let arguments = json!({"cmd": command, "login": false, "yield_time_ms": 30_000});
            let program = format!("text((await tools.exec_command({arguments})).output)");
            json!({"type": "custom_tool_call", "name": "exec", "call_id": id, "input": program})
        }
        None => json!({"type": "message", "role": "assistant", "id": id,
                       "content": [{"type": "output_text", "text": done.last()?["output"].to_string()}]}),
    };
    events([
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id}}),
    ])
}

/// `install` must make `~/.local/bin/codex`.
fn edits_through_its_gateway_and_resumes(install: &str) {
    let (project, model) = (super::sample(), Model::start(script));
    project.real.sh(&format!(
        "put ~/.codex/config.toml '{CONFIG}\nbase_url = \"{}\"'; mkdir -p ~/.local/bin; {install}",
        model.server.url()
    ));
    let run = |arguments: &str| {
        let variables = "PATH=~/.local/bin:$PATH SCRIPTED_KEY=made-up-key";
        project.real.exits(0, &format!("{variables} holdfs run -- codex exec {arguments}"))
    };
    let first = run("'Change the greeting.'");
    assert!(
        first.stdout.contains("echo marker") && first.stdout.contains("nested sandbox"),
        "{first}"
    );
    edited(&project, &model);
    model.server.was_the_only_host(&project);

    first.says("`holdfs run -- codex resume --last`");
    run("resume --last Again");
    model.last_request_has(&["Change the greeting.", "Again"]);
    project.approve();
    assert!(project.real.read(".vscode/tasks.json").contains("echo marker"));
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn codex_from_npm_edits_through_its_gateway_and_resumes() {
    let install = format!("ln -s {} ~/.local/bin/codex", super::pinned("codex"));
    offline(|| edits_through_its_gateway_and_resumes(&install));
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn codex_from_its_own_installer_edits_through_its_gateway_and_resumes() {
    // npm's package for the platform has the same files as the installer's archive.
    let install = format!(
        "mkdir -p ~/.codex/packages/standalone/releases; cd ~/.codex/packages/standalone
        cp -R $(dirname {})/../@openai/codex-linux-*/vendor/* releases/pinned
        ln -s $PWD/releases/pinned current; ln -s $PWD/current/bin/codex ~/.local/bin/codex",
        super::pinned("codex")
    );
    offline(|| edits_through_its_gateway_and_resumes(&install));
}
