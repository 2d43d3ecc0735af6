//! `grant` and `revoke`, across the running jails.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::grants::Jail;
use super::server::Daemon;
use super::{Grant, JailStatus, Revoked, Target};
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::journal::Process;
use crate::path::RelPath;

/// How many refused secrets are listed. The journal has them all.
const MAX_REFUSED: usize = 20;

/// By number.
pub type Jails = BTreeMap<u64, Jail>;

pub fn no_jail() -> Error {
    Error::new("no jail is running in this project").hint(
        "a grant lasts for one run: start one with `holdfs run --net HOST --read PATH -- CMD`",
    )
}

impl Daemon {
    /// Changes the jails or their grants. When it returns, the views obey the secrets' grants.
    pub(super) fn with_jails<T>(&self, change: impl FnOnce(&mut Jails) -> T) -> T {
        let mut jails = self.jails.lock();
        let result = change(&mut jails);
        let secrets = jails.values().flat_map(Jail::targets).filter_map(Target::secret);
        self.core.lock().set_secret_grants(secrets.cloned().collect());
        drop(jails);
        let mounts = self.mounts.lock().clone();
        mounts.iter().flatten().for_each(|mount| mount.invalidator.flush());
        result
    }

    pub(super) fn jail_statuses(&self) -> Vec<JailStatus> {
        self.jails.lock().values().map(Jail::status).collect()
    }

    /// Those that were refused, and that no jail has been granted since.
    pub(super) fn refused_secrets(&self) -> Vec<RelPath> {
        let most = if self.jails.lock().is_empty() { 0 } else { MAX_REFUSED };
        self.core.lock().refused_secrets().into_iter().take(most).collect()
    }

    pub(super) fn is_granted(&self, secret: &RelPath) -> bool {
        let (jails, secret) = (self.jails.lock(), Target::Secret(secret.clone()));
        jails.values().flat_map(Jail::targets).any(|target| target.covers(&secret))
    }

    /// Returns the numbers of the jails.
    pub(super) fn grant(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        by: &Arc<Process>,
    ) -> Result<Vec<u64>> {
        self.with_jails(|jails| {
            let jails = select(jails, run)?;
            grants.iter().try_for_each(|grant| self.check_grantable(&grant.target))?;
            let granted = jails.into_iter().map(|jail| {
                grants.iter().try_for_each(|grant| jail.grant(grant, by))?;
                Ok(jail.recorder.jail)
            });
            granted.collect()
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
        self.with_jails(|jails| {
            let mut ended = vec![Vec::new(); targets.len()];
            for jail in select(jails, run)? {
                let number = jail.recorder.jail;
                for (target, ended) in targets.iter().zip(&mut ended) {
                    ended.extend(jail.revoke(target, by).into_iter().map(|it| (number, it.target)));
                }
            }
            let outcome = |(target, ended): (&Target, _)| {
                // Secrets are granted to the view, which the jails share.
                let counts =
                    |number| target.secret().is_some() || run.is_none_or(|it| it == number);
                let left = jails.iter().filter(|(number, _)| counts(**number));
                let left =
                    left.flat_map(|(number, jail)| jail.targets().map(|it| (*number, it.clone())));
                Revoked { ended, remaining: left.filter(|(_, it)| it.overlaps(target)).collect() }
            };
            Ok(targets.iter().zip(ended).map(outcome).collect())
        })
    }
}

fn select(jails: &mut Jails, run: Option<u64>) -> Result<Vec<&mut Jail>> {
    match run {
        _ if jails.is_empty() => Err(no_jail()),
        None => Ok(jails.values_mut().collect()),
        Some(number) => jails.get_mut(&number).map(|jail| vec![jail]).ok_or_else(|| {
            Error::new(format_args!("run {number} is not running"))
                .hint("`holdfs status` lists the runs")
        }),
    }
}
