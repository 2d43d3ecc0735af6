//! The record of every mutation and decision: append-only JSON Lines in segments of bounded size,
//! each line chained to the one before by BLAKE3. `docs/formats.md` specifies the bytes.

pub mod checkpoint;
mod coverage;
mod ends;
mod gathered;
#[cfg(test)]
mod gathered_tests;
mod jails;
mod kept;
pub mod line;
mod masked;
mod notary;
pub mod process;
mod reader;
mod record;
mod savepoints;
mod seal;
mod segment;
mod shared;
#[cfg(test)]
mod signed_tests;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

pub use coverage::{Coverage, Gap, Signed};
pub use ends::{id, last, last_event};
pub use jails::Jails;
pub use kept::Kept;
pub use line::{Head, MAX_LINE, Record, check as check_line, records as records_of_line};
pub use notary::Notary;
pub use process::Ancestry;
pub use reader::Reader;
pub use record::{Event, Op, Process, Scope};
pub use savepoints::{Maker, Remains, Savepoint, Savepoints};
pub use shared::{Appending, Posted, SharedJournal};
pub use verify::{Content, Verified, verify};
pub use writer::Journal;
