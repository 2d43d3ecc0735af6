//! Programs on the host and in a jail that share a file under a lock.

use crate::harness::{Place, Project, Workplace};

/// Runs `script` on the host and in a jail at once. Each waits until the other has started.
fn on_both_sides(project: &Project, script: &str) {
    let jail = Workplace::new(project, Place::Jail, "");
    let once_both_are_up = |own: &str, other: &str| {
        format!("touch {own}.txt; until test -e {other}.txt; do sleep 0.01; done\n{script}")
    };
    let host = project.real.spawn(&once_both_are_up("host", "jail"));
    jail.sh(&once_both_are_up("jail", "host"));
    host.wait().succeeded();
}

#[test]
fn sqlite_with_a_rollback_journal_is_shared_with_the_host() {
    let project =
        Project::in_memory("sqlite3 app.sqlite 'create table t (n); create table c as select 0 n'");
    let script = "for n in $(seq 40); do
            echo 'begin immediate; update c set n = n + 1; insert into t values (randomblob(3000)); commit;'
            echo '.system sleep 0.002'
        done | sqlite3 -bail -cmd '.timeout 100000' app.sqlite";
    on_both_sides(&project, script);
    let query = "select n from c; select count(*) from t; pragma integrity_check";
    assert_eq!(project.real.sh(&format!("sqlite3 app.sqlite '{query}'")), "80\n80\nok");
}

#[test]
fn stores_through_mappings_are_handed_over_by_an_open_file_description_lock() {
    let project = Project::with("printf %8d 0 > count.txt");
    let script = "python3 - <<'END'
import fcntl, mmap, struct, time
file = open('count.txt', 'r+b')
count = mmap.mmap(file.fileno(), 8)
for _ in range(100):
    fcntl.fcntl(file, fcntl.F_OFD_SETLKW, struct.pack('hhqqi4x', fcntl.F_WRLCK, 0, 0, 0, 0))
    count[:] = b'%8d' % (int(count[:]) + 1)
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack('hhqqi4x', fcntl.F_UNLCK, 0, 0, 0, 0))
    time.sleep(0.002)
END";
    on_both_sides(&project, script);
    assert_eq!(project.real.read("count.txt").trim(), "200");
}
