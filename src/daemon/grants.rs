//! What one jail or one mounted agent view is granted, and until when.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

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
        self.core.lock().record(Event { run: Some(self.run), jail: self.jail, ..event })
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
}

impl Grants {
    /// `targets` are on the record already.
    pub fn new(recorder: Recorder, view: ViewId, targets: Vec<Target>) -> Self {
        let list = targets.into_iter().map(|target| Grant { target, until: None }).collect();
        Self { recorder, view, list }
    }

    pub fn list(&self) -> &[Grant] {
        &self.list
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.list.iter().map(|grant| &grant.target)
    }

    /// A plain mount confines nobody, so it has only secrets to give.
    pub fn can_have(&self, target: &Target) -> bool {
        self.recorder.jail.is_some() || target.secret().is_some()
    }

    /// Replaces any grant of the same target. Nothing is granted without a record.
    pub fn grant(&mut self, grant: &Grant, by: &Arc<Process>) -> Result<()> {
        let event = Event { process: Some(by.clone()), ..event(Op::Grant, grant) };
        self.recorder.record(event).doing("write the journal")?;
        self.list.retain(|it| it.target != grant.target);
        self.list.push(grant.clone());
        Ok(())
    }

    /// Ends every grant that lies within `target`, and returns them.
    pub fn revoke(&mut self, target: &Target, by: &Arc<Process>) -> Vec<Grant> {
        self.withdraw(Op::Revoke, Some(by), |grant| target.covers(&grant.target))
    }

    pub fn expire(&mut self) {
        let now = Timestamp::now();
        self.withdraw(Op::Expire, None, |grant| grant.until.is_some_and(|until| until <= now));
    }

    /// A full disk must not keep a grant alive, so this does not depend on its records.
    fn withdraw(
        &mut self,
        op: Op,
        by: Option<&Arc<Process>>,
        which: impl Fn(&Grant) -> bool,
    ) -> Vec<Grant> {
        let gone: Vec<_> = self.list.extract_if(.., |grant| which(grant)).collect();
        for grant in &gone {
            let event = Event { process: by.cloned(), until: None, ..event(op, grant) };
            if let Err(error) = self.recorder.record(event) {
                log::warn!("cannot write the journal: {error}");
            }
        }
        gone
    }
}

fn event(op: Op, Grant { target, until }: &Grant) -> Event {
    let event = Event { op, until: *until, ..Event::default() };
    match target {
        Target::Host(rule) => Event { host: Some(rule.to_string()), ..event },
        Target::Secret(path) => Event { path: Some(path.clone()), ..event },
        Target::Read(path) => Event { detail: Some(show(path).into()), ..event },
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
