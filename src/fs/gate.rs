//! The gate: the policy's verdict on a path, made stricter by what is there and what is held.

use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::base::Base;
use super::style_sheets::{self, StyleSheets};
use super::tracked::Tracked;
use super::{Caller, Core, ViewId};
use crate::holding::{Entry, Group, Holding, ObjectId, Terms, Update};
use crate::journal::Op;
use crate::path::RelPath;
use crate::policy::{Builtin, Context, Decision, Policy, RuleInfo, Verdict};
use crate::references::{References, Step};
use crate::tree::{Permit, Tree};
use crate::version::{Kind, Shape, Side};

#[derive(Debug, Clone)]
pub struct Ruling {
    pub path: RelPath,
    pub decision: Decision,
    pub group: Option<Group>,
    pub base: Base,
}

impl Ruling {
    pub fn permit(&self) -> Option<Permit> {
        Permit::passed(&self.path, &self.decision)
    }

    pub fn is(&self, verdict: Verdict) -> bool {
        self.decision.verdict == verdict
    }

    pub fn is_git_state(&self) -> bool {
        self.is(Verdict::Private) && self.decision.rule.is_git_state()
    }

    /// The ruling that `path` gets for lying at or beneath an entry.
    pub fn like(path: &RelPath, entry: &Entry) -> Self {
        let verdict = if entry.terms.private { Verdict::Private } else { Verdict::Hold };
        let tree = entry.terms.tree.map(|depth| path.prefix(depth));
        let decision = Decision { verdict, rule: entry.rule.clone(), tree };
        Self { path: path.clone(), decision, group: entry.binding(), base: Base::Unread }
    }

    pub fn hold(&mut self, why: Builtin) {
        self.decision =
            Decision { verdict: Verdict::Hold, rule: RuleInfo::builtin(why), tree: None };
    }
}

/// What exists, for the policy. While a directory moves, its contents count as being at both ends.
pub struct Surroundings<'a> {
    tree: &'a Tree,
    holding: Option<&'a Holding>,
    tracked: &'a Tracked,
    references: &'a References,
    moving: Option<(&'a RelPath, &'a RelPath)>,
    style_sheets: Option<&'a StyleSheets>,
    /// The strict answer when git's index cannot be read: a tracked tree is held, not private.
    tracked_if_unsure: bool,
}

impl<'a> Surroundings<'a> {
    pub fn new(
        tree: &'a Tree,
        holding: Option<&'a Holding>,
        tracked: &'a Tracked,
        references: &'a References,
    ) -> Self {
        Self {
            tree,
            holding,
            tracked,
            references,
            moving: None,
            style_sheets: None,
            tracked_if_unsure: true,
        }
    }

    /// For secrets, where "untracked" is the strict answer.
    pub fn doubting_the_index(self) -> Self {
        Self { tracked_if_unsure: false, ..self }
    }
}

impl Context for Surroundings<'_> {
    fn exists(&self, path: &RelPath) -> bool {
        let exists = |path: &RelPath| {
            let held = |side| {
                self.holding
                    .and_then(|it| it.layer(side).get(path.as_bytes()))
                    .is_some_and(|it| !it.is_gone())
            };
            held(Side::Agent) || held(Side::Ide) || self.exists_real(path)
        };
        let source = || self.moving.and_then(|(from, to)| path.rebase(to, from));
        exists(path) || source().is_some_and(|source| exists(&source))
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        self.tree.had(path).is_some()
    }

    fn tracked(&self, path: &RelPath) -> bool {
        self.tracked.has(self.tree, path).unwrap_or(self.tracked_if_unsure)
    }

    fn named(&self, path: &RelPath) -> Option<&Arc<RuleInfo>> {
        // Git replaces a file by removing it first, which does not make its name new.
        let is_new = |_: &_| self.tracked.has(self.tree, path) != Some(true);
        let new_module = || self.references.new_module(path, self.tree).filter(is_new);
        self.references.target(path).or_else(new_module).map(|target| &target.rule)
    }

    fn needs_reading(&self, dir: &RelPath) -> bool {
        self.references.rests_on(dir)
    }

    fn loads_code(&self, sheet: &RelPath) -> bool {
        let has_code =
            |path: &RelPath| style_sheets::has_code(self.tree, self.holding, path, sheet);
        let source = self.moving.and_then(|(from, to)| sheet.rebase(to, from));
        self.style_sheets.is_some_and(|sheets| sheets.is_turning(sheet))
            || has_code(sheet)
            || source.is_some_and(|source| has_code(&source))
    }
}

/// A decision, the chain of approved files that name the path, and whether it is a secret.
pub type Explanation = (Decision, Vec<Step>, bool);

/// Whether a file at `path` would be a secret, or every file in the directory there.
fn names_secret(tree: &Tree, policy: &Policy, path: &RelPath, around: Surroundings) -> bool {
    let around = around.doubting_the_index();
    if tree.is_dir(path) {
        return path.join("any name").is_ok_and(|file| policy.secret(&file, &around).is_some());
    }
    policy.hidden(path, &around).is_some()
        || policy.secret(path, &around).is_some() && !super::nested::is_checked_in(tree, path)
}

/// As [`Core::explain`], for a project in which nothing has ever been held.
pub fn explain_unheld<'a>(
    tree: &'a Tree,
    policy: &'a Policy,
    references: &'a References,
) -> impl Fn(&RelPath) -> io::Result<Explanation> + 'a {
    let tracked = Tracked::default();
    move |path| {
        let shape = tree.stat(path)?.map_or(Shape::FILE, |it| removable(it.shape));
        let around = Surroundings::new(tree, None, &tracked, references);
        let decision = policy.judge(path, shape, &around);
        Ok((decision, references.chain(path, tree), names_secret(tree, policy, path, around)))
    }
}

impl Core {
    pub(super) fn surroundings<'a>(
        &'a self,
        moving: Option<(&'a RelPath, &'a RelPath)>,
    ) -> Surroundings<'a> {
        Surroundings {
            moving,
            style_sheets: Some(&self.style_sheets),
            ..Surroundings::new(
                &self.tree,
                Some(&self.holding),
                &self.tracked,
                &self.naming.references,
            )
        }
    }

    /// The verdict that a write to `path` would get, as it stands in the agent view.
    pub fn explain(&mut self, policy: &Policy, path: &RelPath) -> io::Result<Explanation> {
        self.follow_names();
        let shape = self.resolve(Side::Agent, path)?.map_or(Shape::FILE, |it| it.stat.shape);
        let around = self.surroundings(None);
        let ruling = self.judge_by(policy, Side::Agent, path, removable(shape), &around)?;
        let is_secret = names_secret(&self.tree, policy, path, around);
        Ok((ruling.decision, self.naming.references.chain(path, &self.tree), is_secret))
    }

    /// The ruling on leaving something of `shape` at `path`, or on taking it away.
    pub(super) fn rule(&self, view: ViewId, path: &RelPath, shape: Shape) -> io::Result<Ruling> {
        let mut ruling = self.judge(view, path, shape, &self.surroundings(None))?;
        if ruling.is(Verdict::Pass) && !self.tree.is_dir(&path.parent()) {
            ruling.hold(Builtin::HeldParent);
        }
        Ok(ruling)
    }

    /// As [`Self::rule`], for a path whose directory may be yet to be made.
    pub(super) fn judge(
        &self,
        view: ViewId,
        path: &RelPath,
        shape: Shape,
        around: &Surroundings,
    ) -> io::Result<Ruling> {
        self.judge_by(&self.views[view].policy, self.views[view].side, path, shape, around)
    }

    fn judge_by(
        &self,
        policy: &Policy,
        side: Side,
        path: &RelPath,
        shape: Shape,
        around: &Surroundings,
    ) -> io::Result<Ruling> {
        let decision = policy.judge(path, shape, around);
        let entry = |path| self.holding.entry(side, path).map(|(_, entry)| entry);
        let own = entry(path.as_bytes());
        let above = || path.ancestor_bytes().rev().filter_map(entry);
        let binder =
            own.into_iter().chain(above()).find(|it| it.binding().is_some() || it.terms.opaque);
        let group = binder.and_then(Entry::binding).or(own.and_then(|it| it.terms.group));
        let mut ruling = Ruling { path: path.clone(), decision, group, base: Base::Unread };
        if !ruling.is(Verdict::Pass) {
            return Ok(ruling);
        }
        if let Some(binder) = binder {
            return Ok(Ruling::like(path, binder));
        }
        // Replacing something gated is gated, whatever replaces it.
        if let Some(real) = self.tree.stat(path)?.filter(|real| real.shape != shape) {
            ruling.decision = match policy.judge(path, removable(real.shape), around) {
                gated if gated.verdict != Verdict::Pass => gated,
                _ => match own.filter(|_| real.is_dir() != shape.is_dir()) {
                    Some(own) => return Ok(Ruling::like(path, own)),
                    None => ruling.decision,
                },
            };
        }
        Ok(ruling)
    }

    /// Refuses, on the record, what the view may not do.
    pub(super) fn admit(&mut self, caller: &Caller, op: Op, ruling: &Ruling) -> io::Result<()> {
        let Decision { verdict, rule, .. } = &ruling.decision;
        let errno = match (verdict, rule.id.as_str()) {
            (Verdict::Deny, "read-only") => Errno::ROFS,
            (Verdict::Deny, "allow") => Errno::ACCESS,
            (Verdict::Deny, _) => Errno::PERM,
            _ if ruling.is_git_state() => return self.git_written(caller.view, ruling),
            (Verdict::Private, _)
                if self.views[caller.view].side == Side::Ide && !rule.per_view =>
            {
                Errno::ROFS
            }
            _ => return Ok(()),
        };
        let mut event = self.event(caller, op, ruling);
        event.verdict = Some(Verdict::Deny);
        self.journal.append(&event)?;
        Err(errno.into())
    }

    /// The updates that give a view `object` at a gated path, or a deletion.
    pub(super) fn hold(
        &self,
        caller: &Caller,
        ruling: &Ruling,
        object: Option<ObjectId>,
    ) -> io::Result<Vec<Update>> {
        let (side, path) = (self.views[caller.view].side, &ruling.path);
        let private = ruling.is(Verdict::Private);
        let before = self.holding.entry(side, path.as_bytes()).map(|(_, entry)| entry);
        let base = self.base_of(caller.view, ruling)?;
        let is_dir =
            object.is_some_and(|id| self.holding.object(id).is_ok_and(|it| it.shape.is_dir()));

        let terms = Terms {
            base,
            private,
            // A private tree that the view has made is all its own, whatever the host builds there.
            opaque: before.is_some_and(|it| it.terms.opaque)
                || private
                    && is_dir
                    && !ruling.is_git_state()
                    && self.resolve(side, path)?.is_none(),
            tree: ruling.decision.tree.as_ref().map(RelPath::depth),
            group: ruling.group.filter(|_| !private),
            process: (!private).then(|| caller.process.clone()),
            ancestry: (!private).then(|| caller.process.ancestry.clone()),
            merged: self.merger(caller.view, ruling).is_some(),
            guarded: object.and_then(|_| self.guarded(caller.view, ruling)),
            since: before.map_or_else(Terms::now, |it| it.terms.since),
        };
        let entry = Entry { object, rule: ruling.decision.rule.clone(), terms };
        // A view's entry of its own would hide the shared one.
        let (home, others) = match entry.is_shared() {
            true => (
                Side::Agent,
                self.unhold(Side::Ide, path)
                    .into_iter()
                    .find(|it| matches!(it, Update::Unset(Side::Ide, _))),
            ),
            false => (side, self.supersede(side, path)),
        };
        Ok([Update::Set(home, path.clone(), entry)].into_iter().chain(others).collect())
    }

    /// The updates that leave a view with what the real tree has at `path`.
    pub(super) fn unhold(&self, side: Side, path: &RelPath) -> Vec<Update> {
        let side = self.holding.home(side, path);
        let own = self
            .holding
            .layer(side)
            .get(path.as_bytes())
            .map(|_| Update::Unset(side, path.clone()));
        own.into_iter().chain(self.supersede(side, path)).collect()
    }

    /// The agent could read what the IDE view held here, so its write replaces that, unless the
    /// editor is still writing.
    fn supersede(&self, side: Side, path: &RelPath) -> Option<Update> {
        let (writer, entry) = self.holding.entry(side, path.as_bytes())?;
        let in_use = entry
            .object
            .is_some_and(|id| self.dirty.contains_key(&super::nodes::Backing::Held(id)));
        (writer != side && !in_use).then(|| Update::Unset(writer, path.clone()))
    }
}

/// The shape by which an existing file is judged. Nobody may make a set-id file, but one that the
/// host made can be changed or removed like any executable, and loses those bits if it is copied.
pub fn removable(shape: Shape) -> Shape {
    match shape.kind {
        Kind::File => Shape { mode: shape.mode & !(libc::S_ISUID | libc::S_ISGID), ..shape },
        _ => shape,
    }
}
