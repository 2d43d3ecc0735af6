//! What `rules/inspect/` says about each kind of file.

use std::sync::LazyLock;

use ron::extensions::Extensions;
use serde::Deserialize;

use super::pattern::{Keys, Scalar, Step};
use crate::path::RelPath;
use crate::policy::embedded;
use crate::policy::inspect::document::Value;
use crate::policy::inspect::lock::Manager;
use crate::policy::inspect::sources::Notation;

pub static SPECS: LazyLock<Vec<Spec>> = LazyLock::new(|| {
    let options = ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME);
    let parse = |text| options.from_str::<Vec<Spec>>(text).expect("embedded allowlists are valid");
    let texts = [
        embedded::text("inspect/lines.ron"),
        embedded::text("inspect/node.ron"),
        embedded::text("inspect/python.ron"),
        embedded::text("inspect/rust.ron"),
        embedded::text("inspect/vscode.ron"),
        embedded::text("inspect/agents.ron"),
    ];
    texts.into_iter().flat_map(parse).collect()
});

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Jsonc,
    Toml,
    /// TOML, or one line with a channel.
    Toolchain,
    Lines,
    Lock(Manager),
}

/// One kind of file. A user's rule files cannot add one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The id of the rule that holds the file.
    pub rule: String,
    pub names: Vec<String>,
    pub format: Format,
    /// Why a new file of this kind waits.
    pub new_file: Option<String>,
    /// What to say of a held edit for which no other reason is found.
    pub otherwise: Option<String>,
    /// The directory that may be made for a new file.
    pub directory: Option<String>,
    /// For a lock file, the names of its manifests.
    #[serde(default)]
    pub manifests: Vec<String>,
    /// Places, each with the values allowed there: `<boolean>`, `<number>` or a grammar.
    #[serde(default)]
    inert: Vec<(Keys, Scalar)>,
    /// Tables with inert keys that may not themselves come or go.
    #[serde(default)]
    fixed: Vec<Keys>,
    /// Tables whose keys may change order.
    #[serde(default)]
    sortable: Vec<Keys>,
    /// What held edits do. The first match counts, and earlier ones are shown first.
    #[serde(default)]
    pub effects: Vec<Effect>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Effect {
    pub keys: Keys,
    /// Describes the place, with `{}` for its last key.
    pub says: String,
    /// How dependencies are written there.
    pub dependency: Option<Notation>,
    /// Whether `preX` and `postX` match only beside `X`.
    #[serde(default)]
    pub around: bool,
    /// Whether each changed item of the list there gets a line, with `{}` for the item.
    #[serde(default)]
    pub each: bool,
}

impl Spec {
    /// By the exact name: a tool that folds case may not be the one that we know.
    pub fn of(path: &RelPath) -> Option<&'static Self> {
        SPECS.iter().find(|spec| spec.has_name_of(path))
    }

    pub fn has_name_of(&self, path: &RelPath) -> bool {
        self.names.iter().any(|name| name.as_bytes() == path.name())
    }

    /// Whether all of `value` is on the allowlist.
    pub fn allows(&self, at: &[Step], value: &Value) -> bool {
        let within = |step, value| self.allows(&[at, &[step]].concat(), value);
        match value {
            Value::Table(_) => {
                self.allows_table(at) && value.entries().all(|(key, it)| within(Step::Key(key), it))
            }
            Value::List(items) => {
                self.inert.iter().any(|(keys, _)| keys.enters_list(at))
                    && items.iter().all(|it| within(Step::Item, it))
            }
            _ => self.inert.iter().any(|(keys, scalar)| keys.matches(at) && scalar.matches(value)),
        }
    }

    /// Whether a table may come and go here.
    pub fn allows_table(&self, at: &[Step]) -> bool {
        !self.is_fixed(at) && self.inert.iter().any(|(keys, _)| keys.enters_table(at))
    }

    /// Whether some value would be allowed here.
    pub fn knows(&self, at: &[Step]) -> bool {
        self.inert.iter().any(|(keys, _)| keys.matches(at) || keys.enters_list(at))
    }

    /// Whether it has anything to say about the keys of a table here.
    pub fn looks_into(&self, at: &[Step]) -> bool {
        let inert = self.inert.iter().map(|(keys, _)| keys);
        inert.chain(self.effects.iter().map(|it| &it.keys)).any(|it| it.enters_table(at))
    }

    pub fn is_fixed(&self, at: &[Step]) -> bool {
        self.fixed.iter().any(|it| it.matches(at))
    }

    pub fn is_sortable(&self, at: &[Step]) -> bool {
        self.sortable.iter().any(|it| it.matches(at))
    }
}
