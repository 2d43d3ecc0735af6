//! Secrets of the project, which the agent view cannot read until they are granted.
//!
//! A secret is known by its name, so it must keep it: whatever would copy it or give it another
//! name is refused like a read. Replacing or deleting one reveals nothing, and is merely held.
//! A dotenv file differs in that it reads as a [stand-in](super::stand_ins).

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::lookup::Located;
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place};
use super::{Caller, Core, ViewId, nested};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Policy, RuleInfo, Verdict};
use crate::version::{Kind, Side};

/// `status` lists no more refused secrets than this. The journal has them all.
const MOST_REFUSED: usize = 100;

/// The secrets that a view may read. They have a lock of their own, so that revoking one does not
/// wait for the core.
#[derive(Clone, Default)]
pub struct SecretGrants(Arc<Mutex<Granted>>);

#[derive(Default)]
struct Granted {
    /// A directory covers its contents.
    paths: BTreeSet<RelPath>,
    /// The secrets that have been opened, whose content the kernel may have cached.
    opened: BTreeSet<(RelPath, NodeId)>,
}

impl Granted {
    fn covers(&self, path: &RelPath) -> bool {
        self.paths.iter().any(|granted| path.starts_with(granted))
    }
}

impl SecretGrants {
    /// Returns the nodes that this makes unreadable. Open files lose access once the kernel has
    /// dropped its pages of those.
    pub fn replace(&self, paths: BTreeSet<RelPath>) -> Vec<NodeId> {
        let mut granted = self.0.lock();
        let before = std::mem::replace(&mut granted.paths, paths);
        let was_covered = |path: &RelPath| before.iter().any(|old| path.starts_with(old));
        let lost =
            granted.opened.iter().filter(|(path, _)| was_covered(path) && !granted.covers(path));
        lost.map(|(_, node)| *node).collect()
    }

    fn covers(&self, path: &RelPath) -> bool {
        self.0.lock().covers(path)
    }

    fn note_opened(&self, path: &RelPath, node: NodeId) {
        self.0.lock().opened.insert((path.clone(), node));
    }
}

/// One view's.
#[derive(Default)]
pub struct Secrets {
    granted: SecretGrants,
    refused: BTreeSet<RelPath>,
    /// Those of `refused` that git asked for.
    refused_to_git: BTreeSet<RelPath>,
    /// The dotenv files whose stand-ins it has opened.
    pub stood_in: BTreeSet<RelPath>,
}

impl Secrets {
    pub fn is_granted(&self, path: &RelPath) -> bool {
        self.granted.covers(path)
    }

    pub fn granted_paths(&self) -> Vec<RelPath> {
        self.granted.0.lock().paths.iter().cloned().collect()
    }

    pub fn note_refused(&mut self, caller: &Caller, path: &RelPath) {
        if self.refused.len() < MOST_REFUSED {
            self.refused_to_git.extend(caller.is_git().then(|| path.clone()));
            self.refused.insert(path.clone());
        }
    }
}

impl Core {
    pub fn secret_grants(&self, view: ViewId) -> SecretGrants {
        self.views[view].secrets.granted.clone()
    }

    pub fn is_granted(&self, view: ViewId, path: &RelPath) -> bool {
        self.views.get(view).is_some_and(|view| view.secrets.is_granted(path))
    }

    /// The secrets that one view, or any, asked for and is still not granted.
    pub fn refused_secrets(&self, only: Option<ViewId>) -> BTreeSet<RelPath> {
        self.ungranted(only, |secrets| &secrets.refused)
    }

    /// Those of them that git asked for.
    pub fn refused_to_git(&self, view: ViewId) -> BTreeSet<RelPath> {
        self.ungranted(Some(view), |secrets| &secrets.refused_to_git)
    }

    /// Those of them that were read as stand-ins.
    pub fn stood_in(&self, only: Option<ViewId>) -> BTreeSet<RelPath> {
        self.ungranted(only, |secrets| &secrets.stood_in)
    }

    fn ungranted(
        &self,
        only: Option<ViewId>,
        list: fn(&Secrets) -> &BTreeSet<RelPath>,
    ) -> BTreeSet<RelPath> {
        let views = self.views.ids().into_iter().filter(|view| only.is_none_or(|it| it == *view));
        let secrets = views.map(|view| &self.views[view].secrets);
        secrets
            .flat_map(|secrets| list(secrets).iter().filter(|path| !secrets.is_granted(path)))
            .cloned()
            .collect()
    }

    pub fn policy_of(&self, view: ViewId) -> Option<Arc<Policy>> {
        self.views.get(view).map(|view| view.policy.clone())
    }

    /// Whether any mounted view keeps the file at `path` a secret. Views differ in what they hide.
    pub fn is_secret_in_any_view(&self, path: &RelPath) -> bool {
        self.views.ids().into_iter().any(|view| self.is_secret(&self.views[view].policy, path))
    }

    pub fn is_secret(&self, policy: &Policy, path: &RelPath) -> bool {
        let found = self.resolve(Side::Agent, path).ok().flatten();
        found.is_some_and(|found| self.secret(policy, path, found).is_some())
    }

    /// What the agent wrote itself is no secret from it.
    pub(super) fn secret(
        &self,
        policy: &Policy,
        path: &RelPath,
        found: Found,
    ) -> Option<Arc<RuleInfo>> {
        let theirs = found.stat.shape.kind == Kind::File
            && !matches!(found.place, Place::Held(_, Side::Agent));
        let surroundings = self.surroundings(None).doubting_the_index();
        let rule = theirs.then(|| policy.secret(path, &surroundings)).flatten()?;
        let public = matches!(found.place, Place::Real)
            && policy.hidden(path, &surroundings).is_none()
            && nested::is_checked_in(&self.tree, path);
        (!public).then_some(rule)
    }

    fn place_behind(&self, backing: Backing) -> io::Result<Place> {
        let Backing::Held(object) = backing else { return Ok(Place::Real) };
        let names = &self.holding.object(object)?.names;
        Ok(Place::Held(object, names.first().map_or(Side::Agent, |name| name.0)))
    }

    /// If an open file has become a secret, its descriptors need a grant from now on. Otherwise
    /// they would show whatever the user writes to it later.
    pub(super) fn withhold_if_secret(&mut self, view: ViewId, id: NodeId) {
        let this = &self.views[view];
        let Ok(node) = this.nodes.get(id) else { return };
        if this.side != Side::Agent || node.open.is_none() || node.stand_in.is_some() {
            return;
        }
        let place = self.place_behind(node.backing).unwrap_or(Place::Real);
        let found = Found { stat: node.last, place };
        let is_secret = |path: &&RelPath| self.secret(&this.policy, path, found).is_some();
        let Some(path) = node.paths.iter().find(is_secret).cloned() else { return };
        this.secrets.granted.note_opened(&path, id);
        for handle in self.views[view].handles.values_mut().filter(|handle| handle.node == id) {
            handle.secret = Some(path.clone());
        }
    }

    /// As [`Self::withhold_if_secret`], for every open file.
    pub(super) fn withhold_open_secrets(&mut self) {
        for view in self.views.ids() {
            let open = self.views[view].handles.values().map(|handle| handle.node);
            for id in BTreeSet::from_iter(open) {
                self.withhold_if_secret(view, id);
            }
        }
    }

    /// As [`Self::reveal`], for opening a node. Returns the path of a secret.
    pub(super) fn reveal_node(
        &mut self,
        caller: &Caller,
        id: NodeId,
        (path, stat): Located,
    ) -> io::Result<Option<RelPath>> {
        let view = caller.view;
        let node = self.views[view].nodes.get(id)?;
        // A file with no name left can be reopened through /proc, and is still what it was.
        let opened_as = || {
            self.views[view]
                .handles
                .values()
                .filter(|it| it.node == id)
                .find_map(|it| it.secret.clone())
        };
        let Some(path) = path.or_else(opened_as) else { return Ok(None) };
        let place = self.place_behind(node.backing)?;
        if !self.reveal(caller, &path, Found { stat, place })? {
            return Ok(None);
        }
        self.views[view].secrets.granted.note_opened(&path, id);
        Ok(Some(path))
    }

    /// Lets a view at the content of `found`, or refuses; either is recorded for a secret. Returns
    /// whether it is one.
    pub(super) fn reveal(
        &mut self,
        caller: &Caller,
        path: &RelPath,
        found: Found,
    ) -> io::Result<bool> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let secret =
            (side == Side::Agent).then(|| self.secret(&self.views[view].policy, path, found));
        let Some(rule) = secret.flatten() else { return Ok(false) };
        let grants = self.secret_grants(view);
        let granted = self.check_grant(|| grants.covers(path));
        self.journal.append(&Event {
            op: Op::Read,
            path: Some(path.clone()),
            verdict: Some(if granted { Verdict::Pass } else { Verdict::Deny }),
            rule: Some(rule.id.clone()),
            ..self.event_of(caller)
        })?;
        if granted {
            return Ok(true);
        }
        // Git looks for these in each directory, and warns each time unless they are missing. It
        // then takes a tracked one from the index.
        if caller.is_git() && matches!(path.name(), b".gitignore" | b".gitattributes") {
            return Err(Errno::NOENT.into());
        }
        self.views[view].secrets.note_refused(caller, path);
        Err(Errno::ACCESS.into())
    }
}
