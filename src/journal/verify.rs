//! Checking the whole chain.

use std::path::Path;

use rayon::prelude::*;

use super::coverage::{Coverage, Walk};
use super::line::{self, Head};
use super::reader::Batch;
use super::seal::{self, Seal, damaged};
use super::{Pruning, Reader, prune, segment};
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::version::Hash;

/// The most lines that are checked at once. It bounds memory, however short they are.
const BATCH: usize = 2048;
/// Fewer lines are not worth waking another thread for.
const SHARE: usize = 64;

#[derive(Debug)]
pub struct Verified {
    /// The last record's `seq`.
    pub records: u64,
    /// Which records `gc` has dropped from the start.
    pub pruned: Option<Pruning>,
    /// The last record's hash, which commits to all of them.
    pub head: Hash,
    /// The records after this one could be removed without a trace.
    pub sealed: u64,
    /// An unfinished record follows the last: a crash, or a write in progress.
    pub torn: bool,
    /// How many `recover` records it has, and the last.
    pub recovered: Option<(usize, u64)>,
    pub coverage: Coverage,
}

/// What a record says of the files beside the journal.
pub enum Content<'a> {
    Stored(Hash),
    /// `gc` took it out of the store.
    Dropped(Hash),
    /// A file of `recordings/`, by name.
    Recording(&'a str, Hash),
}

/// Shows `each` every good line, then fails on the first bad one and names it. Only `gc` waits
/// for it. It checks that the signatures are good, and leaves it to the caller whether to trust their keys.
pub fn verify(
    dir: &Path,
    mut each: impl FnMut(Head, Option<Content>) -> Result<()>,
) -> Result<Verified> {
    let _no_pruning = prune::postpone(dir);
    let oldest = super::first(dir)?;
    // Read before the records, the seal cannot be ahead of them while a daemon appends.
    let segments = segment::list(dir).doing(format_args!("list {}", show(dir)))?;
    let Seal { head: sealed, mark } = seal::read(dir, !segments.is_empty())?;
    let mut checkpoints = Walk::new(dir, mark, oldest)?;
    let mut reader = Reader::new(dir);
    let (mut head, mut recovered) = (Head { seq: oldest - 1, ..Head::EMPTY }, None);
    while let Some(Batch { first, lines }) = reader.next_batch(BATCH)? {
        // Hashing and parsing are most of the work, and each line's stands alone.
        let checked: Vec<_> = lines.into_par_iter().with_min_len(SHARE).map(line::check).collect();
        for (at, checked) in (0..).zip(checked) {
            let (seq, place) = (head.seq + 1, first.plus(at));
            let bad = |fault: &str| damaged(dir, format_args!("record {seq} {fault} ({place})"));
            let (found, link) = checked.map_err(|fault| bad(&format!("is bad: {fault}")))?;
            if link.first() != seq {
                return Err(bad(&format!("is missing: record {} is in its place", link.first())));
            }
            // After a pruning, the signatures vouch for the first `prev`.
            if link.prev != head.hash && (seq == 1 || seq > oldest) {
                return Err(bad("does not follow the record before it"));
            }
            head = found;
            link.pruning().into_iter().for_each(|pruning| checkpoints.note_pruning(pruning));
            if link.is_failed_pruning() {
                checkpoints.cancel_pruning();
            }
            checkpoints.record(head, link.is_unmount())?;
            if link.is_recover() {
                recovered = Some((recovered.map_or(1, |(times, _)| times + 1), seq));
            }
            each(head, link.content())?;
            if !place.can_begin_with(seq) {
                return Err(damaged(dir, format_args!("the segment of record {seq} is misnamed")));
            }
            if (seq..=head.seq).contains(&sealed.seq) {
                seal::check(dir, sealed, Head { seq: sealed.seq, ..head })?;
            }
        }
    }
    if !line::is_torn(reader.rest()) {
        let seq = head.seq + 1;
        return Err(damaged(dir, format_args!("record {seq} is bad: its line has no end")));
    }
    seal::check(dir, sealed, head)?;
    let coverage = checkpoints.finish(head)?;
    if !reader.next_place().can_begin_with(head.seq + 1) {
        return Err(damaged(dir, format_args!("record {} is missing", head.seq + 1)));
    }
    let torn = !reader.rest().is_empty();
    Ok(Verified {
        records: head.seq,
        pruned: explain_start(dir, oldest, &coverage.prunings)?,
        head: head.hash,
        sealed: sealed.seq,
        torn,
        recovered,
        coverage,
    })
}

/// Finds the signed record by which the journal begins at `oldest`. A crash may have kept `gc` from
/// dropping all that it announced.
fn explain_start(dir: &Path, oldest: u64, signed: &[Pruning]) -> Result<Option<Pruning>> {
    let through = oldest - 1;
    if through == 0 {
        return Ok(None);
    }
    if let Some(pruning) = signed.iter().find(|pruning| pruning.through >= through) {
        return Ok(Some(Pruning { through, ..pruning.clone() }));
    }
    let missing = signed.iter().map(|pruning| pruning.through + 1).max().unwrap_or(1);
    let fault = format!(
        "record {missing} is missing: the journal begins at record {oldest}, and no signed record \
         says that gc dropped those before it"
    );
    Err(damaged(dir, fault))
}
