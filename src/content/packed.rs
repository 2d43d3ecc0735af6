//! The packed form of content, and the digest that sparse content has in place of its BLAKE3.
//!
//! The packed form is the blocks that are not all zeros, a newline, and one line of JSON that says
//! where they belong.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, Read};

use blake3::Hash;

use super::extents::Pieces;
use super::read_file::Readable;
use super::{BLOCK, is_zero};

const CONTEXT: &str = "holdfs sparse content 1";
/// Every sparse digest starts with this, so that a reader knows that it is no BLAKE3.
const MARK: [u8; 8] = [0; 8];

pub fn is_sparse_digest(hash: &Hash) -> bool {
    hash.as_bytes().starts_with(&MARK)
}

/// The digest of the content whose packed form has the BLAKE3 `packed`. Deriving a key is another
/// mode of BLAKE3, so no file's plain hash can be made to equal it.
pub fn sparse_digest(packed: &Hash) -> Hash {
    let mut digest = blake3::derive_key(CONTEXT, packed.as_bytes());
    digest[..MARK.len()].copy_from_slice(&MARK);
    digest.into()
}

pub fn digest_of_file(file: &File) -> io::Result<(Hash, u64)> {
    let mut packed = Packed::of(file)?;
    let hash = blake3::Hasher::new().update_reader(&mut packed)?.finalize();
    Ok((sparse_digest(&hash), packed.blocks.pieces.size()))
}

pub fn digest_of_bytes(bytes: &[u8]) -> Hash {
    let (mut map, mut hasher) = (Map::default(), blake3::Hasher::new());
    map.add(0, bytes, |block| _ = hasher.update(block));
    sparse_digest(&hasher.update(&map.line(bytes.len() as u64)).finalize())
}

/// The offset and length of each run of blocks that are not all zeros.
#[derive(Default)]
struct Map(Vec<(u64, u64)>);

impl Map {
    /// Notes the blocks of `piece` that have data, and gives each to `keep`.
    fn add(&mut self, offset: u64, piece: &[u8], mut keep: impl FnMut(&[u8])) {
        let blocks = (offset..).step_by(BLOCK).zip(piece.chunks(BLOCK));
        for (offset, block) in blocks.filter(|(_, block)| !is_zero(block)) {
            match self.0.last_mut() {
                Some((start, len)) if *start + *len == offset => *len += block.len() as u64,
                _ => self.0.push((offset, block.len() as u64)),
            }
            keep(block);
        }
    }

    /// The end of the packed form.
    fn line(&self, size: u64) -> Vec<u8> {
        let extents = serde_json::to_string(&self.0).expect("numbers are JSON");
        format!("\n{{\"size\":{size},\"extents\":{extents}}}\n").into()
    }
}

/// Reads a file less its blocks of zeros. That is all that a search for text needs.
pub struct NonZero<'a> {
    pieces: Pieces<'a>,
    map: Map,
    unread: VecDeque<u8>,
}

impl<'a> NonZero<'a> {
    pub fn of(file: &'a impl Readable) -> io::Result<Self> {
        let file = file.descriptor().0;
        let pieces = Pieces::new(file, file.metadata()?.len());
        Ok(Self { pieces, map: Map::default(), unread: VecDeque::new() })
    }
}

impl Read for NonZero<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some((offset, piece)) = self.pieces.read()? else { return Ok(0) };
            self.map.add(offset, piece, |block| self.unread.extend(block));
        }
        self.unread.read(buffer)
    }
}

/// Reads a file in its packed form.
pub struct Packed<'a> {
    blocks: NonZero<'a>,
    /// The last line, once the blocks have been read.
    end: Option<Cursor<Vec<u8>>>,
}

impl<'a> Packed<'a> {
    pub fn of(file: &'a impl Readable) -> io::Result<Self> {
        Ok(Self { blocks: NonZero::of(file)?, end: None })
    }
}

impl Read for Packed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(end) = &mut self.end {
            return end.read(buffer);
        }
        let read = self.blocks.read(buffer)?;
        if read > 0 || buffer.is_empty() {
            return Ok(read);
        }
        let line = self.blocks.map.line(self.blocks.pieces.size());
        self.end.insert(Cursor::new(line)).read(buffer)
    }
}
