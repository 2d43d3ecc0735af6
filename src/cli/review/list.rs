//! The changes in the order of the list, and which one is chosen.

use std::collections::HashMap;

use crate::holding::Change;

#[derive(Default)]
pub struct List {
    all: Vec<Change>,
    /// The places in `all` of those that match the search.
    matching: Vec<usize>,
    pub search: String,
    /// A place in `matching`.
    pub at: usize,
}

/// The first known writer of a change.
pub fn command(change: &Change) -> String {
    let writer = change.edits.iter().find_map(|it| it.process.as_ref()?.exe.file_name());
    match writer {
        Some(name) => crate::bytes::show(name.as_ref()).into(),
        None if change.commits.is_empty() => "an unknown program".into(),
        None => "git".into(),
    }
}

impl List {
    /// The choice stays on its change, or on that path's new one.
    pub fn replace(&mut self, mut queue: Vec<Change>) {
        let before = self.chosen().map(|it| (it.id.clone(), it.label().clone(), it.edits[0].view));
        let mut groups = HashMap::new();
        queue.sort_by_cached_key(|it| {
            let next = groups.len();
            (it.rule.trigger, *groups.entry((it.rule.trigger, command(it))).or_insert(next))
        });
        self.all = queue;
        self.filter();
        let Some((id, label, view)) = before else { return };
        if !self.choose(|it| it.id == id) {
            self.choose(|it| {
                it.edits[0].view == view && it.paths().any(|it| it.starts_with(&label))
            });
        }
    }

    pub fn filter(&mut self) {
        let wanted = self.search.to_lowercase();
        let matches = |change: &Change| {
            let words = [
                change.id.clone(),
                change.rule.id.clone(),
                change.rule.tool.clone(),
                command(change),
            ];
            let mut texts = words.into_iter().chain(change.paths().map(ToString::to_string));
            wanted.is_empty() || texts.any(|it| it.to_lowercase().contains(&wanted))
        };
        self.matching = (0..self.all.len()).filter(|at| matches(&self.all[*at])).collect();
        self.step(0);
    }

    pub fn choose(&mut self, wanted: impl Fn(&Change) -> bool) -> bool {
        let found = self.matching.iter().position(|at| wanted(&self.all[*at]));
        self.at = found.unwrap_or(self.at);
        found.is_some()
    }

    pub fn step(&mut self, by: isize) {
        self.at = self.at.saturating_add_signed(by).min(self.matching.len().saturating_sub(1));
    }

    pub fn get(&self, at: usize) -> Option<&Change> {
        Some(&self.all[*self.matching.get(at)?])
    }

    pub fn chosen(&self) -> Option<&Change> {
        self.get(self.at)
    }

    /// How many match, and how many there are.
    pub fn counts(&self) -> (usize, usize) {
        (self.matching.len(), self.all.len())
    }
}
