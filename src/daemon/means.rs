//! What the daemon keeps in order to carry out a [`Service`] for one jail.

use std::sync::Arc;

use super::jailed::Surroundings;
use super::{keys, published, remotes, signer};
use crate::error::Result;
use crate::jail::Service;
use crate::user_environment::UserEnvironment;

/// It is made before its grant is on the record, and does nothing until the jail's grants are
/// enforced. It is dropped with its grant, under the lock on the grants, so dropping waits for nothing.
#[derive(Clone)]
pub enum Means {
    Port(Arc<published::Port>),
    Key(Arc<keys::Key>),
    Remote(Arc<remotes::Remote>),
    Signer(Arc<signer::Signer>),
}

impl Means {
    /// It may take time, so the caller has neither the core nor the grants locked. `earlier` is
    /// what the jail has if it is granted the same already.
    pub fn prepare(
        service: &Service,
        jail: &Surroundings,
        user: &UserEnvironment,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        Ok(match (service, earlier) {
            // Its listener has the port.
            (Service::Publish(_), Some(earlier)) => earlier.clone(),
            (Service::Publish(rule), None) => Self::Port(published::Port::prepare(rule, jail)?),
            (Service::Key(rule), _) => Self::Key(keys::Key::prepare(rule, jail, user)?),
            (Service::Remote(rule), _) => {
                Self::Remote(remotes::Remote::to_fetch(rule, jail, user)?)
            }
            (Service::Push(rule), _) => Self::Remote(remotes::Remote::to_push(rule, jail, user)?),
            (Service::Sign(key), _) => {
                Self::Signer(signer::Signer::prepare(key.as_ref(), jail, user)?)
            }
        })
    }
}
