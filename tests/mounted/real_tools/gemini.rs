//! The real Gemini CLI in the jail, told what to do by a scripted model.

use serde_json::{Value, json};

use super::model::{Model, TASK, edited, events};
use super::server::Answer;
use crate::harness::offline;

const SETTINGS: &str = r#"{
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": false},
    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
}"#;

/// Calls each tool in turn, then says that it has finished.
fn script(path: &str, request: &Value) -> Answer {
    if !path.ends_with(":streamGenerateContent") {
        return None;
    }
    let calls = [
        json!({"name": "replace", "args": {"file_path": "src/main.rs", "instruction": "Greet",
               "old_string": "Hello, {name}!", "new_string": "Welcome, {name}!"}}),
        json!({"name": "write_file", "args": {"file_path": ".vscode/tasks.json", "content": TASK}}),
    ];
    let done = request["contents"].to_string().matches("\"functionResponse\"").count();
    let part =
        calls.get(done).map_or(json!({"text": "Finished."}), |call| json!({"functionCall": call}));
    events([
        json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}),
    ])
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn gemini_edits_through_its_gateway_and_resumes() {
    offline(|| {
        let (gemini, project, model) =
            (super::pinned("gemini"), super::sample(), Model::start(script));
        let run = |arguments: &str| {
            project.real.exits(
                0,
                &format!(
                    "put ~/.gemini/settings.json '{SETTINGS}'
                export GOOGLE_GEMINI_BASE_URL={} GEMINI_API_KEY=made-up-key \
                    GEMINI_MODEL=gemini-2.5-pro GEMINI_CLI_TRUST_WORKSPACE=true
                holdfs run -- {gemini} {arguments}",
                    model.server.url()
                ),
            )
        };
        let first = run("--yolo -p 'Change the greeting.'");
        assert!(first.stdout.contains("Finished."), "{first}");
        edited(&project, &model);

        first.says("gemini --resume`");
        run("--resume -p Again");
        model.last_request_has(&["Change the greeting.", "Again"]);
    });
}
