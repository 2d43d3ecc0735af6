//! Git LFS: the pointers that commits have in place of files, and the objects that they name.
//!
//! Like git's own objects, the views' are private. One lands with the first commit that has its
//! pointer, once it has hashed to its name.

use std::io::{self, Read, Write};

use gix_hash::ObjectId;

use super::fault::{Result, refuse};
use super::files::{Files, at};
use super::real_git::RealGit;
use super::{BLOB_LIMIT, READ_LIMIT};
use crate::content::{ReadAt, ReadFile, hash_file};
use crate::path::RelPath;
use crate::version::Hash;

/// The value of the attribute `filter` that makes an LFS file.
pub const FILTER: &[u8] = b"lfs";
/// git-lfs looks for a pointer in so much of the start of a file.
const POINTER_LIMIT: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    /// The SHA-256 of the content.
    id: ObjectId,
    size: u64,
}

impl Pointer {
    /// Finds what git-lfs would take for a pointer. It accepts more than git-lfs does, so that no
    /// spelling gets past it.
    pub fn find(blob: &[u8]) -> Option<Self> {
        let start = &blob[..blob.len().min(POINTER_LIMIT)];
        let text = String::from_utf8_lossy(start);
        let text = text.trim_start();
        if !text.starts_with("version ") && !text.starts_with("ext-") {
            return None;
        }
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
        let id = ObjectId::from_hex(value("oid sha256:")?.as_bytes().get(..64)?).ok()?;
        Some(Self { id, size: value("size ")?.trim().parse().ok()? })
    }

    /// The pointer that git-lfs makes for the content of `file`, which also goes to `copy`.
    fn for_content(file: &ReadFile, copy: impl Write) -> io::Result<Self> {
        let mut hashing = gix_hash::io::Write::new(copy, gix_hash::Kind::Sha256);
        let size = io::copy(&mut ReadAt::new(file, 0).take(READ_LIMIT), &mut hashing)?;
        Ok(Self { id: hashing.hash.try_finalize().map_err(io::Error::other)?, size })
    }

    pub fn of(file: &ReadFile) -> io::Result<Self> {
        Self::for_content(file, io::sink())
    }

    /// As git-lfs writes it.
    pub fn text(&self) -> Vec<u8> {
        let Self { id, size } = self;
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {size}\n").into()
    }

    fn path(&self, dir: &RelPath) -> RelPath {
        let hex = self.id.to_string();
        at(dir, &format!("lfs/objects/{}/{}/{hex}", &hex[..2], &hex[2..4]))
    }

    /// Copies an object, and fails unless what was copied is what this pointer names.
    fn copy_checked(&self, object: &ReadFile, copy: impl Write) -> Result<()> {
        if self.size > READ_LIMIT {
            let limit = READ_LIMIT >> 30;
            return Err(refuse(format_args!("LFS object {} is larger than {limit} GiB", self.id)));
        }
        if object.metadata()?.len() != self.size || Self::for_content(object, copy)? != *self {
            return Err(refuse(format_args!("LFS object {} does not match its hash", self.id)));
        }
        Ok(())
    }
}

/// Both sides' LFS objects in one repository.
pub struct LfsStore<'a> {
    host: &'a dyn Files,
    view: &'a dyn Files,
    dir: RelPath,
}

impl<'a> LfsStore<'a> {
    /// `dir` is the git directory.
    pub fn new(host: &'a dyn Files, view: &'a dyn Files, dir: &RelPath) -> Self {
        Self { host, view, dir: dir.clone() }
    }

    /// `None` if neither side has a sound object of up to `limit` bytes.
    pub fn content(&self, pointer: &Pointer, limit: u64) -> Option<Vec<u8>> {
        if pointer.size > limit {
            return None;
        }
        [self.host, self.view].into_iter().find_map(|side| {
            let (object, mut content) = (side.file(&pointer.path(&self.dir)).ok()??, Vec::new());
            pointer.copy_checked(&object, &mut content).ok().map(|()| content)
        })
    }

    /// What a checkout of `blob` writes as an LFS file, and so what a person or an inspector must
    /// judge. Any doubt gives [`Self::explained`].
    pub fn checked_out(&self, blob: Vec<u8>) -> Vec<u8> {
        let pointer = Pointer::find(&blob).filter(|pointer| pointer.text() == blob);
        let content = pointer.and_then(|pointer| self.content(&pointer, BLOB_LIMIT));
        content.unwrap_or_else(|| self.explained(blob))
    }

    /// If `blob` is a pointer, adds what it names, under a line that says so. The result equals no
    /// real file, and nobody can take it for the three harmless lines that a pointer seems to be.
    pub fn explained(&self, blob: Vec<u8>) -> Vec<u8> {
        let Some(pointer) = Pointer::find(&blob) else { return blob };
        let content = self.content(&pointer, BLOB_LIMIT);
        let which = if content.is_some() { "follows it" } else { "cannot be shown" };
        let note =
            format!("(holdfs: Git LFS may replace this pointer with content that {which})\n");
        [note.into(), blob, content.unwrap_or_default()].concat()
    }

    /// If `blob` is a pointer to an object that only the views have, gives the host that object and
    /// returns its hash. One that neither has is left to the LFS server, as after a fetch.
    pub(super) fn import(&self, blob: &[u8], writer: &RealGit) -> Result<Option<Hash>> {
        let Some(pointer) = Pointer::find(blob) else { return Ok(None) };
        let path = pointer.path(&self.dir);
        let Some(object) = self.view.file(&path)?.filter(|_| !self.host.has(&path)) else {
            return Ok(None);
        };
        writer.add_lfs_object(&path, |copy| pointer.copy_checked(&object, copy))?;
        Ok(Some(hash_file(&object)?.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{Bench, GitWrites};
    use crate::git::GitGate;
    use crate::tree::Tree;

    /// The SHA-256 of `abc`.
    const ID: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    fn pointer() -> Pointer {
        Pointer { id: ObjectId::from_hex(ID.as_bytes()).unwrap(), size: 3 }
    }

    fn side_with(content: Option<&str>) -> (tempfile::TempDir, Tree) {
        let dir = tempfile::tempdir().unwrap();
        if let Some(content) = content {
            let path = dir.path().join(pointer().path(&RelPath::root()).as_os_str());
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        let tree = Tree::plain(dir.path()).unwrap();
        (dir, tree)
    }

    #[test]
    fn every_spelling_of_a_pointer_is_found() {
        let plain = String::from_utf8(pointer().text()).unwrap();
        for text in [
            plain.clone(),
            plain.replace('\n', "\r\n"),
            plain.replace("git-lfs.github.com", "hawser.github.com"),
            plain.replace("size 3", "size +3"),
            plain.replace("oid", &format!("\next-0-name sha256:{ID}\noid")),
            format!("\u{2003}\n{plain}{}echo more", " ".repeat(2000)),
        ] {
            assert_eq!(Pointer::find(text.as_bytes()), Some(pointer()), "{text}");
        }
        assert_eq!(Pointer::find(format!("A pointer looks like this:\n{plain}").as_bytes()), None);
    }

    #[test]
    fn a_pointer_stands_for_its_content_or_says_that_it_cannot() {
        let shown = |object, blob| {
            let ((_host_dir, host), (_view_dir, view)) = (side_with(None), side_with(object));
            let store = LfsStore::new(&host, &view, &RelPath::root());
            String::from_utf8(store.checked_out(blob)).unwrap()
        };
        assert_eq!(shown(Some("abc"), pointer().text()), "abc");
        assert_eq!(shown(Some("abc"), b"ordinary".into()), "ordinary");
        assert!(shown(None, pointer().text()).contains("cannot be shown"));
        assert!(shown(Some("abd"), pointer().text()).contains("cannot be shown"));
        let padded = [&pointer().text()[..], b"\n"].concat();
        let both = shown(Some("abc"), padded);
        assert!(both.contains("follows it") && both.ends_with("size 3\n\nabc"), "{both}");
    }

    #[test]
    fn only_an_object_that_matches_its_hash_is_imported() {
        for (object, expected) in [("abc", Some(b"abc".to_vec())), ("abd", None)] {
            let (bench, (_view_dir, view)) = (Bench::new(), side_with(Some(object)));
            let (host, top) = (&bench.tree, RelPath::root());
            let gate = GitWrites::new(&bench.gate, &|record| record);
            gate.record(&top, "a test".into()).unwrap();
            let writer = RealGit::new(host, &gate, &top).unwrap();
            let imported = LfsStore::new(host, &view, &top).import(&pointer().text(), &writer);
            assert_eq!(imported.is_ok(), expected.is_some());
            assert_eq!(host.content(&pointer().path(&top), 3).unwrap(), expected);
            assert_eq!(host.children(&at(&top, "lfs/tmp")).unwrap(), []);
        }
    }
}
