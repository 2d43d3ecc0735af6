//! `--key`, with real clients. Every host is a server that the test started on loopback.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::model::{anthropic, events};
use crate::harness::tls_host::{Received, TlsHost, reply};
use crate::harness::{Host, Jail, Project, offline};

const KEY: &str = "sk-ant-api03-made-up-5e1f0c7d9b";
const BEARER: &str = r#"curl -sS --fail-with-body -H "Authorization: Bearer $API_KEY""#;

fn greet(_: &Received, to: &mut dyn Write) -> io::Result<()> {
    reply(to, "", b"hello")
}

/// The start of a command by a user who has the key, and trusts the host.
fn user(host: &TlsHost) -> String {
    format!("API_KEY={KEY} SSL_CERT_FILE={}", host.authority)
}

fn with_placeholder(project: &Project, host: &TlsHost, options: &str) -> Jail {
    Jail::start_with(project, &user(host), &format!("--key API_KEY={} {options}", host.address))
}

fn with_real_key(project: &Project, host: &TlsHost, options: &str) -> Jail {
    Jail::start_with(
        project,
        &user(host),
        &format!("--env API_KEY --net {} {options}", host.address),
    )
}

#[track_caller]
fn only_request(host: &TlsHost) -> Received {
    let [request] = host.take_requests().try_into().unwrap();
    request
}

/// Gives a name to an address that counts as public. Call it within [`offline`].
fn named_host(
    project: &Project,
    name: &str,
    answer: impl Fn(&Received, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
) -> TlsHost {
    project.scratch.sh(&format!(
        "/bin/ip address add 11.0.0.1/32 dev lo; echo '11.0.0.1 {name}' > hosts; mount --bind hosts /etc/hosts"
    ));
    TlsHost::at(project, "11.0.0.1:443", name, answer)
}

#[test]
fn the_host_gets_the_key_in_each_kind_of_header_and_each_use_is_recorded() {
    let project = Project::with("");
    let host = TlsHost::start(&project, greet);
    let (mut jail, url) = (with_placeholder(&project, &host, ""), host.url());
    assert!(jail.sh("echo $API_KEY").starts_with("sk-ant-api03-"));
    let basic = |login: String| format!("Basic {}", BASE64_STANDARD.encode(login));
    let cases = [
        (r#"-H "Authorization: Bearer $API_KEY""#, "authorization", format!("Bearer {KEY}")),
        (r#"-H "Authorization: token $API_KEY""#, "authorization", format!("token {KEY}")),
        (r#"-H "X-Api-Key: $API_KEY""#, "x-api-key", KEY.into()),
        (r#"-H "x-goog-api-key: $API_KEY""#, "x-goog-api-key", KEY.into()),
        ("-u me:$API_KEY", "authorization", basic(format!("me:{KEY}"))),
        ("-u $API_KEY:", "authorization", basic(format!("{KEY}:"))),
    ];
    for (option, header, expected) in &cases {
        assert_eq!(jail.sh(&format!("curl -sS {option} {url}/a")), "hello");
        assert_eq!(only_request(&host).header(header), expected);
    }
    let stored = r#"-H "x-goog-meta-token: $API_KEY" -H "X-Author: $API_KEY""#;
    jail.sh(&format!("curl -sS -A $API_KEY -d $API_KEY {stored} {url}/$API_KEY"));
    assert!(!format!("{:?}", only_request(&host)).contains(KEY));
    assert_eq!(project.records("key"), vec![format!("key {}", host.address); cases.len()]);
    assert!(project.real.sh("holdfs log").contains("API_KEY in GET /a"));
}

#[test]
fn curl_python_and_node_reach_a_named_host_whose_authority_vouches_for_no_other_name() {
    offline(|| {
        let project = Project::with("");
        let host = named_host(&project, "api.a.test", greet);
        let mut jail = Jail::start_with(&project, &user(&host), "--key API_KEY=api.a.test");
        for client in [
            &format!("{BEARER} https://api.a.test/"),
            &format!("{BEARER} --noproxy '*' https://api.a.test/"),
            r#"python3 -c 'import os, urllib.request as u; headers = {"Authorization": "Bearer " + os.environ["API_KEY"]}
print(u.urlopen(u.Request("https://api.a.test/", headers=headers)).read().decode())'"#,
            r#"node --no-warnings -e 'fetch("https://api.a.test/", {headers: {authorization: `Bearer ${process.env.API_KEY}`}})
                .then(reply => reply.text()).then(console.log)'"#,
        ] {
            assert_eq!(jail.sh(client), "hello");
            assert_eq!(only_request(&host).header("authorization"), format!("Bearer {KEY}"));
        }
        let shown = jail.sh("openssl x509 -noout -text -in /run/holdfs/certificates/authority.pem");
        assert!(shown.contains("Permitted:") && shown.contains("DNS:api.a.test"), "{shown}");
        jail.fails(&format!("{BEARER} http://api.a.test/"), "api.a.test:80");
        jail.fails(&format!("{BEARER} --noproxy '*' http://api.a.test:443/"), "plain HTTP");
        assert!(host.take_requests().is_empty());
    });
}

#[test]
fn a_key_goes_to_no_other_host_or_site() {
    let project = Project::with("");
    let (host, other) = (TlsHost::start(&project, greet), TlsHost::start(&project, greet));
    let (options, url) = (format!("--net {}", other.address), host.url());
    let to_other_host = format!("{BEARER} -k {}", other.url());
    let to_other_sites = ["-H 'Host: other.test'", "--request-target https://other.test/"]
        .map(|option| format!("{BEARER} {option} {url}"));

    let mut jail = with_real_key(&project, &host, &options);
    jail.sh(&to_other_host);
    assert!(only_request(&other).head.contains(KEY));
    for command in &to_other_sites {
        jail.sh(command);
        assert!(only_request(&host).head.contains("other.test"));
    }

    let mut jail = with_placeholder(&project, &host, &options);
    jail.sh(&to_other_host);
    assert!(!only_request(&other).head.contains(KEY));
    to_other_sites.iter().for_each(|command| jail.fails(command, "names another site"));
    assert!(host.take_requests().is_empty());
}

#[test]
fn a_key_goes_to_no_server_with_a_bad_certificate_and_both_sides_are_told() {
    let project = Project::with("");
    let misnamed = TlsHost::at(&project, "127.0.0.1:0", "other.test", greet);
    let unknown = TlsHost::start(&project, greet);
    for host in [&misnamed, &unknown] {
        let request = format!("{BEARER} -k {}", host.url());
        with_real_key(&project, host, "").sh(&request);
        assert!(only_request(host).head.contains(KEY));

        let option = format!("--key API_KEY={}", host.address);
        let mut jail = Jail::start_with(&project, &user(&misnamed), &option);
        jail.fails(&request, "certificate is not trusted");
        assert!(host.take_requests().is_empty());
        project.real.exits(0, "holdfs status").says("certificate is not trusted");
        jail.end().says("certificate is not trusted").says("SSL_CERT_FILE");
    }
}

#[test]
fn a_key_does_not_come_back_in_a_reply() {
    let project = Project::with("");
    let host = TlsHost::start(&project, |request, to| {
        let sent = request.header("authorization");
        match request.path() {
            "/header" => reply(to, &format!("Echo: {sent}\r\n{KEY}: a\r\n"), b""),
            "/reason" => write!(to, "HTTP/1.1 200 {sent}\r\nContent-Length: 0\r\n\r\n"),
            "/packed" => reply(to, "Content-Encoding: gzip\r\n", sent.as_bytes()),
            "/chunks" => {
                write!(to, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
                sent.chars().try_for_each(|one| write!(to, "1\r\n{one}\r\n").and(to.flush()))?;
                write!(to, "0\r\nLate: {sent}\r\n\r\n")
            }
            _ => reply(to, "", request.head.as_bytes()),
        }
    });
    let url = host.url();
    let (mut real, mut jail) =
        (with_real_key(&project, &host, ""), with_placeholder(&project, &host, ""));
    for (request, instead) in [
        ("/body", "Bearer ****"),
        ("/header", "Bearer ****"),
        ("/reason", "200 OK"),
        ("/chunks", "Bearer ****"),
        ("/packed", "is compressed"),
        ("/body -X TRACE", "TRACE, TRACK"),
    ] {
        let request = format!("{BEARER} -i {url}{request}");
        assert!(real.sh(&request).contains(KEY));
        let (_, answer) = jail.attempt(&request);
        assert!(answer.contains(instead) && !answer.contains("5e1f0c7d9b"), "{answer}");
    }
    let request = format!("curl -sS -u ab:$API_KEY -r 3-9 -b a=b --compressed {url}/body");
    let encoded = BASE64_STANDARD.encode(KEY);
    for part in [&encoded[8..32], "bytes=3-9", "a=b", "gzip"] {
        assert_eq!(
            [&mut real, &mut jail].map(|jail| jail.sh(&request).contains(part)),
            [true, false]
        );
    }
}

#[test]
fn a_strangers_credential_is_refused() {
    let project = Project::with("");
    let host = TlsHost::start(&project, greet);
    let (mut real, mut jail) =
        (with_real_key(&project, &host, ""), with_placeholder(&project, &host, ""));
    let attempts = [
        "-H 'Authorization: Bearer strangers'",
        r#"-H "Authorization: Bearer $API_KEY" -H 'x-api-key: strangers'"#,
        r#"-H "x-api-key: $API_KEY" -H 'x-api-key: strangers'"#,
        r#"-H "Authorization: Bearer strangers $API_KEY""#,
        "-u $API_KEY:strangers",
        "-u sk_test_madeupforastranger:$API_KEY",
        "-H 'x_api_key: strangers'",
        "-H 'X-Subscription-Token: strangers'",
        "-G -d access_token=strangers",
        "-G -d oauth_token=strangers",
    ];
    for options in attempts {
        let request = format!("curl -sS --fail-with-body {options} {}", host.url());
        real.sh(&request);
        only_request(&host);
        jail.fails(&request, "credential");
        assert!(host.take_requests().is_empty());
    }
    assert_eq!(project.records("refuse").len(), attempts.len());
}

#[test]
fn a_stream_is_not_delayed_and_ends_with_the_grant_which_can_be_made_again() {
    let project = Project::with("");
    let host = TlsHost::start(&project, |request, to| match request.path() {
        "/events" => write!(to, "HTTP/1.1 200 OK\r\n\r\ndata: first\n\n"),
        _ => greet(request, to),
    });
    let (url, address) = (host.url(), host.address);
    // The host stays granted, so only the key's own end can stop its use.
    let mut jail = with_placeholder(&project, &host, &format!("--net {address}"));
    let first =
        jail.sh(&format!("exec 3< <({BEARER} -N {url}/events 2>&1); read -u 3 line; echo $line"));
    assert_eq!(first, "data: first");
    only_request(&host);

    project.real.sh("holdfs revoke --key API_KEY");
    assert!(jail.sh("cat <&3").contains("curl: "));
    let request = format!("{BEARER} {url}");
    jail.fails(&request, "holdfs grant --key 'API_KEY=");
    jail.fails(&format!("API_KEY=strangers; {request}").replace("API_KEY", "OTHER"), "credential");
    assert!(host.take_requests().is_empty());

    let grant = format!("{} API_KEY=made-up-second holdfs grant --key", user(&host));
    project.real.sh(&format!("{grant} API_KEY={address}"));
    jail.sh(&request);
    assert_eq!(only_request(&host).header("authorization"), "Bearer made-up-second");
    project.real.sh(&format!("{grant} API_KEY={address} --for 1s"));
    project.real.comes_to("holdfs log | grep -c ' expire ' || true", "1");
    jail.fails(&request, "no longer granted");
    for other in ["API_KEY=other.test".into(), format!("OTHER={address}")] {
        let refused = project.real.exits(1, &format!("OTHER={KEY} {grant} {other}"));
        refused.says("did not start with the key").says("holdfs run --key");
    }
}

#[test]
fn large_uploads_and_kept_connections_work_and_a_websocket_is_declined() {
    let project = Project::with("");
    let host = TlsHost::start(&project, |request, to| reply(to, "", &request.body));
    let (mut jail, url) = (with_placeholder(&project, &host, ""), host.url());
    jail.sh("head -c 3000000 /dev/urandom > /tmp/sent");
    for options in ["-T /tmp/sent -H 'Expect: 100-continue'", "-T - < /tmp/sent"] {
        jail.sh(&format!("{BEARER} {url}/up {options} | cmp - /tmp/sent"));
    }
    assert_eq!(jail.sh(&format!("{BEARER} -w '%{{num_connects}}' {url}/a {url}/b {url}/c")), "100");
    assert_eq!(project.records("connect").len(), 3);
    jail.fails(&format!("{BEARER} -H 'Connection: Upgrade' -H 'Upgrade: websocket' {url}"), "426");
}

#[test]
fn a_gateway_on_loopback_gets_its_key_over_plain_http() {
    let (project, gateway) = (Project::with(""), Host::start());
    let run = project.real.spawn(&format!(
        r#"ANTHROPIC_API_KEY={KEY} ANTHROPIC_BASE_URL=http://{} holdfs run --preset claude --key claude -- \
            sh -c 'curl -sS -H User-Agent: -H Accept: -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL'"#,
        gateway.address
    ));
    let mut connection = gateway.accept();
    connection
        .expect(&format!("GET / HTTP/1.1\r\nHost: {}\r\nx-api-key: {KEY}\r\n", gateway.address));
    connection.send("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello");
    assert_eq!(run.wait().succeeded(), "hello");
}

#[test]
fn a_plain_request_by_way_of_the_proxy_is_checked_like_any_other() {
    let (project, gateway) = (Project::with(""), Host::start());
    let address = gateway.address;
    let send = |options: &str, credential: &str| {
        project.real.spawn(&format!(
            r#"API_KEY={KEY} holdfs run {options} -- sh -c 'curl -sS --noproxy "" -d body \
                -H User-Agent: -H Accept: -H "x-api-key: {credential}" http://{address}'"#
        ))
    };
    let (net, key) = (format!("--net {address}"), format!("--key API_KEY={address}"));
    let stars = "*".repeat(KEY.len());
    for (options, sent, arrives, answer) in
        [(&net, "strangers", "strangers", KEY), (&key, "$API_KEY", KEY, &stars)]
    {
        let (run, mut connection) = (send(options, sent), gateway.accept());
        connection.expect(&format!("POST / HTTP/1.1\r\nHost: {address}\r\nx-api-key: {arrives}"));
        connection.send(&format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{KEY}", KEY.len()));
        assert_eq!(run.wait().succeeded(), answer);
    }
    assert!(send(&key, "strangers").wait().succeeded().contains("another credential"));
    assert!(gateway.is_unvisited());
}

#[test]
fn a_published_port_does_not_lead_a_key_back_into_the_jail() {
    let project = Project::with("");
    let port = Host::start().address.port();
    let (key, publish) =
        (format!("--key API_KEY=localhost:{port}"), format!("--publish {port}:3000"));
    let run = format!("API_KEY={KEY} holdfs run {key} {publish} -- true");
    project.real.exits(1, &run).says("back into the jail");
    let _jail = Jail::start_with(&project, &format!("API_KEY={KEY}"), &key);
    project.real.exits(1, &format!("holdfs grant {publish}")).says("back into the jail");
}

#[test]
fn a_key_does_not_come_back_with_other_escapes() {
    let project = Project::with("");
    let body = r"made%2fup%2bkey%3d made/up\u002Bkey= made/up+key\u003d";
    let host = TlsHost::start(&project, |_, to| reply(to, "", body.as_bytes()));
    let variables = format!("{} API_KEY=made/up+key=", user(&host));
    let mut jail =
        Jail::start_with(&project, &variables, &format!("--key API_KEY={}", host.address));
    let answer = jail.sh(&format!("{BEARER} {}", host.url()));
    assert_eq!(answer, body.replace(|letter| letter != ' ', "*"));
}

#[test]
fn a_reply_may_end_with_its_connection_unless_it_has_promised_more() {
    let project = Project::with("");
    let host = TlsHost::start(&project, |request, to| {
        let length = if request.path() == "/short" { "Content-Length: 9\r\n" } else { "" };
        write!(to, "HTTP/1.0 200 OK\r\n{length}\r\nhello").and(to.flush())?;
        Err(io::Error::other("this closes the connection"))
    });
    let (mut jail, url) = (with_placeholder(&project, &host, ""), host.url());
    assert_eq!(jail.sh(&format!("{BEARER} {url}/a {url}/b")), "hellohello");
    jail.fails(&format!("{BEARER} {url}/short"), "curl: ");
}

#[test]
fn a_keys_host_is_granted_for_as_long_as_the_key() {
    let project = Project::with("");
    let host = TlsHost::start(&project, greet);
    let (address, request) = (host.address, format!("{BEARER} --noproxy '' {}", host.url()));
    let mut jail = with_placeholder(&project, &host, &format!("--net {address}"));
    project.real.exits(1, &format!("holdfs revoke --net {address}")).says("has key API_KEY");
    jail.sh(&request);
    project.real.sh("holdfs revoke --key API_KEY");
    jail.fails(&request, "403");
    let grant = format!("holdfs grant --key 'API_KEY={address}'");
    project.real.exits(0, "holdfs status").says(&grant);
    project.real.sh(&format!("{} {grant}", user(&host)));
    assert_eq!(jail.sh(&format!("{BEARER} {}", host.url())), "hello");
}

#[test]
fn the_value_is_nowhere_in_the_jail_the_state_or_a_bundle() {
    let look = r"cat /proc/[0-9]*/{environ,cmdline} | tr '\0' '\n'; grep -rhs sk-ant /run/holdfs/certificates ~ /etc || true";
    for (option, is_found) in [("--net ", true), ("--key API_KEY=", false)] {
        let project = Project::with("");
        let host = TlsHost::start(&project, |request, to| reply(to, "", request.head.as_bytes()));
        let variables = format!("{} COPY=a-{KEY}", user(&host));
        let options = format!("--env API_KEY --env COPY {option}{}", host.address);
        let mut jail = Jail::start_with(&project, &variables, &options);
        let seen = [jail.sh(&format!("{BEARER} {} | tee answer.txt", host.url())), jail.sh(look)];
        let ended = jail.end();
        ended.says(if is_found { "`--key API_KEY=HOST`" } else { "--env does not pass API_KEY" });
        assert_eq!(seen.map(|text| text.contains(KEY)), [is_found; 2]);
        if !is_found {
            project.real.sh(r#"holdfs export "$SCRATCH/run.tar""#);
            assert!(project.scratch.sh("tar -xOf run.tar | grep -ac API_KEY") != "0");
            project.scratch.exits(1, &format!("tar -xOf run.tar | grep -aF {KEY}"));
            project.scratch.exits(1, &format!("grep -raF {KEY} state real"));
        }
    }
}

#[test]
fn a_key_that_cannot_be_granted_gives_the_cause_and_the_next_step() {
    let project = Project::with("");
    for (variables, arguments, cause) in [
        ("", "A_KEY=a.test -- true", "A_KEY is not set"),
        ("A_KEY=made-up", "A_KEY -- true", "--key A_KEY=api.example.com"),
        ("A_KEY='made up'", "A_KEY=a.test -- true", "it has a space"),
        ("A_KEY=made-up", "A_KEY=a.test -- echo made-up", "the command has the value"),
        ("A_KEY=made.Up", "A_KEY=made.Up -- true", "is not a host"),
        ("", "claude -- true", "none of the keys"),
        ("AWS_SECRET_ACCESS_KEY=made-up", "bedrock -- true", "sign each request"),
        ("GH_HOST=a.test GH_TOKEN=made-up", "GH_TOKEN -- true", "no host is known"),
    ] {
        project.real.exits(1, &format!("{variables} holdfs run --key {arguments}")).says(cause);
    }
    project.real.exits(2, &format!("holdfs run --key A_KEY={KEY} -- true")).says("is not a host");
}

#[test]
fn a_profile_keeps_a_presets_keys_outside_and_never_falls_back_to_their_values() {
    let project = Project::with("");
    let show = "holdfs run --preset claude -- env";
    let run = |variables: &str| {
        project.real.exits(0, &format!("ANTHROPIC_API_KEY={KEY} {variables} {show}"))
    };
    assert!(
        run("").says("the real ANTHROPIC_API_KEY; `--key ANTHROPIC_API_KEY`").stdout.contains(KEY)
    );

    project.real.sh(r#"put .holdfs/profile.ron '(version: 1, keys: ["claude", "GH_TOKEN"])'"#);
    assert!(project.real.sh("holdfs trust --yes").contains("api.anthropic.com:443"));
    let shown = project.real.sh(&format!("ANTHROPIC_API_KEY={KEY} holdfs trust"));
    assert!(shown.contains("ANTHROPIC_API_KEY is sent to api.anthropic.com:443"), "{shown}");
    assert!(shown.contains("GH_TOKEN is sent to api.github.com:443"), "{shown}");
    let granted = run("");
    granted.says("ANTHROPIC_API_KEY=api.anthropic.com:443");
    assert!(granted.stdout.contains("holdfsplaceholderkey"));
    let failed = run("ANTHROPIC_AUTH_TOKEN='made up'");
    failed.says("--key claude is not granted");
    assert!(!granted.stdout.contains(KEY) && !failed.stdout.contains("ANTHROPIC_"));
    let copy = format!("A=a-{KEY} ANTHROPIC_API_KEY={KEY} ANTHROPIC_AUTH_TOKEN='made up'");
    let copied = project.real.exits(0, &format!("{copy} holdfs run --env A -- env"));
    assert!(!copied.says("A is not passed").stdout.contains(KEY));

    let _jail = Jail::start_with(&project, &format!("ANTHROPIC_API_KEY={KEY}"), "");
    assert!(project.real.sh("holdfs revoke --key claude").contains("key ANTHROPIC_API_KEY"));
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn claude_works_through_a_placeholder() {
    offline(|| {
        let project = super::sample();
        let host = named_host(&project, "api.anthropic.com", |request, to| {
            let calls = [("Bash", json!({"command": "printenv ANTHROPIC_API_KEY > seen.txt"}))];
            let done = String::from_utf8_lossy(&request.body).matches("\"tool_result\"").count();
            let (kind, body) = anthropic(done, calls.get(done)).unwrap();
            reply(to, &format!("Content-Type: {kind}\r\n"), &body)
        });
        let output = project.real.sh(&format!(
            "ANTHROPIC_API_KEY={KEY} SSL_CERT_FILE={} CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
             holdfs run --key claude -- {} -p Go --allowedTools Bash",
            host.authority,
            super::pinned("claude")
        ));
        assert_eq!(output, "Finished.");
        assert!(project.real.read("seen.txt").contains("holdfsplaceholderkey"));
        let mut asked = host.take_requests();
        asked.retain(|request| request.path() == "/v1/messages");
        assert!(asked.len() >= 2 && asked.iter().all(|request| request.header("x-api-key") == KEY));
    });
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn codex_works_through_a_placeholder_and_falls_back_from_websockets() {
    const CONFIG: &str = r#"check_for_update_on_startup = false
analytics.enabled = false
otel.metrics_exporter = "none"
features = { apps = false, plugins = false, unbounded_connection_retries = false }"#;
    offline(|| {
        let project = super::sample();
        let host = named_host(&project, "api.openai.com", |_, to| {
            let item = json!({"type": "message", "role": "assistant", "id": "a",
                              "content": [{"type": "output_text", "text": "Finished."}]});
            let answer = events([
                json!({"type": "response.created", "response": {"id": "a"}}),
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"id": "a"}}),
            ]);
            let (kind, body) = answer.unwrap();
            reply(to, &format!("Content-Type: {kind}\r\n"), &body)
        });
        let output = project.real.sh(&format!(
            "put ~/.codex/config.toml '{CONFIG}'
            CODEX_API_KEY={KEY} SSL_CERT_FILE={} holdfs run --key codex -- {} exec Go",
            host.authority,
            super::pinned("codex")
        ));
        assert_eq!(output, "Finished.");
        let last = host.take_requests().pop().unwrap();
        assert_eq!(
            [last.path(), last.header("authorization")],
            ["/v1/responses", &format!("Bearer {KEY}")]
        );
        assert!(project.real.sh("holdfs log").contains("a WebSocket is not relayed"));
    });
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn gh_opens_a_pull_request_with_a_placeholder_and_only_the_apis_host() {
    offline(|| {
        let project = super::sample();
        let repository = json!({"id": "R", "name": "b", "owner": {"login": "a"}, "viewerPermission": "WRITE",
                                "defaultBranchRef": {"name": "main"}});
        let host = named_host(&project, "api.github.com", move |request, to| {
            let query = String::from_utf8_lossy(&request.body);
            let data = if query.contains("createPullRequest") {
                json!({"createPullRequest": {"pullRequest": {"id": "P", "url": "https://github.com/a/b/pull/1"}}})
            } else if query.contains("pullRequests(") {
                json!({"repository": {"pullRequests": {"nodes": []}}})
            } else {
                json!({"repository": repository, "repo_000": repository, "viewer": {"login": "a"}})
            };
            reply(
                to,
                "Content-Type: application/json\r\n",
                json!({"data": data}).to_string().as_bytes(),
            )
        });
        let output = project.real.sh(&format!(
            "git remote add origin https://github.com/a/b.git; GH_TOKEN={KEY} SSL_CERT_FILE={} \
             holdfs run --key GH_TOKEN -- gh pr create --head work --title Title --body Body",
            host.authority
        ));
        assert_eq!(output, "https://github.com/a/b/pull/1");
        assert_eq!(
            host.take_requests().pop().unwrap().header("authorization"),
            format!("token {KEY}")
        );
        assert!(project.records("refuse").is_empty());
    });
}
