//! The file system without a kernel. A file's place tells what it may touch:
//!
//! | Place | Has | May touch |
//! |---|---|---|
//! | `parts/` | Types with private state: the judge, the views, hashing, git's forks | Only itself, and what it is handed |
//! | `steps/` | Short work across parts | The parts, under the lock. It never waits |
//! | `lock.rs` | The one lock, and claims on paths | |
//! | `requests/` | One function for each FUSE operation | The steps. A large one claims its paths, and lets go of the lock |
//! | `jobs/` | Commands and git's sync, one at a time | The steps, in slices. Slow work is outside the lock |
//! | The other files | What the daemon holds and calls | |
//!
//! Imports run from the bottom of that table to the top. None of it can change the real tree: it
//! asks [`crate::gate`].

pub mod background;
mod file_system;
pub mod jobs;
mod keeping;
pub mod listing;
mod lock;
mod parts;
pub mod questions;
pub mod requests;
mod steps;
mod view_handle;

pub use file_system::FileSystem;
pub use keeping::keep_work;
pub use parts::{
    Attr, Caller, CatchUp, Clock, Echo, Explanation, Gone, Listed, LockOwner, NoNotifier, NodeId,
    Notice, Notifier, Opened, ROOT, SecretGrants, SecretsAskedFor, SystemClock, ViewId, WatchEvent,
    Work, explain_unheld, lent_to_drafts,
};
pub use view_handle::ViewHandle;
