//! `grant`, `revoke` and expiry, across the running jails and the mounted agent views.
//!
//! A grant begins only once it is on the record. It ends at once, however busy the core is, and its
//! record follows. So nobody may wait for the journal or the core with the grantees locked.
//!
//! That record comes after every recorded use of the grant, and before every refusal that it
//! caused. A daemon that is killed in between leaves none. If a read of a revoked file is waiting
//! for a large job, the kernel keeps its cached pages of revoked files until that job ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::alarm::Alarm;
use super::grantees::Grantees;
use super::grants::Grants;
use super::jail::{Jail, Snapshot};
use crate::daemon::protocol::{Grant, JailStatus, MountGrants, Mounted, Revoked, Target};
use crate::daemon::recorder::RunId;
use crate::daemon::services::means::{Means, Surroundings};
use crate::daemon::services::published;
use crate::error::{Error, Result};
use crate::fs::{FileSystem, SecretsAskedFor, ViewId};
use crate::fuse::{Invalidator, Stale};
use crate::jail::{Reservation, Service};
use crate::journal::{Event, Posted, Process};
use crate::path::RelPath;
use crate::user_environment::UserEnvironment;

/// How many refused secrets are listed. The journal has them all.
const MAX_REFUSED: usize = 20;
/// How long `revoke` waits for the kernels to drop their pages, and for its records to be written.
const PURGE_PATIENCE: Duration = Duration::from_secs(2);
const RECORD_PATIENCE: Duration = Duration::from_millis(200);

/// The grants in force. Every change to them goes through here, and takes effect before it returns.
pub struct Access {
    core: FileSystem,
    alarm: Alarm,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    grantees: Grantees,
    /// Every agent view, the runs' too, with its number.
    views: BTreeMap<ViewId, (u64, Arc<Invalidator>)>,
}

impl Access {
    pub fn new(core: FileSystem) -> Result<Self> {
        Ok(Self { core, alarm: Alarm::new()?, state: Mutex::default() })
    }

    /// From now on, this agent view is told which secrets are granted in it. Its `number` is the
    /// `seq` of its `mount` record.
    pub fn add_view(&self, view: ViewId, number: u64, invalidator: Arc<Invalidator>) {
        self.state.lock().views.insert(view, (number, invalidator));
    }

    /// Lets an agent view from `holdfs mount` have grants of its own.
    pub fn add_mount(&self, number: u64, at: Mounted) {
        let grants = Grants::new(RunId::of_mount(number), Vec::new());
        self.state.lock().grantees.add_mount(at, grants);
    }

    pub fn remove_view(&self, view: ViewId) {
        let mut state = self.state.lock();
        if let Some((number, _)) = state.views.remove(&view) {
            state.grantees.remove_mount(number);
        }
    }

    pub fn add_jail(&self, jail: Jail) {
        self.change(|grantees| grantees.add_jail(jail));
    }

    pub fn remove_jail(&self, number: u64) -> Option<Jail> {
        self.change(|grantees| grantees.remove_jail(number))
    }

    /// For a daemon that must stop now. The caller closes each jail.
    pub fn take_jails(&self) -> Vec<Jail> {
        self.state.lock().grantees.take_jails()
    }

    pub fn has_jails(&self) -> bool {
        self.state.lock().grantees.jails(None).next().is_some()
    }

    /// Takes something from a jail, if it is still running. `look` must wait for nothing.
    pub fn with_jail<T>(&self, number: u64, look: impl FnOnce(&Jail) -> T) -> Option<T> {
        self.state.lock().grantees.jail(number).map(look)
    }

    /// Changes a jail, if it is still running. `change` must wait for nothing.
    pub fn change_jail(&self, number: u64, change: impl FnOnce(&mut Jail)) {
        self.change(|grantees| grantees.jail_mut(number).map(change));
    }

    pub fn note_refused_remote(&self, number: u64, wanted: Service) {
        if let Some(jail) = self.state.lock().grantees.jail_mut(number) {
            jail.note_refused_remote(wanted);
        }
    }

    /// When it returns, the grants are in force as `change` has left them.
    fn change<T>(&self, change: impl FnOnce(&mut Grantees) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state.grantees);
        let stale = self.enforce(&state);
        drop(state);
        stale.into_iter().for_each(Stale::purge);
        result
    }

    /// Brings the proxies, the `--read` mounts, the views and the alarm into line with the grants.
    /// It waits for nothing.
    fn enforce(&self, State { grantees, views }: &State) -> Vec<Stale> {
        let mut stale: Vec<_> = grantees.jails(None).flat_map(Jail::enforce).collect();
        for (number, invalidator) in views.values() {
            stale.push(
                invalidator.set_secret_grants(grantees.secrets_of(*number).cloned().collect()),
            );
        }
        self.alarm.set(grantees.next_expiry());
        stale.retain(|stale| !stale.is_empty());
        stale
    }

    /// Puts into effect that grants have been dropped from `state`, and leaves to other threads
    /// all that could wait for the journal or the core.
    fn end_grants(&self, state: &State, records: Posted) -> Ending {
        let stale = self.core.journal().post(records, || self.enforce(state));
        let journal = self.core.journal().clone();
        Ending {
            purged: stale.into_iter().map(|stale| in_background(|| stale.purge())).collect(),
            recorded: in_background(move || journal.lock().write_posted()),
        }
    }

    /// Ends each grant when its time is up.
    pub fn expire_grants(&self) -> ! {
        loop {
            self.alarm.wait();
            let mut state = self.state.lock();
            let events = state.grantees.expire(Timestamp::now());
            self.end_grants(&state, Posted { by: None, events });
        }
    }

    /// The status of the jail with this number, or of all of them.
    pub fn jail_statuses(&self, run: Option<u64>) -> Vec<JailStatus> {
        let snapshots: Vec<_> = self.state.lock().grantees.jails(run).map(Jail::snapshot).collect();
        snapshots.into_iter().map(Snapshot::complete).collect()
    }

    pub fn mount_grants(&self) -> Vec<MountGrants> {
        self.state.lock().grantees.mount_grants()
    }

    /// The secrets that one view, or any, was refused and has not been granted since.
    pub fn refused_secrets(&self, view: Option<ViewId>) -> Vec<RelPath> {
        self.core.ungranted(view, SecretsAskedFor::Refused).into_iter().take(MAX_REFUSED).collect()
    }

    /// The dotenv files that were read without their values, and have not been granted since.
    pub fn stood_in(&self, view: Option<ViewId>) -> Vec<RelPath> {
        self.core.ungranted(view, SecretsAskedFor::StoodIn).into_iter().take(MAX_REFUSED).collect()
    }

    /// Returns each grant that was made, with its run's number.
    pub fn grant(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        user: &UserEnvironment,
        by: &Arc<Process>,
    ) -> Result<Vec<(u64, Grant)>> {
        let mut prepared = self.prepare_services(run, grants, user)?;
        let _reservations = self.reserve_ports(run, grants)?;
        let targets: Vec<_> = grants.iter().map(|grant| &grant.target).collect();
        // The core and the journal come first: a thread that has the grantees locked waits for neither.
        let grantable =
            targets.iter().try_for_each(|target| Self::check_grantable(&self.core, target));
        let mut journal = self.core.journal().lock();
        let mut state = self.state.lock();
        let selected = state.grantees.select(run, &targets)?;
        grantable?;
        for grantee in &selected {
            let together = grantee.targets().chain(targets.iter().copied());
            published::check_no_loop(&Vec::from_iter(together))?;
        }
        let mut made = Vec::new();
        let recorded = selected.into_iter().try_for_each(|grantee| {
            for grant in grants {
                if grantee.can_have(&grant.target) {
                    grantee.grant(grant, |event| {
                        journal.write_posted();
                        journal.append(&Event { process: Some(by.clone()), ..event })
                    })?;
                    made.push((grantee.number(), grant.clone()));
                }
            }
            grantee.equip(prepared.remove(&grantee.number()).unwrap_or_default());
            Ok(())
        });
        // Granting makes nothing stale.
        self.enforce(&state);
        recorded.map(|()| made)
    }

    /// Listens for the hosts among `grants`, in each jail that is to get them.
    fn reserve_ports(&self, run: Option<u64>, grants: &[Grant]) -> Result<Vec<Reservation>> {
        let hosts: Vec<_> =
            grants.iter().filter_map(|grant| grant.target.reaches()).cloned().collect();
        let networks: Vec<_> =
            self.state.lock().grantees.jails(run).filter_map(Jail::network).collect();
        networks.iter().map(|network| network.reserve(&hosts)).collect()
    }

    /// The means of the services among `grants`, for each jail that is to get them.
    fn prepare_services(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        user: &UserEnvironment,
    ) -> Result<BTreeMap<u64, BTreeMap<Target, Means>>> {
        let parts = |jail: &Jail| {
            let mut earlier = jail.grants().means().clone();
            earlier.retain(|target, _| grants.iter().any(|grant| grant.target == *target));
            (jail.grants().number(), jail.surroundings(), earlier)
        };
        let jails: Vec<_> = self.state.lock().grantees.jails(run).map(parts).collect();
        let prepare = |(number, jail, earlier): (_, Surroundings, _)| {
            Ok((number, jail.prepare(grants, user, &earlier)?))
        };
        jails.into_iter().map(prepare).collect()
    }

    fn check_grantable(core: &FileSystem, target: &Target) -> Result<()> {
        match target {
            Target::Secret(path)
                if !core.tree().is_dir(path) && !core.is_secret_in_any_view(path) =>
            {
                Err(Error::new(format_args!("there is no secret at {path}"))
                    .hint("other files need no grant; `holdfs status` lists what was refused"))
            }
            _ => Ok(()),
        }
    }

    /// Returns what became of each target, in order.
    pub fn revoke(
        &self,
        run: Option<u64>,
        targets: &[Target],
        by: Process,
    ) -> Result<Vec<Revoked>> {
        let introduction = by.introduction();
        let (mut state, mut events) = (self.state.lock(), Vec::new());
        let outcomes = state.grantees.revoke(run, targets, &mut events)?;
        let ending = self.end_grants(&state, Posted { by: Some((by, introduction)), events });
        drop(state);
        ending.wait_briefly();
        Ok(outcomes)
    }
}

/// What is left to do once grants have ended. Each channel closes when its part is done.
struct Ending {
    purged: Vec<Receiver<()>>,
    recorded: Receiver<()>,
}

impl Ending {
    /// Unless the journal or the core is busy, everything is done when this returns.
    fn wait_briefly(self) {
        let start = Instant::now();
        for purged in self.purged {
            let _ = purged.recv_deadline(start + PURGE_PATIENCE);
        }
        let _ = self.recorded.recv_deadline(start + RECORD_PATIENCE);
    }
}

/// The result closes when the job is done.
fn in_background(job: impl FnOnce() + Send + 'static) -> Receiver<()> {
    let (working, done) = bounded(0);
    let started = thread::Builder::new().spawn(move || {
        job();
        drop(working);
    });
    if let Err(error) = started {
        log::warn!("cannot finish ending a grant: {error}");
    }
    done
}
