//! Checks a bundle in one pass, with no state. Nothing is unpacked.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use serde::Deserialize;

use super::archive::{self, Member, invalid};
use super::description::{self, Description, attachment};
use super::manifest;
use super::records::{Chain, Signed};
use crate::content::sparse_digest;
use crate::error::{Error, Result};
use crate::signing::{self, PublicKey};
use crate::version::Hash;

/// The most bytes of a member that is kept in memory.
const LIMIT: u64 = 256 << 20;

pub struct Checked {
    pub description: Description,
    pub signer: PublicKey,
    pub checkpoints: Signed,
    pub files: usize,
    pub left_out: usize,
}

#[derive(Default)]
struct Gathered {
    names: HashSet<String>,
    kept: HashMap<String, Vec<u8>>,
    chain: Chain,
    /// The first fault in the chain. It is told only if the manifest has none to tell.
    broken: Option<String>,
    attachments: Vec<(String, Hash)>,
    left_out: usize,
}

/// An error says what is wrong with the bundle, in words that follow its name.
pub fn verify(bundle: impl Read) -> Result<Checked> {
    let mut bundle = BufReader::new(bundle);
    recognise(bundle.fill_buf().map_err(unreadable)?)?;
    let mut found = Gathered::default();
    let read = archive::read(bundle, |name, size, body| found.take(name, size, body));
    let (time, members) = read.map_err(unreadable)?;
    if let Some(name) = description::REQUIRED.iter().find(|it| !found.names.contains(**it)) {
        return Err(damaged(format_args!("{name} is missing")));
    }
    let (listed, last) = members.split_at(members.len() - 2);
    if last[0].0 != manifest::NAME || last[1].0 != manifest::SIGNATURE {
        return Err(damaged(format_args!("{} follows the manifest", last[1].0)));
    }
    let (manifest, signature) = (&found.kept[manifest::NAME], &found.kept[manifest::SIGNATURE]);
    // A signature by itself may have other line ends, but a bundle has one spelling.
    if signature.contains(&b'\r') || !signature.ends_with(b"\n") {
        return Err(damaged("the signature is malformed"));
    }
    let signer = signing::check(manifest::NAMESPACE, manifest, &String::from_utf8_lossy(signature));
    let signer = signer.map_err(damaged)?;
    manifest::check(manifest, listed).map_err(damaged)?;

    let description: Description = serde_json::from_slice(&found.kept[description::DESCRIPTION])
        .map_err(|fault| damaged(format_args!("its description is malformed: {fault}")))?;
    if time != description.exported.as_second() as u64 {
        return Err(damaged("its members' times are not the time of its export"));
    }
    found.broken.map_or(Ok(()), |fault| Err(damaged(fault)))?;
    if found.chain.stretch != Some(description.records) {
        return Err(damaged("its records are not those that its description names"));
    }
    let checkpoints = found.chain.finish().map_err(damaged)?;
    let files = check_hashes(listed, &found.attachments).map_err(damaged)?;
    Ok(Checked { description, signer, checkpoints, files, left_out: found.left_out })
}

impl Gathered {
    fn take(&mut self, name: &str, size: u64, body: &mut dyn Read) -> io::Result<()> {
        if !description::is_member(name) {
            return Err(invalid(format_args!("{name} is no member of a bundle")));
        }
        if !self.names.insert(name.into()) {
            return Err(invalid(format_args!("{name} is in it twice")));
        }
        let mut whole = || match size {
            0..=LIMIT => {
                let mut bytes = Vec::new();
                body.read_to_end(&mut bytes).map(|_| bytes)
            }
            _ => Err(invalid(format_args!("{name} is larger than {LIMIT} bytes"))),
        };
        match name {
            description::DESCRIPTION | manifest::NAME | manifest::SIGNATURE => {
                let bytes = whole()?;
                if name == description::DESCRIPTION {
                    check_version(&bytes)?;
                }
                self.kept.insert(name.into(), bytes);
            }
            description::CHECKPOINTS => {
                let expected = self.chain.expect(&whole()?);
                self.broken = self.broken.take().or(expected.err());
            }
            description::JOURNAL => {
                let attachments = &mut self.attachments;
                let read =
                    self.chain.read(body, |record| attachments.extend(attachment(record)))?;
                self.broken = self.broken.take().or(read.err());
            }
            description::LEFT_OUT => {
                let mut lines = BufReader::new(body);
                while lines.skip_until(b'\n')? > 0 {
                    self.left_out += 1;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The description comes first, so a later format is refused as that and not as damage.
fn check_version(description: &[u8]) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Start {
        version: u32,
    }
    match serde_json::from_slice(description) {
        Ok(Start { version })
            if !(description::FIRST_VERSION..=description::VERSION).contains(&version) =>
        {
            Err(io::Error::new(ErrorKind::Unsupported, format!("is a bundle of version {version}")))
        }
        _ => Ok(()),
    }
}

/// Returns how many files of content there are.
fn check_hashes(members: &[(String, Member)], named: &[(String, Hash)]) -> Result<usize, String> {
    let named: HashMap<_, _> = named.iter().map(|(name, hash)| (name, hash)).collect();
    let mut files = 0;
    for (name, Member { hash, .. }) in members {
        let is_content = name.starts_with("content/");
        files += usize::from(is_content);
        let is_named_for = |hash: Hash| *name == description::content(&hash);
        if is_content && !is_named_for(*hash) && !is_named_for(sparse_digest(hash)) {
            return Err(format!("{name} does not have the hash in its name"));
        }
        if named.get(name).is_some_and(|it| *it != hash) {
            return Err(format!("{name} does not have the hash in its record"));
        }
    }
    Ok(files)
}

fn recognise(start: &[u8]) -> Result<()> {
    const PACKED: [(&[u8], &str); 5] = [
        (b"\x1f\x8b", "gzip"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"\xfd7zXZ", "xz"),
        (b"BZh", "bzip2"),
        (b"PK\x03\x04", "zip"),
    ];
    if let Some((_, packer)) = PACKED.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Error::new(format_args!("is compressed with {packer}"))
            .hint("decompress it, and check the tar that comes out"));
    }
    if !start.starts_with(description::DESCRIPTION.as_bytes()) {
        return Err(Error::new("is not a bundle of holdfs, or has been packed again")
            .hint("give the file just as `holdfs export` wrote it"));
    }
    Ok(())
}

fn damaged(fault: impl std::fmt::Display) -> Error {
    Error::new(format_args!("is damaged or forged: {fault}"))
        .hint("trust nothing in it, and ask for the file as it was exported")
}

fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidData => damaged(error),
        ErrorKind::UnexpectedEof => damaged("it is cut short"),
        ErrorKind::Unsupported => Error::new(error).hint(format_args!(
            "this holdfs reads up to version {}; check it with a later one",
            description::VERSION
        )),
        _ => Error::new(format_args!("cannot be read: {error}")),
    }
}
