//! A running jail as the daemon knows it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::grants::{Grants, Recorder};
use super::keys::Keyring;
use super::means::Means;
use super::servers::SocketTables;
use super::{Grant, JailStatus, Passed, Target, keys, published};
use crate::error::Result;
use crate::fs::ViewId;
use crate::fuse::{Export, Stale};
use crate::jail::{Entrance, Network, Proxy, Sockets};
use crate::project::Project;
use crate::user_environment::UserEnvironment;

/// The parts of a jail that its services work with.
#[derive(Clone)]
pub struct Surroundings {
    pub project: Project,
    pub recorder: Recorder,
    pub view: ViewId,
    pub keys: Arc<Keyring>,
    /// It is set once the jail is made, before its command starts.
    pub sockets: Arc<OnceLock<Sockets>>,
}

impl Surroundings {
    /// Prepares each service among the grants. `earlier` has those that the jail has already.
    pub fn prepare(
        &self,
        grants: &[Grant],
        user: &UserEnvironment,
        earlier: &BTreeMap<Target, Means>,
    ) -> Result<BTreeMap<Target, Means>> {
        let mut all = BTreeMap::new();
        for Grant { target, .. } in grants {
            if let Some(service) = target.service() {
                all.insert(
                    target.clone(),
                    Means::prepare(service, self, user, earlier.get(target))?,
                );
            }
        }
        Ok(all)
    }
}

pub struct Jail {
    pub grants: Grants,
    pub keys: Arc<Keyring>,
    pub proxy: Arc<Proxy>,
    pub sockets: Arc<OnceLock<Sockets>>,
    /// It has one once it is made.
    pub entrance: Option<Arc<Entrance>>,
    pub socket_tables: Option<SocketTables>,
    /// It has one once it is made.
    pub network: Option<Arc<Network>>,
    pub refused_remotes: super::remotes::Refused,
    exports: Vec<Arc<Export>>,
    pid: u32,
    command: Vec<String>,
    variables: Vec<Passed>,
}

impl Jail {
    pub fn new(grants: Grants, pid: u32, command: Vec<String>, variables: Vec<Passed>) -> Self {
        let recorder = grants.recorder.clone();
        let proxy = Proxy::new(move |event, applies| {
            recorder.record_use(applies, |applies| applies.then_some(event))
        });
        Self {
            keys: Keyring::new(grants.recorder.clone()),
            grants,
            proxy,
            sockets: Arc::default(),
            entrance: None,
            socket_tables: None,
            network: None,
            refused_remotes: Default::default(),
            exports: Vec::new(),
            pid,
            command,
            variables,
        }
    }

    pub fn surroundings(&self, project: &Project) -> Surroundings {
        Surroundings {
            project: project.clone(),
            recorder: self.grants.recorder.clone(),
            view: self.grants.view,
            keys: self.keys.clone(),
            sockets: self.sockets.clone(),
        }
    }

    /// Brings all but the secrets, which belong to the view, into line with the grants.
    pub fn enforce(&self) -> Vec<Stale> {
        let targets = || self.grants.targets();
        self.proxy.set_rules(targets().filter_map(Target::reaches).cloned().collect());
        keys::enforce(self);
        published::enforce(self);
        self.network.iter().for_each(|network| network.follow_rules());
        let reads: Vec<_> = targets().filter_map(Target::read).map(Path::to_owned).collect();
        self.exports.iter().map(|export| export.set_granted(reads.clone())).collect()
    }

    pub fn add_export(&mut self, export: Arc<Export>) {
        self.exports.push(export);
    }

    pub fn remove_export(&mut self, export: &Arc<Export>) {
        self.exports.retain(|kept| !Arc::ptr_eq(kept, export));
    }

    pub fn export_count(&self) -> usize {
        self.exports.len()
    }

    /// An export stays in the jail after its grant has ended, and serves later grants within it.
    pub fn exports_around(&self, path: &Path) -> Vec<Arc<Export>> {
        self.exports.iter().filter(|export| path.starts_with(export.source())).cloned().collect()
    }

    /// Ends its connections, exports and services, for a run that is over.
    pub fn close(&mut self) {
        self.entrance = None;
        self.network = None;
        self.exports.clear();
        self.grants = Grants::new(self.grants.recorder.clone(), self.grants.view, Vec::new());
        // With no export left, nothing is stale.
        self.enforce();
    }

    pub fn status(&self) -> JailStatus {
        let servers = self.socket_tables.as_ref().map(|tables| tables.servers(&self.grants));
        JailStatus {
            number: self.grants.recorder.number(),
            pid: self.pid,
            command: self.command.clone(),
            grants: self.grants.list().into(),
            variables: self.variables.clone(),
            key_problems: self.keys.problems(&self.proxy.refused()),
            refused: self.proxy.refused(),
            refused_remotes: self.refused_remotes.lacking(&self.grants),
            servers: servers.unwrap_or_default(),
            proxy_failures: self.proxy.upstream_failures(),
        }
    }
}
