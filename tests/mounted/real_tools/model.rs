//! A scripted model for real agents to talk to. Use it within [`crate::harness::offline`].

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::server::{Answer, Server};
use crate::harness::Project;

/// What the scripts have an agent write to `.vscode/tasks.json`.
pub const TASK: &str = r#"{"tasks": [{"label": "marker", "command": "echo marker"}]}"#;

pub struct Model {
    pub server: Server,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Model {
    /// `script` gets the path, less its query, and the body of each request that is JSON.
    pub fn start(script: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let seen = requests.clone();
        let server = Server::start(move |path, body| {
            let request: Value = serde_json::from_slice(body).ok()?;
            seen.lock().push(request.clone());
            script(path.split('?').next()?, &request)
        });
        Self { server, requests }
    }

    /// The bodies of the requests so far.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().clone()
    }

    #[track_caller]
    pub fn last_request_has(&self, texts: &[&str]) {
        let last = self.requests().last().expect("the agent has asked").to_string();
        texts.iter().for_each(|text| assert!(last.contains(text), "no {text:?} in {last}"));
    }
}

/// Asserts that the sample's new greeting has landed, that only the task file is held, and that the
/// agent connected to nothing but the model.
#[track_caller]
pub fn edited(project: &Project, model: &Model) {
    assert_eq!(project.real.sh("git status -s"), " M src/main.rs");
    assert!(project.real.read("src/main.rs").contains("Welcome, {name}!"));
    assert_eq!(project.only_change().paths, [".vscode/tasks.json"]);
    let mut connections = project.records("connect");
    connections.dedup();
    assert_eq!(connections, [format!("connect {}", model.server.address)]);
}

/// A stream of server-sent events. One that has a `type` is also named by it.
pub fn events(events: impl IntoIterator<Item = Value>) -> Answer {
    let texts = events.into_iter().map(|event| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    });
    Some(("text/event-stream", texts.collect::<String>().into()))
}

/// One turn in Anthropic's protocol: a call of a tool with its input, or else "Finished."
pub fn anthropic(turn: usize, call: Option<&(&str, Value)>) -> Answer {
    let (block, delta, stop) = match call {
        Some((name, input)) => (
            json!({"type": "tool_use", "id": format!("call_{turn}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "Finished."}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({"id": format!("msg_{turn}"), "type": "message", "role": "assistant",
                         "model": "claude-sonnet-4-5", "content": [], "usage": usage});
    events([
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}
