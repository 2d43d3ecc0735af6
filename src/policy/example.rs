//! A rule's examples: a path, its shape, and the little world in which it is judged.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Context;
use crate::path::RelPath;
use crate::version::{Kind, Shape};

/// Written as a path, which a final `/` makes a directory, or as [`Details`].
pub struct Example(pub Details);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Details {
    pub path: RelPath,
    #[serde(default)]
    shape: Form,
    /// Paths that exist in the real tree.
    #[serde(default)]
    real: Vec<RelPath>,
    /// Paths that exist only in the holding area.
    #[serde(default)]
    held: Vec<RelPath>,
    #[serde(default)]
    tracked: Vec<RelPath>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    #[default]
    File,
    Executable,
    Dir,
    Symlink,
}

impl Details {
    pub fn shape(&self) -> Shape {
        match self.shape {
            Form::File => Shape::FILE,
            Form::Executable => Shape { kind: Kind::File, mode: 0o755 },
            Form::Dir => Shape::DIR,
            Form::Symlink => Shape::SYMLINK,
        }
    }
}

fn any_at_or_beneath(paths: &[RelPath], dir: &RelPath) -> bool {
    paths.iter().any(|path| path.starts_with(dir))
}

impl Context for Details {
    fn exists(&self, path: &RelPath) -> bool {
        self.exists_real(path) || any_at_or_beneath(&self.held, path)
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        any_at_or_beneath(&self.real, path)
    }

    fn tracked(&self, path: &RelPath) -> bool {
        any_at_or_beneath(&self.tracked, path)
    }
}

// An untagged enum would do, but its errors do not say what is wrong.
impl<'de> Deserialize<'de> for Example {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PathOrDetails).map(Self)
    }
}

struct PathOrDetails;

impl<'de> Visitor<'de> for PathOrDetails {
    type Value = Details;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a path in quotes, or (path: \"...\")")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Details, E> {
        let (path, shape) = text.strip_suffix('/').map_or((text, Form::File), |it| (it, Form::Dir));
        Ok(Details { path: RelPath::new(path).map_err(E::custom)?, shape, ..Details::default() })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Details, A::Error> {
        Details::deserialize(MapAccessDeserializer::new(map))
    }
}
