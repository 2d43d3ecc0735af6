//! The variables that `holdfs run` was started with.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::format::Pattern;

pub struct UserVariables(BTreeMap<String, String>);

impl UserVariables {
    pub fn of_this_process() -> Self {
        // A value is only looked at here. The jail gets its exact bytes.
        let text = |text: OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    /// The names that are set, even to nothing.
    pub(super) fn matching<'a>(&'a self, patterns: &'a [Pattern]) -> impl Iterator<Item = &'a str> {
        let names = || self.0.keys().map(String::as_str);
        patterns.iter().flat_map(move |pattern| names().filter(|name| pattern.matches(name)))
    }

    /// Agents take an empty value for none.
    pub(super) fn value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        let is_yes = |value: &str| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase());
        self.value(name).is_some_and(is_yes)
    }
}

impl FromIterator<(String, String)> for UserVariables {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(pairs: T) -> Self {
        Self(pairs.into_iter().collect())
    }
}
