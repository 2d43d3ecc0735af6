//! Evidence bundles: one signed archive of a run, with a report that a person can read.
//! `docs/evidence.md` specifies the bytes.

mod archive;
mod changes;
mod content;
mod description;
mod export;
mod landed;
mod manifest;
mod records;
mod report;
mod secrets;
mod story;
#[cfg(test)]
mod tests;
mod transcript;
mod verify;

pub use description::Description;
pub use export::{Exported, Progress, Wish, export};
pub use verify::{Checked, verify};
