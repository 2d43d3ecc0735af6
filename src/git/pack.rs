//! One pack with its index, either of which may be the agent's work.

use std::cell::RefCell;

use gix_hash::oid;
use gix_object::Kind;
use gix_pack::cache::lru::MemoryCappedHashmap;
use gix_pack::data::Entry;
use gix_pack::data::decode::{entry, header};
use gix_pack::data::entry::Header;
use gix_zlib::Inflate;

use super::BLOB_LIMIT;
use super::files::Files;
use crate::path::RelPath;
use crate::tree::inode;

/// For the bases of deltas, per pack that is read.
const CACHE: usize = 16 << 20;
/// Git makes no longer chain of deltas.
const CHAIN_LIMIT: usize = 4095;

pub struct Pack {
    index: gix_pack::index::File,
    data: gix_pack::data::File,
    cache: RefCell<MemoryCappedHashmap>,
}

pub struct Measure {
    pub kind: Kind,
    pub size: u64,
    /// The size of every object that is made on the way to it. A few bytes of deltas can stand for
    /// terabytes.
    pub work: u64,
}

impl Pack {
    /// The files are mapped. The views' cannot shrink meanwhile, since a sync has the core's lock.
    pub fn open(files: &dyn Files, index: &RelPath, hash: gix_hash::Kind) -> Option<Self> {
        let stem = index.as_bytes().strip_suffix(b".idx")?;
        let data = files.file(&RelPath::new([stem, b".pack"].concat()).ok()?).ok()??;
        let index = files.file(index).ok()??;
        let data = gix_pack::data::File::at(inode::link_to(&data), hash).ok()?;
        Some(Self {
            index: gix_pack::index::File::at(inode::link_to(&index), hash).ok()?,
            // A delta needs room for its base, its result and itself.
            data: data.with_alloc_limit_bytes(Some(3 * BLOB_LIMIT as usize)),
            cache: RefCell::new(MemoryCappedHashmap::new(CACHE)),
        })
    }

    pub fn has(&self, id: &oid) -> bool {
        self.index.lookup(id).is_some()
    }

    fn entry(&self, id: &oid) -> Option<Entry> {
        self.data.entry(self.index.pack_offset_at_index(self.index.lookup(id)?)).ok()
    }

    pub fn measure(&self, id: &oid) -> Option<Measure> {
        let (mut entry, mut inflate) = (self.entry(id)?, Inflate::default());
        let (mut first, mut work) = (None, 0u64);
        for _ in 0..=CHAIN_LIMIT {
            let made = self.size_of(&entry, &mut inflate)?;
            let size = *first.get_or_insert(made);
            work = work.saturating_add(made);
            entry = match entry.header {
                Header::RefDelta { base_id } => self.entry(&base_id)?,
                Header::OfsDelta { base_distance } => {
                    self.data.entry(entry.checked_base_pack_offset(base_distance)?).ok()?
                }
                whole => return Some(Measure { kind: whole.as_kind()?, size, work }),
            };
        }
        None
    }

    fn size_of(&self, entry: &Entry, inflate: &mut Inflate) -> Option<u64> {
        if !entry.header.is_delta() {
            return Some(entry.decompressed_size);
        }
        // Told that the base is in another pack, gix reads the start of this delta alone.
        let alone = Header::RefDelta { base_id: self.data.object_hash().null() };
        let outside = |_: &oid| {
            Ok(Some(header::ResolvedBase::OutOfPack { kind: Kind::Blob, num_deltas: None }))
        };
        let found = self.data.decode_header(Entry { header: alone, ..*entry }, inflate, &outside);
        Some(found.ok()?.object_size)
    }

    pub fn content(&self, id: &oid) -> Option<Vec<u8>> {
        let base = |id: &oid, _: &mut Vec<u8>| Ok(self.entry(id).map(entry::ResolvedBase::InPack));
        let (mut content, cache) = (Vec::new(), &mut *self.cache.borrow_mut());
        let entry = self.entry(id)?;
        self.data.decode_entry(entry, &mut content, &mut Inflate::default(), &base, cache).ok()?;
        Some(content)
    }
}
