//! A git hook that is written in the jail.

use crate::harness::{Place, Workplace};

const COMMIT: &str = "git commit -q --allow-empty -m Empty 2>&1";

#[test]
fn hook_fires_in_later_runs_and_on_the_host_only_after_approval() {
    let project = super::sample();
    let agent = Workplace::new(&project, Place::Jail, "");
    agent.sh("cd .git/hooks; printf '#!/bin/sh\necho fired\n' > pre-commit; chmod +x pre-commit");
    assert_eq!(agent.sh(COMMIT), "fired");
    assert_eq!(project.held(), [".git/hooks/pre-commit"]);
    assert_eq!(project.real.sh(COMMIT), "");
    project.approve();
    assert_eq!(project.real.sh(COMMIT), "fired");
}
