//! Parsers that can show an edit to a held file to be inert. Whatever two parsers could read
//! differently is not.

pub mod document;
mod files;
mod git_config;
mod git_exclude;
mod ignore_list;
mod lfs_hooks;
pub mod lock;
mod sources;
pub mod style_sheet;

use self::files::{SPECS, Spec};
pub use self::git_exclude::patterns as ignore_patterns;
use super::RuleInfo;
use super::packs::PACKS;
use crate::path::RelPath;
use crate::policy::pack_ids;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inspector {
    GitConfig,
    GitExclude,
    StyleSheet,
    IgnoreList,
    LfsHook,
    /// The files that `rules/inspect/` describes under this rule's id.
    Files(&'static str),
}

/// A held file's three contents, once its inert edits have landed and the host's have reached it.
#[derive(Debug, PartialEq, Eq)]
pub struct Merge {
    /// `None` if the real tree is still without the file.
    pub real: Option<Vec<u8>>,
    /// Differs from `real` by what still waits.
    pub held: Vec<u8>,
    /// Differs from `real` by what is in conflict.
    pub base: Option<Vec<u8>>,
}

impl Inspector {
    /// No inspector reads a larger file.
    pub const LIMIT: u64 = 16 << 20;

    /// The inspector of a rule in `rules/`.
    pub(super) fn for_rule(id: &str) -> Option<Self> {
        match id {
            pack_ids::GIT_CONFIG => Some(Self::GitConfig),
            pack_ids::GIT_EXCLUSIONS => Some(Self::GitExclude),
            pack_ids::GIT_HOOKS => Some(Self::LfsHook),
            pack_ids::IGNORE_LIST => Some(Self::IgnoreList),
            _ => SPECS.iter().find(|spec| spec.rule == id).map(|spec| Self::Files(&spec.rule)),
        }
    }

    fn spec(self, path: &RelPath) -> Option<&'static Spec> {
        SPECS.iter().find(|spec| self == Self::Files(&spec.rule) && spec.has_name_of(path))
    }

    /// A rule may hold more kinds of file than its inspector reads.
    pub fn reads(self, path: &RelPath) -> bool {
        match self {
            Self::LfsHook => lfs_hooks::name(path).is_some(),
            Self::Files(_) => self.spec(path).is_some(),
            _ => true,
        }
    }

    /// The permission bits that a new file may have, and still land unasked.
    pub fn allowed_mode(self) -> u32 {
        if self == Self::LfsHook { 0o775 } else { 0o664 }
    }

    /// Whether the directory of `path` is one that may be made for it unasked.
    pub fn makes_directory(self, path: &RelPath) -> bool {
        let name = self.spec(path).and_then(|it| it.directory.as_ref());
        self == Self::LfsHook || name.is_some_and(|it| it.as_bytes() == path.parent().name())
    }

    /// The inspector that understands what `rule` holds. Whether it may land anything is for
    /// [`super::Policy::inspect`] to say.
    pub fn of(rule: &RuleInfo) -> Option<Self> {
        PACKS.inspector(rule)
    }

    /// Whether `new` may replace `old`, the real tree's content if it has the file, unasked.
    pub fn is_inert(self, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> bool {
        match self.spec(path) {
            Some(spec) => {
                self.uninspectable(path, old, new).is_none() && spec.is_inert(path, old, new)
            }
            None => self.reasons(path, old, new).is_empty(),
        }
    }

    /// Why the edit is not inert, in sentences whose subject is the edit. They quote the file, so
    /// they need escaping.
    pub fn reasons(self, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> Vec<String> {
        if let Some(reason) = self.uninspectable(path, old, new) {
            return vec![reason];
        }
        match self {
            Self::GitConfig => git_config::reasons(path, old, new),
            Self::StyleSheet => style_sheet::reasons(path, old.unwrap_or_default(), new),
            Self::GitExclude => git_exclude::reasons(path, old.unwrap_or_default(), new),
            Self::IgnoreList => ignore_list::reasons(old.unwrap_or_default(), new),
            Self::LfsHook => lfs_hooks::reasons(path, old, new),
            Self::Files(_) => match self.spec(path) {
                Some(spec) => spec.reasons(path, old, new),
                None => vec!["is to a kind of file that no inspector reads".into()],
            },
        }
    }

    /// The reason that the new content cannot be judged at all.
    fn uninspectable(self, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> Option<String> {
        let is_pointer =
            || new.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"oid sha256:"));
        self.too_large(path, larger(old, new)).or_else(|| {
            is_pointer().then(|| "makes a Git LFS pointer, which stands for other content".into())
        })
    }

    /// The reason that no file of this size is inert, if it is past the limit.
    pub fn too_large(self, path: &RelPath, size: u64) -> Option<String> {
        let may_be_long =
            matches!(self, Self::GitExclude | Self::StyleSheet) || lock::is_lock(path);
        let limit = if may_be_long { Self::LIMIT } else { 1 << 20 };
        (size > limit)
            .then(|| format!("is not inspected: the file is larger than {} MiB", limit >> 20))
    }

    /// Whether it can land a part of an edit, with [`Self::merge`].
    pub fn merges(self) -> bool {
        self == Self::GitConfig
    }

    /// Merges `held` and `real`, which both began as `base`. `None` if they cannot be merged.
    pub fn merge(
        self,
        path: &RelPath,
        base: Option<&[u8]>,
        held: &[u8],
        real: Option<&[u8]>,
    ) -> Option<Merge> {
        let mut texts = [base, Some(held), real].into_iter().flatten();
        let fits = texts.all(|text| self.too_large(path, text.len() as u64).is_none());
        match self {
            Self::GitConfig if fits => git_config::merge(path, base, held, real),
            _ => None,
        }
    }

    /// The file by which the host's tool keeps other writers of `path` out.
    pub fn lock(self, path: &RelPath) -> Option<RelPath> {
        let lock = RelPath::new([path.as_bytes(), b".lock"].concat());
        lock.ok().filter(|_| self == Self::GitConfig)
    }
}

fn larger(old: Option<&[u8]>, new: &[u8]) -> u64 {
    new.len().max(old.map_or(0, <[u8]>::len)) as u64
}

fn unreadable(why: String) -> String {
    format!("cannot be read: {why}")
}

fn replaces_unreadable(why: String) -> String {
    format!("replaces a file that cannot be read: {why}")
}

const BOM: &[u8] = b"\xef\xbb\xbf";
