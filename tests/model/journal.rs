//! Which records may wait in memory, and what writes them.

use holdfs::fs::jobs;
use holdfs::journal::{self, Event};
use holdfs::version::Side;

use crate::files::{Files, Item, Op};
use crate::rig::Rig;

fn project() -> Rig {
    let files = [("package.json", "{}"), ("notes.md", "old")];
    let rig = Rig::new(&Files::from(files.map(|(path, text)| (path.into(), Item::text(text)))));
    run(&rig, Op::Mkdir("node_modules".into()));
    rig
}

fn run(rig: &Rig, op: Op) {
    rig.view(Side::Agent).run(&op).unwrap();
}

fn write(rig: &Rig, path: &str, text: &str) {
    run(rig, Op::Write(path.into(), text.into()));
}

fn on_disk(rig: &Rig, op: journal::Op, path: &str) -> Option<Event> {
    let is_at = |event: &Event| event.path.iter().any(|at| at.as_bytes() == path.as_bytes());
    rig.disk.events().into_iter().find(|event| event.op == op && is_at(event))
}

#[test]
fn private_writes_and_first_reads_are_written_unasked_by_settling_and_by_any_other_record() {
    let writers: [fn(&Rig); 3] = [
        |rig| rig.wait(1000),
        |rig| jobs::settle(&mut rig.core.job()).unwrap(),
        |rig| write(rig, "new.md", "passes"),
    ];
    for write_them in writers {
        let rig = project();
        write(&rig, "node_modules/a.js", "private");
        rig.view(Side::Agent).text("notes.md").unwrap();
        assert_eq!(on_disk(&rig, journal::Op::Write, "node_modules/a.js"), None);
        assert_eq!(on_disk(&rig, journal::Op::Seen, "notes.md"), None);
        write_them(&rig);
        let written = on_disk(&rig, journal::Op::Write, "node_modules/a.js").unwrap();
        assert_eq!(written.content_hash(), Some(blake3::hash(b"private")));
        assert_eq!(on_disk(&rig, journal::Op::Seen, "notes.md").unwrap().size, Some(3));
        rig.disk.verify();
    }
}

#[test]
fn a_move_into_a_private_tree_waits_only_if_its_source_is_private_too() {
    for (source, waits) in [("node_modules/temp", true), ("Makefile", false), ("notes.md", false)] {
        let rig = project();
        write(&rig, source, "text");
        run(&rig, Op::Rename(source.into(), "node_modules/moved".into()));
        let record = on_disk(&rig, journal::Op::Rename, "node_modules/moved");
        assert_eq!(record.is_none(), waits, "{source}");
    }
}

#[test]
fn a_crash_loses_only_the_records_that_waited_and_leaves_a_good_journal() {
    let rig = project();
    write(&rig, "Makefile", "held");
    write(&rig, "node_modules/a.js", "private");
    let rig = Rig::start(rig.kill());
    assert!(on_disk(&rig, journal::Op::Write, "Makefile").is_some());
    assert_eq!(on_disk(&rig, journal::Op::Write, "node_modules/a.js"), None);
    assert_eq!(rig.view(Side::Agent).text("node_modules/a.js").unwrap(), "private");
    rig.disk.verify();
}
