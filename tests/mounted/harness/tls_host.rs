//! An HTTPS server on loopback, with a certificate from an authority of its own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::{fs, thread};

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::Project;

/// Serves until the test program exits.
pub struct TlsHost {
    pub address: SocketAddr,
    /// The file with its authority's certificate.
    pub authority: String,
    requests: Arc<Mutex<Vec<Received>>>,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub head: String,
    pub body: Vec<u8>,
}

impl Received {
    pub fn path(&self) -> &str {
        self.head.split([' ', '?']).nth(1).unwrap()
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(other, _)| other.eq_ignore_ascii_case(name)).unwrap_or_default().1
    }
}

/// Writes a whole reply. Each of `headers` ends its line.
pub fn reply(to: &mut dyn Write, headers: &str, body: &[u8]) -> io::Result<()> {
    write!(to, "HTTP/1.1 200 OK\r\n{headers}Content-Length: {}\r\n\r\n", body.len())?;
    to.write_all(body)
}

impl TlsHost {
    /// Its certificate is for 127.0.0.1.
    pub fn start(
        project: &Project,
        answer: impl Fn(&Received, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::at(project, "127.0.0.1:0", "127.0.0.1", answer)
    }

    /// Its certificate is for `name`.
    pub fn at(
        project: &Project,
        address: &str,
        name: &str,
        answer: impl Fn(&Received, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let address = listener.local_addr().unwrap();
        let (pem, config) = certify(name);
        let authority = project.scratch.path(format!("authority-{}.pem", address.port()));
        fs::write(&authority, pem).unwrap();
        let (requests, answer) = (Arc::<Mutex<Vec<Received>>>::default(), Arc::new(answer));
        let seen = requests.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (answer, seen) = (answer.clone(), seen.clone());
                let tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client);
                thread::spawn(move || {
                    let mut stream = BufReader::new(tls);
                    while let Some(request) = receive(&mut stream)? {
                        seen.lock().push(request.clone());
                        answer(&request, stream.get_mut())?;
                        stream.get_mut().flush()?;
                    }
                    io::Result::Ok(())
                });
            }
        });
        Self { address, authority: authority.to_str().unwrap().into(), requests }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<Received> {
        std::mem::take(&mut self.requests.lock())
    }
}

fn certify(name: &str) -> (String, Arc<ServerConfig>) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "an authority for a test");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &authority).unwrap();
    let config = ServerConfig::builder_with_provider(holdfs::keys::provider());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (authority.pem(), config.with_single_cert(vec![own.into()], key.into()).unwrap().into())
}

fn receive(stream: &mut impl BufRead) -> io::Result<Option<Received>> {
    let mut request = Received { head: String::new(), body: Vec::new() };
    while !request.head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut request.head)? == 0 {
            return Ok(None);
        }
    }
    let length = request.header("content-length").parse().unwrap_or(0);
    stream.by_ref().take(length).read_to_end(&mut request.body)?;
    let mut has_more = request.header("transfer-encoding") == "chunked";
    while has_more {
        let mut line = String::new();
        stream.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        stream.by_ref().take(size).read_to_end(&mut request.body)?;
        stream.read_line(&mut line)?;
        has_more = size > 0;
    }
    Ok(Some(request))
}
