//! Change ids, and the memory of which ones people have seen.
//!
//! An id is a hash of the change under a key that stays in the state directory. People type
//! prefixes, and without the key an agent could rewrite a file until its id began like the one
//! that was shown.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::{Commits, Edit, Named, Pending};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::path::RelPath;
use crate::version::Side;

const DIGITS: usize = 12;
const REMEMBERED: usize = 20_000;

pub struct Ids {
    key: [u8; 32],
    shown_file: PathBuf,
    /// Each id with a path of its change, oldest first.
    shown: VecDeque<(String, RelPath)>,
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let temp = path.with_extension("new");
    fs::write(&temp, content).and_then(|()| fs::rename(temp, path))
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
                replace(&key_file, &key).doing(format_args!("write {}", show(&key_file)))?;
                key
            }
        };
        let shown_file = dir.join("shown.json");
        let shown = fs::read(&shown_file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Ok(Self { key, shown_file, shown: shown.unwrap_or_default() })
    }

    pub(super) fn of(&self, side: Side, parts: &[Edit]) -> String {
        let mut hasher = blake3::Hasher::new_keyed(&self.key);
        for part in parts {
            serde_json::to_writer(&mut hasher, &(side, &part.path, part.old, part.new))
                .expect("a hasher takes any bytes");
        }
        hasher.finalize().to_hex()[..DIGITS].to_owned()
    }

    /// The id of a change that covers versions in commits, and the refs that would move.
    pub(super) fn with_commits(
        &self,
        parts: &[Edit],
        shown: &[Edit],
        commits: &[Commits],
    ) -> String {
        let refs: Vec<_> =
            commits.iter().map(|it| (&it.repository, &it.name, &it.tip, &it.lands_as)).collect();
        let all = (self.of(Side::Agent, parts), self.of(Side::Agent, shown), refs);
        let json = serde_json::to_vec(&all).expect("it has no map");
        blake3::keyed_hash(&self.key, &json).to_hex()[..DIGITS].to_owned()
    }

    /// The id of a change whose review also shows these files.
    pub fn with_named(&self, id: &str, named: &[Named]) -> String {
        let versions: Vec<_> = named.iter().map(|it| (&it.path, it.version)).collect();
        let json = serde_json::to_vec(&(id, versions)).expect("it has no map");
        blake3::keyed_hash(&self.key, &json).to_hex()[..DIGITS].to_owned()
    }

    pub fn note_shown(&mut self, queue: &[Pending]) {
        let known: HashSet<&str> = self.shown.iter().map(|(id, _)| id.as_str()).collect();
        let unseen = queue.iter().map(|it| &it.change).filter(|it| !known.contains(it.id.as_str()));
        let unseen: Vec<_> = unseen.map(|it| (it.id.clone(), it.label().clone())).collect();
        if unseen.is_empty() {
            return;
        }
        self.shown.extend(unseen);
        self.shown.drain(..self.shown.len().saturating_sub(REMEMBERED.max(queue.len())));
        let json = serde_json::to_vec(&self.shown).map_err(io::Error::from);
        if let Err(error) = json.and_then(|json| replace(&self.shown_file, &json)) {
            log::warn!("cannot write {}: {error}", show(&self.shown_file));
        }
    }

    /// The one change that an id or its prefix names. A prefix that also fits an id shown earlier
    /// is ambiguous: the person may have meant that one.
    pub fn find<'a>(&self, queue: &'a [Pending], typed: &str) -> Result<&'a Pending> {
        let prefix = typed.to_ascii_lowercase();
        let fits = |id: &str| !prefix.is_empty() && id.starts_with(&prefix);
        let current: Vec<_> = queue.iter().filter(|it| fits(&it.change.id)).collect();
        let is_current = |id: &str| current.iter().any(|it| it.change.id == id);
        let stale = self.shown.iter().rev().find(|(id, _)| fits(id) && !is_current(id));
        match (&current[..], stale) {
            ([one], None) => Ok(one),
            ([], None) => Err(Error::new(format_args!("no held change has the id {typed}"))
                .hint("list the queue with `holdfs status`")),
            ([], Some((_, path))) => {
                let touches =
                    |it: &&Pending| it.change.edits.iter().any(|edit| edit.path.starts_with(path));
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
