//! A decision on one path, with what the holding area needs to know to hold it.

use std::io;
use std::sync::Arc;

use super::surroundings::Surroundings;
use crate::holding::{Entry, Group, Overlay};
use crate::path::RelPath;
use crate::policy::{Builtin, Decision, Pass, Policy, RuleInfo, Verdict};
use crate::version::{Shape, Version};

/// Its methods can only make it stricter.
#[derive(Debug, Clone)]
pub struct Ruling {
    path: RelPath,
    decision: Decision,
    group: Option<Group>,
    base: Base,
}

/// What an operation knows of the real version that an approval would replace.
#[derive(Debug, Clone, Copy)]
pub enum Base {
    Unread,
    Seen(Option<Version>),
}

fn decision_for(path: &RelPath, entry: &Entry) -> Decision {
    let (rule, tree) = (entry.rule.clone(), entry.details.tree.map(|depth| path.prefix(depth)));
    if entry.details.private { Decision::private(rule, tree) } else { Decision::hold(rule, tree) }
}

impl Ruling {
    /// The ruling on leaving something of `shape` at `path`, whose directory may be yet to be made.
    pub fn of(
        policy: &Policy,
        overlay: Overlay,
        path: &RelPath,
        shape: Shape,
        around: &Surroundings,
    ) -> io::Result<Self> {
        let around = &Surroundings { writer: Some(overlay.side), ..*around };
        let entry = |path| overlay.holding.entry(overlay.side, path).map(|(_, entry)| entry);
        let own = entry(path.as_bytes());
        let above = path.ancestor_bytes().rev().filter_map(entry);
        // A moved directory, or a private tree, takes along whatever is written in it.
        let takes_along = |entry: &&Entry| entry.binding().is_some() || entry.details.opaque;
        let binder = own.into_iter().chain(above).find(takes_along);
        let group = binder.and_then(Entry::binding).or(own.and_then(|own| own.details.group));
        let decision = policy.judge(path, shape, around);
        let mut ruling = Self { path: path.clone(), decision, group, base: Base::Unread };
        if !ruling.passes() {
            return Ok(ruling);
        }
        if let Some(binder) = binder {
            return Ok(Self::like(path, binder));
        }
        // Replacing something gated is gated, whatever replaces it.
        if let Some(real) = overlay.tree.stat(path)?.filter(|real| real.shape != shape) {
            let on_real = policy.judge(path, real.shape.without_setid(), around);
            if on_real.verdict() != Verdict::Pass {
                ruling.decision = on_real;
            } else if let Some(own) = own
                && real.is_dir() != shape.is_dir()
            {
                return Ok(Self::like(path, own));
            }
        }
        Ok(ruling)
    }

    /// The ruling that `path` gets for lying at or beneath an entry.
    pub fn like(path: &RelPath, entry: &Entry) -> Self {
        let decision = decision_for(path, entry);
        Self { path: path.clone(), decision, group: entry.binding(), base: Base::Unread }
    }

    pub fn path(&self) -> &RelPath {
        &self.path
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    pub fn rule(&self) -> &Arc<RuleInfo> {
        self.decision.rule()
    }

    pub fn is(&self, verdict: Verdict) -> bool {
        self.decision.verdict() == verdict
    }

    pub fn passes(&self) -> bool {
        self.is(Verdict::Pass)
    }

    pub fn pass(&self) -> Option<Pass> {
        self.decision.pass()
    }

    pub fn is_git_state(&self) -> bool {
        self.is(Verdict::Private) && self.rule().is_git_state()
    }

    pub fn hold(&mut self, why: Builtin) {
        self.decision = Decision::hold(RuleInfo::builtin(why), None);
    }

    pub fn deny(&mut self, why: Builtin) {
        self.decision = Decision::deny(RuleInfo::builtin(why));
    }

    /// If this passes and `other` does not, gives it the decision of `other`. Returns whether it did.
    pub fn follow(&mut self, other: &Decision) -> bool {
        let follows = self.passes() && other.verdict() != Verdict::Pass;
        if follows {
            self.decision = other.clone();
        }
        follows
    }

    /// The directory with which it is decided as a whole.
    pub fn set_tree(&mut self, tree: Option<RelPath>) {
        self.decision.set_tree(tree);
    }

    /// The move that it is part of.
    pub fn group(&self) -> Option<Group> {
        self.group
    }

    pub fn set_group(&mut self, group: Group) {
        self.group = Some(group);
    }

    pub fn base(&self) -> Base {
        self.base
    }

    pub fn set_base(&mut self, version: Option<Version>) {
        self.base = Base::Seen(version);
    }
}
