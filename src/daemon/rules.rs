//! Gathers a project's rule files.

use std::path::Path;
use std::sync::Arc;

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::path::RelPath;
use crate::policy::{Options, Policy, RuleFile};
use crate::project::Project;
use crate::tree::Tree;
use crate::version::Kind;

pub fn load(project: &Project, options: &Options) -> Result<Arc<Policy>> {
    // A dangling symlink is an error, not an absence: the user meant rules to be there.
    let present = project.rule_files().into_iter().filter(|path| path.symlink_metadata().is_ok());
    let user = present.map(|path| RuleFile::read(&path)).collect::<Result<Vec<_>>>()?;
    let in_project = read_in_project(&project.root)?;
    Policy::new(options, &user, in_project.as_ref()).map(Arc::new)
}

fn read_in_project(root: &Path) -> Result<Option<RuleFile>> {
    let (full, path) =
        (root.join(Policy::IN_PROJECT), RelPath::new(Policy::IN_PROJECT).expect("a valid path"));
    let reading = format!("read {}", show(&full));
    let tree = Tree::new(root).doing(format_args!("open {}", show(root)))?;
    let Some(stat) = tree.stat(&path).doing(&reading)? else { return Ok(None) };
    let limit = RuleFile::LIMIT;
    match tree.read(&path, limit).doing(&reading)?.filter(|_| stat.shape.kind == Kind::File) {
        Some(bytes) => RuleFile::new(&full, bytes).map(Some),
        None => Err(Error::new(format_args!(
            "{} is not a plain file of at most {limit} bytes",
            show(&full)
        ))
        .hint("put the rules themselves there; holdfs follows no symlink in the project")),
    }
}
