//! Which files would give Python a new name to import from a directory.

use super::Content;
use crate::path::RelPath;
use crate::version::Kind;

/// An extension module may have a tag before its ending: `a.abi3.so`.
const ENDINGS: [&[u8]; 6] = [b".py", b".pyw", b".pyc", b".pyo", b".so", b".pyd"];
/// The most names that are looked at to find a module in a directory.
const MOST_SEARCHED: usize = 5_000;

fn is_identifier(name: &[u8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    !name.is_empty() && name.iter().all(is_letter)
}

/// Whether `path`, in lower case, can be imported from the directory that it counts from.
pub fn is_importable(path: &[u8]) -> bool {
    let mut names = path.rsplit(|&byte| byte == b'/');
    let file = names.next().unwrap_or_default();
    let module = file.split(|&byte| byte == b'.').next().unwrap_or_default();
    let is_tagged = file.ends_with(b".so") || file.ends_with(b".pyd");
    (is_tagged || ENDINGS.contains(&&file[module.len()..]))
        && is_identifier(module)
        && names.all(is_identifier)
}

/// Whether the importable file at `path` would add a name to those that `before` has in `dir`.
/// One more module in a package that is there adds none.
pub fn is_new(before: &dyn Content, dir: &RelPath, path: &RelPath) -> bool {
    if before.kind(path).is_some_and(|kind| kind != Kind::Dir) {
        return false;
    }
    let first = path.prefix(dir.depth() + 1);
    // With this file, a plain directory would come before a library of its name.
    let makes_package = path.parent() == first && path.name().starts_with(b"__init__.");
    first == *path || makes_package || !has_module(before, &first)
}

fn has_module(content: &dyn Content, dir: &RelPath) -> bool {
    let (mut todo, mut seen) = (std::collections::VecDeque::from([dir.clone()]), 0);
    while let Some(dir) = todo.pop_front().filter(|_| seen < MOST_SEARCHED) {
        for (path, kind) in content.names(&dir) {
            seen += 1;
            if kind == Kind::Dir && is_identifier(path.name()) {
                todo.push_back(path);
            } else if kind != Kind::Dir && is_importable(path.name()) {
                return true;
            }
        }
    }
    false
}
