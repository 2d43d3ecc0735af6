//! Where an agent keeps its configuration and its login, from `rules/agent-config.ron`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::policy::embedded;

static BUILT_IN: LazyLock<BTreeMap<String, Description>> = LazyLock::new(|| {
    ron::from_str(embedded::text("agent-config.ron")).expect("embedded descriptions are valid")
});

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Description {
    pub(super) directories: Vec<Directory>,
    pub(super) organisation: Vec<Policy>,
    #[serde(deserialize_with = "some")]
    pub login: Option<Login>,
}

/// Spares the file a `Some(...)`.
fn some<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

/// A directory of the user's. Only what it lists comes in.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Directory {
    /// In the home.
    pub path: Beneath,
    pub moved_by: MovedBy,
    pub files: Vec<Beneath>,
    pub except: Vec<Beneath>,
    /// Files that restrict the agent, so its edits to them last for one run only.
    pub guards: Vec<Beneath>,
    pub settings: Vec<Settings>,
}

/// A file in which the user's keys are laid over the agent's own.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    pub name: Beneath,
    /// If there are any, only these come in, and the rest of the file is the agent's bookkeeping.
    pub keys: Vec<String>,
    pub without: Vec<String>,
    /// The key of a table that has an entry for each project's path.
    pub projects: String,
    /// If there are any, only these come in from this project's entry.
    pub project_keys: Vec<String>,
    /// The field by which an element of a list says that it is for one project.
    pub project_field: String,
    #[serde(deserialize_with = "some")]
    pub enforced: Option<Enforced>,
}

/// Keys of the user's settings that are repeated in a file of the organisation's policy.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Enforced {
    pub keys: Vec<String>,
    pub path: InEtc,
}

/// A file or directory of the organisation's.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Policy {
    pub path: InEtc,
    #[serde(default)]
    pub moved_by: MovedBy,
    /// The settings file or directory of guards in the home in which it is repeated.
    #[serde(default)]
    pub in_home: Beneath,
    /// Whether the user's settings win there.
    #[serde(default)]
    pub defaults: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub command: Vec<String>,
    /// In the home.
    pub(super) file: Beneath,
}

impl Description {
    /// The preset's built-in description, with what the user's `own` add to it.
    pub fn of<'a>(preset: &str, own: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = BUILT_IN.get(preset).cloned().unwrap_or_default();
        for Self { directories, organisation, login } in own.cloned() {
            all.directories.extend(directories);
            all.organisation.extend(organisation);
            all.login = login.or(all.login);
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A relative path that stays in its directory.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Beneath(PathBuf);

impl TryFrom<String> for Beneath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = Path::new(&text);
        if text.starts_with('~')
            || !path.components().all(|part| matches!(part, Component::Normal(_)))
        {
            return Err(format!("`{text}` must be a relative path without `~`, `.` or `..`"));
        }
        Ok(Self(path.components().collect()))
    }
}

impl std::ops::Deref for Beneath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

/// A path beneath `/etc`, without its first slash.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct InEtc(pub PathBuf);

impl TryFrom<String> for InEtc {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rest = text.strip_prefix("/etc/").filter(|rest| !rest.is_empty());
        let rest = rest.ok_or_else(|| format!("`{text}` must be a path beneath /etc"))?;
        Ok(Self(Path::new("etc").join(&*Beneath::try_from(rest.to_owned())?)))
    }
}

/// `VARIABLE` or `VARIABLE/rest`: where the host has something if that variable is set.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub(super) struct MovedBy(String);

impl MovedBy {
    pub fn place(&self) -> Option<PathBuf> {
        let (variable, rest) = self.0.split_once('/').unwrap_or((&self.0, ""));
        let value = PathBuf::from(std::env::var_os(variable).filter(|value| !value.is_empty())?);
        // The XDG specification has a relative value ignored.
        if variable.starts_with("XDG_") && value.is_relative() {
            return None;
        }
        let value = match value.strip_prefix("~") {
            Ok(in_home) => crate::project::home()?.join(in_home),
            Err(_) => std::path::absolute(value).ok()?,
        };
        Some(value.join(rest).components().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_login_is_among_what_comes_in() {
        for (preset, description) in BUILT_IN.iter() {
            let Some(login) = &description.login else { continue };
            for dir in &description.directories {
                let settings = dir.settings.iter().map(|settings| &settings.name);
                for name in dir.files.iter().chain(&dir.guards).chain(settings) {
                    assert!(!login.file.starts_with(dir.path.join(&**name)), "{preset}");
                }
            }
        }
    }

    #[test]
    fn a_path_that_leaves_its_place_is_refused() {
        let parses = |text: &str| ron::from_str::<Description>(text).is_ok();
        assert!(parses(r#"(directories: [(path: ".a", files: ["b/c"])])"#));
        assert!(!parses(r#"(directories: [(path: ".a", files: ["../.ssh"])])"#));
        assert!(!parses(r#"(directories: [(path: "~/.a")])"#));
        assert!(!parses(r#"(organisation: [(path: "/etc/../root")])"#));
    }
}
