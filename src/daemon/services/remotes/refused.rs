//! The remotes that a jail has asked for without a grant, for `status`.

use std::collections::BTreeSet;

use crate::jail::Service;

/// How many are listed. The journal has them all.
const MOST: usize = 20;

#[derive(Default)]
pub struct Refused(BTreeSet<Service>);

impl Refused {
    pub fn add(&mut self, wanted: Service) {
        if self.0.len() < MOST {
            self.0.insert(wanted);
        }
    }

    /// The grants that the jail has wanted and does not have now.
    pub fn lacking(&self, granted: &[&Service]) -> Vec<Service> {
        let lacks = |wanted: &&Service| !granted.iter().any(|service| wanted.covers(service));
        self.0.iter().filter(lacks).cloned().collect()
    }
}
