//! The record of every mutation and decision: append-only JSON Lines in segments of bounded size,
//! each line chained to the one before by BLAKE3. `docs/formats.md` specifies the bytes.

mod line;
mod process;
mod reader;
mod record;
mod seal;
mod segment;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

pub use line::Record;
pub use process::Ancestry;
pub use reader::Reader;
pub use record::{Event, Op, Process, Scope};
pub use verify::{Verified, verify};
pub use writer::Journal;
