//! Parsers that can show an edit to a held file to be inert. Whatever two parsers could read
//! differently is not.

pub mod document;
mod git_config;
mod git_exclude;

use super::RuleInfo;
use super::packs::PACKS;
use crate::path::RelPath;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inspector {
    GitConfig,
    GitExclude,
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

    /// The inspector of an embedded rule.
    pub(super) fn for_rule(id: &str) -> Option<Self> {
        match id {
            "git-config" => Some(Self::GitConfig),
            "git-exclusions" => Some(Self::GitExclude),
            _ => None,
        }
    }

    /// The inspector that understands what `rule` holds. Whether it may land anything is for
    /// [`super::Policy::inspect`] to say.
    pub fn of(rule: &RuleInfo) -> Option<Self> {
        PACKS.inspector(rule)
    }

    /// Whether `new` may replace `old`, the real tree's content if it has the file, unasked.
    pub fn is_inert(self, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> bool {
        self.reasons(path, old, new).is_empty()
    }

    /// Why the edit is not inert, in sentences whose subject is the edit. They quote the file, so
    /// they need escaping.
    pub fn reasons(self, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> Vec<String> {
        if let Some(reason) = self.too_large(new.len().max(old.map_or(0, <[u8]>::len)) as u64) {
            return vec![reason];
        }
        match self {
            Self::GitConfig => git_config::reasons(path, old, new),
            Self::GitExclude => git_exclude::reasons(path, old.unwrap_or_default(), new),
        }
    }

    /// The reason that no file of this size is inert, if it is past the limit.
    pub fn too_large(self, size: u64) -> Option<String> {
        let limit = if self == Self::GitConfig { 1 << 20 } else { Self::LIMIT };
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
        let fits = texts.all(|text| self.too_large(text.len() as u64).is_none());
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

const BOM: &[u8] = b"\xef\xbb\xbf";
