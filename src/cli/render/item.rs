//! What each edit does, with removals and additions of the same content paired as moves.

use std::collections::{HashMap, HashSet};

use crate::holding::{Change, Edit};
use crate::version::{Kind, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Added,
    Modified,
    Chmod,
    Moved,
    Deleted,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Chmod => "chmod",
            Self::Moved => "moved",
            Self::Deleted => "deleted",
        }
    }
}

pub struct Item<'a> {
    pub edit: &'a Edit,
    /// The removal that makes this addition a move.
    pub from: Option<&'a Edit>,
}

impl Item<'_> {
    pub fn action(&self) -> Action {
        match (self.edit.old, self.edit.new) {
            _ if self.from.is_some() => Action::Moved,
            (None, _) => Action::Added,
            (_, None) => Action::Deleted,
            (Some(old), Some(new)) if (old.kind, old.blake3) == (new.kind, new.blake3) => {
                Action::Chmod
            }
            _ => Action::Modified,
        }
    }

    /// What was there before, or at the source of a move.
    pub fn old(&self) -> Option<Version> {
        self.from.unwrap_or(self.edit).old
    }

    pub fn is_dir(&self) -> bool {
        self.edit.old.iter().chain(&self.edit.new).all(|version| version.is_dir())
    }
}

pub fn items<'a>(edits: &[&'a Edit]) -> Vec<Item<'a>> {
    let mut items: Vec<_> = edits.iter().map(|&edit| Item { edit, from: None }).collect();
    let mut sources = HashSet::new();
    // Files that keep their names pair first. Empty ones pair only so: they are all alike.
    for by_name in [true, false] {
        let key = |edit: &'a Edit, version: Option<Version>| {
            let usable = |v: &Version| v.kind != Kind::Dir && (by_name || v.size > 0);
            version.filter(usable).map(|v| (v.kind, v.blake3, by_name.then(|| edit.path.name())))
        };
        let mut removed: HashMap<_, Vec<&Edit>> = HashMap::new();
        for &edit in edits
            .iter()
            .rev()
            .filter(|e| e.new.is_none() && e.commit.is_none() && !sources.contains(&e.path))
        {
            if let Some(key) = key(edit, edit.old) {
                removed.entry(key).or_default().push(edit);
            }
        }
        for item in items
            .iter_mut()
            .filter(|item| item.action() == Action::Added && item.edit.commit.is_none())
        {
            item.from = key(item.edit, item.edit.new).and_then(|key| removed.get_mut(&key)?.pop());
            sources.extend(item.from.map(|from| &from.path));
        }
    }
    items.retain(|item| item.edit.commit.is_some() || !sources.contains(&item.edit.path));
    items
}

/// One word for what a change does.
pub fn kind(change: &Change) -> &'static str {
    let items = items(&change.edits.iter().collect::<Vec<_>>());
    // Directories come and go with their files, which say more.
    let only_dirs = items.iter().all(Item::is_dir);
    let mut actions = items.iter().filter(|item| only_dirs || !item.is_dir()).map(Item::action);
    let first = actions.next().filter(|&first| actions.all(|action| action == first));
    first.unwrap_or(Action::Modified).name()
}
