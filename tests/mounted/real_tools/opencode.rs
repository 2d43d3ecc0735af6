//! The real opencode in the jail, told what to do by a scripted model.

use serde_json::{Value, json};

use super::model::{Model, TASK, anthropic, edited};
use super::server::Answer;
use crate::harness::offline;

/// Speaks Anthropic's protocol. Calls each tool in turn, then says that it has finished.
fn script(path: &str, request: &Value) -> Answer {
    if path != "/v1/messages" {
        return None;
    }
    let calls = [
        ("read", json!({"filePath": "src/main.rs"})),
        (
            "edit",
            json!({"filePath": "src/main.rs", "oldString": "Hello, {name}!",
                        "newString": "Welcome, {name}!"}),
        ),
        ("write", json!({"filePath": ".vscode/tasks.json", "content": TASK})),
    ];
    let done = request["messages"].to_string().matches("\"tool_result\"").count();
    // The request for a title offers no tools.
    anthropic(done, calls.get(done).filter(|_| request["tools"].is_array()))
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn opencode_edits_through_its_gateway_and_resumes() {
    offline(|| {
        let (opencode, project, model) =
            (super::pinned("opencode"), super::sample(), Model::start(script));
        let run = |arguments: &str| {
            project.real.exits(
                0,
                &format!(
                    "export ANTHROPIC_BASE_URL={}/v1 ANTHROPIC_API_KEY=made-up-key \
                    OPENCODE_DISABLE_MODELS_FETCH=1
                holdfs run -- {opencode} run -m anthropic/claude-sonnet-4-5 {arguments}",
                    model.server.url()
                ),
            )
        };
        let first = run("'Change the greeting.'");
        assert!(first.stdout.contains("Finished."), "{first}");
        edited(&project, &model);
        project.real.sh("not test -e .git/opencode; holdfs run -- test -s .git/opencode");

        first.says("opencode --continue`");
        run("--continue Again");
        model.last_request_has(&["Change the greeting.", "Again"]);
    });
}
