//! What the daemon keeps in order to carry out a [`Service`] for one jail.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::keys::{Key, Keyring};
use super::published::Port;
use super::remotes::Remote;
use super::signer::Signer;
use crate::daemon::protocol::{Grant, Target};
use crate::daemon::recorder::Recorder;
use crate::error::Result;
use crate::fs::ViewId;
use crate::jail::editor::SignIn;
use crate::jail::{Service, Sockets};
use crate::project::Project;
use crate::user_environment::UserEnvironment;

/// It is made before its grant is on the record, and does nothing until the jail's grants are
/// enforced. It is dropped with its grant, under the lock on the grants, so dropping waits for nothing.
#[derive(Clone)]
pub enum Means {
    Port(Arc<Port>),
    Key(Arc<Key>),
    Remote(Arc<Remote>),
    Signer(Arc<Signer>),
}

impl Means {
    /// It may take time, so the caller has neither the core nor the grants locked. `earlier` is
    /// what the jail has if it is granted the same already.
    fn prepare(
        service: &Service,
        jail: &Surroundings,
        user: &UserEnvironment,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let Surroundings { project, recorder, view, keys, sockets, sign_in } = jail;
        Ok(match (service, earlier) {
            // Its listener has the port.
            (Service::Publish(_), Some(earlier)) => earlier.clone(),
            (Service::Publish(rule), None) => {
                Self::Port(Port::prepare(rule, recorder, sockets, sign_in.as_ref())?)
            }
            (Service::Key(rule), _) => Self::Key(Key::prepare(rule, keys, user)?),
            (Service::Remote(rule), _) => {
                Self::Remote(Remote::to_fetch(rule, project, *view, user)?)
            }
            (Service::Push(rule), _) => Self::Remote(Remote::to_push(rule, project, *view, user)?),
            (Service::Sign(key), _) => Self::Signer(Signer::prepare(key.as_ref(), project, user)?),
        })
    }
}

/// The parts of a jail that its services work with.
#[derive(Clone)]
pub struct Surroundings {
    pub project: Project,
    pub recorder: Recorder,
    pub view: ViewId,
    pub keys: Arc<Keyring>,
    /// It is set once the jail is made, before its command starts.
    pub sockets: Arc<OnceLock<Sockets>>,
    /// What guards the port of the jail's editor, if it has one.
    pub sign_in: Option<SignIn>,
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
