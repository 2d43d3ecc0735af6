//! Why refs stay in the views, remembered across runs so that no command walks their commits again.
//!
//! What is remembered can only keep a ref waiting: a commit is judged afresh before it lands. So the
//! file may be out of date, damaged or lost, and that only costs time.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use foldhash::{HashMap, HashSet};
use gix_hash::ObjectId;
use gix_object::tree::EntryMode;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::diff::{Difference, Item};
use super::judge::Suspect;
use super::objects::Links;
use crate::own_files;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::version::Version;

const VERSION: u32 = 1;

pub struct Judgement {
    pub links: Arc<Links>,
    pub suspects: Vec<Suspect>,
}

struct Refusal {
    why: String,
    /// It took long to find, so it outlasts the daemon. Others get a new try in each run.
    was_costly: bool,
}

#[derive(Default)]
pub struct Judged {
    file: PathBuf,
    commits: HashMap<ObjectId, Arc<Judgement>>,
    /// The tips of fetched refs that stay in the views, each with a commit that keeps it there.
    fetched: HashMap<ObjectId, ObjectId>,
    /// The tags that no fetch has brought, and that wait in the queue.
    queued: HashSet<ObjectId>,
    /// The tips that cannot be checked.
    refused: HashMap<ObjectId, Refusal>,
    is_changed: bool,
}

impl Judged {
    pub fn open(file: PathBuf) -> Self {
        let json = fs::read(&file).unwrap_or_default();
        let stored = serde_json::from_slice(&json).ok().and_then(Stored::into_judged);
        Self { file, ..stored.unwrap_or_default() }
    }

    pub fn commit(&self, id: &ObjectId) -> Option<&Arc<Judgement>> {
        self.commits.get(id)
    }

    pub fn set_commit(&mut self, id: ObjectId, judgement: Arc<Judgement>) {
        self.commits.insert(id, judgement);
        self.is_changed = true;
    }

    pub fn why_fetched_stays(&self, tip: &ObjectId) -> Option<ObjectId> {
        self.fetched.get(tip).copied()
    }

    pub fn set_fetched_stays(&mut self, tip: ObjectId, commit: ObjectId) {
        self.is_changed |= self.fetched.insert(tip, commit) != Some(commit);
    }

    pub fn is_queued(&self, tag: &ObjectId) -> bool {
        self.queued.contains(tag)
    }

    pub fn set_queued(&mut self, tag: ObjectId) {
        self.is_changed |= self.queued.insert(tag);
    }

    pub fn refusal(&self, tip: &ObjectId) -> Option<&str> {
        self.refused.get(tip).map(|refusal| &refusal.why[..])
    }

    pub fn set_refusal(&mut self, tip: ObjectId, why: String, took: std::time::Duration) {
        let was_costly = took.as_secs() >= 1;
        self.refused.insert(tip, Refusal { why, was_costly });
        self.is_changed |= was_costly;
    }

    pub fn forget_refusals(&mut self) {
        self.is_changed |= self.refused.drain().any(|(_, refusal)| refusal.was_costly);
    }

    /// Forgets every commit and tip but those that a sync has just had a use for.
    pub fn keep_only(&mut self, used: &HashSet<ObjectId>) {
        let count = |this: &Self| {
            this.commits.len() + this.fetched.len() + this.queued.len() + this.refused.len()
        };
        let before = count(self);
        self.commits.retain(|id, _| used.contains(id));
        self.fetched.retain(|tip, _| used.contains(tip));
        self.queued.retain(|tag| used.contains(tag));
        self.refused.retain(|tip, _| used.contains(tip));
        self.is_changed |= count(self) != before;
    }

    /// Writes the file if it is out of date, or removes it if nothing is left to remember.
    pub fn save(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.is_changed) {
            return Ok(());
        }
        let stored = Stored::of(self);
        if stored.commits.is_empty() && stored.refused.is_empty() {
            return if self.file.exists() { own_files::remove(&self.file) } else { Ok(()) };
        }
        own_files::replace(&self.file, &serde_json::to_vec(&stored)?)
    }
}

/// The file's form. Ids are in hexadecimal, and a suspect has the number of its rule.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    rules: Vec<Arc<RuleInfo>>,
    /// The id, the time, the parents and the suspects.
    commits: Vec<(String, i64, Vec<String>, Vec<StoredSuspect>)>,
    fetched: Vec<(String, String)>,
    queued: Vec<String>,
    refused: Vec<(String, String)>,
}

/// The mode and the id.
type StoredItem = Option<(u16, String)>;

/// The path, the old and new items, the new version, the rule, and whether it passed unseen.
#[derive(Serialize, Deserialize)]
struct StoredSuspect(RelPath, StoredItem, StoredItem, Option<Version>, usize, bool);

fn parse_id(hex: &str) -> Option<ObjectId> {
    ObjectId::from_hex(hex.as_bytes()).ok()
}

impl Stored {
    fn of(judged: &Judged) -> Self {
        let mut rules = IndexSet::new();
        let item = |item: Option<Item>| item.map(|item| (item.kind as u16, item.id.to_string()));
        let mut suspect = |Suspect { difference, version, rule, is_unseen }: &Suspect| {
            let (old, new) = (item(difference.old), item(difference.new));
            let (rule, _) = rules.insert_full(rule.clone());
            StoredSuspect(difference.path.clone(), old, new, *version, rule, *is_unseen)
        };
        let commits = judged.commits.iter().map(|(id, judgement)| {
            let Judgement { links, suspects } = &**judgement;
            let parents = links.parents.iter().map(ObjectId::to_string).collect();
            (id.to_string(), links.time, parents, suspects.iter().map(&mut suspect).collect())
        });
        let fetched = judged.fetched.iter().map(|(tip, id)| (tip.to_string(), id.to_string()));
        let refused = judged.refused.iter().filter(|(_, refusal)| refusal.was_costly);
        Self {
            version: VERSION,
            commits: commits.collect(),
            rules: rules.into_iter().collect(),
            fetched: fetched.collect(),
            queued: judged.queued.iter().map(ObjectId::to_string).collect(),
            refused: refused.map(|(tip, refusal)| (tip.to_string(), refusal.why.clone())).collect(),
        }
    }

    fn into_judged(self) -> Option<Judged> {
        if self.version != VERSION {
            return None;
        }
        let item = |stored: StoredItem| {
            let Some((mode, id)) = stored else { return Some(None) };
            let kind = EntryMode::try_from(u32::from(mode)).ok()?.kind();
            Some(Some(Item { kind, id: parse_id(&id)? }))
        };
        let suspect = |StoredSuspect(path, old, new, version, rule, is_unseen)| {
            let difference = Difference { path, old: item(old)?, new: item(new)? };
            Some(Suspect { difference, version, rule: self.rules.get(rule).cloned()?, is_unseen })
        };
        let mut judged = Judged::default();
        for (id, time, parents, suspects) in self.commits {
            let parents = parents.iter().map(|hex| parse_id(hex)).collect::<Option<_>>()?;
            let suspects = suspects.into_iter().map(suspect).collect::<Option<_>>()?;
            let judgement = Judgement { links: Arc::new(Links { time, parents }), suspects };
            judged.commits.insert(parse_id(&id)?, Arc::new(judgement));
        }
        for (tip, id) in self.fetched {
            judged.fetched.insert(parse_id(&tip)?, parse_id(&id)?);
        }
        judged.queued = self.queued.iter().map(|hex| parse_id(hex)).collect::<Option<_>>()?;
        for (tip, why) in self.refused {
            judged.refused.insert(parse_id(&tip)?, Refusal { why, was_costly: true });
        }
        Some(judged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() {
        let judged =
            Judged::open(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/judged-v1.json").into());
        let tip = parse_id("b7c7b1fad409e77c30d429d8b5d3c9ee540d9324").unwrap();
        let Judgement { links, suspects } = &**judged.commit(&tip).unwrap();
        assert!(judged.commit(&links.parents[0]).is_some());
        assert_eq!(suspects[0].difference.path.as_bytes(), b"Makefile");
        assert_eq!(judged.why_fetched_stays(&tip), Some(tip));
    }
}
