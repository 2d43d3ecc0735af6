//! A real agent program in the jail: the Codex CLI, told what to do by a scripted model.

use serde_json::{Value, json};

use super::model::{Model, events};
use super::server::Answer;
use crate::harness::{Place, offline};

/// Everything that would call another host is off.
const CONFIG: &str = r#"model = "scripted"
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
fn model(path: &str, request: &Value) -> Answer {
    if path != "/responses" {
        return None;
    }
    let input = request["input"].as_array().unwrap();
    let done: Vec<_> = input.iter().filter(|it| it["type"] == "function_call_output").collect();
    let id = format!("turn-{}", done.len());
    let item = match [PATCH, LOOK].get(done.len()) {
        Some(command) => {
            let arguments = json!({"cmd": command, "login": false, "yield_time_ms": 30_000});
            json!({"type": "function_call", "name": "exec_command", "call_id": id,
                   "arguments": arguments.to_string()})
        }
        None => json!({"type": "message", "role": "assistant", "id": id,
                       "content": [{"type": "output_text", "text": done.last()?["output"]}]}),
    };
    events([
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id}}),
    ])
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn codex_lands_a_source_edit_and_its_task_file_is_held() {
    offline(edits);
}

fn edits() {
    let codex = super::pinned("codex");
    let project = super::sample();
    let model = Model::start(model);
    let server = &model.server;
    // The command is `sh`, so no preset grants the hosts of the real models.
    let agent = server.workplace(&project, Place::Jail);
    let answer = agent.sh(&format!(
        "mkdir ~/.codex; echo '{CONFIG}\nbase_url = \"{}\"' > ~/.codex/config.toml
        {codex} exec 'Change the greeting, and add a task.'",
        server.url()
    ));
    assert!(answer.contains("echo marker") && answer.contains("nested sandbox"), "{answer}");

    assert_eq!(project.real.sh("git status -s"), " M src/main.rs");
    assert!(project.real.read("src/main.rs").contains("Welcome, {name}!"));
    assert_eq!(project.only_change().paths, [".vscode/tasks.json"]);
    assert_eq!(model.requests().len(), 3);
    server.was_the_only_host(&project);
    project.approve();
    assert!(project.real.read(".vscode/tasks.json").contains("echo marker"));
}
