//! Files that passed while nothing named them, and that a commit would put under a hook or a task.

use std::collections::BTreeMap;
use std::sync::Arc;

use gix_hash::ObjectId;

use super::Sync;
use crate::git::check::Carried;
use crate::git::fault::Result;
use crate::git::state::PathVersion;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::references::Target;
use crate::version::Shape;

impl Sync<'_, '_> {
    /// The real files of a work tree that nobody has seen, and that would run after a switch to `tip`.
    pub(super) fn exposed(&mut self, work_tree: usize, tip: ObjectId) -> Result<Vec<Arc<Carried>>> {
        let Some(root) = &self.repository.work_trees[work_tree].root else { return Ok(Vec::new()) };
        let (checker, tree) = (self.checker, self.objects.commit(&tip)?.tree);
        let head = self.host.commit(work_tree).map(|id| self.objects.commit(&id)).transpose()?;
        let mut exposed = Vec::new();
        for (path, rule) in self.newly_named(root, tree)? {
            let (version, inside) = (checker.tree.version(&path)?, path.strip_prefix(root));
            let is_in = |tree: &ObjectId| -> Result<bool> {
                let item = checker.finder.leaf(tree, inside.as_ref().expect("it is beneath"))?;
                Ok(checker.is_real(&path, checker.version(item)?)
                    || checker.real_form(&path, item).is_some())
            };
            let is_committed = head.as_ref().map_or(Ok(false), |head| is_in(&head.tree))?;
            let is_in_tip = is_in(&tree)?;
            // An uncommitted edit may be a view's that is still open, or that the host has since
            // formatted. Its hash is then not known as a view's.
            let is_in_doubt = !is_committed && !is_in_tip && checker.naming(&path).is_none();
            let is_replaced = is_committed && !is_in_tip;
            if !is_replaced
                && !checker.approved.contains(&PathVersion::new(&path, version))
                && (is_in_doubt || checker.is_unseen(&path, version)?)
            {
                let (places, commit) = (vec![path.clone()], tip.to_string());
                let (committed, item, repeats) = (version, None, None);
                let one = Carried { path, places, version, committed, item, commit, rule, repeats };
                exposed.push(Arc::new(one));
            }
        }
        Ok(exposed)
    }

    /// The real files beneath `root` that the commit's `tree` names, and that pass until it is checked out.
    fn newly_named(
        &mut self,
        root: &RelPath,
        tree: ObjectId,
    ) -> Result<BTreeMap<RelPath, Arc<RuleInfo>>> {
        let (checker, main) = (self.checker, self.repository.root());
        let names = self.examiner.names();
        names.visit(checker.tree, &checker.finder, tree)?;
        let in_work_tree = |target: &Target| {
            Some(Target { path: target.path.rebase(&main, root)?, ..target.clone() })
        };
        let parts = names.parts();
        let targets = parts.iter().flat_map(|part| part.targets()).filter_map(in_work_tree);
        let targets: Vec<_> = targets.filter(|target| !checker.named.has(target)).collect();
        // Otherwise a view could write one of them between this look and the move of the ref.
        checker.verdicts.hold_until_synced(&targets);
        let mut found = BTreeMap::new();
        for target in targets {
            for path in target.files(checker.tree) {
                let rule = |naming| checker.verdicts.rule(&path, Shape::FILE, &|_| false, naming);
                if checker.named.own_target(&path).is_none()
                    && rule(None).is_none()
                    && rule(Some(&target.rule)).is_some()
                    && !checker.verdicts.is_secret(&path)
                {
                    found.insert(path, target.rule.clone());
                }
            }
        }
        Ok(found)
    }
}
