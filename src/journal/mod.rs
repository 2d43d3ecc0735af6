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
mod moves;
mod notary;
mod passed_values;
pub mod process;
mod prune;
#[cfg(test)]
mod pruned_tests;
mod reader;
mod record;
mod savepoints;
mod seal;
mod segment;
mod shared;
#[cfg(test)]
mod signed_tests;
mod size;
#[cfg(test)]
mod tests;
mod unsearched;
mod verify;
mod writer;

pub use coverage::{Coverage, Gap, Signed};
pub use ends::{first, id, last, last_event};
pub use jails::Jails;
pub use kept::Kept;
pub use line::{Head, MAX_LINE, Record, check as check_line, records as records_of_line};
pub use moves::follow_move;
pub use notary::Notary;
pub use passed_values::PassedValues;
pub use process::Ancestry;
pub use prune::{Pruning, check_not_pruned, no_run, prune};
pub use reader::Reader;
pub use record::{Event, Op, Process, Scope};
pub use savepoints::{Maker, Remains, Savepoint, Savepoints};
pub use segment::{Segment, segments};
pub use shared::{Appending, Posted, SharedJournal};
pub use size::Size;
pub use unsearched::Unsearched;
pub use verify::{Content, Verified, verify};
pub use writer::{Journal, SEGMENT_SIZE};
