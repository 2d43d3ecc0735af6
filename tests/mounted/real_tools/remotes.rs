//! `--push` through a real sshd, and through HTTPS with a credential helper.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;

use base64::Engine;
use rustls::pki_types::PrivateKeyDer;

use crate::harness::{Jail, Project, eventually};
use crate::remotes::{cloned_with, commit, on_remote};

const PASSWORD: &str = "made-up-password-marker";

/// Serves each connection to a new port of loopback, until the test program exits.
fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> u16 {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(client));
        }
    });
    port
}

/// Pulls a colleague's commit and pushes a branch. `secret` is then nowhere in the jail or the state.
fn work(project: &Project, mut jail: Jail, secret: &str) {
    project.dir("other").sh(&format!("{}; git push -q origin main", commit("theirs")));
    let mut seen = jail.sh("git pull -q && test -e theirs.md");
    seen += &jail.sh(&format!("git switch -qc fix; {}; git push -u origin fix", commit("a")));
    assert_eq!(on_remote(project, "fix"), "a");
    let again = jail.sh("GIT_TRACE_PACKET=1 git fetch");
    assert!(again.contains("ls-refs") && !again.contains("packfile\n"), "{again}");
    jail.fails("git push origin fix:main", "main is the default branch");
    seen += &jail.sh("env; git config --list; cat /proc/*/environ /proc/*/cmdline | tr -d '\\0'");
    assert!(!seen.contains(secret));
    project.real.sh("holdfs revoke --push origin");
    jail.fails("git fetch", "holdfs grant --remote origin");
    jail.end();
    project.real.sh(&format!(r#"not grep -rF -e '{secret}' "$XDG_STATE_HOME""#));
}

#[test]
fn ssh_uses_the_users_key_agent_and_settings() {
    let project = cloned_with("");
    let settings = project.scratch.path("sshd_config");
    let port = listen(move |client| {
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-i", "-E", "/dev/null", "-f"]).arg(&settings);
        sshd.stdin(OwnedFd::from(client.try_clone()?)).stdout(OwnedFd::from(client));
        sshd.status().map(drop)
    });
    // As root, sshd wants the directory that its service makes.
    project.scratch.sh(&format!(
        r##"[ "$(id -u)" != 0 ] || mkdir -p /run/sshd
        ssh-keygen -qt ed25519 -N '' -f host; ssh-keygen -qt ed25519 -a 1 -N marker -f ~/key
        put ask '#!/bin/sh
        echo marker'; chmod +x ask
        put sshd_config "HostKey $SCRATCH/host
            AuthorizedKeysFile $HOME/key.pub
            AuthenticationMethods publickey
            StrictModes no
            PermitUserRC no
            SetEnv HOME=$HOME
            AcceptEnv GIT_PROTOCOL"
        put ~/ssh_config "Host forge
            HostName 127.0.0.1
            Port {port}
            IdentityFile $HOME/key
            UserKnownHostsFile $HOME/known_hosts"
        git config -f ~/work core.sshCommand "ssh -F $HOME/ssh_config"
        git config --global "includeIf.gitdir:$REAL/.path" ~/work
        git config --global "url.forge:$SCRATCH/.insteadOf" https://forge.test/
        git -C real remote set-url origin https://forge.test/origin.git"##
    ));
    let _agent = project.scratch.spawn("exec ssh-agent -D -a ssh.sock");
    eventually("the agent listens", || project.scratch.has("ssh.sock"));
    let mut jail = Jail::start(&project, "");
    let agent = r#"export SSH_AUTH_SOCK="$SCRATCH/ssh.sock""#;
    let granted = project.real.sh(&format!("{agent}; holdfs grant --push origin"));
    assert!(granted.contains("at forge:"), "{granted}");

    jail.fails("git fetch", "accept the host's key");
    project.scratch.sh(&format!(r#"echo "[127.0.0.1]:{port} $(cat host.pub)" > ~/known_hosts"#));
    jail.fails("git fetch", "ssh-add");
    jail.fails("git push origin main:fix", "ssh-add");
    project.scratch.sh(&format!(
        r#"{agent}; SSH_ASKPASS="$SCRATCH/ask" SSH_ASKPASS_REQUIRE=force ssh-add ~/key"#
    ));
    work(&project, jail, &project.scratch.sh("sed -n 4p ~/key"));
}

/// Answers one request with `git http-backend`. `login` is the header that it asks for, if any.
fn answer(client: impl Read + Write, root: &Path, login: Option<&str>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let head = client.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let words = Vec::from_iter(head.iter().take(1).flat_map(|line| line.split(' ')));
    let [method, target, _] = words[..] else { return Ok(()) };
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let fields: HashMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value)).collect();
    let field = |name: &str| fields.get(name).copied().unwrap_or_default();
    let mut body = vec![0; field("content-length").parse().unwrap_or(0)];
    client.read_exact(&mut body)?;
    let (status, head, body) = if login.is_some_and(|login| login != field("authorization")) {
        ("401 Unauthorized", "WWW-Authenticate: Basic realm=\"git\"".into(), Vec::new())
    } else {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut backend = Command::new("git");
        backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "ann"),
            ("REQUEST_METHOD", method),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", field("content-type")),
            ("HTTP_CONTENT_ENCODING", field("content-encoding")),
            ("GIT_PROTOCOL", field("git-protocol")),
        ]);
        let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        backend.stdin.take().unwrap().write_all(&body)?;
        let output = backend.wait_with_output()?.stdout;
        let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        ("200 OK", String::from_utf8_lossy(&output[..end]).into_owned(), output[end + 4..].into())
    };
    let (client, length) = (client.get_mut(), body.len());
    write!(client, "HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {length}\r\n")?;
    client.write_all(&[b"Connection: close\r\n\r\n", &body[..]].concat())?;
    client.flush()
}

#[test]
fn https_uses_the_users_credential_helper() {
    let project = cloned_with("");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(project.scratch.path("home/server.pem"), made.cert.pem()).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "it is the only provider that is built")]
    let tls = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
    let login = base64::engine::general_purpose::STANDARD.encode(format!("ann:{PASSWORD}"));
    let root = project.scratch.root.clone();
    let port = listen(move |client| {
        let server = rustls::ServerConnection::new(tls.clone()).unwrap();
        answer(rustls::StreamOwned::new(server, client), &root, Some(&format!("Basic {login}")))
    });
    project.real.sh(&format!(
        "git remote set-url origin https://127.0.0.1:{port}/origin.git
        git config --global credential.helper store"
    ));
    let fetch = "holdfs run --remote origin -- git fetch";
    project.real.exits(128, fetch).says("http.sslCAInfo");
    project.real.sh("git config --global http.sslCAInfo ~/server.pem");
    project.real.exits(128, fetch).says("credential helper");
    project.real.sh(&format!("put ~/.git-credentials https://ann:{PASSWORD}@127.0.0.1:{port}"));
    work(&project, Jail::start(&project, "--push origin"), PASSWORD);
}

#[test]
fn an_open_remote_still_works_through_net_alone() {
    let project = cloned_with("");
    let root = project.scratch.root.clone();
    let port = listen(move |client| answer(client, &root, None));
    project.real.sh(&format!("git remote set-url origin http://127.0.0.1:{port}/origin.git"));
    project.dir("other").sh(&format!("{}; git push -q origin main", commit("theirs")));
    project.real.sh(&format!("holdfs run --net 127.0.0.1:{port} -- git pull -q"));
    assert!(project.real.has("theirs.md"));
    assert!(project.records("fetch refuse").is_empty());
}
