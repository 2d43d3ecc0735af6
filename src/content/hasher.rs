//! BLAKE3 of a stream, which also tells whether the stream was sparse.

use blake3::Hash;

use super::{BLOCK, ZEROS, is_sparse, is_zero};

#[derive(Default)]
pub struct Hasher {
    plain: blake3::Hasher,
    /// The bytes in blocks that are not all zeros.
    data: u64,
    /// Whether the last block, which may be unfinished, is one of those.
    block_has_data: bool,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        let (mut used, mut rest) = ((self.count() % BLOCK as u64) as usize, bytes);
        while !rest.is_empty() {
            let part;
            (part, rest) = rest.split_at(rest.len().min(BLOCK - used));
            if used > 0 && self.block_has_data {
                self.data += part.len() as u64;
            } else {
                self.block_has_data = !is_zero(part);
                if self.block_has_data {
                    self.data += (used + part.len()) as u64;
                }
            }
            used = 0;
        }
        self.plain.update(bytes);
    }

    /// Feeds it zeros until it has had `size` bytes.
    pub(super) fn pad_to(&mut self, size: u64) {
        while self.count() < size {
            self.update(&ZEROS[..(size - self.count()).min(ZEROS.len() as u64) as usize]);
        }
    }

    /// How many bytes it has been fed.
    pub fn count(&self) -> u64 {
        self.plain.count()
    }

    /// The hash of the content, or `None` if that is sparse.
    pub fn finish(&self) -> Option<Hash> {
        (!is_sparse(self.count(), self.data)).then(|| self.plain())
    }

    /// The BLAKE3 of the content, sparse or not.
    pub(super) fn plain(&self) -> Hash {
        self.plain.finalize()
    }
}
