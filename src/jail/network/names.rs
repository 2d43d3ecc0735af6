//! The names that a jail has looked up: the addresses that they got, and those that were refused.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use crate::jail::hosts::Host;
use crate::jail::{HostRule, Proxy};

/// No address is given twice, so one that a client has kept never leads to another host.
const ADDRESSES: RangeInclusive<Ipv4Addr> =
    Ipv4Addr::new(127, 128, 0, 1)..=Ipv4Addr::new(127, 255, 255, 254);
/// How many names have an address at once. Each costs a descriptor for each of its ports.
const MAX_NAMES: usize = 128;
/// How many refused lookups one jail can put in the journal.
const MAX_RECORDS: usize = 500;

pub struct Names {
    /// The one that was looked up last is last.
    given: Vec<(Host, Ipv4Addr)>,
    unused: RangeInclusive<Ipv4Addr>,
}

impl Default for Names {
    fn default() -> Self {
        Self { given: Vec::new(), unused: ADDRESSES }
    }
}

impl Names {
    /// The name that has gone longest without a lookup may lose its address to make room.
    pub fn address_of(&mut self, name: Host) -> Option<Ipv4Addr> {
        let address = match self.given.iter().position(|(known, _)| *known == name) {
            Some(index) => self.given.remove(index).1,
            None => self.unused.next()?,
        };
        self.given.push((name, address));
        self.given.drain(..self.given.len().saturating_sub(MAX_NAMES));
        Some(address)
    }

    pub fn all(&self) -> &[(Host, Ipv4Addr)] {
        &self.given
    }
}

/// Keeps a loop of lookups from flooding the journal.
#[derive(Default)]
pub struct RefusedNames {
    /// `None` stands for all names that are not valid.
    recorded: BTreeSet<Option<Host>>,
    records: usize,
}

impl RefusedNames {
    pub fn add(&mut self, name: Option<Host>, proxy: &Proxy) {
        let why = match &name {
            Some(name) => proxy.remember_refused_name(name),
            None => "the name in a lookup is not valid",
        };
        if self.records < MAX_RECORDS && self.recorded.insert(name.clone()) {
            self.records += 1;
            proxy.note_refusal(name.as_ref(), why);
            if self.records == MAX_RECORDS {
                let last = format!("{MAX_RECORDS} lookups were refused; no more are recorded");
                proxy.note_refusal(None, &last);
            }
        }
    }

    /// A name that is refused again after a grant gets a new record.
    pub fn forget_granted(&mut self, rules: &[HostRule]) {
        let is_granted = |name: &Host| rules.iter().any(|rule| rule.allows_some_port_of(name));
        self.recorded.retain(|name| !name.as_ref().is_some_and(is_granted));
    }
}

/// Whether the name means the jail's loopback. Some clients ask without reading `/etc/hosts`.
pub fn is_the_jails_own(name: &str) -> bool {
    let system = rustix::system::uname();
    name.rsplit('.').next() == Some("localhost")
        || name.as_bytes().eq_ignore_ascii_case(system.nodename().to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_use_keeps_its_address_and_no_address_is_given_twice() {
        let (mut names, mut seen) = (Names::default(), BTreeSet::new());
        let kept = Host::Name("kept.test".into());
        let first = names.address_of(kept.clone());
        for number in 0..3 * MAX_NAMES {
            assert!(seen.insert(names.address_of(Host::Name(format!("n{number}.test")))));
            assert_eq!(names.address_of(kept.clone()), first);
        }
        assert!(!seen.contains(&first));
        assert_eq!(names.all().len(), MAX_NAMES);
    }
}
