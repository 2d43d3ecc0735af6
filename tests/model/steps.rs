//! Random sequences of steps, and the seeded runner that shrinks a failing one.

use holdfs::version::Side;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

use crate::files::{Files, Item, Op};

#[derive(Debug, Clone)]
pub enum Step {
    In(Side, Op),
    /// Opens a file to read and append, and keeps it open.
    Open(Side, String),
    /// Here and below, the number picks one of those that there are.
    WriteOpen(usize, String),
    Close(usize),
    Host(String, Option<Item>),
    Approve(usize),
    /// Approves an id that the queue showed at some earlier time.
    ApproveOld(usize),
    Reject(usize),
    Forget(Side),
    Restart,
}

pub fn pick<T>(among: &[T], number: usize) -> Option<usize> {
    number.checked_rem(among.len())
}

pub fn is_private(path: &str) -> bool {
    path.split('/').any(|name| name == "__pycache__")
}

/// Whether the name alone gates a file.
pub fn is_gated(path: &str) -> bool {
    is_private(path) || path.ends_with("Makefile") || path.split('/').any(|it| it.starts_with('.'))
}

/// What every sequence starts with.
pub fn project() -> Files {
    let dirs = ["src", "lib", ".vscode", "__pycache__"].map(|dir| (dir.into(), Item::Dir));
    let files = ["a.rs", "Makefile", "src/a.rs", "lib/a.rs", ".vscode/a.rs", "__pycache__/a.rs"];
    dirs.into_iter().chain(files.map(|path| (path.into(), Item::text("x")))).collect()
}

/// `file` and `dir` give the names that are mostly used for each.
pub fn step(file: BoxedStrategy<String>, dir: BoxedStrategy<String>) -> BoxedStrategy<Step> {
    let (file, dir) = (|| file.clone(), || dir.clone());
    // Few values, so that edits often come to nothing.
    let text = || select(&["x", "y", "zz"][..]).prop_map(String::from);
    let side = || prop_oneof![3 => Just(Side::Agent), 1 => Just(Side::Ide)];
    let mode = || select(&[0o644, 0o755, 0o600][..]);
    let ends = || prop_oneof![2 => (file(), file()), 1 => (dir(), dir())];
    let op = prop_oneof![
        6 => (file(), text()).prop_map(|(path, data)| Op::Write(path, data)),
        2 => (file(), text()).prop_map(|(path, data)| Op::Append(path, data)),
        1 => (file(), 0..3usize).prop_map(|(path, size)| Op::Truncate(path, size)),
        3 => (file(), mode()).prop_map(|(path, mode)| Op::Chmod(path, mode)),
        3 => file().prop_map(Op::Unlink),
        2 => dir().prop_map(Op::Mkdir),
        2 => dir().prop_map(Op::Rmdir),
        1 => (file(), text()).prop_map(|(path, target)| Op::Symlink(path, target)),
        2 => (file(), file()).prop_map(|(from, to)| Op::Link(from, to)),
        7 => ends().prop_map(|(from, to)| Op::Rename(from, to)),
        2 => ends().prop_map(|(from, to)| Op::Exchange(from, to)),
    ];
    let item = prop_oneof![
        4 => text().prop_map(|text| Some(Item::text(&text))),
        1 => (text(), mode()).prop_map(|(text, mode)| Some(Item::File(text, mode))),
        1 => text().prop_map(|target| Some(Item::Symlink(target))),
        2 => Just(None),
    ];
    let number = || 0..12usize;
    prop_oneof![
        40 => (side(), op).prop_map(|(side, op)| Step::In(side, op)),
        4 => (side(), file()).prop_map(|(side, path)| Step::Open(side, path)),
        4 => (number(), text()).prop_map(|(at, data)| Step::WriteOpen(at, data)),
        2 => number().prop_map(Step::Close),
        4 => (file(), item).prop_map(|(path, item)| Step::Host(path, item)),
        1 => (dir(), proptest::option::of(Just(Item::Dir))).prop_map(|it| Step::Host(it.0, it.1)),
        4 => number().prop_map(Step::Approve),
        1 => number().prop_map(Step::ApproveOld),
        2 => number().prop_map(Step::Reject),
        2 => side().prop_map(Step::Forget),
        1 => Just(Step::Restart),
    ]
    .boxed()
}

pub fn names(names: &'static [&str]) -> BoxedStrategy<String> {
    select(names).prop_map(String::from).boxed()
}

/// Runs `test`, which panics on a fault, on many sequences.
pub fn check<S: std::fmt::Debug>(step: BoxedStrategy<S>, test: fn(&[S])) {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect(name));
    let (cases, seed) = (setting("HOLDFS_MODEL_CASES", 32), setting("HOLDFS_MODEL_SEED", 0));
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(seed.into()),
        max_shrink_iters: 300,
        failure_persistence: None,
        ..Config::default()
    });
    let result = runner.run(&proptest::collection::vec(step, 0..80), |steps| {
        test(&steps);
        Ok(())
    });
    if let Err(TestError::Fail(fault, steps)) = &result {
        let steps: Vec<_> = steps.iter().map(|step| format!("    {step:?}")).collect();
        panic!("HOLDFS_MODEL_SEED={seed}: {fault}\n{}", steps.join("\n"));
    }
    result.unwrap();
}
