//! JSON, TOML and YAML settings, read by the table's key patterns.

use serde_json::Value;

use crate::references::command::quote;
use crate::references::follow::{At, Follower};
use crate::references::table::{Format, Source};
use crate::version::Kind;

/// A text, or the texts in a list.
pub fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        value => Vec::from_iter(value.as_str()),
    }
}

/// A command and its arguments as shell text.
pub fn command_line(command: &Value, args: &Value) -> Option<String> {
    // VS Code also takes `{"value": …, "quoting": …}` for a word.
    let word = |it: &Value| it.as_str().or(it["value"].as_str()).map(quote);
    let start = match command {
        Value::String(text) => text.clone(),
        Value::Array(words) => words.iter().filter_map(word).collect::<Vec<_>>().join(" "),
        other => word(other)?,
    };
    let args = args.as_array().into_iter().flatten().filter_map(word);
    Some([start].into_iter().chain(args).collect::<Vec<_>>().join(" "))
}

impl Follower<'_> {
    /// As leniently as the tools: what an inspector would refuse still names files.
    pub(super) fn parse(&mut self, at: &At, format: Format, text: &[u8]) -> Option<Value> {
        let text = String::from_utf8_lossy(text);
        let parsed = match format {
            Format::Toml => toml::from_str(&text).ok(),
            Format::Yaml => super::yaml::parse(&text),
            _ => jsonc_parser::parse_to_serde_value(&text, &Default::default()).ok(),
        };
        if parsed.is_none() && !text.trim().is_empty() {
            self.note(at, "it cannot be parsed".into());
            self.salvage(at, text.as_bytes());
        }
        parsed
    }

    pub(super) fn document(&mut self, at: &At, source: &Source, document: &Value) {
        let mut todo = vec![(String::new(), document)];
        while let Some((above, table)) = todo.pop() {
            todo.extend(table.as_array().into_iter().flatten().rev().map(|it| (above.clone(), it)));
            for (name, value) in table.as_object().into_iter().flatten() {
                let slash = if above.is_empty() { "" } else { "/" };
                let key = format!("{above}{slash}{}", name.replace('/', "\\"));
                self.key(
                    &at.part(key.replace('/', ".").replace('\\', "/")),
                    source,
                    &key,
                    value,
                    table,
                );
                todo.push((key, value));
            }
        }
    }

    /// Follows a setting whose value is a module or a list of them.
    fn node_modules(&mut self, at: &At, value: &Value) {
        // A plugin with options is a list of its name and those options.
        let with_options =
            value.as_array().into_iter().flatten().filter_map(|item| item[0].as_str());
        for name in texts(value).into_iter().chain(with_options) {
            if name.starts_with('.') || name.ends_with("js") {
                self.node_main(at, name.as_bytes());
            }
            if !name.starts_with(['.', '/']) {
                self.package_import(at, name);
            }
        }
    }

    fn key(&mut self, at: &At, source: &Source, key: &str, value: &Value, beside: &Value) {
        if source.commands.has(key) {
            let args =
                if beside["args"].is_null() { &beside["arguments"] } else { &beside["args"] };
            // A list is one command's words, or else several commands.
            let several = value
                .as_array()
                .filter(|_| texts(value).first().is_some_and(|it| it.contains(' ')));
            for command in several.map_or(std::slice::from_ref(value), Vec::as_slice) {
                if let Some(line) = command_line(command, args) {
                    self.command(at, line.as_bytes(), beside["cwd"].as_str());
                }
            }
        }
        for text in texts(value).into_iter().filter(|_| source.listed.has(key)) {
            if text.contains(':') {
                self.runs(at, format!("the hooks of {text}").as_bytes());
            }
        }
        if source.modules.has(key) {
            self.node_modules(at, value);
        }
        let is_tree = source.trees.has(key) || source.keys.has(key);
        let mut files = if is_tree || source.files.has(key) { texts(value) } else { Vec::new() };
        let table = value.as_object().into_iter().flatten();
        files.extend(table.clone().filter(|_| source.keys.has(key)).map(|it| it.0.as_str()));
        for text in files.into_iter().filter(|it| !it.starts_with('@') && !it.contains(':')) {
            let text = self.expand(at, text);
            match self.resolve(&at.cwd, &text) {
                Some(path) if !is_tree && self.is(&path, Kind::Dir) => self.gate_guess(at, &path),
                _ => self.setting(at, &text),
            }
        }
        for text in texts(value).into_iter().filter(|_| source.searched.has(key)) {
            self.variable(at, b"PATH", &self.expand(at, text));
        }
        for (name, value) in table.filter(|_| source.variables.has(key)) {
            self.variable(
                at,
                name.as_bytes(),
                &self.expand(at, value.as_str().unwrap_or_default()),
            );
        }
    }
}
