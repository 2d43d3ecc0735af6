//! Decodes an index that may be the agent's work. See `gitformat-index(5)`.
//!
//! gix recurses without limit into the cached trees and expands compressed paths without limit. So
//! the entries are measured first, and the extensions, which are caches or refused, are cut off.

use std::time::SystemTime;

use gix_index::State;

use super::FILE_LIMIT;
use super::fault::{Result, refuse};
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

/// The signatures of an index's extensions, and where the first of them starts.
fn extensions(bytes: &[u8], hash: gix_hash::Kind) -> Option<(usize, Vec<&[u8]>)> {
    let checksum = hash.len_in_bytes();
    let start = end_of_entries(bytes, checksum)?;
    let (mut rest, mut signatures) = (&bytes[start..bytes.len() - checksum], Vec::new());
    while !rest.is_empty() {
        let len = number(rest, 4, 4)?;
        signatures.push(&rest[..4]);
        rest = rest.get(8 + len..)?;
    }
    Some((start, signatures))
}

/// Decodes the entries, which end at `end`.
fn entries(
    mut bytes: Vec<u8>,
    end: usize,
    written: SystemTime,
    hash: gix_hash::Kind,
) -> Option<State> {
    bytes.truncate(end);
    bytes.resize(end + hash.len_in_bytes(), 0);
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(FILE_LIMIT as usize),
        ..Default::default()
    };
    Some(State::from_bytes(&bytes, written.into(), hash, options).ok()?.0)
}

/// The entries that the index file at `path` has itself, under either hash function. A split or
/// sparse index stands for more than those, so the result must not be written back.
pub fn list_index(tree: &Tree, path: &RelPath) -> Option<State> {
    let bytes = tree.read(path, FILE_LIMIT).ok()??;
    let mut hashes = [gix_hash::Kind::Sha1, gix_hash::Kind::Sha256].into_iter();
    let (hash, end) = hashes.find_map(|hash| Some((hash, extensions(&bytes, hash)?.0)))?;
    entries(bytes, end, SystemTime::UNIX_EPOCH, hash)
}

pub fn decode(
    path: &RelPath,
    bytes: Vec<u8>,
    written: SystemTime,
    hash: gix_hash::Kind,
) -> Result<State> {
    let unreadable = || refuse(format_args!("{path} cannot be read"));
    let (end, signatures) = extensions(&bytes, hash).ok_or_else(unreadable)?;
    for signature in signatures {
        if matches!(signature, b"link" | b"sdir") {
            return Err(refuse(format_args!(
                "{path} is split or sparse; set core.splitIndex and index.sparse to false"
            )));
        }
        // Only an extension with a capital letter may be ignored.
        if !signature[0].is_ascii_uppercase() {
            return Err(unreadable());
        }
    }
    entries(bytes, end, written, hash).ok_or_else(unreadable)
}
