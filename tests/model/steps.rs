//! Random sequences of steps, and the seeded runner that shrinks a failing one.

use holdfs::version::Side;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

use crate::daemon::Report;
use crate::files::{Files, Item, Op};
use crate::rig::Timing;

#[derive(Debug, Clone)]
pub enum Step {
    In(Side, Op),
    /// Opens a file to read and append, and keeps it open.
    Open(Side, String),
    /// Here and below, the number picks one of those that there are.
    WriteOpen(usize, String),
    Close(usize),
    Host(String, Option<Item>, Report),
    Approve(usize),
    /// Approves an id that the queue showed at some earlier time.
    ApproveOld(usize),
    Reject(usize),
    Forget(Side),
    Restart,
    /// So many milliseconds pass, and the daemon does the work that falls due.
    Wait(u64),
    /// The second step runs when the first lets go of the lock for the time with this number.
    Meanwhile(Box<Step>, usize, Box<Step>),
}

pub fn meanwhile(work: Step, at: usize, between: Step) -> Step {
    Step::Meanwhile(work.into(), at, between.into())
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

pub fn report() -> impl Strategy<Value = Report> {
    select(&[Report::AtOnce, Report::AtOnce, Report::Late, Report::Never][..])
}

/// The number of a release of the lock. A decision has dozens, and background work has few.
pub fn release() -> impl Strategy<Value = usize> {
    prop_oneof![1 => 0..12usize, 3 => 0..60usize]
}

fn number() -> impl Strategy<Value = usize> {
    0..12usize
}

fn side() -> impl Strategy<Value = Side> {
    prop_oneof![3 => Just(Side::Agent), 1 => Just(Side::Ide)]
}

/// What the daemon does, and lets go of the lock for.
pub fn job() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => number().prop_map(Step::Approve),
        2 => number().prop_map(Step::Reject),
        2 => select(&[10, 200, 3000][..]).prop_map(Step::Wait),
    ]
}

/// `file` and `dir` give the names that are mostly used for each.
pub fn step(file: BoxedStrategy<String>, dir: BoxedStrategy<String>) -> BoxedStrategy<Step> {
    let edit = edit(file.clone(), dir);
    let interleaved = |(job, at, edit)| meanwhile(job, at, edit);
    prop_oneof![
        49 => edit.clone(),
        4 => (side(), file).prop_map(|(side, path)| Step::Open(side, path)),
        2 => number().prop_map(Step::Close),
        8 => job(),
        6 => (job(), release(), edit).prop_map(interleaved),
        1 => number().prop_map(Step::ApproveOld),
        2 => side().prop_map(Step::Forget),
        1 => Just(Step::Restart),
    ]
    .boxed()
}

/// A change by a view or by the host.
pub fn edit(file: BoxedStrategy<String>, dir: BoxedStrategy<String>) -> BoxedStrategy<Step> {
    let (file, dir) = (|| file.clone(), || dir.clone());
    // Few values, so that edits often come to nothing.
    let text = || select(&["x", "y", "zz"][..]).prop_map(String::from);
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
    let on_host =
        prop_oneof![4 => (file(), item), 1 => (dir(), proptest::option::of(Just(Item::Dir)))];
    prop_oneof![
        40 => (side(), op).prop_map(|(side, op)| Step::In(side, op)),
        4 => (number(), text()).prop_map(|(at, data)| Step::WriteOpen(at, data)),
        5 => (on_host, report()).prop_map(|((path, item), when)| Step::Host(path, item, when)),
    ]
    .boxed()
}

pub fn names(names: &'static [&str]) -> BoxedStrategy<String> {
    select(names).prop_map(String::from).boxed()
}

/// Plays a sequence with one interleaving, once for each release of the lock that it can run at.
/// Returns whether the work in between ever had to wait.
pub fn at_every_release(play: impl Fn(usize) -> Vec<Timing>) -> bool {
    let timings = (0..).map(|at| *play(at).first().expect("the interleaving was played"));
    let timings: Vec<_> = timings.take_while(|timing| *timing != Timing::After).collect();
    assert!(timings.contains(&Timing::During), "{timings:?}");
    timings.contains(&Timing::Parked)
}

/// A sequence has fewer steps than this.
pub const LONGEST: usize = 80;

/// Runs `test`, which panics on a fault, on many sequences.
pub fn check<S: std::fmt::Debug>(step: BoxedStrategy<S>, test: fn(&[S])) {
    try_sequences(cases(), step, LONGEST, test);
}

/// As [`check`], on a quarter as many sequences. Each has fewer steps than `limit`.
pub fn check_costly<S: std::fmt::Debug>(step: BoxedStrategy<S>, limit: usize, test: fn(&[S])) {
    try_sequences(cases().div_ceil(4), step, limit, test);
}

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn cases() -> u32 {
    setting("HOLDFS_MODEL_CASES", 32)
}

fn try_sequences<S: std::fmt::Debug>(
    cases: u32,
    step: BoxedStrategy<S>,
    limit: usize,
    test: fn(&[S]),
) {
    let seed = setting("HOLDFS_MODEL_SEED", 0);
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(seed.into()),
        max_shrink_iters: 300,
        failure_persistence: None,
        ..Config::default()
    });
    let result = runner.run(&proptest::collection::vec(step, 0..limit), |steps| {
        test(&steps);
        Ok(())
    });
    if let Err(TestError::Fail(fault, steps)) = &result {
        let steps: Vec<_> = steps.iter().map(|step| format!("    {step:?}")).collect();
        panic!("HOLDFS_MODEL_SEED={seed}: {fault}\n{}", steps.join("\n"));
    }
    result.unwrap();
}
