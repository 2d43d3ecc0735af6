//! Copies one direction of a connection. A bulk transfer stays in the kernel, by way of a pipe.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::io::retry_on_intr;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

const PIPE_SIZE: usize = 1 << 20;
/// All of a user's pipes share 64 MiB, past which new ones are tiny. See pipe(7).
const MAX_PIPES: usize = 8;
/// A piece shorter than this ends a bulk transfer, so that an idle connection seldom keeps a pipe.
const SHORT_PIECE: usize = 4 << 10;

static PIPES: AtomicUsize = AtomicUsize::new(0);

/// Copies until the end of the input.
pub fn copy(from: &mut BufReader<&TcpStream>, mut to: &TcpStream) -> io::Result<()> {
    loop {
        let piece = match from.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(piece) => piece,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        to.write_all(piece)?;
        let length = piece.len();
        from.consume(length);
        if length == from.capacity()
            && let Some(pipe) = Pipe::new()
        {
            pipe.carry_bulk(from.get_ref(), to)?;
        }
    }
}

struct Pipe {
    exit: OwnedFd,
    entry: OwnedFd,
}

impl Pipe {
    /// `None` if there is none to spare.
    fn new() -> Option<Self> {
        if PIPES.load(Ordering::Relaxed) >= MAX_PIPES {
            return None;
        }
        let (exit, entry) = pipe_with(PipeFlags::CLOEXEC).ok()?;
        let pipe = Self { exit, entry };
        if PIPES.fetch_add(1, Ordering::Relaxed) >= MAX_PIPES {
            return None;
        }
        // A pipe of the usual size works too.
        let _ = fcntl_setpipe_size(&pipe.entry, PIPE_SIZE);
        Some(pipe)
    }

    fn carry_bulk(&self, from: &TcpStream, to: &TcpStream) -> io::Result<()> {
        let flags = SpliceFlags::empty();
        loop {
            let length = retry_on_intr(|| splice(from, None, &self.entry, None, PIPE_SIZE, flags))?;
            let mut left = length;
            while left > 0 {
                left -= retry_on_intr(|| splice(&self.exit, None, to, None, left, flags))?;
            }
            if length < SHORT_PIECE {
                return Ok(());
            }
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        PIPES.fetch_sub(1, Ordering::Relaxed);
    }
}
