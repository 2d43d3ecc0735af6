//! `grant PATH` hands a running jail something from outside the project.

use crate::harness::{Jail, Project, eventually};

#[test]
fn a_file_appears_at_its_own_path_without_its_neighbours() {
    let project = Project::with("put '../home/My Pictures/shot 1.png' picture");
    project.scratch.sh("put 'home/My Pictures/token' marker; ln -s 'My Pictures' home/pictures");
    let mut jail = Jail::start(&project, "");
    jail.fails("cat ../home/pictures/shot*", "No such file");
    project.real.sh("holdfs grant ~/pictures/'shot 1.png'");
    assert_eq!(jail.sh("cat ../home/pictures/* ../home/My*/*"), "picture\npicture");
    jail.fails("echo >> '../home/My Pictures/shot 1.png'", "Read-only");
    let path = project.scratch.path("home/My Pictures/shot 1.png");
    let records = ["grant", "read"].map(|op| format!("{op} {}", path.display()));
    assert_eq!(project.records("grant read"), records);

    jail.sh("exec 3< ../home/pictures/'shot 1.png'");
    project.real.sh("holdfs revoke ~/pictures/'shot 1.png'");
    jail.fails("cat <&3", "Permission denied");
    project.real.sh("holdfs grant ~/pictures/'shot 1.png'");
    assert_eq!(jail.sh("cat ../home/pictures/*"), "picture");
}

#[test]
fn the_jails_root_stays_read_only_after_a_path_is_made_in_it() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "");
    jail.fails("cat /etc/fstab", "No such file");
    project.real.sh("holdfs grant /etc/fstab");
    jail.sh("cat /etc/fstab");
    jail.fails("touch /etc/new", "Read-only");
}

#[test]
fn a_grant_within_a_directory_outlasts_the_directorys_own() {
    let project = Project::with("put ../docs/sub/a.txt a; put ../docs/sub/b.txt marker");
    let mut jail = Jail::start(&project, "");
    project.real.sh("holdfs grant ../docs; holdfs grant ../docs/sub/a.txt");
    assert_eq!(jail.sh("cat ../docs/sub/*"), "a\nmarker");
    project.real.sh("holdfs grant --for 1ms ../docs");
    eventually("the grant expires", || !jail.attempt("cat ../docs/sub/b.txt").0);
    jail.fails("ls ../docs/sub", "Permission denied");
    assert_eq!(jail.sh("cat ../docs/sub/a.txt"), "a");
}

#[test]
fn a_directory_that_the_host_has_replaced_is_granted_as_it_is_now() {
    let project = Project::with("put ../shots/a.txt old");
    let mut jail = Jail::start(&project, "--read ../shots");
    project.real.sh("holdfs revoke ../shots; mv ../shots ../old; put ../shots/a.txt new");
    project.real.sh("holdfs grant ../shots/a.txt");
    assert_eq!(jail.sh("cat ../shots/a.txt"), "new");
}

#[test]
fn only_the_named_run_gets_the_path() {
    let project = Project::with("put ../shot.png picture");
    let (mut first, mut second) = (Jail::start(&project, ""), Jail::start(&project, ""));
    let number = &project.whole("", "start")[1]["seq"];
    project.real.sh(&format!("holdfs grant --run {number} ../shot.png"));
    assert_eq!(second.sh("cat ../shot.png"), "picture");
    first.fails("cat ../shot.png", "No such file");
}

#[test]
fn the_agents_symlink_cannot_lead_the_mount_point_into_the_project() {
    let project = Project::with("put ../shots/a.txt picture");
    let mut jail = Jail::start(&project, "");
    jail.sh("ln -s \"$PWD\" ../shots; touch ../shots/through-the-link.txt");
    project.real.sh("rm through-the-link.txt");
    project.real.exits(1, "holdfs grant ../shots/a.txt").says("something of its own");
    assert_eq!(jail.sh("ls"), "");
    assert!(project.real.sh("holdfs status").contains("nothing is granted"));
    jail.sh("rm ../shots");
    project.real.sh("holdfs grant ../shots/a.txt");
    assert_eq!(jail.sh("cat ../shots/a.txt"), "picture");
}

#[test]
fn a_directory_comes_without_the_state_and_the_views_in_it() {
    let project = Project::with("put .env marker");
    project.real.sh("put ../state/notes a; mkdir ../home/view; holdfs mount ../home/view");
    project.scratch.sh("test -s home/view/.env; test -d state/holdfs");
    let mut jail = Jail::start(&project, "");
    project.real.sh("holdfs grant ../state ../home");
    assert_eq!(jail.sh("ls ../state; ls ../home"), "notes");
}
