//! The work of commands, and the sync of git. One job runs at a time, and the views go on meanwhile.
//!
//! A job takes the core's lock for a few milliseconds at a time, and claims the paths that must hold
//! still in between.

mod amend;
mod checks;
mod decide;
pub mod draft;
mod gc;
mod git;
mod git_memory;
mod host_edits;
mod job;
mod land;
mod live;
mod mounts;
mod named;
mod old_records;
mod part;
mod policy;
mod queue;
mod select;
mod settle;
mod start;
mod take;
mod thin;
mod tidy;
pub mod undo;

pub use amend::{amend, restore};
pub use decide::{approve, discard, rebase, reject, rejections};
pub use gc::{Sweep, Swept, SweptJournal, gc, reached_limit, refused_at_limit};
pub use git::clear_push;
pub(super) use git::{notes as git_notes, refs_in_views, sync_if_due};
pub use job::Job;
pub(super) use job::Memory;
pub use mounts::{mount, unmount, unmount_all_and_stop};
pub use old_records::Need;
pub use policy::{
    find_next_policy_by, judge_commits_by, mounted_options, mounted_policy, replace_policy,
    with_context,
};
pub use queue::{held, queue, still_held};
pub use select::{changes, parts_of_changes};
pub use settle::{flush_journal, settle, settle_all, settle_queue, tidy_queue};
pub(super) use start::recover;
pub use take::{Taken, take};
pub(super) use tidy::{compact_index, delete_unwanted};
