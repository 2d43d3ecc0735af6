//! An HTTP server on loopback, which stands in for a package registry or a model.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::{fs, thread};

use crate::harness::{Place, Project, Workplace};

/// A content type and a body, or nothing for 404.
pub type Answer = Option<(&'static str, Vec<u8>)>;

/// Serves until the test program exits.
pub struct Server {
    pub address: SocketAddr,
}

impl Server {
    /// `answer` gets each request's path and body.
    pub fn start(answer: impl Fn(&str, &[u8]) -> Answer + Send + Sync + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), answer)
    }

    pub fn on(
        listener: TcpListener,
        answer: impl Fn(&str, &[u8]) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (address, answer) = (listener.local_addr().unwrap(), Arc::new(answer));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let answer = answer.clone();
                thread::spawn(move || serve(client, &*answer));
            }
        });
        Self { address }
    }

    /// Serves the files that `publish` makes. It has the server's own address in `$url`.
    #[track_caller]
    pub fn registry(project: &Project, publish: &str) -> Self {
        let root = project.scratch.path("registry");
        let server = Self::start(move |path, _| {
            let file = root.join(path.trim_start_matches('/'));
            match path.ends_with('/') {
                true => Some(("text/html", fs::read(file.join("index.html")).ok()?)),
                false => Some(("application/octet-stream", fs::read(file).ok()?)),
            }
        });
        project
            .scratch
            .sh(&format!("mkdir registry; cd registry; url={}\n{publish}", server.url()));
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A place to work from which this server can be reached. A jail is granted no other.
    #[track_caller]
    pub fn workplace(&self, project: &Project, place: Place) -> Workplace {
        Workplace::new(project, place, &format!("--net {}", self.address))
    }

    /// Asserts that the journal has connections to this server, and no request for any other.
    #[track_caller]
    pub fn was_the_only_host(&self, project: &Project) {
        let mut asked = project.log("");
        asked.retain(|record| ["connect", "refuse"].contains(&&*record.op));
        let mut asked: Vec<_> = asked.into_iter().map(|it| (it.op, it.host)).collect();
        asked.dedup();
        assert_eq!(asked, [("connect".into(), Some(self.address.to_string()))]);
    }
}

fn serve(mut client: TcpStream, answer: &impl Fn(&str, &[u8]) -> Answer) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Ok(());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).unwrap();
    let length = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
    let length = length.map_or(0, |it| str::from_utf8(it.value).unwrap().parse().unwrap());
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;

    let found = answer(request.path.unwrap(), &body);
    let status = if found.is_some() { "200 OK" } else { "404 Not Found" };
    let (kind, body) = found.unwrap_or(("text/plain", Vec::new()));
    let fields = format!("Content-Type: {kind}\r\nContent-Length: {}", body.len());
    write!(client, "HTTP/1.1 {status}\r\n{fields}\r\nConnection: close\r\n\r\n")?;
    client.write_all(&body)
}
