//! Drives the core with no kernel above it.
//!
//! The random tests are seeded. `HOLDFS_MODEL_CASES` sets how many sequences each of them tries,
//! and `HOLDFS_MODEL_SEED` which ones. The costly tests try a quarter as many.

#![allow(clippy::disallowed_methods, reason = "tests make their own files")]

mod acts;
mod agreement;
mod cases;
mod commits;
mod daemon;
mod drafts;
mod editor_saves;
mod examples;
mod files;
mod git;
mod hashing;
mod interleavings;
mod invariants;
mod journal;
mod kernel;
mod large_work;
mod old_journal;
mod races;
mod recovery;
mod reference;
mod rig;
mod savepoints;
mod saves;
mod steps;
mod undo;
mod writers;
