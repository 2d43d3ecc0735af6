//! The library behind the `holdfs` program. It exists for tests and benchmarks, and is not an
//! offered API. `docs/architecture.md` describes the layers.

#![cfg_attr(test, allow(clippy::disallowed_methods, reason = "tests make their own files"))]

pub mod bytes;
pub mod cli;
pub mod content;
pub mod daemon;
pub mod epoch;
pub mod error;
pub mod evidence;
pub mod forward;
pub mod fs;
pub mod fuse;
pub mod gate;
pub mod git;
pub mod git_pointer;
pub mod holding;
#[cfg(test)]
mod import_cycles;
pub mod jail;
pub mod journal;
pub mod keys;
pub mod mask;
pub mod mounts;
pub mod named_files;
pub mod open;
pub mod origins;
pub mod outer;
pub mod own_files;
pub mod path;
pub mod policy;
pub mod profile;
pub mod programs;
pub mod project;
pub mod references;
pub mod settings;
pub mod signing;
pub mod store;
pub mod sys;
pub mod text;
pub mod tree;
pub mod user_environment;
pub mod version;
pub mod work;
pub mod written;
