//! How long a small read or write in a view waits while holdfs does a large job. See
//! docs/performance.md.
//!
//! `cargo bench --bench waits -- --scale 0.1 undo gc` measures two jobs at a tenth of their size.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;
#[path = "waits/jobs.rs"]
mod jobs;
#[path = "waits/probes.rs"]
mod probes;

use std::time::Duration;

use clap::{Parser, ValueEnum};
use common::timing::is_trial;
use jobs::{Job, Scale};

#[derive(Parser)]
struct Arguments {
    /// The jobs to measure [default: all]
    jobs: Vec<Job>,
    /// Multiplies the size of each job
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let (mut jobs, scale) = if is_trial() {
        (Vec::new(), 0.0005)
    } else {
        let Arguments { jobs, scale, .. } = Arguments::parse();
        (jobs, scale)
    };
    if jobs.is_empty() {
        jobs = Job::value_variants().into();
    }
    println!("The longest wait of a small request, in milliseconds\n");
    println!(
        "| Job | Took | Agent view: read | Write | IDE view: read | Write | Any of them, idle |"
    );
    println!("|---|---|---|---|---|---|---|");
    let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
    for job in jobs {
        let (title, waits) = job.measure(Scale(scale));
        print!("| {title} | {:.0} ms |", milliseconds(waits.job_took));
        for wait in waits.busy.into_iter().chain([waits.idle]) {
            print!(" {:.1} |", milliseconds(wait));
        }
        println!();
    }
}
