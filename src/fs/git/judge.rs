//! The gate, for the paths of a commit.

use std::sync::Arc;

use super::overlay::Overlay;
use crate::fs::gate::Surroundings;
use crate::fs::tracked::Tracked;
use crate::git::{Approval, Gate};
use crate::path::RelPath;
use crate::policy::{Builtin, Context, Policy, RuleInfo, Verdict};
use crate::references::References;
use crate::version::{Shape, Side, Version};

pub struct Judge<'a> {
    pub overlay: Overlay<'a>,
    pub tracked: &'a Tracked,
    pub references: &'a References,
    pub policies: Vec<&'a Policy>,
}

/// The project as it is, and as a checkout of the commit would add to it.
struct CheckedOut<'a> {
    now: Surroundings<'a>,
    committed: &'a dyn Fn(&RelPath) -> bool,
    /// The rule by which an approved file names the path that is judged, or that of a style sheet
    /// which loads code.
    naming: Option<&'a Arc<RuleInfo>>,
}

impl Context for CheckedOut<'_> {
    fn exists(&self, path: &RelPath) -> bool {
        (self.committed)(path) || self.now.exists(path)
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        self.now.exists_real(path)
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

impl Judge<'_> {
    fn now(&self) -> Surroundings<'_> {
        Surroundings::new(
            self.overlay.tree,
            Some(self.overlay.holding),
            self.tracked,
            self.references,
        )
    }
}

impl Gate for Judge<'_> {
    fn rule(
        &self,
        path: &RelPath,
        shape: Shape,
        committed: &dyn Fn(&RelPath) -> bool,
        naming: Option<&Arc<RuleInfo>>,
    ) -> Option<Arc<RuleInfo>> {
        let context = CheckedOut { now: self.now(), committed, naming };
        let mut decisions =
            self.policies.iter().map(|it| it.judge_committed(path, shape, &context));
        decisions.find(|it| it.verdict != Verdict::Pass).map(|it| it.rule)
    }

    fn can_be_inert(&self, rule: &RuleInfo) -> bool {
        self.policies.iter().all(|policy| policy.inspect(rule).is_some())
    }

    fn is_inert(&self, rule: &RuleInfo, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> bool {
        self.policies
            .iter()
            .all(|it| it.inspect(rule).is_some_and(|it| it.is_inert(path, old, new)))
    }

    fn holds(
        &self,
        path: &RelPath,
        version: &dyn Fn() -> Option<Version>,
    ) -> Option<Arc<RuleInfo>> {
        let holding = self.overlay.holding;
        let entries = [Side::Agent, Side::Ide].map(|side| holding.layer(side).get(path.as_bytes()));
        let mut held =
            entries.into_iter().flatten().filter(|it| !it.terms.private && !it.is_mask());
        let found = held.find(|it| {
            let own = it.object.map(|id| holding.version_now(id)).transpose();
            own.map_or(true, |own| Approval::is_same(own, version()))
        });
        found.map(|it| it.rule.clone())
    }

    fn is_secret(&self, path: &RelPath) -> bool {
        let now = self.now().doubting_the_index();
        self.policies.iter().any(|it| it.secret(path, &now).is_some())
    }

    fn hides_any(&self) -> bool {
        self.policies.iter().any(|policy| policy.hides_any())
    }

    fn lands_unasked(&self) -> bool {
        self.policies.iter().all(|it| !it.holds_all())
    }
}
