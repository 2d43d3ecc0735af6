//! Hashes and copies a file's content, at a cost that follows what the file stores and not its length.
//!
//! The hash of content is its BLAKE3, with one exception. BLAKE3 numbers its chunks, so it cannot
//! skip a hole. Content that is mostly zeros is called sparse, and has a digest of its [`Packed`]
//! form instead. Whether content is sparse depends on its bytes alone, never on where a file system
//! has left holes, so every copy of it has the same hash. `docs/formats.md` defines both forms.
//!
//! Files are read, not mapped: a mapping would kill the process if the file shrank.

#![expect(
    clippy::disallowed_methods,
    reason = "changes only files that its callers have opened for writing"
)]

mod change;
mod extents;
mod hasher;
mod packed;
mod read_file;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use blake3::Hash;
pub use change::ContentChange;
use extents::Pieces;
pub use extents::copy;
pub use hasher::Hasher;
pub use packed::{NonZero, Packed, is_sparse_digest, sparse_digest};
pub use read_file::{
    Descriptor, ReadAt, ReadFile, Readable, keeping_atime, link_to, read_up_to, statx,
};

/// Zeros are counted and skipped in aligned blocks of this size.
const BLOCK: usize = 4096;
/// Content with no more zeros than this is never sparse.
const MANY_ZEROS: u64 = 64 << 20;

static ZEROS: [u8; extents::PIECE] = [0; extents::PIECE];

/// Whether content of `size` bytes is sparse, if `data` of them are in blocks that are not all zeros.
fn is_sparse(size: u64, data: u64) -> bool {
    size - data > MANY_ZEROS.max(data)
}

fn is_zero(bytes: &[u8]) -> bool {
    *bytes == ZEROS[..bytes.len()]
}

/// Whether the file's holes alone make it sparse, which is known without reading it.
fn is_mostly_holes(file: &File, size: u64) -> io::Result<bool> {
    Ok(size > MANY_ZEROS && is_sparse(size, extents::stored(file, size)?))
}

pub fn hash_bytes(bytes: &[u8]) -> Hash {
    let mut hasher = Hasher::default();
    hasher.update(bytes);
    hasher.finish().unwrap_or_else(|| packed::digest_of_bytes(bytes))
}

/// The hash and size of a file's content.
pub fn hash_file(file: &impl Readable) -> io::Result<(Hash, u64)> {
    hash_to_resume(file).map(|hashed| (hashed.hash, hashed.size))
}

/// The hash of some content, with the means to extend it.
pub struct Hashed {
    pub hash: Hash,
    pub size: u64,
    /// Has been fed the whole content. Sparse content has none.
    pub hasher: Option<Box<Hasher>>,
}

impl Hashed {
    /// `None` if the hasher was fed sparse content, which must be read again.
    pub fn by(hasher: Box<Hasher>) -> Option<Self> {
        Some(Self { hash: hasher.finish()?, size: hasher.count(), hasher: Some(hasher) })
    }
}

/// As [`hash_file`], for a file that may be appended to.
pub fn hash_to_resume(file: &impl Readable) -> io::Result<Hashed> {
    let file = file.descriptor().0;
    let size = file.metadata()?.len();
    if !is_mostly_holes(file, size)?
        && let Some(hashed) = Hashed::by(feed(file, size, |_, _| Ok(()))?)
    {
        return Ok(hashed);
    }
    let (hash, size) = packed::digest_of_file(file)?;
    Ok(Hashed { hash, size, hasher: None })
}

/// Whether the file has the content that `hash` names. Version 0.1 recorded the BLAKE3 of sparse
/// content too, so that counts as well, at the cost of the file's whole length.
pub fn has_hash(file: &impl Readable, hash: &Hash) -> io::Result<bool> {
    let file = file.descriptor().0;
    if is_sparse_digest(hash) {
        return Ok(hash_file(file)?.0 == *hash);
    }
    Ok(feed(file, file.metadata()?.len(), |_, _| Ok(()))?.plain() == *hash)
}

/// Copies `from` into the empty file `to`, with holes in place of zeros. The hash and size are of
/// the copy, even if `from` changes meanwhile.
pub fn copy_and_hash(from: &impl Readable, to: &File) -> io::Result<(Hash, u64)> {
    let from = from.descriptor().0;
    if rustix::fs::ioctl_ficlone(to, from).is_ok() {
        return hash_file(to);
    }
    let size = from.metadata()?.len();
    if is_mostly_holes(from, size)? {
        copy(from, to)?;
        return hash_file(to);
    }
    copy_start(from, size, to)
}

/// As [`copy_and_hash`], for the first `size` bytes.
pub fn copy_start(from: &impl Readable, size: u64, to: &File) -> io::Result<(Hash, u64)> {
    let write = |offset, piece: &[u8]| {
        if is_zero(piece) { Ok(()) } else { to.write_all_at(piece, offset) }
    };
    let hasher = feed(from.descriptor().0, size, write)?;
    to.set_len(hasher.count())?;
    hasher.finish().map_or_else(|| hash_file(to), |hash| Ok((hash, hasher.count())))
}

/// Feeds a hasher the first `size` bytes of a file. `visit` gets each stored piece with its offset.
fn feed(
    file: &File,
    size: u64,
    mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<Box<Hasher>> {
    let (mut pieces, mut hasher) = (Pieces::new(file, size), Box::<Hasher>::default());
    while let Some((offset, piece)) = pieces.read()? {
        visit(offset, piece)?;
        hasher.pad_to(offset);
        hasher.update(piece);
    }
    hasher.pad_to(pieces.size());
    Ok(hasher)
}
