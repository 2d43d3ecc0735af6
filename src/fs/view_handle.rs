//! One view, as the thread that serves its kernel holds it.

use std::io;
use std::sync::Arc;

use super::file_system::FileSystem;
use super::parts::{Echo, Notice, SecretGrants, View, ViewId};
use super::requests::{Request, Waiting};
use super::steps::git_writes::needs_marks;
use crate::path::RelPath;
use crate::policy::Policy;
use crate::tree::Owner;

/// It may outlive its view. Requests then fail, and the other methods do nothing.
#[derive(Clone)]
pub struct ViewHandle {
    core: FileSystem,
    id: ViewId,
}

impl ViewHandle {
    pub fn new(core: &FileSystem, id: ViewId) -> Self {
        Self { core: core.clone(), id }
    }

    pub fn core(&self) -> &FileSystem {
        &self.core
    }

    pub fn id(&self) -> ViewId {
        self.id
    }

    /// Takes the lock for one operation.
    pub fn request(&self, waiting: Waiting) -> io::Result<Request<'_>> {
        Request::new(self.core.shared(), self.id, waiting)
    }

    fn with<T: Default>(&self, work: impl FnOnce(&mut View) -> T) -> T {
        self.core.shared().lock().views.get_mut(self.id).map(work).unwrap_or_default()
    }

    /// The `seq` of its `mount` record.
    pub fn run(&self) -> u64 {
        self.with(|view| view.run())
    }

    pub fn policy(&self) -> Option<Arc<Policy>> {
        self.with(|view| Some(view.policy().clone()))
    }

    /// Says who the user is to the programs in the view. A jail has another id for root.
    pub fn set_user_inside(&self, user: Owner) {
        self.with(|view| view.set_user_inside(user));
    }

    /// Has the view do [without opens](super::requests::unopened) if it can, and says whether it
    /// does. Call it before the first request.
    pub fn try_doing_without_opens(&self) -> bool {
        let mut parts = self.core.shared().lock();
        // A write that the options forbid should fail at the open, where every program looks.
        let refuses_writes = parts.views.iter().any(|view| {
            let options = view.policy().options();
            options.read_only || !options.allow.is_empty()
        });
        let can = parts.tree.is_draft() && !refuses_writes && !needs_marks(&parts);
        if can && let Some(view) = parts.views.get_mut(self.id) {
            view.stop_hearing_opens();
        }
        can
    }

    pub fn hears_opens(&self) -> bool {
        self.with(|view| view.hears_opens())
    }

    pub fn secret_grants(&self) -> SecretGrants {
        self.with(|view| view.secrets.grants())
    }

    pub fn is_granted(&self, path: &RelPath) -> bool {
        self.with(|view| view.secrets.is_granted(path))
    }

    /// Its kernel has shown that it forgets a missing name when it is told to.
    pub fn allow_absence(&self) {
        self.with(|view| view.notices.allow_absence());
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        self.with(|view| view.notices.take())
    }

    pub fn start_echoes(&self) {
        self.with(|view| view.echoes.start());
    }

    /// The oldest echoes. The notices that are waiting must reach the kernel before them.
    pub fn take_echoes(&self, most: usize) -> Vec<Echo> {
        self.with(|view| view.echoes.take(most))
    }
}
