//! A server and a client for a download over TLS, with a key.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfs::keys::provider;
use rustls::pki_types::ServerName;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use super::PIECE;

pub const KEY: &str = "sk-ant-api03-made-up-for-a-benchmark";

/// Writes its certificate to a file, and returns its address. A request's path is the size to send.
pub fn serve(certificate: &Path) -> String {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(certificate, own.cert.pem()).unwrap();
    let config = ServerConfig::builder_with_provider(provider());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![own.cert.into()], own.signing_key.into());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    // Text that looks like keys gives the search for one the most to do.
    let mut random = vec![0; PIECE];
    blake3::Hasher::new().finalize_xof().fill(&mut random);
    let piece = BASE64_STANDARD.encode(random).into_bytes();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let mut tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client);
            let head = read_head(&mut BufReader::new(&mut tls));
            assert!(head.iter().any(|line| line.ends_with(KEY)));
            let size: usize = head[0].split([' ', '/']).nth(2).unwrap().parse().unwrap();
            write!(tls, "HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n").unwrap();
            for sent in (0..size).step_by(PIECE) {
                tls.write_all(&piece[..PIECE.min(size - sent)]).unwrap();
            }
            tls.flush().unwrap();
        }
    });
    address
}

/// It trusts `SSL_CERT_FILE`, sends `API_KEY`, and prints the time that it took.
pub fn download(address: &str, size: u64) {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(provider());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth();
    let start = Instant::now();
    let client = ClientConnection::new(config.into(), ServerName::from(Ipv4Addr::LOCALHOST));
    let mut tls = StreamOwned::new(client.unwrap(), TcpStream::connect(address).unwrap());
    let key = env::var("API_KEY").unwrap();
    let request = format!("GET /{size} HTTP/1.1\r\nHost: {address}\r\nx-api-key: {key}\r\n\r\n");
    tls.write_all(request.as_bytes()).unwrap();
    let mut reply = BufReader::with_capacity(PIECE, tls);
    assert_eq!(read_head(&mut reply)[0], "HTTP/1.1 200 OK");
    assert_eq!(io::copy(&mut reply.take(size), &mut io::sink()).unwrap(), size);
    println!("{}", start.elapsed().as_nanos());
}

fn read_head(from: &mut impl BufRead) -> Vec<String> {
    from.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
}
