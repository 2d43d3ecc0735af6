//! The programs on the user's `PATH`, with what they need in order to run and no more.
//!
//! Each is shared at its own path. `HOME` is another directory in the jail, so caches go there,
//! and a version manager is told by its variable where its installations are.

mod above;
mod installations;
mod managers;
mod mise;
mod pre_commit;
mod programs;
mod wrapper;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Wanted;
use super::layout::Layout;
use crate::error::Error;
use crate::open;
use programs::Programs;

#[derive(Default)]
pub struct Toolchains {
    /// The entries of `PATH` that work in the jail.
    pub path: Vec<PathBuf>,
    pub variables: Vec<(String, OsString)>,
    /// Where a tool in the jail will not do what it does on the host.
    pub warnings: Vec<Error>,
}

impl Toolchains {
    pub fn add(layout: &mut Layout, wanted: &Wanted) -> Self {
        let (mut found, mut programs) = (Self::default(), Programs::default());
        let path = env::var_os("PATH").unwrap_or_default();
        for dir in
            wanted.first_on_path.map(Path::to_owned).into_iter().chain(env::split_paths(&path))
        {
            if !found.path.contains(&dir) && programs.add_directory(layout, &dir) {
                found.path.push(dir);
            }
        }
        managers::add(layout, wanted, &mut found);
        // By now the version managers are shared, so their many shims need not be read.
        for dir in &found.path {
            programs.follow_scripts_in(layout, dir);
        }
        let name = wanted.command.first().map(OsString::as_os_str).unwrap_or_default();
        if name.as_encoded_bytes().contains(&b'/') {
            programs.add_command(layout, &wanted.cwd.join(name));
        } else if let Some(command) = found.find(layout, name) {
            programs.add_command(layout, &command);
        }
        pre_commit::add(layout, &mut programs, &mut found);
        found.variables.extend(programs.finish(layout));
        found
    }

    fn find(&self, layout: &Layout, name: &OsStr) -> Option<PathBuf> {
        let mut candidates = self.path.iter().map(|dir| dir.join(name));
        candidates.find(|program| layout.bounds.trace(program).is_ok())
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }
}

/// The bytes of a plain file outside the project, unless it has more than `limit`.
fn read(layout: &Layout, path: &Path, limit: u64) -> Option<Vec<u8>> {
    read_traced(&layout.bounds.trace(path).ok()?.path, limit)
}

/// As [`read`], for a path that is known to have no symlink in it.
fn read_traced(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let is_wanted = |file: std::fs::Metadata| file.is_file() && file.len() <= limit;
    if !path.symlink_metadata().is_ok_and(is_wanted) {
        return None;
    }
    let file = open::to_read_unless_symlink(path).ok()?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
}
