//! What the real tree or a view had at one moment.

use crate::files::{Files, Item, differing, split};

#[derive(Debug, PartialEq)]
pub struct Tree(Files);

impl Tree {
    pub fn new(files: Files) -> Self {
        Self(files)
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    /// A file's text, less the final newline.
    #[track_caller]
    pub fn read(&self, path: &str) -> &str {
        match self.0.get(path) {
            Some(Item::File(text, _)) => text.strip_suffix('\n').unwrap_or(text),
            other => panic!("{path} is {other:?}"),
        }
    }

    /// The names in a directory, in order. The top is `""`.
    #[track_caller]
    pub fn names(&self, dir: &str) -> Vec<&str> {
        assert!(dir.is_empty() || self.0.get(dir) == Some(&Item::Dir), "{dir} is not a directory");
        let places = self.0.keys().map(|path| split(path));
        places.filter(|(parent, _)| *parent == dir).map(|(_, name)| name).collect()
    }

    /// Each file as `path=text`, in order.
    pub fn files(&self) -> Vec<String> {
        let files = self.0.iter().filter(|(_, item)| **item != Item::Dir);
        files.map(|(path, _)| format!("{path}={}", self.read(path))).collect()
    }

    /// The paths that have been made, removed or altered, in order.
    pub fn changed_since<'a>(&'a self, before: &'a Self) -> Vec<&'a str> {
        differing(&before.0, &self.0).into_iter().collect()
    }
}
