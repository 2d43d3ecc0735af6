//! A running jail as the daemon knows it.

use std::path::Path;
use std::sync::Arc;

use super::grants::Grants;
use super::{JailStatus, Passed, Target};
use crate::fuse::{Export, Stale};
use crate::jail::{Entrance, Proxy};

pub struct Jail {
    pub grants: Grants,
    pub proxy: Arc<Proxy>,
    /// It has one once it is made.
    pub entrance: Option<Arc<Entrance>>,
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
        Self { grants, proxy, entrance: None, exports: Vec::new(), pid, command, variables }
    }

    /// Brings all but the secrets, which belong to the view, into line with the grants.
    pub fn enforce(&self) -> Vec<Stale> {
        let targets = || self.grants.targets();
        self.proxy.set_rules(targets().filter_map(Target::host).cloned().collect());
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

    /// Ends its connections and exports, for a run that is over.
    pub fn close(&mut self) {
        self.proxy.set_rules(Vec::new());
        self.entrance = None;
        self.exports.clear();
    }

    pub fn status(&self) -> JailStatus {
        JailStatus {
            number: self.grants.recorder.number(),
            pid: self.pid,
            command: self.command.clone(),
            grants: self.grants.list().into(),
            variables: self.variables.clone(),
            refused: self.proxy.refused(),
        }
    }
}
