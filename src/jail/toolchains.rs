//! The programs on the user's `PATH`, with what they need in order to run and no more.
//!
//! Each is shared at its own path. `HOME` is another directory in the jail, so caches go there,
//! and a version manager is told by its variable where its installations are.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::bounds::Stop;
use super::layout::Layout;
use super::system::entries;

/// A version manager's program, the variable that names its directory, and the default for that.
const MANAGERS: [(&str, &str, &str); 9] = [
    ("asdf", "ASDF_DATA_DIR", ".asdf"),
    ("goenv", "GOENV_ROOT", ".goenv"),
    ("mise", "MISE_DATA_DIR", ".local/share/mise"),
    ("nodenv", "NODENV_ROOT", ".nodenv"),
    ("pyenv", "PYENV_ROOT", ".pyenv"),
    ("rbenv", "RBENV_ROOT", ".rbenv"),
    ("rustup", "RUSTUP_HOME", ".rustup"),
    ("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("volta", "VOLTA_HOME", ".volta"),
];

/// A directory with one of these is one installation, and is needed whole: a virtual environment,
/// conda, Go, a JDK, Homebrew, Maven, Codex.
const INSTALLATIONS: [&str; 7] = [
    "pyvenv.cfg",
    "conda-meta",
    "pkg/tool",
    "lib/jvm.cfg",
    "Cellar",
    "bin/m2.conf",
    "codex-package.json",
];

/// What programs in any other `bin` directory need from beside it.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];

/// Where tools keep tokens within an installation.
const CREDENTIALS: &str = ".condarc .env .netrc .npmrc .pypirc condarc conf/settings.xml \
    config.toml credentials credentials.toml etc/npmrc pip.conf";

#[derive(Default)]
pub struct Toolchains {
    /// The entries of `PATH` that work in the jail.
    pub path: Vec<PathBuf>,
    pub variables: Vec<(&'static str, PathBuf)>,
    /// The directories whose surroundings have been shared.
    seen: BTreeSet<PathBuf>,
}

impl Toolchains {
    /// `program` is the command's first word.
    pub fn add(layout: &mut Layout, program: &OsStr) -> Self {
        let mut found = Self::default();
        for dir in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
            if !found.path.contains(&dir) && found.add_path_entry(layout, &dir) {
                found.path.push(dir);
            }
        }
        for (manager, variable, default) in MANAGERS {
            let default = layout.bounds.home.as_ref().map(|home| home.join(default));
            let Some(root) = env::var_os(variable).map(PathBuf::from).or(default) else { continue };
            let used = found.path.iter().any(|dir| dir.starts_with(&root))
                || found.find(layout, manager.as_ref()).is_some();
            if used && let Some(root) = share_installation(layout, &root) {
                found.variables.push((variable, root));
            }
        }
        // asdf and mise find it above the project.
        if let Some(home) = &layout.bounds.home {
            layout.share(home.join(".tool-versions"));
        }
        // The system's directories are too long to search for symlinks that leave them.
        if let Some(program) = found.find(layout, program) {
            found.add_link(layout, &program);
        }
        found
    }

    fn find(&self, layout: &Layout, name: &OsStr) -> Option<PathBuf> {
        let is_name = !name.as_encoded_bytes().contains(&b'/');
        let mut candidates = self.path.iter().map(|dir| dir.join(name));
        candidates.find(|program| is_name && layout.bounds.trace(program).is_ok())
    }

    /// Returns whether the entry is of use in the jail.
    fn add_path_entry(&mut self, layout: &mut Layout, entry: &Path) -> bool {
        let dir = match layout.bounds.trace(entry) {
            Ok(traced) if !layout.bounds.surrounds(&traced.path) => layout.share(entry),
            Err(Stop::Project) => return true,
            _ => None,
        };
        let Some(dir) = dir else { return false };
        self.add_surroundings(layout, &dir);
        if !["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| dir == Path::new(system))
        {
            for entry in entries(&dir) {
                match entry.file_type() {
                    Ok(kind) if kind.is_symlink() => self.add_link(layout, &entry.path()),
                    Ok(kind) if kind.is_socket() || kind.is_fifo() => layout.hide(entry.path()),
                    _ => {}
                }
            }
        }
        true
    }

    /// Shares the program that a symlink leads to. A link to anything else shares nothing.
    fn add_link(&mut self, layout: &mut Layout, link: &Path) {
        let Ok(traced) = layout.bounds.trace(link) else { return };
        let program = &traced.path;
        if layout.shares(program) {
            return layout.link(&traced);
        }
        let runs = rustix::fs::access(program, rustix::fs::Access::EXEC_OK).is_ok();
        if runs && program.is_file() && layout.share(link).is_some() {
            self.add_surroundings(layout, program.parent().unwrap_or(program));
        }
    }

    /// Shares the installation that programs in `dir` belong to.
    fn add_surroundings(&mut self, layout: &mut Layout, dir: &Path) {
        if !self.seen.insert(dir.into()) {
            return;
        }
        let is_named = |path: &Path, name| path.file_name().is_some_and(|last| last == name);
        let packages = dir.ancestors().filter(|up| is_named(up, "node_modules")).last();
        let in_opt = dir.ancestors().find(|up| up.parent() == Some("/opt".as_ref()));
        let in_store = dir.ancestors().find(|up| *up == Path::new("/nix/store"));
        for whole in [packages, in_opt, in_store].into_iter().flatten() {
            if !layout.bounds.surrounds(whole) {
                share_installation(layout, whole);
            }
        }
        hide_credentials(layout, dir);
        let is_bin = ["bin", "sbin", "condabin"].iter().any(|name| is_named(dir, name));
        let Some(prefix) = dir.parent().filter(|up| is_bin && !layout.bounds.is_too_wide(up))
        else {
            return;
        };
        hide_credentials(layout, prefix);
        if is_named(prefix, ".local") {
            // Its `share` and `state` are the user's data. `lib` has what pip and npm installed.
            if layout.share(prefix.join("lib")).is_some() {
                self.variables.push(("PYTHONUSERBASE", prefix.into()));
            }
        } else if INSTALLATIONS.iter().any(|mark| prefix.join(mark).exists()) {
            layout.share(prefix);
            self.add_link(layout, &prefix.join("bin/python"));
        } else if !prefix.join(".git").exists() && !layout.bounds.surrounds(prefix) {
            for part in BESIDE_BIN {
                layout.share(prefix.join(part));
            }
        }
    }
}

fn share_installation(layout: &mut Layout, root: &Path) -> Option<PathBuf> {
    layout.share(root).inspect(|root| hide_credentials(layout, root))
}

fn hide_credentials(layout: &mut Layout, dir: &Path) {
    CREDENTIALS.split(' ').for_each(|name| layout.hide(dir.join(name)));
}
