//! Wall-clock samples, and the table that compares them.

use std::time::{Duration, Instant};

/// `cargo bench` passes `--bench`. `cargo test` does not, and gets a small trial.
pub fn is_trial() -> bool {
    !std::env::args().any(|argument| argument == "--bench")
}

pub struct Case {
    pub name: &'static str,
    samples: Vec<Duration>,
}

impl Case {
    pub fn new(name: &'static str) -> Self {
        Self { name, samples: Vec::new() }
    }

    pub fn time<T>(&mut self, work: impl FnOnce() -> T) {
        let start = Instant::now();
        work();
        self.add(start.elapsed());
    }

    pub fn add(&mut self, sample: Duration) {
        self.samples.push(sample);
        self.samples.sort();
    }

    /// In milliseconds, by nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.samples.len() * percent).div_ceil(100).max(1);
        self.samples[rank - 1].as_secs_f64() * 1e3
    }
}

/// Prints a Markdown table, with each median as a multiple of the first case's.
pub fn report(cases: &[Case]) {
    println!("| Case | Samples | Fastest | Median | 95th percentile | Ratio |");
    println!("|---|---|---|---|---|---|");
    for case in cases {
        let [best, median, tail] = [0, 50, 95].map(|percent| case.percentile(percent));
        let (name, samples) = (case.name, case.samples.len());
        let ratio = median / cases[0].percentile(50);
        println!(
            "| {name} | {samples} | {best:.1} ms | {median:.1} ms | {tail:.1} ms | {ratio:.1} |"
        );
    }
}
