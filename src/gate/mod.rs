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
