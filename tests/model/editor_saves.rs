//! An editor saves one gated file again and again, each time from the approved text.

use std::collections::BTreeSet;

use holdfs::version::Side;
use proptest::prelude::*;

use crate::files::{Files, Item, Op};
use crate::rig::Rig;
use crate::steps;

const PATH: &str = "Makefile";
const LINES: usize = 8;

fn text(edit: Option<(usize, &str)>) -> String {
    let line = |at| match edit {
        Some((edited, marker)) if edited == at => format!("{marker}\n"),
        _ => format!("line {at}\n"),
    };
    (0..LINES).map(line).collect()
}

fn rig() -> Rig {
    Rig::new(&Files::from([(PATH.into(), Item::text(&text(None)))]))
}

/// In place, by a temporary file, after a removal, or after a rename to a backup.
fn save(rig: &Rig, style: usize, text: &str) {
    let write = |path: &str| Op::Write(path.into(), text.into());
    let ops = match style {
        0 => vec![write(PATH)],
        1 => vec![write("Makefile.tmp"), Op::Rename("Makefile.tmp".into(), PATH.into())],
        2 => vec![Op::Unlink(PATH.into()), write(PATH)],
        _ => vec![
            Op::Rename(PATH.into(), "Makefile.old".into()),
            write(PATH),
            Op::Unlink("Makefile.old".into()),
        ],
    };
    ops.iter().for_each(|op| rig.view(Side::Ide).run(op).unwrap());
}

/// The text of each change.
fn queued(rig: &Rig) -> Vec<String> {
    let read = |edit| holdfs::holding::read_edit(&rig.disk.project, &edit, 1 << 20).unwrap().1;
    let edits = rig.queue().into_iter().flat_map(|change| change.edits);
    edits.map(|edit| String::from_utf8(read(edit).unwrap()).unwrap()).collect()
}

#[test]
fn every_edit_is_in_the_queue_and_every_save_is_kept() {
    // Three saves fit on the shelf, and one more in the view.
    steps::check_costly((0..LINES, 0..4usize).boxed(), 5, |saves| {
        let (rig, mut saved) = (rig(), Vec::new());
        for (number, (line, style)) in saves.iter().enumerate() {
            let marker = format!("edit {number}");
            let text = text(Some((*line, &marker)));
            save(&rig, *style, &text);
            saved.push((marker, text));
        }
        let queued = queued(&rig);
        for (marker, text) in &saved {
            assert!(queued.iter().any(|held| held.contains(marker)), "{marker}: {queued:?}");
            let is_stored = rig.disk.store().get(&blake3::hash(text.as_bytes())).is_ok();
            assert!(is_stored || queued.contains(text), "{marker} is not kept");
        }
        let lines = BTreeSet::from_iter(saves.iter().map(|(line, _)| *line));
        if lines.len() == saves.len() && lines.iter().all(|line| !lines.contains(&(line + 1))) {
            assert_eq!(queued.len(), saves.len().min(1), "{queued:?}");
        }
        assert_eq!(rig.disk.files()[PATH], Item::text(&text(None)));
        rig.disk.verify();
    });
}

#[test]
fn saving_after_each_key_leaves_one_change() {
    let (rig, typed) = (rig(), "all: a\n\techo done");
    let deleting = (1.."line 3".len()).rev().map(|end| &"line 3"[..end]);
    let typing = (1..=typed.len()).map(|end| format!("l{}", &typed[..end]));
    for line in deleting.map(String::from).chain(typing) {
        save(&rig, 0, &text(Some((3, &line))));
    }
    assert_eq!(queued(&rig), [text(Some((3, &format!("l{typed}"))))]);
}
