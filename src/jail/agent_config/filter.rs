//! What is left of a file once tokens and other projects' data are out.

use std::path::Path;

use super::description::Settings;
use super::document::{Syntax, Table, Value};
use super::gather::{Found, Role};
use super::{ProjectPaths, repeat, tokens};

/// The endings of the names of settings files within skills, plugins and extensions.
const NESTED_SETTINGS: [&str; 7] =
    ["config", "extension", "hooks", "mcp", "plugin", "settings", "settings.local"];
/// A settings file with none of these in it restricts nothing.
const RESTRICTING: &str = "allow approval block core deny disable exclude forbid hook permission \
    policy sandbox";

/// Why a whole file stays outside.
pub enum Refusal {
    Secret,
    /// It cannot be read or parsed.
    Faulty(String),
    /// The same, but nothing in it looks like a restriction.
    FaultyAndHarmless(String),
}

/// Something without its tokens, and where each of them was.
pub struct Filtered<T> {
    pub kept: T,
    pub tokens: Vec<String>,
}

pub fn file(found: &Found) -> Result<Filtered<Vec<u8>>, Refusal> {
    // A hook may well be called `block-secrets`.
    let is_hook = found.role.restricts() && found.read().is_ok_and(|text| text.starts_with(b"#!"));
    if !is_hook
        && (tokens::is_secret_file(&found.known_as) || tokens::is_secret_file(&found.source))
    {
        return Err(Refusal::Secret);
    }
    let content = found.read().map_err(Refusal::Faulty)?;
    let stem = found.known_as.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_named = |ending: &&str| {
        stem.strip_suffix(ending).is_some_and(|rest| !rest.ends_with(char::is_alphabetic))
    };
    let is_settings = matches!(found.role, Role::Policy) || NESTED_SETTINGS.iter().any(is_named);
    let syntax = Syntax::of(&found.known_as).filter(|_| is_settings || is_agents_toml(found));
    // YAML has many forms that are no table of settings. Those are taken as text.
    let parsed = syntax.map(|syntax| syntax.parse(&content).map(|table| (syntax, table)));
    let parsed = match parsed {
        Some(Err(why)) if found.role.restricts() || syntax != Some(Syntax::Yaml) => {
            return Err(Refusal::Faulty(why));
        }
        parsed => parsed.and_then(Result::ok),
    };
    let Some((syntax, mut table)) = parsed else {
        return Ok(match tokens::redact_file(&content) {
            Some(kept) => Filtered { kept, tokens: vec!["a token".into()] },
            None => Filtered { kept: content, tokens: Vec::new() },
        });
    };
    let tokens = adapt(&mut table);
    Ok(Filtered { kept: syntax.write(&table).map_err(Refusal::Faulty)?, tokens })
}

/// A sub-agent's definition in TOML is a layer of settings, with servers of its own.
fn is_agents_toml(found: &Found) -> bool {
    Syntax::of(&found.known_as) == Some(Syntax::Toml)
        && found.known_as.parent().is_some_and(|dir| dir.ends_with("agents"))
}

pub fn syntax_of_settings(name: &Path) -> Syntax {
    Syntax::of(name).unwrap_or(Syntax::Json)
}

pub fn settings(
    found: &Found,
    rules: &Settings,
    project: &ProjectPaths,
) -> Result<Filtered<Table>, Refusal> {
    let content = found.read().map_err(Refusal::Faulty)?;
    let mut table = syntax_of_settings(&found.known_as).parse(&content).map_err(|why| {
        // Without the zeros, words in UTF-16 are found too.
        let text = String::from_utf8_lossy(&content).replace('\0', "").to_lowercase();
        if RESTRICTING.split(' ').any(|word| text.contains(word)) {
            Refusal::Faulty(why)
        } else {
            Refusal::FaultyAndHarmless(why)
        }
    })?;
    keep_only(&mut table, &rules.keys);
    table.0.retain(|key, _| !rules.without.contains(key));
    if let Some(Value::Table(projects)) = table.0.get_mut(&rules.projects) {
        projects.0.retain(|path, _| project.is_ours(path));
        for entry in projects.0.values_mut() {
            if let Value::Table(entry) = entry {
                keep_only(entry, &rules.project_keys);
                // A question that was not answered on the host may be answered in the jail.
                entry.0.retain(|_, value| *value != Value::Flag(false));
            }
        }
        project.repeat_entries(projects);
    }
    if !rules.project_field.is_empty() {
        drop_elements(
            &mut table,
            &|element| matches!(element.0.get(&rules.project_field), Some(Value::Text(path)) if !project.is_ours(path)),
        );
        project.repeat_elements(&mut table, &rules.project_field);
    }
    let tokens = adapt(&mut table);
    project.repeat_rules(&mut table);
    Ok(Filtered { kept: table, tokens })
}

/// Makes settings fit for the jail, and returns the keys that had tokens.
fn adapt(table: &mut Table) -> Vec<String> {
    let tokens = tokens::scrub(table);
    if let Some(home) = crate::project::home().as_deref().and_then(Path::to_str) {
        repeat::rules_for_hosts_home(table, home.trim_end_matches('/'));
    }
    tokens
}

fn keep_only(table: &mut Table, keys: &[String]) {
    table.0.retain(|key, _| keys.is_empty() || keys.contains(key));
}

/// Drops tables from lists at any depth, and the lists that this leaves empty.
fn drop_elements(table: &mut Table, is_dropped: &dyn Fn(&Table) -> bool) {
    table.0.retain(|_, value| match value {
        Value::Table(inner) => {
            drop_elements(inner, is_dropped);
            true
        }
        Value::List(list) if !list.is_empty() => {
            list.retain(|element| !matches!(element, Value::Table(inner) if is_dropped(inner)));
            !list.is_empty()
        }
        _ => true,
    });
}
