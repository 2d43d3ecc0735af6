//! A write through a view is on the record before it happens, and is kept once it has succeeded.

use std::fs;

use rustix::process::{Signal, kill_process};

use super::{Fault, sweep};
use crate::harness::{Project, eventually};
use crate::stress::audit::Audit;
use crate::stress::ledger::{Ledger, Step};
use crate::stress::serve;

/// On each side of the gate, and across it in both directions.
const STEPS: [Step; 7] = [
    Step::Write("a.md"),
    Step::Append(".exrc"),
    Step::Write(".tmp1"),
    Step::Rename(".tmp1", "b.md"),
    Step::Rename("a.md", "Makefile"),
    Step::Rename("b.md", "c.md"),
    Step::Remove("c.md"),
];

fn writes_survive(fault: Fault) {
    let project = Project::in_memory("put a.md a; put b.md b; put .exrc old");
    let (real, agent) = (&project.real, project.agent());
    project.unmount();

    sweep(&project, fault, "", |strace| {
        let mut daemon = serve(&project, "");
        let (audit, mut ledger) = (Audit::begin(&project), Ledger::of(agent.root.clone()));
        // Where only a process's ancestors may trace it, root of its user namespace may too.
        let (log, pid) = (project.scratch.path("strace.log"), daemon.pid());
        fs::write(&log, "").unwrap();
        let mut tracer = real.spawn(&format!("exec strace {strace} -p {pid} 2> ../strace.log"));
        let is_attached = || fs::read_to_string(&log).unwrap().contains("attached");
        eventually("strace attaches", || is_attached() || !tracer.is_running());
        assert!(is_attached(), "{}", project.scratch.read("strace.log"));

        let _ = STEPS.into_iter().try_for_each(|step| ledger.take(step));
        // Requests are answered in order, so this waits for the last close.
        let is_alive = rustix::fs::statfs(&agent.root).is_ok();
        if is_alive {
            // Left to detach, it would wait for an echo that waits for a thread which it has stopped.
            kill_process(tracer.pid(), Signal::KILL).unwrap();
        }
        tracer.wait();
        if is_alive {
            ledger.check(&real.root);
            ledger.take(Step::Append("a.md")).unwrap();
            real.sh("holdfs unmount");
        }
        let outcome = daemon.wait();
        assert!(outcome.code == Some(0) || fault == Fault::Death, "{outcome}");
        audit.check_unrecovered();

        daemon = serve(&project, "");
        audit.check();
        ledger.check(&real.root);
        real.sh("holdfs verify; holdfs unmount");
        daemon.wait().succeeded();
    });
}

#[test]
fn error_at_each_step() {
    crate::harness::in_namespace(|| writes_survive(Fault::Error));
}

#[test]
fn death_at_each_step() {
    crate::harness::in_namespace(|| writes_survive(Fault::Death));
}
