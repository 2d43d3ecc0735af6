//! Which repository formats can be checked. See `gitrepository-layout(5)`.

use gix_config::file::Metadata;
use gix_hash::Kind;

use super::OBJECT_LIMIT;
use super::fault::{Result, refuse};
use super::files::{Files, at};
use crate::path::RelPath;

/// Extensions that change nothing in how objects and refs are stored.
const HARMLESS: [&str; 6] =
    ["noop", "noop-v1", "partialclone", "preciousobjects", "relativeworktrees", "worktreeconfig"];

pub fn config(files: &dyn Files, dir: &RelPath) -> Result<gix_config::File> {
    let path = at(dir, "config");
    let text = files.content(&path, OBJECT_LIMIT)?.unwrap_or_default();
    gix_config::File::from_bytes_no_includes(&text, Metadata::api(), Default::default())
        .map_err(|_| refuse(format_args!("{path} cannot be parsed")))
}

/// The repository's hash function.
pub fn check(files: &dyn Files, dir: &RelPath) -> Result<Kind> {
    let config = config(files, dir)?;
    let unknown = |key: &str, value: &[u8]| {
        refuse(format_args!("its format has {key} = {}", crate::bytes::encode(value)))
    };
    match config.string("core.repositoryFormatVersion") {
        Some(version) if !matches!(&version[..], b"0" | b"1") => {
            return Err(unknown("core.repositoryFormatVersion", &version));
        }
        _ => {}
    }
    let mut hash = Kind::Sha1;
    for section in config.sections_by_name("extensions").into_iter().flatten() {
        for name in section.value_names().map(|name| name.to_string().to_ascii_lowercase()) {
            let key = format!("extensions.{name}");
            let value = config.string(&key).unwrap_or_default();
            match (name.as_str(), &value[..]) {
                ("objectformat", b"sha256") => hash = Kind::Sha256,
                ("objectformat", b"sha1") | ("refstorage", b"files") => {}
                (name, _) if HARMLESS.contains(&name) => {}
                _ => return Err(unknown(&key, &value)),
            }
        }
    }
    Ok(hash)
}

/// The hash function of the objects and the index, even if the rest of the format is unknown.
pub fn hash_of_objects(files: &dyn Files, dir: &RelPath) -> Kind {
    let name = config(files, dir).ok().and_then(|config| config.string("extensions.objectFormat"));
    if name.is_some_and(|name| &name[..] == b"sha256") { Kind::Sha256 } else { Kind::Sha1 }
}

/// Fails if the view has made the repository `dir` in a format that cannot be checked.
pub fn check_new_format(view: &dyn Files, dir: &RelPath) -> Result<()> {
    // A file that cannot be parsed says nothing about the format, and a person can mend it.
    if config(view, dir).is_err() { Ok(()) } else { check(view, dir).map(drop) }
}

/// Fails if the view's config says that the host's refs or objects are stored as they are not.
pub fn check_same_format(host: &dyn Files, view: &dyn Files, dir: &RelPath) -> Result<()> {
    let (Ok(old), Ok(new)) = (config(host, dir), config(view, dir)) else { return Ok(()) };
    for (key, default) in [("extensions.refStorage", "files"), ("extensions.objectFormat", "sha1")]
    {
        let [old, new] = [&old, &new].map(|side| side.string(key).unwrap_or(default.into()));
        if old != new {
            return Err(refuse(format_args!(
                "it changes {key}, and the repository's data would not"
            )));
        }
    }
    if check(host, dir).is_ok() { check_new_format(view, dir) } else { Ok(()) }
}
