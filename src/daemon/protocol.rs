//! What a command asks of the daemon. Each connection but a run's carries one request and one reply,
//! each a line of JSON. The reply is a `Result` of the type named on the request.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::decision::Decision;
use super::desktop::Desktop;
use crate::bytes::show;
use crate::error::Error;
use crate::fs::Explanation;
use crate::fs::jobs::Sweep;
use crate::fs::jobs::draft;
use crate::fs::jobs::undo::Wish;
use crate::holding::{Change, Note, Outcome, Queue};
use crate::jail::editor::SignIn;
use crate::jail::{HostRule, Placeholders, RefusedHost, Service};
use crate::mask::Variable;
use crate::origins::Hint;
use crate::path::RelPath;
use crate::policy::{Options, RuleInfo, StandingRule};
use crate::profile;
use crate::references::{Outside, Step};
use crate::user_environment::UserEnvironment;
use crate::version::{Side, Version};

/// It goes up when a request gains a field that an older daemon would ignore. After an upgrade, a
/// daemon of the earlier version serves until its last view is unmounted.
pub const REVISION: u32 = 2;
/// How many bytes a request may have.
pub(super) const REQUEST_LIMIT: u64 = 64 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Replies with the daemon's [`REVISION`].
    Revision,
    /// Replies with the mount point, as [`Mounted`], once the view is ready.
    Mount(MountRequest),
    /// Unmounts one view, or all of them. Replies with `Vec<Mounted>`.
    Unmount(Option<Mounted>),
    /// Seals every closed write and flushes the journal. Replies with `()`.
    Settle,
    /// Settles, and signs what is unsigned. Replies with the last record's `seq`, `u64`.
    Sign,
    /// Settles, then replies with [`Status`]. Its ids count as shown.
    Status,
    /// As `Status`, but a daemon does not settle, which would slow a busy view if it were done often.
    /// A write that has not been recorded yet may be missing.
    Glance,
    /// Replies with the `Vec<Change>` that these ids or id prefixes name, or says why one is stale.
    Resolve(Vec<String>),
    /// Lands the changes with these ids or id prefixes. Replies with `Vec<Result<Change>>`.
    Approve(Decision<Vec<String>>),
    /// Replies with the [`Proposal`] that would make later edits like these changes land unasked.
    ProposeRules(Vec<String>),
    /// As `Approve`, and saves the proposed rules of the changes that land.
    ApproveAlways(Vec<String>),
    /// Has every view read the rule files again. Replies with the number of views, `usize`.
    Reload,
    /// Drops the changes with these ids or id prefixes. Replies with `Vec<Result<Change>>`.
    Reject(Decision<Vec<String>>),
    /// Replies with the `Vec<Change>` that are the parts of these changes at or beneath the paths, or
    /// says what must go with them. Each part has the id of its whole.
    Parts(Vec<String>, Vec<RelPath>, Outcome),
    /// Puts a copy of what is private at or beneath a path into the queue. Replies with
    /// [`crate::fs::jobs::Taken`].
    Take(RelPath),
    /// Replies with `Vec<Private>`, and waits for no job.
    PrivateTrees,
    /// Sets changes that are in conflict against the real tree as it is. Replies as `Reject` does.
    Rebase(Vec<String>),
    /// Gives a file of the change with this id other content, which is in the store. Replies with
    /// the new id, `Option<String>`.
    Amend(String, RelPath, Version),
    /// Puts a version from the store into the queue. Replies as `Amend` does.
    Restore(RelPath, Version),
    /// Drops everything private at or beneath a path. Replies with the number of paths, `usize`.
    Discard(Decision<RelPath>),
    /// Replies with [`crate::fs::jobs::undo::Undo`]: what it would do or, once that is agreed, has done.
    Undo(Wish),
    /// As `Undo`, back to the savepoint with this name or number.
    UndoTo(String, Wish),
    /// Makes a savepoint, which may have a name. Replies with its number, `u64`.
    Savepoint(Option<String>),
    /// Asks a draft what it has changed. Replies with [`draft::Contents`].
    DraftContents,
    /// Replies with the [`draft::Offer`] of those contents.
    OfferDraft(draft::Wish),
    /// Lands the offer with this id. Replies with the landing's number, `u64`.
    LandDraft(draft::Wish, String),
    /// Records a draft's name, and what has become of it. Replies with `()`.
    RecordDraft(String, String),
    /// Drops old content from the store. Replies with [`crate::fs::jobs::Swept`].
    Gc(Sweep),
    /// Replies with `Vec<Explained>`.
    Explain(Vec<RelPath>, Option<Options>),
    /// Replies with [`Begun`], and keeps the connection for the steps of [`super::Run`].
    Run(RunRequest),
    /// Acts on one run, or on all. Replies with the grants made, `Vec<(u64, Grant)>`.
    Grant(
        Option<u64>,
        Vec<Grant>,
        #[serde(default, skip_serializing_if = "UserEnvironment::is_empty")] UserEnvironment,
    ),
    /// Acts on one run, or on all. Replies with one [`Revoked`] for each target.
    Revoke(Option<u64>, Vec<Target>),
    /// Changes what later runs are granted. Replies with `()`.
    Profile(profile::Edit),
}

impl Request {
    /// Whether it is a person's decision, so that the command that asks goes on the record.
    pub fn decides(&self) -> bool {
        match self {
            Self::Approve(ids) | Self::Reject(ids) => !ids.subject().is_empty(),
            Self::ApproveAlways(ids) => !ids.is_empty(),
            Self::Discard(_) | Self::Grant(..) | Self::Revoke(..) | Self::Profile(_) => true,
            Self::Amend(..) | Self::Restore(..) | Self::Take(_) | Self::Savepoint(_) => true,
            Self::LandDraft(..) | Self::RecordDraft(..) => true,
            Self::Undo(wish) | Self::UndoTo(_, wish) => wish.agreed.is_some(),
            _ => false,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MountRequest {
    pub at: Mounted,
    pub options: Options,
    pub outside: Outside,
    pub allow_other: bool,
    #[serde(default)]
    pub notify: Option<Desktop>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mounted {
    /// Absolute, with no symlink in it.
    #[serde(with = "crate::bytes")]
    pub mountpoint: PathBuf,
    pub view: Side,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// The daemon's process id, if one is up.
    pub pid: Option<u32>,
    pub mounts: Vec<Mounted>,
    pub queue: Queue,
    pub jails: Vec<JailStatus>,
    #[serde(default)]
    pub mount_grants: Vec<MountGrants>,
    /// Refused in any agent view.
    pub refused_secrets: Vec<RelPath>,
    /// The dotenv files that were read without their values.
    #[serde(default)]
    pub stood_in: Vec<RelPath>,
    /// Refused to the run that ended last, unless another has begun since.
    pub last_refused: Vec<RefusedHost>,
    #[serde(default)]
    pub last_stood_in: Vec<RelPath>,
    #[serde(default)]
    pub hints: Vec<Hint>,
    /// The size limit, if the state has reached it.
    #[serde(default)]
    pub state_full: Option<u64>,
    /// Git has done something that the queue does not show yet.
    #[serde(default)]
    pub is_git_behind: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Explained {
    pub path: RelPath,
    pub verdict: crate::policy::Verdict,
    pub rule: Arc<RuleInfo>,
    pub tree: Option<RelPath>,
    /// The approved files that lead to it.
    #[serde(default)]
    pub chain: Vec<Step>,
    /// The agent view keeps it, or the files in it, from the agent until they are granted.
    #[serde(default)]
    pub secret: bool,
}

impl Explained {
    pub fn new(path: &RelPath, (decision, chain, secret): Explanation) -> Self {
        let (verdict, rule, tree) =
            (decision.verdict(), decision.rule().clone(), decision.tree().cloned());
        Self { path: path.clone(), verdict, rule, tree, chain, secret }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// Where the rules would be saved.
    #[serde(with = "crate::bytes")]
    pub file: PathBuf,
    pub rules: Vec<Proposed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Proposed {
    /// The id of the change that has the file.
    pub change: String,
    pub rule: StandingRule,
    pub held_by: Arc<RuleInfo>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunRequest {
    pub options: Options,
    pub outside: Outside,
    pub hosts: Vec<HostRule>,
    /// Outside the project, and with no symlink in them.
    #[serde(with = "crate::bytes::list")]
    pub reads: Vec<PathBuf>,
    pub secrets: Vec<RelPath>,
    #[serde(default)]
    pub services: Vec<Service>,
    #[serde(default)]
    pub environment: UserEnvironment,
    #[serde(with = "crate::bytes::list")]
    pub command: Vec<OsString>,
    /// The daemon needs their values only to mask them.
    pub variables: Vec<Variable>,
    #[serde(default)]
    pub origins: GrantOrigins,
    /// What guards the port of the jail's editor, wherever that is published.
    #[serde(default)]
    pub sign_in: Option<SignIn>,
    /// Whether `holdfs run` will make a recording.
    pub records: bool,
    #[serde(default)]
    pub notify: Option<Desktop>,
}

impl RunRequest {
    pub fn env_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.variables.iter().map(|passed| passed.name.clone()).collect();
        // A variable that has another value in the jail is there twice, so that both are masked.
        names.dedup();
        names
    }

    pub fn passed(&self) -> Vec<Passed> {
        let passed = |name: String| Passed { from: self.origins.of_variable(&name).into(), name };
        self.env_names().into_iter().map(passed).collect()
    }

    pub fn grants(&self) -> Vec<Grant> {
        let hosts = self.hosts.iter().cloned().map(Target::Host);
        let secrets = self.secrets.iter().cloned().map(Target::Secret);
        let reads = self.reads.iter().cloned().map(Target::Read);
        let services = self.services.iter().cloned().map(Target::Service);
        let targets = BTreeSet::from_iter(hosts.chain(secrets).chain(reads).chain(services));
        let grant =
            |target| Grant { from: self.origins.of_target(&target).into(), target, until: None };
        targets.into_iter().map(grant).collect()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Begun {
    #[serde(with = "crate::bytes")]
    pub view: PathBuf,
    /// Where each of the request's `reads` is served.
    #[serde(with = "crate::bytes::list")]
    pub reads: Vec<PathBuf>,
    /// The name to give the recording.
    pub recording: Option<String>,
    /// `None` if the run has no keys.
    #[serde(default)]
    pub placeholders: Option<Placeholders>,
    /// Whether the request's `sign_in` is enforced. An older daemon would publish the port to all.
    #[serde(default)]
    pub has_sign_in: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunSummary {
    /// What the jail changed. `None` from an older daemon, or if the journal cannot be read.
    #[serde(default)]
    pub work: Option<crate::work::Summary>,
    /// The whole queue.
    pub held: Vec<Change>,
    pub refused_hosts: Vec<RefusedHost>,
    /// Why a company's proxy did not carry the latest connections that failed there.
    #[serde(default)]
    pub proxy_failures: Vec<Error>,
    /// Why requests to the hosts of keys were refused or failed.
    #[serde(default)]
    pub key_problems: Vec<Error>,
    #[serde(default)]
    pub hints: Vec<Hint>,
    /// The size limit, if the state has reached it.
    #[serde(default)]
    pub state_full: Option<u64>,
    pub refused_secrets: Vec<RelPath>,
    /// The dotenv files that were read without their values.
    #[serde(default)]
    pub stood_in: Vec<RelPath>,
    /// The secrets that git could not read.
    #[serde(default)]
    pub refused_to_git: Vec<RelPath>,
    #[serde(default)]
    pub git_notes: Vec<Note>,
}

/// What can be granted to a jail.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Host(HostRule),
    /// A secret of the project, or a directory with all the secrets in it.
    Secret(RelPath),
    /// A path outside the project.
    Read(#[serde(with = "crate::bytes")] PathBuf),
    #[serde(untagged)]
    Service(Service),
}

impl Target {
    pub fn host(&self) -> Option<&HostRule> {
        if let Self::Host(rule) = self { Some(rule) } else { None }
    }

    /// The host that it lets a jail connect to. A key comes with its host.
    pub fn reaches(&self) -> Option<&HostRule> {
        self.host().or_else(|| self.service()?.key()?.host.as_ref())
    }

    pub fn secret(&self) -> Option<&RelPath> {
        if let Self::Secret(path) = self { Some(path) } else { None }
    }

    pub fn read(&self) -> Option<&Path> {
        if let Self::Read(path) = self { Some(path) } else { None }
    }

    pub fn service(&self) -> Option<&Service> {
        if let Self::Service(service) = self { Some(service) } else { None }
    }

    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Host(ours), Self::Host(theirs)) => ours.covers(theirs),
            (Self::Secret(ours), Self::Secret(theirs)) => theirs.starts_with(ours),
            (Self::Read(ours), Self::Read(theirs)) => theirs.starts_with(ours),
            (Self::Service(ours), Self::Service(theirs)) => ours.covers(theirs),
            _ => false,
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            // A key keeps its host open, but a host's grant allows no use of a key.
            (_, Self::Host(theirs)) => self.reaches().is_some_and(|ours| ours.overlaps(theirs)),
            // Revoking a push leaves a grant to fetch, which allows none of it.
            (Self::Service(Service::Push(_)), Self::Service(Service::Remote(_)))
            | (Self::Service(Service::Remote(_)), Self::Service(Service::Push(_))) => false,
            _ => self.covers(other) || other.covers(self),
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host(rule) => write!(f, "host {rule}"),
            Self::Secret(path) => write!(f, "secret {path}"),
            Self::Read(path) => write!(f, "read {}", show(path)),
            Self::Service(service) => service.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    #[serde(flatten)]
    pub target: Target,
    pub until: Option<Timestamp>,
    /// What asked for it: the command line, a preset, a profile or `holdfs grant`.
    #[serde(default)]
    pub from: String,
}

impl Grant {
    pub const BY_COMMAND: &str = "holdfs grant";
}

/// What asked for each of a run's first grants, and for each variable that it is passed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct GrantOrigins(BTreeMap<String, String>);

impl GrantOrigins {
    /// Returns whether the target is new. Its first origin stays.
    pub fn add_target(&mut self, target: &Target, origin: &str) -> bool {
        self.add(target.to_string(), origin)
    }

    /// Returns whether the variable is new. Its first origin stays.
    pub fn add_variable(&mut self, name: &str, origin: &str) -> bool {
        self.add(format!("env {name}"), origin)
    }

    pub fn remove_variable(&mut self, name: &str) {
        self.0.remove(&format!("env {name}"));
    }

    fn add(&mut self, what: String, origin: &str) -> bool {
        let is_new = !self.0.contains_key(&what);
        self.0.entry(what).or_insert_with(|| origin.into());
        is_new
    }

    pub fn of_target(&self, target: &Target) -> &str {
        self.0.get(&target.to_string()).map_or("", String::as_str)
    }

    pub fn of_variable(&self, name: &str) -> &str {
        self.0.get(&format!("env {name}")).map_or("", String::as_str)
    }

    /// As the journal has them.
    pub fn into_map(self) -> BTreeMap<String, String> {
        self.0
    }
}

/// A variable that a jail was passed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Passed {
    pub name: String,
    pub from: String,
}

/// What revoking one target did. Each grant comes with its run's number.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revoked {
    pub ended: Vec<(u64, Target)>,
    /// Wider grants, which still give some of it.
    pub remaining: Vec<(u64, Target)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JailStatus {
    /// The `seq` of its `start` record.
    pub number: u64,
    /// Of its `holdfs run`.
    pub pid: u32,
    pub command: Vec<String>,
    pub grants: Vec<Grant>,
    #[serde(default)]
    pub variables: Vec<Passed>,
    /// Why requests to the hosts of keys were refused or failed.
    #[serde(default)]
    pub key_problems: Vec<Error>,
    pub refused: Vec<RefusedHost>,
    /// The grants that its git has lacked.
    #[serde(default)]
    pub refused_remotes: Vec<crate::jail::Service>,
    #[serde(default)]
    pub servers: Vec<JailServer>,
    /// Why a company's proxy did not carry the latest connections that failed there.
    #[serde(default)]
    pub proxy_failures: Vec<Error>,
}

/// A port of a jail that is published, or where a server listens.
#[derive(Debug, Serialize, Deserialize)]
pub struct JailServer {
    pub port: u16,
    pub listens: bool,
    /// Where it is published.
    pub host_port: Option<u16>,
}

/// The secrets that an agent view from `holdfs mount` is granted.
#[derive(Debug, Serialize, Deserialize)]
pub struct MountGrants {
    /// The `seq` of its `mount` record.
    pub number: u64,
    pub at: Mounted,
    pub grants: Vec<Grant>,
}
