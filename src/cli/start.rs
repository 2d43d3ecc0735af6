//! Where a jail's command starts: in the project, or at the path of the IDE view that the run was
//! started from.

use std::env;
use std::path::{Component, Path, PathBuf};

use super::paths::Paths;
use crate::error::Result;
use crate::mounts;
use crate::path::RelPath;
use crate::project::Project;
use crate::version::Side;

pub struct Start {
    /// The mount point of the IDE view, if the run was started from one.
    pub editors_path: Option<PathBuf>,
    /// The directory, from the project's top.
    pub here: RelPath,
    /// The same directory as the jail names it. Symlinks may lead to the view.
    pub cwd: PathBuf,
}

impl Start {
    /// A view that `dash_c` names comes before the one around the current directory.
    pub fn find(project: &Project, paths: &Paths, dash_c: Option<&Path>) -> Result<Self> {
        let views = project.without_draft().views()?;
        let resolve = |dir: &Path| mounts::resolve(&views, dir).ok();
        let current = env::current_dir().unwrap_or_default();
        // An editor that opened a symlink to the view says so in `PWD`.
        let shells = env::var_os("PWD").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let current =
            shells.filter(|dir| resolve(dir).as_ref() == Some(&current)).unwrap_or(current);
        let in_ide_view = |named: PathBuf| {
            let view = mounts::view_around(&views, &resolve(&named)?)?;
            (view.side == Side::Ide).then(|| (view.mountpoint.clone(), named))
        };

        let mut here = paths.relative(Path::new("."))?;
        let by_option = dash_c.and_then(|dir| in_ide_view(current.join(dir)));
        let Some((top, named)) = by_option.or_else(|| in_ide_view(current)) else {
            return Ok(Self { editors_path: None, cwd: beneath(&project.root, &here), here });
        };
        let named_part = paths.relative(&named)?;
        if !named_part.is_root() {
            here = named_part;
        }
        let direct = beneath(&top, &here);
        let keeps_name = resolve(&named).as_ref() == Some(&direct)
            && named.components().all(|part| part != Component::ParentDir);
        let cwd = if keeps_name { named.components().collect() } else { direct };
        Ok(Self { editors_path: Some(top), here, cwd })
    }

    /// The project's top, by the same way.
    #[must_use]
    pub fn at_top(self, project: &Project) -> Self {
        let cwd = self.editors_path.clone().unwrap_or_else(|| project.root.clone());
        Self { here: RelPath::root(), cwd, ..self }
    }
}

fn beneath(top: &Path, path: &RelPath) -> PathBuf {
    top.join(path.as_os_str()).components().collect()
}
