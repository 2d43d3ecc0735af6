//! Takes back what a run did to the real tree, goes back to a savepoint, and brings back what was
//! rejected.
//!
//! An old version may be the agent's own work, from a time when its path passed. So each step gets
//! the verdict that it would get now, and what is gated goes into the queue.

mod authors;
mod family;
mod fates;
mod history;
mod persons_writes;
mod plan;
mod report;
mod requeue;
mod rewind;
mod savepoint;
mod snapshot;
mod steps;
mod take;
mod take_held;
mod view_refs;

pub(super) use authors::Authors;
pub use history::Past;
pub use plan::undo;
pub use report::{Fate, Holds, QueueStep, Step, Subject, Undo, ViewRef, Why, Wish};
pub use savepoint::{save_for_jail, save_for_person, save_if_paused};
pub(super) use snapshot::Snapshot;
