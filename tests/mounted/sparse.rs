//! A sparse file costs what it stores. Reading a tebibyte would outlast every deadline here.

use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, seek};

use crate::bundles::export;
use crate::harness::{NONE, Project};

/// `sparse PATH TEXT` makes a tebibyte with the text in its middle, and `middle PATH` prints that.
const TOOLS: &str = r#"sparse() {
    truncate -s 1T "$1"; echo "$2" | dd of="$1" bs=1G seek=512 conv=notrunc status=none
}
middle() { dd if="$1" bs=4K skip=128M count=1 status=none | head -n 1; }
"#;

#[track_caller]
fn takes_little_room(project: &Project) {
    let kibibytes = project.scratch.sh("du -sck real state | tail -n 1 | cut -f 1");
    assert!(kibibytes.parse::<u64>().unwrap() < 8 << 10, "{kibibytes} KiB");
}

#[test]
fn a_file_that_is_one_hole_is_recorded_and_removed() {
    let project = Project::with("");
    project.real.sh("holdfs run -- sh -euc 'truncate -s 1T a.md; rm a.md'; holdfs verify");
    let writes = project.whole("a.md", "write");
    assert_eq!(writes.last().unwrap()["size"], 1u64 << 40);
    takes_little_room(&project);
}

#[test]
fn what_a_run_overwrote_or_removed_comes_back_with_its_holes() {
    let project = Project::with(&format!("{TOOLS} sparse a.md first; sparse b.md second"));
    project.agent().sh(&format!("{TOOLS} sparse a.md edited; rm b.md"));
    project.unmount();
    let undo = format!("{TOOLS} holdfs undo --yes >&2; middle a.md; middle b.md; stat -c %s b.md");
    assert_eq!(project.real.sh(&undo), format!("first\nsecond\n{}", 1u64 << 40));
    project.real.sh("holdfs verify");
    takes_little_room(&project);
}

#[test]
fn a_sparse_file_crosses_the_gate_and_lands_with_its_holes() {
    let project = Project::with(&format!("{TOOLS} sparse justfile old; sparse a.md moved"));
    project.real.sh("holdfs mount ../agent --view agent; holdfs gc --limit 100M");
    let edits = "sparse justfile new; mv a.md Makefile; cp Makefile .exrc; mv .exrc b.md";
    project.dir("agent").sh(&format!("{TOOLS} {edits}"));
    assert!(project.real.sh("holdfs diff").contains("justfile"));
    project.real.sh("holdfs verify; holdfs approve --all --yes");
    assert_eq!(project.held(), NONE);
    let landed = project.real.sh(&format!("{TOOLS} middle justfile; middle Makefile; middle b.md"));
    assert_eq!(landed, "new\nmoved\nmoved");
    takes_little_room(&project);
}

#[test]
fn a_bundle_has_sparse_content_packed_and_passed_values_are_found_in_it() {
    let project = Project::with("");
    let script = format!("{TOOLS} sparse justfile island; sparse a.md $TOKEN");
    std::fs::write(project.real.path("make.sh"), script).unwrap();
    project.real.sh("TOKEN=made-up-value holdfs run --env TOKEN -- sh -eu make.sh");
    export(&project, "");
    let hash = project.log("justfile").into_iter().rev().find_map(|record| record.blake3).unwrap();
    let packed = project.scratch.read(format!("out/content/{hash}.packed"));
    assert!(packed.starts_with("island\n"));
    assert!(packed.ends_with(r#"{"size":1099511627776,"extents":[[549755813888,4096]]}"#));
    project
        .scratch
        .sh("grep -q passed-value out/left-out.jsonl; not grep -q made-up-value run.tar");
}

#[test]
fn a_view_shows_holes_unless_a_mapping_may_have_filled_them() {
    let project = Project::with("");
    project.real.open("a.md").write_all_at(b"data", 1 << 30).unwrap();
    let agent = project.agent();
    let reader = std::fs::File::open(agent.path("a.md")).unwrap();
    assert_eq!(seek(&reader, SeekFrom::Data(0)), Ok(1 << 30));
    let _could_map = agent.open("a.md");
    assert_eq!(seek(&reader, SeekFrom::Data(0)), Ok(0));
}
