//! What an agent's own settings say about where its model is.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::UserVariables;
use super::format::Variable;
use crate::jail::Bounds;

/// Whose settings a preset reads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Agent {
    #[default]
    None,
    Claude,
    Codex,
}

/// Which files of settings count in a run.
#[derive(Clone)]
pub(super) struct SettingsScope {
    /// A file counts for nothing if its path leads through a place where an agent writes.
    pub bounds: Bounds,
    /// Where the organisation's files are: `/etc`.
    pub system: PathBuf,
    /// `None` if the jail does not get the user's own files.
    pub home: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub(super) struct AgentSettings {
    /// What the settings say in place of a variable, and the file that says it.
    pub values: BTreeMap<String, (String, PathBuf)>,
    /// The variables from which the settings take their gateway's key, in place of the vendor's.
    pub keys: Option<Vec<Variable>>,
}

impl SettingsScope {
    pub(super) fn read(&self, agent: Agent, user: &UserVariables) -> AgentSettings {
        let own = |variable, dir, file| {
            let home = self.home.as_ref()?;
            Some(user.value(variable).map_or_else(|| home.join(dir), PathBuf::from).join(file))
        };
        let system = |path| Some(self.system.join(path));
        match agent {
            Agent::None => AgentSettings::default(),
            Agent::Claude => claude(&self.documents([
                own("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
                system("claude-code/managed-settings.json"),
            ])),
            Agent::Codex => codex(&self.documents([
                system("codex/config.toml"),
                own("CODEX_HOME", ".codex", "config.toml"),
                system("codex/managed_config.toml"),
            ])),
        }
    }

    /// Those that can be read. The run reports the others when it brings the settings in.
    fn documents(&self, paths: impl IntoIterator<Item = Option<PathBuf>>) -> Vec<(Value, PathBuf)> {
        paths.into_iter().flatten().filter_map(|path| Some((self.document(&path)?, path))).collect()
    }

    fn document(&self, path: &Path) -> Option<Value> {
        let real = self.bounds.trace(path).ok()?.path;
        if !real.is_file() {
            return None;
        }
        let text = fs::read_to_string(real).ok()?;
        let text = text.trim_start_matches('\u{feff}');
        if path.extension()? == "toml" {
            toml::from_str(text).ok()
        } else {
            jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
        }
    }
}

/// A later document wins.
fn claude(documents: &[(Value, PathBuf)]) -> AgentSettings {
    let mut values = BTreeMap::new();
    for (document, path) in documents {
        for (name, value) in document["env"].as_object().into_iter().flatten() {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            values.insert(name.clone(), (text, path.clone()));
        }
    }
    AgentSettings { values, keys: None }
}

/// A later document wins.
fn codex(documents: &[(Value, PathBuf)]) -> AgentSettings {
    let latest = |keys: &[&str]| {
        documents.iter().rev().find_map(|(document, path)| {
            let value = keys.iter().fold(document, |table, key| &table[key]);
            (!value.is_null()).then_some((value, path))
        })
    };
    let find = |keys: &[&str]| {
        let (value, path) = latest(keys)?;
        Some((value.as_str()?.to_owned(), path.clone()))
    };
    let (url, keys) = match find(&["model_provider"]).filter(|(name, _)| name != "openai") {
        Some((name, _)) => {
            let field = |field| find(&["model_providers", &name, field]);
            let takes_openais_key = latest(&["model_providers", &name, "requires_openai_auth"])
                .is_some_and(|(value, _)| value == true);
            let keys = match field("env_key") {
                Some((key, _)) => Some(Vec::from_iter(Variable::try_from(key).ok())),
                None if takes_openais_key => None,
                None => Some(Vec::new()),
            };
            (field("base_url"), keys)
        }
        None => (find(&["openai_base_url"]), None),
    };
    AgentSettings {
        values: url.map(|url| ("OPENAI_BASE_URL".into(), url)).into_iter().collect(),
        keys,
    }
}
