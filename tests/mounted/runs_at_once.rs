//! Two runs of one project at the same time.

use crate::harness::{Project, eventually};

#[test]
fn runs_share_held_files_but_not_tmp_and_either_may_end_first() {
    let project = Project::with("");
    let first = project.real.spawn(
        "holdfs run -- sh -euc 'echo first > .envrc; touch /tmp/mine ready.md
            until test -e go.md; do sleep 0.02; done; cat .envrc'",
    );
    eventually("the first run is ready", || project.real.has("ready.md"));
    project.real.sh("holdfs run -- sh -euc 'test ! -e /tmp/mine; echo second >> .envrc'");
    project.real.sh("touch go.md");
    assert_eq!(first.wait().succeeded(), "first\nsecond");
    assert_eq!(project.held(), [".envrc"]);
    project.real.sh("test ! -e .envrc; holdfs verify");
}
