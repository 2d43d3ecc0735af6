//! The policy as its callers see it, in a project that is only a list of paths.

mod absolute_globs;
mod defaults;
mod examples;
mod ids;
mod inspectors;
mod options;
mod proofs;
mod rule_files;
mod standing;

use std::cell::Cell;

use super::*;

#[derive(Default)]
struct World {
    real: &'static [&'static str],
    held: &'static [&'static str],
    calls: Cell<usize>,
}

impl World {
    fn has(&self, paths: &[&str], wanted: &RelPath) -> bool {
        paths.iter().any(|it| RelPath::new(it).unwrap().starts_with(wanted))
    }
}

impl Context for World {
    fn exists(&self, path: &RelPath) -> bool {
        self.exists_real(path) || self.has(self.held, path)
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        self.calls.set(self.calls.get() + 1);
        self.has(self.real, path)
    }

    fn tracked(&self, _: &RelPath) -> bool {
        false
    }
}

/// A git repository with a Node package at its top.
fn project() -> World {
    World { real: &[".git/HEAD", "package.json"], ..World::default() }
}

fn with_options(options: Options) -> Policy {
    Policy::new(&options, &[], None).unwrap()
}

fn standard() -> Policy {
    with_options(Options::default())
}

/// A final `/` makes the path a directory.
fn judge(policy: &Policy, world: &World, path: &str) -> Decision {
    let shape = if path.ends_with('/') { Shape::DIR } else { Shape::FILE };
    policy.judge(&RelPath::new(path.trim_end_matches('/')).unwrap(), shape, world)
}

/// Each answer is the verdict, followed by the tree if there is one.
#[track_caller]
fn expect(policy: &Policy, world: &World, cases: &[(&str, &str)]) {
    for (path, expected) in cases {
        let decision = judge(policy, world, path);
        let (verdict, rule, tree) = (decision.verdict(), decision.rule(), decision.tree());
        let answer = tree.map_or(verdict.to_string(), |tree| format!("{verdict} {tree}"));
        assert_eq!(answer, *expected, "{path:?}, by the rule {}", rule.id);
    }
}
