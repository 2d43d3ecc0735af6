//! Fuzz targets for the parsers that holdfs has of its own. `docs/testing.md` has the method.
//!
//! `make fuzz` builds this with libFuzzer. Built plainly, it runs one target over the files that
//! are named, and its tests run every target over its seeds.

#![allow(clippy::disallowed_methods, reason = "tests make their own files")]
#![allow(unexpected_cfgs, reason = "rustc.sh sets `fuzzing`")]
#![cfg_attr(fuzzing, no_main)]

mod dns;
mod journal;
mod keys;
mod payload;
mod proxy;
mod remotes;
mod shell;
mod socket;
mod upstream;

use std::sync::LazyLock;

/// It panics if an invariant fails, and returns whether the input was taken as valid.
type Target = fn(&[u8]) -> bool;

const TARGETS: &[(&str, Target)] = &[
    ("journal", journal::check),
    ("payload", payload::check),
    ("socket", socket::check),
    ("dns", dns::check),
    ("proxy", proxy::check),
    ("keys", keys::check),
    ("remotes", remotes::check),
    ("shell", shell::check),
    ("upstream", upstream::check),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    let names = Vec::from_iter(TARGETS.iter().map(|(name, _)| name));
    found.unwrap_or_else(|| panic!("set FUZZ_TARGET to one of {names:?}")).1
});

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    CHOSEN(input);
});

#[cfg(not(fuzzing))]
fn main() {
    for path in std::env::args_os().skip(1) {
        let valid = CHOSEN(&std::fs::read(&path).expect("cannot read the input"));
        println!("{}: {}", path.display(), if valid { "taken" } else { "refused" });
    }
}

/// A number below `limit` that depends on the input alone, so that a finding can be repeated.
fn pick(input: &[u8], limit: usize) -> usize {
    let hash = blake3::hash(input);
    usize::from(u16::from_le_bytes([hash.as_bytes()[0], hash.as_bytes()[1]])) % limit
}

/// A seed that a change of format has outdated would fuzz nothing but the first error.
#[test]
fn every_seed_keeps_the_invariants_and_only_the_bad_ones_are_refused() {
    for (name, target) in TARGETS {
        let dir = format!("{}/tests/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        let seeds: Vec<_> = std::fs::read_dir(dir).unwrap().map(Result::unwrap).collect();
        assert!(!seeds.is_empty(), "{name} has no seeds");
        for seed in seeds {
            println!("{}", seed.path().display());
            let is_bad = seed.file_name().as_encoded_bytes().starts_with(b"bad-");
            assert_eq!(target(&std::fs::read(seed.path()).unwrap()), !is_bad);
        }
    }
}
