//! Written examples of what the core decides. Each feature also has a test in `tests/mounted`, as
//! does all that depends on the kernel's caches, on a command's output or on who runs it.

mod deciding;
mod gate;
mod going_back;
mod host_edits;
mod ide_view;
mod inspectors;
mod moves;
mod parts;
mod project;
mod secrets;
mod steps;
mod taking;
mod tree;

/// An empty list of paths, for comparisons.
const NONE: [&str; 0] = [];
