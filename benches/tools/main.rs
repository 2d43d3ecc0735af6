//! Real tools in the plain directory, the agent view, a draft and two other FUSE file systems.
//! See docs/performance.md.
//!
//! Arguments: `busy` keeps every core occupied, a number sets the rounds, `alone` leaves out the
//! peers, and any other word picks the rows whose names contain it.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

#[path = "../common/mod.rs"]
mod common;
mod corpus;
mod place;

use std::{hint, thread};

use common::timing::Case;
use place::{Kind, Place};

struct Work {
    name: &'static str,
    /// Not timed.
    before: &'static str,
    timed: &'static str,
    after: &'static str,
}

const fn work(name: &'static str, [before, timed, after]: [&'static str; 3]) -> Work {
    Work { name, before, timed, after }
}

impl Work {
    /// A jail cannot write to npm's cache, which is outside it.
    fn runs_in(&self, kind: Kind) -> bool {
        kind != Kind::Draft
            || ![self.before, self.timed].iter().any(|script| script.contains("npm ci"))
    }
}

const STATUS: &str = "test -z \"$(git status --porcelain)\"";
/// Without a path, rg would search its standard input.
const SEARCH: &str = "rg -c 'value10 = 10;' .";
const SWITCH: &str = "git checkout -q other; git checkout -q -";
const INSTALL: &str = "npm ci --offline --ignore-scripts --no-audit --cache \"$INPUTS/npm\"";
const LOAD: &str = "node -e \"for (const name of ['webpack', 'eslint', 'jest', '@babel/core', \
    '@babel/preset-env']) require(name); require('webpack').webpack({}).close(() => {})\"";
const REMOVE: &str = "rm -rf node_modules";
/// Root's tar would also set each owner and mode.
const UNPACK: &str = "tar --no-same-owner --no-same-permissions -xf \"$INPUTS/modules.tar\"";
const WRITE: &str = "dd if=\"$INPUTS/large\" of=large.csv bs=1M status=none";
const INSTALL_IF_MISSING: &str = "test -d node_modules || \
    npm ci --offline --ignore-scripts --no-audit --cache \"$INPUTS/npm\"";

/// In this order, on a fresh mount.
const WORK: [Work; 12] = [
    work("`git status`, first", ["", STATUS, ""]),
    work("`git status`, warm", [STATUS, STATUS, ""]),
    work("`rg`, first", ["", SEARCH, ""]),
    work("`rg`, warm", [SEARCH, SEARCH, ""]),
    work("Switching 2,000 files and back", [STATUS, SWITCH, ""]),
    work("Unpacking 2,100 small files", ["", UNPACK, REMOVE]),
    work("`npm ci`", ["", INSTALL, ""]),
    work("Node loading those packages, first", [INSTALL_IF_MISSING, LOAD, ""]),
    work("Node loading them again", [INSTALL_IF_MISSING, LOAD, ""]),
    work("`rm -rf node_modules`", [INSTALL_IF_MISSING, REMOVE, ""]),
    work("C build, `make -j2`", ["", "make -sj2 -C native", "make -sC native clean"]),
    work("Writing 512 MiB", ["", WRITE, "rm large.csv"]),
];

fn main() {
    let mut words: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let mut take = |is: &dyn Fn(&str) -> bool| words.extract_if(.., |it| is(it)).last();
    let rounds = take(&|it| it.parse::<usize>().is_ok()).map_or(7, |it| it.parse().unwrap());
    let (is_busy, is_alone) =
        (take(&|it| it == "busy").is_some(), take(&|it| it == "alone").is_some());
    let is_chosen =
        |it: &&Work| words.is_empty() || words.iter().any(|word| it.name.contains(word));
    let works: Vec<_> = WORK.iter().filter(is_chosen).collect();

    let repository = corpus::generate();
    let kinds = &Kind::ALL[..if is_alone { 3 } else { Kind::ALL.len() }];
    let mut places: Vec<_> = kinds.iter().map(|kind| Place::new(&repository, *kind)).collect();
    if is_busy {
        occupy_every_core();
    }
    let row = |_| kinds.iter().map(|it| Case::new(it.name())).collect::<Vec<_>>();
    let mut table: Vec<_> = works.iter().map(row).collect();
    for round in 0..rounds {
        eprintln!("round {} of {rounds}", round + 1);
        places.iter_mut().for_each(Place::mount);
        for (work, cases) in works.iter().zip(&mut table) {
            // The places take turns at going first, so that a busy spell slows them all.
            for at in (0..kinds.len()).map(|at| (at + round) % kinds.len()) {
                if !work.runs_in(kinds[at]) {
                    continue;
                }
                let place = &mut places[at];
                place.prepare(work.before);
                cases[at].time(|| place.sh(work.timed));
                place.settle();
                place.prepare(work.after);
            }
        }
        places.iter_mut().for_each(Place::unmount);
    }
    report(&works, &table);
}

fn occupy_every_core() {
    for _ in 0..thread::available_parallelism().unwrap().get() {
        thread::spawn(|| {
            loop {
                hint::black_box(());
            }
        });
    }
}

fn report(works: &[&Work], table: &[Vec<Case>]) {
    let Some(first) = table.first() else { return eprintln!("no row has such a name") };
    let names: Vec<_> = first.iter().map(|it| it.name).collect();
    println!("| Work | {} |\n|---|{}", names.join(" | "), "---|".repeat(names.len()));
    for (work, cases) in works.iter().zip(table) {
        let plain = cases[0].percentile(50);
        let ratios = cases.iter().zip(Kind::ALL).skip(1).map(|(case, kind)| {
            if work.runs_in(kind) {
                format!(" {:.2} |", case.percentile(50) / plain)
            } else {
                " |".into()
            }
        });
        println!("| {} | {plain:.0} ms |{}", work.name, ratios.collect::<String>());
    }
}
