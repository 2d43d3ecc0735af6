//! Finds the process behind a request. For a thread that has asked before, that takes two short reads.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use fuser::Request;
use parking_lot::Mutex;

use super::processes::Processes;
use crate::fs::{Caller, ViewId};
use crate::journal::Process;
use crate::tree::Owner;

const MOMENT: Duration = Duration::from_millis(1);
/// Each has two descriptors, out of the core's reserve.
const MOST_THREADS: usize = 32;

/// One view's.
pub struct Callers {
    pub processes: Processes,
    threads: Mutex<HashMap<u32, (Witness, Arc<Process>)>>,
}

impl Callers {
    pub fn new(processes: Processes) -> Arc<Self> {
        Arc::new(Self { processes, threads: Mutex::default() })
    }

    /// Whether the thread was known a moment ago, which is enough for a request with no record.
    pub fn knows(&self, thread: u32) -> bool {
        self.threads
            .lock()
            .get(&thread)
            .is_some_and(|(witness, _)| witness.checked.elapsed() < MOMENT)
    }

    /// Who made the request. It looks at `/proc`, so the caller must not have the core's lock.
    pub fn of(&self, view: ViewId, request: &Request) -> Caller {
        let ids = request.uid().zip(request.gid());
        let owner = ids.map_or_else(Owner::of_this_process, |(uid, gid)| Owner { uid, gid });
        Caller { view, owner, process: self.process(request.pid(), owner.uid) }
    }

    /// For a store to a mapping, whose request names only whoever flushes the pages, if anybody.
    pub fn unknown(&self, view: ViewId) -> Caller {
        let (owner, jail) = (Owner::of_this_process(), self.processes.only_jail());
        Caller {
            view,
            owner,
            process: Process { uid: owner.uid, jail, ..Process::default() }.into(),
        }
    }

    /// The thread is waiting for its answer. The caller must not have the core's lock.
    pub fn process(&self, thread: u32, uid: u32) -> Arc<Process> {
        if let Some((witness, known)) = self.threads.lock().get_mut(&thread)
            && known.uid == uid
            && witness.holds()
        {
            witness.checked = Instant::now();
            return known.clone();
        }
        let Some(witness) = Witness::of(thread) else { return Process::of(thread, uid).into() };
        let found = self.processes.identify(thread, uid);
        let mut threads = self.threads.lock();
        threads.retain(|_, (witness, _)| witness.holds());
        if threads.len() >= MOST_THREADS {
            threads.clear();
        }
        // One that is not on the record yet is tried again.
        if found.id.is_some() {
            threads.insert(thread, (witness, found.clone()));
        }
        found
    }
}

/// Tells whether a thread's id still means that thread, running that program. A shell opens its
/// redirections, then becomes another program under the same id.
struct Witness {
    /// Reading it fails once the thread has gone, whoever has its id by then.
    comm: File,
    /// After a `vfork` the old memory outlives the `exec`, but the name changes.
    name: [u8; 16],
    /// It stands for the memory that the thread had when it was opened. A process may refuse it.
    pagemap: Option<File>,
    checked: Instant,
}

impl Witness {
    fn of(thread: u32) -> Option<Self> {
        let open = |name| File::open(format!("/proc/{thread}/task/{thread}/{name}")).ok();
        let comm = open("comm")?;
        Some(Self { name: name(&comm)?, comm, pagemap: open("pagemap"), checked: Instant::now() })
    }

    fn holds(&self) -> bool {
        // The kernel refuses part of an entry before it takes any lock, unless that memory has gone.
        let lives = |pagemap: &File| pagemap.read_at(&mut [0], 0).is_err();
        name(&self.comm) == Some(self.name) && self.pagemap.as_ref().is_none_or(lives)
    }
}

fn name(comm: &File) -> Option<[u8; 16]> {
    let mut name = [0; 16];
    comm.read_at(&mut name, 0).ok().map(|_| name)
}
