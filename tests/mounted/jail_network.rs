//! Clients that know of no proxy. Every host here is a server that the test started on loopback.

use std::net::TcpListener;

use crate::harness::names::{PRIVATE_ADDRESS, PRIVATE_IPV6_ADDRESS, with_names};
use crate::harness::{Connection, Host, Jail, Project, eventually};

const UNKNOWN: &str = "Name or service not known";
const REFUSED: &str = "Connection refused";

fn server_at(address: &str, port: u16) -> Host {
    Host::on(TcpListener::bind((address, port)).unwrap())
}

/// Connects descriptor 3 of the jail's shell to `name`, and shows that it leads to `server`.
#[track_caller]
fn connect(jail: &mut Jail, name: &str, server: &Host) -> Connection {
    jail.sh(&format!("exec 3<> /dev/tcp/{name}/{} && printf ping >&3", server.address.port()));
    let mut connection = server.accept();
    connection.expect("ping").send("pong\n");
    assert_eq!(jail.sh("head -n 1 <&3"), "pong");
    connection
}

#[track_caller]
fn cannot_connect(jail: &mut Jail, name: &str, port: u16, why: &str) {
    jail.fails(&format!("(: <> /dev/tcp/{name}/{port})"), why);
}

/// Starts a server of the agent's on all IPv4 addresses. It says `own` to each client.
#[track_caller]
fn start_own_server(jail: &mut Jail, port: u16) {
    jail.sh(&format!(
        r#"python3 -c 'if True:
            import os, socket
            server = socket.create_server(("0.0.0.0", {port}))
            if os.fork(): os._exit(0)
            while True: server.accept()[0].sendall(b"own\n")'"#
    ));
}

#[test]
fn a_granted_name_works_on_its_own_port_and_other_names_do_not_resolve() {
    with_names(|| {
        let project = Project::with("");
        let [granted, other] = [443, 5432].map(|port| server_at(PRIVATE_ADDRESS, port));
        let options = format!(
            "--net one.test --net '*.wild.test' --net {PRIVATE_ADDRESS} --net {}",
            other.address
        );
        let mut jail = Jail::start(&project, &options);
        for name in ["one.test", "A.Wild.Test."] {
            connect(&mut jail, name, &granted);
        }
        cannot_connect(&mut jail, "one.test", 5432, REFUSED);
        for name in ["two.test", "wild.test", "two.test"] {
            cannot_connect(&mut jail, name, 5432, UNKNOWN);
        }
        assert!(granted.is_unvisited() && other.is_unvisited());
        // None of these is a refusal.
        jail.sh(r#"getent hosts 127.128.0.1 || true; getent ahosts "$(uname -n)" app.localhost"#);
        assert_eq!(
            project.records("connect refuse failed"),
            [
                "connect one.test:443",
                "connect a.wild.test:443",
                "refuse two.test",
                "refuse wild.test"
            ]
        );
        let status = project.real.sh("holdfs status");
        assert!(
            status.contains("holdfs grant --net two.test") && status.contains(":PORT"),
            "{status}"
        );
        assert!(jail.sh("holdfs explain two.test:5432").starts_with("refused"));

        project.real.sh("holdfs grant two.test:5432");
        connect(&mut jail, "two.test", &other);
        assert!(jail.sh("holdfs explain two.test:5432").starts_with("allowed"));
        assert!(!project.real.sh("holdfs status").contains("--net two.test"));
    });
}

#[test]
fn a_name_ends_with_its_grant_even_for_a_client_that_kept_the_address() {
    with_names(|| {
        let (project, server) = (Project::with(""), server_at(PRIVATE_ADDRESS, 5432));
        let mut jail = Jail::start(&project, &format!("--net {}", server.address));
        project.real.sh("holdfs grant one.test:5432");
        let kept = jail.sh("getent ahosts one.test | awk 'NR == 1 { print $1 }'");
        let mut connection = connect(&mut jail, &kept, &server);
        project.real.sh("holdfs revoke one.test:5432");
        connection.is_closed();
        cannot_connect(&mut jail, "one.test", 5432, UNKNOWN);
        cannot_connect(&mut jail, &kept, 5432, REFUSED);
        assert!(server.is_unvisited());

        project.real.sh("holdfs grant one.test:5432");
        let mut connection = connect(&mut jail, &kept, &server);
        project.real.sh("holdfs grant one.test:5432 --for 1s");
        connection.is_closed();
        cannot_connect(&mut jail, "one.test", 5432, UNKNOWN);
    });
}

#[test]
fn a_granted_name_does_not_lead_to_loopback_or_to_a_private_address_that_is_not_granted() {
    with_names(|| {
        let project = Project::with("");
        let [local, private] = ["127.0.0.1", PRIVATE_ADDRESS].map(|address| server_at(address, 80));
        let mut jail = Jail::start(&project, "--net loop.test --net one.test --net 127.0.0.1");
        for name in ["loop.test", "one.test"] {
            jail.fails(&format!("curl -sS --noproxy '*' http://{name}/"), "curl: (");
        }
        for request in ["CONNECT loop.test:80", "GET http://loop.test/"] {
            let answer = jail.refusal(&format!(r"{request} HTTP/1.1\r\n\r\n"));
            assert!(answer.contains("resolves to the loopback address 127.0.0.1"), "{answer}");
        }
        assert!(local.is_unvisited() && private.is_unvisited());
        let refused = ["loop", "one", "loop", "loop"].map(|name| format!("refuse {name}.test:80"));
        assert_eq!(project.records("refuse connect"), refused);

        let grant = format!("holdfs grant --net {}", private.address);
        assert!(project.real.sh("holdfs status").contains(&grant));
        project.real.sh(&grant);
        connect(&mut jail, "one.test", &private);
        connect(&mut jail, "127.0.0.1", &local);
    });
}

#[test]
fn a_granted_address_works_for_a_plain_client() {
    with_names(|| {
        let project = Project::with("");
        let mut jail = Jail::start(&project, "");
        for address in [PRIVATE_ADDRESS, PRIVATE_IPV6_ADDRESS] {
            let [granted, other] = [5432, 5433].map(|port| server_at(address, port));
            cannot_connect(&mut jail, address, 5432, "connect: ");
            project.real.sh(&format!("holdfs grant --net '{}'", granted.address));
            connect(&mut jail, address, &granted);
            cannot_connect(&mut jail, address, 5433, REFUSED);
            assert!(other.is_unvisited());
        }
    });
}

#[test]
fn a_port_of_localhost_is_the_hosts_by_each_name_and_the_others_stay_the_jails() {
    let (project, granted, other) = (Project::with(""), Host::start(), Host::start());
    let (port, other_port) = (granted.address.port(), other.address.port());
    for rule in ["localhost", "127.0.0.1"] {
        let mut jail = Jail::start(&project, &format!("--net {rule}:{port}"));
        for (name, typed) in
            [("localhost", "localhost"), ("127.0.0.1", "127.0.0.1"), ("::1", "[::1]")]
        {
            connect(&mut jail, name, &granted);
            assert!(jail.sh(&format!("holdfs explain '{typed}:{port}'")).starts_with("allowed"));
        }
        granted.tunnel(&mut jail, 4);
        cannot_connect(&mut jail, "localhost", other_port, REFUSED);
        start_own_server(&mut jail, other_port);
        let own = format!("curl -s --http0.9 http://127.0.0.1:{other_port}/ | head -n 1");
        assert_eq!(jail.sh(&own), "own");
        let explained = jail.sh(&format!("holdfs explain localhost:{other_port}"));
        assert!(explained.contains("a server in the jail"), "{explained}");
        assert!(other.is_unvisited());
    }
}

#[test]
fn a_grant_of_one_address_of_localhost_does_not_reach_the_hosts_other_one() {
    with_names(|| {
        let project = Project::with("");
        let [ipv4, ipv6] = ["127.0.0.1", "::1"].map(|address| server_at(address, 5432));
        connect(&mut Jail::start(&project, "--net '[::1]:5432'"), "127.0.0.1", &ipv6);
        connect(&mut Jail::start(&project, "--net 127.0.0.1:5432"), "::1", &ipv4);
        drop(ipv4);
        connect(&mut Jail::start(&project, "--net localhost:5432"), "127.0.0.1", &ipv6);
    });
}

#[test]
fn a_connection_to_one_address_of_localhost_ends_when_only_the_other_is_still_granted() {
    with_names(|| {
        let project = Project::with("");
        let [ipv4, ipv6] = ["127.0.0.1", "::1"].map(|address| server_at(address, 5432));
        let mut jail = Jail::start(&project, "--net '[::1]:5432' --net 127.0.0.1:5432");
        let mut connection = connect(&mut jail, "localhost", &ipv4);
        project.real.sh("holdfs grant 127.0.0.1:5432 --for 1s");
        connection.is_closed();
        connect(&mut jail, "localhost", &ipv6);
    });
}

#[test]
fn a_port_of_localhost_can_be_granted_later_unless_the_agent_has_it() {
    let (project, server) = (Project::with(""), Host::start());
    let (mut jail, port) = (Jail::start(&project, ""), server.address.port());
    cannot_connect(&mut jail, "localhost", port, REFUSED);
    let grant = format!("holdfs grant localhost:{port}");
    project.real.sh(&grant);
    let mut connection = connect(&mut jail, "localhost", &server);
    project.real.sh(&format!("holdfs revoke 127.0.0.1:{port}"));
    connection.is_closed();
    let attempt = format!("(: <> /dev/tcp/localhost/{port})");
    eventually("the port is free", || jail.attempt(&attempt).1.contains(REFUSED));

    start_own_server(&mut jail, port);
    project.real.exits(1, &grant).says(&format!("a program in the jail is using port {port}"));
    assert_eq!(project.records("grant").len(), 1);
    assert_eq!(jail.sh(&format!("head -n 1 < /dev/tcp/localhost/{port}")), "own");
    assert!(server.is_unvisited());
}

#[test]
fn a_granted_name_leaves_its_port_to_the_agent_and_never_leads_to_the_agents_server() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "--net one.test:8080");
    start_own_server(&mut jail, 8080);
    cannot_connect(&mut jail, "one.test", 8080, "No address associated with hostname");
    assert_eq!(project.records("failed connect"), ["failed one.test:8080"]);
    assert_eq!(jail.sh("head -n 1 < /dev/tcp/localhost/8080"), "own");
}

#[test]
fn the_jail_of_a_login_has_the_same_network() {
    with_names(|| {
        let (project, server) = (Project::with(""), server_at(PRIVATE_ADDRESS, 443));
        let login = project.real.spawn(&format!(
            "holdfs login codex --net one.test --net {PRIVATE_ADDRESS} -- bash -c \
            'printf ping > /dev/tcp/one.test/443; getent ahosts two.test'"
        ));
        server.accept().expect("ping");
        login.wait().says("add `--net two.test`");
    });
}

#[test]
fn many_lookups_fill_neither_the_journal_nor_the_daemons_descriptors() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "--net '*.wild.test:1'");
    jail.sh("getent ahosts n{1..600}.other.test || true");
    jail.sh("getent ahosts n{1..300}.wild.test > /dev/null");
    assert_eq!(project.records("refuse").len(), 501);
    assert!(project.real.sh("holdfs status").contains("--net n600.other.test"));
    assert_eq!(jail.sh("grep -c ':0001 00000000:0000 0A' /proc/net/tcp"), "128");
}

#[test]
fn lookups_that_get_no_listener_do_not_fill_the_journal() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "--net '*.wild.test:8080'");
    start_own_server(&mut jail, 8080);
    jail.sh("getent ahosts n{1..110}.wild.test || true");
    assert_eq!(project.records("failed").len(), 101);
}

#[test]
fn a_connection_beyond_the_limit_is_closed_and_recorded() {
    let (project, server) = (Project::with(""), Host::start());
    let mut jail = Jail::start(&project, &format!("--net {}", server.address));
    let open = format!("exec {{fd}}<> /dev/tcp/127.0.0.1/{}", server.address.port());
    let mut connections = Vec::new();
    for _ in 0..4 {
        jail.sh(&format!("for n in {{1..64}}; do {open}; done"));
        connections.extend((0..64).map(|_| server.accept()));
    }
    assert_eq!(jail.sh(&format!("{open}; cat <&$fd")), "");
    assert!(server.is_unvisited());
    assert_eq!(project.records("refuse"), [format!("refuse {}", server.address)]);
}

#[test]
fn a_large_transfer_arrives_whole_in_both_directions() {
    let (project, listener) = (Project::with(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        std::io::copy(&mut &client, &mut &client)
    });
    Jail::start(&project, &format!("--net localhost:{port}")).sh(&format!(
        "head -c 32M /dev/urandom > /tmp/sent; exec 3<> /dev/tcp/localhost/{port}
        cat /tmp/sent >&3 & head -c 32M <&3 | cmp - /tmp/sent"
    ));
}
