//! Puts each process that uses a view on the record once, and in a jail its ancestors before it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded};
use parking_lot::Mutex;
use rustix::process::{Pid, test_kill_process};

use crate::journal::process::{Stat, arguments_of};
use crate::journal::{Event, Op, Process, SharedJournal};

/// Looking at a process can wait for a request that waits for us, so another thread looks, and is
/// given this long.
const PATIENCE: Duration = Duration::from_millis(500);
const DEEPEST: usize = 64;
/// With this many more processes known, those that have gone are forgotten.
const SWEEP: usize = 1024;

pub struct Processes {
    journal: SharedJournal,
    run: u64,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    processes: HashMap<u32, ((u64, u64), Arc<Process>)>,
    /// Each jail's number, by the id of its first process.
    jails: HashMap<u32, u64>,
    swept: usize,
}

/// One step from a caller towards its first ancestor.
enum Step {
    New { process: Process, birth: (u64, u64), command: Option<Vec<String>> },
    Known(Arc<Process>),
    Jail(u64),
}

impl Processes {
    pub fn new(journal: SharedJournal, run: u64) -> Self {
        Self { journal, run, known: Arc::default() }
    }

    /// From now on the descendants of `init` count as this jail's.
    pub fn add_jail(&self, number: u64, init: u32) {
        self.known.lock().jails.insert(init, number);
    }

    pub fn remove_jail(&self, number: u64) {
        self.known.lock().jails.retain(|_, jail| *jail != number);
    }

    /// The number of the view's jail, if it has exactly one.
    pub(super) fn only_jail(&self) -> Option<u64> {
        let jails = &self.known.lock().jails;
        if jails.len() == 1 { jails.values().next().copied() } else { None }
    }

    pub(super) fn identify(&self, thread: u32, uid: u32) -> Arc<Process> {
        let caller = Process::of(thread, uid);
        let mut steps = self.steps(caller.clone());
        let (mut above, jail) = match steps.pop_if(|step| !matches!(step, Step::New { .. })) {
            Some(Step::Known(process)) => (Some(process.clone()), process.jail),
            Some(Step::Jail(number)) => (None, Some(number)),
            _ => (None, None),
        };
        while let Some(Step::New { process, birth, command }) = steps.pop() {
            let ancestry = above.as_ref().map(|parent| parent.lineage()).unwrap_or_default();
            let process = Process { jail, ancestry, ..process };
            // What runs above a caller on the host is no business of the project's.
            let process = if steps.is_empty() || jail.is_some() {
                self.introduce(process, command, above)
            } else {
                Arc::new(process)
            };
            self.known.lock().add(birth, process.clone());
            above = Some(process);
        }
        above.unwrap_or_else(|| self.introduce(caller, None, None))
    }

    fn introduce(
        &self,
        process: Process,
        command: Option<Vec<String>>,
        parent: Option<Arc<Process>>,
    ) -> Arc<Process> {
        let (run, jail) = (Some(self.run), process.jail);
        let event = Event { op: Op::Process, run, jail, command, parent, ..Event::default() };
        self.journal.lock().introduce(process, event)
    }

    fn steps(&self, caller: Process) -> Vec<Step> {
        let ((send, steps), known) = (bounded(DEEPEST), self.known.clone());
        // With no thread there are no steps.
        let _ = thread::Builder::new().spawn(move || climb(caller, &known, &send));
        let deadline = Instant::now() + PATIENCE;
        std::iter::from_fn(|| steps.recv_deadline(deadline).ok()).collect()
    }
}

fn climb(mut process: Process, known: &Mutex<Known>, steps: &Sender<Step>) -> Option<()> {
    for depth in 0..DEEPEST {
        let Stat { parent, birth, .. } = Stat::of(process.pid)?;
        let same = known.lock().get(process.pid, birth, &process.exe);
        if let Some(same) =
            same.filter(|same| depth > 0 || same.id.is_some() && same.uid == process.uid)
        {
            return steps.send(Step::Known(same)).ok();
        }
        let command = arguments_of(process.pid);
        steps.send(Step::New { process, birth, command }).ok()?;
        if let Some(&number) = known.lock().jails.get(&parent) {
            return steps.send(Step::Jail(number)).ok();
        }
        process = Process::of_any_user(parent).filter(|parent| parent.pid > 1)?;
    }
    None
}

impl Known {
    fn get(&self, pid: u32, birth: (u64, u64), exe: &Path) -> Option<Arc<Process>> {
        let (born, process) = self.processes.get(&pid)?;
        (*born == birth && process.exe == *exe).then(|| process.clone())
    }

    fn add(&mut self, birth: (u64, u64), process: Arc<Process>) {
        if self.processes.len() >= self.swept + SWEEP {
            let lives = |pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH);
            self.processes.retain(|&pid, _| Pid::from_raw(pid as i32).is_some_and(lives));
            self.swept = self.processes.len();
        }
        self.processes.insert(process.pid, (birth, process));
    }
}
