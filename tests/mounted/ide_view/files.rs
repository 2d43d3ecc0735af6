//! What an editor does with files in the IDE view: making, renaming and trashing them, and caches.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use crate::harness::{NONE, Project, Snapshot, errno, eventually};

fn reject(project: &Project) {
    project.real.sh(&format!("holdfs reject {}", project.only_change().id));
}

fn read_from_start(file: &File) -> std::io::Result<String> {
    let mut buffer = [0; 100];
    let length = file.read_at(&mut buffer, 0)?;
    Ok(String::from_utf8_lossy(&buffer[..length]).trim_end().into())
}

#[test]
fn new_gated_file_reads_as_empty_and_keeps_its_attributes_through_saves() {
    for path in ["deploy.sh", ".env", ".vscode/launch.json"] {
        let project = Project::with("");
        let ide = project.ide();
        let look = format!("stat -c '%s %a %y %z' {path}; cat {path}");
        let made = ide.sh(&format!("mkdir -p .vscode; : > {path}; {look}"));
        assert!(made.starts_with("0 644 "), "{made}");
        for save in [
            format!("put {path} A=1"),
            format!("printf 'A=1\\nB=2\\n' > {path}.tmp; mv {path}.tmp {path}"),
            format!("chmod +x {path}; echo C=3 | cat >> {path}; cp {path} \"$SCRATCH/copy\""),
        ] {
            assert_eq!(ide.sh(&format!("{save}; {look}")), made, "{save}");
        }
        assert_eq!(project.scratch.read("copy"), "");
        ide.exits(126, &format!("./{path}"));
        project.approve();
        ide.comes_to(&format!("cat {path}"), "A=1\nB=2\nC=3");
    }
}

#[test]
fn file_whose_emptiness_would_mislead_a_tool_is_refused() {
    let project = Project::in_git("put a.txt a");
    let ide = project.ide();
    for path in [".npmignore", "app.dockerignore", "Makefile.bak", ".git/commondir.x", ".venv/a"] {
        ide.sh(&format!("put {path} text; denied cat {path}"));
    }
}

#[test]
fn rejected_file_that_undo_puts_back_does_not_look_empty() {
    let project = Project::with("");
    let ide = project.ide();
    ide.sh("put run.sh mine");
    reject(&project);
    project.real.sh("holdfs undo --rejected --yes");
    ide.comes_to("denied cat run.sh; stat -c %s run.sh", "5");
}

#[test]
fn descriptors_from_before_a_file_was_gated_do_not_show_it() {
    let project = Project::with("");
    let ide = project.ide();
    let mut writer = ide.open(".a.swp");
    writer.write_all(b"echo unapproved\n").unwrap();
    assert_eq!(ide.read(".a.swp"), "echo unapproved");
    ide.sh("mv .a.swp run.sh; denied cat run.sh");
    eventually("the descriptor is refused", || read_from_start(&writer).is_err());
    drop(writer);
    ide.comes_to("cat run.sh", "");

    let reader = File::open(ide.path("run.sh")).unwrap();
    ide.sh("echo more >> run.sh");
    assert_eq!(read_from_start(&reader).unwrap(), "");
    reject(&project);
    assert_eq!(read_from_start(&reader).unwrap(), "");
}

#[test]
fn rejection_gives_the_file_a_later_time_in_the_editors_view_alone() {
    let project = Project::with("put .exrc old; touch -d 2001-01-01 .exrc");
    let (agent, ide) = (project.agent(), project.ide());
    let time = "stat -c %.3Y .exrc";
    let first = project.real.sh(time);
    agent.sh("put .exrc agents");
    reject(&project);
    assert_eq!(ide.sh(time), first, "the editor never had the agent's text");

    let mut last = first.clone();
    for (save, then) in
        [("put .exrc new", ":"), ("sed -i s/o/O/ .exrc", ":"), ("put .exrc new", "echo x >> .exrc")]
    {
        assert_eq!(ide.sh(&format!("{save}; {time}")), last, "a save must not cause a reload");
        project.only_change();
        agent.sh(then);
        reject(&project);
        eventually("the time changes", || ide.sh(time) != last);
        let now = ide.sh(time);
        assert!(now.parse::<f64>().unwrap() > last.parse().unwrap(), "{now} after {last}");
        last = now;
    }
    assert_eq!((project.real.sh(time), &*ide.read(".exrc")), (first, "old"));
    ide.sh("put .exrc new");
    project.approve();
    ide.comes_to("cat .exrc", "new");
    assert_ne!(ide.sh(time), last);
}

#[test]
fn rename_to_a_gated_name_is_one_change_that_a_rejection_takes_back() {
    for (rename, paths) in [
        ("mv notes.txt notes.sh", ["notes.sh", "notes.txt"]),
        ("chmod +x notes.txt; mv notes.txt notes.sh", ["notes.sh", "notes.txt"]),
        ("mv notes.txt a.sh; mv a.sh notes.sh", ["notes.sh", "notes.txt"]),
        ("put new.txt mine; mv new.txt notes.sh", ["new.txt", "notes.sh"]),
    ] {
        let project = Project::with("put notes.txt mine");
        let ide = project.ide();
        let old = paths.into_iter().find(|path| path.ends_with(".txt")).unwrap();
        let script =
            format!("{rename}; not test -e {old}; denied cat notes.sh; stat -c %s notes.sh");
        assert_eq!(ide.sh(&script), "5", "{rename}");
        assert_eq!(project.only_change().paths, paths, "{rename}");
        reject(&project);
        ide.comes_to(&format!("test ! -e notes.sh; cat {old}"), "mine");

        ide.sh(&format!("mv {old} notes.sh"));
        project.approve();
        assert_eq!(project.real.sh(&format!("test ! -e {old}; cat notes.sh")), "mine");
    }
}

#[test]
fn old_name_waits_no_longer_than_the_new_one() {
    for (then, left) in [
        ("mv notes.sh notes.txt", "notes.txt"),
        ("mv notes.sh notes.md", "notes.md"),
        ("rm notes.sh", ""),
    ] {
        let project = Project::with("put notes.txt mine");
        let ide = project.ide();
        assert_eq!(ide.sh(&format!("mv notes.txt notes.sh; {then}; ls")), left);
        assert_eq!(project.real.sh("ls"), left, "{then}");
        assert_eq!(project.held(), NONE, "{then}");
    }
}

#[test]
fn save_by_way_of_other_names_leaves_none_of_them_behind() {
    for (save, held, changed) in [
        ("put out.txt new; mv out.txt .exrc", &[".exrc"][..], &NONE[..]),
        ("put out.txt new; rm .exrc; mv out.txt .exrc", &[".exrc"], &NONE),
        ("put tmp1.txt new; mv tmp1.txt run.sh", &["run.sh"], &NONE),
        (
            "put .exrc___jb_tmp___ new; mv .exrc .exrc___jb_old___; mv .exrc___jb_tmp___ .exrc
            rm .exrc___jb_old___",
            &[".exrc"],
            &NONE,
        ),
        ("mv a.txt a.txt.bak; put a.txt new; rm a.txt.bak", &NONE, &["a.txt"]),
    ] {
        let project = Project::with("put .exrc old; put a.txt old");
        let before = Snapshot::of(&project.real);
        project.ide().sh(save);
        assert_eq!(project.held(), held, "{save}");
        assert_eq!(before.changed(), changed, "{save}");
    }
}

const FOLDER: &str = "put app/a.js one; put app/lib/b.js two; put app/run.sh 'echo ran'";

#[test]
fn source_in_a_moved_folder_is_read_and_edited_and_its_script_is_not_read() {
    let project = Project::with(FOLDER);
    let (before, ide) = (Snapshot::of(&project.real), project.ide());
    assert_eq!(ide.sh("cat app/a.js; mv app web; cat web/a.js web/lib/b.js"), "one\none\ntwo");
    ide.sh("denied cat web/run.sh; put web/new.sh new; test ! -s web/new.sh; cat web/new.sh");
    ide.sh("put web/a.js first; put web/a.js second; sed -i s/two/2/ web/lib/b.js; put web/c.js 3");
    assert_eq!(ide.sh("cat web/a.js web/lib/b.js web/c.js"), "second\n2\n3");
    assert_eq!(before.changed(), NONE);
    project.approve();
    assert_eq!(project.real.sh("ls; cat web/a.js"), "web\nsecond");
}

#[test]
fn folder_that_is_moved_back_holds_nothing() {
    let project = Project::with(FOLDER);
    let ide = project.ide();
    assert_eq!(ide.sh("mv app web; mv web app; put app/a.js edited; sh app/run.sh"), "ran");
    assert_eq!(project.real.read("app/a.js"), "edited");
    assert_eq!(project.held(), NONE);
}

#[test]
fn hosts_private_files_stay_behind_when_their_folder_moves() {
    let project = Project::with("put app/a.py one; put app/__pycache__/a.pyc hosts");
    let (before, ide) = (Snapshot::of(&project.real), project.ide());
    ide.sh("ls -lR; mv app web");
    ide.comes_to("find . -type f; test ! -e web/__pycache__; cat web/a.py", "./web/a.py\none");
    assert_eq!(project.held(), ["app", "app/a.py", "web/a.py"]);
    ide.sh("test ! -e app; mv web app");
    ide.comes_to("cat app/__pycache__/a.pyc", "hosts");
    assert_eq!((project.held(), project.status().private), (vec![], vec![]));

    ide.sh("mv app web");
    reject(&project);
    ide.comes_to("cat app/__pycache__/a.pyc", "hosts");
    assert_eq!(before.changed(), NONE);
    ide.sh("mv app web");
    project.approve();
    assert_eq!(project.real.sh("find . -type f | sort"), "./app/__pycache__/a.pyc\n./web/a.py");
}

#[test]
fn moved_source_is_no_longer_read_once_its_own_verdict_is_hold() {
    let manifest = r#"put "$REAL/package.json" '{"scripts": {"prepare": "node web/a.js"}}'"#;
    for (change, path) in [
        ("chmod +x web/a.js", "web/a.js"),
        ("mv web/a.js web/a.sh", "web/a.sh"),
        ("ln web/a.js web/a.sh", "web/a.sh"),
        ("mv web .vscode", ".vscode/a.js"),
        (manifest, "web/a.js"),
    ] {
        let project = Project::with(FOLDER);
        let ide = project.ide();
        ide.sh("mv app web; put web/a.js unapproved");
        let earlier = File::open(ide.path("web/a.js")).unwrap();
        assert_eq!(read_from_start(&earlier).unwrap(), "unapproved");
        ide.sh(change);
        eventually("the file is refused", || fs::read(ide.path(path)).is_err());
        assert_eq!(errno(fs::read(ide.path(path))), Errno::ACCESS, "{change}");
        assert_eq!(errno(read_from_start(&earlier)), Errno::ACCESS, "{change}");
        project.real.sh("holdfs reject --all --yes");
        assert_eq!(errno(read_from_start(&earlier)), Errno::ACCESS, "{change}");
    }
}

/// Prints what a mapping of `web/a.js` has after its argument, a command, has run. The kernel sends
/// SIGBUS for a page that it may not read, so a child does the looking.
const MAP: &str = r#"map() { python3 -c '
import mmap, os, sys
pages = mmap.mmap(os.open("web/a.js", os.O_RDONLY), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
assert pages[:3] == b"one" and os.system(sys.argv[1]) == 0
if os.fork() == 0:
    os.write(1, pages[:3])
    os._exit(0)
os.wait()' "$1"; }
"#;

#[test]
fn mapping_of_moved_source_never_shows_what_is_written_once_it_is_gated() {
    let write = "printf two 1<> web/a.js";
    let project = Project::with(FOLDER);
    let ide = project.ide();
    assert_eq!(ide.sh(&format!("{MAP} mv app web; map '{write}'")), "two");
    let gate = "printf one 1<> web/a.js; ulimit -c 0; map 'chmod +x web/a.js";
    let seen = ide.sh(&format!("{MAP} {gate}; {write}'"));
    assert!(["", "one"].contains(&&*seen), "{seen}");
}

/// What the FreeDesktop.org specification has a program do on a mount other than its home's.
const TRASH: &str = r#"T=.Trash-$(id -u)
trash() {
    mkdir -p -m 700 $T $T/files $T/info
    printf '[Trash Info]\nPath=%s\n' "$1" > "$T/info/$1.trashinfo"; mv "$1" "$T/files/$1"
}
restore() { mv "$T/files/$1" "$(sed -n 's/^Path=//p' "$T/info/$1.trashinfo")"; rm "$T/info/$1".*; }
"#;

#[test]
fn trashing_is_judged_as_a_deletion_and_restoring_takes_it_back() {
    for (path, held, gone) in [
        ("a.txt", &NONE[..], true),
        ("docs", &NONE, true),
        (".exrc", &[".exrc"], false),
        ("app", &["app", "app/a.js", "app/lib", "app/lib/b.js", "app/run.sh"], false),
    ] {
        let project =
            Project::in_git(&format!("{FOLDER}; put a.txt a; put docs/a.md a; put .exrc a"));
        let ide = project.ide();
        ide.sh(&format!("{TRASH} trash {path}; not test -e {path}; lacks Trash ls -A"));
        assert_eq!(project.held(), held);
        assert_eq!(project.real.has(path), !gone);
        project.real.sh("lacks Trash ls -A");
        ide.sh(&format!("{TRASH} restore {path}"));
        assert_eq!(project.held(), NONE, "{path}");
        assert_eq!(project.real.sh("git status --porcelain"), "", "{path}");
    }
}

#[test]
fn undo_brings_back_what_was_trashed() {
    let project = Project::with("put a.txt mine");
    project.ide().sh(&format!("{TRASH} trash a.txt"));
    let run = project.whole("", "mount")[0]["seq"].to_string();
    project.real.sh(&format!("test ! -e a.txt; holdfs undo --yes --run {run}"));
    assert_eq!(project.real.read("a.txt"), "mine");
}

#[test]
fn nothing_in_the_trash_can_be_read_or_run_but_its_records() {
    let project = Project::with("put a.txt a");
    let ide = project.ide();
    ide.sh(&format!(
        "{TRASH} trash a.txt; denied cat $T/files/a.txt
        for file in $T/files/run.sh $T/info/conftest.py $T/files/a.trashinfo $T/files/a~; do
            put $file 'echo ran'; chmod +x $file; denied cat $file; not test -x $file
        done
        ln -s ../../a.txt $T/files/link; not readlink $T/files/link
        mv $T/files/run.sh run.sh; lacks ran cat run.sh; rm -r $T"
    ));
    assert_eq!(project.held(), ["run.sh"]);
}

#[test]
fn caches_that_nothing_runs_are_the_views_own() {
    let project = Project::with("put .eslintcache hosts; put .pytest_cache/v/cache/nodeids hosts");
    let (before, agent, ide) = (Snapshot::of(&project.real), project.agent(), project.ide());
    let file = ide.open(".eslintcache");
    file.write_all_at(b"H", 0).unwrap();
    assert_eq!(read_from_start(&file).unwrap(), "Hosts");
    ide.sh("put api/pytest-cache-files-x1/README.md mine; mv api/pytest-cache-files-x1 api/.pytest_cache");
    for path in
        [".pytest_cache/v/cache/nodeids", ".ruff_cache/0.1.0/12", ".coverage", "a.tsbuildinfo"]
    {
        agent.sh(&format!("put {path} agents"));
        assert_eq!(ide.sh(&format!("put {path} mine; cat {path}")), "mine");
    }
    for write in [
        "touch .pytest_cache/conftest.py",
        "mv .coverage .pytest_cache/conftest.py",
        "ln .coverage .pytest_cache/conftest.py",
        "chmod +x .coverage",
        "mkdir __pycache__",
    ] {
        ide.sh(&format!("fails_saying 'Read-only file system' {write}"));
    }
    ide.sh("put .mypy_cache/missing_stubs package; denied cat .mypy_cache/missing_stubs");
    assert_eq!(project.held(), NONE);
    assert_eq!(before.changed(), ["api"]);
}
