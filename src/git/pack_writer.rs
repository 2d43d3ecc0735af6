//! Writes checked objects as one pack with its index. Thousands of loose files would cost the daemon
//! many times what the clone cost git.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use gix_hash::ObjectId;
use gix_object::Kind;
use gix_pack::data::entry::Header;
use gix_zlib::Compression;
use gix_zlib::stream::deflate;

use crate::path::RelPath;

/// Git's own default for the longest chain of deltas.
const DEPTH: usize = 50;
/// The most content that is kept as bases for deltas.
const BASES: usize = 64 << 20;
/// The most bytes that one instruction of a delta copies, and inserts.
const COPY: usize = 0xff_ffff;
const INSERT: usize = 0x7f;
/// Marks an offset in the index that is in its table of large ones.
const LARGE: u32 = 1 << 31;

/// The last object that was written for a path.
struct Base {
    offset: u64,
    depth: usize,
    content: Vec<u8>,
}

pub struct PackWriter {
    out: gix_hash::io::Write<BufWriter<Box<dyn Write>>>,
    hash: gix_hash::Kind,
    offset: u64,
    /// Each object's id, checksum and offset.
    listed: Vec<(ObjectId, u32, u64)>,
    bases: HashMap<(Kind, RelPath), Base>,
    kept: usize,
}

impl PackWriter {
    /// Exactly `count` different objects must follow.
    pub fn new(file: impl Write + 'static, hash: gix_hash::Kind, count: usize) -> io::Result<Self> {
        let count = u32::try_from(count).map_err(io::Error::other)?;
        let header = gix_pack::data::header::encode(gix_pack::data::Version::V2, count);
        let mut out =
            gix_hash::io::Write::new(BufWriter::new(Box::new(file) as Box<dyn Write>), hash);
        out.write_all(&header)?;
        let offset = header.len() as u64;
        Ok(Self { out, hash, offset, listed: Vec::new(), bases: HashMap::new(), kept: 0 })
    }

    /// An object with a `path` becomes a delta on the last one of that path, if that is shorter.
    /// `git gc` never looks for deltas between the objects of one pack again.
    pub fn add(
        &mut self,
        id: ObjectId,
        kind: Kind,
        path: Option<&RelPath>,
        content: Vec<u8>,
    ) -> io::Result<()> {
        let key = path.map(|path| (kind, path.clone()));
        let base = key.as_ref().and_then(|key| self.bases.remove(key));
        self.kept -= base.as_ref().map_or(0, |base| base.content.len());
        let base = base.filter(|base| base.depth < DEPTH);
        let delta = base.and_then(|base| Some((delta(&base.content, &content)?, base)));
        let (header, data, depth) = match &delta {
            Some((delta, base)) => (
                Header::OfsDelta { base_distance: self.offset - base.offset },
                delta,
                base.depth + 1,
            ),
            None => (whole(kind), &content, 0),
        };
        let mut entry = Vec::new();
        header.write_to(data.len() as u64, &mut entry)?;
        let mut packer = deflate::Write::new(entry, Compression::BEST_SPEED);
        packer.write_all(data).and_then(|()| packer.flush())?;
        let entry = packer.into_inner();
        self.out.write_all(&entry)?;
        self.listed.push((id, crc32fast::hash(&entry), self.offset));

        if self.kept + content.len() > BASES {
            (self.bases, self.kept) = (HashMap::new(), 0);
        }
        if let Some(key) = key.filter(|_| content.len() <= BASES) {
            self.kept += content.len();
            self.bases.insert(key, Base { offset: self.offset, depth, content });
        }
        self.offset += entry.len() as u64;
        Ok(())
    }

    /// Ends the pack and writes its index. Returns the checksum, for which git names both files.
    pub fn finish(mut self, index: impl Write + 'static) -> io::Result<ObjectId> {
        let checksum = end(self.out)?;
        self.listed.sort();
        let mut out =
            gix_hash::io::Write::new(BufWriter::new(Box::new(index) as Box<dyn Write>), self.hash);
        out.write_all(b"\xfftOc\0\0\0\x02")?;
        for first in 0..=u8::MAX {
            let up_to = self.listed.partition_point(|(id, ..)| id.first_byte() <= first);
            out.write_all(&(up_to as u32).to_be_bytes())?;
        }
        self.listed.iter().try_for_each(|(id, ..)| out.write_all(id.as_bytes()))?;
        self.listed.iter().try_for_each(|(_, crc, _)| out.write_all(&crc.to_be_bytes()))?;
        let mut large = Vec::new();
        for (.., offset) in &self.listed {
            let short = u32::try_from(*offset).ok().filter(|offset| *offset < LARGE);
            let field = short.unwrap_or_else(|| {
                large.push(offset.to_be_bytes());
                LARGE | (large.len() as u32 - 1)
            });
            out.write_all(&field.to_be_bytes())?;
        }
        out.write_all(large.as_flattened())?;
        out.write_all(checksum.as_bytes())?;
        end(out).map(|_| checksum)
    }
}

/// Appends the hash of all that was written.
fn end(out: gix_hash::io::Write<BufWriter<Box<dyn Write>>>) -> io::Result<ObjectId> {
    let gix_hash::io::Write { hash, mut inner } = out;
    let checksum = hash.try_finalize().map_err(|error| io::Error::other(error.to_string()))?;
    inner.write_all(checksum.as_bytes())?;
    inner.flush().map(|()| checksum)
}

fn whole(kind: Kind) -> Header {
    match kind {
        Kind::Blob => Header::Blob,
        Kind::Tree => Header::Tree,
        Kind::Commit => Header::Commit,
        Kind::Tag => Header::Tag,
    }
}

/// Git's instructions to copy the start and the end that both share, and to insert the rest.
/// `None` if that saves less than a quarter.
fn delta(base: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let start = base.iter().zip(new).take_while(|(a, b)| a == b).count();
    let ends = base[start..].iter().rev().zip(new[start..].iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    if start + end < (new.len() / 4).max(32) {
        return None;
    }
    let mut delta = Vec::new();
    for mut size in [base.len(), new.len()] {
        while size >= 0x80 {
            delta.push(size as u8 | 0x80);
            size >>= 7;
        }
        delta.push(size as u8);
    }
    let copy = |delta: &mut Vec<u8>, range: std::ops::Range<usize>| {
        for offset in range.clone().step_by(COPY) {
            // All four bytes of the offset and all three of the size follow.
            delta.push(0xff);
            delta.extend((offset as u32).to_le_bytes());
            delta.extend(&((range.end - offset).min(COPY) as u32).to_le_bytes()[..3]);
        }
    };
    copy(&mut delta, 0..start);
    for inserted in new[start..new.len() - end].chunks(INSERT) {
        delta.push(inserted.len() as u8);
        delta.extend(inserted);
    }
    copy(&mut delta, base.len() - end..base.len());
    Some(delta)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn git_verifies_the_pack_and_finds_deltas_in_it() {
        let long = "a line of text\n".repeat(40);
        let edits = (0..60).map(|n| format!("{long}{}{long}", n.to_string().repeat(n * 7)));
        let odd = ["", "x", &long, &long[3..], &long[..99], &long.repeat(3)].map(String::from);
        let contents: Vec<_> = edits.chain(odd).collect();
        for (hash, name) in [(gix_hash::Kind::Sha1, "sha1"), (gix_hash::Kind::Sha256, "sha256")] {
            let dir = tempfile::tempdir().unwrap();
            let create = |name| std::fs::File::create(dir.path().join(name)).unwrap();
            let mut writer = PackWriter::new(create("a.pack"), hash, contents.len()).unwrap();
            for content in &contents {
                let id = gix_object::compute_hash(hash, Kind::Blob, content.as_bytes()).unwrap();
                writer.add(id, Kind::Blob, Some(&RelPath::root()), content.clone().into()).unwrap();
            }
            writer.finish(create("a.idx")).unwrap();

            let mut verify = Command::new("git");
            verify.args(["verify-pack", "-v", &format!("--object-format={name}"), "a.idx"]);
            let output = verify.current_dir(&dir).output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success(), "{output:?}");
            assert!(text.contains("chain length = 50:") && !text.contains("= 51:"), "{text}");
        }
    }
}
