//! `grant`, `revoke` and expiry, across the running jails and the mounted agent views.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::grants::{Grants, Recorder};
use super::jailed::Jail;
use super::mounts::Mount;
use super::server::Daemon;
use super::{Grant, JailStatus, MountGrants, Mounted, Revoked, Target};
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::fs::ViewId;
use crate::journal::Process;
use crate::path::RelPath;
use crate::version::Side;

/// How many refused secrets are listed. The journal has them all.
const MAX_REFUSED: usize = 20;

/// All that can be granted something.
#[derive(Default)]
pub struct Access {
    /// By number.
    pub jails: BTreeMap<u64, Jail>,
    /// The agent views that `holdfs mount` made.
    pub mounts: BTreeMap<ViewId, (Mounted, Grants)>,
}

impl Access {
    fn all(&self) -> impl Iterator<Item = &Grants> {
        self.jails.values().map(|it| &it.grants).chain(self.mounts.values().map(|it| &it.1))
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Grants> {
        let jails = self.jails.values_mut().map(|it| &mut it.grants);
        jails.chain(self.mounts.values_mut().map(|it| &mut it.1))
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
        "a grant lasts for one run: start one with `holdfs run --net HOST --read PATH -- CMD`",
    )
}

impl Daemon {
    /// Changes the jails or the grants. When it returns, the new grants are in force.
    pub(super) fn with_access<T>(&self, change: impl FnOnce(&mut Access) -> T) -> T {
        let mut access = self.access.lock();
        let result = change(&mut access);
        access.jails.values().for_each(Jail::enforce);
        let mut secrets = BTreeMap::<ViewId, BTreeSet<RelPath>>::new();
        for grants in access.all() {
            let granted = grants.targets().filter_map(Target::secret).cloned();
            secrets.entry(grants.view).or_default().extend(granted);
        }
        self.core.lock().set_secret_grants(secrets);
        self.alarm.set(access.all().flat_map(Grants::list).filter_map(|it| it.until).min());
        drop(access);
        let mounts = self.mounts.lock().clone();
        mounts.iter().flatten().for_each(|mount| mount.invalidator.flush());
        result
    }

    pub(super) fn expire_grants(&self) -> ! {
        loop {
            self.alarm.wait();
            self.with_access(|access| access.all_mut().for_each(Grants::expire));
        }
    }

    /// Lets a new mount be granted secrets, if it is one that hides them and is not a jail's.
    pub(super) fn admit(&self, mount: &Mount) {
        if mount.at.view == Side::Agent && !mount.for_runs {
            let recorder = Recorder { core: self.core.clone(), run: mount.run, jail: None };
            let grants = Grants::new(recorder, mount.view, Vec::new());
            self.access.lock().mounts.insert(mount.view, (mount.at.clone(), grants));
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

    /// Returns each grant that was made, with its run's number.
    pub(super) fn grant(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        by: &Arc<Process>,
    ) -> Result<Vec<(u64, Grant)>> {
        self.with_access(|access| {
            let targets: Vec<_> = grants.iter().map(|grant| &grant.target).collect();
            let selected = access.select(run, &targets)?;
            targets.iter().try_for_each(|target| self.check_grantable(target))?;
            let mut made = Vec::new();
            for grantee in selected {
                for grant in grants {
                    if grantee.can_have(&grant.target) {
                        grantee.grant(grant, by)?;
                        made.push((grantee.recorder.number(), grant.clone()));
                    }
                }
            }
            Ok(made)
        })
    }

    fn check_grantable(&self, target: &Target) -> Result<()> {
        let core = self.core.lock();
        let is_secret = |path| core.mounted_policy().is_some_and(|it| core.is_secret(&it, path));
        match target {
            Target::Read(path) => {
                Err(Error::new(format_args!("{} is outside the project", show(path))).hint(
                    "a running jail cannot gain such a path; start one with `run --read PATH`",
                ))
            }
            Target::Secret(path) if !core.tree().is_dir(path) && !is_secret(path) => {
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
        by: &Arc<Process>,
    ) -> Result<Vec<Revoked>> {
        self.with_access(|access| {
            let mut ended = vec![Vec::new(); targets.len()];
            let mut views = BTreeSet::new();
            for grantee in access.select(run, &Vec::from_iter(targets))? {
                let number = grantee.recorder.number();
                views.insert(grantee.view);
                for (target, ended) in targets.iter().zip(&mut ended) {
                    let gone = grantee.revoke(target, by);
                    ended.extend(gone.into_iter().map(|it| (number, it.target)));
                }
            }
            let outcome = |(target, ended): (&Target, _)| {
                // Secrets are granted to a view, which jails share.
                let counts = |it: &&Grants| match target.secret() {
                    Some(_) => views.contains(&it.view),
                    None => run.is_none_or(|number| it.recorder.number() == number),
                };
                let left = access.all().filter(counts).flat_map(|grantee| {
                    grantee.targets().map(|it| (grantee.recorder.number(), it.clone()))
                });
                Revoked { ended, remaining: left.filter(|(_, it)| it.overlaps(target)).collect() }
            };
            Ok(targets.iter().zip(ended).map(outcome).collect())
        })
    }
}
