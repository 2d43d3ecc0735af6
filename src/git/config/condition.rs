//! The conditions of `includeIf`. See "Conditional includes" in `git-config(1)`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_glob::wildmatch::Mode;

/// Each has a pattern that means the same from any file and with any home directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    GitDir(Vec<u8>),
    GitDirInAnyCase(Vec<u8>),
    Branch(Vec<u8>),
    RemoteUrl(Vec<u8>),
}

const WILDCARDS: &[u8] = b"*?[\\";

impl Condition {
    /// Reads the subsection of an `includeIf` in `file`. Git takes an unknown condition for false.
    pub fn parse(text: &[u8], file: &Path) -> Option<Self> {
        if let Some(pattern) = text.strip_prefix(b"gitdir:") {
            Some(Self::GitDir(directory_pattern(pattern, file)?))
        } else if let Some(pattern) = text.strip_prefix(b"gitdir/i:") {
            Some(Self::GitDirInAnyCase(directory_pattern(pattern, file)?))
        } else if let Some(pattern) = text.strip_prefix(b"onbranch:") {
            Some(Self::Branch(with_all_beneath(pattern.into())))
        } else {
            Some(Self::RemoteUrl(text.strip_prefix(b"hasconfig:remote.*.url:")?.into()))
        }
    }

    /// The condition that holds for the git directory `dir` alone.
    pub fn git_dir(dir: &Path) -> Self {
        Self::GitDir(literal(dir))
    }

    /// The condition that holds for the git directories of the submodules and work trees of `dir`.
    pub fn git_dirs_in(dir: &Path) -> Self {
        Self::GitDir([&literal(dir)[..], b"/**"].concat())
    }

    fn parts(&self) -> (&'static str, &[u8]) {
        match self {
            Self::GitDir(pattern) => ("gitdir:", pattern),
            Self::GitDirInAnyCase(pattern) => ("gitdir/i:", pattern),
            Self::Branch(pattern) => ("onbranch:", pattern),
            Self::RemoteUrl(pattern) => ("hasconfig:remote.*.url:", pattern),
        }
    }

    /// The subsection of an `includeIf` with this condition.
    pub fn text(&self) -> Vec<u8> {
        let (keyword, pattern) = self.parts();
        [keyword.as_bytes(), pattern].concat()
    }

    /// `subject` is a git directory's path, a branch's short name or a URL.
    pub fn matches(&self, subject: &[u8]) -> bool {
        let mut mode = Mode::NO_MATCH_SLASH_LITERAL;
        mode.set(Mode::IGNORE_CASE, matches!(self, Self::GitDirInAnyCase(_)));
        gix_glob::wildmatch(self.parts().1.into(), subject.into(), mode)
    }

    /// Whether a pattern for git directories could match one beneath `dir`, by its fixed start.
    pub fn may_match_beneath(&self, dir: &Path) -> bool {
        let fixed = self.parts().1.iter().take_while(|byte| !WILDCARDS.contains(byte));
        let dir = dir.as_os_str().as_bytes().iter().chain(b"/");
        fixed.zip(dir).all(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
    }

    /// A pattern for git directories beneath `from`, restated for the same ones beneath `to`.
    pub fn moved(&self, from: &Path, to: &Path) -> Option<Self> {
        let rest = self.parts().1.strip_prefix(&literal(from)[..])?;
        let pattern = rest.starts_with(b"/").then(|| [&literal(to)[..], rest].concat())?;
        match self {
            Self::GitDir(_) => Some(Self::GitDir(pattern)),
            Self::GitDirInAnyCase(_) => Some(Self::GitDirInAnyCase(pattern)),
            Self::Branch(_) | Self::RemoteUrl(_) => None,
        }
    }
}

fn directory_pattern(pattern: &[u8], file: &Path) -> Option<Vec<u8>> {
    let beneath = |dir: &Path, rest: &[u8]| [&literal(dir)[..], b"/", rest].concat();
    let whole = if let Some(rest) = pattern.strip_prefix(b"~/") {
        beneath(&crate::project::home()?.canonicalize().ok()?, rest)
    } else if let Some(rest) = pattern.strip_prefix(b"./") {
        beneath(file.canonicalize().ok()?.parent()?, rest)
    } else if pattern.starts_with(b"/") {
        pattern.into()
    } else {
        [b"**/", pattern].concat()
    };
    Some(with_all_beneath(whole))
}

fn with_all_beneath(mut pattern: Vec<u8>) -> Vec<u8> {
    if pattern.ends_with(b"/") {
        pattern.extend(b"**");
    }
    pattern
}

/// The pattern that matches only `path`.
fn literal(path: &Path) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        if WILDCARDS.contains(&byte) {
            pattern.push(b'\\');
        }
        pattern.push(byte);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_git() {
        for (text, subject, expected) in [
            ("gitdir:/work/", "/work/a/.git/worktrees/b", true),
            ("gitdir:/work", "/work/.git", false),
            ("gitdir:/Work/", "/work/a/.git", false),
            ("gitdir/i:/Work/", "/work/a/.git", true),
            ("gitdir:a/.git", "/work/a/.git", true),
            ("onbranch:client/", "client/a/b", true),
            ("onbranch:client/*", "client/a/b", false),
            ("hasconfig:remote.*.url:https://a.test/**", "https://a.test/b/c", true),
            ("hasconfig:remote.*.url:https://a.test/", "https://a.test/b", false),
        ] {
            let condition = Condition::parse(text.as_bytes(), Path::new("/config")).unwrap();
            assert_eq!(condition.matches(subject.as_bytes()), expected, "{text}");
        }
        assert_eq!(Condition::parse(b"future:x", Path::new("/config")), None);
    }

    #[test]
    fn a_directory_with_wildcards_in_its_name_matches_only_itself() {
        let condition = Condition::git_dir(Path::new("/a[1]*/.git"));
        assert!(condition.matches(b"/a[1]*/.git"));
        assert!(!condition.matches(b"/a1x/.git"));
    }
}
