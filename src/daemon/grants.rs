//! What one jail or one mounted agent view is granted, and until when.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::means::Means;
use super::{Grant, Target};
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::fs::{Core, ViewId};
use crate::journal::{Event, Op, Process};

/// Writes the records of one jail or mount.
#[derive(Clone)]
pub struct Recorder {
    pub core: Arc<Mutex<Core>>,
    pub run: u64,
    /// The `seq` of a jail's `start` record.
    pub jail: Option<u64>,
}

impl Recorder {
    pub fn record(&self, event: Event) -> io::Result<u64> {
        self.record_in(&mut self.core.lock(), event)
    }

    /// Records the use of a grant, or else its refusal. `event` is told which of the two it is.
    pub fn record_use(
        &self,
        is_granted: impl FnOnce() -> bool,
        event: impl FnOnce(bool) -> Option<Event>,
    ) -> io::Result<()> {
        let mut core = self.core.lock();
        let event = event(core.check_grant(is_granted));
        event.map_or(Ok(()), |event| core.record(self.own(event)).map(drop))
    }

    fn record_in(&self, core: &mut Core, event: Event) -> io::Result<u64> {
        core.record_posted();
        core.record(self.own(event))
    }

    fn own(&self, event: Event) -> Event {
        Event { run: Some(self.run), jail: self.jail, ..event }
    }

    /// What `status` shows and `--run` takes.
    pub fn number(&self) -> u64 {
        self.jail.unwrap_or(self.run)
    }
}

pub struct Grants {
    pub recorder: Recorder,
    /// Where its secrets are read.
    pub view: ViewId,
    list: Vec<Grant>,
    /// For each service in `list`.
    means: BTreeMap<Target, Means>,
}

impl Grants {
    /// The grants in `list` are on the record already.
    pub fn new(recorder: Recorder, view: ViewId, list: Vec<Grant>) -> Self {
        Self { recorder, view, list, means: BTreeMap::new() }
    }

    pub fn list(&self) -> &[Grant] {
        &self.list
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.list.iter().map(|grant| &grant.target)
    }

    /// What carries out each service that is granted.
    pub fn means(&self) -> &BTreeMap<Target, Means> {
        &self.means
    }

    /// Adds the means of what is granted, and drops the others.
    pub fn equip(&mut self, means: BTreeMap<Target, Means>) {
        self.means.extend(means);
        self.means.retain(|target, _| self.list.iter().any(|grant| grant.target == *target));
    }

    /// A plain mount confines nobody, so it has only secrets to give.
    pub fn can_have(&self, target: &Target) -> bool {
        self.recorder.jail.is_some() || target.secret().is_some()
    }

    /// Replaces any grant of the same target. Nothing is granted without a record.
    pub fn grant(&mut self, core: &mut Core, grant: &Grant, by: &Arc<Process>) -> Result<()> {
        let event = Event { process: Some(by.clone()), ..event(Op::Grant, grant) };
        self.recorder.record_in(core, event).doing("write the journal")?;
        self.list.retain(|it| it.target != grant.target);
        self.list.push(grant.clone());
        Ok(())
    }

    /// Drops every grant that lies within `target`, and returns them. Their records go to `records`.
    pub fn revoke(&mut self, target: &Target, records: &mut Vec<Event>) -> Vec<Grant> {
        self.withdraw(Op::Revoke, records, |grant| target.covers(&grant.target))
    }

    pub fn expire(&mut self, records: &mut Vec<Event>) {
        let now = Timestamp::now();
        self.withdraw(Op::Expire, records, |grant| grant.until.is_some_and(|until| until <= now));
    }

    /// A record may be written long after the grant has ended, so it has that moment in `until`.
    fn withdraw(
        &mut self,
        op: Op,
        records: &mut Vec<Event>,
        which: impl Fn(&Grant) -> bool,
    ) -> Vec<Grant> {
        let gone: Vec<_> = self.list.extract_if(.., |grant| which(grant)).collect();
        self.equip(BTreeMap::new());
        let until = Some(Timestamp::now());
        records.extend(
            gone.iter().map(|grant| self.recorder.own(Event { until, ..event(op, grant) })),
        );
        gone
    }
}

fn event(op: Op, Grant { target, until, .. }: &Grant) -> Event {
    let event = Event { op, until: *until, ..Event::default() };
    match target {
        Target::Host(rule) => Event { host: Some(rule.to_string()), ..event },
        Target::Secret(path) => Event { path: Some(path.clone()), ..event },
        Target::Read(path) => Event { detail: Some(show(path).into()), ..event },
        Target::Service(service) => Event { service: Some(service.to_string()), ..event },
    }
}

/// Rings when a grant is due to expire. It goes by the wall clock, so time asleep counts.
pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> Result<Self> {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC);
        timer.map(Self).doing("make a timer")
    }

    pub fn set(&self, time: Option<Timestamp>) {
        // The epoch disarms it.
        let time = time.unwrap_or_default();
        let at = Timespec { tv_sec: time.as_second(), tv_nsec: time.subsec_nanosecond().into() };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value: at };
        rustix::time::timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &setting)
            .expect("a timer takes any time since the epoch");
    }

    pub fn wait(&self) {
        rustix::io::retry_on_intr(|| rustix::io::read(&self.0, &mut [0; 8]))
            .expect("a timer can be read");
    }
}
