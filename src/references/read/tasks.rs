//! VS Code's tasks and workspaces.

use std::collections::HashSet;

use serde_json::Value;

use super::documents::{command_line, texts};
use crate::policy::Trigger;
use crate::references::command::quote;
use crate::references::follow::{At, Follower};
use crate::references::table::{self, Format};

/// The task's own value, else the file's, each with Linux's before the general one.
fn setting<'a>(task: &'a Value, file: &'a Value, pointer: &str) -> &'a Value {
    let places = [&task["linux"], task, &file["linux"], file];
    places.into_iter().find_map(|it| it.pointer(pointer)).unwrap_or(&Value::Null)
}

fn label(task: &Value) -> String {
    let named = ["label", "taskName"].iter().find_map(|key| task[key].as_str()).map(String::from);
    named.or(task["script"].as_str().map(|it| format!("npm: {it}"))).unwrap_or_default()
}

impl Follower<'_> {
    pub(super) fn tasks(&mut self, at: &At, file: &Value) {
        let tasks = file["tasks"].as_array().map_or(&[][..], Vec::as_slice);
        let is_automatic = |it: &&Value| {
            it["runOptions"]["runOn"]
                .as_str()
                .is_some_and(|it| it.eq_ignore_ascii_case("folderOpen"))
        };
        let (mut todo, mut automatic) =
            (Vec::from_iter(tasks.iter().filter(is_automatic)), HashSet::new());
        while let Some(task) = todo.pop() {
            if automatic.insert(label(task)) {
                let needed = texts(&task["dependsOn"]);
                todo.extend(tasks.iter().filter(|it| needed.contains(&label(it).as_str())));
            }
        }
        for task in tasks {
            let name = label(task);
            let trigger = if automatic.contains(&name) { Trigger::Open } else { Trigger::Explicit };
            let (at, get) =
                (at.part(format_args!("task `{name}`")).on(trigger), |it| setting(task, file, it));
            let (line, cwd) = match task["script"].as_str().filter(|_| task["type"] == "npm") {
                Some(script) => (Some(format!("npm run {}", quote(script))), task["path"].as_str()),
                None => (command_line(get("/command"), get("/args")), get("/options/cwd").as_str()),
            };
            line.iter().for_each(|line| self.command(&at, line.as_bytes(), cwd));
            texts(get("/options/shell/executable"))
                .iter()
                .for_each(|it| self.setting(&at, &self.expand(&at, it)));
            for (name, value) in get("/options/env").as_object().into_iter().flatten() {
                self.variable(
                    &at,
                    name.as_bytes(),
                    &self.expand(&at, value.as_str().unwrap_or_default()),
                );
            }
        }
    }

    /// Its settings apply from its first folder.
    pub(super) fn workspace(&mut self, at: &At, text: &[u8]) {
        let Some(file) = self.parse(at, Format::Json, text) else { return };
        let folder =
            file["folders"][0]["path"].as_str().and_then(|it| self.resolve(&at.cwd, it.as_bytes()));
        let at = at.in_dir(folder.unwrap_or(at.cwd.clone()));
        self.tasks(&at, &file["tasks"]);
        self.document(&at, table::named(".vscode/settings.json"), &file["settings"]);
        self.document(&at, table::named(".vscode/launch.json"), &file["launch"]);
    }
}
