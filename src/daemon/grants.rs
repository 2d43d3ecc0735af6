//! A running jail as the daemon knows it: what it is granted, and until when.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::{Grant, JailStatus, Target};
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::fs::Core;
use crate::fuse::Export;
use crate::jail::Proxy;
use crate::journal::{Event, Op, Process};

/// Writes one jail's records.
#[derive(Clone)]
pub struct Recorder {
    pub core: Arc<Mutex<Core>>,
    pub run: u64,
    /// The `seq` of its `start` record.
    pub jail: u64,
}

impl Recorder {
    pub fn record(&self, event: Event) -> io::Result<u64> {
        self.core.lock().record(Event { run: Some(self.run), jail: Some(self.jail), ..event })
    }
}

pub struct Jail {
    pub recorder: Recorder,
    pub proxy: Arc<Proxy>,
    /// Readable once a grant is due to expire. It goes by the wall clock, so time asleep counts.
    pub timer: Arc<OwnedFd>,
    pub exports: Vec<(PathBuf, Export)>,
    pid: u32,
    command: Vec<String>,
    grants: Vec<Grant>,
}

impl Jail {
    /// `targets` are on the record already.
    pub fn new(
        recorder: Recorder,
        pid: u32,
        command: Vec<String>,
        targets: Vec<Target>,
    ) -> Result<Self> {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC);
        let (timer, for_proxy) = (Arc::new(timer.doing("make a timer")?), recorder.clone());
        let proxy = Proxy::new(move |event| for_proxy.record(event));
        let grants = targets.into_iter().map(|target| Grant { target, until: None }).collect();
        let jail = Self { recorder, proxy, timer, exports: Vec::new(), pid, command, grants };
        jail.enforce();
        Ok(jail)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.grants.iter().map(|grant| &grant.target)
    }

    /// Replaces any grant of the same target. Nothing is granted without a record.
    pub fn grant(&mut self, grant: &Grant, by: &Arc<Process>) -> Result<()> {
        let event = Event { process: Some(by.clone()), ..event(Op::Grant, grant) };
        self.recorder.record(event).doing("write the journal")?;
        self.grants.retain(|it| it.target != grant.target);
        self.grants.push(grant.clone());
        self.enforce();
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
        let gone: Vec<_> = self.grants.extract_if(.., |grant| which(grant)).collect();
        self.enforce();
        for grant in &gone {
            let event = Event { process: by.cloned(), until: None, ..event(op, grant) };
            if let Err(error) = self.recorder.record(event) {
                log::warn!("cannot write the journal: {error}");
            }
        }
        gone
    }

    /// Ends every grant, for a run that is over.
    pub fn close(&mut self) {
        self.grants.clear();
        self.enforce();
        self.exports.clear();
    }

    /// Brings all but the secrets, which the jails share, into line with the grants.
    fn enforce(&self) {
        self.proxy.set_rules(self.targets().filter_map(Target::host).cloned().collect());
        for (path, export) in &self.exports {
            if !self.targets().any(|target| matches!(target, Target::Read(it) if it == path)) {
                export.revoke();
            }
        }
        let at = |time: Timestamp| Timespec {
            tv_sec: time.as_second(),
            tv_nsec: time.subsec_nanosecond().into(),
        };
        // The epoch disarms it. Setting it also takes back an expiry that it has announced.
        let next = self.grants.iter().filter_map(|grant| grant.until).min().unwrap_or_default();
        let setting = Itimerspec { it_interval: Timespec::default(), it_value: at(next) };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &setting)
            .expect("a timer takes any time since the epoch");
    }

    pub fn status(&self) -> JailStatus {
        JailStatus {
            number: self.recorder.jail,
            pid: self.pid,
            command: self.command.clone(),
            grants: self.grants.clone(),
            refused: self.proxy.refused(),
        }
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
