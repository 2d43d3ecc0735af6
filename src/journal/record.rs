//! What the journal says of one event.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::path::RelPath;
use crate::policy::{RuleClass, Verdict};
use crate::version::{Hash, Kind, Side, Version};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    #[default]
    Mount,
    Unmount,
    Create,
    /// The intent to change a file's content, before the first byte changes.
    Open,
    /// The content that a file had when its last writer closed it.
    Write,
    Mkdir,
    Symlink,
    Link,
    Rename,
    Exchange,
    Unlink,
    Rmdir,
    Chmod,
    Chown,
    Utimes,
    Xattr,
    /// A secret was opened or refused, or a file granted with `--read` was first opened.
    Read,
    /// A view first opened this version of a file to read it.
    Seen,
    /// Such a file has text that looks like planted instructions.
    Hint,
    /// That hint switched the view to `--hold-all`.
    Tighten,
    /// The intent announced by an earlier record came to nothing.
    Failed,
    /// One per path of an approved change, before it lands.
    Approve,
    /// One per path of a rejected change or per discarded private tree.
    Reject,
    /// `approve --always` is about to save the rule in `detail`.
    Rule,
    /// The views read the rule files again.
    Reload,
    /// A held path reached the real tree with no approval, because its verdict became `pass` or
    /// an inspector showed the edit to be inert.
    Land,
    /// One per path that an undo is about to restore, or to put into the queue.
    Undo,
    /// A moment to go back to, named in `detail`. `blake3` is of the store's list of what was held.
    Savepoint,
    /// `detail` says what becomes of the `draft`. A landing has its own `seq` as `run`.
    Draft,
    /// The content with this `blake3` is dropped from the store, or this `recording` or `savepoint` is.
    Gc,
    /// `gc` is about to drop the records from the first to `through`.
    Prune,
    /// The journal cut off a record that a crash had left unfinished. `size` and `blake3` are of
    /// the bytes that went. With a `path`, that temporary file was removed from the real tree.
    Recover,
    /// A jail starts.
    Start,
    End,
    Grant,
    Revoke,
    Expire,
    /// The user accepts the project's profile with this `blake3`, which has these `grants`.
    Trust,
    Distrust,
    /// These `grants` are kept for later runs.
    Save,
    Unsave,
    /// The intent to connect to a host, at the address in `detail`.
    Connect,
    /// The intent to send a host the keys and the request in `detail`.
    Key,
    /// The proxy refused a request.
    Refuse,
    /// The user's key signed the commit or tag in `detail` for a jail.
    Sign,
    /// The intent to read from the remote in `service` for a jail, with the user's credentials.
    Fetch,
    /// The intent to move the branch in `detail` on that remote.
    Push,
    /// What confines a jail or a plain mount. The store has its mount table.
    Boundary,
    /// One of the rule files of a view. The store has its text.
    Rules,
    /// A process is first named, or has become another program.
    Process,
    /// A jail's recording is complete.
    Recording,
    /// The content with this hash has the value of a variable that was passed to a jail. With no
    /// `run`, it restates what dropped records said: of content, a path, or a secret that was read.
    Sensitive,
    /// What a run leaves at a path as it ends, where its other records do not say.
    Kept,
}

/// Where a rule file comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    BuiltIn,
    /// The user's for every project, for this one, or named by `--rules`.
    User,
    /// `.holdfs.ron`.
    Project,
}

/// The process behind a request. It is for attribution only and never authorises anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub uid: u32,
    /// Empty if the process had gone.
    #[serde(with = "crate::bytes")]
    pub exe: PathBuf,
    /// The `seq` of its `process` record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// The name of `uid`, for a holdfs command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The controlling terminal of a holdfs command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminal: Option<String>,
    /// The number of the jail that it is in.
    #[serde(skip)]
    pub jail: Option<u64>,
    #[serde(skip)]
    pub ancestry: super::Ancestry,
}

/// A record before the journal numbers, dates and chains it. Absent fields are not written.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub op: Op,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<RelPath>,
    /// The source of a rename, exchange or link. `path` is the destination.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<RelPath>,
    /// The file's other names, which change with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<RelPath>,
    /// The directories that an approval makes for the path, and that have no record of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub made: Vec<RelPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Of the new content or symlink target, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blake3: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// With `size`, the version that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtime: Option<jiff::Timestamp>,
    /// The file of the holding area that was read, if it was not the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<u64>,
    /// Of a hint, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The type of the version that is decided on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// The mode before a `chmod`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_mode: Option<u32>,
    /// What was overwritten or removed. The store has its content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Version>,
    /// `old` is the writer's own earlier version, which is saved only for a savepoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own: bool,
    /// In place of `old`, what an append begins from. It is not saved, since the file keeps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extends: Option<Version>,
    /// The file that was written or renamed is not as this run last left it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<Side>,
    /// The `seq` of the `mount` record that began the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    /// The run that an undo takes back. Its own `run` is the `seq` of its first record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<u64>,
    /// The savepoint that an undo goes back to, or that `gc` drops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<u64>,
    /// The last record that `gc` drops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<u64>,
    /// The name of the draft that the record is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft: Option<String>,
    /// The id of the change that was decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    /// Why a person has rejected it, in their own words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Arc<Process>>,
    /// A mount point, an attribute's name, a symlink's target or the cause of a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The `seq` of the jail's `start` record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jail: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The port, key, remote or signing that is granted, or whose grant ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// When a grant expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<jiff::Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// The names of a jail's variables, never their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<Vec<String>>,
    /// What a jail starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grants: Option<Vec<String>>,
    /// Where each of a jail's first grants and passed variables came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origins: Option<BTreeMap<String, String>>,
    /// A jail's exit status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Arc<Process>>,
    /// By program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub versions: Option<BTreeMap<String, String>>,
    /// As on a command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// The name of a jail's file in `recordings/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
    /// A recording or a savepoint is not whole. In `end`, the search for sensitive content failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<bool>,
}

impl Event {
    /// Adds the hash and size of a file or symlink. A directory has none.
    #[must_use]
    pub fn with_content(self, version: Version) -> Self {
        if version.is_dir() {
            return self;
        }
        Self { blake3: Some(version.blake3.to_string()), size: Some(version.size), ..self }
    }

    /// The record that follows this intent if acting on it fails.
    pub fn failure(&self, error: &std::io::Error) -> Self {
        let (path, detail) = (self.path.clone(), Some(error.to_string()));
        Self { op: Op::Failed, path, view: self.view, run: self.run, detail, ..Self::default() }
    }

    /// Whether it is about a file that is private only because git ignores it. Such a file is held,
    /// with no further record, once a commit has it or git stops ignoring it.
    pub fn is_of_ignored_file(&self) -> bool {
        self.verdict == Some(Verdict::Private)
            && self.rule.as_deref().map(RuleClass::of) == Some(RuleClass::Ignored)
    }

    /// Whether holdfs itself wrote this held version, by merging the host's edits into the last one.
    pub fn is_host_merge(&self) -> bool {
        (self.op, self.verdict) == (Op::Write, Some(Verdict::Hold))
            && self.run.is_none()
            && self.process.is_none()
    }

    /// Whether `gc` wrote it, to keep what dropped records said must stay out of a bundle.
    pub fn is_restated(&self) -> bool {
        self.op == Op::Sensitive && self.run.is_none()
    }

    /// `blake3`, if it is there and is a hash.
    pub fn content_hash(&self) -> Option<Hash> {
        Hash::from_hex(self.blake3.as_ref()?).ok()
    }
}
