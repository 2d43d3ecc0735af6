//! Syncs the views' refs and index with the host's, and gives git its part in the queue.

mod adopt;
mod decided;
mod draft;
mod ending;
mod notes;
mod proven;
mod push;
mod removal;
mod sync;
mod verdicts;
mod waiting;

pub use decided::{approved, rejected};
pub use notes::{notes, stuck_repositories};
pub use push::{clear_push, refs_in_views};
pub use sync::{sync, sync_if_due};
pub use verdicts::CommitJudge;
pub use waiting::attachments;
