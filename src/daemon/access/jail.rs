//! A running jail as the daemon knows it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::grants::Grants;
use crate::daemon::protocol::{JailStatus, Passed, RunRequest, Target};
use crate::daemon::recorder::Recorder;
use crate::daemon::services::keys::Keyring;
use crate::daemon::services::means::{Means, Surroundings};
use crate::daemon::services::published;
use crate::daemon::services::remotes::{Refused, Remote};
use crate::daemon::services::servers::SocketTables;
use crate::daemon::services::signer::Lent;
use crate::error::{Error, Result};
use crate::fs::ViewId;
use crate::fuse::{Export, Stale};
use crate::jail::upstream::Upstream;
use crate::jail::{Entrance, Network, Placeholders, Proxy, Service, Sockets};
use crate::project::Project;

pub struct Jail {
    grants: Grants,
    surroundings: Surroundings,
    proxy: Arc<Proxy>,
    // These three are `None` until `holdfs run` has made the jail's namespaces.
    entrance: Option<Arc<Entrance>>,
    socket_tables: Option<Arc<SocketTables>>,
    network: Option<Arc<Network>>,
    refused_remotes: Refused,
    exports: Vec<Arc<Export>>,
    pid: u32,
    command: Vec<String>,
    variables: Vec<Passed>,
}

impl Jail {
    /// The request's grants are on the record already. `pid` is that of `holdfs run`.
    pub fn new(
        project: &Project,
        recorder: Recorder,
        view: ViewId,
        request: &RunRequest,
        pid: u32,
        command: Vec<String>,
    ) -> Self {
        let for_proxy = recorder.clone();
        let proxy = Proxy::new(move |event, applies| {
            for_proxy.record_use(applies, |applies| applies.then_some(event))
        });
        let grants = Grants::new(recorder.id(), request.grants());
        let keys = Keyring::new(recorder.clone());
        let sockets = Arc::new(OnceLock::new());
        let (project, sign_in) = (project.clone(), request.sign_in.clone());
        Self {
            grants,
            surroundings: Surroundings { project, recorder, view, keys, sockets, sign_in },
            proxy,
            entrance: None,
            socket_tables: None,
            network: None,
            refused_remotes: Refused::default(),
            exports: Vec::new(),
            pid,
            command,
            variables: request.passed(),
        }
    }

    /// Prepares the services that a new jail is granted. Returns what stands for its keys.
    pub fn prepare_services(&mut self, request: &RunRequest) -> Result<Option<Placeholders>> {
        let (keys, user) = (&self.surroundings.keys, &request.environment);
        let placeholders = keys.begin(&request.services, user)?;
        if placeholders.is_some() {
            self.proxy.set_interceptor(Some(keys.clone()));
        }
        published::check_no_loop(&Vec::from_iter(self.grants.targets()))?;
        self.proxy.set_upstream(Upstream::of(user));
        let means = self.surroundings.prepare(self.grants.list(), user, self.grants.means())?;
        self.grants.equip(means);
        Ok(placeholders)
    }

    /// Takes the ways into the jail's namespaces, once they are made.
    pub fn attach(&mut self, entrance: Entrance, tables: SocketTables, sockets: Sockets) {
        self.entrance = Some(entrance.into());
        self.socket_tables = Some(tables.into());
        self.surroundings.sockets.get_or_init(|| sockets);
    }

    pub fn set_network(&mut self, network: Arc<Network>) {
        self.network = Some(network);
    }

    pub fn recorder(&self) -> Recorder {
        self.surroundings.recorder.clone()
    }

    pub fn proxy(&self) -> Arc<Proxy> {
        self.proxy.clone()
    }

    pub fn sockets(&self) -> Arc<OnceLock<Sockets>> {
        self.surroundings.sockets.clone()
    }

    pub fn entrance(&self) -> Option<Arc<Entrance>> {
        self.entrance.clone()
    }

    pub(super) fn network(&self) -> Option<Arc<Network>> {
        self.network.clone()
    }

    pub(super) fn surroundings(&self) -> Surroundings {
        self.surroundings.clone()
    }

    pub(super) fn grants(&self) -> &Grants {
        &self.grants
    }

    pub(super) fn grants_mut(&mut self) -> &mut Grants {
        &mut self.grants
    }

    /// The signer that was granted last.
    pub fn signer(&self) -> Option<Lent> {
        self.grants.list().iter().rev().find_map(|grant| {
            match self.grants.means().get(&grant.target)? {
                Means::Signer(signer) => Some(signer.lend()),
                _ => None,
            }
        })
    }

    /// The grants for the remote with this name, oldest first.
    pub fn remotes_named(&self, name: &str) -> Vec<(Service, Arc<Remote>)> {
        let of_remote = |target| match self.grants.means().get(target)? {
            Means::Remote(remote) if remote.name() == name => {
                Some((target.service()?.clone(), remote.clone()))
            }
            _ => None,
        };
        self.grants.targets().filter_map(of_remote).collect()
    }

    pub(super) fn note_refused_remote(&mut self, wanted: Service) {
        self.refused_remotes.add(wanted);
    }

    /// Brings all but the secrets, which belong to the view, into line with the grants. It waits
    /// for nothing.
    pub(super) fn enforce(&self) -> Vec<Stale> {
        let targets = || self.grants.targets();
        self.proxy.set_rules(targets().filter_map(Target::reaches).cloned().collect());
        let mut keys = Vec::new();
        for means in self.grants.means().values() {
            match means {
                Means::Key(key) => keys.push(key.clone()),
                Means::Port(port) => port.open(),
                // These look at the grants for each request.
                Means::Remote(_) | Means::Signer(_) => {}
            }
        }
        self.surroundings.keys.set_granted(keys);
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
        self.grants = Grants::new(self.recorder().id(), Vec::new());
        // With no export left, nothing is stale.
        self.enforce();
    }

    /// Why requests to the hosts of keys were refused or failed.
    pub fn key_problems(&self) -> Vec<Error> {
        self.surroundings.keys.problems(&self.proxy.refused())
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let services = Vec::from_iter(self.grants.targets().filter_map(Target::service));
        let status = JailStatus {
            number: self.grants.number(),
            pid: self.pid,
            command: self.command.clone(),
            grants: self.grants.list().into(),
            variables: self.variables.clone(),
            key_problems: self.key_problems(),
            refused: self.proxy.refused(),
            refused_remotes: self.refused_remotes.lacking(&services),
            servers: Vec::new(),
            proxy_failures: self.proxy.upstream_failures(),
        };
        Snapshot { status, socket_tables: self.socket_tables.clone() }
    }
}

/// The part of a jail's status that is quick to take under the lock on the grantees.
pub struct Snapshot {
    status: JailStatus,
    socket_tables: Option<Arc<SocketTables>>,
}

impl Snapshot {
    /// Reads the kernel's socket tables. That can be slow, so the caller has let go of the lock.
    pub fn complete(self) -> JailStatus {
        let servers = self.socket_tables.map(|tables| tables.servers(&self.status.grants));
        JailStatus { servers: servers.unwrap_or_default(), ..self.status }
    }
}
