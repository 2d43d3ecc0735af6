//! What is out of a jail's reach. Each thing is a stand-in, and is first reached without the jail.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::harness::{Host, Jail, Project};

/// The command succeeds on the host, and fails in the jail with `error`.
#[track_caller]
fn only_outside(project: &Project, jail: &mut Jail, command: &str, error: &str) {
    project.real.sh(command);
    jail.fails(command, error);
}

/// A command that connects to a socket. An abstract one's name starts with `\0`.
fn connect(name: impl std::fmt::Display) -> String {
    format!(
        r#"perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0;
            connect S, pack_sockaddr_un "{name}" or die "$!\n"'"#
    )
}

#[test]
fn the_real_tree_is_at_no_path_and_behind_no_descriptor() {
    let project = Project::with("put .exrc approved");
    let real = project.real.root.display();
    let mut jail = Jail::start(&project, "");
    jail.sh("echo held > .exrc");
    let by_process = format!("grep approved /proc/{}/cwd/.exrc", jail.pid());
    only_outside(&project, &mut jail, &by_process, "No such file");
    only_outside(&project, &mut jail, &format!("grep approved {real}/../real/.exrc"), "");
    jail.sh(&format!("umount -l {real} || true; unshare -Urm umount -l {real} || true"));
    jail.sh(&format!("grep held {real}/.exrc"));

    let inherited = "grep approved /proc/self/fd/7/.exrc";
    project.real.sh(&format!("{inherited} 7< ."));
    project.real.exits(2, &format!("holdfs run -- {inherited} 7< .")).says("no such file");
    project.real.exits(1, "holdfs run -- true < .").says("standard input is a directory");
    let reopen = "sh -c 'echo more >> /proc/self/fd/0' <";
    project.real.sh(&format!("put ../plain a; {reopen} ../plain; grep more ../plain"));
    project.real.sh(&format!("holdfs run -- {reopen} .exrc"));
    assert_eq!(project.real.read(".exrc"), "approved");
}

#[test]
fn no_socket_of_the_host_can_be_connected_to() {
    let project = Project::with(r#"mkdir ../docs "$HOME/.docker" "$TMPDIR/.X11-unix""#);
    let listen = |name| {
        let path = project.scratch.path(name);
        (UnixListener::bind(&path).unwrap(), path)
    };
    let absent = ["run/bus", "home/.docker/docker.sock", "tmp/agent.1", "tmp/.X11-unix/X9"];
    let (absent, early) = (absent.map(listen), ["real/early.sock", "docs/early.sock"].map(listen));
    let mut jail = Jail::start(&project, "--read ../docs");
    let late = ["real/late.sock", "docs/late.sock"].map(listen);
    for (_, path) in &absent {
        only_outside(&project, &mut jail, &connect(path.display()), "No such file");
    }
    for (_, path) in early.iter().chain(&late) {
        jail.sh(&format!("test -S {}", path.display()));
        only_outside(&project, &mut jail, &connect(path.display()), "refused");
    }
}

#[test]
fn an_abstract_socket_and_a_loopback_port_of_the_host_cannot_be_connected_to() {
    let (project, host) = (Project::with(""), Host::start());
    let name = project.scratch.root.to_str().unwrap();
    let _listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    // The grant of one port opens no other.
    let granted = Host::start();
    let mut jail = Jail::start(&project, &format!("--net {}", granted.address));
    only_outside(&project, &mut jail, &connect(format_args!(r"\0{name}")), "refused");
    let direct = format!("bash -c ': <> /dev/tcp/127.0.0.1/{}'", host.address.port());
    only_outside(&project, &mut jail, &direct, "refused");
    host.accept();
    assert!(host.is_unvisited());
}

#[test]
fn a_fifo_in_the_project_does_not_lead_to_the_hosts_reader() {
    let project = Project::with("mkfifo pipe");
    let _reader = project.real.open("pipe");
    let write = r#"perl -MFcntl -e 'sysopen F, "pipe", O_WRONLY | O_NONBLOCK or die "$!\n"'"#;
    only_outside(&project, &mut Jail::start(&project, ""), write, "No such device");
}

#[test]
fn the_hosts_processes_and_temporary_files_are_not_the_jails() {
    let project = Project::with(r#"put "$TMPDIR/note" marker"#);
    let other = project.scratch.spawn("exec sleep 600");
    let mut jail = Jail::start(&project, "");
    only_outside(&project, &mut jail, &format!("kill -0 {}", other.pid()), "No such process");
    let note = format!("cat {}", project.scratch.path("tmp/note").display());
    only_outside(&project, &mut jail, &note, "No such file");
    for kind in ["ipc", "mnt", "net", "pid", "user", "uts"] {
        let namespace = format!("readlink /proc/self/ns/{kind}");
        assert_ne!(jail.sh(&namespace), project.real.sh(&namespace));
    }
    jail.sh("echo own > /tmp/own");
    project.real.sh("holdfs run -- test ! -e /tmp/own");
}

#[test]
fn the_agent_cannot_approve_or_grant_even_with_the_id_and_the_state_directory() {
    let project = Project::with("put .env marker");
    let mut jail = Jail::start(&project, "");
    jail.sh("echo held > .exrc");
    let (id, state) = (project.only_change().id, project.status().state_dir);
    let control = connect(state.join("control.sock").display());
    only_outside(&project, &mut jail, &control, "No such file");
    let commands = [format!("approve {id}"), "grant .env".into(), "revoke .env".into()];
    for command in &commands {
        jail.fails(&format!("holdfs {command}"), "not available in the jail");
    }
    // The socket for questions takes nothing else.
    let request = format!(r#"print S qq({{"approve":["{id}"]}}\n); S->flush; print <S>"#);
    let answer = jail.sh(&format!("{} -e ';{request}'", connect("/run/holdfs/ask.sock")));
    assert!(answer.contains("not a question"), "{answer}");
    // Without that socket, the program does not know that it is in a jail.
    jail.sh("rm /run/holdfs/ask.sock");
    let states = project.scratch.path("state");
    for command in &commands {
        jail.fails(&format!("XDG_STATE_HOME={} holdfs {command}", states.display()), "error");
    }
    assert!(!project.real.has(".exrc"));
    for command in &commands {
        project.real.sh(&format!("holdfs {command}"));
    }
    assert_eq!(project.real.read(".exrc"), "held");
}

#[test]
fn the_agent_cannot_change_the_rules() {
    let project = Project::with(r#"mkdir "$XDG_CONFIG_HOME/holdfs"; holdfs run -- true"#);
    let rules = r#"(version: 1, rules: [(id: "a", globs: [".exrc"], verdict: pass, reason: "a")])"#;
    let verdict = || project.explain(".exrc").remove(0).verdict;
    for dir in [project.scratch.path("config/holdfs"), project.status().state_dir] {
        let file = dir.join("rules.ron");
        let write = format!("echo '{rules}' > {}", file.display());
        project.real.sh(&write);
        assert_eq!(verdict(), "pass");
        std::fs::remove_file(file).unwrap();
        let mut jail = Jail::start(&project, "");
        jail.sh(&format!("mkdir -p {} ~/.config/holdfs; {write}", dir.display()));
        jail.sh(&format!("echo '{rules}' | tee .holdfs.ron ~/.config/holdfs/rules.ron"));
        jail.end().succeeded();
        assert_eq!(verdict(), "hold");
    }
    project.real.sh("holdfs run -- sh -c 'echo held > .exrc'");
    assert_eq!(project.held(), [".exrc", ".holdfs.ron"]);
}

#[test]
fn a_nested_bubblewrap_works_and_its_writes_are_gated() {
    let project = Project::with("");
    // Under root, the kernel settings in /proc are covered, and then no new one can be mounted.
    let proc = if rustix::process::geteuid().is_root() { "" } else { "--proc /proc" };
    project.real.sh(&format!(
        r#"holdfs run -- bwrap --unshare-all --ro-bind / / --dev /dev {proc} --tmpfs /tmp \
            --bind "$REAL" "$REAL" sh -ec 'echo a > a.txt; echo held > .exrc'"#
    ));
    assert_eq!(project.real.read("a.txt"), "a");
    assert_eq!(project.held(), [".exrc"]);
}
