//! Birth times, which only `statx` reports.

use crate::harness::Project;

#[test]
fn every_view_and_read_grant_has_the_real_birth_times() {
    let project = Project::with("put src/a.py a; put ../docs/a.txt a");
    let (inside, outside) = ("stat -c %.9W . src src/a.py", "stat -c %.9W ../docs ../docs/a.txt");
    let real = project.real.sh(inside);
    assert!(!real.starts_with('0'), "the test needs a file system with birth times");
    let agent = project.agent();
    assert_eq!(agent.sh(inside), real);
    assert_eq!(project.ide().sh(inside), real);
    let jailed = project.real.sh(&format!("holdfs run --read ../docs -- {outside}"));
    assert_eq!(jailed, project.real.sh(outside));
    assert_ne!(agent.sh("put Makefile held; stat -c %W Makefile"), "0");
}
