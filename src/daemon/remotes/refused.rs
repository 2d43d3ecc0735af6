//! The remotes that a jail has asked for without a grant, for `status`.

use std::collections::BTreeSet;

use crate::daemon::grants::Grants;
use crate::jail::Service;

/// How many are listed. The journal has them all.
const MOST: usize = 20;

#[derive(Default)]
pub struct Refused(BTreeSet<Service>);

impl Refused {
    pub(super) fn add(&mut self, wanted: Service) {
        if self.0.len() < MOST {
            self.0.insert(wanted);
        }
    }

    /// The grants that the jail has wanted and does not have now.
    pub(in crate::daemon) fn lacking(&self, grants: &Grants) -> Vec<Service> {
        let granted = || grants.targets().filter_map(|target| target.service());
        let lacks = |wanted: &&Service| !granted().any(|service| wanted.covers(service));
        self.0.iter().filter(lacks).cloned().collect()
    }
}
