//! Which content has the value of a variable that was passed to a jail, and which secrets were read,
//! as the journal says.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Event, Op, follow_move};
use crate::path::RelPath;
use crate::policy::{Verdict, is_secret_rule};
use crate::version::{Hash, Side};

/// The `detail` of a restated record of a secret.
const SECRET_READ: &str = "a secret that was read";

#[derive(Default)]
pub struct PassedValues {
    contents: HashSet<Hash>,
    /// The files that have had such content, under each name that they were moved to.
    files: BTreeSet<RelPath>,
    /// The latest content of each held path.
    held: HashMap<(Side, RelPath), Hash>,
    secrets_read: BTreeSet<RelPath>,
}

impl PassedValues {
    /// It must be given the records in order.
    pub fn take(&mut self, event: &Event) {
        let is_secret_read = (event.op, event.verdict) == (Op::Read, Some(Verdict::Pass))
            && event.rule.as_deref().is_some_and(is_secret_rule);
        if is_secret_read || event.is_restated() && event.detail.as_deref() == Some(SECRET_READ) {
            return self.secrets_read.extend(event.path.clone());
        }
        follow_move(&mut self.files, event);
        if event.op == Op::Sensitive {
            self.files.extend(event.path.clone());
        }
        let Some(hash) = event.content_hash() else { return };
        if event.op == Op::Sensitive {
            self.contents.insert(hash);
        }
        if let (Some(side), Some(path)) = (event.view, &event.path)
            && (event.verdict == Some(Verdict::Hold) || event.op == Op::Kept)
        {
            let before = self.held.insert((side, path.clone()), hash);
            // A merge keeps the held lines, and nobody searches what it makes after a jail's end.
            if event.is_host_merge() && before.is_some_and(|before| self.is_in(&before)) {
                self.contents.insert(hash);
            }
        }
    }

    pub fn is_in(&self, content: &Hash) -> bool {
        self.contents.contains(content)
    }

    pub fn files(&self) -> &BTreeSet<RelPath> {
        &self.files
    }

    /// The secrets that any run was allowed to read.
    pub fn secrets_read(&self) -> &BTreeSet<RelPath> {
        &self.secrets_read
    }

    /// Records that say all this again, for when the first ones are dropped. The `unsearched` files
    /// count from then on as having had a value.
    pub(super) fn restate(mut self, unsearched: BTreeSet<RelPath>) -> Vec<Event> {
        self.files.extend(unsearched);
        let blank = || Event { op: Op::Sensitive, ..Event::default() };
        let content = |hash: Hash| Event { blake3: Some(hash.to_string()), ..blank() };
        let file = |path| Event { path: Some(path), ..blank() };
        let secret = |path| Event { detail: Some(SECRET_READ.into()), ..file(path) };
        let (contents, files) = (self.contents.into_iter(), self.files.into_iter());
        let secrets = self.secrets_read.into_iter().map(secret);
        contents.map(content).chain(files.map(file)).chain(secrets).collect()
    }
}
