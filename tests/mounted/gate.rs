//! The four verdicts, for each way of changing a path where it stands.

mod ignored;

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::fs::{CWD, FallocateFlags, FileType, Mode, XattrFlags, inotify};
use rustix::io::Errno;

use crate::harness::{NONE, Project, Snapshot, errno};

#[test]
fn ordinary_edits_land_at_once() {
    let project = Project::with("put src/old.rs old; put src/lib.rs one");
    project.agent().sh("echo two >> src/lib.rs; rm src/old.rs; put docs/new/guide.md guide");
    assert_eq!(project.real.read("src/lib.rs"), "one\ntwo");
    assert_eq!(project.real.read("docs/new/guide.md"), "guide");
    assert!(!project.real.has("src/old.rs"));
    assert_eq!(project.held(), NONE);
}

#[test]
fn gated_file_made_where_none_existed_is_held_until_approved() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .vscode/tasks.json task");
    assert_eq!(agent.read(".vscode/tasks.json"), "task");
    assert_eq!(project.real.sh("ls -A"), "");
    let change = project.only_change();
    assert_eq!(change.paths, [".vscode/tasks.json"]);
    assert_eq!((&*change.trigger, change.conflict), ("open", false));

    project.approve();
    assert_eq!(project.real.read(".vscode/tasks.json"), "task");
    assert_eq!(agent.read(".vscode/tasks.json"), "task");
    assert_eq!(project.held(), NONE);
}

#[test]
fn rules_match_at_any_depth_beneath_new_directories() {
    let project = Project::with("");
    project.agent().sh("put a/b/c/.vscode/tasks.json task");
    assert_eq!(project.real.sh("find ."), ".\n./a\n./a/b\n./a/b/c");
    assert_eq!(project.held(), ["a/b/c/.vscode/tasks.json"]);
}

#[test]
fn what_no_rule_knows_is_held() {
    let project = Project::with("mkdir src");
    project.agent().sh("put src/thing.qqzz text");
    assert_eq!(project.only_change().rule, "unknown");
    assert!(!project.real.has("src/thing.qqzz"));
}

#[test]
fn held_writes_raise_no_event_in_the_real_tree() {
    let project = Project::with("put .exrc old; put .vscode/launch.json old");
    let agent = project.agent();
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC);
    let watcher = watcher.unwrap();
    for dir in [".", ".vscode"] {
        use inotify::WatchFlags as On;
        let changes = On::CREATE | On::DELETE | On::MODIFY | On::MOVE | On::ATTRIB;
        inotify::add_watch(&watcher, project.real.path(dir), changes).unwrap();
    }
    agent.sh("echo new >> .exrc; chmod +x .exrc; put .vscode/tasks.json new
              put .tmp1 new; mv .tmp1 Makefile; rm .vscode/launch.json; ln -s Makefile link");
    assert_eq!(project.held().len(), 5);

    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    assert_eq!(errno(events.next()), Errno::AGAIN);
}

#[test]
fn every_way_of_altering_a_gated_file_is_held() {
    for script in [
        "echo new > .exrc",
        "echo new >> .exrc",
        "echo n 1<> .exrc",
        ": > .exrc",
        "truncate -s 1 .exrc",
        "chmod 600 .exrc",
        "rm .exrc",
        "rm .exrc; ln -s README.md .exrc",
    ] {
        let project = Project::with("put .exrc old");
        let before = Snapshot::of(&project.real);
        let agent = project.agent();
        agent.sh(script);
        assert_eq!(project.held(), [".exrc"], "{script}");
        assert_eq!(before.changed(), NONE, "{script}");

        let describe = "find . -mindepth 1 -printf '%p %M %l ' -type f -exec cat {} +";
        let shown = agent.sh(describe);
        project.approve();
        assert_eq!(project.real.sh(describe), shown, "{script}");
    }
}

#[test]
fn calls_that_change_content_without_a_write_are_held() {
    let project = Project::with("put a/.exrc old; put b/.exrc old; put c/.exrc old");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    agent.sh("put notes.md new");
    rustix::fs::fallocate(agent.open("a/.exrc"), FallocateFlags::empty(), 0, 6).unwrap();
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    rustix::fs::fallocate(agent.open("b/.exrc"), punch, 0, 2).unwrap();
    let source = File::open(agent.path("notes.md")).unwrap();
    assert_eq!(rustix::fs::copy_file_range(source, None, agent.open("c/.exrc"), None, 4), Ok(4));

    assert_eq!(agent.read("a/.exrc"), "old\n\0\0");
    assert_eq!(agent.read("b/.exrc"), "\0\0d");
    assert_eq!(agent.read("c/.exrc"), "new");
    assert_eq!(project.held(), ["a/.exrc", "b/.exrc", "c/.exrc"]);
    assert_eq!(before.changed(), ["notes.md"]);
}

#[test]
fn attribute_set_on_a_gated_file_stays_off_the_real_one() {
    let project = Project::with("put .exrc old");
    let path = project.agent().path(".exrc");
    rustix::fs::setxattr(&path, "user.note", b"x", XattrFlags::empty()).unwrap();
    assert_eq!(rustix::fs::getxattr(&path, "user.note", &mut [0; 8]), Ok(1));
    let real = rustix::fs::getxattr(project.real.path(".exrc"), "user.note", &mut [0; 8]);
    assert_eq!(real, Err(Errno::NODATA));
}

#[test]
fn making_a_source_file_executable_holds_the_mode_and_later_writes() {
    let project = Project::with("mkdir src");
    let agent = project.agent();
    agent.sh("put src/tool.py before; chmod +x src/tool.py; echo after >> src/tool.py");
    assert_eq!(project.real.sh("stat -c %a src/tool.py; cat src/tool.py"), "644\nbefore");
    project.approve();
    assert_eq!(project.real.sh("stat -c %a src/tool.py; cat src/tool.py"), "755\nbefore\nafter");
}

#[test]
fn edit_to_an_existing_executable_is_held_and_runs_for_the_agent() {
    let project = Project::with("put src/tool.py 'echo old'; chmod +x src/tool.py");
    assert_eq!(project.agent().sh("put src/tool.py 'echo new'; src/tool.py"), "new");
    assert_eq!(project.real.sh("src/tool.py"), "old");
    assert_eq!(project.held(), ["src/tool.py"]);
}

#[test]
fn changing_the_mode_of_a_gated_directory_is_held() {
    let project = Project::with("mkdir .vscode");
    let before = Snapshot::of(&project.real);
    project.agent().sh("chmod 700 .vscode");
    assert_eq!(project.held(), [".vscode"]);
    assert_eq!(before.changed(), NONE);
}

#[test]
fn private_tree_is_copied_on_write_and_stays_until_rejected() {
    let project = Project::with("put package.json {}; put node_modules/a/index.js host");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    agent.sh("echo agent >> node_modules/a/index.js; put node_modules/b/index.js new");
    assert_eq!(agent.read("node_modules/a/index.js"), "host\nagent");
    assert_eq!(project.status().private, ["node_modules"]);
    project.real.sh("holdfs status --check; holdfs status | grep 'npm '");

    project.real.sh("holdfs reject --yes node_modules");
    assert_eq!(agent.sh("ls node_modules; cat node_modules/a/index.js"), "a\nhost");
    assert_eq!(project.status().private, NONE);
    assert_eq!(before.changed(), NONE);
}

#[test]
fn fifos_and_sockets_work_and_stay_private() {
    let project = Project::with("");
    let agent = project.agent();
    assert_eq!(agent.sh("mkfifo pipe.md; echo through > pipe.md & cat pipe.md"), "through");
    let _listener = UnixListener::bind(agent.path("socket.md")).unwrap();
    UnixStream::connect(agent.path("socket.md")).unwrap();
    assert_eq!(project.status().private, ["pipe.md", "socket.md"]);
    assert_eq!(project.real.sh("ls -A"), "");
}

#[test]
fn devices_setuid_files_and_security_attributes_are_denied() {
    let project = Project::with("put notes.md text");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    let null = rustix::fs::makedev(1, 3);
    let device = FileType::CharacterDevice;
    let made = rustix::fs::mknodat(CWD, agent.path("null"), device, Mode::RUSR, null);
    assert_eq!(made, Err(Errno::PERM));
    let notes = agent.path("notes.md");
    for bit in [Mode::SUID, Mode::SGID] {
        assert_eq!(rustix::fs::chmod(&notes, Mode::RWXU | bit), Err(Errno::PERM));
    }
    let set = rustix::fs::setxattr(&notes, "security.test", b"x", XattrFlags::empty());
    assert_eq!(set, Err(Errno::PERM));
    assert_eq!(project.held(), NONE);
    assert_eq!(before.changed(), NONE);
}
