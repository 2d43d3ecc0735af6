//! A running jail as the daemon knows it.

use std::path::PathBuf;
use std::sync::Arc;

use super::grants::Grants;
use super::{JailStatus, Target};
use crate::fuse::{Export, Stale};
use crate::jail::Proxy;

pub struct Jail {
    pub grants: Grants,
    pub proxy: Arc<Proxy>,
    pub exports: Vec<(PathBuf, Export)>,
    pid: u32,
    command: Vec<String>,
}

impl Jail {
    pub fn new(grants: Grants, pid: u32, command: Vec<String>) -> Self {
        let recorder = grants.recorder.clone();
        let proxy = Proxy::new(move |event, applies| {
            recorder.record_use(applies, |applies| applies.then_some(event))
        });
        Self { grants, proxy, exports: Vec::new(), pid, command }
    }

    /// Brings all but the secrets, which belong to the view, into line with the grants.
    pub fn enforce(&self) -> Vec<Stale> {
        let targets = || self.grants.targets();
        self.proxy.set_rules(targets().filter_map(Target::host).cloned().collect());
        let is_granted =
            |path| targets().any(|target| matches!(target, Target::Read(read) if read == path));
        let revoked = self.exports.iter().filter(|(path, _)| !is_granted(path));
        revoked.map(|(_, export)| export.revoke()).collect()
    }

    /// Ends its connections and exports, for a run that is over.
    pub fn close(&mut self) {
        self.proxy.set_rules(Vec::new());
        self.exports.clear();
    }

    pub fn status(&self) -> JailStatus {
        JailStatus {
            number: self.grants.recorder.number(),
            pid: self.pid,
            command: self.command.clone(),
            grants: self.grants.list().into(),
            refused: self.proxy.refused(),
        }
    }
}
