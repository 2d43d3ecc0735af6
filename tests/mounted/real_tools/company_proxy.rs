//! Runs behind a company's proxy, which the test plays. Each test has a network of its own.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;

use crate::harness::{Host, Jail, Job, Project, eventually, offline};

const PROXY: &str = "127.0.0.1:3128";
const LOGIN: &str = "me:marker%40word";
/// `me:marker@word`
const TOKEN: &str = "bWU6bWFya2VyQHdvcmQ";

/// Serves at [`PROXY`], and passes on the first line of each request. It opens tunnels only to
/// `secure.test:443`, which is port 8443 of loopback.
fn start_proxy() -> mpsc::Receiver<String> {
    let (listener, (seen, requests)) = (TcpListener::bind(PROXY).unwrap(), mpsc::channel());
    let serve = move |mut client: &TcpStream| -> io::Result<()> {
        let lines = BufReader::new(client).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let request = head[0].trim_end_matches(" HTTP/1.1");
        let _ = seen.send(request.to_owned());
        if !head.contains(&format!("Proxy-Authorization: Basic {TOKEN}=")) {
            return write!(client, "HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\n\r\n");
        }
        if request.starts_with("GET http://plain.test/") {
            return write!(client, "HTTP/1.1 200 OK\r\n\r\nplain page\n");
        }
        if let Some(kind) = request.strip_prefix("GET http://errors.test/") {
            return client.write_all(error_page(kind, &head.join("\n")).as_bytes());
        }
        if request != "CONNECT secure.test:443" {
            return write!(client, "HTTP/1.1 403 No\r\n\r\nyou sent {head:?}");
        }
        let (mut server, mut from_client) =
            (TcpStream::connect("127.0.0.1:8443")?, client.try_clone()?);
        let mut to_server = server.try_clone()?;
        write!(client, "HTTP/1.0 200 OK\r\n\r\n")?;
        thread::spawn(move || {
            let _ = io::copy(&mut from_client, &mut to_server);
            to_server.shutdown(Shutdown::Write)
        });
        io::copy(&mut server, &mut client)?;
        client.shutdown(Shutdown::Write)
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(serve(&client))));
    requests
}

/// Serves `secure.test`. Its authority is `ca.pem` in the scratch directory.
fn start_tls_server(project: &Project) -> Job {
    project.scratch.sh("key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        openssl req -x509 $key -keyout ca.key -out ca.pem -subj /CN=company
        openssl req -x509 $key -keyout key.pem -out cert.pem -subj /CN=secure.test \
            -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:secure.test \
            -addext basicConstraints=CA:FALSE
        put page 'secure page'");
    let server = project.scratch.spawn(
        "exec openssl s_server -quiet -WWW -accept 127.0.0.1:8443 -cert cert.pem -key key.pem",
    );
    eventually("the server listens", || TcpStream::connect("127.0.0.1:8443").is_ok());
    server
}

/// A response that quotes the request, in a form that a plain search would miss.
fn error_page(kind: &str, request: &str) -> String {
    let (before, after) = request.split_at(request.find(TOKEN).unwrap() + TOKEN.len() / 2);
    let (headers, body) = match kind {
        "chunked" => {
            let chunks = [before, after, ""].map(|part| format!("{:x}\r\n{part}\r\n", part.len()));
            ("Transfer-Encoding: chunked\r\n", chunks.concat())
        }
        "encoded" => ("Content-Encoding: reversed\r\n", request.chars().rev().collect()),
        _ => ("", " ".repeat((1 << 20) - before.len()) + request),
    };
    format!("HTTP/1.1 403 No\r\n{headers}\r\n{body}")
}

fn run(variables: &str, script: &str) -> String {
    format!("{variables} holdfs run --net '*.test' -- bash -ec '{script}'")
}

#[test]
fn tls_goes_through_the_proxy_and_a_private_authority_is_trusted_as_on_the_host() {
    offline(|| {
        let (project, requests) = (Project::with(""), start_proxy());
        let _server = start_tls_server(&project);
        let (proxy, scratch) =
            (format!("https_proxy={LOGIN}@{PROXY}"), project.scratch.root.display());
        let curl = "curl -sS https://secure.test/page";
        project.real.exits(60, &run(&proxy, curl)).says("proxy    127.0.0.1:3128 (https_proxy)");
        assert_eq!(requests.try_recv().unwrap(), "CONNECT secure.test:443");
        for name in ["SSL_CERT_FILE", "CURL_CA_BUNDLE"] {
            let trusted = format!("{proxy} {name}={scratch}/ca.pem");
            assert_eq!(project.real.sh(&run(&trusted, curl)), "secure page");
        }
        project.scratch.sh("mkdir trusted; cp ca.pem ca.key trusted; openssl rehash trusted
            cat cert.pem key.pem > trusted/both.crt");
        let trusted = format!("{proxy} SSL_CERT_DIR={scratch}/trusted");
        let script = r#"test -z "$(grep -R "PRIVATE KEY" $SSL_CERT_DIR)"
            curl -sS --capath $SSL_CERT_DIR https://secure.test/page"#;
        assert_eq!(project.real.sh(&run(&trusted, script)), "secure page");

        // Node 20 ignores the proxy variables.
        let trusted = format!("{proxy} NODE_EXTRA_CA_CERTS={scratch}/ca.pem");
        let node = r#"node -e "fetch(process.argv[1]).then(page => page.text()).then(console.log)" https://secure.test/page"#;
        assert_eq!(project.real.sh(&run(&trusted, node)), "secure page");

        let trusted =
            format!("{proxy} SSL_CERT_FILE={scratch}/ca.pem API_KEY=made-up-key-0123456789");
        let with_key = format!("{trusted} holdfs run --key API_KEY=secure.test -- {curl}");
        assert_eq!(project.real.sh(&with_key), "secure page");

        let connect = &project.whole("", "connect")[0];
        assert_eq!(connect["host"], "secure.test:443");
        assert_eq!(connect["detail"], "through the proxy 127.0.0.1:3128");
    });
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn the_systems_store_and_javas_are_trusted_in_the_jail() {
    const PAGE: &str = r#"put Page.java 'class Page { public static void main(String[] url) throws Exception {
        new java.net.URL(url[0]).openStream().transferTo(System.out); } }'"#;
    offline(|| {
        let (project, _requests) = (Project::with(PAGE), start_proxy());
        let _server = start_tls_server(&project);
        let proxy = format!("HTTPS_PROXY={LOGIN}@{PROXY}");
        let [curl, java] = ["curl -sS", "java Page.java"]
            .map(|client| run(&proxy, &format!("{client} https://secure.test/page")));
        project.real.exits(1, &java).says("PKIX");
        // The mount is this test's own.
        project.scratch.sh("mkdir -p store/java; cp ca.pem store/ca-certificates.crt
            keytool -importcert -noprompt -file ca.pem -storetype JKS -storepass changeit \
                -keystore store/java/cacerts
            mount --bind store /etc/ssl/certs");
        assert_eq!([project.real.sh(&curl), project.real.sh(&java)], ["secure page"; 2]);
    });
}

#[test]
fn plain_http_needs_no_tunnel_and_the_login_stays_outside() {
    offline(|| {
        let (project, requests) = (Project::with(""), start_proxy());
        let proxy = format!("HTTP_PROXY=http://{LOGIN}@{PROXY}/");
        let pages = "curl -sS http://plain.test/a; curl -sS --proxytunnel http://plain.test/b; \
            curl -sS --noproxy plain.test http://plain.test/c";
        assert_eq!(project.real.sh(&run(&proxy, pages)), ["plain page"; 3].join("\n"));
        let seen = Vec::from_iter(requests.try_iter());
        assert_eq!(seen, ["a", "b", "c"].map(|page| format!("GET http://plain.test/{page}")));

        let on_host = project.real.sh(&format!("curl -sS -x {LOGIN}@{PROXY} http://other.test/"));
        assert!(on_host.contains(TOKEN), "{on_host}");
        let look = "curl -sS http://other.test/; curl -sS -X TRACE http://other.test/; env; \
            cat /proc/*/cmdline /proc/*/environ 2> /dev/null || true";
        let in_jail = project.real.exits(0, &run(&proxy, look)).to_string();
        let (_, shown) = in_jail.split_once("stdout:").unwrap();
        assert!(shown.contains("Basic ****") && shown.contains("TRACE is not sent"), "{shown}");
        assert!(!shown.contains(TOKEN) && !shown.contains("marker"), "{shown}");

        project.real.sh(&run(&proxy, "echo marker@word"));
        project.real.sh("grep -rq 'masked HTTP_PROXY' $XDG_STATE_HOME/holdfs/*/recordings");
        project.real.sh("cd $XDG_STATE_HOME/holdfs
            not grep -rE 'marker(@|%40)word' */journal */recordings");
    });
}

#[test]
fn an_error_page_has_no_login_however_it_is_sent() {
    offline(|| {
        let (project, _requests) = (Project::with(""), start_proxy());
        let mut jail =
            Jail::start_with(&project, &format!("HTTP_PROXY={LOGIN}@{PROXY}"), "--net errors.test");
        let reversed: String = TOKEN.chars().rev().collect();
        for (kind, expected) in
            [("chunked", "Basic ****"), ("encoded", "is left out"), ("long", "is left out")]
        {
            let curl = format!("curl -sSi -H 'Accept-Encoding: gzip' http://errors.test/{kind}");
            let has_login = |page: &str| page.contains(TOKEN) || page.contains(&reversed);
            let on_host = project.real.sh(&format!("{curl} -x {LOGIN}@{PROXY} | tr -s ' '"));
            assert!(has_login(&on_host), "{on_host}");
            let page = jail.sh(&format!("{curl} | tr -s ' '"));
            assert!(page.starts_with("HTTP/1.1 403 ") && page.contains(expected), "{page}");
            assert!(!has_login(&page) && !page.contains("gzip"), "{page}");
        }
    });
}

#[test]
fn a_method_that_echoes_or_tunnels_is_not_forwarded_in_any_spelling() {
    offline(|| {
        let (project, requests) = (Project::with(""), start_proxy());
        let mut jail =
            Jail::start_with(&project, &format!("HTTP_PROXY={LOGIN}@{PROXY}"), "--net a.test");
        let mut ask = |method| jail.refusal(&format!(r"{method} http://a.test/ HTTP/1.1\r\n\r\n"));
        ask("other");
        assert_eq!(requests.try_recv().unwrap(), "other http://a.test/");
        for method in ["trace", "TRACK", "connect"] {
            ask(method);
            assert!(requests.try_recv().is_err(), "{method}");
        }
    });
}

#[test]
fn revoking_a_host_during_a_request_is_no_failure_of_the_proxy() {
    offline(|| {
        let (project, company) = (Project::with(""), Host::start());
        let mut jail =
            Jail::start_with(&project, &format!("HTTP_PROXY={}", company.address), "--net a.test");
        jail.request(3, r"GET http://a.test/ HTTP/1.1\r\n\r\n");
        let mut request = company.accept();
        request.expect("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n");
        project.real.sh("holdfs revoke --net a.test");
        request.is_closed();
        eventually("the end is recorded", || !project.records("refuse failed").is_empty());
        assert_eq!(project.records("refuse failed"), ["refuse a.test:80"]);
    });
}

#[test]
fn the_grant_comes_first_and_loopback_and_no_proxy_go_direct() {
    offline(|| {
        let (project, requests) = (Project::with(""), start_proxy());
        project.real.sh("/bin/ip address add 10.0.0.1/32 dev lo");
        let proxy = format!("ALL_PROXY={LOGIN}@{PROXY}");
        let curl = |variables: &str, granted: &str, host: &Host| {
            let curl = format!("curl -sSp --noproxy '' http://{}/", host.address);
            project.real.spawn(&format!("{proxy} {variables} holdfs run {granted} -- {curl}"))
        };
        let (local, internal) =
            (Host::start(), Host::on(TcpListener::bind("10.0.0.1:81").unwrap()));
        curl("", "", &internal).wait().says("--net 10.0.0.1:81");
        for (variables, host) in [("", &local), ("no_proxy=a.test,10.0.0.0/8", &internal)] {
            let job = curl(variables, &format!("--net {}", host.address), host);
            let mut connection = host.accept();
            connection.expect("GET / ").send("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\ndirect");
            assert_eq!(job.wait().succeeded(), "direct");
        }
        assert!(requests.try_recv().is_err());

        // However the proxy fails, the host is not tried directly.
        for (variables, cause, remedy) in [
            ("", "forbids it (status 403)", "add the host to NO_PROXY"),
            ("ALL_PROXY=127.0.0.1:3128", "wants a login", "USER:PASSWORD@127.0.0.1:3128"),
            ("ALL_PROXY=me:wrong@127.0.0.1:3128", "not accept the login", "correct the user"),
            ("ALL_PROXY=127.0.0.1:3129", "127.0.0.1:3129 does not answer", "correct ALL_PROXY"),
            ("ALL_PROXY=socks5://127.0.0.1:3128", "SOCKS is not supported", "unset it"),
        ] {
            let ended = curl(variables, "--net 10.0.0.1:81", &internal).wait();
            ended.says("cannot reach 10.0.0.1:81").says(cause).says(remedy);
            assert!(internal.is_unvisited());
        }
    });
}

#[test]
fn a_failure_reaches_the_client_status_and_a_login() {
    offline(|| {
        let (project, _requests) = (Project::with(""), start_proxy());
        let both = "curl -sS http://plain.test/; holdfs status; holdfs status --json";
        let shown = project.real.exits(0, &run(&format!("ALL_PROXY={PROXY}"), both));
        let [answer, .., json] = Vec::from_iter(shown.stdout.lines())[..] else {
            panic!("{shown}")
        };
        assert!(answer.contains("wants a login") && json.contains("wants a login"), "{shown}");
        assert_eq!(shown.stderr.matches("wants a login").count(), 3, "{shown}");

        let login = "holdfs login codex --net secure.test -- curl -sS https://secure.test/";
        project.real.exits(1, &format!("HTTPS_PROXY={PROXY} {login}")).says("wants a login");
    });
}

#[test]
fn a_websocket_to_port_80_gets_a_tunnel_and_a_body_is_sent_on() {
    offline(|| {
        let (project, company) = (Project::with(""), Host::start());
        let curl = |options: &str| {
            let curl = format!("curl -sSp -H User-Agent: -H Accept: {options} http://a.test/");
            project.real.spawn(&run(&format!("HTTP_PROXY={}", company.address), &curl))
        };
        let answer = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone";
        let (job, mut tunnel) = (curl(r#"-H "Upgrade: websocket""#), company.accept());
        tunnel.expect("CONNECT a.test:80 HTTP/1.1\r\nHost: a.test:80\r\n\r\n");
        tunnel.send("HTTP/1.1 200 OK\r\n\r\n");
        tunnel.expect("GET / HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\n").send(answer);
        assert_eq!(job.wait().succeeded(), "done");

        let (job, mut plain) = (curl("-H Content-Type: -d body"), company.accept());
        plain.expect("POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 4\r\n");
        plain.expect("Connection: close\r\n\r\nbody").send(answer);
        assert_eq!(job.wait().succeeded(), "done");
    });
}

#[test]
fn each_run_has_its_own_proxy_and_revoking_a_host_closes_its_tunnel() {
    offline(|| {
        let (project, company) = (Project::with(""), Host::start());
        let _first = Jail::start(&project, "");
        let script = r#"proxy=${HTTPS_PROXY#http://}; exec 3<> /dev/tcp/${proxy/://}
            printf "CONNECT a.test:443 HTTP/1.1\r\n\r\nping" >&3; cat <&3"#;
        let job = project.real.spawn(&run(&format!("HTTPS_PROXY={}", company.address), script));
        let mut tunnel = company.accept();
        tunnel.expect("CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n");
        tunnel.send("HTTP/1.1 200 OK\r\n\r\n").expect("ping");
        project.real.sh("holdfs revoke --net '*.test'");
        tunnel.is_closed();
        assert!(job.wait().stdout.starts_with("HTTP/1.1 200 Connection established"));
    });
}
