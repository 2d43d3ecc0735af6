//! The policy's verdicts on the paths of a commit.
//!
//! They are given outside the lock, so the project can change between two of them. A view gains
//! nothing by that: it could as well have had two commits checked at two moments.

use std::sync::Arc;

use crate::content::hash_file;
use crate::fs::lock::Shared;
use crate::git::{PathVersion, Verdicts};
use crate::holding::ObjectId;
use crate::path::RelPath;
use crate::policy::{Builtin, Context, Policy, RuleInfo, Verdict};
use crate::references::{References, Target};
use crate::version::{Shape, Version};

pub struct CommitJudge<'a> {
    shared: &'a Shared,
    /// A commit must pass all of them.
    policies: Vec<Arc<Policy>>,
}

/// The project as it is, and as a checkout of the commit would add to it.
struct CheckedOut<'a> {
    shared: &'a Shared,
    committed: &'a dyn Fn(&RelPath) -> bool,
    /// The rule by which an approved file names the path that is judged, or that of a style sheet
    /// which loads code.
    naming: Option<&'a Arc<RuleInfo>>,
}

impl Context for CheckedOut<'_> {
    fn exists(&self, path: &RelPath) -> bool {
        let is_held =
            || self.shared.lock().holding.entries_at(path).any(|(_, entry)| !entry.is_gone());
        (self.committed)(path) || self.exists_real(path) || is_held()
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        self.shared.tree.stat_cached(path).is_some()
    }

    fn tracked(&self, _: &RelPath) -> bool {
        true
    }

    fn named(&self, _: &RelPath) -> Option<&Arc<RuleInfo>> {
        self.naming.filter(|rule| **rule != RuleInfo::builtin(Builtin::StyleSheet))
    }

    fn loads_code(&self, _: &RelPath) -> bool {
        self.naming == Some(&RuleInfo::builtin(Builtin::StyleSheet))
    }
}

impl<'a> CommitJudge<'a> {
    /// By the policy of each view that has used git, and by `also`.
    pub fn new(shared: &'a Shared, also: Option<Arc<Policy>>) -> Self {
        let parts = &mut *shared.lock();
        let writers = parts.forks.policies(&parts.views).iter().map(|(_, policy)| policy.clone());
        let outside_draft = |policy: Arc<Policy>| Arc::new(policy.outside_draft());
        Self { shared, policies: writers.chain(also).map(outside_draft).collect() }
    }

    pub fn has_policy(&self) -> bool {
        !self.policies.is_empty()
    }

    /// A repository at `root` takes that directory away from the hooks of the one around it. So it
    /// must be an ordinary directory, of which that one tracks nothing.
    pub fn is_free_root(&self, root: &RelPath) -> bool {
        let parts = self.shared.lock();
        let around = parts.judge.surroundings(&parts.holding);
        let passes = |policy: &Arc<Policy>| {
            policy.judge_committed(root, Shape::DIR, &around).verdict() == Verdict::Pass
        };
        root.is_root()
            || parts.judge.tracks_beneath(root) == Some(false) && self.policies.iter().all(passes)
    }

    /// `None` if the object cannot be read.
    fn version_of(&self, id: ObjectId) -> Option<Version> {
        let (shape, known) = self
            .shared
            .lock()
            .holding
            .object(id)
            .map(|held| (held.shape, held.known_version()))
            .ok()?;
        known.or_else(|| {
            let (hash, size) = hash_file(&self.shared.objects.open(id).ok()?).ok()?;
            Some(Version::new(shape, size, hash))
        })
    }
}

impl Verdicts for CommitJudge<'_> {
    fn rule(
        &self,
        path: &RelPath,
        shape: Shape,
        committed: &dyn Fn(&RelPath) -> bool,
        naming: Option<&Arc<RuleInfo>>,
    ) -> Option<Arc<RuleInfo>> {
        let context = CheckedOut { shared: self.shared, committed, naming };
        let mut decisions =
            self.policies.iter().map(|policy| policy.judge_committed(path, shape, &context));
        decisions
            .find(|decision| decision.verdict() != Verdict::Pass)
            .map(|gated| gated.rule().clone())
    }

    fn can_be_inert(&self, rule: &RuleInfo) -> bool {
        self.policies.iter().all(|policy| policy.inspect(rule).is_some())
    }

    fn is_inert(&self, rule: &RuleInfo, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> bool {
        let clears = |policy: &Arc<Policy>| {
            policy.inspect(rule).is_some_and(|inspector| inspector.is_inert(path, old, new))
        };
        self.policies.iter().all(clears)
    }

    fn holds(
        &self,
        path: &RelPath,
        version: &dyn Fn() -> Option<Version>,
    ) -> Option<Arc<RuleInfo>> {
        let parts = self.shared.lock();
        let waiting = parts
            .holding
            .entries_at(path)
            .filter(|(_, entry)| entry.waits() && !entry.rule.is_for_draft());
        let waiting: Vec<_> =
            waiting.map(|(_, entry)| (entry.object, entry.rule.clone())).collect();
        drop(parts);
        let is_that = |object: Option<ObjectId>| match object.map(|id| self.version_of(id)) {
            // What cannot be read may be that version.
            Some(None) => true,
            held => PathVersion::is_same(held.flatten(), version()),
        };
        waiting.into_iter().find(|(object, _)| is_that(*object)).map(|(_, rule)| rule)
    }

    fn is_secret(&self, path: &RelPath) -> bool {
        let parts = self.shared.lock();
        let now = parts.judge.surroundings(&parts.holding).doubting_the_index();
        self.policies.iter().any(|policy| policy.secret(path, &now).is_some())
    }

    fn hides_any(&self) -> bool {
        self.policies.iter().any(|policy| policy.hides_any())
    }

    fn lands_unasked(&self) -> bool {
        self.policies.iter().all(|policy| !policy.holds_all())
    }

    fn hold_until_synced(&self, targets: &[Target]) {
        if !targets.is_empty() {
            let named = Arc::new(References::naming(targets.iter().cloned()));
            self.shared.lock().judge.names.keep([named]);
        }
    }
}
