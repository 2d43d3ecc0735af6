//! State that an earlier build stored, from `fixtures/state-v1*`.

use crate::harness::{NONE, Project};

/// The sample's real tree, with its state where holdfs looks for this project's.
fn restored(name: &str, setup: &str) -> Project {
    let sample = format!("{}/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    let project = Project::with(&format!("sample='{sample}'; {setup}"));
    project.real.sh(&format!(
        r#"state='{}'; mkdir -p "$state"; cp -R '{sample}/state/.' "$state"
        sed -i "s|\"root\":\"[^\"]*\"|\"root\":\"$REAL\"|" "$state/project.json""#,
        project.status().state_dir.display()
    ));
    project
}

fn project() -> Project {
    restored("state-v1", r#"cp -R "$sample/project/." ."#)
}

#[test]
fn format_1_lands_a_commit_that_waited() {
    let setup = r#"git init -q -b main; git pull -q "$sample/project.bundle" main"#;
    let project = restored("state-v1-git", setup);
    assert_eq!(project.held(), [".envrc"]);
    assert_eq!(project.real.sh("git log --format=%s"), "Start");
    project.approve();
    assert_eq!(project.real.sh("git log --format=%s; git status -s; git fsck"), "Waiting\nStart");
}

#[test]
fn format_1_verifies_and_keeps_what_was_overwritten() {
    let project = project();
    project.real.sh("holdfs verify");
    assert!(project.log("notes.md").iter().any(|record| record.op == "write"));
    assert!(project.can_recover("first notes"));
}

#[test]
fn format_1_is_served_to_a_new_run() {
    let look =
        "cat .envrc node_modules/dep/index.js new/Makefile latest; test ! -e old -a ! -e justfile";
    let seen = project().real.sh(&format!("holdfs run -- sh -euc '{look}'"));
    assert_eq!(seen, "echo marker\n// private\nall:\nsecond notes");
}

#[test]
fn format_1_lists_its_changes_and_lands_them() {
    let project = project();
    let status = project.status();
    assert_eq!(status.private, ["node_modules"]);
    let mut changes: Vec<_> = status.held.iter().map(|change| change.paths.join(" ")).collect();
    changes.sort();
    assert_eq!(changes, [".envrc", "justfile", "latest", "new/Makefile old old/Makefile"]);
    for change in status.held {
        project.real.sh(&format!("holdfs approve {}", change.id));
    }
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("ls -A | xargs"), ".envrc latest new notes.md package.json");
    let landed = project.real.sh("cat .envrc new/Makefile; readlink latest");
    assert_eq!(landed, "echo marker\nall:\nnotes.md");
    project.real.sh("holdfs verify");
}

#[test]
fn nothing_is_said_to_be_hidden_while_an_older_daemon_serves() {
    let project = Project::with("put customers/a.csv marker; holdfs run -- true");
    crate::harness::eventually("the daemon exits", || project.status().pid.is_none());
    let socket = project.status().state_dir.join("control.sock");
    let older = std::os::unix::net::UnixListener::bind(socket).unwrap();
    let run = project.real.spawn("holdfs run --hide customers/ -- cat customers/a.csv");
    let (stream, _) = older.accept().unwrap();
    let unknown = Err::<(), _>(holdfs::error::Error::new("cannot understand the request"));
    holdfs::daemon::socket::receive::<serde_json::Value>(&stream, 1 << 20).unwrap();
    holdfs::daemon::socket::send(&stream, &unknown).unwrap();
    run.wait().says("an older holdfs still serves").says("holdfs unmount");
}
