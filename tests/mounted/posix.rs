//! The agent view as an ordinary file system, whatever the verdict.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use rustix::fs::{FallocateFlags, XattrFlags};
use rustix::io::Errno;

use crate::harness::{Dir, NONE, Project, errno};

/// Runs `check` in a passing, a held and a private directory of the agent view.
fn under_each_verdict(check: impl Fn(&Dir)) {
    let project = Project::with("put package.json {}");
    project.agent().sh("mkdir docs .claude node_modules");
    for dir in ["docs", ".claude", "node_modules"] {
        println!("in {dir}");
        check(&project.dir(&format!("agent/{dir}")));
    }
}

#[test]
fn views_show_real_inode_numbers_owners_and_times() {
    let project =
        Project::with("put src/a.rs a; put .exrc b; ln -s src link; touch -d @1000.5 .exrc");
    let script = "stat -c '%n %i %f %h %u %g %s %.9Y %.9Z' src src/a.rs .exrc link; ls -i src";
    for view in [project.agent(), project.ide()] {
        assert_eq!(view.sh(script), project.real.sh(script));
    }
}

#[test]
fn file_made_in_a_view_has_its_real_inode_number_and_times() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put notes.md text");
    let script = "stat -c '%i %.9Y %.9Z' notes.md";
    assert_eq!(agent.sh(script), project.real.sh(script));
}

#[test]
fn times_and_modes_can_be_set() {
    under_each_verdict(|dir| {
        dir.sh("umask 027; put a.md text; mkdir sub; touch -d @1234.000000005 a.md sub");
        let expected = "640 1234.000000005\n750 1234.000000005";
        assert_eq!(dir.sh("stat -c '%a %.9Y' a.md sub"), expected);
        assert_eq!(dir.sh("chmod 400 a.md; stat -c %a a.md; cat a.md"), "400\ntext");
    });
}

#[test]
fn hashing_scanning_and_listing_leave_access_times_alone() {
    // `/dev/shm` keeps access times, which a disk may be mounted not to do.
    let project = Project::in_memory("put package.json {}");
    let agent = project.agent();
    agent.sh("for dir in docs .claude node_modules; do put $dir/a.md text; done");
    let paths = "docs docs/a.md .claude/a.md node_modules/a.md";
    agent.sh(&format!("touch -a -d @1000 {paths}; ls docs; cat docs/a.md"));
    project.real.sh("holdfs status");
    // A change makes the kernel ask for the times again.
    let times = agent.sh(&format!("touch -m {paths}; stat -c %X {paths}"));
    assert_eq!(times, ["1000"; 4].join("\n"));

    let read_by_host = project.real.sh("ls docs >&2; cat docs/a.md >&2; stat -c %X docs docs/a.md");
    assert!(read_by_host.lines().all(|time| time != "1000"), "{read_by_host}");
}

#[test]
fn reading_a_new_file_back_leaves_its_access_time_alone() {
    let project = Project::in_memory("mkdir .claude");
    let agent = project.agent();
    for path in ["a.md", ".claude/a.md"] {
        let file = agent.open(path);
        file.write_all_at(b"text", 0).unwrap();
        let script =
            format!("touch -a -d @1000 {path}; cat {path}; touch -m {path}; stat -c ' %X' {path}");
        assert_eq!(agent.sh(&script), "text 1000");
    }
}

#[test]
fn file_created_read_only_is_writable_through_its_descriptor() {
    under_each_verdict(|dir| {
        assert_eq!(dir.sh("umask 277; echo text > a.md; stat -c %a a.md; cat a.md"), "400\ntext");
    });
}

#[test]
fn sparse_writes_truncation_and_allocation_read_back() {
    under_each_verdict(|dir| {
        let file = dir.open("a.md");
        file.write_all_at(b"end", 5).unwrap();
        file.set_len(7).unwrap();
        rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, 9).unwrap();
        file.sync_all().unwrap();
        File::open(&dir.root).unwrap().sync_all().unwrap();
        assert_eq!(dir.read("a.md"), "\0\0\0\0\0en\0\0");
    });
}

#[test]
fn large_file_is_copied_whole_by_range() {
    under_each_verdict(|dir| {
        let content: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
        fs::write(dir.path("a.md"), &content).unwrap();
        let (from, to) = (dir.open("a.md"), dir.open("b.md"));
        while rustix::fs::copy_file_range(&from, None, &to, None, 1 << 20).unwrap() > 0 {}
        assert!(fs::read(dir.path("b.md")).unwrap() == content);
    });
}

#[test]
fn extended_attributes_can_be_set_listed_and_removed() {
    under_each_verdict(|dir| {
        let file = dir.open("a.md");
        let set = |flags| rustix::fs::fsetxattr(&file, "user.note", b"value", flags);
        assert_eq!(set(XattrFlags::CREATE), Ok(()));
        assert_eq!(set(XattrFlags::CREATE), Err(Errno::EXIST));
        let mut buffer = [0; 256];
        assert_eq!(rustix::fs::fgetxattr(&file, "user.note", &mut buffer[..2]), Err(Errno::RANGE));
        assert_eq!(rustix::fs::fgetxattr(&file, "user.note", &mut buffer), Ok(5));
        assert_eq!(&buffer[..5], b"value");
        let length = rustix::fs::flistxattr(&file, &mut buffer).unwrap();
        assert!(buffer[..length].split(|&byte| byte == 0).any(|name| name == b"user.note"));
        rustix::fs::fremovexattr(&file, "user.note").unwrap();
        assert_eq!(rustix::fs::fgetxattr(&file, "user.note", &mut buffer), Err(Errno::NODATA));
    });
}

#[test]
fn impossible_requests_get_the_usual_errors() {
    under_each_verdict(|dir| {
        dir.sh("put full/a.md text; mkdir empty");
        assert_eq!(errno(fs::remove_dir(dir.path("full"))), Errno::NOTEMPTY);
        assert_eq!(errno(fs::rename(dir.path("empty"), dir.path("full"))), Errno::NOTEMPTY);
        assert_eq!(errno(File::create_new(dir.path("full/a.md"))), Errno::EXIST);
        assert_eq!(errno(fs::remove_file(dir.path("missing.md"))), Errno::NOENT);
        assert_eq!(errno(File::create(dir.path("n".repeat(256)))), Errno::NAMETOOLONG);
        fs::rename(dir.path("full"), dir.path("empty")).unwrap();
        assert_eq!(dir.sh("find . -type f"), "./empty/a.md");
    });
}

#[test]
fn directory_with_only_a_held_file_is_not_empty() {
    let project = Project::with("mkdir app");
    let agent = project.agent();
    agent.sh("put app/.exrc text");
    assert_eq!(errno(fs::remove_dir(agent.path("app"))), Errno::NOTEMPTY);
}

#[test]
fn link_counts_follow_links_and_unlinks() {
    under_each_verdict(|dir| {
        let file = dir.open("a.md");
        for (step, count) in [("ln a.md b.md", 2), ("rm a.md", 1), ("rm b.md", 0)] {
            dir.sh(step);
            assert_eq!(file.metadata().unwrap().nlink(), count, "{step}");
        }
    });
}

#[test]
fn link_counts_of_directories_follow_what_each_view_shows() {
    let project = Project::with("put app/.vscode/tasks.json old; mkdir app/src");
    let (agent, ide) = (project.agent(), project.ide());
    let counts = "stat -c %h . app .venv .venv/lib | xargs";
    agent.sh("mkdir -p .venv/bin .venv/lib .venv/gone; put .venv/a.py a; rmdir .venv/gone
        rm -r app/.vscode");
    assert_eq!(agent.sh(counts), "4 3 4 2");
    assert_eq!(ide.sh(counts), "4 4 4 2");
    assert_eq!(agent.sh(&format!("mv .venv/bin .venv/lib; {counts}")), "4 3 3 3");
}

#[test]
fn large_directory_can_be_emptied_while_it_is_listed() {
    under_each_verdict(|dir| {
        // Long names fill several replies.
        dir.sh("seq -f '%0240g.md' 250 | xargs touch");
        let entries = fs::read_dir(&dir.root).unwrap();
        let removed = entries.map(|entry| fs::remove_file(entry.unwrap().path()).unwrap()).count();
        assert_eq!(removed, 250);
        assert_eq!(dir.sh("ls -A"), "");
    });
}

#[test]
fn concurrent_appends_all_arrive() {
    under_each_verdict(|dir| {
        dir.sh("for w in a b c d; do
                    (for n in $(seq 50); do echo $w$n >> log.md; done) &
                done; wait");
        assert_eq!(dir.sh("sort -u log.md | wc -l"), "200");
    });
}

#[test]
fn held_program_can_be_run() {
    let project = Project::with("");
    assert_eq!(project.agent().sh("cp /bin/sh shell; ./shell -c 'echo ran'"), "ran");
    assert_eq!(project.held(), ["shell"]);
}

#[test]
fn reading_changes_nothing() {
    let project = Project::with("put .exrc text; put src/a.rs text");
    let agent = project.agent();
    agent.sh("grep -r text .; : >> .exrc");
    assert_eq!(project.held(), NONE);
    let size = "stat -f -c '%S %b' .";
    assert_eq!(agent.sh(size), project.real.sh(size));
}

#[test]
fn new_private_file_is_as_new_as_its_making_and_a_mere_look_leaves_none() {
    let project = Project::with("put package.json {}");
    project.agent().sh("mkdir node_modules; not test -e node_modules/a.js; sleep 0.05
        touch earlier.md; sleep 0.05; : > node_modules/a.js
        test node_modules/a.js -nt earlier.md; not test -e node_modules/b.js");
    project.unmount();
    assert_eq!(project.real.sh(r#"ls "$XDG_STATE_HOME"/holdfs/*/holding/objects | wc -l"#), "2");
}
