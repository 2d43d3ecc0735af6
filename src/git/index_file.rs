//! Decodes an index that may be the agent's work. See `gitformat-index(5)`.
//!
//! gix recurses without limit into the cached trees and expands compressed paths without limit. So
//! the entries are measured first, and the extensions are cut off before gix sees them.

use std::time::SystemTime;

use gix_index::State;

use super::FILE_LIMIT;
use super::fault::{Result, refuse};
use super::files::{Files, at};
use super::split_index::Link;
use crate::path::RelPath;
use crate::tree::Tree;

const HEADER: usize = 12;
/// The times, ids, mode and size with which an entry starts.
const STAT: usize = 40;
const EXTENDED: usize = 0x4000;
/// The flags' bits for the length of the path. All are set for one that is too long to check out.
const LENGTH: usize = 0xfff;

fn number(bytes: &[u8], at: usize, len: usize) -> Option<usize> {
    Some(bytes.get(at..at + len)?.iter().fold(0, |sum, &b| sum << 8 | b as usize))
}

fn end_of_entries(bytes: &[u8], hash: usize) -> Option<usize> {
    let is_compressed = number(bytes, 4, 4)? == 4;
    let (mut at, mut len, mut total) = (HEADER, 0usize, 0);
    for _ in 0..number(bytes, 8, 4)? {
        let flags = number(bytes, at + STAT + hash, 2)?;
        let fixed = STAT + hash + if flags & EXTENDED == 0 { 2 } else { 4 };
        if is_compressed {
            let (dropped, used) = match *bytes.get(at + fixed..)? {
                [low @ ..0x80, ..] => (low as usize, 1),
                [high, low @ ..0x80, ..] => ((high as usize - 0x7f) << 7 | low as usize, 2),
                _ => return None,
            };
            at += fixed + used;
            let added = bytes[at..].iter().position(|&b| b == 0)?;
            (len, at) = (len.checked_sub(dropped)? + added, at + added + 1);
        } else {
            len = flags & LENGTH;
            at += (fixed + len + 8) & !7;
        }
        total += len as u64;
        if len >= LENGTH || total > FILE_LIMIT {
            return None;
        }
    }
    (at + hash <= bytes.len()).then_some(at)
}

/// One index file, without the extensions that are only caches.
struct Parsed {
    state: State,
    link: Option<Link>,
    is_sparse: bool,
}

fn parse(mut bytes: Vec<u8>, written: SystemTime, hash: gix_hash::Kind) -> Option<Parsed> {
    let checksum = hash.len_in_bytes();
    let end = end_of_entries(&bytes, checksum)?;
    let (mut rest, mut link, mut is_sparse) = (&bytes[end..bytes.len() - checksum], None, false);
    while !rest.is_empty() {
        let (extension, next) = rest.split_at_checked(8 + number(rest, 4, 4)?)?;
        match &extension[..4] {
            b"link" => link = Some(Link::parse(&extension[8..], hash)?),
            b"sdir" => is_sparse = true,
            // Only an extension with a capital letter may be ignored.
            [b'A'..=b'Z', ..] => {}
            _ => return None,
        }
        rest = next;
    }
    bytes.truncate(end);
    bytes.resize(end + checksum, 0);
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(FILE_LIMIT as usize),
        ..Default::default()
    };
    let (state, _) = State::from_bytes(&bytes, written.into(), hash, options).ok()?;
    Some(Parsed { state, link, is_sparse })
}

/// The entries of the index at `path`, with those of its shared index if it is split.
fn whole(files: &dyn Files, path: &RelPath, index: Parsed, written: SystemTime) -> Option<State> {
    let Some(link) = index.link.filter(|link| !link.shared.is_null()) else {
        return Some(index.state);
    };
    let shared = at(&path.parent(), &format!("sharedindex.{}", link.shared));
    let shared = parse(files.content(&shared, FILE_LIMIT).ok()??, written, link.shared.kind())?;
    link.join(shared.state, &index.state)
}

/// The entries of the index at `path`, under either hash function. A sparse index stands for more
/// than those, so the result must not be written back.
pub fn list_index(tree: &Tree, path: &RelPath) -> Option<State> {
    let (bytes, written) = (tree.read(path, FILE_LIMIT).ok()??, SystemTime::UNIX_EPOCH);
    let mut hashes = [gix_hash::Kind::Sha1, gix_hash::Kind::Sha256].into_iter();
    whole(tree, path, hashes.find_map(|hash| parse(bytes.clone(), written, hash))?, written)
}

/// What to do with a sparse index, in which one entry can stand for a whole directory.
#[derive(Clone, Copy, PartialEq)]
pub enum Sparse {
    Refused,
    Read,
}

/// Decodes `bytes`, which `files` has at `path`.
pub fn decode(
    files: &dyn Files,
    path: &RelPath,
    bytes: Vec<u8>,
    written: SystemTime,
    hash: gix_hash::Kind,
    sparse: Sparse,
) -> Result<State> {
    let unreadable = || refuse(format_args!("{path} cannot be read"));
    let index = parse(bytes, written, hash).ok_or_else(unreadable)?;
    if index.is_sparse && sparse == Sparse::Refused {
        return Err(refuse(format_args!(
            "{path} is sparse; run `git sparse-checkout reapply --no-sparse-index`"
        )));
    }
    whole(files, path, index, written).ok_or_else(unreadable)
}
