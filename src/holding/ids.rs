//! Change ids, and the memory of which ones people have seen.
//!
//! An id is a hash of the change under a key that stays in the state directory. People type
//! prefixes, and without the key an agent could rewrite a file until its id began like the one
//! that was shown.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::change::Edit;
use super::change::{Change, Commits, Named};
use super::queue::Pending;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::version::{Side, Version};

const DIGITS: usize = 12;
const REMEMBERED: usize = 20_000;

pub struct Ids {
    key: [u8; 32],
    shown_file: PathBuf,
    /// Each id with a path of its change, oldest first.
    shown: VecDeque<(String, RelPath)>,
}

/// Proof that a person typed the id of a change with exactly these versions.
pub struct Approval(BTreeMap<RelPath, (Option<Version>, Option<Version>)>);

impl Approval {
    pub fn covers(&self, path: &RelPath, old: Option<Version>, new: Option<Version>) -> bool {
        self.0.get(path) == Some(&(old, new))
    }

    /// Leaves it covering only the paths of `parts`.
    #[must_use]
    pub fn only(mut self, parts: &[Edit]) -> Self {
        Self(parts.iter().filter_map(|part| self.0.remove_entry(&part.path)).collect())
    }
}

fn fits(typed: &str, id: &str) -> bool {
    !typed.is_empty() && id.starts_with(&typed.to_ascii_lowercase())
}

impl Ids {
    pub fn open(dir: &Path) -> Result<Self> {
        let key_file = dir.join("id.key");
        // A lost key or list costs nothing but the ids on somebody's screen.
        let key = match fs::read(&key_file).ok().and_then(|key| key.try_into().ok()) {
            Some(key) => key,
            None => {
                let mut key = [0; 32];
                rustix::rand::getrandom(&mut key, rustix::rand::GetRandomFlags::empty())
                    .doing("make a key")?;
                own_files::replace(&key_file, &key)
                    .doing(format_args!("write {}", show(&key_file)))?;
                key
            }
        };
        let shown_file = dir.join("shown.json");
        let shown = fs::read(&shown_file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Ok(Self { key, shown_file, shown: shown.unwrap_or_default() })
    }

    /// The id covers all that the change lands, and all that its review shows.
    pub(super) fn of(&self, pending: &Pending) -> String {
        let Pending { change, side, parts, has_attachments, .. } = pending;
        let mut id = self.of_edits(*side, parts);
        if *has_attachments {
            let commits = change.commits.iter();
            let refs: Vec<_> =
                commits.map(|one| (&one.repository, &one.name, &one.tip, &one.lands_as)).collect();
            id = self.of_json(&(id, self.of_edits(*side, &change.edits), refs));
        }
        if !change.named.is_empty() {
            let named: Vec<_> =
                change.named.iter().map(|file| (&file.path, file.version)).collect();
            id = self.of_json(&(id, named));
        }
        id
    }

    /// All of a draft as one change, whose id covers the `parts` that land and all that is shown.
    /// Unlike a change in the queue, it may have commits and no edits.
    pub fn name_whole(
        &self,
        shown: Vec<Edit>,
        parts: Vec<Edit>,
        commits: Option<Commits>,
        named: Vec<Named>,
    ) -> Pending {
        let (rule, commits) = (RuleInfo::builtin(Builtin::Draft), Vec::from_iter(commits));
        let change = Change { commits, named, ..Change::under(rule, shown) };
        let (side, dropped, roots) = (Side::SHARED, Vec::new(), Vec::new());
        let mut whole = Pending { change, side, parts, dropped, roots, has_attachments: true };
        whole.change.id = self.of(&whole);
        whole
    }

    fn of_edits(&self, side: Side, edits: &[Edit]) -> String {
        let mut json = Vec::new();
        for edit in edits {
            serde_json::to_writer(&mut json, &(side, &edit.path, edit.old, edit.new))
                .expect("it has no map");
        }
        blake3::keyed_hash(&self.key, &json).to_hex()[..DIGITS].to_owned()
    }

    fn of_json(&self, value: &impl serde::Serialize) -> String {
        let json = serde_json::to_vec(value).expect("it has no map");
        blake3::keyed_hash(&self.key, &json).to_hex()[..DIGITS].to_owned()
    }

    /// `None` unless one of `typed` is the start of the id that the change's parts give.
    pub fn approve(&self, pending: &Pending, typed: &[String]) -> Option<Approval> {
        let id = self.of(pending);
        let versions = pending.parts.iter().map(|part| (part.path.clone(), (part.old, part.new)));
        typed.iter().any(|typed| fits(typed, &id)).then(|| Approval(versions.collect()))
    }

    pub fn note_shown(&mut self, queue: &[Pending]) {
        let known: HashSet<&str> = self.shown.iter().map(|(id, _)| id.as_str()).collect();
        let unseen = queue
            .iter()
            .map(|one| &one.change)
            .filter(|change| !known.contains(change.id.as_str()));
        let unseen: Vec<_> =
            unseen.map(|change| (change.id.clone(), change.label().clone())).collect();
        if unseen.is_empty() {
            return;
        }
        self.shown.extend(unseen);
        self.shown.drain(..self.shown.len().saturating_sub(REMEMBERED.max(queue.len())));
        let json = serde_json::to_vec(&self.shown).map_err(io::Error::from);
        if let Err(error) = json.and_then(|json| own_files::replace(&self.shown_file, &json)) {
            log::warn!("cannot write {}: {error}", show(&self.shown_file));
        }
    }

    /// The one change that an id or its prefix names. A prefix that also fits an id shown earlier
    /// is ambiguous: the person may have meant that one.
    pub fn find<'a>(&self, queue: &'a [Pending], typed: &str) -> Result<&'a Pending> {
        let fits = |id: &str| fits(typed, id);
        let current: Vec<_> = queue.iter().filter(|one| fits(&one.change.id)).collect();
        let is_current = |id: &str| current.iter().any(|one| one.change.id == id);
        let stale = self.shown.iter().rev().find(|(id, _)| fits(id) && !is_current(id));
        match (&current[..], stale) {
            ([one], None) => Ok(one),
            ([], None) => Err(Error::new(format_args!("no held change has the id {typed}"))
                .hint("list the queue with `holdfs status`")),
            ([], Some((_, path))) => {
                let touches = |one: &&Pending| {
                    one.change.edits.iter().any(|edit| edit.path.starts_with(path))
                };
                Err(match queue.iter().find(touches) {
                    Some(now) => Error::new(format_args!("{path} changed after {typed} was shown"))
                        .hint(format_args!(
                            "see the new version with `holdfs diff {}`",
                            now.change.id
                        )),
                    None => Error::new(format_args!("{typed} ({path}) is no longer held"))
                        .hint("list the queue with `holdfs status`"),
                })
            }
            _ => Err(Error::new(format_args!("{typed} is the start of more than one id"))
                .hint("give more of the id that `holdfs status` shows")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{Bench, Grounds};
    use crate::holding::Change;

    #[test]
    fn an_approval_covers_only_the_versions_whose_id_was_typed() {
        let (bench, state) = (Bench::new(), tempfile::tempdir().unwrap());
        let (ids, edit) =
            (Ids::open(state.path()).unwrap(), bench.edit(".envrc", None, Some("shown")));
        let change = Change {
            id: String::new(),
            rule: edit.rule.clone(),
            tree: None,
            edits: vec![edit.clone()],
            alternatives: Vec::new(),
            commits: Vec::new(),
            named: Vec::new(),
            unfollowed: Vec::new(),
        };
        let (side, parts, dropped, roots) = (edit.view, vec![edit.clone()], Vec::new(), Vec::new());
        let mut pending = Pending { change, side, parts, dropped, roots, has_attachments: false };
        let typed = [ids.of(&pending)];
        bench.assert_covers_only(
            &edit,
            &[Grounds::Approved(ids.approve(&pending, &typed).unwrap())],
        );

        assert!(ids.approve(&pending, &[String::new()]).is_none());

        let rest = bench.edit("Makefile", None, Some("shown too"));
        pending.parts.push(rest.clone());
        let of_whole = || ids.approve(&pending, &[ids.of(&pending)]).unwrap();
        assert!(of_whole().covers(&rest.path, rest.old, rest.new));
        let of_part = of_whole().only(std::slice::from_ref(&edit));
        assert!(!of_part.covers(&rest.path, rest.old, rest.new));
        assert!(of_part.covers(&edit.path, edit.old, edit.new));

        pending.parts = vec![bench.edit(".envrc", None, Some("written since"))];
        assert!(ids.approve(&pending, &typed).is_none());
    }
}
