//! The two requests that holdfs makes of ssh-agent.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ssh_key::{PublicKey, Signature};

const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
/// Without this flag an RSA key signs with SHA-1, which SSHSIG forbids.
const RSA_SHA2_512: u32 = 4;
const MOST_REPLY: u32 = 256 << 10;

const TO_LIST: Duration = Duration::from_secs(1);
/// A person may have to confirm, or touch a token.
const TO_SIGN: Duration = Duration::from_secs(30);

pub fn has(key: &PublicKey) -> io::Result<()> {
    let wanted = string(&key.to_bytes().map_err(io::Error::other)?);
    match ask(&[REQUEST_IDENTITIES], TO_LIST)?.split_first() {
        Some((&IDENTITIES_ANSWER, keys)) if keys.windows(wanted.len()).any(|it| it == wanted) => {
            Ok(())
        }
        _ => Err(io::Error::other("ssh-agent does not have it")),
    }
}

pub fn sign(key: &PublicKey, data: &[u8]) -> io::Result<Signature> {
    let flags = if key.key_data().is_rsa() { RSA_SHA2_512 } else { 0 };
    let key = string(&key.to_bytes().map_err(io::Error::other)?);
    let request = [&[SIGN_REQUEST][..], &key, &string(data), &flags.to_be_bytes()].concat();
    match &ask(&request, TO_SIGN)?[..] {
        [SIGN_RESPONSE, _, _, _, _, signature @ ..] => {
            Signature::try_from(signature).map_err(io::Error::other)
        }
        _ => Err(io::Error::other("ssh-agent does not have it, or refused")),
    }
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn ask(request: &[u8], patience: Duration) -> io::Result<Vec<u8>> {
    let socket = std::env::var_os("SSH_AUTH_SOCK").filter(|it| !it.is_empty());
    let socket = socket
        .ok_or_else(|| io::Error::other("it needs ssh-agent, and SSH_AUTH_SOCK is not set"))?;
    let converse = || {
        let mut agent = UnixStream::connect(&socket)?;
        agent.set_read_timeout(Some(patience))?;
        agent.write_all(&string(request))?;
        let mut len = [0; 4];
        agent.read_exact(&mut len)?;
        let mut reply = vec![0; u32::from_be_bytes(len).min(MOST_REPLY) as usize];
        agent.read_exact(&mut reply).map(|()| reply)
    };
    converse().map_err(|error: io::Error| match error.kind() {
        ErrorKind::WouldBlock => io::Error::other("ssh-agent did not answer in time"),
        _ => io::Error::other(format!("ssh-agent cannot be reached: {error}")),
    })
}
