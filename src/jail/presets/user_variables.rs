//! The variables that `holdfs run` was started with, as an agent will see them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use super::agent_settings::{Agent, AgentSettings, SettingsScope};
use super::format::{Pattern, Variable};
use crate::jail::{Bounds, Extent};

#[derive(Clone, Default)]
pub struct UserVariables {
    environment: BTreeMap<String, String>,
    scope: Option<SettingsScope>,
    /// These win over the environment.
    settings: AgentSettings,
}

impl UserVariables {
    pub fn of_this_process() -> Self {
        // A value is only looked at here. The jail gets its exact bytes.
        let text = |text: OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    /// Lets the agents' own settings choose a gateway or a cloud too.
    #[must_use]
    pub fn with_settings(self, bounds: Bounds, extent: Extent) -> Self {
        let home = if extent == Extent::All { self.value("HOME").map(Into::into) } else { None };
        let scope = SettingsScope { bounds, system: "/etc".into(), home };
        Self { scope: Some(scope), ..self }
    }

    #[must_use]
    pub fn assuming_set(mut self, name: &str) -> Self {
        if self.value(name).is_none() {
            self.environment.insert(name.into(), "set".into());
        }
        self
    }

    pub(super) fn seen_by(&self, agent: Agent) -> Self {
        let settings = self.scope.as_ref().map(|scope| scope.read(agent, self));
        Self { settings: settings.unwrap_or_default(), ..self.clone() }
    }

    /// The names that are set, even to nothing.
    pub(super) fn matching(&self, patterns: &[Pattern]) -> BTreeSet<&str> {
        let names = self.environment.keys().chain(self.settings.values.keys()).map(String::as_str);
        names.filter(|name| patterns.iter().any(|pattern| pattern.matches(name))).collect()
    }

    /// Agents take an empty value for none.
    pub(super) fn value(&self, name: &str) -> Option<&str> {
        let from_settings = self.settings.values.get(name).map(|(value, _)| value);
        let value = from_settings.or(self.environment.get(name))?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        let is_yes = |value: &str| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase());
        self.value(name).is_some_and(is_yes)
    }

    /// Whether it has a value that does not turn something off.
    pub(super) fn is_set(&self, name: &str) -> bool {
        self.value(name).is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(super) fn is_in_environment(&self, name: &str) -> bool {
        self.environment.contains_key(name)
    }

    /// The file of settings that gives the value, if one does.
    pub(super) fn file_of(&self, name: &str) -> Option<&Path> {
        self.settings.values.get(name).map(|(_, file)| &**file)
    }

    /// Whether the environment has the value that the agent would use on the host.
    pub(super) fn has_value_in_environment(&self, name: &str) -> bool {
        self.environment.get(name).is_some_and(|value| Some(value.trim()) == self.value(name))
    }

    pub(super) fn keys_in_settings(&self) -> Option<&[Variable]> {
        self.settings.keys.as_deref()
    }
}

impl FromIterator<(String, String)> for UserVariables {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(pairs: T) -> Self {
        Self { environment: pairs.into_iter().collect(), ..Self::default() }
    }
}
