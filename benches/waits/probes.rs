//! Two mounted views, and the small requests that are timed in them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise, syncfs};

use crate::common::repository::Repository;
use crate::common::timing::is_trial;

/// Between two requests of one probe, so that the probes are no load themselves.
const PAUSE: Duration = Duration::from_millis(5);

/// A line of source, of the same length for every number.
fn line(number: usize) -> String {
    format!("export const value = {number:>12};\n")
}

/// How long the probes run on an idle view, and how long they go on after a job. The daemon leaves
/// some work until a second after the last write, and that work belongs to the job too.
fn quiet_time() -> Duration {
    if is_trial() { Duration::ZERO } else { Duration::from_secs(2) }
}

#[derive(Clone, Copy, Debug)]
enum Request {
    Read,
    Write,
}

/// Makes one kind of request on a file of its own.
struct Probe {
    request: Request,
    file: PathBuf,
}

impl Probe {
    /// The daemon gets every open and every write. It gets the read because the kernel is first
    /// told to drop the file's cached page.
    fn make_request(&self, number: usize) {
        match self.request {
            Request::Read => {
                let (mut file, mut text) = (File::open(&self.file).unwrap(), String::new());
                fadvise(&file, 0, None, Advice::DontNeed).unwrap();
                file.read_to_string(&mut text).unwrap();
                assert_eq!(text, line(0));
            }
            Request::Write => {
                let mut file = File::options().write(true).open(&self.file).unwrap();
                file.write_all(line(number).as_bytes()).unwrap();
            }
        }
    }

    /// Makes requests, at least one, until `stop` is set.
    fn longest_wait(&self, stop: &AtomicBool) -> Duration {
        let mut longest = Duration::ZERO;
        for number in 1.. {
            let start = Instant::now();
            self.make_request(number);
            longest = longest.max(start.elapsed());
            if stop.load(Relaxed) {
                break;
            }
            thread::sleep(PAUSE);
        }
        longest
    }
}

/// Stops the probes even if the job panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

pub struct Waits {
    pub job_took: Duration,
    /// The longest read and the longest write in the agent view, then in the IDE view.
    pub busy: [Duration; 4],
    /// The longest request of any probe while the daemon had no job.
    pub idle: Duration,
}

/// The agent view and the IDE view of a repository, which unmounts them when it is dropped.
pub struct Views {
    agent: PathBuf,
    real: File,
    probes: [Probe; 4],
    idle: Duration,
}

impl Views {
    /// Also measures the idle views. The probes' files are in `probes/`, which no job may touch.
    pub fn mount(repository: &Repository) -> Self {
        fs::create_dir(repository.root.join("probes")).unwrap();
        let kinds = [
            ("agent", Request::Read),
            ("agent", Request::Write),
            ("ide", Request::Read),
            ("ide", Request::Write),
        ];
        let probes = kinds.map(|(view, request)| {
            let path = format!("probes/{view}{request:?}.ts");
            fs::write(repository.root.join(&path), line(0)).unwrap();
            Probe { request, file: repository.scratch().join(view).join(path) }
        });
        repository.holdfs("mount ../agent --view agent");
        repository.holdfs("mount ../ide --view ide");
        let mut views = Self {
            agent: repository.scratch().join("agent"),
            real: File::open(&repository.root).unwrap(),
            probes,
            idle: Duration::ZERO,
        };
        // A first request waits for the daemon to finish starting, and a first write saves the file.
        views.probes.iter().for_each(|probe| probe.make_request(1));
        views.idle = views.probe_during(|| ()).busy.into_iter().max().unwrap();
        views
    }

    pub fn agent(&self) -> &Path {
        &self.agent
    }

    pub fn probe_during(&self, job: impl FnOnce()) -> Waits {
        // Otherwise the job's first flush would pay for writing out its set-up.
        if !is_trial() {
            syncfs(&self.real).unwrap();
        }
        let stop = &AtomicBool::new(false);
        thread::scope(|scope| {
            let stopper = StopOnDrop(stop);
            let threads =
                self.probes.each_ref().map(|probe| scope.spawn(move || probe.longest_wait(stop)));
            let start = Instant::now();
            job();
            let job_took = start.elapsed();
            thread::sleep(quiet_time());
            drop(stopper);
            Waits { job_took, busy: threads.map(|thread| thread.join().unwrap()), idle: self.idle }
        })
    }
}
