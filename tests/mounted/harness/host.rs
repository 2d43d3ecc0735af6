//! A server on loopback whose side of each connection the test plays.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::{DEADLINE, Jail, eventually};

pub struct Host {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Host {
    pub fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn on(listener: TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        Self { address: listener.local_addr().unwrap(), listener }
    }

    #[track_caller]
    pub fn accept(&self) -> Connection {
        let mut accepted = None;
        eventually("the server gets a connection", || {
            accepted = self.listener.accept().ok();
            accepted.is_some()
        });
        let (stream, _) = accepted.unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        Connection(stream)
    }

    pub fn is_unvisited(&self) -> bool {
        self.listener.accept().is_err()
    }

    /// Opens a tunnel from descriptor `fd` of the jail's shell, and shows that it works both ways.
    #[track_caller]
    pub fn tunnel(&self, jail: &mut Jail, fd: u8) -> Connection {
        jail.request(fd, &format!(r"CONNECT {} HTTP/1.1\r\n\r\nping", self.address));
        let mut connection = self.accept();
        connection.expect("ping").send("pong\n");
        let answer = jail.sh(&format!("head -n 3 <&{fd}"));
        assert_eq!(answer, "HTTP/1.1 200 Connection established\r\n\r\npong");
        connection
    }

    /// Shows that the proxy refuses this server by its address. Returns the answer.
    #[track_caller]
    pub fn is_refused(&self, jail: &mut Jail) -> String {
        let answer = jail.refusal(&format!(r"CONNECT {} HTTP/1.1\r\n\r\n", self.address));
        assert!(self.is_unvisited());
        answer
    }
}

impl Jail {
    /// Connects `fd` to the proxy that the environment names, and sends a `printf` format.
    #[track_caller]
    pub fn request(&mut self, fd: u8, request: &str) {
        self.sh(&format!(
            r#"proxy=${{HTTPS_PROXY#http://}}
            exec {fd}<> "/dev/tcp/${{proxy/://}}" && printf '{request}' >&{fd}"#
        ));
    }

    /// The answer to a request that the proxy must refuse.
    #[track_caller]
    pub fn refusal(&mut self, request: &str) -> String {
        self.request(9, request);
        let answer = self.sh("cat <&9; exec 9<&-");
        assert!(answer.starts_with("HTTP/1.1 403 "), "{answer}");
        answer
    }
}

pub struct Connection(TcpStream);

impl Connection {
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let mut bytes = vec![0; text.len()];
        self.0.read_exact(&mut bytes).unwrap();
        assert_eq!(String::from_utf8_lossy(&bytes), text);
        self
    }

    #[track_caller]
    pub fn send(&mut self, text: &str) -> &mut Self {
        self.0.write_all(text.as_bytes()).unwrap();
        self
    }

    /// Waits for the other end to close, with nothing more sent.
    #[track_caller]
    pub fn is_closed(&mut self) {
        assert_eq!(self.0.read(&mut [0]).unwrap(), 0);
    }
}
