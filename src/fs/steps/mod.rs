//! Short work across several parts. A step runs under the lock from start to end, and never waits.

pub mod changes;
pub mod follow;
pub mod fork;
pub mod gather;
pub mod git_marks;
pub mod git_writes;
pub mod hashes;
pub mod host_changes;
pub mod keep_open;
pub mod merge;
pub mod record;
pub mod redundant;
pub mod saves;
pub mod scans;
pub mod unasked;
