//! What a command asks of the daemon. Each connection carries one request and one reply, each a
//! line of JSON. The reply is a `Result` of the type named on the request.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::holding::Queue;
use crate::policy::Options;
use crate::version::Side;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Replies with the mount point, as [`Mounted`], once the view is ready.
    Mount(MountRequest),
    /// Unmounts one view, or all of them. Replies with `Vec<Mounted>`.
    Unmount(Option<Mounted>),
    /// Seals every closed write and flushes the journal. Replies with `()`.
    Settle,
    /// Settles, then replies with [`Status`]. Its ids count as shown.
    Status,
    /// Replies with the `Vec<Change>` that these ids or id prefixes name, or says why one is stale.
    Resolve(Vec<String>),
    /// Lands the changes with these ids or id prefixes. Replies with `Vec<Result<Change>>`.
    Approve(Vec<String>),
    /// Drops the changes with these ids or id prefixes. Replies with `Vec<Result<Change>>`.
    Reject(Vec<String>),
    /// Drops everything private at or beneath a path. Replies with the number of paths, `usize`.
    Discard(crate::path::RelPath),
    /// Replies with `Vec<Explained>`.
    Explain(Vec<crate::path::RelPath>, Option<Options>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MountRequest {
    pub at: Mounted,
    pub options: Options,
    pub allow_other: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mounted {
    /// Absolute, with no symlink in it.
    #[serde(with = "crate::bytes")]
    pub mountpoint: PathBuf,
    pub view: Side,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// The daemon's process id, if one is up.
    pub pid: Option<u32>,
    pub mounts: Vec<Mounted>,
    pub queue: Queue,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Explained {
    pub path: crate::path::RelPath,
    pub verdict: crate::policy::Verdict,
    pub rule: std::sync::Arc<crate::policy::RuleInfo>,
    pub tree: Option<crate::path::RelPath>,
}
