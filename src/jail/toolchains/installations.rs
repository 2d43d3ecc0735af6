//! Which directories around a program belong to its installation.
//!
//! A directory comes in whole only if something shows that it holds an installation and nothing
//! else. Of any other directory, the jail gets the parts that programs conventionally need.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::jail::layout::Layout;
use crate::jail::system::entries;

/// A directory with one of these is one installation: a virtual environment, conda, Go, a JDK,
/// Homebrew, Maven, Codex, Composer's packages, code-server, openvscode-server.
const MARKS: &str = "pyvenv.cfg conda-meta pkg/tool lib/jvm.cfg Cellar bin/m2.conf \
    codex-package.json composer/autoload_real.php lib/vscode/product.json out/server-main.js";

/// Installers unpack each version into a directory of its name, one or two levels beneath these.
const VERSION_LISTS: [&str; 4] = ["candidates", "installs", "releases", "versions"];

/// What programs in any other `bin` directory need from beside it.
const PARTS: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];

/// What the programs of Ruby's gems need from beside their `bin`.
const GEM_PARTS: [&str; 3] = ["specifications", "gems", "extensions"];

/// Where tools keep tokens within an installation. The jail gets these files empty.
const CREDENTIALS: &str = ".condarc .env .netrc .npmrc .pypirc condarc config.toml credentials \
    credentials.toml etc/npmrc pip.conf pipx_metadata.json uv-receipt.toml";

/// Maven's settings have its passwords, and it refuses an empty file.
const MAVEN_SETTINGS: (&str, &str) = ("conf/settings.xml", "<settings/>\n");

/// Where agents keep their logins. Covering one is not enough: the agent replaces the file when
/// it refreshes its token, and the cover goes with the old file.
const LOGINS: &str = ".credentials.json auth.json oauth_creds.json secrets.json secrets.yaml";

#[derive(Default)]
pub struct Installations {
    /// The directories whose surroundings have been shared.
    seen: BTreeSet<PathBuf>,
    /// The trees of Node's packages that have been shared.
    packages: BTreeSet<PathBuf>,
    python_user_base: Option<PathBuf>,
    gem_homes: Vec<PathBuf>,
}

impl Installations {
    /// Shares the installation that programs in `dir` belong to.
    pub fn add_around(&mut self, layout: &mut Layout, dir: &Path) {
        if !self.seen.insert(dir.into()) {
            return;
        }
        self.add_packages_around(layout, dir);
        let in_opt = dir.ancestors().find(|up| up.parent() == Some("/opt".as_ref()));
        let in_store = dir.ancestors().find(|up| *up == Path::new("/nix/store"));
        for whole in [in_opt, in_store].into_iter().flatten() {
            if !layout.bounds.surrounds(whole) {
                share_whole_around(layout, whole, dir);
            }
        }
        hide_credentials(layout, dir);
        let is_bin = ["bin", "sbin", "condabin"].iter().any(|name| dir.ends_with(name));
        let prefix = if is_bin { dir.parent() } else { Some(dir).filter(|dir| has_version(dir)) };
        if let Some(prefix) = prefix.filter(|prefix| !layout.bounds.is_too_wide(prefix)) {
            self.add_prefix(layout, prefix, dir);
        }
    }

    /// `dir` has the programs, and is `prefix` or its `bin`.
    fn add_prefix(&mut self, layout: &mut Layout, prefix: &Path, dir: &Path) {
        if prefix.ends_with(".local") {
            // Its `share` and `state` are the user's data. `lib` has what pip and npm installed.
            if layout.share(prefix.join("lib")).is_some() {
                self.python_user_base = Some(prefix.into());
            }
            return;
        }
        let is_users_own = prefix.join(".git").exists() || layout.bounds.surrounds(prefix);
        let is_whole = MARKS.split(' ').any(|mark| prefix.join(mark).exists())
            || !is_users_own && is_listed_version(prefix);
        if is_whole && share_whole_around(layout, prefix, dir).is_some() {
            return;
        }
        if !is_users_own {
            let has_gems = prefix.join(GEM_PARTS[0]).is_dir();
            for part in if has_gems { &GEM_PARTS[..] } else { &PARTS[..] } {
                layout.share(prefix.join(part));
            }
            self.gem_homes.extend(has_gems.then(|| prefix.into()));
        }
        hide_credentials(layout, prefix);
    }

    /// Shares the tree of Node's packages that `path` is in, since each package needs the others.
    pub fn add_packages_around(&mut self, layout: &mut Layout, path: &Path) {
        // pnpm links packages to each other within `.pnpm`, or within `store/VERSION/links`.
        let is_tree = |dir: &&Path| {
            dir.ends_with("node_modules")
                || dir.ends_with(".pnpm")
                || dir.ends_with("links") && dir.with_file_name("files").is_dir()
        };
        if path.iter().any(|name| name == "node_modules")
            && let Some(tree) = path.ancestors().filter(is_tree).last()
            && self.packages.insert(tree.into())
            && !layout.bounds.surrounds(tree)
        {
            share_whole(layout, tree);
        }
    }

    /// What tells interpreters about the installations that they would look for in `HOME`.
    pub fn variables(self) -> Vec<(String, OsString)> {
        let python = self.python_user_base.map(|base| ("PYTHONUSERBASE".into(), base.into()));
        // The empty entry at the end stands for Ruby's own directories.
        let homes = self.gem_homes.iter().map(PathBuf::as_path).chain([Path::new("")]);
        let gems = std::env::join_paths(homes).ok().filter(|path| !path.is_empty());
        python.into_iter().chain(gems.map(|path| ("GEM_PATH".into(), path))).collect()
    }
}

/// Shares a directory without its tokens, and says where it is. One with a login is not shared.
pub fn share_whole(layout: &mut Layout, root: &Path) -> Option<PathBuf> {
    if has_login(&layout.bounds.trace(root).ok()?.path) {
        return None;
    }
    layout.share(root).inspect(|root| hide_credentials(layout, root))
}

/// As [`share_whole`], unless there is a login on the way from `root` to the programs in `dir`.
fn share_whole_around(layout: &mut Layout, root: &Path, dir: &Path) -> Option<PathBuf> {
    if dir.ancestors().take_while(|up| *up != root).any(has_login) {
        return None;
    }
    share_whole(layout, root)
}

pub fn is_credential(file: &Path) -> bool {
    LOGINS.split(' ').chain(CREDENTIALS.split(' ')).any(|name| file.ends_with(name))
}

pub fn has_login(dir: &Path) -> bool {
    LOGINS.split(' ').any(|name| dir.join(name).symlink_metadata().is_ok())
}

/// Hides the tokens in each version that a version manager has installed beneath `root`.
pub fn hide_credentials_of_versions(layout: &mut Layout, root: &Path) {
    let directories = |dir: PathBuf| {
        let is_dir = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        entries(dir).filter(is_dir).map(|entry| entry.path())
    };
    let of_each_tool = ["installs", "tools/image"].map(|list| directories(root.join(list)));
    let lists = of_each_tool.into_iter().flatten().chain([root.join("versions")]);
    lists.flat_map(directories).for_each(|version| hide_credentials(layout, &version));
}

fn hide_credentials(layout: &mut Layout, dir: &Path) {
    let present = |name: &str| Some(dir.join(name)).filter(|file| file.symlink_metadata().is_ok());
    CREDENTIALS.split(' ').filter_map(present).for_each(|file| layout.hide(file));
    match present(MAVEN_SETTINGS.0) {
        Some(settings) if layout.shares(dir) => layout.alter(&settings, MAVEN_SETTINGS.1.into()),
        // A later entry of `PATH` may bring a directory around it.
        Some(settings) => layout.hide(settings),
        None => {}
    }
}

/// Whether a directory's name has a version in it, as `zig-0.14.0` has.
fn has_version(dir: &Path) -> bool {
    let name = dir.file_name().unwrap_or_default().as_encoded_bytes();
    name.windows(3).any(|three| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9']))
}

fn is_listed_version(dir: &Path) -> bool {
    let is_list = |up: &Path| VERSION_LISTS.iter().any(|name| up.ends_with(name));
    has_version(dir) && dir.ancestors().skip(1).take(2).any(is_list)
}
