//! Rulings on writes, and which files are secrets.

use std::io;
use std::sync::Arc;

use super::ignores::Ignores;
use super::names::Names;
use super::nested;
use super::ruling::Ruling;
use super::style_sheets::StyleSheets;
use super::surroundings::Surroundings;
use super::tracked::Tracked;
use crate::epoch::Epoch;
use crate::fs::parts::clock::Clock;
use crate::git::at;
use crate::holding::{Found, Holding, Overlay, Place};
use crate::path::RelPath;
use crate::policy::dependency_dirs::is_installed;
use crate::policy::{Builtin, Decision, Policy, RuleInfo, Verdict};
use crate::references::{References, Step};
use crate::tree::Tree;
use crate::version::{Kind, Shape, Side};

/// A decision, the chain of approved files that name the path, and whether it is a secret.
pub type Explanation = (Decision, Vec<Step>, bool);

pub struct Judge {
    tree: Tree,
    tracked: Tracked,
    ignores: Ignores,
    pub names: Names,
    pub style_sheets: StyleSheets,
}

impl Judge {
    pub fn new(tree: &Tree, epoch: &Epoch, clock: Arc<dyn Clock>) -> Self {
        Self {
            tree: tree.clone(),
            tracked: Tracked::default(),
            ignores: Ignores::default(),
            names: Names::new(tree.clone(), epoch.clone(), clock),
            style_sheets: StyleSheets::new(epoch.clone()),
        }
    }

    pub fn surroundings<'a>(&'a self, holding: &'a Holding) -> Surroundings<'a> {
        Surroundings {
            tree: &self.tree,
            holding: Some(holding),
            tracked: &self.tracked,
            ignores: &self.ignores,
            writer: None,
            named: self.names.references(),
            also_named: self.names.kept(),
            style_sheets: Some(&self.style_sheets),
            moving: None,
            tracked_if_unsure: true,
        }
    }

    /// The ruling on leaving something of `shape` at `path`, or on taking it away.
    pub fn rule(
        &self,
        policy: &Policy,
        overlay: Overlay,
        path: &RelPath,
        shape: Shape,
    ) -> io::Result<Ruling> {
        let mut ruling =
            Ruling::of(policy, overlay, path, shape, &self.surroundings(overlay.holding))?;
        if ruling.passes() && !self.tree.is_dir(&path.parent()) {
            ruling.hold(Builtin::HeldParent);
        }
        Ok(ruling)
    }

    /// The rule that makes `found` a secret. What an agent wrote itself is no secret from it.
    pub fn secret(
        &self,
        policy: &Policy,
        holding: &Holding,
        path: &RelPath,
        found: Found,
    ) -> Option<Arc<RuleInfo>> {
        let is_agents = matches!(found.place, Place::Held(_, writer) if writer.is_confined());
        if found.stat.shape.kind != Kind::File || is_agents {
            return None;
        }
        let around = self.surroundings(holding).doubting_the_index();
        let rule = policy.secret(path, &around)?;
        let is_public = found.is_real()
            && policy.hidden(path, &around).is_none()
            && nested::is_checked_in(&self.tree, path);
        (!is_public).then_some(rule)
    }

    /// Whether `path` is in a package that an installer has put there, and that git does not track.
    pub fn is_dependency(&self, path: &RelPath) -> bool {
        is_installed(path) && self.tracked.has(&self.tree, path) == Some(false)
    }

    /// Whether git's index lists anything beneath `dir`. `None` if it cannot be read.
    pub fn tracks_beneath(&self, dir: &RelPath) -> Option<bool> {
        self.tracked.has_beneath(&self.tree, dir)
    }

    /// The verdict that an agent's write to `path` would get.
    pub fn explain(
        &self,
        policy: &Policy,
        holding: &Holding,
        path: &RelPath,
    ) -> io::Result<Explanation> {
        let overlay = Overlay { tree: &self.tree, holding, side: Side::SHARED };
        let shape = overlay.resolve(path)?.map_or(Shape::FILE, |found| found.stat.shape);
        let around = self.surroundings(holding);
        let ruling = Ruling::of(policy, overlay, path, shape.without_setid(), &around)?;
        Ok(explanation(ruling.decision().clone(), policy, path, around))
    }
}

fn explanation(
    decision: Decision,
    policy: &Policy,
    path: &RelPath,
    around: Surroundings,
) -> Explanation {
    let (tree, around) = (around.tree, around.doubting_the_index());
    let is_secret = if tree.is_dir(path) {
        path.join("any name").is_ok_and(|file| policy.secret(&file, &around).is_some())
    } else {
        policy.hidden(path, &around).is_some()
            || policy.secret(path, &around).is_some() && !nested::is_checked_in(tree, path)
    };
    (decision, around.named.chain(path, tree), is_secret)
}

/// Explains verdicts in a project in which nothing has ever been held.
pub fn explain_unheld<'a>(
    tree: &'a Tree,
    policy: &'a Policy,
    named: &'a References,
) -> impl Fn(&RelPath) -> io::Result<Explanation> + 'a {
    let (tracked, ignores) = (Tracked::default(), Ignores::default());
    move |path| {
        let shape = tree.stat(path)?.map_or(Shape::FILE, |stat| stat.shape.without_setid());
        let around = Surroundings::unheld(tree, (&tracked, &ignores), named);
        Ok(explanation(policy.judge(path, shape, &around), policy, path, around))
    }
}

/// Tells the paths of which a draft gets no copy: untracked secrets, and the untracked trees that git
/// ignores, that are private, or that are virtual environments.
pub fn lent_to_drafts<'a>(
    tree: &'a Tree,
    policy: &'a Policy,
) -> impl Fn(&RelPath, Kind) -> bool + 'a {
    let (tracked, ignores, named) = (Tracked::default(), Ignores::default(), References::default());
    move |path, kind| {
        if tracked.has(tree, path) != Some(false) {
            return false;
        }
        let around = Surroundings::unheld(tree, (&tracked, &ignores), &named);
        if kind != Kind::Dir {
            return policy.secret(path, &around).is_some();
        }
        let marker = at(path, "pyvenv.cfg");
        tree.exists(&marker)
            || ignores.cover(tree, &marker)
            || policy.judge(path, Shape::DIR, &around).verdict() == Verdict::Private
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::clock::StillClock;
    use crate::gate::Bench;
    use crate::policy::{Options, Verdict};

    fn rule(bench: &Bench, name: &str) -> Ruling {
        let judge = Judge::new(&bench.tree, &Epoch::default(), StillClock::new());
        let policy = Policy::new(&Options::default(), &[], None).unwrap();
        let overlay = Overlay { tree: &bench.tree, holding: &bench.holding, side: Side::SHARED };
        judge.rule(&policy, overlay, &RelPath::new(name).unwrap(), Shape::FILE).unwrap()
    }

    #[test]
    fn a_plain_file_is_held_in_place_of_a_program_or_in_a_directory_that_is_not_real() {
        let bench = Bench::new();
        assert!(rule(&bench, "dir/a.md").is(Verdict::Hold));
        bench.write("dir/a.md", "");
        assert!(rule(&bench, "dir/a.md").pass().is_some());
        bench.chmod("dir/a.md", 0o755);
        let ruling = rule(&bench, "dir/a.md");
        assert!(ruling.is(Verdict::Hold) && ruling.pass().is_none());
    }

    #[test]
    fn a_ruling_follows_only_a_stricter_one_and_then_gives_no_pass() {
        let bench = Bench::new();
        let (mut plain, mut gated) = (rule(&bench, "a.md"), rule(&bench, ".envrc"));
        assert!(!gated.follow(plain.decision()) && gated.pass().is_none());
        assert!(plain.follow(gated.decision()) && plain.pass().is_none());
    }
}
