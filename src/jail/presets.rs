//! What an agent program or a package manager needs, from `rules/presets.ron`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::HostRule;
use crate::policy::embedded;

static FILE: LazyLock<File> = LazyLock::new(|| {
    ron::from_str(embedded::text("presets.ron")).expect("embedded presets are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    presets: Vec<Preset>,
    /// A model provider's host, by the variable that holds its key.
    providers: BTreeMap<String, HostRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Preset {
    name: String,
    commands: Vec<String>,
    hosts: Vec<HostRule>,
    variables: Vec<String>,
    set: BTreeMap<String, String>,
    providers: bool,
}

/// The presets of one run, taken together.
#[derive(Default)]
pub struct Presets {
    pub names: Vec<&'static str>,
    pub hosts: Vec<HostRule>,
    /// The variables to pass, all of which are set.
    pub variables: Vec<&'static str>,
    pub(super) set: BTreeMap<&'static str, &'static str>,
    /// The preset whose private home the run gets.
    pub(super) agent: Option<&'static str>,
}

impl Presets {
    pub fn known() -> impl Iterator<Item = &'static str> {
        FILE.presets.iter().map(|preset| preset.name.as_str())
    }

    /// Those in `named`, then the one that `program`'s name chooses.
    pub fn choose(named: &[String], program: &OsStr, is_set: impl Fn(&str) -> bool) -> Self {
        let program = Path::new(program).file_name().unwrap_or_default();
        let all = || FILE.presets.iter();
        let by_name = named.iter().filter_map(|name| all().find(|preset| preset.name == *name));
        let by_program = all().filter(|preset| preset.commands.iter().any(|it| program == &**it));
        let mut chosen = Self::default();
        for preset in by_name.chain(by_program) {
            if chosen.names.contains(&preset.name.as_str()) {
                continue;
            }
            chosen.names.push(&preset.name);
            if !preset.commands.is_empty() {
                chosen.agent.get_or_insert(&preset.name);
            }
            let providers =
                FILE.providers.iter().filter(|(key, _)| preset.providers && is_set(key));
            let (keys, hosts): (Vec<_>, Vec<_>) = providers.unzip();
            chosen.hosts.extend(preset.hosts.iter().chain(hosts).cloned());
            let variables = preset.variables.iter().filter(|name| is_set(name));
            chosen.variables.extend(variables.chain(keys).map(String::as_str));
            chosen.set.extend(preset.set.iter().map(|(name, value)| (&**name, &**value)));
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(named: &[&str], program: &str) -> Presets {
        let named: Vec<_> = named.iter().map(|&name| name.into()).collect();
        Presets::choose(&named, program.as_ref(), |name| name == "OPENAI_API_KEY")
    }

    #[test]
    fn a_named_agent_decides_the_home_before_the_command_does() {
        assert_eq!(choose(&["npm"], "/opt/bin/claude").agent, Some("claude"));
        assert_eq!(choose(&["codex"], "bash").agent, Some("codex"));
        assert_eq!(choose(&["codex", "codex"], "codex").names, ["codex"]);
        assert_eq!(choose(&["npm"], "make").agent, None);
    }

    #[test]
    fn a_shell_or_a_package_manager_gets_no_host_by_its_name() {
        for program in ["bash", "npm", "cargo"] {
            assert!(choose(&[], program).hosts.is_empty());
        }
    }

    #[test]
    fn a_provider_is_granted_only_with_its_key() {
        let aider = choose(&[], "aider");
        assert_eq!(aider.variables, ["OPENAI_API_KEY"]);
        assert_eq!(aider.hosts, ["api.openai.com:443".parse().unwrap()]);
        assert!(choose(&[], "claude").variables.is_empty());
    }
}
