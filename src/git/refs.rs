//! Refs as files: loose ones, `packed-refs`, and the stash, which is a reflog.

use std::collections::BTreeMap;

use gix_hash::ObjectId;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::fault::{Fault, Result, refuse};
use super::files::{Files, Lock, Locks, at};
use super::{DEPTH_LIMIT, FILE_LIMIT};
use crate::path::RelPath;
use crate::version::Kind;

pub const STASH: &str = "refs/stash";
pub const STASH_LOG: &str = "logs/refs/stash";
/// The refs that holdfs keeps on the host.
pub const OWN: &str = "refs/holdfs";
const REF_LIMIT: u64 = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Value {
    Id(ObjectId),
    Symbolic(RelPath),
}

impl Value {
    fn parse(text: &[u8]) -> Option<Self> {
        match text.trim_ascii_end().strip_prefix(b"ref:") {
            Some(name) => valid_name(name.trim_ascii_start()).map(Self::Symbolic),
            None => ObjectId::from_hex(text.trim_ascii_end()).ok().map(Self::Id),
        }
    }

    /// A `HEAD` that has no commit yet, and takes no branch away from another work tree.
    pub fn unborn() -> Self {
        Self::Symbolic(at(&RelPath::root(), "refs/heads/holdfs-waiting"))
    }

    pub fn text(&self) -> Vec<u8> {
        match self {
            Self::Id(id) => format!("{id}\n").into(),
            Self::Symbolic(name) => [b"ref: ", name.as_bytes(), b"\n"].concat(),
        }
    }

    pub fn id(&self) -> Option<ObjectId> {
        match self {
            Self::Id(id) => Some(*id),
            Self::Symbolic(_) => None,
        }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::bytes::encode(self.text().trim_ascii_end()))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        let text: Vec<u8> = crate::bytes::deserialize(from)?;
        Self::parse(&text).ok_or_else(|| serde::de::Error::custom("not the value of a ref"))
    }
}

fn valid_name(name: &[u8]) -> Option<RelPath> {
    let valid = name.starts_with(b"refs/") && gix_validate::reference::name(name.into()).is_ok();
    RelPath::new(name).ok().filter(|_| valid)
}

pub fn is_own_ref(name: &RelPath) -> bool {
    name.starts_with(&at(&RelPath::root(), OWN))
}

/// The ref as a message names it.
pub fn describe_ref(name: &RelPath) -> String {
    let name = name.to_string();
    let kinds = [
        ("refs/heads/", "branch "),
        ("refs/tags/", "tag "),
        ("refs/remotes/", "remote branch "),
        (STASH, "the stash"),
    ];
    let named =
        kinds.iter().find_map(|(start, kind)| Some(format!("{kind}{}", name.strip_prefix(start)?)));
    named.unwrap_or(name)
}

/// The kinds of ref that land. Replacements, notes and the rest stay in the views.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    Branch,
    Tag,
    Remote,
}

impl Area {
    pub fn of(name: &RelPath) -> Option<Self> {
        let names: Vec<_> = name.names().collect();
        let (area, rest) = match &names[..] {
            [b"refs", b"remotes", _, b"HEAD"] => return Some(Self::Remote),
            [b"refs", b"heads", rest @ ..] => (Self::Branch, rest),
            [b"refs", b"tags", rest @ ..] => (Self::Tag, rest),
            [b"refs", b"remotes", rest @ ..] => (Self::Remote, rest),
            _ => return None,
        };
        // These names would help to make a git directory of a directory of refs.
        let marks =
            |it: &&[u8]| it.eq_ignore_ascii_case(b"HEAD") || it.eq_ignore_ascii_case(b"commondir");
        (!rest.is_empty() && !rest.iter().any(marks)).then_some(area)
    }
}

/// The refs that all work trees share, but for the stash. What git would ignore is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Refs(pub BTreeMap<RelPath, Value>);

/// The id and the name, if the line has a ref.
type Packed<'a> = Option<(&'a [u8], &'a [u8])>;

fn packed_lines(text: &[u8]) -> impl Iterator<Item = (&[u8], Packed<'_>)> {
    text.split_inclusive(|&b| b == b'\n').map(|line| {
        let space = line.iter().position(|&b| b == b' ').filter(|_| !line.starts_with(b"#"));
        (line, space.map(|at| (&line[..at], line[at + 1..].trim_ascii_end())))
    })
}

fn packed(files: &dyn Files, dir: &RelPath) -> Result<Vec<u8>> {
    Ok(files.content(&at(dir, "packed-refs"), FILE_LIMIT)?.unwrap_or_default())
}

/// `Some(None)` is a file that is no ref.
fn loose(files: &dyn Files, path: &RelPath) -> Result<Option<Option<Value>>> {
    match files.content(path, REF_LIMIT) {
        Err(Fault::Refused(_)) => Ok(Some(None)),
        text => Ok(text?.map(|text| Value::parse(&text))),
    }
}

impl Refs {
    /// A loose file that is no ref, perhaps one that is being written, counts as what `last` has.
    pub fn read(files: &dyn Files, dir: &RelPath, last: &Self) -> Result<Self> {
        // Loose ones first: `git pack-refs` writes the packed copy before it removes them.
        let mut found = BTreeMap::new();
        let mut todo = vec![at(dir, "refs")];
        while let Some(next) = todo.pop() {
            for (path, kind) in files.children(&next)? {
                let name = path.strip_prefix(dir).expect("it is beneath");
                if kind == Kind::Dir {
                    todo.extend((name.depth() < DEPTH_LIMIT).then_some(path));
                } else if valid_name(name.as_bytes()).is_some()
                    && let Some(value) = loose(files, &path)?
                {
                    found.extend(value.or_else(|| last.0.get(&name).cloned()).map(|it| (name, it)));
                }
            }
        }
        for (line, entry) in packed_lines(&packed(files, dir)?) {
            match entry.map(|(id, name)| (ObjectId::from_hex(id), valid_name(name))) {
                Some((Ok(id), Some(name))) => drop(found.entry(name).or_insert(Value::Id(id))),
                Some((Ok(_), None)) => {}
                None if line.starts_with(b"#") || line.starts_with(b"^") => {}
                _ => return Err(refuse("packed-refs is malformed")),
            }
        }
        let apart = ["refs/bisect", "refs/worktree", "refs/rewritten", STASH];
        let apart = apart.map(|name| at(&RelPath::root(), name));
        found.retain(|name, _| !apart.iter().any(|it| name.starts_with(it)));
        Ok(Self(found))
    }

    pub fn get(&self, name: &RelPath) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn set(&mut self, name: &RelPath, value: Option<&Value>) {
        match value {
            Some(value) => self.0.insert(name.clone(), value.clone()),
            None => self.0.remove(name),
        };
    }

    /// The commit that a `HEAD` stands for.
    pub fn resolve(&self, head: &Value) -> Option<ObjectId> {
        match head {
            Value::Id(id) => Some(*id),
            Value::Symbolic(name) => self.get(name)?.id(),
        }
    }

    pub fn tips(&self, area: Area) -> impl Iterator<Item = ObjectId> {
        self.0
            .iter()
            .filter(move |(name, _)| Area::of(name) == Some(area))
            .filter_map(|it| it.1.id())
    }

    /// The ref that keeps `name` from being made: `a` and `a/b` cannot both be.
    pub fn in_the_way(&self, name: &RelPath) -> Option<RelPath> {
        let below =
            || self.0.range::<[u8], _>(name.beneath().bounds()).next().map(|it| it.0.clone());
        name.ancestors().find(|it| self.0.contains_key(it)).or_else(below)
    }
}

/// `None` if it is missing or spoiled. A `HEAD` names a commit or a branch.
pub fn read_head(files: &dyn Files, dir: &RelPath) -> Option<Value> {
    loose(files, &at(dir, "HEAD")).ok()??.filter(|head| match head {
        Value::Id(id) => !id.is_null(),
        Value::Symbolic(name) => Area::of(name) == Some(Area::Branch),
    })
}

/// Changes a ref of the git directory `dir`, if it still has the value `old`.
pub fn swap(
    side: &dyn Locks,
    dir: &RelPath,
    name: &RelPath,
    old: Option<&Value>,
    new: Option<&Value>,
) -> Result<()> {
    swap_after(side, dir, name, [old, new], || Ok(()))
}

/// As [`swap`]. `first` runs once the ref is locked and known to have its old value.
pub fn swap_after(
    side: &dyn Locks,
    dir: &RelPath,
    name: &RelPath,
    [old, new]: [Option<&Value>; 2],
    first: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let lock = Lock::take(side, dir.append(name))?;
    let is_ours = |entry: Packed| entry.is_some_and(|it| it.1 == name.as_bytes());
    let now = match loose(side.files(), lock.path())? {
        Some(value) => value.or(old.cloned()),
        None => packed_lines(&packed(side.files(), dir)?)
            .find_map(|(_, entry)| Value::parse(entry.filter(|_| is_ours(entry))?.0)),
    };
    if now.as_ref() != old {
        return Err(Fault::Busy(lock.path().clone()));
    }
    first()?;
    // Until the loose file has gone too, so that no `git pack-refs` brings the ref back.
    let _packed_lock;
    if new.is_none() {
        let packed_lock = Lock::take(side, at(dir, "packed-refs"))?;
        let (text, mut kept, mut skipping) = (packed(side.files(), dir)?, Vec::new(), false);
        for (line, entry) in packed_lines(&text) {
            skipping = is_ours(entry) || skipping && line.starts_with(b"^");
            kept.extend(if skipping { &[] } else { line });
        }
        match kept == text {
            true => _packed_lock = packed_lock,
            false => packed_lock.replace(Some(&kept))?,
        }
    }
    lock.replace(new.map(Value::text).as_deref())
}

/// One entry of the stash, with the rest of its reflog line.
#[derive(Debug, Clone, PartialEq)]
pub struct Stash {
    pub id: ObjectId,
    pub about: Vec<u8>,
}

/// Oldest first.
pub fn read_stashes(files: &dyn Files, dir: &RelPath) -> Result<Vec<Stash>> {
    let log = files.content(&at(dir, STASH_LOG), FILE_LIMIT)?.unwrap_or_default();
    let entry = |line: &[u8]| {
        let mut fields = line.splitn(3, |&b| b == b' ').skip(1);
        Some(Stash { id: ObjectId::from_hex(fields.next()?).ok()?, about: fields.next()?.into() })
    };
    Ok(log.split(|&b| b == b'\n').filter_map(entry).collect())
}

/// Replaces the stash, if it still has `old`.
pub fn swap_stashes(side: &dyn Locks, dir: &RelPath, old: &[Stash], new: &[Stash]) -> Result<()> {
    let name = at(&RelPath::root(), STASH);
    let lock = Lock::take(side, dir.append(&name))?;
    if read_stashes(side.files(), dir)? != old {
        return Err(Fault::Busy(lock.path().clone()));
    }
    let (mut log, mut last) = (Vec::new(), None);
    for Stash { id, about } in new {
        let before = last.replace(*id).unwrap_or(id.kind().null());
        log.extend([format!("{before} {id} ").as_bytes(), about, b"\n"].concat());
    }
    Lock::take(side, at(dir, STASH_LOG))?.replace(last.map(|_| &log[..]))?;
    if let Some(top) = last {
        return lock.replace(Some(&Value::Id(top).text()));
    }
    drop(lock);
    swap(side, dir, &name, old.last().map(|it| Value::Id(it.id)).as_ref(), None)
}
