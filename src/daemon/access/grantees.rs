//! The jails and mounts that can be granted something, and which of them a command means.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::grants::Grants;
use super::jail::Jail;
use crate::daemon::protocol::{MountGrants, Mounted, Revoked, Target};
use crate::error::{Error, Result};
use crate::journal::Event;
use crate::path::RelPath;

#[derive(Default)]
pub struct Grantees {
    /// By number.
    jails: BTreeMap<u64, Jail>,
    /// The agent views that `holdfs mount` made, by number.
    mounts: BTreeMap<u64, (Mounted, Grants)>,
}

impl Grantees {
    fn all(&self) -> impl Iterator<Item = &Grants> {
        let jails = self.jails.values().map(Jail::grants);
        jails.chain(self.mounts.values().map(|(_, grants)| grants))
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Grants> {
        let jails = self.jails.values_mut().map(Jail::grants_mut);
        jails.chain(self.mounts.values_mut().map(|(_, grants)| grants))
    }

    pub fn add_jail(&mut self, jail: Jail) {
        self.jails.insert(jail.grants().number(), jail);
    }

    pub fn remove_jail(&mut self, number: u64) -> Option<Jail> {
        self.jails.remove(&number)
    }

    pub fn take_jails(&mut self) -> Vec<Jail> {
        std::mem::take(&mut self.jails).into_values().collect()
    }

    pub fn jail(&self, number: u64) -> Option<&Jail> {
        self.jails.get(&number)
    }

    pub fn jail_mut(&mut self, number: u64) -> Option<&mut Jail> {
        self.jails.get_mut(&number)
    }

    /// The jail with this number, or all of them.
    pub fn jails(&self, run: Option<u64>) -> impl Iterator<Item = &Jail> {
        let is_named = move |jail: &&Jail| run.is_none_or(|run| run == jail.grants().number());
        self.jails.values().filter(is_named)
    }

    pub fn add_mount(&mut self, at: Mounted, grants: Grants) {
        self.mounts.insert(grants.view(), (at, grants));
    }

    pub fn remove_mount(&mut self, view: u64) {
        self.mounts.remove(&view);
    }

    pub fn mount_grants(&self) -> Vec<MountGrants> {
        let status = |(at, grants): &(Mounted, Grants)| MountGrants {
            number: grants.number(),
            at: at.clone(),
            grants: grants.list().into(),
        };
        self.mounts.values().map(status).collect()
    }

    /// The secrets that are granted to any user of the view with this number.
    pub fn secrets_of(&self, view: u64) -> impl Iterator<Item = &RelPath> {
        let users = self.all().filter(move |grants| grants.view() == view);
        users.flat_map(Grants::targets).filter_map(Target::secret)
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.all().flat_map(Grants::list).filter_map(|grant| grant.until).min()
    }

    /// Drops the grants whose time is up, and returns their records.
    pub fn expire(&mut self, now: Timestamp) -> Vec<Event> {
        let mut records = Vec::new();
        self.all_mut().for_each(|grants| grants.expire(now, &mut records));
        records
    }

    /// Drops the grants, and adds their records to `records`.
    pub fn revoke(
        &mut self,
        run: Option<u64>,
        targets: &[Target],
        records: &mut Vec<Event>,
    ) -> Result<Vec<Revoked>> {
        let mut ended = vec![Vec::new(); targets.len()];
        let mut views = BTreeSet::new();
        for grantee in self.select(run, &Vec::from_iter(targets))? {
            let number = grantee.number();
            views.insert(grantee.view());
            for (target, ended) in targets.iter().zip(&mut ended) {
                let gone = grantee.revoke(target, records);
                ended.extend(gone.into_iter().map(|grant| (number, grant.target)));
            }
        }
        let outcome = |(target, ended): (&Target, _)| {
            // Secrets are granted to a view, which jails share.
            let counts = |grantee: &&Grants| match target.secret() {
                Some(_) => views.contains(&grantee.view()),
                None => run.is_none_or(|number| grantee.number() == number),
            };
            let left = self
                .all()
                .filter(counts)
                .flat_map(|grantee| grantee.targets().map(|left| (grantee.number(), left.clone())));
            Revoked { ended, remaining: left.filter(|(_, left)| left.overlaps(target)).collect() }
        };
        Ok(targets.iter().zip(ended).map(outcome).collect())
    }

    /// The run with this number, or all of them. Each target must suit at least one.
    pub fn select(&mut self, run: Option<u64>, targets: &[&Target]) -> Result<Vec<&mut Grants>> {
        let named = |grants: &&mut Grants| run.is_none_or(|number| grants.number() == number);
        let selected: Vec<_> = self.all_mut().filter(named).collect();
        let suited =
            targets.iter().all(|target| selected.iter().any(|grants| grants.can_have(target)));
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
        "name the jail's project with `-C DIR` or its draft with `--draft NAME`, keep the grant for \
         later runs with --save, or start one with `holdfs run --net HOST --read PATH -- CMD`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::protocol::Grant;
    use crate::daemon::recorder::RunId;
    use crate::journal::Op;
    use crate::version::Side;

    fn secret(path: &str) -> Target {
        Target::Secret(RelPath::new(path).unwrap())
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A plain mount with the number 7, and grants of these secrets until these seconds.
    fn mount_with(secrets: &[(&str, Option<i64>)]) -> Grantees {
        let grant = |&(path, until): &(&str, Option<i64>)| Grant {
            target: secret(path),
            until: until.map(at),
            from: String::new(),
        };
        let list = secrets.iter().map(grant).collect();
        let mut grantees = Grantees::default();
        let mounted = Mounted { mountpoint: "/view".into(), view: Side::Agent };
        grantees.add_mount(mounted, Grants::new(RunId::of_mount(7), list));
        grantees
    }

    fn secrets(grantees: &Grantees) -> Vec<String> {
        grantees.secrets_of(7).map(ToString::to_string).collect()
    }

    #[test]
    fn a_revocation_ends_the_narrower_grants_and_names_the_wider_ones() {
        let mut grantees = mount_with(&[("a", None), ("a/b/c", None), ("d", None)]);
        let mut records = Vec::new();
        let revoked = grantees.revoke(None, &[secret("a/b")], &mut records).unwrap();
        assert_eq!(revoked[0].ended, [(7, secret("a/b/c"))]);
        assert_eq!(revoked[0].remaining, [(7, secret("a"))]);
        assert!(matches!(records[..], [Event { op: Op::Revoke, run: Some(7), .. }]));
        assert_eq!(secrets(&grantees), ["a", "d"]);
    }

    #[test]
    fn each_grant_expires_at_its_own_time() {
        let mut grantees = mount_with(&[("a", Some(20)), ("b", Some(10)), ("c", None)]);
        assert!(grantees.expire(at(9)).is_empty());
        assert_eq!(grantees.next_expiry(), Some(at(10)));
        assert!(matches!(grantees.expire(at(10))[..], [Event { op: Op::Expire, .. }]));
        assert_eq!(grantees.next_expiry(), Some(at(20)));
        assert_eq!(secrets(&grantees), ["a", "c"]);
    }

    #[test]
    fn nothing_is_granted_without_its_record() {
        let mut grantees = mount_with(&[]);
        let grant = Grant { target: secret("a"), until: None, from: String::new() };
        let mut mount = grantees.select(Some(7), &[&grant.target]).unwrap();
        assert!(mount[0].grant(&grant, |_| Err(std::io::ErrorKind::StorageFull.into())).is_err());
        assert!(mount[0].list().is_empty());
        mount[0].grant(&grant, |_| Ok(8)).unwrap();
        assert_eq!(secrets(&grantees), ["a"]);
    }

    #[test]
    fn a_plain_mount_can_be_granted_only_secrets() {
        let (mut grantees, host) = (mount_with(&[]), Target::Host("a.test".parse().unwrap()));
        for (run, why) in [(None, "no jail"), (Some(7), "a plain mount"), (Some(8), "not running")]
        {
            let error = grantees.select(run, &[&host]).err().unwrap();
            assert!(error.message.contains(why), "{error}");
        }
    }
}
