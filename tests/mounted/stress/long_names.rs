//! Names at the length limit, and paths far beyond `PATH_MAX`.

use std::fs::{self, File};
use std::io::{Read, Write};

use rustix::fs::{Mode, OFlags, mkdirat, openat};
use rustix::io::Errno;

use crate::harness::{Dir, NONE, Project, Snapshot, errno};

#[test]
fn longest_names_that_are_not_utf8_pass_land_and_are_undone() {
    let project = Project::in_git("put a.md a");
    let (before, agent) = (Snapshot::of(&project.dir("real")), project.agent());
    let stem = r#"stem=a$(printf '\377%.0s' $(seq 251))"#;
    agent.sh(&format!(
        r#"{stem}; put "${{stem}}dir/$stem.md" passes; put .tmp1 held; mv .tmp1 "$stem.sh""#
    ));
    assert_eq!(errno(fs::write(agent.path("n".repeat(256)), "")), Errno::NAMETOOLONG);
    project.unmount();
    assert_eq!(project.real.sh(&format!("{stem}; not test -e $stem.sh; cat */*.md")), "passes");

    project.real.sh(&format!("{stem}; holdfs diff | grep +held; holdfs approve --yes $stem.sh"));
    assert_eq!(project.real.sh("holdfs verify >&2; cat *.sh"), "held");
    project.real.sh("holdfs undo --yes; holdfs approve --all --yes");
    assert_eq!(before.changed(), NONE);
}

/// The directory 1,000 levels beneath `top`, whose path has 5,000 bytes.
fn descend(view: &Dir, top: &str, make: bool) -> File {
    let names = std::iter::once(top).chain(std::iter::repeat_n("deep", 999));
    names.fold(File::open(&view.root).unwrap(), |dir, name| {
        if make {
            mkdirat(&dir, name, Mode::RWXU).unwrap();
        }
        openat(&dir, name, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap().into()
    })
}

fn write(dir: &File, name: &str) {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
    let file = openat(dir, name, flags, Mode::RUSR | Mode::WUSR).unwrap();
    File::from(file).write_all(name.as_bytes()).unwrap();
}

fn has(dir: &File, name: &str) -> bool {
    let mut text = String::new();
    let file = openat(dir, name, OFlags::CLOEXEC, Mode::empty());
    file.map(|it| File::from(it).read_to_string(&mut text).unwrap()).is_ok() && text == name
}

#[test]
fn files_a_thousand_deep_pass_are_held_and_land() {
    let project = Project::in_memory("");
    let (real, agent) = (&project.real, project.agent());
    let real_bottom = descend(real, "top", true);
    let bottom = descend(&agent, "top", false);
    ["a.md", ".exrc"].into_iter().for_each(|name| write(&bottom, name));
    assert!(has(&real_bottom, "a.md") && !has(&real_bottom, ".exrc"));
    mkdirat(&bottom, "deeper", Mode::RWXU).unwrap();
    assert_eq!(errno(mkdirat(&real_bottom, "deeper", Mode::RWXU)), Errno::EXIST);
    write(&real_bottom, "host.md");
    crate::harness::eventually("the host's file shows", || has(&bottom, "host.md"));
    drop(bottom);

    project.unmount();
    real.sh("holdfs diff | grep -q +.exrc; holdfs approve --all --yes; holdfs verify");
    assert!(has(&real_bottom, ".exrc"));
    // The standard library would need a descriptor for each level.
    real.sh("rm -r top");
}
