//! What stands at a path, reduced to what an approval binds: type, mode and content.

use serde::{Deserialize, Serialize};

pub use blake3::Hash;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Dir,
    Symlink,
    Fifo,
    Socket,
    Device,
}

/// A type and its permission bits (`0o7777`): all that a verdict may know of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub kind: Kind,
    pub mode: u32,
}

impl Shape {
    pub const FILE: Self = Self { kind: Kind::File, mode: 0o644 };
    pub const DIR: Self = Self { kind: Kind::Dir, mode: 0o755 };
    pub const SYMLINK: Self = Self { kind: Kind::Symlink, mode: 0o777 };

    /// From an `st_mode`.
    pub fn from_raw(raw: u32) -> Self {
        let kind = match raw & libc::S_IFMT {
            libc::S_IFREG => Kind::File,
            libc::S_IFDIR => Kind::Dir,
            libc::S_IFLNK => Kind::Symlink,
            libc::S_IFIFO => Kind::Fifo,
            libc::S_IFSOCK => Kind::Socket,
            _ => Kind::Device,
        };
        Self { kind, mode: raw & 0o7777 }
    }

    /// Whether it is a directory in which its owner cannot read the files.
    pub fn is_closed_dir(&self) -> bool {
        self.is_dir() && self.mode & 0o500 != 0o500
    }

    pub fn is_dir(self) -> bool {
        self.kind == Kind::Dir
    }

    /// The shape by which an existing file is judged. Nobody may make a setuid or setgid file, but
    /// one that the host made can be changed or removed like any executable. A copy loses those bits.
    #[must_use]
    pub fn without_setid(self) -> Self {
        match self.kind {
            Kind::File => Self { mode: self.mode & !(libc::S_ISUID | libc::S_ISGID), ..self },
            _ => self,
        }
    }

    pub fn is_world_writable(self) -> bool {
        self.kind == Kind::File && self.mode & 0o002 != 0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    /// The [hash](crate::content) of a file's content or a symlink's target. Other types hash as empty.
    #[serde(with = "hex")]
    pub blake3: Hash,
}

impl Version {
    pub fn of(shape: Shape, content: &[u8]) -> Self {
        Self::new(shape, content.len() as u64, crate::content::hash_bytes(content))
    }

    pub fn new(shape: Shape, size: u64, blake3: Hash) -> Self {
        Self { kind: shape.kind, mode: shape.mode, size, blake3 }
    }

    pub fn shape(self) -> Shape {
        Shape { kind: self.kind, mode: self.mode }
    }

    pub fn is_dir(self) -> bool {
        self.kind == Kind::Dir
    }

    /// Whether it has content or a target, which the store can keep.
    pub fn has_content(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Symlink)
    }
}

/// `#[serde(with = "hex")]`: a hash as 64 hexadecimal digits.
pub mod hex {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Hash;

    pub fn serialize<S: Serializer>(hash: &Hash, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hash.to_hex())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Hash, D::Error> {
        Hash::from_hex(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// The kind of a view. Each kind has a layer of its own in the holding area.
///
/// The core never names a kind. It asks these methods, so a new kind is a row in [`Self::traits`].
/// It also needs a place in [`Self::ALL`] and a value for `mount --view`. Its name is stored in the
/// journal and in the holding area's index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Agent,
    Ide,
}

struct Traits {
    name: &'static str,
    is_confined: bool,
    shows_holds_of: &'static [Side],
}

impl Side {
    pub const ALL: [Self; 2] = [Self::Agent, Self::Ide];
    /// The layer with git's refs, index and objects, which all views share. Commits wait in it too.
    pub const SHARED: Self = Self::Agent;
    /// The layer for what holdfs holds on a person's behalf. A secret there stays one for the agent.
    pub const PERSON: Self = Self::Ide;

    fn traits(self) -> Traits {
        match self {
            Self::Agent => {
                Traits { name: "agent", is_confined: true, shows_holds_of: &[Self::Ide] }
            }
            Self::Ide => Traits { name: "ide", is_confined: false, shows_holds_of: &[] },
        }
    }

    pub fn name(self) -> &'static str {
        self.traits().name
    }

    /// Whether the programs in the view are in a jail. Those may read held content and write
    /// private trees, and may not read secrets. For the host's programs it is the other way round.
    pub fn is_confined(self) -> bool {
        self.traits().is_confined
    }

    /// The other layers whose held files the view shows in place of the real ones.
    pub fn shows_holds_of(self) -> &'static [Self] {
        self.traits().shows_holds_of
    }

    pub fn others(self) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |other| *other != self)
    }
}
