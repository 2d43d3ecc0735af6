//! A plain directory in memory, and what each operation does to one.

use std::collections::{BTreeMap, BTreeSet};

use holdfs::version::{Kind, Shape, Version};
use rustix::io::Errno;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Dir,
    File(String, u32),
    Symlink(String),
    /// It has a name and a mode, but reading it gives `EACCES`.
    Unreadable(Shape),
}

impl Item {
    pub fn text(text: &str) -> Self {
        Self::File(text.into(), 0o644)
    }

    pub fn version(&self) -> Version {
        match self {
            Self::Dir => Version::of(Shape::DIR, b""),
            Self::File(text, mode) => {
                Version::of(Shape { kind: Kind::File, mode: *mode }, text.as_bytes())
            }
            Self::Symlink(target) => Version::of(Shape::SYMLINK, target.as_bytes()),
            Self::Unreadable(shape) => Version::of(*shape, b""),
        }
    }

    /// Held whatever its name.
    pub fn is_active(&self) -> bool {
        matches!(self, Self::Symlink(_)) || matches!(self, Self::File(_, mode) if mode & 0o111 != 0)
    }
}

pub type Files = BTreeMap<String, Item>;

/// What a program does in a view. None follows a symlink.
#[derive(Debug, Clone)]
pub enum Op {
    /// Creates or truncates, then writes.
    Write(String, String),
    Append(String, String),
    Truncate(String, usize),
    Chmod(String, u32),
    Unlink(String),
    Mkdir(String),
    Rmdir(String),
    Symlink(String, String),
    Link(String, String),
    Rename(String, String),
    Exchange(String, String),
}

impl Op {
    pub fn paths(&self) -> Vec<&str> {
        use Op::*;
        match self {
            Write(path, _) | Append(path, _) | Symlink(path, _) => vec![path],
            Truncate(path, _) | Chmod(path, _) => vec![path],
            Unlink(path) | Mkdir(path) | Rmdir(path) => vec![path],
            Link(from, to) | Rename(from, to) | Exchange(from, to) => vec![from, to],
        }
    }

    /// The name that the file at `path` has afterwards, if any.
    pub fn carries(&self, path: &str) -> Option<String> {
        let rebase = |from: &str, to: &str| Some(format!("{to}{}", &path[from.len()..]));
        match self {
            Self::Rename(from, to) | Self::Exchange(from, to) if within(path, from) => {
                rebase(from, to)
            }
            Self::Exchange(from, to) if within(path, to) => rebase(to, from),
            Self::Rename(_, gone) | Self::Unlink(gone) | Self::Rmdir(gone) if gone == path => None,
            _ => Some(path.into()),
        }
    }
}

pub fn within(path: &str, top: &str) -> bool {
    path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn set(files: &mut Files, path: &str, item: Option<Item>) {
    files.remove(path);
    files.extend(item.map(|item| (path.into(), item)));
}

pub fn differing<'a>(a: &'a Files, b: &'a Files) -> BTreeSet<&'a str> {
    a.keys().chain(b.keys()).filter(|it| a.get(*it) != b.get(*it)).map(String::as_str).collect()
}

#[track_caller]
pub fn assert_same(found: &Files, expected: &Files, what: &str) {
    let describe = |path: &str| {
        // Some files have megabytes.
        let [found, expected] = [found, expected].map(|files| format!("{:?}", files.get(path)));
        format!("{path} is {found:.200}, not {expected:.200}")
    };
    let faults: Vec<_> = differing(found, expected).into_iter().map(describe).collect();
    assert!(faults.is_empty(), "{what}: {}", faults.join("; "));
}

pub fn has_parent(files: &Files, path: &str) -> bool {
    let parent = split(path).0;
    parent.is_empty() || files.get(parent) == Some(&Item::Dir)
}

/// The directory after `op`. A link is a copy here. Any fault on the way to a name is `ENOENT`.
pub fn apply(before: &Files, op: &Op) -> Result<Files, Errno> {
    if !op.paths().iter().all(|path| has_parent(before, path)) {
        return Err(Errno::NOENT);
    }
    let get = |path: &str| before.get(path).ok_or(Errno::NOENT);
    let file = |path: &str| match get(path)? {
        Item::File(text, mode) => Ok((text.clone(), *mode)),
        _ => Err(Errno::INVAL),
    };
    let free = |path: &str, item| if get(path).is_ok() { Err(Errno::EXIST) } else { Ok(item) };
    let removable = |path: &str, dir: bool| match (dir, *get(path)? == Item::Dir) {
        (true, false) => Err(Errno::NOTDIR),
        (false, true) => Err(Errno::ISDIR),
        _ if before.keys().any(|it| split(it).0 == path) => Err(Errno::NOTEMPTY),
        _ => Ok(()),
    };
    let carried =
        || before.iter().filter_map(|(path, it)| Some((op.carries(path)?, it.clone()))).collect();
    let (path, item) = match op {
        Op::Write(path, data) if get(path).is_err() => (path, Item::text(data)),
        Op::Write(path, data) => (path, Item::File(data.clone(), file(path)?.1)),
        Op::Append(path, data) => (path, file(path).map(|it| Item::File(it.0 + data, it.1))?),
        Op::Truncate(path, size) => {
            let (text, mode) = file(path)?;
            let padded = text.chars().chain(std::iter::repeat('\0'));
            (path, Item::File(padded.take(*size).collect(), mode))
        }
        Op::Chmod(path, mode) => (path, Item::File(file(path)?.0, *mode)),
        Op::Mkdir(path) => (path, free(path, Item::Dir)?),
        Op::Symlink(path, target) => (path, free(path, Item::Symlink(target.clone()))?),
        Op::Link(from, to) => (to, free(to, file(from).map(|it| Item::File(it.0, it.1))?)?),
        Op::Unlink(path) => return removable(path, false).map(|()| carried()),
        Op::Rmdir(path) => return removable(path, true).map(|()| carried()),
        Op::Rename(from, to) | Op::Exchange(from, to) => {
            let is_dir = *get(from)? == Item::Dir;
            match op {
                _ if within(from, to) || within(to, from) => return Err(Errno::INVAL),
                Op::Exchange(..) => drop(get(to)?),
                _ if get(to).is_ok() => removable(to, is_dir)?,
                _ => {}
            }
            return Ok(carried());
        }
    };
    let mut after = before.clone();
    after.insert(path.clone(), item);
    Ok(after)
}
