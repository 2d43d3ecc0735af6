//! Joins the jail's git to the remote's `git upload-pack`, which can only read.
//!
//! The two speak git's own protocol, so depths, filters and tags work as they do on the host.
//! Nothing is kept here, and what was fetched lands as any other work of a view does.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use super::found::Found;
use super::scratch::Scratch;
use crate::daemon::socket;
use crate::error::{Doing, Error, Result};
use crate::git::remote::Address;

/// How long the remote has to say its first word.
const PATIENCE: Duration = Duration::from_secs(120);

/// How far a fetch came.
#[derive(PartialEq)]
enum Greeting {
    Relayed,
    /// The command ended without a word.
    None,
    Late,
    OldProtocol,
}

/// Answers the request only if the remote does. Otherwise the error is for the caller to send.
pub fn relay(found: &Found, scratch: &Scratch, jail: &UnixStream) -> Result<()> {
    let (remote, theirs) = UnixStream::pair().doing("run git")?;
    let mut command = found.git.upload_pack(scratch.path(), &found.fetch.url, &found.fetch.address);
    command.stdin(OwnedFd::from(theirs.try_clone().doing("run git")?));
    command.stdout(OwnedFd::from(theirs));
    let running = scratch.start(command)?;
    let (ran, greeting) = thread::scope(|scope| {
        let waiting = thread::Builder::new().spawn_scoped(scope, || {
            let ran = scratch.wait(running);
            // What the command has written can still be read.
            let _ = remote.shutdown(Shutdown::Both);
            ran
        });
        let waiting = waiting.doing("start a thread")?;
        let greeting = converse(&found.fetch.address, &remote, jail);
        let _ = remote.shutdown(Shutdown::Both);
        if greeting == Greeting::Late {
            scratch.give_up();
        }
        Ok::<_, Error>((waiting.join().expect("it does not panic"), greeting))
    })?;
    match greeting {
        Greeting::Relayed => ran.map(drop),
        Greeting::None => Err(ran?.failure()),
        Greeting::Late => Err(Error::new("the remote does not answer").hint("try it on the host")),
        Greeting::OldProtocol => Err(Error::new("the server lacks version 2 of git's protocol")
            .hint("use its SSH address, or fetch on the host")),
    }
}

fn converse(address: &Address, mut remote: &UnixStream, mut jail: &UnixStream) -> Greeting {
    let mut first = [0];
    let mut greet = || {
        remote.set_read_timeout(Some(PATIENCE))?;
        if *address == Address::Http {
            remote.write_all(b"stateless-connect git-upload-pack\n")?;
        }
        remote.read_exact(&mut first)
    };
    let first = match (greet(), address) {
        (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => return Greeting::Late,
        (Err(_), _) => return Greeting::None,
        (Ok(()), Address::Http) if first == *b"\n" => &[][..],
        // `git remote-http` would take the jail's bytes as commands of its own.
        (Ok(()), Address::Http) => return Greeting::OldProtocol,
        (Ok(()), _) => &first[..],
    };
    let mut both_ways = || -> io::Result<()> {
        socket::send(jail, &Ok::<_, Error>(()))?;
        jail.write_all(first)?;
        remote.set_read_timeout(None)?;
        jail.set_read_timeout(None)?;
        jail.set_write_timeout(Some(PATIENCE))?;
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, move || {
                let _ = pump(jail, remote);
                let _ = remote.shutdown(Shutdown::Write);
            })?;
            let copied = pump(remote, jail);
            let _ = (jail.shutdown(Shutdown::Both), remote.shutdown(Shutdown::Both));
            copied
        })
    };
    // The jail's git reports a connection that broke.
    let _ = both_ways();
    Greeting::Relayed
}

/// Copies each piece as it comes. `io::copy` may use `splice`, which locks a pipe while it waits.
pub fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count]).and_then(|()| to.flush())?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
