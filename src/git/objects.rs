//! Reads objects, loose or packed. The host's copy of an object always wins, and one that only the
//! views have must hash to its name. Alternates, grafts and replacements are never followed.

use std::cell::{Cell, OnceCell, RefCell};

use gix_hash::{ObjectId, oid};
use gix_object::{CommitRef, Kind};
use gix_pack::data::decode::{entry, header};
use gix_zlib::Inflate;

use super::fault::{Fault, Result, refuse};
use super::files::{Files, at};
use super::{BLOB_LIMIT, FILE_LIMIT, OBJECT_LIMIT, READ_LIMIT, validate};
use crate::path::RelPath;
use crate::tree::inode;

/// For the bases of deltas, per pack that is read.
const CACHE: usize = 16 << 20;

pub fn loose_path(objects: &RelPath, id: &oid) -> RelPath {
    let hex = id.to_string();
    at(objects, &format!("{}/{}", &hex[..2], &hex[2..]))
}

fn limit(kind: Kind) -> u64 {
    if kind == Kind::Blob { BLOB_LIMIT } else { OBJECT_LIMIT }
}

fn check_size(id: &oid, kind: Kind, size: u64) -> Result<()> {
    match limit(kind) {
        limit if size > limit => {
            Err(refuse(format_args!("{kind} {id} is larger than {} MiB", limit >> 20)))
        }
        _ => Ok(()),
    }
}

fn damaged(id: &oid) -> Fault {
    refuse(format_args!("object {id} is damaged"))
}

struct Pack {
    index: gix_pack::index::File,
    data: gix_pack::data::File,
    cache: RefCell<gix_pack::cache::lru::MemoryCappedHashmap>,
}

impl Pack {
    fn entry(&self, id: &oid) -> Option<gix_pack::data::Entry> {
        self.data.entry(self.index.pack_offset_at_index(self.index.lookup(id)?)).ok()
    }

    fn header(&self, id: &oid) -> Option<(Kind, u64)> {
        let base = |id: &oid| Ok(self.entry(id).map(header::ResolvedBase::InPack));
        let found =
            self.data.decode_header(self.entry(id)?, &mut Inflate::default(), &base).ok()?;
        Some((found.kind, found.object_size))
    }

    fn content(&self, id: &oid) -> Option<Vec<u8>> {
        let base = |id: &oid, _: &mut Vec<u8>| Ok(self.entry(id).map(entry::ResolvedBase::InPack));
        let (mut content, cache) = (Vec::new(), &mut *self.cache.borrow_mut());
        let entry = self.entry(id)?;
        self.data.decode_entry(entry, &mut content, &mut Inflate::default(), &base, cache).ok()?;
        Some(content)
    }
}

/// One side's object directory.
struct Source<'a> {
    files: &'a dyn Files,
    dir: RelPath,
    hash: gix_hash::Kind,
    packs: OnceCell<Vec<Pack>>,
}

impl Source<'_> {
    /// The packs are mapped. The views' cannot shrink meanwhile, since a sync has the core's lock.
    fn open_pack(&self, index: &RelPath) -> Option<Pack> {
        let stem = index.as_bytes().strip_suffix(b".idx")?;
        let data = self.files.file(&RelPath::new([stem, b".pack"].concat()).ok()?).ok()??;
        let index = self.files.file(index).ok()??;
        let data = gix_pack::data::File::at(inode::link_to(&data), self.hash).ok()?;
        Some(Pack {
            index: gix_pack::index::File::at(inode::link_to(&index), self.hash).ok()?,
            // A delta needs room for its base, its result and itself.
            data: data.with_alloc_limit_bytes(Some(3 * BLOB_LIMIT as usize)),
            cache: RefCell::new(gix_pack::cache::lru::MemoryCappedHashmap::new(CACHE)),
        })
    }

    fn pack(&self, id: &oid) -> Option<&Pack> {
        let packs = self.packs.get_or_init(|| {
            let files = self.files.children(&at(&self.dir, "pack")).unwrap_or_default();
            files.iter().filter_map(|(path, _)| self.open_pack(path)).collect()
        });
        packs.iter().find(|pack| pack.index.lookup(id).is_some())
    }

    fn has(&self, id: &oid) -> bool {
        self.pack(id).is_some() || self.files.has(&loose_path(&self.dir, id))
    }

    /// With `whole` unset, only the kind is read.
    fn read(&self, id: &oid, whole: bool) -> Result<Option<(Kind, Vec<u8>)>> {
        if let Some(pack) = self.pack(id) {
            let (kind, size) = pack.header(id).ok_or_else(|| damaged(id))?;
            if !whole {
                return Ok(Some((kind, Vec::new())));
            }
            check_size(id, kind, size)?;
            return Ok(Some((kind, pack.content(id).ok_or_else(|| damaged(id))?)));
        }
        let Some(packed) = self.files.content(&loose_path(&self.dir, id), 2 * BLOB_LIMIT)? else {
            return Ok(None);
        };
        let (mut inflate, mut start) = (Inflate::default(), [0; 64]);
        let (_, used, len) = inflate.prefix(&packed, &mut start).map_err(|_| damaged(id))?;
        let (kind, size, skip) =
            gix_object::decode::loose_header(&start[..len]).map_err(|_| damaged(id))?;
        let mut content = Vec::new();
        if whole {
            check_size(id, kind, size)?;
            let size = size as usize;
            let fits = len - skip <= size;
            let rest = || inflate.rest(&packed[used..], &start[..len], skip, &mut content, size);
            fits.then(rest).and_then(|read| read.ok()).ok_or_else(|| damaged(id))?;
        }
        Ok(Some((kind, content)))
    }
}

pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    pub time: i64,
    pub committer: Vec<u8>,
    pub subject: Vec<u8>,
}

pub struct Objects<'a> {
    pub hash: gix_hash::Kind,
    host: Source<'a>,
    private: Source<'a>,
    /// Commits at which the host's history is cut off.
    shallow: Vec<ObjectId>,
    unpacked: Cell<u64>,
}

impl<'a> Objects<'a> {
    pub fn open(
        host: &'a dyn Files,
        private: &'a dyn Files,
        dir: &RelPath,
        hash: gix_hash::Kind,
    ) -> Result<Self> {
        let source =
            |files| Source { files, dir: at(dir, "objects"), hash, packs: OnceCell::new() };
        let lines = host.content(&at(dir, "shallow"), FILE_LIMIT)?.unwrap_or_default();
        let shallow = lines.split(|&b| b == b'\n').filter_map(|it| ObjectId::from_hex(it).ok());
        let mut shallow: Vec<_> = shallow.collect();
        shallow.sort();
        let unpacked = Cell::new(0);
        Ok(Self { hash, host: source(host), private: source(private), shallow, unpacked })
    }

    /// Starts the count towards the limit on what one ref may need unpacked.
    pub fn restart_count(&self) {
        self.unpacked.set(0);
    }

    pub fn host_has(&self, id: &oid) -> bool {
        self.host.has(id)
    }

    fn find(&self, id: &oid, whole: bool) -> Result<(Kind, Vec<u8>)> {
        let missing = || refuse(format_args!("object {id} is missing"));
        if id.kind() != self.hash {
            return Err(missing());
        }
        let (found, is_private) = match self.host.read(id, whole)? {
            Some(found) => (found, false),
            None => (self.private.read(id, true)?.ok_or_else(missing)?, true),
        };
        let (kind, content) = &found;
        self.unpacked.set(self.unpacked.get() + content.len() as u64);
        if self.unpacked.get() > READ_LIMIT {
            return Err(refuse(format_args!("it has more than {} GiB", READ_LIMIT >> 30)));
        }
        if is_private {
            if !gix_object::compute_hash(self.hash, *kind, content).is_ok_and(|it| *it == *id) {
                return Err(refuse(format_args!("object {id} does not match its hash")));
            }
            validate::object(*kind, content, self.hash)
                .map_err(|why| refuse(format_args!("{kind} {id} is malformed: {why}")))?;
        }
        Ok(found)
    }

    pub fn any(&self, id: &oid) -> Result<(Kind, Vec<u8>)> {
        self.find(id, true)
    }

    fn of_kind(&self, id: &oid, wanted: Kind, whole: bool) -> Result<Vec<u8>> {
        match self.find(id, whole)? {
            (kind, content) if kind == wanted => Ok(content),
            (kind, _) => Err(refuse(format_args!("{id} is a {kind} where a {wanted} belongs"))),
        }
    }

    pub fn read(&self, id: &oid, kind: Kind) -> Result<Vec<u8>> {
        match kind == Kind::Tree && id.is_empty_tree() {
            true => Ok(Vec::new()),
            false => self.of_kind(id, kind, true),
        }
    }

    /// Makes sure that the object is there and sound, without reading one of the host's.
    pub fn expect(&self, id: &oid, kind: Kind) -> Result<()> {
        self.of_kind(id, kind, false).map(drop)
    }

    pub fn commit(&self, id: &oid) -> Result<Commit> {
        let content = self.read(id, Kind::Commit)?;
        let commit = CommitRef::from_bytes(&content, self.hash).map_err(|_| damaged(id))?;
        let is_cut = self.shallow.binary_search(&id.to_owned()).is_ok();
        let subject = commit.message.split(|&b| b == b'\n').next().unwrap_or_default();
        Ok(Commit {
            tree: commit.tree(),
            parents: commit.parents().filter(|_| !is_cut).collect(),
            time: commit.time().map_or(0, |it| it.seconds),
            committer: commit.committer.to_vec(),
            subject: subject[..subject.len().min(200)].into(),
        })
    }

    /// The commit that `id` is or tags, and the tags on the way.
    pub fn peel(&self, mut id: ObjectId) -> Result<(ObjectId, Vec<ObjectId>)> {
        let (mut tags, mut announced) = (Vec::new(), None);
        loop {
            let (kind, content) = self.any(&id)?;
            match kind {
                _ if announced.is_some_and(|it| it != kind) => return Err(damaged(&id)),
                Kind::Commit => return Ok((id, tags)),
                Kind::Tag if tags.len() < 16 => tags.push(id),
                _ => return Err(refuse(format_args!("it names a {kind}, not a commit"))),
            }
            let tag = gix_object::TagRef::from_bytes(&content, self.hash);
            let tag = tag.map_err(|_| damaged(&id))?;
            (id, announced) = (tag.target(), Some(tag.target_kind));
        }
    }
}
