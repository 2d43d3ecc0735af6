//! The one way to change the real tree: grounds, then a record, then the change.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::disk::{Disk, Prepared};
use super::grounds::{self, Grounds, SavedPlan};
use super::landing::Landings;
use super::mutation::{Applied, Mutation};
use super::plan::{HeldAttributes, Plan};
use super::swap;
use super::writer::Writer;
use crate::content::ReadFile;
use crate::epoch::Epoch;
use crate::error::{Doing, Error, Result};
use crate::holding::{Edit, ObjectFiles};
use crate::journal::{Appending, Event, Op, SharedJournal};
use crate::path::RelPath;
use crate::policy::Pass;
use crate::store::Store;
use crate::tree::{Blueprint, Stat, Tree};
use crate::version::{Kind, Side};

/// Clones are the same gate, and any thread may use one.
#[derive(Clone)]
pub struct Gate {
    disk: Arc<Disk>,
    landings: Arc<Landings>,
    journal: SharedJournal,
    epoch: Epoch,
}

/// The right to make one mutation, once. It has the journal's lock, so no other record comes
/// between its own and its change, or the record of its failure. Landings and git's writes do not
/// keep that lock, and have their own ways to recover from a crash.
#[must_use]
pub struct Permit<'a> {
    gate: &'a Gate,
    mutation: Mutation<'a>,
    record: Option<(&'a Event, u64, Appending<'a>)>,
    /// What the mutation's path must still have, if that matters.
    expected: Option<Option<Stat>>,
}

/// The right to run one plan, once.
#[must_use]
pub struct LandingPermit<'a> {
    gate: &'a Gate,
    plan: Plan,
    first_record: u64,
}

/// It takes a fault in holdfs to get here, and nothing has changed.
fn groundless(path: &RelPath) -> io::Error {
    log::error!("the gate has refused a change to {path:?} that had no grounds or no record");
    io::Error::new(io::ErrorKind::PermissionDenied, "the gate has no grounds for that change")
}

impl Gate {
    /// `dir` is the holding area's directory, which has the plan of a landing while it runs.
    pub fn new(
        tree: &Tree,
        journal: SharedJournal,
        store: Store,
        (dir, objects): (&Path, ObjectFiles),
        epoch: Epoch,
    ) -> io::Result<Self> {
        let disk = Arc::new(Disk::new(tree, dir)?);
        let landings = Arc::new(Landings::new(disk.clone(), store, objects, dir));
        Ok(Self { disk, landings, journal, epoch })
    }

    /// Checks the grounds, and writes `record`. Nothing happens unless the journal has taken that.
    /// It fails with `ESTALE` if a verdict is not on the file that is there now.
    pub fn permit<'a>(
        &'a self,
        mutation: Mutation<'a>,
        grounds: &[Grounds],
        record: &'a Event,
    ) -> io::Result<Permit<'a>> {
        let permit = self.permit_unrecorded(mutation, grounds)?;
        let (mutation, tree) = (&permit.mutation, self.disk.tree());
        let names_source = mutation.source().is_none_or(|from| record.from.as_ref() == Some(from));
        if record.path.as_ref() != Some(mutation.path()) || !names_source {
            return Err(groundless(mutation.path()));
        }
        // The quick answer may be a few milliseconds old, so only the slow one can refuse.
        if !grounds::fit_real_file(grounds, mutation, |path| tree.stat_quickly(path).ok()?)
            && !grounds::fit_real_file(grounds, mutation, |path| tree.stat(path).ok()?)
        {
            return Err(rustix::io::Errno::STALE.into());
        }
        let mut journal = self.journal.lock();
        let seq = journal.append(record)?;
        Ok(Permit { record: Some((record, seq, journal)), ..permit })
    }

    /// For the two methods below, which leave the project as they found it, and for `git.rs`, where
    /// one record stands for several files.
    pub(super) fn permit_unrecorded<'a>(
        &'a self,
        mutation: Mutation<'a>,
        grounds: &[Grounds],
    ) -> io::Result<Permit<'a>> {
        match mutation {
            Mutation::Open { names: [], .. } | Mutation::Alter { names: [], .. } => {
                Err(groundless(&RelPath::root()))
            }
            _ if !grounds::cover(grounds, &mutation) => Err(groundless(mutation.path())),
            _ => Ok(Permit { gate: self, mutation, record: None, expected: None }),
        }
    }

    /// Opens a passing file for reading, even if its mode forbids that. The kernel has checked the
    /// caller's access, and the caller may need less than holdfs: a write-only file is still hashed.
    pub fn open_despite_mode(&self, pass: Pass) -> io::Result<ReadFile> {
        let path = &pass.path().clone();
        let permit =
            self.permit_unrecorded(Mutation::OpenUnreadable { path }, &[Grounds::Passed(pass)])?;
        Ok(permit.apply()?.file.expect("it was opened"))
    }

    /// Removes the lock that a crash in a [`Mutation::Swap`] has left, if `lock` is one.
    pub fn remove_own_lock(&self, lock: &RelPath) -> io::Result<()> {
        self.permit_unrecorded(Mutation::Unlock { lock }, &[Grounds::OwnFile])?.apply().map(drop)
    }

    /// Does the slow copying for a [`Mutation::Place`] at `path`, into a file that has no name and so
    /// changes nothing. `None` if the file system has no such files.
    pub fn prepare(&self, path: &RelPath, what: Blueprint) -> Option<Prepared> {
        self.disk.prepare(path, what).ok()
    }

    /// Orders the swaps of a landing, and saves what they will displace. This is slow, and changes
    /// nothing in the real tree.
    pub fn plan(&self, side: Side, edits: &[Edit], held: HeldAttributes) -> io::Result<Plan> {
        Plan::of_held(self.disk.tree(), self.landings.store(), side, edits, held)
    }

    /// As [`Self::plan`], for new content that is in the store.
    pub fn plan_from_store(&self, edits: &[Edit]) -> io::Result<Plan> {
        Plan::from_store(self.disk.tree(), self.landings.store(), edits)
    }

    /// Checks the grounds of each edit in the plan, and brings its records to the disk. `describe`
    /// gets the `seq` of the first record, and returns the landing's name and its records.
    pub fn permit_landing<Records: Iterator<Item = Event>>(
        &self,
        mut plan: Plan,
        grounds: &[Grounds],
        describe: impl FnOnce(u64) -> (String, Records),
    ) -> io::Result<LandingPermit<'_>> {
        if !grounds::cover_landing(grounds, plan.edits()) {
            return Err(groundless(plan.edits().next().expect("one has no grounds").0));
        }
        let mut unrecorded: HashSet<RelPath> = plan.edits().map(|edit| edit.0.clone()).collect();
        let mut journal = Some(self.journal.lock());
        let first_record = journal.as_ref().map_or(0, Appending::next_seq);
        let (name, records) = describe(first_record);
        for record in records {
            // There may be thousands, so the views' records can come between them.
            journal.take().unwrap_or_else(|| self.journal.lock()).append(&record)?;
            record.path.iter().for_each(|path| _ = unrecorded.remove(path));
        }
        drop(journal);
        if let Some(path) = unrecorded.iter().next() {
            return Err(groundless(path));
        }
        self.journal.seal()?;
        plan.set_name(name);
        Ok(LandingPermit { gate: self, plan, first_record })
    }

    /// Completes or rolls back the landing that a crash interrupted. Returns it, if it has landed.
    pub fn resume(&self) -> Result<Option<Plan>> {
        let Some(plan) = self.landings.saved_plan()? else { return Ok(None) };
        let grounds = [Grounds::Recovery(SavedPlan(()))];
        if !grounds::cover_landing(&grounds, plan.edits()) {
            return Ok(None);
        }
        match self.finish(&plan) {
            Ok(()) => Ok(Some(plan)),
            Err(error) => {
                log::warn!("an interrupted approval was rolled back: {error}");
                Ok(None)
            }
        }
    }

    fn finish(&self, plan: &Plan) -> Result<()> {
        let landed = self.landings.run(plan).map_err(|error| self.record_failure(plan, error));
        self.landings.forget_plan().doing("finish landing")?;
        landed
    }

    fn record_failure(&self, plan: &Plan, error: Error) -> Error {
        let (change, detail) = (Some(plan.name().into()), Some(error.to_string()));
        self.journal.append_or_warn(&Event { op: Op::Failed, change, detail, ..Event::default() });
        error
    }

    pub(super) fn journal(&self) -> &SharedJournal {
        &self.journal
    }
}

impl LandingPermit<'_> {
    /// The `seq` of its first record.
    pub fn first_record(&self) -> u64 {
        self.first_record
    }

    /// Lands the whole plan, or leaves the real tree as it was. It needs no lock of the core's.
    pub fn apply(self) -> Result<Plan> {
        let Self { gate, plan, .. } = self;
        let saved = gate.landings.save_plan(&plan);
        if let Err(error) = saved.doing(format_args!("prepare to land {}", plan.name())) {
            // There may be no plan to remove.
            let _ = gate.landings.forget_plan();
            return Err(gate.record_failure(&plan, error));
        }
        gate.finish(&plan).map(|()| plan)
    }
}

impl Permit<'_> {
    /// The `seq` of its record.
    pub fn record(&self) -> Option<u64> {
        self.record.as_ref().map(|(_, seq, _)| *seq)
    }

    /// Has it fail with `ESTALE` unless its path still has what had the attributes `before`.
    pub fn unless_changed(self, before: Option<Stat>) -> Self {
        Self { expected: Some(before), ..self }
    }

    pub fn apply(self) -> io::Result<Applied> {
        let Self { gate, mutation, record, expected } = self;
        let path = mutation.path();
        let confirm =
            || expected.map_or(Ok(()), |before| gate.disk.tree().expect(path, before.as_ref()));
        if record.is_some() {
            gate.epoch.advance();
        }
        let applied = confirm().and_then(|()| act(gate, mutation, confirm));
        if let (Err(error), Some((intent, _, mut journal))) = (&applied, record) {
            // The caller gets the first error, which matters more than the loss of this record.
            let _ = journal.append(&intent.failure(error));
        }
        applied
    }
}

/// `confirm` fails if the host has changed the path since it was saved.
fn act(
    gate: &Gate,
    mutation: Mutation,
    confirm: impl Fn() -> io::Result<()>,
) -> io::Result<Applied> {
    let disk = &*gate.disk;
    let opened = |path: &RelPath, file: Arc<File>, kind| {
        let writer = || Writer::new(disk.tree(), path, file.clone(), gate.epoch.lease());
        let writer = (kind == Kind::File).then(writer).transpose()?;
        Ok(Applied { file: Some(file.into()), writer, ..Applied::default() })
    };
    let done = |()| Applied::default();
    match mutation {
        Mutation::Make { path, what } => {
            opened(path, disk.make(path, what)?.into(), what.shape.kind)
        }
        Mutation::Place { path, what, prepared } => {
            opened(path, disk.place(path, what, prepared, confirm)?.into(), what.shape.kind)
        }
        Mutation::Open { names, id, earlier } => {
            if let Some(copy) = disk.copy_if_shared(names, &disk.inode(&names[0])?)? {
                return Ok(Applied {
                    is_copy: true,
                    ..opened(&names[0], copy.into(), Kind::File)?
                });
            }
            let file = match earlier.and_then(|writer| writer.file_if_at(&names[0])) {
                Some(file) => file,
                None => disk.open_to_write(&names[0])?.into(),
            };
            // The host may have put another file there since the verdict.
            if Stat::of(&file)?.id != id {
                return Err(rustix::io::Errno::STALE.into());
            }
            opened(&names[0], file, Kind::File)
        }
        Mutation::Alter { names, change } => {
            let inode = disk.inode(&names[0])?;
            let copy = disk.copy_if_shared(names, &inode)?;
            let (is_copy, file) = (copy.is_some(), copy.unwrap_or(inode));
            disk.alter(&file, change)?;
            Ok(Applied { file: Some(file.into()), is_copy, ..Applied::default() })
        }
        Mutation::Remove { path, kind } => disk.remove(path, kind).map(done),
        Mutation::Rename { from, to, flags } => disk.rename(from, to, flags).map(done),
        Mutation::Link { from, to } => disk.link(from, to).map(done),
        Mutation::Swap { swap, lock } => swap::swap_under_lock(disk, &swap, lock).map(done),
        Mutation::OpenUnreadable { path } => {
            Ok(Applied { file: Some(disk.open_to_read(path)?), ..Applied::default() })
        }
        Mutation::Unlock { lock } => swap::unlock(disk, lock).map(done),
        Mutation::Git(write) => {
            Ok(Applied { git_file: disk.write_git(&write)?, ..Applied::default() })
        }
    }
}
