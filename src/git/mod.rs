//! Git without git: what the views' commits would carry, and landing those that carry nothing.
//!
//! The views have their own `HEAD`, refs, index and new objects. [`sync`] compares those with the
//! host's and with what both had last time. `docs/git.md` gives the rules.

mod alternates;
pub mod attributes;
mod branch_names;
mod check;
pub mod config;
mod conversion;
mod diff;
pub mod draft;
mod examine;
mod fault;
mod files;
mod format;
mod history;
mod index;
mod index_file;
mod judge;
mod judged;
mod level;
mod lfs;
mod limits;
mod names;
mod objects;
mod pack;
mod pack_writer;
mod past;
pub mod patch;
mod precedent;
mod progress;
mod push;
mod real_git;
mod refs;
pub mod remote;
mod repository;
mod side_branches;
pub mod signing;
mod snapshot;
mod split_index;
mod stale;
mod state;
mod sync;
mod unseen;
mod validate;
mod view_writes;

pub use alternates::borrowed_from;
pub use branch_names::{BranchNames, Real, all_names};
pub use check::{Carried, Verdicts};
pub use fault::Fault;
pub use files::{Files, at, is_own_lock, lock_of};
pub use format::{check as hash_of, check_new_format, check_same_format};
pub use index_file::list_index;
pub use judged::Judged;
pub use level::{SpentWorkTree, is_all_committed};
pub use limits::limits;
pub use names::{CommitNames, Setting};
pub use past::{History, staged_paths};
pub use progress::{progress_files, under_way};
pub use push::{Outbound, PushCheck};
pub use real_git::{GitAction, GitGate, GitWrite, make_skeleton};
pub use refs::{Refs, STASH_LOG, Value, describe_ref, is_own_ref, read_head};
pub use repository::{Repository, WorkTree};
pub use side_branches::unmerged as unmerged_side_branches;
pub use stale::{
    AllBehind, IndexWriter, Marks, OwnHold, Shown, StaleFiles, Suspect, Suspects, ignore_line,
};
pub use state::{Dropped, Fork, PathVersion, State};
pub use sync::{
    Checkout, Memo, Memories, Moved, Report, Restore, Sides, Waiting, mark_hidden, move_views,
    plan_restores, restore, sync, unlanded_refs, views_have,
};
pub use unseen::Unseen;
pub use view_writes::ViewWrites;

/// The largest file in a commit.
const BLOB_LIMIT: u64 = 256 << 20;
/// The largest commit, tree or tag.
const OBJECT_LIMIT: u64 = 16 << 20;
/// The largest index, `packed-refs` or reflog.
const FILE_LIMIT: u64 = 256 << 20;
/// The most new commits under one ref.
const COMMIT_LIMIT: usize = 100_000;
/// The most paths and directories that those commits change, summed.
const CHANGE_LIMIT: usize = 1_000_000;
/// The most bytes in the names of those.
const NAME_LIMIT: usize = 128 << 20;
/// The longest that the check of one ref may take.
const TIME_LIMIT: std::time::Duration = std::time::Duration::from_secs(60);
/// The most bytes that are unpacked to check one ref.
const READ_LIMIT: u64 = 4 << 30;
/// The deepest directory in a commit, or under `refs`.
const DEPTH_LIMIT: usize = 512;
