//! Evidence bundles: one signed archive of a run, with a report that a person can read.
//! `docs/formats.md` specifies the bytes.

mod archive;
mod content;
mod description;
mod export;
mod manifest;
mod records;
mod recount;
mod report;
mod screen;
mod secrets;
mod story;
#[cfg(test)]
mod tests;
mod transcript;
mod verify;

pub use content::Why;
pub use export::{Exported, Wish, export};
pub use recount::Recount;
pub use screen::Screen;
pub use verify::{Checked, verify};

pub trait Progress {
    fn begin(&self, what: &'static str, total: Option<u64>);
    fn advance(&self, steps: u64);
    fn reach(&self, done: u64);
    fn end(&self);
}
