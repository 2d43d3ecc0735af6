//! The mounted views.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::secrets::SecretsAskedFor;
use super::view::View;
use crate::epoch::Epoch;
use crate::fs::parts::caller::ViewId;
use crate::fs::parts::notifier::Notifier;
use crate::path::RelPath;
use crate::policy::Policy;
use crate::tree::Stat;
use crate::version::Side;

pub struct Views {
    all: BTreeMap<ViewId, View>,
    last_id: u32,
    notifier: Arc<dyn Notifier>,
    epoch: Epoch,
}

impl Views {
    pub fn new(notifier: Arc<dyn Notifier>, epoch: Epoch) -> Self {
        Self { all: BTreeMap::new(), last_id: 0, notifier, epoch }
    }

    pub fn add(&mut self, side: Side, policy: Arc<Policy>, run: u64, root: Stat) -> ViewId {
        self.last_id += 1;
        let id = ViewId(self.last_id);
        self.all.insert(id, View::new(id, side, policy, run, root, self.notifier.clone()));
        id
    }

    pub fn remove(&mut self, id: ViewId) -> Option<View> {
        self.all.remove(&id)
    }

    /// `None` if the view has ended. Only a request of the view itself may take it for granted.
    pub fn get(&self, id: ViewId) -> Option<&View> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: ViewId) -> Option<&mut View> {
        self.all.get_mut(&id)
    }

    pub fn of_run(&mut self, run: u64) -> Option<&mut View> {
        self.iter_mut().find(|view| view.run() == run)
    }

    /// The run to which work on the layer of `side` is put down, if such a view is mounted.
    pub fn run_of_side(&self, side: Side) -> Option<u64> {
        self.iter().find(|view| view.side() == side).map(View::run)
    }

    pub fn iter(&self) -> impl Iterator<Item = &View> {
        self.all.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut View> {
        self.all.values_mut()
    }

    pub fn ids(&self) -> Vec<ViewId> {
        self.all.keys().copied().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Its open files are judged again at their next write.
    pub fn set_policy(&mut self, id: ViewId, policy: Arc<Policy>) {
        self[id].set_policy(policy);
        self.epoch.advance();
    }

    /// Whether a real file is as this view left it.
    pub fn has_left(&self, id: ViewId, stat: &Stat) -> bool {
        self.get(id).is_some_and(|view| view.written.is_own(stat))
    }

    /// The secrets that one view, or any, has asked for and is still not granted.
    pub fn ungranted(&self, only: Option<ViewId>, which: SecretsAskedFor) -> BTreeSet<RelPath> {
        let views = self.iter().filter(|view| only.is_none_or(|only| only == view.id()));
        views.flat_map(|view| view.secrets.ungranted(which)).cloned().collect()
    }
}

impl Index<ViewId> for Views {
    type Output = View;

    fn index(&self, id: ViewId) -> &View {
        &self.all[&id]
    }
}

impl IndexMut<ViewId> for Views {
    fn index_mut(&mut self, id: ViewId) -> &mut View {
        self.all.get_mut(&id).expect("a view outlives its requests")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::notifier::NoNotifier;
    use crate::policy::Options;

    #[test]
    fn a_new_policy_ends_the_leases_and_an_ended_views_id_stays_unused() {
        let (epoch, root) = (Epoch::default(), Stat::of(&tempfile::tempfile().unwrap()).unwrap());
        let policy = Arc::new(Policy::new(&Options::default(), &[], None).unwrap());
        let mut views = Views::new(Arc::new(NoNotifier), epoch.clone());
        let (first, lease) = (views.add(Side::SHARED, policy.clone(), 1, root), epoch.lease());
        views.set_policy(first, policy.holding_all().into());
        assert!(!lease.is_valid() && views[first].policy().holds_all());

        views.remove(first);
        views.add(Side::SHARED, policy, 2, root);
        assert!(views.get(first).is_none());
        assert_eq!(Side::ALL.map(|side| views.run_of_side(side)), [Some(2), None]);
    }
}
