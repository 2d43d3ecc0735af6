//! One request that a grant allows: whether the grant still holds, and the request's records.

use std::sync::Arc;

use super::remote::Remote;
use crate::daemon::recorder::Recorder;
use crate::error::{Doing, Error, Result};
use crate::fs::FileSystem;
use crate::jail::Service;
use crate::journal::{Event, Op};
use crate::project::Project;
use crate::text::start_of;

/// How many characters of a refusal or a failure are recorded.
const DETAIL_LIMIT: usize = 1000;

/// The jail that a request comes from. Its grants can change at any time.
pub trait Requester: Sync {
    /// `None` if the run is over.
    fn recorder(&self) -> Option<Recorder>;
    /// The jail's grants for the remote with this name, oldest first.
    fn grants_for(&self, name: &str) -> Vec<(Service, Arc<Remote>)>;
    /// Remembers, for `status`, a grant that the jail has lacked.
    fn note_refused(&self, wanted: Service);
}

pub struct Errand<'a> {
    pub project: &'a Project,
    pub core: &'a FileSystem,
    pub jail: &'a dyn Requester,
    pub recorder: &'a Recorder,
    pub remote: &'a Remote,
    /// The grants that it relies on. It ends when any of them does.
    pub services: Vec<Service>,
    /// The remote, as the journal names it.
    pub shown: String,
}

impl Errand<'_> {
    pub fn is_granted(&self) -> bool {
        let now = self.jail.grants_for(self.remote.name());
        self.services.iter().all(|needed| now.iter().any(|(service, _)| service == needed))
    }

    fn event(&self, op: Op, detail: &str) -> Event {
        let (service, detail) = (Some(self.shown.clone()), Some(start_of(detail, DETAIL_LIMIT)));
        Event { op, service, detail, ..Event::default() }
    }

    /// Records a use of the grant before it begins.
    pub fn record(&self, op: Op, detail: String) -> Result<()> {
        let mut is_recorded = false;
        let event = |is_granted: bool| {
            is_recorded = is_granted;
            is_granted.then(|| self.event(op, &detail))
        };
        self.recorder.record_use(|| self.is_granted(), event).doing("write the journal")?;
        if is_recorded { Ok(()) } else { Err(Error::new("the grant has ended")) }
    }

    /// Records a refusal or a failure.
    pub fn note(&self, op: Op, detail: String) {
        if let Err(error) = self.recorder.record(self.event(op, &detail)) {
            log::warn!("cannot write the journal: {error}");
        }
    }
}
