//! The checks behind the grounds that need no person. Each proof names a path with its old and its
//! new version, and covers nothing else.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::transition::Transition;
use crate::git_pointer;
use crate::holding::Edit;
use crate::path::RelPath;
use crate::policy::{Context, Inspector, Merge, Policy, Verdict};
use crate::version::{Kind, Shape, Version};

/// A file's shape and its whole content.
type Text<'a> = (Shape, &'a [u8]);

fn version_of((shape, content): Text) -> Version {
    Version::of(shape, content)
}

/// An edit in which an inspector finds nothing that would run.
pub struct Inert {
    inspector: Inspector,
    path: RelPath,
    old: Option<Version>,
    new: Version,
}

impl Inert {
    /// The inspector is that of the rule which holds `path`. Another would not know what runs there.
    pub fn prove(
        policy: &Policy,
        around: &dyn Context,
        path: &RelPath,
        old: Option<Text>,
        new: Text,
    ) -> Option<Self> {
        let (old_shape, (shape, content)) = (old.map(|(shape, _)| shape), new);
        let decision = policy.judge(path, shape, around);
        let inspector = policy.inspect(decision.rule())?;
        // Only the permission bits that a umask takes away may differ.
        let keeps_mode = old_shape
            .is_none_or(|old| old.kind == Kind::File && (old.mode ^ shape.mode) & !0o066 == 0);
        let has_plain_mode =
            shape.mode & !inspector.allowed_mode() == 0 || old_shape == Some(shape);
        let is_inert = decision.verdict() == Verdict::Hold
            && shape.kind == Kind::File
            && keeps_mode
            && has_plain_mode
            && inspector.is_inert(path, old.map(|(_, content)| content), content);
        let (path, old, new) = (path.clone(), old.map(version_of), version_of(new));
        is_inert.then_some(Self { inspector, path, old, new })
    }

    /// Whether the file's directory may be made for it, with this shape.
    pub fn may_make_directory(&self, shape: Shape) -> bool {
        self.inspector.makes_directory(&self.path) && shape.is_dir() && shape.mode & !0o2775 == 0
    }

    pub(super) fn covers(&self, (path, from, to): Transition) -> bool {
        let makes_directory = *path == self.path.parent()
            && from.is_none()
            && to.is_some_and(|dir| self.may_make_directory(dir.shape()));
        makes_directory || (path, from, to) == (&self.path, self.old, Some(self.new))
    }
}

/// The real file with the inert edits of a held one.
pub struct Merged {
    path: RelPath,
    lock: Option<RelPath>,
    old: Option<Version>,
    new: Version,
}

impl Merged {
    /// Merges `held` and `real`, which both began as `base`. `None` if they cannot be merged. The
    /// proof is there if the real file changes. It keeps its mode.
    pub fn prove(
        inspector: Inspector,
        path: &RelPath,
        base: Option<&[u8]>,
        (held_shape, held): Text,
        real: Option<Text>,
    ) -> Option<(Merge, Option<Self>)> {
        if real.is_none() && held_shape.mode & !inspector.allowed_mode() != 0 {
            return None;
        }
        let (shape, real_content) = real.unzip();
        let merge = inspector.merge(path, base, held, real_content)?;
        let changed = merge.real.as_deref().filter(|merged| Some(*merged) != real_content);
        let proof = changed.map(|merged| Self {
            path: path.clone(),
            lock: inspector.lock(path),
            old: real.map(version_of),
            new: Version::of(shape.unwrap_or(held_shape), merged),
        });
        Some((merge, proof))
    }

    pub(super) fn has_lock(&self, lock: &RelPath) -> bool {
        self.lock.as_ref() == Some(lock)
    }

    pub(super) fn covers(&self, edit: Transition) -> bool {
        edit == (&self.path, self.old, Some(self.new))
    }
}

/// The held files of a new git directory, each of which an inspector has cleared.
pub struct NewRepository(BTreeMap<RelPath, Version>);

impl NewRepository {
    /// `None` unless each of `parts` is new, and is inert or one of the usual directories. `read`
    /// gives the content of a part.
    pub fn prove(
        dir: &RelPath,
        parts: &[Edit],
        read: impl Fn(&Edit) -> io::Result<Option<Vec<u8>>>,
    ) -> io::Result<Option<Self>> {
        let mut cleared = BTreeMap::new();
        for part @ Edit { path, .. } in parts {
            let (Some(name), None, Some(new)) = (path.strip_prefix(dir), part.old, part.new) else {
                return Ok(None);
            };
            let inspector = match name.as_bytes() {
                b"" | b"hooks" | b"info" | b"branches" if new.is_dir() => None,
                b"config" => Some(Inspector::GitConfig),
                b"info/exclude" => Some(Inspector::GitExclude),
                name if name.starts_with(b"hooks/") => Some(Inspector::LfsHook),
                _ => return Ok(None),
            };
            if let Some(inspector) = inspector {
                let content = read(part)?.filter(|text| Version::of(new.shape(), text) == new);
                let is_inert = content.is_some_and(|text| inspector.is_inert(path, None, &text));
                if new.kind != Kind::File || !is_inert {
                    return Ok(None);
                }
            }
            cleared.insert(path.clone(), new);
        }
        Ok(Some(Self(cleared)))
    }

    pub(super) fn covers(&self, (path, from, to): Transition) -> bool {
        from.is_none() && to.is_some() && self.0.get(path) == to.as_ref()
    }
}

/// A new file `.git` that leads to a git directory in the project, wherever the project is.
pub struct Pointer {
    path: RelPath,
    text: Vec<u8>,
}

impl Pointer {
    /// For the work tree at `root`, whose git directory is `dir`.
    pub fn new(root: &RelPath, dir: &RelPath) -> Self {
        let target = [&b"../".repeat(root.depth())[..], dir.as_bytes()].concat();
        let text = git_pointer::text(OsStr::from_bytes(&target).as_ref());
        Self { path: crate::git::at(root, ".git"), text }
    }

    pub fn path(&self) -> &RelPath {
        &self.path
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub(super) fn covers(&self, (path, from, to): Transition) -> bool {
        let is_pointer =
            |new: Version| new.kind == Kind::File && new == Version::of(new.shape(), &self.text);
        *path == self.path && from.is_none() && to.is_some_and(is_pointer)
    }
}
