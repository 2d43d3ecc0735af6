//! What one run asks of its jail.

use std::ffi::OsString;
use std::path::Path;

use super::bounds::Traced;
use super::{Extent, Presets};

pub struct Wanted<'a> {
    pub command: &'a [OsString],
    /// In the project, by one of the paths that lead to it in the jail.
    pub cwd: &'a Path,
    pub presets: &'a Presets,
    /// The names of the variables to pass.
    pub variables: &'a [String],
    /// The `--read` grants outside the project, as the user named them.
    pub reads: &'a [Traced],
    pub services: &'a [super::Service],
    /// Of the agent's configuration.
    pub config: Extent,
    /// A directory that the command needs, which comes before the user's `PATH`.
    pub first_on_path: Option<&'a Path>,
}
