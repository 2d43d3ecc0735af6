//! Sets of names beneath a directory, as a makefile gives them. Case is folded, as in rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::shell::UNKNOWN;

/// The endings of the files from which make's built-in rules build a file without that ending.
const BUILT_FROM: &str = "o c cc cpp p f m r s y l ym lm mod def w ch web sh";

/// A path in which `*`, `?` and `[…]` stand for any part of a name, and [`UNKNOWN`] for any text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glob(Vec<u8>);

impl Glob {
    pub fn new(pattern: &[u8]) -> Self {
        let (mut plain, mut in_class) = (Vec::new(), false);
        for &byte in pattern {
            match byte {
                b']' => in_class = false,
                _ if in_class => {}
                b'[' | b'?' => {
                    in_class = byte == b'[';
                    plain.push(b'*');
                }
                _ => plain.push(byte.to_ascii_lowercase()),
            }
        }
        Self(plain)
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        let fixed_end =
            self.0.iter().rev().take_while(|byte| ![b'*', UNKNOWN, b'/'].contains(byte));
        if !fixed_end.zip(path.iter().rev()).all(|(a, b)| a.eq_ignore_ascii_case(b)) {
            return false;
        }
        let skipped = self.0.strip_prefix(&[UNKNOWN, b'/']);
        matches(&self.0, path) || skipped.is_some_and(|rest| matches(rest, path))
    }

    /// Whether it can match a path in a subdirectory.
    pub fn is_deep(&self) -> bool {
        self.0.contains(&UNKNOWN) || self.0.contains(&b'/')
    }

    /// Whether it can match a path beneath `dir`.
    pub fn leads_into(&self, dir: &[u8]) -> bool {
        let mut parts = self.0.split(|&byte| byte == b'/');
        for name in dir.split(|&byte| byte == b'/') {
            match parts.next() {
                Some(part) if part.contains(&UNKNOWN) => return true,
                Some(part) if matches(part, name) => {}
                _ => return false,
            }
        }
        parts.next().is_some()
    }
}

fn matches(pattern: &[u8], path: &[u8]) -> bool {
    // For each length of the path's start, whether the pattern so far matches it.
    let mut reached = vec![false; path.len() + 1];
    reached[0] = true;
    for &wanted in pattern {
        if matches!(wanted, b'*' | UNKNOWN) {
            for (at, &byte) in path.iter().enumerate() {
                reached[at + 1] |= reached[at] && (wanted == UNKNOWN || byte != b'/');
            }
        } else {
            for (at, byte) in path.iter().enumerate().rev() {
                reached[at + 1] = reached[at] && byte.to_ascii_lowercase() == wanted;
            }
            reached[0] = false;
        }
    }
    reached[path.len()]
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection(Option<Arc<Names>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Names {
    exact: BTreeSet<Vec<u8>>,
    globs: BTreeSet<Glob>,
}

impl Selection {
    pub fn names(patterns: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let all = patterns.into_iter().map(|pattern| Glob::new(&pattern));
        let (globs, exact): (BTreeSet<_>, _) =
            all.partition(|glob| glob.is_deep() || glob.0.contains(&b'*'));
        let exact = exact.into_iter().map(|glob| glob.0).collect();
        Self(Some(Arc::new(Names { exact, globs })))
    }

    /// `path` is in lower case.
    pub fn has(&self, path: &[u8]) -> bool {
        self.0.as_ref().is_some_and(|names| {
            names.exact.contains(path) || names.globs.iter().any(|glob| glob.matches(path))
        })
    }

    /// Whether make's built-in rules would build one of the names from `path`.
    pub fn has_product_of(&self, path: &[u8]) -> bool {
        let (mut dirs, name) = split_name(path);
        if let (above, b"rcs" | b"sccs") = split_name(dirs.strip_suffix(b"/").unwrap_or(dirs)) {
            dirs = above;
        }
        let name = name.strip_suffix(b",v").unwrap_or(name);
        [Some(name), name.strip_prefix(b"s.")].into_iter().flatten().any(|name| {
            let mut products = std::iter::successors(Some(name), |name| without_ending(name));
            products.any(|name| {
                dirs.len() + name.len() < path.len() && self.has(&[dirs, name].concat())
            })
        })
    }

    pub fn is_deep(&self) -> bool {
        self.0.iter().flat_map(|names| &names.globs).any(Glob::is_deep)
    }

    /// Those that match at any depth, and so count from any directory beneath.
    pub fn at_any_depth(&self) -> Self {
        let globs = self.0.iter().flat_map(|names| &names.globs);
        Self::names(globs.filter(|glob| glob.0.starts_with(&[UNKNOWN])).map(|glob| glob.0.clone()))
    }

    /// The patterns, for a person.
    pub fn shown(&self) -> Vec<String> {
        let all = self
            .0
            .iter()
            .flat_map(|names| names.exact.iter().chain(names.globs.iter().map(|glob| &glob.0)));
        let show = |pattern: &Vec<u8>| {
            Vec::from_iter(pattern.split(|&byte| byte == UNKNOWN).map(crate::bytes::encode))
                .join("**")
        };
        all.map(show).collect()
    }
}

fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}

fn without_ending(name: &[u8]) -> Option<&[u8]> {
    let dot = name.iter().rposition(|&byte| byte == b'.')?;
    BUILT_FROM.split(' ').any(|ending| ending.as_bytes() == &name[dot + 1..]).then(|| &name[..dot])
}
