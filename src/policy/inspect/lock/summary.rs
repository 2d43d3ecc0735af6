//! What an edit to a lock file adds up to.

use std::collections::{BTreeMap, BTreeSet};

use super::Manager;
use super::package::{Fact, Facts, Lock};
use crate::path::RelPath;
use crate::policy::inspect::files::Spec;
use crate::policy::inspect::{replaces_unreadable, unreadable};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// The version is the same, and something else about it is not.
    Altered,
    Added,
    Changed,
    Removed,
}

/// Like all text here, it quotes the file and needs escaping.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub action: Action,
    /// The name with its version, or with both versions.
    pub package: String,
    /// All that sets it apart from a package of the public registry that runs nothing on install.
    pub marks: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// By action, then by name.
    pub entries: Vec<Entry>,
    /// Sentences about the project's own entries and the rest of the file.
    pub notes: Vec<String>,
}

impl Summary {
    /// `None` if `path` is no lock file. An error says why only the lines can be shown.
    pub fn of(
        path: &RelPath,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Option<Result<Self, String>> {
        Some(Self::by(Spec::of(path)?.manager()?, old, new))
    }

    pub(in crate::policy::inspect) fn by(
        manager: Manager,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<Self, String> {
        let read = |bytes| {
            let document = manager.parse(bytes)?;
            Ok::<_, String>((manager.read(&document)?, document))
        };
        let (new, new_document) = new.map(read).transpose().map_err(unreadable)?.unzip();
        let (old, old_document) = old.map(read).transpose().map_err(replaces_unreadable)?.unzip();
        let mut summary = Self::default();
        match (old, new) {
            (Some(old), Some(new)) => {
                summary.compare(&old, &new);
                summary.notes.extend(settings(&old.header, &new.header, ""));
            }
            (None, new) => summary.compare(&Lock::default(), &new.unwrap_or_default()),
            (Some(old), None) => {
                summary.compare(&old, &Lock::default());
                summary.notes = vec!["lets the next install choose every version afresh".into()];
            }
        }
        if summary == Self::default() {
            summary.notes.push(match old_document {
                None => "pins no package, but tells tools which package manager to run".into(),
                old if old == new_document => "changes only order, layout or comments".into(),
                _ => "changes something that the list of packages does not show".into(),
            });
        }
        Ok(summary)
    }

    /// A line of totals, then everything that is marked.
    pub fn sentences(&self) -> Vec<String> {
        let verbs = [
            (Action::Added, "adds"),
            (Action::Changed, "changes"),
            (Action::Removed, "removes"),
            (Action::Altered, "alters"),
        ];
        let (mut totals, mut marked) = (Vec::new(), Vec::new());
        for (action, verb) in verbs {
            let entries: Vec<_> = self.entries.iter().filter(|it| it.action == action).collect();
            let plural = if entries.len() == 1 { "" } else { "s" };
            if !entries.is_empty() {
                totals.push(format!("{verb} {} package{plural}", entries.len()));
            }
            let entries = entries.into_iter().filter(|it| !it.marks.is_empty());
            marked
                .extend(entries.map(|it| {
                    (action, format!("{verb} {} [{}]", it.package, it.marks.join("; ")))
                }));
        }
        marked.sort_by_key(|it| it.0);
        let totals = (!totals.is_empty()).then(|| totals.join(", "));
        totals
            .into_iter()
            .chain(marked.into_iter().map(|it| it.1))
            .chain(self.notes.clone())
            .collect()
    }

    fn compare(&mut self, old: &Lock, new: &Lock) {
        let versions = |lock: &'_ Lock, name: &str| {
            lock.packages.get(name).into_iter().flat_map(BTreeMap::keys).cloned().collect()
        };
        let has_moved = |name: &str| {
            let [old, new]: [BTreeSet<String>; 2] = [old, new].map(|it| versions(it, name));
            old != new
        };
        let mut reworded = 0;
        for name in keys(&old.packages, &new.packages) {
            let [was, is]: [BTreeSet<String>; 2] = [old, new].map(|it| versions(it, name));
            let mut push = |action, versions: &str, marks| {
                let package = format!("{name} {versions}").trim_end().into();
                self.entries.push(Entry { action, package, marks });
            };
            let mut gone = was.difference(&is);
            for version in is.difference(&was) {
                let marks = marks(&new.packages[name][version]);
                match gone.next() {
                    Some(from) => push(Action::Changed, &format!("{from} -> {version}"), marks),
                    None => push(Action::Added, version, marks),
                }
            }
            gone.for_each(|version| push(Action::Removed, version, Vec::new()));
            for version in was.intersection(&is) {
                let [before, after] = [old, new].map(|it| &it.packages[name][version]);
                match alterations(before, after, was != is, &has_moved) {
                    marks if !marks.is_empty() => push(Action::Altered, version, marks),
                    _ => reworded += usize::from(prose(before).ne(prose(after))),
                }
            }
        }
        self.entries.sort_by_key(|it| it.action);

        self.notes.extend(settings(&old.rest, &new.rest, ", which is not understood"));
        for name in keys(&old.own, &new.own) {
            let (verb, marks) = match (old.own.get(name), new.own.get(name)) {
                (Some(old), Some(new)) => ("changes", alterations(old, new, false, &has_moved)),
                (None, Some(new)) => ("adds", marks(new)),
                _ => ("removes", Vec::new()),
            };
            match marks.join("; ") {
                marks if !marks.is_empty() => {
                    self.notes.push(format!("{verb} the entry of {name}: {marks}"));
                }
                _ if verb == "changes" || old.own.is_empty() => {}
                _ => self.notes.push(format!("{verb} the entry of {name}")),
            }
        }
        if reworded > 0 {
            self.notes.push(format!(
                "changes descriptive fields, such as a licence, in {reworded} of its entries"
            ));
        }
    }
}

fn keys<'a, T>(a: &'a BTreeMap<String, T>, b: &'a BTreeMap<String, T>) -> BTreeSet<&'a String> {
    a.keys().chain(b.keys()).collect()
}

fn prose(facts: &Facts) -> impl Iterator<Item = &Fact> {
    facts.iter().filter(|it| matches!(it, Fact::Prose(_)))
}

fn settings(
    old: &BTreeMap<String, String>,
    new: &BTreeMap<String, String>,
    remark: &str,
) -> Vec<String> {
    let sentence = |key: &String| match (old.get(key), new.get(key)) {
        (old, new) if old == new => None,
        (_, Some(new)) => Some(format!("sets `{key}`{remark}: {new}")),
        (_, None) => Some(format!("removes `{key}`{remark}")),
    };
    keys(old, new).into_iter().filter_map(sentence).collect()
}

/// What is worth saying of a new version.
fn marks(facts: &Facts) -> Vec<String> {
    let mark = |fact: &Fact| match fact {
        Fact::Source(source) => Some(source.to_string()),
        Fact::Warning(text) => Some(text.clone()),
        Fact::Needs { name, source: Some(source), .. } => Some(format!("needs {name}, {source}")),
        _ => None,
    };
    facts.iter().filter_map(mark).collect()
}

/// Every difference under one version, but for prose and what follows from a version's coming or
/// going: a package's copies move, and those that need it name the other version.
fn alterations(
    old: &Facts,
    new: &Facts,
    has_other_versions: bool,
    has_moved: &dyn Fn(&str) -> bool,
) -> Vec<String> {
    let needs_plainly = |facts: &Facts, wanted: &str| {
        facts
            .iter()
            .any(|it| matches!(it, Fact::Needs { name, source: None, .. } if name == wanted))
    };
    let gained = new.difference(old).map(|it| ("now", it, old));
    let lost = old.difference(new).map(|it| ("no longer", it, new));
    let said = gained.chain(lost).filter_map(|(when, fact, other)| match fact {
        Fact::Prose(_) => None,
        Fact::Place(_) if has_other_versions => None,
        Fact::Needs { name, source: None, .. } if has_moved(name) && needs_plainly(other, name) => {
            None
        }
        Fact::Hash(_) => Some("its integrity hashes differ under the same version".into()),
        Fact::Source(source) => Some(format!("{when} {source}")),
        Fact::Warning(text) => Some(format!("{when} {text}")),
        Fact::Place(place) => Some(format!("{when} used for {place}")),
        Fact::Condition(text) => Some(format!("{when} has {text}")),
        Fact::Needs { name, source: Some(source), .. } => {
            Some(format!("{when} needs {name}, {source}"))
        }
        Fact::Needs { name, terms, .. } => {
            Some(format!("{when} needs {name} {terms}").trim_end().into())
        }
    });
    let mut seen = BTreeSet::new();
    said.filter(|it: &String| seen.insert(it.clone())).collect()
}
