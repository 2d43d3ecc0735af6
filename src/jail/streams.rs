//! The command's standard input, output and error.
//!
//! A descriptor grants more than its stream: through `/proc/self/fd` a file can be opened again
//! for writing, or made executable, and a directory leads to the whole tree around it. So the
//! command gets a pipe in a file's place, and a directory is refused.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, PipeReader, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use rustix::fs::FileType;
use rustix::stdio::{stderr, stdin, stdout};

use super::terminal::Terminal;
use crate::error::{Doing, Error, Result};

#[derive(Default)]
pub struct Streams {
    feed: Option<Feed>,
    copies: Vec<JoinHandle<io::Result<()>>>,
}

impl Streams {
    /// Also gives the three descriptors for the command.
    pub fn open(terminal: Option<&Terminal>) -> Result<(Self, [OwnedFd; 3])> {
        let mut streams = Self::default();
        let input = streams.stand_in(stdin(), "input", terminal, Self::read_from)?;
        let output = streams.stand_in(stdout(), "output", terminal, Self::write_to)?;
        // Two pipes into one file would mix up the order of what is written.
        let errors = match same_file(stdout(), stderr()) {
            true => output.try_clone().doing("pass on standard error")?,
            false => streams.stand_in(stderr(), "error", terminal, Self::write_to)?,
        };
        Ok((streams, [input, output, errors]))
    }

    fn stand_in(
        &mut self,
        fd: BorrowedFd,
        name: &str,
        terminal: Option<&Terminal>,
        relay: fn(&mut Self, File) -> io::Result<OwnedFd>,
    ) -> Result<OwnedFd> {
        let what = format!("pass on standard {name}");
        if fd.is_terminal() {
            let terminal = terminal.ok_or_else(|| Error::new("the jail has no terminal"))?;
            return terminal.open_slave().doing(what);
        }
        let own = fd.try_clone_to_owned().doing(&what)?;
        match kind(fd).doing(&what)? {
            FileType::Fifo | FileType::Socket | FileType::CharacterDevice => Ok(own),
            FileType::RegularFile | FileType::BlockDevice => relay(self, own.into()).doing(what),
            _ => Err(Error::new(format_args!("standard {name} is a directory, or not a stream"))
                .hint("redirect it to a file or a pipe; `--read PATH` grants a directory")),
        }
    }

    fn read_from(&mut self, mut file: File) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        let stop = Arc::new(AtomicBool::new(false));
        let start = file.stream_position().ok();
        let (source, stopped) = (file.try_clone()?, stop.clone());
        let thread = thread::spawn(move || copy(source, writer, &stopped));
        self.feed = Some(Feed { file, start, unread: reader.try_clone()?, stop, thread });
        Ok(reader.into())
    }

    fn write_to(&mut self, file: File) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.copies.push(thread::spawn(move || copy(reader, file, &AtomicBool::new(false))));
        Ok(writer.into())
    }

    /// Call this when the jail is gone.
    pub fn finish(self) -> Result<()> {
        let written: Vec<_> = self.copies.into_iter().map(join).collect();
        self.feed.map_or(Ok(()), Feed::finish).doing("read the command's input")?;
        written.into_iter().collect::<io::Result<()>>().doing("write the command's output")
    }
}

/// A file on its way to the command's standard input.
struct Feed {
    file: File,
    start: Option<u64>,
    unread: PipeReader,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<io::Result<()>>,
}

impl Feed {
    /// Gives back what the command did not read, for whatever reads the file next.
    fn finish(mut self) -> io::Result<()> {
        self.stop.store(true, Ordering::Relaxed);
        let unread = io::copy(&mut self.unread, &mut io::sink())?;
        join(self.thread)?;
        if let Some(start) = self.start {
            // The command can write to the pipe too, so the count may be too high.
            let next = self.file.stream_position()?.saturating_sub(unread).max(start);
            self.file.seek(SeekFrom::Start(next))?;
        }
        Ok(())
    }
}

/// Not `io::copy`: `splice` would overwrite what others write to the same open file meanwhile.
fn copy(from: impl Read, mut to: impl Write, stop: &AtomicBool) -> io::Result<()> {
    let mut from = BufReader::with_capacity(1 << 16, from);
    while !stop.load(Ordering::Relaxed) && !from.fill_buf()?.is_empty() {
        to.write_all(from.buffer())?;
        from.consume(from.buffer().len());
    }
    Ok(())
}

fn join(thread: JoinHandle<io::Result<()>>) -> io::Result<()> {
    thread.join().expect("copying does not panic")
}

fn same_file(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
    kind(one) == Ok(FileType::RegularFile) && identity(one) == identity(other)
}

pub fn kind(fd: impl AsFd) -> rustix::io::Result<FileType> {
    rustix::fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode))
}
