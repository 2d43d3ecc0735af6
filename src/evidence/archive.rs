//! A tar with one spelling. Each header follows from its member's name and size and the archive's
//! time, so a reader can tell that tar will find in it just what the reader did.

#![expect(clippy::disallowed_methods, reason = "it sets the length of the bundle that it is given")]

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use blake3::Hasher;
use tar::{EntryType, Header};

use crate::version::Hash;

const BLOCK: usize = 512;
const BUFFER: usize = 64 << 10;
const END: [u8; 2 * BLOCK] = [0; 2 * BLOCK];

#[derive(Debug, Clone, Copy)]
pub struct Member {
    offset: u64,
    pub size: u64,
    pub hash: Hash,
}

impl Member {
    /// Its bytes, from the archive that it is in.
    pub fn read(&self, archive: &File) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size as usize];
        archive.read_exact_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }
}

fn header(name: &str, size: u64, time: u64) -> io::Result<Header> {
    let mut header = Header::new_gnu();
    header.set_path(name)?;
    header.set_entry_type(EntryType::Regular);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size);
    header.set_mtime(time);
    header.set_cksum();
    Ok(header)
}

fn padding(size: u64) -> usize {
    (size.wrapping_neg() % BLOCK as u64) as usize
}

/// Hashes what passes through it.
struct Hashing<T>(T, Hasher);

impl<T: Write> Write for Hashing<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&len| _ = self.1.update(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<T: Read> Read for Hashing<T> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|&len| _ = self.1.update(&bytes[..len]))
    }
}

pub struct Writer<'a> {
    pub file: &'a File,
    time: u64,
    end: u64,
    pub members: Vec<(String, Member)>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, time: u64) -> Self {
        Self { file, time, end: 0, members: Vec::new() }
    }

    /// The header is written last, so `fill` need not know the size.
    pub fn add(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Member> {
        let offset = self.end + BLOCK as u64;
        self.file.seek(SeekFrom::Start(offset))?;
        let mut sink = BufWriter::with_capacity(BUFFER, Hashing(self.file, Hasher::new()));
        fill(&mut sink)?;
        let Hashing(mut file, hasher) = sink.into_inner()?;
        let member = Member { offset, size: hasher.count(), hash: hasher.finalize() };
        file.write_all(&END[..padding(member.size)])?;
        file.write_all_at(header(name, member.size, self.time)?.as_bytes(), self.end)?;
        self.end = file.stream_position()?;
        self.members.push((name.into(), member));
        Ok(member)
    }

    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> io::Result<Member> {
        self.add(name, |to| to.write_all(bytes))
    }

    /// Takes back the last member.
    pub fn retract(&mut self) {
        self.end = self.members.pop().map_or(0, |(_, member)| member.offset - BLOCK as u64);
    }

    /// Returns the archive's size.
    pub fn finish(self) -> io::Result<u64> {
        let size = self.end + END.len() as u64;
        self.file.write_all_at(&END, self.end)?;
        self.file.set_len(size)?;
        Ok(size)
    }
}

pub fn invalid(fault: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, fault.to_string())
}

/// Gives `visit` each member's name, size and bytes, and returns the archive's time with the
/// members. What a [`Writer`] would not have written is `InvalidData` or `UnexpectedEof`.
pub fn read(
    from: impl Read,
    mut visit: impl FnMut(&str, u64, &mut dyn Read) -> io::Result<()>,
) -> io::Result<(u64, Vec<(String, Member)>)> {
    let mut from = BufReader::with_capacity(BUFFER, from);
    let (mut members, mut time, mut offset) = (Vec::new(), None, 0);
    let mut block = [0; BLOCK];
    loop {
        from.read_exact(&mut block)?;
        if block == END[..BLOCK] {
            break;
        }
        let found = Header::from_byte_slice(&block);
        let name = crate::bytes::encode(&found.path_bytes()).into_owned();
        if found.entry_type() != EntryType::Regular {
            return Err(invalid(format_args!("{name} is not a plain file")));
        }
        let size = found.entry_size().unwrap_or(0);
        let time = *time.get_or_insert(found.mtime().unwrap_or(0));
        if !header(&name, size, time).is_ok_and(|it| *it.as_bytes() == block) {
            return Err(invalid(format_args!("the header of {name} is not one that holdfs wrote")));
        }
        let mut body = Hashing(from.by_ref().take(size), Hasher::new());
        let visited = visit(&name, size, &mut body);
        io::copy(&mut BufReader::with_capacity(BUFFER, &mut body), &mut io::sink())?;
        let Hashing(_, hasher) = body;
        if hasher.count() < size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        visited?;
        let rest = &mut block[..padding(size)];
        from.read_exact(rest)?;
        if rest.iter().any(|&byte| byte != 0) {
            return Err(invalid(format_args!("there are stray bytes after {name}")));
        }
        offset += BLOCK as u64;
        members.push((name, Member { offset, size, hash: hasher.finalize() }));
        offset += size + rest.len() as u64;
    }
    from.read_exact(&mut block)?;
    if block != END[..BLOCK] || from.read(&mut block)? > 0 {
        return Err(invalid("something follows the end of its archive"));
    }
    Ok((time.unwrap_or(0), members))
}
