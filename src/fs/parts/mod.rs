//! The parts of the core. Each is a type with private state, and none knows of the lock.

mod all;
mod caller;
mod claims;
mod clock;
mod descriptors;
mod forks;
mod git_timer;
mod hashing;
mod hints;
mod judge;
mod notifier;
mod overwritten;
mod pauses;
mod unflushed;
mod views;
mod watches;
mod writable;

pub use all::Parts;
pub use caller::{Caller, ViewId};
pub use claims::{Access, ClaimId, ClaimKind, LARGE_FILE, Postponed};
pub use clock::{Clock, SystemClock};
pub use forks::{MarksBasis, News, StaleBasis};
pub use git_timer::QUIET;
pub use hashing::OwedHash;
pub use judge::{Base, Explanation, Extent, Ruling, explain_unheld, lent_to_drafts, style_sheets};
pub use notifier::{CatchUp, NoNotifier, Notifier, Work};
pub use overwritten::Earlier;
pub use unflushed::Flush;
pub use views::{
    Attr, Backed, Echo, Gone, Handle, Listed, Located, LockOwner, Locks, NodeId, Notice, Opened,
    ROOT, Scan, SecretGrants, SecretsAskedFor, Times, View, WatchEvent, real_as_shown,
};
pub use writable::{Writable, WriteLease};
