//! The question and the answer as the parts of the policy pass them around. A *depth* names the
//! path or one of its ancestors by its number of names, so that no path is built until needed.

use std::sync::Arc;

use super::{Builtin, Context, Decision, RuleInfo, Verdict};
use crate::path::RelPath;
use crate::version::{Kind, Shape};

/// A path under one spelling.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub path: &'a RelPath,
    pub shape: Shape,
    pub context: &'a dyn Context,
    /// The names as written.
    pub raw: &'a [&'a [u8]],
    /// The same names as globs see them.
    pub keys: &'a [&'a [u8]],
}

impl Subject<'_> {
    /// Asks about `path` as written, but for the case of ASCII letters.
    pub fn with<T>(
        path: &RelPath,
        shape: Shape,
        context: &dyn Context,
        ask: impl FnOnce(&Subject) -> T,
    ) -> T {
        let raw: Vec<&[u8]> = path.names().collect();
        let lowered = path.as_bytes().to_ascii_lowercase();
        let keys: Vec<&[u8]> = lowered.split(|&b| b == b'/').take(raw.len()).collect();
        ask(&Subject { path, shape, context, raw: &raw, keys: &keys })
    }

    pub fn depth(&self) -> usize {
        self.raw.len()
    }

    pub fn is_dir(&self, depth: usize) -> bool {
        depth < self.depth() || self.shape.is_dir()
    }

    /// The rule for a shape that can run, or lead elsewhere, whatever its name.
    pub fn active_shape(&self) -> Option<Builtin> {
        match self.shape.kind {
            Kind::Symlink => Some(Builtin::Symlink),
            Kind::File if self.shape.mode & 0o111 != 0 => Some(Builtin::Executable),
            _ => None,
        }
    }
}

/// `name` in `dir`, for a name that is a constant or comes from a valid path.
pub fn child(dir: &RelPath, name: impl AsRef<[u8]>) -> RelPath {
    dir.join(name).expect("the name is valid")
}

#[derive(Clone, Copy)]
pub struct Finding<'a> {
    pub verdict: Verdict,
    pub rule: &'a Arc<RuleInfo>,
    /// The depth of the tree that is decided as a whole.
    pub tree: Option<usize>,
}

impl Finding<'_> {
    pub fn rooted(self, depth: usize) -> Self {
        Self { tree: Some(depth), ..self }
    }

    pub fn is_git_state(&self) -> bool {
        self.verdict == Verdict::Private && self.rule.is_git_state()
    }

    pub fn decision(&self, path: &RelPath, context: &dyn Context) -> Decision {
        let named = self.is(Builtin::Named).then(|| context.named(path)).flatten();
        let (rule, tree) =
            (named.unwrap_or(self.rule).clone(), self.tree.map(|depth| path.prefix(depth)));
        Decision::new(self.verdict, rule, tree)
    }

    pub fn is(&self, builtin: Builtin) -> bool {
        Arc::ptr_eq(self.rule, Finding::from(builtin).rule)
    }
}
