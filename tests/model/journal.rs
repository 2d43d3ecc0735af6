//! Which records may wait in memory, and what writes them.

use holdfs::fs::jobs;
use holdfs::holding;
use holdfs::journal::{self, Event};
use holdfs::policy::Verdict;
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

fn altered(rig: &Rig) -> usize {
    holding::altered(&rig.disk.project, || rig.queue()).unwrap().len()
}

#[test]
fn a_held_file_that_is_altered_is_found_though_its_read_shares_a_line_with_private_writes() {
    let rig = project();
    write(&rig, "Makefile", "held");
    let rig = Rig::start(rig.kill());
    rig.view(Side::Agent).text("Makefile").unwrap();
    write(&rig, "node_modules/a.js", "private");
    rig.wait(1000);
    assert!(on_disk(&rig, journal::Op::Seen, "Makefile").is_some());
    assert_eq!(altered(&rig), 0);
    let object = rig.queue()[0].edits[0].object.unwrap();
    std::fs::write(holding::object_path(&rig.disk.project, object), "else").unwrap();
    assert_eq!(altered(&rig), 1);
}

#[test]
fn a_crash_loses_no_write_to_a_held_file_whose_path_has_become_private() {
    let (disk, path) = (Rig::new(&Files::new()).kill(), "node_modules/Makefile");
    std::fs::create_dir(disk.project.root.join("node_modules")).unwrap();
    let rig = Rig::start(disk);
    write(&rig, path, "first");
    let disk = rig.kill();
    disk.put("package.json", Some(&Item::text("{}")));
    let rig = Rig::start(disk);
    write(&rig, path, "second");
    let rig = Rig::start(rig.kill());
    let private =
        rig.disk.events().into_iter().filter(|event| event.verdict == Some(Verdict::Private));
    assert_eq!(
        Vec::from_iter(private.map(|event| (event.op, event.content_hash()))),
        [(journal::Op::Open, None), (journal::Op::Write, Some(blake3::hash(b"second")))]
    );
    assert_eq!(rig.queue()[0].edits[0].path.as_bytes(), path.as_bytes());
    assert_eq!(altered(&rig), 0);
}
