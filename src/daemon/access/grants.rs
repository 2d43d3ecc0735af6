//! What one jail or one mounted agent view is granted, and until when.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;

use crate::bytes::show;
use crate::daemon::protocol::{Grant, Target};
use crate::daemon::recorder::RunId;
use crate::daemon::services::means::Means;
use crate::error::{Doing, Result};
use crate::journal::{Event, Op};

pub struct Grants {
    id: RunId,
    list: Vec<Grant>,
    /// For each service in `list`.
    means: BTreeMap<Target, Means>,
}

impl Grants {
    /// The grants in `list` are on the record already.
    pub fn new(id: RunId, list: Vec<Grant>) -> Self {
        Self { id, list, means: BTreeMap::new() }
    }

    pub fn number(&self) -> u64 {
        self.id.number()
    }

    /// The number of the view in which its secrets are read.
    pub fn view(&self) -> u64 {
        self.id.view()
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
        self.id.is_jail() || target.secret().is_some()
    }

    /// Replaces any grant of the same target. Nothing is granted unless `record` succeeds.
    pub fn grant(
        &mut self,
        grant: &Grant,
        record: impl FnOnce(Event) -> io::Result<u64>,
    ) -> Result<()> {
        record(self.id.stamp(event(Op::Grant, grant))).doing("write the journal")?;
        self.list.retain(|earlier| earlier.target != grant.target);
        self.list.push(grant.clone());
        Ok(())
    }

    /// Drops every grant that lies within `target`, and returns them. Their records go to `records`.
    pub fn revoke(&mut self, target: &Target, records: &mut Vec<Event>) -> Vec<Grant> {
        self.withdraw(Op::Revoke, records, |grant| target.covers(&grant.target))
    }

    pub fn expire(&mut self, now: Timestamp, records: &mut Vec<Event>) {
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
        records.extend(gone.iter().map(|grant| self.id.stamp(Event { until, ..event(op, grant) })));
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
