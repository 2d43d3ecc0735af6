//! From a path as typed to a path in the project.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use crate::bytes::{decode, show};
use crate::error::{Error, Result};
use crate::mounts::{self, ViewMount};
use crate::path::RelPath;
use crate::project::Project;

/// An argument that names one path of a change.
#[derive(clap::Args)]
pub struct PathArg {
    /// A path that the change has
    path: PathBuf,
    /// Take PATH as `status --json` lists it: from the project's root, with \xNN for odd bytes
    #[arg(long)]
    as_listed: bool,
}

impl PathArg {
    pub fn within(&self, paths: &Paths) -> Result<RelPath> {
        if !self.as_listed {
            return paths.relative(&self.path);
        }
        let listed = self.path.to_str().and_then(|text| RelPath::new(decode(text)).ok());
        listed.ok_or_else(|| {
            Error::new(format_args!("{} is not a path as holdfs lists it", show(&self.path)))
                .hint("pass it unchanged from `holdfs status --json`, or leave out --as-listed")
        })
    }
}

pub struct Paths {
    root: PathBuf,
    views: Vec<ViewMount>,
    /// The current directory, if it is in the project or one of its views.
    cwd: Option<PathBuf>,
}

impl Paths {
    /// Relative paths start from the current directory if that is in the project or one of its
    /// views, and otherwise from the project.
    pub fn new(project: &Project) -> Result<Self> {
        let views = project.without_draft().views()?;
        Ok(Self::seen_from(std::env::current_dir().ok(), project.root.clone(), views))
    }

    /// In a jail the view is at the project's own path, and may be at an editor's path too.
    pub fn in_jail(root: PathBuf) -> Result<Self> {
        let identity = |dir: &Path| dir.metadata().ok().map(|stat| (stat.dev(), stat.ino()));
        let mut views = mounts::views()?;
        views.retain(|view| identity(&view.mountpoint) == identity(&root));
        Ok(Self::seen_from(std::env::current_dir().ok(), root, views))
    }

    fn seen_from(cwd: Option<PathBuf>, root: PathBuf, views: Vec<ViewMount>) -> Self {
        let paths = Self { root, views, cwd: None };
        Self { cwd: cwd.filter(|cwd| paths.inside(cwd).is_some()), ..paths }
    }

    /// What relative paths start from.
    fn base(&self) -> &Path {
        self.cwd.as_ref().unwrap_or(&self.root)
    }

    /// Where the current directory is in the project, for `status --follow`.
    pub fn here(&self) -> Option<Value> {
        let cwd = self.cwd.as_ref()?;
        Some(json!({
            "top": show(self.top_around(cwd)),
            "path": RelPath::new(self.inside(cwd)?.as_os_str().as_bytes()).ok()?,
            "view": mounts::view_around(&self.views, cwd).map(|view| view.side),
        }))
    }

    pub fn absolute(&self, typed: &Path) -> PathBuf {
        self.base().join(typed)
    }

    /// What to type here to mean `path`. In a view it stays in that view.
    pub fn typed(&self, path: &RelPath) -> PathBuf {
        let full = self.top_around(self.base()).join(path.as_os_str());
        full.strip_prefix(self.base()).unwrap_or(&full).into()
    }

    /// Symlinks are followed on the way to the project and not within it, where they are
    /// themselves what the rules judge. The path need not exist.
    pub fn relative(&self, typed: &Path) -> Result<RelPath> {
        let mut path = PathBuf::new();
        for component in self.absolute(typed).components() {
            if component == Component::ParentDir {
                path.pop();
                continue;
            }
            path.push(component);
            if self.inside(&path).is_none() && !self.root.starts_with(&path) {
                path = mounts::resolve(&self.views, &path)?;
            }
        }
        let inside = self.inside(&path).ok_or_else(|| {
            let (typed, root) = (show(typed), show(&self.root));
            Error::new(format_args!("{typed} is outside the project {root}"))
                .hint("name another project with `-C DIR`")
        })?;
        RelPath::new(inside.as_os_str().as_bytes())
            .map_err(|invalid| Error::new(format_args!("{} is {invalid}", show(typed))))
    }

    fn inside<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.top_around(path)).ok()
    }

    fn top_around(&self, path: &Path) -> &Path {
        mounts::view_around(&self.views, path).map_or(&self.root, |view| &view.mountpoint)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::version::Side;

    #[test]
    fn a_path_means_the_same_from_the_project_a_view_or_elsewhere() {
        let temp = tempfile::tempdir().unwrap();
        let dir = temp.path().canonicalize().unwrap();
        std::fs::create_dir(dir.join("app")).unwrap();
        symlink("app", dir.join("alias")).unwrap();
        symlink("/", dir.join("app/link")).unwrap();
        let view = ViewMount { mountpoint: dir.join("view"), side: Side::Ide, key: "k".into() };
        let relative = |cwd: &str, typed: &Path| {
            let paths = Paths::seen_from(Some(dir.join(cwd)), dir.join("app"), vec![view.clone()]);
            paths.relative(typed).ok().map(|path| path.to_string())
        };
        for (cwd, typed, expected) in [
            ("app/src", "a.rs".into(), Some("src/a.rs")),
            ("app/src", "./../.envrc".into(), Some(".envrc")),
            ("view/src", "sub/".into(), Some("src/sub")),
            ("elsewhere", "Makefile".into(), Some("Makefile")),
            ("app", ".".into(), Some(".")),
            ("app", "link/etc".into(), Some("link/etc")),
            ("elsewhere", dir.join("alias/link"), Some("link")),
            ("elsewhere", dir.join("view/x"), Some("x")),
            ("app", "../app2/x".into(), None),
            ("app", "a\0".into(), None),
        ] {
            assert_eq!(relative(cwd, &typed).as_deref(), expected, "{typed:?} from {cwd}");
        }
    }
}
