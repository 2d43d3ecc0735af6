//! Shared writable mappings, through Python's `mmap` and SQLite's write-ahead log.

use crate::harness::{
    Dir, NONE, Place, Project, Snapshot, Workplace, hash_of_line, in_both_places,
};

/// Maps a file as `m`, closes its descriptor, and runs Python statements.
#[track_caller]
fn with_mapping(view: &Dir, path: &str, statements: &str) {
    view.sh(&format!(
        "python3 - <<'END'
import mmap, os, subprocess
with open('{path}', 'r+b') as file: m = mmap.mmap(file.fileno(), 0)
{statements}
END"
    ));
}

#[test]
fn store_through_a_mapping_gets_the_files_verdict_and_is_hashed() {
    let project = Project::with("put notes.md old; put .exrc old");
    let agent = project.agent();
    for path in ["notes.md", ".exrc"] {
        with_mapping(&agent, path, "m[:3] = b'new'");
        let hash = project.log(path).into_iter().rev().find_map(|record| record.blake3);
        assert_eq!(hash, Some(hash_of_line("new")), "{path}");
    }
    assert_eq!(project.real.sh("cat notes.md .exrc"), "new\nold");
    project.approve();
    assert_eq!(project.real.read(".exrc"), "new");
}

#[test]
fn mapping_follows_its_file_to_a_gated_name() {
    let project = Project::with("put notes.md one-two; put .exrc old");
    let agent = project.agent();
    let steps = "m[:3] = b'ONE'; os.rename('notes.md', '.exrc'); m[4:7] = b'TWO'; m.flush()";
    with_mapping(&agent, "notes.md", steps);
    assert_eq!(project.real.sh("ls -A; cat .exrc"), ".exrc\nold");
    project.approve();
    assert_eq!(project.real.read(".exrc"), "ONE-TWO");
}

#[test]
fn mapping_kept_over_an_approval_cannot_write_to_the_landed_file() {
    let project = Project::with("put .exrc old");
    let agent = project.agent();
    let steps = "m[:3] = b'one'; m.flush()
subprocess.run(['holdfs', 'approve', '--all', '--yes'], check=True)
m[:3] = b'two'; m.flush()";
    with_mapping(&agent, ".exrc", steps);
    assert_eq!(project.held(), [".exrc"]);
    assert_eq!(project.real.read(".exrc"), "one");
    assert_eq!(agent.read(".exrc"), "two");
}

in_both_places!(sqlite_in_wal_mode_serves_concurrent_writers);
fn sqlite_in_wal_mode_serves_concurrent_writers(place: Place) {
    let project = Project::clone_of_holdfs();
    let agent = Workplace::new(&project, place, "");
    agent.sh("mkdir data");
    let before = Snapshot::of(&project.real);
    for database in ["data/app.sqlite", ".cache.db"] {
        let script = format!(
            "sqlite3 {database} 'pragma journal_mode = wal; create table t (n)'
            write() {{
                seq -f 'insert into t values (%g);' 40 | sqlite3 -bail -cmd '.timeout 50000' {database}
            }}
            write & write; wait $!
            sqlite3 {database} 'select count(*) from t; pragma integrity_check'"
        );
        assert_eq!(agent.sh(&script), "wal\n80\nok", "{database}");
    }
    assert_eq!(before.changed(), ["data/app.sqlite"]);
    project.real.sh("holdfs reject --all --yes");
    assert_eq!(project.held(), NONE);
    if place == Place::Mount {
        project.unmount();
    }
    assert_eq!(project.real.sh("sqlite3 data/app.sqlite 'select count(*) from t'"), "80");
}
