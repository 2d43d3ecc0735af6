//! `--publish`. Each test has a network of its own, so its ports are free.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;

use serde_json::{Value, json};

use super::pinned;
use crate::harness::{Jail, Project, eventually, offline};

/// `echo.py ADDRESS PORT` returns once it listens. It repeats what it is sent, and then says `end`.
const ECHO: &str = r#"put echo.py 'import os, socket, sys, threading
address, port = sys.argv[1], int(sys.argv[2])
family = socket.AF_INET6 if ":" in address else socket.AF_INET
listener = socket.create_server((address, port), family=family)
def serve(client):
    with client:
        while data := client.recv(4096): client.sendall(data)
        client.sendall(b"end")
if os.fork() == 0:
    os.close(1); os.close(2)
    while True: threading.Thread(target=serve, args=[listener.accept()[0]]).start()'"#;

/// A connection that has carried bytes both ways.
#[track_caller]
fn converse(address: &str) -> TcpStream {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), [0; 4]);
    stream.set_read_timeout(Some(std::time::Duration::from_secs(180))).unwrap();
    stream.write_all(b"ping").and_then(|()| stream.read_exact(&mut answer)).unwrap();
    assert_eq!(&answer, b"ping");
    stream
}

#[track_caller]
fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).map(|_| text).unwrap()
}

fn is_closed(address: &str) -> bool {
    TcpStream::connect(address).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

#[test]
fn a_port_leads_from_the_hosts_loopback_to_a_server_at_any_local_address() {
    offline(|| {
        let project = Project::with(ECHO);
        let options = "--publish 3000 --publish 4001:3001 --publish 3002 --publish 3003";
        let mut jail = Jail::start(&project, options);
        assert_eq!(rest(TcpStream::connect("127.0.0.1:3000").unwrap()), "");
        assert!(project.real.sh("holdfs status").contains("nothing listens yet"));
        for server in ["127.0.0.1 3000", "::1 3001", "0.0.0.0 3002", ":: 3003"] {
            jail.sh(&format!("python3 echo.py {server}"));
        }
        for port in [3000, 4001, 3002, 3003] {
            for host in ["127.0.0.1", "[::1]"] {
                let stream = converse(&format!("{host}:{port}"));
                stream.shutdown(Shutdown::Write).unwrap();
                assert_eq!(rest(stream), "end");
            }
        }
        assert!(is_closed("127.0.0.2:3000") && is_closed("127.0.0.1:3001"));
        project.real.sh("holdfs revoke --publish 4001");
        assert!(is_closed("127.0.0.1:4001"));
        let open = converse("127.0.0.1:3000");
        jail.end().says("4001:3001");
        assert_eq!(rest(open), "");
        assert!(is_closed("127.0.0.1:3000"));
        let records = project.whole("", "connect failed");
        let of_first = records.iter().filter(|record| record["service"] == "publish 3000");
        let ops: Vec<_> = of_first.map(|record| &record["op"]).collect();
        assert_eq!(ops, ["connect", "failed", "connect", "connect", "connect"]);
    });
}

#[test]
fn status_gives_the_command_that_publishes_a_server_until_it_is_revoked() {
    offline(|| {
        let project = Project::with(ECHO);
        let mut jail = Jail::start(&project, "--net localhost:5432 --net a.test:8443");
        jail.sh("python3 echo.py ::1 3000");
        assert!(is_closed("127.0.0.1:3000"));
        let grant = "holdfs grant --publish 3000";
        let servers = |jail: &mut Jail| {
            let [outside, inside] =
                [project.real.sh("holdfs status --json"), jail.sh("holdfs status --json")].map(
                    |status| serde_json::from_str::<Value>(&status).unwrap()["servers"].take(),
                );
            assert_eq!(outside, inside);
            let shown = |server: &Value| json!([server["port"], server["url"], server["grant"]]);
            Vec::from_iter(outside.as_array().unwrap().iter().map(shown))
        };
        assert_eq!(servers(&mut jail), [json!([3000, null, grant])]);
        assert!(jail.sh("holdfs status").contains(grant));
        let status = project.real.sh("holdfs status");
        project.real.sh(status.lines().find(|line| line.trim() == grant).expect(&status));
        assert_eq!(servers(&mut jail), [json!([3000, "http://localhost:3000/", null])]);

        let open = converse("127.0.0.1:3000");
        project.real.sh("holdfs revoke --publish 3000");
        assert!(is_closed("127.0.0.1:3000") && is_closed("[::1]:3000"));
        assert_eq!(rest(open), "");

        project.real.sh(grant);
        let open = converse("127.0.0.1:3000");
        project.real.sh(&format!("{grant} --for 1s"));
        assert_eq!(rest(open), "");
        assert!(is_closed("127.0.0.1:3000"));
    });
}

#[test]
fn a_port_in_use_or_a_loop_is_an_error_before_the_command_starts() {
    offline(|| {
        let project = Project::with("");
        let run = |options: &str| project.real.exits(1, &format!("holdfs run {options} touch ran"));
        for address in ["127.0.0.1:3000", "[::1]:3000", "0.0.0.0:3000"] {
            let _taken = TcpListener::bind(address).unwrap();
            run("--publish 3000").says("is in use").says("--publish 3001:3000");
        }
        run("--publish 3000 --net localhost:3000").says("both need port 3000");
        let with_key = "KEY=made-up-key-0123456789 holdfs run --key KEY=localhost:3000";
        project.real.exits(1, &format!("{with_key} --publish 3000 touch ran")).says("both need");
        assert!(!project.real.has("ran"));

        let _jail = Jail::start(&project, "--publish 4000:3000 --net 127.0.0.1:4000");
        project.real.exits(1, "holdfs grant --net localhost:3000").says("both need port 3000");
        project.real.exits(1, "holdfs grant --publish 3000:4000").says("both need port 4000");
        assert!(is_closed("127.0.0.1:3000"));
    });
}

#[test]
fn a_connection_over_the_limit_is_closed_and_recorded() {
    offline(|| {
        let project = Project::with(ECHO);
        let mut jail = Jail::start(&project, "--publish 3000");
        jail.sh("python3 echo.py 127.0.0.1 3000");
        let _open: Vec<_> = (0..256).map(|_| converse("127.0.0.1:3000")).collect();
        assert_eq!(rest(TcpStream::connect("127.0.0.1:3000").unwrap()), "");
        assert_eq!(project.records("refuse"), ["refuse 256 connections are open"]);
    });
}

const VITE_APP: &str = r#"put package.json '{"type": "module"}'
put index.html '<h1></h1><script type="module" src="/main.js"></script>'
put text.js 'export default "first"'
put main.js 'import text from "./text.js"
const title = document.querySelector("h1")
const show = text => console.log("title:", title.textContent += " " + text)
show(text)
import.meta.hot.accept("./text.js", module => show(module.default))'"#;

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn chromium_shows_a_vite_dev_server_and_takes_its_hot_updates() {
    offline(|| {
        let project = Project::with(VITE_APP);
        let vite = Path::new(&pinned("vitest")).with_file_name("vite");
        let mut jail = Jail::start(&project, "");
        jail.sh(&format!("{} > /tmp/log 2>&1 &", vite.display()));
        let grant = "holdfs grant --publish 5173";
        eventually("Vite listens", || project.real.sh("holdfs status").contains(grant));
        project.real.sh(grant);
        project.scratch.sh("touch log");
        let _browser = project.scratch.spawn(
            r#"exec chromium --headless --no-sandbox --disable-gpu --no-first-run \
                --disable-background-networking --disable-component-update --disable-sync \
                --user-data-dir="$(mktemp -d)" --remote-debugging-port=0 --enable-logging=stderr \
                http://localhost:5173/ 2> log"#,
        );
        let logs = |text| eventually(text, || project.scratch.read("log").contains(text));
        logs("[vite] connected");
        logs("title:  first");
        jail.sh(r#"echo 'export default "second"' > text.js"#);
        // A page that was loaded again would have lost the first word.
        logs("title:  first second");
    });
}
