//! An approval lands whole or not at all.

use super::{Fault, attempt, sweep};
use crate::harness::Project;
use crate::stress::audit::Audit;
use crate::stress::serve;

const DESCRIBE: &str = "find .venv -printf '%p %M %l\n' | sort; grep -r '' .venv | sort";

fn approval_survives(fault: Fault) {
    let project = Project::in_memory("put .venv/pyvenv.cfg old; put .venv/gone/a.py gone");
    let (real, agent) = (&project.real, project.agent());
    agent.sh("put .exrc unapproved; cd .venv
        put pyvenv.cfg new; rm -r gone; put bin/tool new; chmod +x bin/tool; ln -s bin link");
    let (old, new) = (real.sh(DESCRIBE), agent.sh(DESCRIBE));
    let id = project.status().held.into_iter().find(|it| it.paths.len() > 1).unwrap().id;
    project.unmount();

    sweep(&project, fault, "", |strace| {
        let audit = Audit::begin(&project);
        let succeeded = attempt(&project, strace, &format!("holdfs approve {id}"));
        audit.check_unrecovered();

        let daemon = serve(&project, "");
        audit.check();
        assert_eq!(agent.sh(&format!("{DESCRIBE}; cat .exrc")), format!("{new}\nunapproved"));
        let now = real.sh(DESCRIBE);
        if now != new {
            assert_eq!((&now, succeeded), (&old, false));
            assert_eq!(real.sh(&format!("holdfs approve {id} >&2; {DESCRIBE}")), new);
        }
        assert_eq!(project.held(), [".exrc"]);
        assert!(!real.has(".exrc"));
        real.sh("holdfs verify; holdfs unmount");
        daemon.wait().succeeded();
    });
}

#[test]
fn error_at_each_step() {
    approval_survives(Fault::Error);
}

#[test]
fn death_at_each_step() {
    approval_survives(Fault::Death);
}
