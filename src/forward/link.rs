//! One connection to the receiver, which carries one batch.
//!
//! Syslog has no acknowledgement, so the way that the connection ends stands for one. The receiver
//! must keep it open for a while after the last message, and close it once we have. One that stops
//! before it has read everything closes too early, or resets the connection.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use crate::settings::Address;

const TO_CONNECT: Duration = Duration::from_secs(5);
const TO_READ: Duration = Duration::from_secs(30);
/// Time for the receiver to write out what it has read, and for word of its end to reach us.
const LINGER: Duration = Duration::from_secs(1);

pub enum Link {
    Tcp(BufWriter<TcpStream>),
    Unix(UnixDatagram),
}

impl Link {
    pub fn open(address: &Address) -> io::Result<Self> {
        match address {
            Address::Tcp(host) => {
                let mut stream = Err(io::Error::other("the name has no address"));
                for address in host.to_socket_addrs()? {
                    stream = stream.or_else(|_| TcpStream::connect_timeout(&address, TO_CONNECT));
                }
                let stream = stream?;
                stream.set_write_timeout(Some(TO_READ))?;
                Ok(Self::Tcp(BufWriter::with_capacity(64 << 10, stream)))
            }
            Address::Unix(path) => {
                let socket = UnixDatagram::unbound()?;
                socket.connect(path)?;
                socket.set_write_timeout(Some(TO_READ))?;
                Ok(Self::Unix(socket))
            }
        }
    }

    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let sent = match self {
            // The octet counting of RFC 6587.
            Self::Tcp(stream) => {
                write!(stream, "{} ", message.len()).and_then(|()| stream.write_all(message))
            }
            Self::Unix(socket) => socket.send(message).map(drop),
        };
        sent.map_err(name_timeout)
    }

    /// Succeeds if the receiver has read all that was sent.
    pub fn close(self) -> io::Result<()> {
        let Self::Tcp(mut stream) = self else { return Ok(()) };
        stream.flush().map_err(name_timeout)?;
        let stream = stream.get_ref();
        if ends_within(stream, LINGER)? {
            return Err(io::Error::other("the receiver closed the connection"));
        }
        stream.shutdown(Shutdown::Write)?;
        if !ends_within(stream, TO_READ)? {
            return Err(name_timeout(ErrorKind::WouldBlock.into()));
        }
        Ok(())
    }
}

fn ends_within(mut stream: &TcpStream, time: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + time;
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        stream.set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
        match stream.read(&mut [0]) {
            Ok(0) => return Ok(true),
            Ok(_) => return Err(io::Error::other("it answered, so it does not take plain syslog")),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn name_timeout(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::WouldBlock => io::Error::other("the receiver has stopped reading"),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn deliver(receiver: impl FnOnce(TcpStream) + Send) -> io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut link = Link::open(&Address::Tcp(listener.local_addr().unwrap().to_string()))?;
        let (stream, _) = listener.accept()?;
        std::thread::scope(|scope| {
            scope.spawn(|| receiver(stream));
            link.send("é\n".as_bytes()).and_then(|()| link.close())
        })
    }

    #[test]
    fn a_batch_counts_only_if_the_receiver_outlives_it_and_reads_it_all() {
        let read_all = |stream| assert_eq!(io::read_to_string(stream).unwrap(), "3 é\n");
        deliver(read_all).unwrap();
        assert!(deliver(drop).is_err());
        assert!(deliver(|mut stream| stream.read_exact(&mut [0; 5]).unwrap()).is_err());
        let stall_until_our_end = |stream: TcpStream| {
            use rustix::event::{PollFd, PollFlags, poll};
            poll(&mut [PollFd::new(&stream, PollFlags::RDHUP)], None).unwrap();
        };
        assert!(deliver(stall_until_our_end).is_err());
    }

    #[test]
    fn a_unix_socket_gets_one_datagram_for_each_message() {
        let dir = tempfile::tempdir().unwrap();
        let receiver = UnixDatagram::bind(dir.path().join("log")).unwrap();
        Link::open(&Address::Unix(dir.path().join("log"))).unwrap().send(b"one").unwrap();
        let mut got = [0; 9];
        let len = receiver.recv(&mut got).unwrap();
        assert_eq!(&got[..len], b"one");
    }
}
