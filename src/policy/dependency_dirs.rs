//! The directories in which tools put other people's code, known by name alone.
//!
//! The rules in `rules/` decide which trees are private. These lists serve other questions,
//! and differ because a name too many has a different cost in each.

use crate::path::RelPath;

pub const NODE_MODULES: &str = "node_modules";
pub const SITE_PACKAGES: &str = "site-packages";
/// Debian's name for `site-packages`.
pub const DIST_PACKAGES: &str = "dist-packages";
const VENDOR: &str = "vendor";

/// Only installers write in these. A name too many would let a person's own script go unread, so
/// `vendor`, which projects check in and edit, is not among them.
const INSTALLED: [&str; 2] = [NODE_MODULES, SITE_PACKAGES];

/// These have packages, as against build output. A name too many would reveal a secret there.
const PACKAGES: [&str; 5] = [NODE_MODULES, SITE_PACKAGES, DIST_PACKAGES, VENDOR, ".pnpm-store"];

/// Besides dot-directories, only these can be private trees. A name too many costs one verdict.
const MAYBE_PRIVATE: [&str; 9] = [
    NODE_MODULES,
    VENDOR,
    "__pycache__",
    "target",
    "build",
    "builddir",
    "_build",
    "deps",
    "dist-newstyle",
];

/// Whether `path` is in an installed package, so that what it names is not looked for.
pub fn is_installed(path: &RelPath) -> bool {
    path.names().any(|name| has(&INSTALLED, name))
}

/// Whether a certificate or key at `path` is one that a dependency ships, and not the project's
/// secret. The verdict cannot tell: an agent can make any directory a tree by writing a marker.
pub fn ships_secrets(path: &RelPath) -> bool {
    path.names().any(|name| has(&PACKAGES, name))
}

/// Whether a directory of this name can be a private tree. For a walk of the project, asking the
/// rules about each directory would cost more than the walk.
pub fn may_be_private(name: &[u8]) -> bool {
    name.starts_with(b".") || has(&MAYBE_PRIVATE, name)
}

/// Whether the private tree at `root` has installed packages, which an old copy gets wrong. A build
/// tree is brought up to date by the next build. A name too many costs a warning.
pub fn is_dependency_tree(root: &RelPath) -> bool {
    root.names().any(|name| has(&PACKAGES, name)) || has(&["deps", ".terraform"], root.name())
}

fn has(list: &[&str], name: &[u8]) -> bool {
    list.iter().any(|listed| listed.as_bytes() == name)
}
