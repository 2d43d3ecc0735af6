//! One pack with its index, either of which may be the agent's work.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use gix_hash::oid;
use gix_object::Kind;
use gix_pack::cache::lru::MemoryCappedHashmap;
use gix_pack::data::Entry;
use gix_pack::data::decode::{entry, header};
use gix_pack::data::entry::Header;
use gix_zlib::Inflate;

use super::BLOB_LIMIT;
use super::files::Files;
use crate::content;
use crate::path::RelPath;

/// For the bases of deltas, per pack that is read.
const CACHE: usize = 32 << 20;
/// Git makes no longer chain of deltas.
const CHAIN_LIMIT: usize = 4095;

pub struct Pack {
    index: gix_pack::index::File,
    data: gix_pack::data::File,
    cache: RefCell<MemoryCappedHashmap>,
    inflate: RefCell<Inflate>,
    /// Both by the offset of an entry's data.
    measures: RefCell<HashMap<u64, Measure>>,
    decoded: RefCell<HashSet<u64>>,
}

#[derive(Clone, Copy)]
pub struct Measure {
    pub kind: Kind,
    pub size: u64,
    /// The size of every object that is made on the way to it. A few bytes of deltas can stand for
    /// terabytes.
    pub work: u64,
    /// How many deltas lead to it.
    depth: usize,
}

impl Pack {
    /// The files are mapped. The views' cannot shrink meanwhile, since whoever reads them has claimed
    /// the git directory.
    pub fn open(files: &dyn Files, index: &RelPath, hash: gix_hash::Kind) -> Option<Self> {
        let stem = index.as_bytes().strip_suffix(b".idx")?;
        let data = files.file(&RelPath::new([stem, b".pack"].concat()).ok()?).ok()??;
        let index = files.file(index).ok()??;
        let data = gix_pack::data::File::at(content::link_to(&data), hash).ok()?;
        Some(Self {
            index: gix_pack::index::File::at(content::link_to(&index), hash).ok()?,
            // A delta needs room for its base, its result and itself.
            data: data.with_alloc_limit_bytes(Some(3 * BLOB_LIMIT as usize)),
            cache: RefCell::new(MemoryCappedHashmap::new(CACHE)),
            inflate: RefCell::default(),
            measures: RefCell::default(),
            decoded: RefCell::default(),
        })
    }

    pub fn has(&self, id: &oid) -> bool {
        self.index.lookup(id).is_some()
    }

    fn entry(&self, id: &oid) -> Option<Entry> {
        self.data.entry(self.index.pack_offset_at_index(self.index.lookup(id)?)).ok()
    }

    /// The entry of `id`, then the bases that it is a delta on, down to a whole object or to one
    /// that `is_enough` accepts.
    fn chain(&self, id: &oid, is_enough: impl Fn(&Entry) -> bool) -> Option<Vec<Entry>> {
        let mut chain = vec![self.entry(id)?];
        while chain.len() <= CHAIN_LIMIT + 1 {
            let entry = chain.last()?;
            chain.push(match entry.header {
                _ if is_enough(entry) => return Some(chain),
                Header::RefDelta { base_id } => self.entry(&base_id)?,
                Header::OfsDelta { base_distance } => {
                    self.data.entry(entry.checked_base_pack_offset(base_distance)?).ok()?
                }
                _ => return Some(chain),
            });
        }
        None
    }

    pub fn measure(&self, id: &oid) -> Option<Measure> {
        let measures = &mut *self.measures.borrow_mut();
        let chain = self.chain(id, |entry| measures.contains_key(&entry.data_offset))?;
        let (inflate, mut below) = (&mut *self.inflate.borrow_mut(), None);
        for entry in chain.iter().rev() {
            let measure = match (measures.get(&entry.data_offset), below) {
                (Some(known), _) => *known,
                (None, None) => {
                    let size = entry.decompressed_size;
                    Measure { kind: entry.header.as_kind()?, size, work: size, depth: 0 }
                }
                (None, Some(Measure { kind, work, depth, .. })) => {
                    let size = self.size_of(entry, inflate)?;
                    Measure { kind, size, work: work.saturating_add(size), depth: depth + 1 }
                }
            };
            measures.insert(entry.data_offset, measure);
            below = Some(measure);
        }
        below.filter(|measure| measure.depth <= CHAIN_LIMIT)
    }

    /// The size of the object that a delta makes.
    fn size_of(&self, entry: &Entry, inflate: &mut Inflate) -> Option<u64> {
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
        let (decoded, inflate) = (&mut *self.decoded.borrow_mut(), &mut *self.inflate.borrow_mut());
        let chain = self.chain(id, |entry| decoded.contains(&entry.data_offset))?;
        // gix caches only the object that it is asked for. Asked for each from the bottom up, it
        // applies each delta once, in whatever order the history is walked.
        let is_new_delta =
            |entry: &&Entry| entry.header.is_delta() && decoded.insert(entry.data_offset);
        for entry in chain[1..].iter().rev().filter(is_new_delta).chain([&chain[0]]) {
            self.data.decode_entry(entry.clone(), &mut content, inflate, &base, cache).ok()?;
        }
        decoded.insert(chain[0].data_offset);
        Some(content)
    }
}
