//! Gives each write its ruling: the policy's verdict, made stricter by what is there and what is
//! held. It reads the real tree and the holding area, and changes neither.

mod ignores;
mod names;
mod nested;
mod ruling;
pub mod style_sheets;
mod surroundings;
mod tracked;
mod verdicts;

pub use names::Extent;
pub use ruling::{Base, Ruling};
pub use verdicts::{Explanation, Judge, explain_unheld, lent_to_drafts};
