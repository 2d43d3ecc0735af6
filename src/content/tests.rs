use std::io::Read;
use std::os::unix::fs::MetadataExt;

use super::*;

const TEBIBYTE: u64 = 1 << 40;
const SPARSE: u64 = MANY_ZEROS + 3 * BLOCK as u64;

type Islands<'a> = &'a [(u64, &'a str)];

fn with_holes(size: u64, islands: Islands) -> File {
    let file = tempfile::tempfile().unwrap();
    file.set_len(size).unwrap();
    for (offset, text) in islands {
        file.write_all_at(text.as_bytes(), *offset).unwrap();
    }
    file
}

fn in_memory(size: u64, islands: Islands) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    for (offset, text) in islands {
        bytes[*offset as usize..][..text.len()].copy_from_slice(text.as_bytes());
    }
    bytes
}

fn hash(size: u64, islands: Islands) -> Hash {
    hash_file(&with_holes(size, islands)).unwrap().0
}

#[test]
fn content_is_sparse_if_its_zeros_are_many_and_outnumber_its_data() {
    assert!(!is_sparse(MANY_ZEROS, 0) && is_sparse(MANY_ZEROS + 1, 0));
    assert!(!is_sparse(4 * MANY_ZEROS, 2 * MANY_ZEROS));
    assert!(is_sparse(4 * MANY_ZEROS + 1, 2 * MANY_ZEROS));
}

#[test]
fn content_up_to_the_threshold_has_its_blake3() {
    let islands = [(4095, "across two blocks"), (SPARSE - 1, "!")];
    assert_eq!(hash(SPARSE, &islands), blake3::hash(&in_memory(SPARSE, &islands)));
    assert_eq!(hash(0, &[]), blake3::hash(b""));
}

#[test]
fn sparse_content_has_one_hash_wherever_its_holes_are() {
    let (size, islands) = (SPARSE + 5, [(4095, "across two blocks"), (SPARSE + 4, "!")]);
    let (expected, bytes) = (hash(size, &islands), in_memory(size, &islands));
    assert!(is_sparse_digest(&expected));
    assert_eq!(hash_bytes(&bytes), expected);

    let (dense, copy) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
    dense.write_all_at(&bytes, 0).unwrap();
    assert_eq!(copy_and_hash(&dense, &copy).unwrap(), (expected, size));
    assert_eq!(hash_file(&dense).unwrap(), (expected, size));
    assert!(has_hash(&copy, &blake3::hash(&bytes)).unwrap(), "as version 0.1 recorded it");
}

#[test]
fn a_hasher_counts_the_same_however_the_stream_is_cut() {
    for (size, is_plain) in [(SPARSE - BLOCK as u64, true), (SPARSE - BLOCK as u64 + 1, false)] {
        let (start, mut hasher) = (in_memory(9000, &[(4000, "a"), (8191, "b")]), Hasher::default());
        start.chunks(333).for_each(|part| hasher.update(part));
        hasher.pad_to(size);
        assert_eq!(hasher.finish().is_some(), is_plain);
    }
}

#[test]
fn the_digest_covers_the_length_the_data_and_its_place() {
    let hashes = [
        hash(TEBIBYTE, &[]),
        hash(TEBIBYTE + 1, &[]),
        hash(TEBIBYTE, &[(0, "a")]),
        hash(TEBIBYTE, &[(0, "b")]),
        hash(TEBIBYTE, &[(1, "a")]),
        hash(TEBIBYTE, &[(1 << 30, "a")]),
    ];
    assert_eq!(std::collections::HashSet::from(hashes).len(), hashes.len());
    assert_eq!(hash(TEBIBYTE, &[(1 << 30, "\0")]), hashes[0]);
}

#[test]
fn a_copy_keeps_the_holes_also_on_another_file_system() {
    let from = with_holes(TEBIBYTE, &[(7, "first"), (1 << 39, "second")]);
    for to in [tempfile::tempfile().unwrap(), tempfile::tempfile_in("/dev/shm").unwrap()] {
        copy(&from, &to).unwrap();
        assert_eq!(hash_file(&to).unwrap(), hash_file(&from).unwrap());
        assert!(to.metadata().unwrap().blocks() * 512 < 8 << 20);
    }
}

#[test]
fn the_first_packed_form_and_its_digest_stay_as_they_are() {
    let sample = include_bytes!("../../fixtures/sparse-v1.packed");
    let file = with_holes(TEBIBYTE + 4, &[(4095, "first"), (TEBIBYTE, "last")]);
    let mut packed = Vec::new();
    Packed::of(&file).unwrap().read_to_end(&mut packed).unwrap();
    assert!(packed == sample);
    let digest = "00000000000000001f4dacdc0ed6433e211022b14c8a05e42533ad2f914efb86";
    assert_eq!(hash_file(&file).unwrap().0.to_string(), digest);
    assert!(!has_hash(&with_holes(0, &[]), &digest.parse().unwrap()).unwrap());
}
