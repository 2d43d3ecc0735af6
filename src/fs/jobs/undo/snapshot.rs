//! What the views had that the real tree had not, at a savepoint: the held entries, and the refs that
//! had not landed. The store keeps the list. A held file's content goes there only when it changes.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::error::{Doing, Error, Result};
use crate::fs::jobs::job::Job;
use crate::fs::parts::Parts;
use crate::git::Value;
use crate::holding::{Details, Entry, HeldEntries};
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::store::Store;
use crate::version::{Hash, Side, Version};

const FORMAT: u32 = 1;

/// An entry, with a version in place of its object. The store has `R` as a number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Held<R = Arc<RuleInfo>> {
    /// `None` is a deletion.
    pub version: Option<Version>,
    pub rule: R,
    pub details: Details,
}

impl Held {
    /// The real version that it replaces, and its own.
    pub fn versions(&self) -> (Option<Version>, Option<Version>) {
        (self.details.base, self.version)
    }
}

pub type HeldPaths = BTreeMap<(Side, RelPath), Held>;
/// By git directory and name.
pub type ViewRefs = BTreeMap<(RelPath, RelPath), Value>;

#[derive(Default)]
pub struct Snapshot {
    pub held: HeldPaths,
    pub refs: ViewRefs,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    rules: Vec<Arc<RuleInfo>>,
    held: Vec<(Side, RelPath, Held<usize>)>,
    refs: Vec<(RelPath, RelPath, Value)>,
}

impl Snapshot {
    /// Returns the hash and size of the list, unless it would be empty.
    pub fn save(&self, store: &Store) -> io::Result<Option<(Hash, u64)>> {
        if self.held.is_empty() && self.refs.is_empty() {
            return Ok(None);
        }
        let mut rules = IndexSet::new();
        let number = |((side, path), Held { version, rule, details })| {
            (side, path, Held { version, rule: rules.insert_full(rule).0, details })
        };
        let held = self.held.clone().into_iter().map(number).collect();
        let refs =
            self.refs.clone().into_iter().map(|((dir, name), value)| (dir, name, value)).collect();
        let saved = Saved { version: FORMAT, rules: rules.into_iter().collect(), held, refs };
        let json = serde_json::to_vec(&saved)?;
        Ok(Some((store.put_bytes(&json)?, json.len() as u64)))
    }

    /// Takes a later look at the held entries. Returns whether they have changed.
    pub(super) fn update(&mut self, held: HeldPaths) -> bool {
        let is_same = self.held.keys().eq(held.keys())
            && self.held.values().map(Held::versions).eq(held.values().map(Held::versions));
        self.held = held;
        !is_same
    }

    /// The hashes of the held files' content.
    pub fn content(&self) -> impl Iterator<Item = Hash> {
        self.held.values().filter_map(|held| Some(held.version?.blake3))
    }

    /// `hash` is the one in a savepoint's record, which has none if the list would be empty.
    pub fn load(store: &Store, hash: Option<Hash>) -> Result<Self> {
        let Some(hash) = hash else { return Ok(Self::default()) };
        let mut json = Vec::new();
        match store.get(&hash).and_then(|mut file| file.read_to_end(&mut json)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            read => _ = read.doing("read the store")?,
        }
        // The list says which versions would go into the queue, so it must be the recorded one.
        if crate::content::hash_bytes(&json) != hash {
            return Err(Error::new("the store no longer has that savepoint's list of held files")
                .hint("`holdfs log --savepoints` lists the others"));
        }
        Self::parse(&json).ok_or_else(|| {
            Error::new("that savepoint has an unknown format").hint("upgrade holdfs")
        })
    }

    fn parse(json: &[u8]) -> Option<Self> {
        let Saved { version: FORMAT, rules, held, refs } = serde_json::from_slice(json).ok()?
        else {
            return None;
        };
        let with_rule = |(side, path, Held { version, rule, details }): (_, _, Held<usize>)| {
            Some(((side, path), Held { version, rule: rules.get(rule)?.clone(), details }))
        };
        Some(Self {
            held: held.into_iter().map(with_rule).collect::<Option<_>>()?,
            refs: refs.into_iter().map(|(dir, name, value)| ((dir, name), value)).collect(),
        })
    }
}

/// Works out the held files' hashes outside the lock, so that [`held_now`] need not.
pub fn hash_held(job: &Job) -> io::Result<()> {
    let parts = job.lock();
    let mut entries = HeldEntries::of(&parts.holding, &parts.shelf);
    drop(parts);
    entries.hash(&job.shared().objects)?;
    entries.share_hashes(&mut job.lock().holding);
    Ok(())
}

pub fn held_now(parts: &mut Parts) -> io::Result<HeldPaths> {
    let entries = parts.holding.entries().filter(|(_, _, entry)| !entry.details.private);
    let entries =
        Vec::from_iter(entries.map(|(side, path, one)| (side, path.clone(), one.clone())));
    let describe = |(side, path, Entry { object, rule, details }): (Side, RelPath, Entry)| {
        let version = object.map(|id| parts.holding.version(id)).transpose()?;
        Ok(((side, path), Held { version, rule, details }))
    };
    entries.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_a_later_one_is_refused() {
        let sample = include_str!("../../../../fixtures/savepoint-v1.json");
        let Snapshot { held, refs } = Snapshot::parse(sample.as_bytes()).unwrap();
        let makefile = &held[&(Side::Agent, RelPath::new("Makefile").unwrap())];
        assert_eq!(makefile.version.unwrap().blake3, blake3::hash(b"one\n"));
        assert_eq!(refs.len(), 1);

        let later = sample.replacen("\"version\":1", "\"version\":2", 1);
        assert!(Snapshot::parse(later.as_bytes()).is_none());
    }
}
