//! Writes settings as files for the jail's git, keeping the conditions that they were included on.
//! That git decides each condition anew, so it follows a switch of branch or a new remote.

use crate::git::config::{self, Condition, Key};
use crate::jail::layout::{Entry, Layout};

/// A setting, as the jail gets it.
pub struct Passed {
    /// All of the lists must hold, and a list holds if any of its conditions does.
    pub conditions: Vec<Vec<Condition>>,
    pub key: Key,
    pub value: Option<Vec<u8>>,
}

/// Puts a file at `path`, and the files that it includes beside it.
pub fn put(layout: &mut Layout, path: &str, settings: &[Passed]) {
    put_level(layout, path, settings, 0);
}

/// The includes that lead to `path` stand for the first `level` conditions of each setting.
fn put_level(layout: &mut Layout, path: &str, settings: &[Passed], level: usize) {
    let mut text = Vec::new();
    let groups = settings.chunk_by(|a, b| a.conditions.get(level) == b.conditions.get(level));
    for (number, group) in groups.enumerate() {
        let Some(alternatives) = group[0].conditions.get(level) else {
            for setting in group {
                config::write(&mut text, &setting.key, setting.value.as_deref());
            }
            continue;
        };
        let included = format!("{path}.{number}");
        put_level(layout, &included, group, level + 1);
        for condition in alternatives {
            let key = Key { subsection: Some(condition.text()), ..Key::new(b"includeIf.path") };
            config::write(&mut text, &key, Some(included.as_bytes()));
        }
    }
    layout.put(path, Entry::Text(text));
}
