//! `holdfs edit`, with a stand-in for the server. Each test has a network of its own.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::{Signal, kill_process};

use crate::harness::{Job, PROMPT, Project, Terminal, eventually, offline};

/// It runs the body of a POST as a script, answers a GET with the request's head, and echoes on a
/// WebSocket. Like the real servers, it prints an address that is of no use.
const STAND_IN: &str = r#"#!/usr/bin/python3
import http.server, os, subprocess, sys
os.environ["COMMAND"] = " ".join(sys.argv)
if "--install-extension" in sys.argv:
    name = sys.argv[sys.argv.index("--install-extension") + 1]
    print("installed", open(name).read() if name.endswith(".vsix") else name)
    sys.exit()
if "--fail" in sys.argv: sys.exit("the server has failed")
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def answer(self, body):
        self.send_response(200); self.send_header("Content-Length", len(body)); self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        print(self.requestline, self.headers, flush=True)
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\n" + self.rfile.read(4))
            self.close_connection = True
        else: self.answer(f"{self.requestline}\n{self.headers}".encode())
    def do_POST(self):
        script = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(subprocess.run(["sh", "-c", script], stdout=-1, stderr=-2).stdout)
    def log_message(self, *_): pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Handler)
print("Authentication is disabled", flush=True)
try: server.serve_forever()
except KeyboardInterrupt: sys.exit(130)"#;

/// A project whose home has the stand-in as `~/stand-in`, and as `~/bin/code-server`.
fn project(setup: &str) -> Project {
    let project = Project::with(setup);
    std::fs::write(project.scratch.path("home/stand-in"), STAND_IN).unwrap();
    project.real.sh("cd ~; chmod +x stand-in; mkdir bin; cp stand-in bin/code-server");
    project
}

/// No server that is installed on the machine comes first.
const HOLDFS: &str = r#"env PATH="$HOME/bin:$PATH" holdfs"#;

struct Editor<'a> {
    project: &'a Project,
    job: Job,
    url: String,
}

impl<'a> Editor<'a> {
    #[track_caller]
    fn start(project: &'a Project, options: &str) -> Self {
        Self::start_as(project, &format!("exec {HOLDFS} edit {options}"))
    }

    #[track_caller]
    fn start_as(project: &'a Project, script: &str) -> Self {
        project.scratch.sh(": > address");
        let mut job = project.real.spawn(&format!(r#"{script} > "$SCRATCH/address""#));
        let printed = || std::fs::read_to_string(project.scratch.path("address")).unwrap();
        eventually("the address is printed", || printed().ends_with('\n') || !job.is_running());
        if !job.is_running() {
            panic!("{}", job.wait());
        }
        let editor = Self { project, job, url: printed().trim_end().into() };
        editor.curl(&format!("--fail --location --cookie-jar jar '{}'", editor.url));
        editor
    }

    fn origin(&self) -> &str {
        self.url.split_once("/?").unwrap().0
    }

    fn secret(&self) -> &str {
        self.url.split_once('=').unwrap().1
    }

    fn port(&self) -> u16 {
        self.origin().rsplit_once(':').unwrap().1.parse().unwrap()
    }

    /// curl keeps its cookies in a jar, as a browser does.
    #[track_caller]
    fn curl(&self, arguments: &str) -> String {
        self.project.scratch.sh(&format!("curl --silent --show-error --cookie jar {arguments}"))
    }

    /// Runs a script as a process of the server's.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.curl(&format!("--data-binary @- {} <<'END'\n{script}\nEND", self.origin()))
    }

    /// The response to bytes that are sent as they are.
    fn exchange(&self, request: &str) -> String {
        let (mut stream, mut response) =
            (TcpStream::connect(("127.0.0.1", self.port())).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).map(|_| response).unwrap()
    }

    /// Returns what it wrote to standard error.
    #[track_caller]
    fn interrupt(self) -> String {
        kill_process(self.job.pid(), Signal::INT).unwrap();
        let outcome = self.job.wait();
        assert_eq!(outcome.code, Some(0), "{outcome}");
        outcome.stderr
    }
}

#[test]
fn the_server_works_in_a_jail_on_the_agent_view_and_cannot_approve() {
    offline(|| {
        let project = project("git init -q; put src/a.txt a; put .env marker");
        let editor = Editor::start_as(&project, &format!("cd src; exec {HOLDFS} edit"));
        assert_eq!(editor.sh("pwd"), project.real.root.to_str().unwrap());
        assert_eq!(editor.sh("echo b > b.txt; echo held > .exrc; grep -c marker .env"), "0");
        assert!(editor.sh("holdfs approve --all --yes").contains("not available in the jail"));
        let command = editor.sh("echo $COMMAND");
        for option in ["--disable-telemetry", "--disable-update-check", "--disable-proxy"] {
            assert!(command.contains(option), "{command}");
        }
        assert_eq!(project.scratch.read("address"), editor.url);
        let said = editor.interrupt();
        assert!(said.contains(": 1 applied, 1 held"), "{said}");
        assert!(!said.contains("Authentication is disabled"), "{said}");
        assert_eq!(
            (project.real.read("b.txt"), project.held()),
            ("b".into(), vec![".exrc".into()])
        );
    });
}

#[test]
fn only_the_editors_own_page_with_the_secret_reaches_the_server() {
    offline(|| {
        let project = project("");
        let editor = Editor::start(&project, "");
        let cookie = format!("Cookie: holdfs-editor-{}={}", editor.port(), editor.secret());
        let get = |headers: &str| {
            editor.exchange(&format!("GET /healthz HTTP/1.1\r\nHost: a:1\r\n{headers}\r\n"))
        };
        for own in ["", "Origin: http://a:1\r\n", "Sec-Fetch-Site: same-origin\r\n"] {
            assert!(get(&format!("{cookie}\r\n{own}")).starts_with("HTTP/1.1 200"), "{own}");
        }
        let wrong = "0".repeat(32);
        for headers in [
            String::new(),
            "Upgrade: websocket\r\nConnection: Upgrade\r\n".into(),
            format!("Cookie: holdfs-editor-{}={wrong}\r\n", editor.port()),
            format!("Cookie: holdfs-editor-{}=\r\n", editor.port()),
            format!("{cookie}\r\nOrigin: http://a:2\r\nUpgrade: websocket\r\n"),
            format!("{cookie}\r\nOrigin: null\r\n"),
            format!("{cookie}\r\nSec-Fetch-Site: same-site\r\n"),
        ] {
            assert!(get(&headers).starts_with("HTTP/1.1 403"), "{headers}");
        }
        for request in [format!("GET /?secret={wrong} HTTP/1.1\r\n\r\n"), "nonsense\n\n".into()] {
            let response = editor.exchange(&request);
            assert!(response.starts_with("HTTP/1.1 403") && !response.contains("Set-Cookie"));
        }
        assert_eq!(project.records("refuse").len(), 9);

        let first = format!(
            "GET /first HTTP/1.1\r\n{cookie}; theme=dark\r\nConnection: keep-alive\r\n\r\n"
        );
        let response = editor.exchange(&format!("{first}GET /second HTTP/1.1\r\n\r\n"));
        assert!(
            response.contains("Cookie: theme=dark\n") && !response.contains("/second"),
            "{response}"
        );
        let upgrade = format!("GET / HTTP/1.1\r\n{cookie}\r\nUpgrade: websocket\r\n\r\nping");
        assert!(editor.exchange(&upgrade).ends_with("Protocols\r\n\r\nping"));

        // The port is guarded wherever it is published.
        project.real.sh(&format!("holdfs grant --publish 4000:{}", editor.port()));
        assert!(editor.curl("http://localhost:4000/").contains("`holdfs edit` printed"));
        editor.interrupt();
    });
}

#[test]
fn the_secret_is_in_no_command_line_jail_record_or_export() {
    offline(|| {
        let project = project("");
        let editor = Editor::start(&project, "");
        let secret = editor.secret().to_owned();
        let seen =
            editor.curl(editor.origin()) + &editor.sh("env; cat /proc/*/cmdline; grep -r . ~");
        assert!(seen.contains("GET / ") && !seen.contains(&secret), "{seen}");
        for pid in [editor.job.pid().as_raw_pid(), project.status().pid.unwrap()] {
            let words = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
            assert!(words.contains("holdfs") && !words.contains(&secret));
        }
        assert!(!editor.interrupt().contains(&secret));
        project.real.sh(&format!(
            r#"holdfs export "$SCRATCH/bundle.tar"; cd "$SCRATCH"
            grep -rqa 'GET / ' state; not grep -rqa {secret} state bundle.tar"#
        ));
    });
}

#[test]
fn the_origin_and_the_home_last_but_the_secret_does_not() {
    offline(|| {
        let project = project("");
        let first = Editor::start(&project, "");
        first.sh("echo kept > ~/setting");
        project.real.exits(1, &format!("{HOLDFS} edit")).says("already running for this project");
        let (origin, url, port) = (first.origin().to_owned(), first.url.clone(), first.port());
        first.interrupt();

        let second = Editor::start(&project, "");
        assert_eq!((second.origin(), &*second.sh("cat ~/setting")), (&*origin, "kept"));
        assert!(second.curl(&format!("'{url}'")).contains("earlier run"));
        second.interrupt();

        let _busy = TcpListener::bind(("127.0.0.1", port)).unwrap();
        project
            .real
            .exits(1, &format!("{HOLDFS} edit --port {port}"))
            .says("another with `--port`");
        let moved = Editor::start(&project, "");
        assert_eq!(moved.port(), port + 1);
        assert!(moved.interrupt().contains(&format!("usual port {port} is in use")));
    });
}

#[test]
fn two_projects_editors_share_a_browser() {
    offline(|| {
        let project = project("mkdir ../other");
        let first = Editor::start(&project, "--port 4001");
        let second = Editor::start(&project, r#"--port 4002 -C "$SCRATCH/other""#);
        assert!(first.sh("pwd").ends_with("/real") && second.sh("pwd").ends_with("/other"));
        // A browser that cannot look up their names opens both as `localhost`.
        for editor in [&first, &second] {
            editor.curl(&format!(
                "--cookie-jar jar 'localhost:{}/?secret={}'",
                editor.port(),
                editor.secret()
            ));
        }
        for port in [4001, 4002] {
            let head = first.curl(&format!("--fail localhost:{port}"));
            assert!(!head.contains("holdfs-editor"), "{head}");
        }
        first.interrupt();
        second.interrupt();
    });
}

#[test]
fn an_agent_has_its_set_up_by_its_preset_or_its_key() {
    offline(|| {
        let project = project("put ~/.claude/CLAUDE.md 'Be brief.'");
        for (options, has_real_key) in [("--preset claude", true), ("--key claude", false)] {
            let start = format!(
                "export ANTHROPIC_API_KEY=madeup-key-for-a-test; exec {HOLDFS} edit {options}"
            );
            let editor = Editor::start_as(&project, &start);
            assert_eq!(editor.sh("cat ~/.claude/CLAUDE.md"), "Be brief.");
            assert!(editor.sh("holdfs explain api.anthropic.com:443").starts_with("allowed"));
            let key = editor.sh("echo $ANTHROPIC_API_KEY");
            assert!(!key.is_empty() && key.contains("madeup") == has_real_key, "{key}");
            editor.interrupt();
        }
    });
}

#[test]
fn each_way_of_installing_a_server_brings_its_files() {
    offline(|| {
        let project = project("");
        project.real.sh(r#"cd ~; rm bin/code-server
            wrapper() { put "$1" '#!/bin/sh
ROOT=$(dirname "$(dirname "$(readlink -f "$0")")"); exec '"$2"' "$@"'; chmod +x "$1"; }
            install -D stand-in .local/lib/code-server-4.1.0/out/node/entry.js
            put .local/lib/code-server-4.1.0/lib/vscode/product.json {}
            wrapper .local/lib/code-server-4.1.0/bin/code-server '"$ROOT/$(echo out)/node/entry.js"'
            mkdir .local/bin; ln -s ../lib/code-server-4.1.0/bin/code-server .local/bin
            install -D stand-in unpacked/out/server-main.js
            wrapper unpacked/bin/openvscode-server '"$ROOT/$(echo out)/server-main.js"'
            install -D stand-in npm/lib/node_modules/code-server/out/node/entry.js
            mkdir npm/bin; ln -s ../lib/node_modules/code-server/out/node/entry.js npm/bin/code-server
            install -D stand-in conda/bin/node; mkdir conda/conda-meta; wrapper conda/bin/code-server node"#);
        for (start, expected) in [
            (
                r#"PATH="$HOME/.local/bin:$PATH" holdfs edit"#,
                "4.1.0/out/node/entry.js --extensions-dir",
            ),
            ("holdfs edit --server ~/.local/bin/code-server", "4.1.0/out/node/entry.js"),
            (
                r#"PATH="$HOME/unpacked/bin:$HOME/npm/bin:$PATH" holdfs edit"#,
                "server-main.js --telemetry-level off",
            ),
            (
                r#"PATH="$HOME/unpacked/bin:$HOME/npm/bin:$PATH" holdfs edit --server code-server"#,
                "npm/bin/",
            ),
            ("holdfs edit --server ~/conda/bin/code-server", "conda/bin/node"),
        ] {
            let editor = Editor::start_as(&project, &format!("exec env {start}"));
            let command = editor.sh("echo $COMMAND");
            assert!(command.contains(expected), "{start}: {command}");
            editor.interrupt();
        }
    });
}

#[test]
fn a_server_that_is_missing_or_fails_is_explained() {
    offline(|| {
        let project = project("put bin/code-server '#!/bin/sh'; chmod +x bin/code-server");
        let only_in_project = r#"env PATH="$REAL/bin" "$(command -v holdfs)" edit"#;
        project.real.exits(1, only_in_project).says("neither").says("npm install -g code-server");
        project.real.exits(1, "holdfs edit --server bin/code-server").says("outside the project");
        project.real.exits(1, "holdfs edit --server ~/stand-in").says("cannot tell which server");
        project.real.exits(2, "holdfs edit --preset nothing").says("there is no preset");
        let failed = project.real.exits(1, &format!("{HOLDFS} edit -- --fail"));
        assert_eq!(failed.says("the server has failed").stdout, "");
    });
}

#[test]
fn an_extension_is_installed_from_the_registry_or_a_file() {
    offline(|| {
        let project = project("put dist/own.vsix inside; put ~/other.vsix outside");
        let install = |name| {
            project.real.exits(0, &format!("cd dist; {HOLDFS} edit --install-extension {name}"))
        };
        install("some.tool").says("installed some.tool").says("open-vsx.org:443");
        install("own.vsix").says("installed inside").says("network  none");
        install("~/other.vsix").says("installed outside").says("network  none");
    });
}

#[test]
fn ctrl_c_ends_it_with_the_summary_and_the_offer_of_a_review() {
    offline(|| {
        let project = project("");
        let mut terminal = Terminal::open(&project);
        let url = format!(
            "http://{}",
            terminal.enter(&format!("{HOLDFS} edit")).shows("http://").until("\r\n")
        );
        let origin = url.split_once('?').unwrap().0;
        project
            .scratch
            .sh(&format!("curl -sc jar '{url}'; curl -sb jar -d 'echo held > .exrc' {origin}"));
        terminal.keys("\x03").shows("1 held").shows("review them now?").enter("n").shows(PROMPT);
        assert!(terminal.sh("echo status $?").contains("status 0"));
    });
}
