//! Follows a program on `PATH` to what it really runs, through symlinks and wrapper scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::installations::{Installations, has_login, is_credential};
use super::read_traced;
use super::wrapper::{self, Wrapper};
use crate::jail::bounds::{Stop, Traced};
use crate::jail::layout::Layout;
use crate::jail::system::entries;

/// These are too long to search for symlinks and scripts that leave them.
const SYSTEM: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
/// The scripts in a directory with more files are followed only if they are the command.
const MOST_SCRIPTS: usize = 512;
/// A larger file is no wrapper.
const SCRIPT_LIMIT: u64 = 32 << 10;

#[derive(Default)]
pub struct Programs {
    installations: Installations,
    /// The files that have been read as scripts.
    followed: BTreeSet<PathBuf>,
    /// The scripts that find a program by `HOME`, with the text that works in the jail.
    rewritten: BTreeMap<PathBuf, Vec<u8>>,
}

impl Programs {
    /// Shares an entry of `PATH`, and returns whether it is of use in the jail.
    pub fn add_directory(&mut self, layout: &mut Layout, entry: &Path) -> bool {
        let traced = match layout.bounds.trace(entry) {
            Ok(traced) if !layout.bounds.surrounds(&traced.path) => traced,
            other => return other.is_err_and(|stop| stop == Stop::Project),
        };
        let dir = &traced.path;
        if has_login(dir) && !layout.bounds.is_too_wide(dir) {
            entries(dir).for_each(|file| self.add(layout, &entry.join(file.file_name())));
            return true;
        }
        if layout.share(entry).is_none() {
            return false;
        }
        self.add_installation(layout, dir);
        if !is_system(dir) {
            for entry in entries(dir) {
                match entry.file_type() {
                    Ok(kind) if kind.is_symlink() => self.add(layout, &entry.path()),
                    Ok(kind) if kind.is_socket() || kind.is_fifo() => layout.hide(entry.path()),
                    _ => {}
                }
            }
        }
        true
    }

    /// Shares what the scripts in an entry of `PATH` run. The scripts of an installation that is
    /// shared whole stay within it, so they are not read.
    pub fn follow_scripts_in(&mut self, layout: &mut Layout, entry: &Path) {
        let Ok(Traced { path: dir, .. }) = layout.bounds.trace(entry) else { return };
        let is_installed = dir.parent().is_some_and(|prefix| layout.shares(prefix));
        if !layout.shares(&dir) || is_installed && !dir.starts_with("/usr/local") {
            return;
        }
        let files: Vec<_> = entries(&dir).take(MOST_SCRIPTS + 1).collect();
        if files.len() <= MOST_SCRIPTS {
            // WSL puts Windows' directories on `PATH`, where each look at a file is slow.
            let is_for_windows =
                |file: &Path| file.extension().is_some_and(|end| end == "exe" || end == "dll");
            for file in files.iter().map(|file| file.path()).filter(|file| !is_for_windows(file)) {
                self.follow_script(layout, &file);
            }
        }
    }

    /// Shares the program that the run starts, and follows it even if it is shared already.
    pub fn add_command(&mut self, layout: &mut Layout, command: &Path) {
        if let Ok(traced) = layout.bounds.trace(command)
            && is_program(&traced.path)
        {
            self.add_file(layout, &traced);
        }
    }

    /// Shares the program that a path leads to. A path to anything else shares nothing.
    fn add(&mut self, layout: &mut Layout, path: &Path) {
        self.add_if(layout, path, is_program);
    }

    /// Shares the Python that a virtual environment's link leads to. A hook's repository can have
    /// such a link, so one to any other program shares nothing.
    pub fn add_python(&mut self, layout: &mut Layout, link: &Path) {
        if leads_to_python(layout, link) {
            self.add(layout, link);
        }
    }

    fn add_if(&mut self, layout: &mut Layout, path: &Path, is_wanted: fn(&Path) -> bool) {
        let Ok(traced) = layout.bounds.trace(path) else { return };
        if layout.shares(&traced.path) {
            self.add_way_to(layout, &traced);
            self.add_python_of(layout, traced.path.parent().unwrap_or(&traced.path));
        } else if is_wanted(&traced.path) {
            self.add_file(layout, &traced);
        }
    }

    fn add_file(&mut self, layout: &mut Layout, traced: &Traced) {
        let file = &traced.path;
        // After `chmod -R +x`, and on some file systems, a token's file looks like a program.
        if is_credential(file) {
            return;
        }
        if layout.shares(file) || layout.share(file).is_some() {
            self.add_way_to(layout, traced);
            self.add_installation(layout, file.parent().unwrap_or(file));
            self.follow_script(layout, file);
        }
    }

    /// Makes the symlinks that lead to a program. One among Node's packages needs those packages.
    fn add_way_to(&mut self, layout: &mut Layout, traced: &Traced) {
        layout.link(traced);
        for (link, _) in &traced.links {
            self.installations.add_packages_around(layout, link.parent().unwrap_or(link));
        }
    }

    fn add_installation(&mut self, layout: &mut Layout, dir: &Path) {
        self.installations.add_around(layout, dir);
        self.add_python_of(layout, dir);
    }

    /// If `dir` has a virtual environment's programs, shares the Python that it was made from.
    fn add_python_of(&mut self, layout: &mut Layout, dir: &Path) {
        let settings = dir.with_file_name("pyvenv.cfg");
        if self.followed.insert(settings.clone()) && settings.exists() && layout.shares(dir) {
            self.add_python(layout, &dir.join("python"));
        }
    }

    /// `script` has no symlink in it.
    fn follow_script(&mut self, layout: &mut Layout, script: &Path) {
        if !self.followed.insert(script.into()) {
            return;
        }
        let Some(text) = read_traced(script, SCRIPT_LIMIT) else { return };
        let home = crate::project::home();
        let Some(wrapper) = Wrapper::read(&text, script, home.as_deref()) else { return };
        if !is_program(script) {
            return;
        }
        wrapper.programs().for_each(|program| self.add(layout, program));
        for code in wrapper.code() {
            self.add_if(layout, code, |file| {
                is_program(file) || file.is_file() && wrapper::is_code(file)
            });
        }
        if let Some(text) = home.and_then(|home| wrapper.with_home_spelled_out(&text, &home)) {
            self.rewritten.insert(script.into(), text);
        }
    }

    /// Puts the rewritten scripts in place, and returns the variables that the programs need.
    pub fn finish(self, layout: &mut Layout) -> Vec<(String, OsString)> {
        for (script, text) in self.rewritten {
            if layout.shares(&script) {
                layout.alter(&script, text);
            }
        }
        self.installations.variables()
    }
}

pub fn leads_to_python(layout: &Layout, path: &Path) -> bool {
    layout.bounds.trace(path).is_ok_and(|traced| {
        let name = traced.path.file_name().unwrap_or_default().to_string_lossy();
        // A version may follow the name, as in `python3.13t`.
        let stem = name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        ["python", "pypy", "graalpy", "platform-python"].contains(&stem)
    })
}

fn is_system(dir: &Path) -> bool {
    SYSTEM.iter().any(|system| dir == Path::new(system))
}

fn is_program(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file()
}
