//! Takes back what a run did to the real tree, and brings back what was rejected.
//!
//! An old version may be the agent's own work, from a time when its path passed. So each step gets
//! the verdict that it would get now, and what is gated goes into the queue.

mod authors;
mod fates;
mod history;
mod plan;
mod report;
mod rewind;
mod steps;
mod take;

pub use history::Past;
pub use plan::undo;
pub use report::{Fate, Step, Subject, Undo, Why, Wish};
