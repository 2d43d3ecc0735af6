//! The rules of a repository in which the project is only a subdirectory.

use super::hidden::Hiding;
use super::layer::Layer;
use super::subject::{Finding, Subject};
use super::{Context, RuleFile, Site, user};
use crate::error::Result;
use crate::path::RelPath;

/// A `.holdfs.ron` above the project. Its globs count from its own directory.
pub struct OuterRules {
    file: RuleFile,
    layer: Layer,
    hidings: Vec<Hiding>,
    /// The project's path from that directory.
    project: RelPath,
}

/// The project, as seen from above.
struct FromAbove<'a> {
    project: &'a RelPath,
    inside: &'a dyn Context,
}

/// Outside the project each answer is the one under which a rule applies.
impl Context for FromAbove<'_> {
    fn exists(&self, path: &RelPath) -> bool {
        path.strip_prefix(self.project).is_none_or(|path| self.inside.exists(&path))
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        path.strip_prefix(self.project).is_none_or(|path| self.inside.exists_real(&path))
    }

    fn tracked(&self, path: &RelPath) -> bool {
        path.strip_prefix(self.project).is_some_and(|path| self.inside.tracked(&path))
    }
}

impl OuterRules {
    /// `site` is the directory that has the file.
    pub fn new(site: &Site, file: RuleFile, project: RelPath) -> Result<Self> {
        let user::Rules { layer, hidings } = user::tightening(site, Some(&file))?;
        let hidings = hidings.into_iter().map(|hiding| hiding.above(&project)).collect();
        Ok(Self { file, layer, hidings, project })
    }

    pub(super) fn hidings(&self) -> &[Hiding] {
        &self.hidings
    }

    pub(super) fn file(&self) -> &RuleFile {
        &self.file
    }

    /// What these rules make of the verdict `below`.
    pub(super) fn overrule<'a>(&'a self, subject: &Subject, below: Finding<'a>) -> Finding<'a> {
        let lowered = self.project.as_bytes().to_ascii_lowercase();
        let keys = lowered.split(|&byte| byte == b'/').chain(subject.keys.iter().copied());
        let path = self.project.append(subject.path);
        let from_above = Subject {
            path: &path,
            shape: subject.shape,
            context: &FromAbove { project: &self.project, inside: subject.context },
            raw: &Vec::from_iter(path.names()),
            keys: &Vec::from_iter(keys),
        };
        let levels = self.project.depth();
        let below = Finding { tree: below.tree.map(|depth| depth + levels), ..below };
        let found = user::overrule(&self.layer, &from_above, below);
        // A tree that starts above the project is one tree for each name at the project's top.
        Finding { tree: found.tree.map(|depth| depth.saturating_sub(levels).max(1)), ..found }
    }
}
