//! `grant`, `revoke` and expiry, across the running jails and the mounted agent views.
//!
//! A grant begins only once it is on the record. It ends at once, however busy the core is, and its
//! record follows. So nobody may wait for the core while they have the lock on [`Access`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};

use super::grants::{Grants, Recorder};
use super::jailed::{Jail, Surroundings};
use super::means::Means;
use super::mounts::Mount;
use super::server::Daemon;
use super::{Grant, JailStatus, MountGrants, Mounted, Revoked, Target, published};
use crate::error::{Error, Result};
use crate::fs::{Core, Posted, ViewId};
use crate::fuse::{Invalidator, Stale};
use crate::jail::Reservation;
use crate::journal::{Event, Process};
use crate::path::RelPath;
use crate::user_environment::UserEnvironment;
use crate::version::Side;

/// How many refused secrets are listed. The journal has them all.
const MAX_REFUSED: usize = 20;
/// How long `revoke` waits for the kernels to drop their pages, and for its records to be written.
const PURGE_PATIENCE: Duration = Duration::from_secs(2);
const RECORD_PATIENCE: Duration = Duration::from_millis(200);

/// All that can be granted something.
#[derive(Default)]
pub struct Access {
    /// By number.
    pub jails: BTreeMap<u64, Jail>,
    /// The agent views that `holdfs mount` made.
    mounts: BTreeMap<ViewId, (Mounted, Grants)>,
    /// Every agent view, the runs' too.
    views: BTreeMap<ViewId, Arc<Invalidator>>,
}

impl Access {
    fn all(&self) -> impl Iterator<Item = &Grants> {
        self.jails.values().map(|it| &it.grants).chain(self.mounts.values().map(|it| &it.1))
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Grants> {
        let jails = self.jails.values_mut().map(|it| &mut it.grants);
        jails.chain(self.mounts.values_mut().map(|it| &mut it.1))
    }

    pub fn remove_view(&mut self, view: ViewId) {
        self.mounts.remove(&view);
        self.views.remove(&view);
    }

    /// Drops the grants, and adds their records to `records`.
    fn revoke(
        &mut self,
        run: Option<u64>,
        targets: &[Target],
        records: &mut Vec<Event>,
    ) -> Result<Vec<Revoked>> {
        let mut ended = vec![Vec::new(); targets.len()];
        let mut views = BTreeSet::new();
        for grantee in self.select(run, &Vec::from_iter(targets))? {
            let number = grantee.recorder.number();
            views.insert(grantee.view);
            for (target, ended) in targets.iter().zip(&mut ended) {
                let gone = grantee.revoke(target, records);
                ended.extend(gone.into_iter().map(|grant| (number, grant.target)));
            }
        }
        let outcome = |(target, ended): (&Target, _)| {
            // Secrets are granted to a view, which jails share.
            let counts = |grantee: &&Grants| match target.secret() {
                Some(_) => views.contains(&grantee.view),
                None => run.is_none_or(|number| grantee.recorder.number() == number),
            };
            let left = self.all().filter(counts).flat_map(|grantee| {
                grantee.targets().map(|left| (grantee.recorder.number(), left.clone()))
            });
            Revoked { ended, remaining: left.filter(|(_, left)| left.overlaps(target)).collect() }
        };
        Ok(targets.iter().zip(ended).map(outcome).collect())
    }

    /// The run with this number, or all of them. Each target must suit at least one.
    fn select(&mut self, run: Option<u64>, targets: &[&Target]) -> Result<Vec<&mut Grants>> {
        let named = |it: &&mut Grants| run.is_none_or(|number| it.recorder.number() == number);
        let selected: Vec<_> = self.all_mut().filter(named).collect();
        let suited = targets.iter().all(|target| selected.iter().any(|it| it.can_have(target)));
        let listed = "`holdfs status` lists the runs";
        match run {
            _ if suited => Ok(selected),
            None => Err(no_jail()),
            Some(number) if selected.is_empty() => {
                Err(Error::new(format_args!("run {number} is not running")).hint(listed))
            }
            Some(number) => Err(Error::new(format_args!(
                "run {number} is a plain mount, which can be granted only secrets"
            ))
            .hint(listed)),
        }
    }
}

pub fn no_jail() -> Error {
    Error::new("no jail is running in this project").hint(
        "name the jail's project with `-C DIR`, keep the grant for later runs with --save, or start \
         one with `holdfs run --net HOST --read PATH -- CMD`",
    )
}

impl Daemon {
    /// Adds or removes a jail. When it returns, the new grants are in force.
    pub(super) fn with_access<T>(&self, change: impl FnOnce(&mut Access) -> T) -> T {
        let mut access = self.access.lock();
        let result = change(&mut access);
        let stale = self.enforce(&access);
        drop(access);
        stale.into_iter().for_each(Stale::purge);
        result
    }

    /// Changes a jail, if it is still running.
    pub(super) fn change_jail(&self, number: u64, change: impl FnOnce(&mut Jail)) {
        self.with_access(|access| access.jails.get_mut(&number).map(change));
    }

    /// Brings the proxies, the `--read` mounts, the views and the alarm into line with the grants.
    /// It waits for nothing.
    fn enforce(&self, access: &Access) -> Vec<Stale> {
        let mut stale: Vec<_> = access.jails.values().flat_map(Jail::enforce).collect();
        for (view, invalidator) in &access.views {
            let targets =
                access.all().filter(|grants| grants.view == *view).flat_map(Grants::targets);
            stale.push(
                invalidator
                    .set_secret_grants(targets.filter_map(Target::secret).cloned().collect()),
            );
        }
        self.alarm.set(access.all().flat_map(Grants::list).filter_map(|grant| grant.until).min());
        stale.retain(|stale| !stale.is_empty());
        stale
    }

    /// Puts into effect that grants have been dropped from `access`, and leaves to other threads
    /// all that could wait for the core.
    fn end_grants(&self, access: &Access, records: Posted) -> Ending {
        let stale = self.outbox.post(records, || self.enforce(access));
        let core = self.core.clone();
        Ending {
            purged: stale.into_iter().map(|stale| in_background(|| stale.purge())).collect(),
            recorded: in_background(move || core.lock().record_posted()),
        }
    }

    pub(super) fn expire_grants(&self) -> ! {
        loop {
            self.alarm.wait();
            let (mut access, mut events) = (self.access.lock(), Vec::new());
            access.all_mut().for_each(|grants| grants.expire(&mut events));
            self.end_grants(&access, Posted { by: None, events });
        }
    }

    /// Lets a new mount be granted secrets, if it is one that hides them.
    pub(super) fn admit(&self, mount: &Mount) {
        if mount.at.view != Side::Agent {
            return;
        }
        let mut access = self.access.lock();
        access.views.insert(mount.view, mount.invalidator.clone());
        // The view of the runs has the grants of their jails instead.
        if !mount.for_runs {
            let recorder = Recorder { core: self.core.clone(), run: mount.run, jail: None };
            let grants = Grants::new(recorder, mount.view, Vec::new());
            access.mounts.insert(mount.view, (mount.at.clone(), grants));
        }
    }

    pub(super) fn jail_statuses(&self) -> Vec<JailStatus> {
        self.access.lock().jails.values().map(Jail::status).collect()
    }

    pub(super) fn mount_grants(&self) -> Vec<MountGrants> {
        let status = |(at, grants): &(Mounted, Grants)| MountGrants {
            number: grants.recorder.number(),
            at: at.clone(),
            grants: grants.list().into(),
        };
        self.access.lock().mounts.values().map(status).collect()
    }

    /// Those that one view, or any, was refused and has not been granted since.
    pub(super) fn refused_secrets(&self, view: Option<ViewId>) -> Vec<RelPath> {
        self.core.lock().refused_secrets(view).into_iter().take(MAX_REFUSED).collect()
    }

    /// The dotenv files that were read without their values, and have not been granted since.
    pub(super) fn stood_in(&self, view: Option<ViewId>) -> Vec<RelPath> {
        self.core.lock().stood_in(view).into_iter().take(MAX_REFUSED).collect()
    }

    /// Returns each grant that was made, with its run's number.
    pub(super) fn record_grants(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        user: &UserEnvironment,
        by: &Arc<Process>,
    ) -> Result<Vec<(u64, Grant)>> {
        let mut prepared = self.prepare_services(run, grants, user)?;
        let _reservations = self.reserve_ports(run, grants)?;
        // The core comes first, so that a revocation never finds `access` with a thread that waits for it.
        let mut core = self.core.lock();
        let mut access = self.access.lock();
        let targets: Vec<_> = grants.iter().map(|grant| &grant.target).collect();
        let selected = access.select(run, &targets)?;
        targets.iter().try_for_each(|target| Self::check_grantable(&core, target))?;
        for grantee in &selected {
            let together = grantee.targets().chain(targets.iter().copied());
            published::check_no_loop(&Vec::from_iter(together))?;
        }
        let mut made = Vec::new();
        let recorded = selected.into_iter().try_for_each(|grantee| {
            for grant in grants {
                if grantee.can_have(&grant.target) {
                    grantee.grant(&mut core, grant, by)?;
                    made.push((grantee.recorder.number(), grant.clone()));
                }
            }
            grantee.equip(prepared.remove(&grantee.recorder.number()).unwrap_or_default());
            Ok(())
        });
        // Granting makes nothing stale.
        self.enforce(&access);
        recorded.map(|()| made)
    }

    /// Listens for the hosts among `grants`, in each jail that is to get them.
    fn reserve_ports(&self, run: Option<u64>, grants: &[Grant]) -> Result<Vec<Reservation>> {
        let hosts: Vec<_> =
            grants.iter().filter_map(|grant| grant.target.reaches()).cloned().collect();
        let access = self.access.lock();
        let named = access.jails.iter().filter(|(number, _)| run.is_none_or(|run| run == **number));
        let networks: Vec<_> = named.filter_map(|(_, jail)| jail.network.clone()).collect();
        drop(access);
        networks.iter().map(|network| network.reserve(&hosts)).collect()
    }

    /// The means of the services among `grants`, for each jail that is to get them.
    fn prepare_services(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        user: &UserEnvironment,
    ) -> Result<BTreeMap<u64, BTreeMap<Target, Means>>> {
        let access = self.access.lock();
        let named = access.jails.iter().filter(|(number, _)| run.is_none_or(|run| run == **number));
        let jails: Vec<_> = named
            .map(|(number, jail)| {
                let mut earlier = jail.grants.means().clone();
                earlier.retain(|target, _| grants.iter().any(|grant| grant.target == *target));
                (*number, jail.surroundings(&self.project), earlier)
            })
            .collect();
        drop(access);
        let prepare = |(number, jail, earlier): (_, Surroundings, _)| {
            Ok((number, jail.prepare(grants, user, &earlier)?))
        };
        jails.into_iter().map(prepare).collect()
    }

    fn check_grantable(core: &Core, target: &Target) -> Result<()> {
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
    pub(super) fn revoke(
        &self,
        run: Option<u64>,
        targets: &[Target],
        by: Process,
    ) -> Result<Vec<Revoked>> {
        let introduction = by.introduction();
        let (mut access, mut events) = (self.access.lock(), Vec::new());
        let outcomes = access.revoke(run, targets, &mut events)?;
        let ending = self.end_grants(&access, Posted { by: Some((by, introduction)), events });
        drop(access);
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
    /// Unless the core is busy with a large job, everything is done when this returns.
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
