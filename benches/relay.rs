//! A download through a jail's relay beside a direct one, and the daemon's memory with many
//! connections. See docs/performance.md.
//!
//! This program is the server, and the client too: it runs itself in the jail.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;
#[path = "relay/https.rs"]
mod https;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use common::repository::{Repository, output, program};
use common::timing::{Case, is_trial, report};

const CONNECTIONS: usize = 200;
const PIECE: usize = 256 << 10;

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["download", address, size] => download(address, size.parse().unwrap()),
        ["https", address, size] => https::download(address, size.parse().unwrap()),
        ["hold", address, size] => hold(address, size.parse().unwrap()),
        _ => compare(),
    }
}

fn compare() {
    let (size, each, rounds): (usize, usize, _) =
        if is_trial() { (4 << 20, 1 << 10, 1) } else { (1 << 30, 8 << 20, 7) };
    let (repository, address) = (Repository::generate(10), serve());
    let program = env::current_exe().unwrap();
    let certificate = tempfile::NamedTempFile::new().unwrap();
    let tls_address = https::serve(certificate.path());
    let [mut direct, mut relayed, mut tls, mut keyed] =
        ["Direct", "Through the relay", "Direct, over TLS", "Through `--key`"].map(Case::new);
    let (net, key) = (format!("--net={address}"), format!("--key=API_KEY={tls_address}"));
    // The cases take turns, so that a busy spell slows them all.
    for _ in 0..rounds {
        let arguments = ["download", &address, &size.to_string()];
        direct.add(time_taken(repository.command(&program).args(arguments)));
        relayed.add(time_taken(jailed(&repository, &program, &net).args(arguments)));
        let over_tls = |mut client: Command| {
            client.env("API_KEY", https::KEY).env("SSL_CERT_FILE", certificate.path());
            time_taken(client.args(["https", &tls_address, &size.to_string()]))
        };
        tls.add(over_tls(repository.command(&program)));
        keyed.add(over_tls(jailed(&repository, &program, &key)));
    }
    println!("A download of {} MiB on loopback\n", size >> 20);
    report(&[direct, relayed, tls, keyed]);

    let mut command = jailed(&repository, &program, &net);
    command.args(["hold", &address, &each.to_string()]);
    let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut steps = BufReader::new(client.stdout.take().unwrap()).lines();
    let [before, after] = ["started", "holding"].map(|step| {
        assert_eq!(steps.next().unwrap().unwrap(), step);
        let memory = resident_kib(repository.daemon().unwrap());
        writeln!(client.stdin.as_ref().unwrap()).unwrap();
        memory
    });
    assert!(client.wait().unwrap().success());
    println!(
        "\nThe daemon has {before} KiB with no connection, and {after} KiB with {CONNECTIONS} open \
         ones that have carried {} KiB each.",
        each >> 10
    );
}

fn jailed(repository: &Repository, client: &Path, grant: &str) -> Command {
    let mut command = repository.command(program());
    command.args(["run", grant, "--read"]).arg(client).arg("--").arg(client);
    command.stderr(Stdio::piped());
    command
}

/// As the client has measured it, so without the start of the jail.
fn time_taken(client: &mut Command) -> Duration {
    Duration::from_nanos(String::from_utf8(output(client)).unwrap().trim().parse().unwrap())
}

fn resident_kib(pid: u64) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Sends each client as many bytes as it asks for, and keeps its connection open.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answer = |mut client: TcpStream| -> io::Result<usize> {
        let (mut size, piece) = ([0; size_of::<usize>()], vec![1; PIECE]);
        client.read_exact(&mut size)?;
        let size = usize::from_ne_bytes(size);
        for sent in (0..size).step_by(PIECE) {
            client.write_all(&piece[..PIECE.min(size - sent)])?;
        }
        client.read(&mut [0])
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || answer(client));
        }
    });
    address
}

fn ask(address: &str, size: usize) -> TcpStream {
    let mut server = TcpStream::connect(address).unwrap();
    server.write_all(&size.to_ne_bytes()).unwrap();
    server
}

fn receive(mut server: &TcpStream, size: usize) {
    let mut piece = vec![0; PIECE];
    for received in (0..size).step_by(PIECE) {
        server.read_exact(&mut piece[..PIECE.min(size - received)]).unwrap();
    }
}

fn download(address: &str, size: usize) {
    let start = Instant::now();
    receive(&ask(address, size), size);
    println!("{}", start.elapsed().as_nanos());
}

/// Waits for a line before it connects, and again while all its connections are open.
fn hold(address: &str, size: usize) {
    let pause = |step| {
        println!("{step}");
        io::stdin().read_line(&mut String::new()).unwrap();
    };
    pause("started");
    let servers: Vec<_> = (0..CONNECTIONS).map(|_| ask(address, size)).collect();
    thread::scope(|scope| {
        for server in &servers {
            scope.spawn(move || receive(server, size));
        }
    });
    pause("holding");
}
