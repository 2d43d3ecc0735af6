//! The jail's way to the network. Every host here is a server that the test started on loopback.

use crate::harness::{Host, Jail, Project};

#[test]
fn no_host_is_granted_at_first_and_status_shows_a_command_that_grants_it() {
    let (project, host) = (Project::with(""), Host::start());
    let (mut jail, address) = (Jail::start(&project, ""), host.address);
    let grant = format!("holdfs grant --net {address}");
    assert!(host.is_refused(&mut jail).ends_with(&grant));
    let status = project.real.sh("holdfs status");
    project.real.sh(status.lines().find(|line| line.trim() == grant).expect(&status));
    host.tunnel(&mut jail, 3);
    assert!(!project.real.sh("holdfs status").contains("refused"));
    let expected = ["refuse", "grant", "connect"].map(|op| format!("{op} {address}"));
    assert_eq!(project.records("refuse grant connect"), expected);
    project.real.sh("holdfs verify");
}

#[test]
fn a_grant_is_for_one_port_of_one_run_and_a_refusal_is_shown_after_the_run() {
    let (project, granted, other) = (Project::with(""), Host::start(), Host::start());
    let mut jail = Jail::start(&project, &format!("--net {}", granted.address));
    let mut connection = granted.tunnel(&mut jail, 3);
    other.is_refused(&mut jail);
    let option = format!("holdfs run --net {}", other.address);
    jail.end().says(&format!("network  {}", granted.address)).says(&option);
    connection.is_closed();
    assert!(project.real.sh("holdfs status").contains(&option));
    granted.is_refused(&mut Jail::start(&project, ""));
}

#[test]
fn plain_http_carries_one_request_to_the_host_that_its_url_names() {
    let (project, host, other) = (Project::with(""), Host::start(), Host::start());
    let (address, elsewhere) = (host.address, other.address);
    let mut jail = Jail::start(&project, &format!("--net {address}"));
    for framed in [
        "Content-Length: 4\r\n{}\r\nbody",
        "Transfer-Encoding: chunked\r\n{}\r\n4\r\nbody\r\n0\r\n\r\n",
    ] {
        let sent = framed.replace("{}", "Proxy-Authorization: marker\r\n");
        let first = format!("POST http://{address}/a?b HTTP/1.1\r\nHost: {elsewhere}\r\n{sent}");
        jail.request(3, &format!("{first}GET http://{elsewhere}/ HTTP/1.1\r\n\r\n"));
        let mut connection = host.accept();
        connection.expect(&format!("POST /a?b HTTP/1.1\r\nHost: {address}\r\n"));
        connection.expect(&framed.replace("{}", "Connection: close\r\n"));
        connection.send("HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\nanswer\n");
        let answer = jail.sh("head -n 4 <&3; exec 3<&-");
        assert_eq!(answer, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nanswer");
        connection.is_closed();
    }
    assert!(other.is_unvisited());
    assert_eq!(project.records("refuse connect"), vec![format!("connect {address}"); 2]);
}

#[test]
fn a_request_that_is_not_valid_is_refused_with_the_cause_and_recorded() {
    let (project, host) = (Project::with(""), Host::start());
    let address = host.address;
    let mut jail = Jail::start(&project, &format!("--net {address}"));
    let post = format!(r"POST http://{address}/ HTTP/1.1\r\n");
    let requests = [
        ("hello".into(), "not HTTP/1"),
        ("GET / HTTP/1.1".into(), "neither CONNECT nor"),
        (format!("GET http://user@{address}/ HTTP/1.1"), "labels"),
        (format!("CONNECT 127.1:{} HTTP/1.1", address.port()), "four decimal parts"),
        (format!(r"{post}Content-Length: 1\r\nTransfer-Encoding: chunked"), "length"),
        (format!("{post}Long: %70000s"), "over 65536 bytes"),
    ];
    for (request, cause) in &requests {
        let answer = jail.refusal(&format!(r"{request}\r\n\r\n"));
        assert!(answer.contains(cause), "{answer}");
    }
    assert!(host.is_unvisited());
    assert_eq!(project.records("refuse").len(), requests.len());
}

#[test]
fn git_finds_the_proxy_by_itself() {
    let (project, host) = (Project::with(""), Host::start());
    let address = host.address;
    let git = format!("git ls-remote http://{address}/a.git");
    let run = project.real.spawn(&format!("holdfs run --net {address} -- {git}"));
    let mut connection = host.accept();
    connection.expect("GET /a.git/info/refs").send("HTTP/1.1 418 No\r\nContent-Length: 0\r\n\r\n");
    run.wait().says("418");
}
