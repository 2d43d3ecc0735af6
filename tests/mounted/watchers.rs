//! A watcher on a view hears of what changes behind it.

use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::harness::{Dir, Jail, NONE, Project, Snapshot, eventually};

const WORDS: [(ReadFlags, &str); 7] = [
    (ReadFlags::CREATE, "create"),
    (ReadFlags::MODIFY, "modify"),
    (ReadFlags::CLOSE_WRITE, "close"),
    (ReadFlags::DELETE, "delete"),
    (ReadFlags::DELETE_SELF, "gone"),
    (ReadFlags::MOVED_FROM, "from"),
    (ReadFlags::MOVED_TO, "to"),
];

struct Watcher(OwnedFd);

impl Watcher {
    fn on(path: &Path) -> Self {
        let fd = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&fd, path, WatchFlags::ALL_EVENTS).unwrap();
        Self(fd)
    }

    /// The events so far, such as `create a.rs` or `delete src/`.
    fn events(&self) -> Vec<String> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut events) = (inotify::Reader::new(&self.0, &mut buffer), Vec::new());
        while let Ok(event) = reader.next() {
            let name = event.file_name().map_or(".".into(), |name| name.to_string_lossy());
            let slash = if event.events().contains(ReadFlags::ISDIR) { "/" } else { "" };
            let words = WORDS.iter().filter(|(flag, _)| event.events().contains(*flag));
            events.extend(words.map(|(_, word)| format!("{word} {name}{slash}")));
        }
        events
    }

    /// Waits for each of the events, and returns all that came.
    #[track_caller]
    fn hears(&self, wanted: &str) -> Vec<String> {
        let mut events = Vec::new();
        eventually(&format!("the watcher hears {wanted}"), || {
            events.extend(self.events());
            wanted.split(", ").all(|it| events.iter().any(|event| event == it))
        });
        events
    }

    /// Everything that comes before the echo of a new file. Echoes keep their order.
    #[track_caller]
    fn until_marker(&self, real: &Dir, marker: &str) -> Vec<String> {
        real.sh(&format!("put {marker} marker"));
        let mut events = self.hears(&format!("close {marker}"));
        events.retain(|event| !event.contains("marker"));
        events
    }
}

#[test]
fn host_edits_are_heard_in_both_views_and_are_not_made_again() {
    let project = Project::with("put a.rs one; put old/x.rs one");
    let views = [project.agent(), project.ide()];
    let watchers = views.each_ref().map(|view| Watcher::on(&view.root));
    let changes =
        || project.log("").iter().filter(|it| !matches!(&*it.op, "seen" | "process")).count();
    let records = changes();
    for (edit, events) in [
        ("put b.rs new", "create b.rs, modify b.rs, close b.rs"),
        ("echo two >> a.rs", "modify a.rs, close a.rs"),
        ("sed -i s/one/ten/ a.rs", "create a.rs, close a.rs"),
        ("mv b.rs c.rs", "delete b.rs, create c.rs"),
        ("rm c.rs", "delete c.rs"),
        ("ln -s a.rs link", "create link"),
        ("rm link", "delete link"),
        ("mkdir new", "create new/"),
        ("rm -r old", "delete old/"),
    ] {
        views.iter().for_each(|view| drop(view.sh("ls -lR")));
        project.real.sh(edit);
        let (after, times) = (Snapshot::of(&project.real), "find . -printf '%p %T@ %C@\n'");
        let stamps = project.real.sh(times);
        for (watcher, view) in watchers.iter().zip(&views) {
            watcher.hears(events);
            assert_eq!(view.sh("ls; cat a.rs"), project.real.sh("ls; cat a.rs"), "{edit}");
        }
        assert_eq!(after.changed(), NONE, "{edit}");
        assert_eq!(project.real.sh(times), stamps, "{edit}");
    }
    assert_eq!(changes(), records);
    assert_eq!(project.held(), NONE);
}

#[test]
fn editor_hears_that_its_save_was_decided() {
    let project = Project::with("put .exrc old");
    let ide = project.ide();
    ide.sh("put .exrc new; put run.sh new");
    let watcher = Watcher::on(&ide.root);
    project.real.sh("holdfs reject --all --yes");
    watcher.hears("modify .exrc, close .exrc, delete run.sh");

    ide.sh("put .exrc new; put run.sh new");
    let watcher = Watcher::on(&ide.root);
    project.real.sh("holdfs approve --all --yes");
    watcher.hears("modify .exrc, modify run.sh");
}

#[test]
fn each_view_hears_the_other_and_an_approval() {
    let project = Project::with("put a.rs one; put .exrc one");
    let (agent, ide) = (project.agent(), project.ide());
    let (in_agent, in_ide) = (Watcher::on(&agent.root), Watcher::on(&ide.root));
    agent.sh("put a.rs two; put b.rs new");
    in_ide.hears("modify a.rs, create b.rs");
    ide.sh("rm b.rs; put c.rs new");
    in_agent.hears("delete b.rs, create c.rs");

    agent.sh("put .exrc two");
    let heard = in_ide.until_marker(&project.real, "marker.md");
    assert!(!heard.iter().any(|it| it.contains(".exrc")), "{heard:?}");
    in_agent.hears("close marker.md");
    project.approve();
    in_ide.hears("close .exrc");
    assert_eq!(ide.read(".exrc"), "two");
    in_agent.hears("modify .exrc");

    ide.sh("put Makefile editor");
    in_agent.hears("create Makefile");
    project.real.sh("holdfs reject --all --yes");
    in_agent.hears("delete Makefile");
    in_ide.hears("delete Makefile");
}

#[test]
fn watch_on_a_file_hears_it_written_and_replaced() {
    let project = Project::with("put a.rs one");
    let ide = project.ide();
    let watcher = Watcher::on(&ide.path("a.rs"));
    project.real.sh("echo two >> a.rs");
    watcher.hears("modify ., close .");
    project.real.sh("sed -i s/one/ten/ a.rs");
    watcher.hears("gone .");
    assert_eq!(ide.read("a.rs"), "ten\ntwo");
}

#[test]
fn directory_that_the_host_swaps_is_still_heard() {
    let project = Project::with("put dist/a.js one; put next/b.js new");
    let ide = project.ide();
    let (outer, inner) = (Watcher::on(&ide.root), Watcher::on(&ide.path("dist")));
    project.real.sh("rm dist/a.js; mv -T next dist");
    inner.hears("create b.js");
    outer.hears("delete next");
    assert_eq!(ide.sh("put dist/c.js new; ls dist"), "b.js\nc.js");
}

#[test]
fn own_writes_are_heard_once() {
    let script = "put a.rs two; put b.rs new; mv b.rs c.rs; rm c.rs; mkdir d; put d/e.rs new
        put .tmp new; mv .tmp f.rs; put .exrc two; chmod 600 a.rs; mv d g; rm -r g";
    for view in ["agent", "ide"] {
        let project = Project::with("put a.rs one; put .exrc one; cp -R . ../plain");
        let (view, plain) = (project.mount(view, ""), project.dir("plain"));
        let (watcher, reference) = (Watcher::on(&view.root), Watcher::on(&plain.root));
        plain.sh(script);
        view.sh(script);
        // A truncation and the write after it are one event or two.
        let [mut heard, mut expected] =
            [watcher.until_marker(&project.real, "marker.md"), reference.events()];
        heard.dedup();
        expected.dedup();
        assert_eq!(heard, expected);
    }
}

#[test]
fn view_of_a_run_hears_the_host_and_the_editor() {
    let project = Project::with("put notes.md one");
    let jail = Jail::start(&project, "");
    let status: serde_json::Value =
        serde_json::from_str(&project.real.sh("holdfs status --json")).unwrap();
    let watcher = Watcher::on(status["mounts"][0]["mountpoint"].as_str().unwrap().as_ref());
    project.real.sh("echo two >> notes.md");
    watcher.hears("modify notes.md");
    project.ide().sh("put a.rs new");
    watcher.hears("create a.rs");
    jail.end().succeeded();
}

const BURST: &str = "seq -f 'f%g.rs' 600 | xargs touch";

#[test]
fn burst_is_heard_whole() {
    let project = Project::with("");
    let watcher = Watcher::on(&project.ide().root);
    project.real.sh(BURST);
    let events = watcher.until_marker(&project.real, "marker.md");
    let made: BTreeSet<_> = events.iter().filter(|it| it.starts_with("create ")).collect();
    assert_eq!(made.len(), 600);
}

#[test]
fn echoes_hinder_neither_an_unmount_nor_the_death_of_the_daemon() {
    let project = Project::with("");
    for kill in [false, true] {
        let watcher = Watcher::on(&project.ide().root);
        let mut burst = project.real.spawn(&format!("until [ -e ../stop ]; do {BURST}; done"));
        watcher.hears("modify f9.rs");
        if kill {
            project.kill_daemon();
        }
        project.unmount();
        assert!(burst.is_running());
        assert_eq!(project.scratch.sh("ls -A ide"), "");
    }
}

#[test]
fn removal_of_a_dot_file_is_heard_while_a_tool_keeps_asking_for_it() {
    let project = Project::with("for n in 1 2 3 4 5; do put .rc$n one; done");
    let agent = project.agent();
    let watcher = Watcher::on(&agent.root);
    let _asking = agent.spawn("while :; do for n in 1 2 3 4 5; do test -e .rc$n || :; done; done");
    for n in 1..=5 {
        project.real.sh(&format!("rm .rc{n}"));
        watcher.hears(&format!("delete .rc{n}"));
    }
}
