//! The only code that can change the real tree.
//!
//! A change takes three steps:
//!
//! 1. The caller describes one [`Mutation`], and brings its [`Grounds`]: a verdict or a proof.
//! 2. [`Gate::permit`] checks that the grounds cover exactly that mutation, and writes its record.
//! 3. [`Permit::apply`] makes the change, and uses the permit up.
//!
//! A landing takes the same steps for many paths, with [`Gate::permit_landing`]. One record stands
//! for several writes to git's data. Locks, temporary files and [`Gate::open_despite_mode`] have no
//! record: the threat model lists every such change.
//!
//! Read the files in this order:
//!
//! | File | Has |
//! |---|---|
//! | `grounds.rs`, `transition.rs` | Every reason for which the real tree may change, and what each one covers |
//! | `proofs.rs` | The checks behind the grounds that need no person |
//! | `mutation.rs`, `permit.rs` | What can be asked for, and the one way to get it |
//! | `writer.rs`, `locks.rs` | The two kinds of open file that have a writable descriptor |
//! | `git.rs` | The files of a git directory that holdfs writes |
//! | `plan.rs`, `landing.rs` | Many paths, changed together or not at all |
//! | `swap.rs`, `disk.rs` | The system calls |
//!
//! # What an auditor must check by reading
//!
//! `tests/bypasses.md` has the ways round the gate that must not compile, and `clippy.toml` refuses
//! the calls that change files. Both guard against mistakes, not against code that evades them.
//!
//! - Clippy does not see child processes, raw system calls, a dependency's writes, or a write to a
//!   descriptor that is already open.
//! - The modules that opt out of that lint can write anywhere. `tests/model/writers.rs` lists them.
//!   `own_files` must never be given a path in the project, and `named_files` writes wherever the
//!   command line says. A `ReadFile` cannot write, but `link_to` gives a path to its inode.
//! - The gate checks a directory's rename only at its two tops. `fs/requests/rename.rs` judges the
//!   paths beneath them.
//! - The gate judges what arrives, not what that replaces. `fs/parts/judge/ruling.rs` holds a write
//!   over a gated file.
//! - Git's writes are checked by name, type and mode, not by content. `git/` says which directory
//!   is a git directory, and what is renamed into it. The gate asks only that the sync or the undo
//!   has written some record.
//! - The gate trusts whoever makes a ground. A `Pass` does not say which policy gave it, or when.
//!   The caller of `Merged::prove` says that the file is git's config. `Pointer::new` checks
//!   nothing, so `fs/jobs/git/adopt.rs` checks both ends.
//! - A record is matched to its change by path alone, and the saved plan of a landing is trusted.

#![expect(clippy::disallowed_methods, reason = "owns the real tree, and the plan of a landing")]

#[cfg(doctest)]
mod bypasses;
mod disk;
mod git;
mod grounds;
mod landing;
mod locks;
mod mutation;
mod permit;
mod plan;
mod proofs;
mod swap;
#[cfg(test)]
pub mod tests;
mod transition;
mod writer;

pub use disk::Prepared;
pub use git::{GIT_RULE, GitWrites, git_record};
pub use grounds::Grounds;
pub use landing::conflict;
pub use locks::{LockFile, Lockable};
pub use mutation::{Applied, Mutation};
pub use permit::{Gate, LandingPermit, Permit};
pub use plan::{HeldAttributes, Plan};
pub use proofs::{Inert, Merged, NewRepository, Pointer};
pub use swap::{Content, Swap};
#[cfg(test)]
pub use tests::Bench;
pub use writer::{Right, Writer};
