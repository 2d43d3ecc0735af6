//! Checks the checkpoints against the records as those go by, and notes who signed which.

use std::path::Path;

use super::Pruning;
use super::checkpoint::{self, Checkpoint, Lines, Mark};
use super::line::Head;
use super::seal::{self, damaged};
use crate::error::Result;
use crate::signing::PublicKey;

/// How many gaps of each kind are kept, so that memory does not grow with the journal.
const MOST_GAPS: usize = 5;

#[derive(Debug, Default)]
pub struct Coverage {
    /// In the order of their first checkpoints.
    pub signers: Vec<Signed>,
    /// Records that their writer did not sign, though a later checkpoint commits to them.
    pub late: Vec<Gap>,
    /// How many more such gaps there are.
    pub more_late: u64,
    /// The records after the last checkpoint.
    pub unsigned: Option<Gap>,
    /// The `prune` records that their own writer signed. Anybody could have added the others.
    pub prunings: Vec<Pruning>,
}

#[derive(Debug)]
pub struct Signed {
    pub key: PublicKey,
    pub checkpoints: u64,
    pub first: u64,
    pub last: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gap {
    pub first: u64,
    pub last: u64,
    /// No view was unmounted among these records. An unmount is signed, so if one was, a crash does
    /// not explain the gap.
    pub fits_crash: bool,
}

pub(super) struct Walk<'a> {
    dir: &'a Path,
    sealed: Mark,
    lines: Lines,
    /// The last checkpoint that matched, and its `seq`.
    last: Mark,
    signed: u64,
    next: Option<(Checkpoint, PublicKey)>,
    /// There has been an unmount since `signed`, and `next` does not vouch for it.
    unmounted: bool,
    /// The oldest record that the journal has.
    first: u64,
    /// The `prune` records since `signed`.
    prunings: Vec<Pruning>,
    /// The `seq` of the last `prune` record, signed or not.
    last_pruning: Option<u64>,
    coverage: Coverage,
}

impl<'a> Walk<'a> {
    /// Takes the checkpoints that there are now, so none is ahead of records read afterwards. Those
    /// of the records before `first` are checked only against each other.
    pub fn new(dir: &'a Path, sealed: Mark, first: u64) -> Result<Self> {
        let mut walk = Self {
            dir,
            sealed,
            lines: Lines::new(dir, 0, checkpoint::end(dir)?.len)?,
            last: Mark::NONE,
            signed: 0,
            next: None,
            unmounted: false,
            first,
            prunings: Vec::new(),
            last_pruning: None,
            coverage: Coverage::default(),
        };
        walk.next = walk.read()?;
        while let Some((found, key)) = walk.next.take_if(|(next, _)| next.seq < first) {
            walk.pass(&found, key)?;
        }
        Ok(walk)
    }

    fn read(&mut self) -> Result<Option<(Checkpoint, PublicKey)>> {
        let Some(line) = self.lines.next_line()? else { return Ok(None) };
        let number = self.last.number + 1;
        let bad = |fault: &str| damaged(self.dir, format_args!("checkpoint {number} {fault}"));
        let found = Checkpoint::parse(&line).map_err(|fault| bad(&format!("is bad: {fault}")))?;
        let key = found.signer().map_err(|fault| bad(&format!("is bad: {fault}")))?;
        if found.number != number {
            return Err(bad(&format!("is missing: checkpoint {} is in its place", found.number)));
        }
        if found.prev != self.last.line || found.from <= self.signed || found.seq < found.from {
            return Err(bad("does not follow the checkpoint before it"));
        }
        Ok(Some((found, key)))
    }

    /// Call it before [`Self::record`] gets the same record.
    pub fn note_pruning(&mut self, pruning: Pruning) {
        self.last_pruning = Some(pruning.record);
        self.prunings.push(pruning);
    }

    /// The last `prune` record came to nothing. It excuses no deletion, even if it is signed later.
    pub fn cancel_pruning(&mut self) {
        for prunings in [&mut self.prunings, &mut self.coverage.prunings] {
            prunings.pop_if(|pruning| Some(pruning.record) == self.last_pruning);
        }
    }

    pub fn record(&mut self, head: Head, is_unmount: bool) -> Result<()> {
        self.unmounted |= is_unmount && self.next.as_ref().is_none_or(|it| head.seq < it.0.from);
        let Some((found, key)) = self.next.take_if(|(next, _)| next.seq <= head.seq) else {
            return Ok(());
        };
        if found.head() != head {
            return Err(damaged(
                self.dir,
                format_args!(
                    "records {} to {} are not those that checkpoint {} signed: one was changed, and \
                 the chain computed again",
                    self.signed + 1,
                    head.seq,
                    found.number
                ),
            ));
        }
        if let Some(gap) = self.gap(found.from - 1) {
            let like = self.coverage.late.iter().filter(|it| it.fits_crash == gap.fits_crash);
            match like.count() < MOST_GAPS {
                true => self.coverage.late.push(gap),
                false => self.coverage.more_late += 1,
            }
        }
        let vouched = self.prunings.drain(..).filter(|pruning| pruning.record >= found.from);
        self.coverage.prunings.extend(vouched);
        self.pass(&found, key)
    }

    /// Counts a checkpoint as good, and reads the next.
    fn pass(&mut self, found: &Checkpoint, key: PublicKey) -> Result<()> {
        let head = found.head();
        let signers = &mut self.coverage.signers;
        match signers.iter_mut().find(|it| it.key == key) {
            Some(known) => (known.checkpoints, known.last) = (known.checkpoints + 1, head.seq),
            None => signers.push(Signed { key, checkpoints: 1, first: found.from, last: head.seq }),
        }
        (self.last, self.signed, self.unmounted) = (found.mark(), head.seq, false);
        if self.last.number == self.sealed.number {
            seal::check_mark(self.dir, self.sealed, self.last)?;
        }
        self.next = self.read()?;
        Ok(())
    }

    pub fn finish(self, head: Head) -> Result<Coverage> {
        if let Some((beyond, _)) = &self.next {
            seal::check_signed(self.dir, beyond, head)?;
        }
        seal::check_mark(self.dir, self.sealed, self.last)?;
        Ok(Coverage { unsigned: self.gap(head.seq), ..self.coverage })
    }

    fn gap(&self, last: u64) -> Option<Gap> {
        let first = self.first.max(self.signed + 1);
        (first <= last).then_some(Gap { first, last, fits_crash: !self.unmounted })
    }
}
