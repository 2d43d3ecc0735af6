//! Byte paths relative to the project's root.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path inside the project: names joined by `/`, none of them empty, `.`, `..` or holding a NUL.
/// The root is the empty path. Paths order by their bytes, so a directory sorts before its
/// contents and those are contiguous.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelPath(Arc<[u8]>);

#[derive(Debug, thiserror::Error)]
#[error("not a path inside the project")]
pub struct InvalidPath;

impl From<InvalidPath> for std::io::Error {
    fn from(_: InvalidPath) -> Self {
        Self::from_raw_os_error(libc::EINVAL)
    }
}

fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.iter().any(|b| matches!(b, 0 | b'/'))
}

impl RelPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self, InvalidPath> {
        let bytes = bytes.as_ref();
        let valid = bytes.is_empty() || bytes.split(|&b| b == b'/').all(is_name);
        valid.then(|| Self(bytes.into())).ok_or(InvalidPath)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_os_str(&self) -> &OsStr {
        OsStr::from_bytes(&self.0)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// This path followed by one more name.
    pub fn join(&self, name: impl AsRef<[u8]>) -> Result<Self, InvalidPath> {
        let name = name.as_ref();
        is_name(name).then(|| self.concat(name)).ok_or(InvalidPath)
    }

    /// This path followed by all of `rest`.
    pub fn append(&self, rest: &Self) -> Self {
        self.concat(&rest.0)
    }

    fn concat(&self, rest: &[u8]) -> Self {
        let slash: &[u8] = if self.is_root() || rest.is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, rest].concat().into())
    }

    /// The parent's bytes and the last name.
    pub fn split(&self) -> (&[u8], &[u8]) {
        match self.0.iter().rposition(|&b| b == b'/') {
            Some(slash) => (&self.0[..slash], &self.0[slash + 1..]),
            None => (&[], &self.0),
        }
    }

    pub fn name(&self) -> &[u8] {
        self.split().1
    }

    /// The containing directory. The root is its own parent.
    pub fn parent(&self) -> Self {
        Self(self.split().0.into())
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&b| b == b'/').filter(|name| !name.is_empty())
    }

    /// The directories strictly between the root and this path, outermost first, as bytes.
    pub fn ancestor_bytes(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        let slashes = self.0.iter().enumerate().filter(|(_, b)| **b == b'/');
        slashes.map(|(at, _)| &self.0[..at])
    }

    /// The directories strictly between the root and this path, outermost first.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        self.ancestor_bytes().map(|bytes| Self(bytes.into()))
    }

    /// The first `depth` names.
    pub fn prefix(&self, depth: usize) -> Self {
        match depth.checked_sub(1) {
            None => Self::root(),
            Some(nth) => self.ancestors().nth(nth).unwrap_or_else(|| self.clone()),
        }
    }

    /// Whether it is, or is beneath, something named `.git`.
    pub fn is_in_git(&self) -> bool {
        self.names().any(|name| name == b".git")
    }

    pub fn depth(&self) -> usize {
        self.names().count()
    }

    fn tail(&self, dir: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(&*dir.0)? {
            rest if dir.is_root() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix(b"/"),
        }
    }

    /// Whether this is `dir` or lies beneath it, compared by whole names.
    pub fn starts_with(&self, dir: &Self) -> bool {
        self.tail(dir).is_some()
    }

    pub fn strip_prefix(&self, dir: &Self) -> Option<Self> {
        self.tail(dir).map(|rest| Self(rest.into()))
    }

    /// Where this path is after `from` has moved to `to`, if it is affected.
    pub fn rebase(&self, from: &Self, to: &Self) -> Option<Self> {
        self.tail(from).map(|rest| to.concat(rest))
    }

    /// The key range of everything strictly beneath this path in an ordered map.
    pub fn beneath(&self) -> Beneath {
        let bound = |last: u8| [&*self.0, &[last]].concat();
        Beneath((!self.is_root()).then(|| (bound(b'/'), bound(b'/' + 1))))
    }
}

/// See [`RelPath::beneath`].
pub struct Beneath(Option<(Vec<u8>, Vec<u8>)>);

impl Beneath {
    pub fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        match &self.0 {
            Some((start, end)) => (Bound::Included(start), Bound::Excluded(end)),
            None => (Bound::Excluded(&[]), Bound::Unbounded),
        }
    }
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for RelPath {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The lossless text of [`crate::bytes::encode`]. It is not yet safe for a terminal.
impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_root() {
            true => f.pad("."),
            false => f.pad(&crate::bytes::encode(&self.0)),
        }
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: Vec<u8> = crate::bytes::deserialize(deserializer)?;
        match &bytes[..] {
            b"." => Ok(Self::root()),
            _ => Self::new(bytes).map_err(serde::de::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    #[test]
    fn paths_cannot_leave_the_project() {
        for bad in ["/etc", "a/../b", "..", "a//b", "a/", "./a", "a\0"] {
            assert!(RelPath::new(bad).is_err(), "{bad:?}");
        }
        assert!(path("a").join("b/c").is_err());
    }

    #[test]
    fn prefixes_compare_whole_names() {
        assert!(path("src/a").starts_with(&path("src")));
        assert!(!path("src2/a").starts_with(&path("src")));
        assert_eq!(path("a/b/c").rebase(&path("a/b"), &path("x")), Some(path("x/c")));
        assert_eq!(path("a/b/c").prefix(2), path("a/b"));
    }

    #[test]
    fn beneath_selects_exactly_the_contents() {
        let all = BTreeSet::from(["a", "a.b", "a/b", "a/b/c", "a0"].map(path));
        let range = path("a").beneath();
        let found: Vec<_> = all.range::<[u8], _>(range.bounds()).cloned().collect();
        assert_eq!(found, [path("a/b"), path("a/b/c")]);
    }

    #[test]
    fn json_keeps_names_that_are_not_utf8() {
        let odd = RelPath::new(b"caf\xe9/\\x41").unwrap();
        let json = serde_json::to_string(&odd).unwrap();
        assert_eq!(serde_json::from_str::<RelPath>(&json).unwrap(), odd);
    }
}
