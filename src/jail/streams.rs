//! The command's standard input, output and error.
//!
//! A descriptor grants more than its stream: through `/proc/self/fd` a file can be opened again
//! for writing, or made executable, and a directory leads to the whole tree around it. So the
//! command gets a pipe in a file's place, and a directory is refused. Output that is recorded
//! goes through a pipe too, on its way to another.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, IsTerminal, PipeReader, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::retry_on_intr;
use rustix::stdio::{stderr, stdin, stdout};

use super::Recording;
use super::link::{self, Ending};
use super::terminal::{Terminal, kind, write_all};
use crate::error::{Doing, Error, Result};

/// The signals with which a person or a script gives up on a run.
const ENDING: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// How long the last output then has to find a reader.
const GRACE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// What the command has of the caller's standard streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Console {
    /// All three, and the terminal.
    Attached,
    /// It has no input and no terminal. Its output and its errors go to standard error.
    Unattended,
    /// The same, but its output is only recorded.
    OnlyErrors,
}

#[derive(Default)]
pub struct Streams {
    feed: Option<Feed>,
    /// Each with a pipe that closes when it has ended.
    copies: Vec<(JoinHandle<io::Result<()>>, PipeReader)>,
    recording: Option<Recording>,
}

impl Streams {
    /// Also gives the three descriptors for the command.
    pub fn open(
        console: Console,
        terminal: Option<&Terminal>,
        recording: Option<Recording>,
    ) -> Result<(Self, [OwnedFd; 3])> {
        let mut streams = Self { recording, ..Self::default() };
        if console != Console::Attached {
            let stdio = streams.unattended(console).doing("pass on standard error")?;
            return Ok((streams, stdio));
        }
        let input = streams.stand_in(stdin(), "input", terminal, Self::read_from)?;
        let output = streams.stand_in(stdout(), "output", terminal, Self::write_to)?;
        // Two pipes into one file would mix up the order of what is written.
        let errors = match same_file(stdout(), stderr()) {
            true => output.try_clone().doing("pass on standard error")?,
            false => streams.stand_in(stderr(), "error", terminal, Self::write_to)?,
        };
        Ok((streams, [input, output, errors]))
    }

    fn unattended(&mut self, console: Console) -> io::Result<[OwnedFd; 3]> {
        let (empty, _) = io::pipe()?;
        let errors = self.write_to(stderr().try_clone_to_owned()?.into())?;
        let output = if console == Console::OnlyErrors {
            self.record_for(None)?
        } else {
            errors.try_clone()?
        };
        Ok([empty.into(), output, errors])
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
        let is_recorded = self.recording.is_some() && fd.as_raw_fd() != stdin().as_raw_fd();
        match kind(fd).doing(&what)? {
            FileType::Fifo | FileType::Socket if is_recorded => relay(self, own.into()).doing(what),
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
        let thread =
            thread::spawn(move || copy(source, &stopped, |bytes| write_all(&writer, bytes)));
        self.feed = Some(Feed { file, start, unread: reader.try_clone()?, stop, thread });
        Ok(reader.into())
    }

    fn write_to(&mut self, file: File) -> io::Result<OwnedFd> {
        self.record_for(Some(file))
    }

    /// A pipe whose bytes are recorded, and then written to `file` if there is one.
    fn record_for(&mut self, file: Option<File>) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        let (ended, running) = io::pipe()?;
        let mut track = self.recording.as_ref().map(|it| it.track(true));
        let thread = thread::spawn(move || {
            let _running = running;
            let copied = copy(reader, &AtomicBool::new(false), |bytes| {
                track.iter_mut().for_each(|track| track.output(bytes));
                file.iter().try_for_each(|file| write_all(file, bytes))
            });
            // The command hears of a reader that has gone at its next write, as it would have.
            copied.or_else(|error| match error.kind() {
                ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(()),
                _ => Err(error),
            })
        });
        self.copies.push((thread, ended));
        Ok(writer.into())
    }

    /// Call this when the jail is gone.
    pub fn finish(self, ending: Option<Ending>) -> Result<()> {
        let signals = link::catch(&ENDING).doing("catch signals")?;
        let given_up = matches!(ending, Some(Ending::Killed(signal)) if ENDING.contains(&signal));
        // A pipe that nobody reads must not keep a run from being ended.
        let ends = |(_, ended): &(_, PipeReader)| {
            let mut fds = [ended.as_fd(), signals.get_read().as_fd()]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let _ = retry_on_intr(|| poll(&mut fds, given_up.then_some(&GRACE)));
            !fds[0].revents().is_empty()
        };
        let written: Vec<_> = self.copies.into_iter().filter(ends).map(|it| join(it.0)).collect();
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
fn copy(
    from: impl Read,
    stop: &AtomicBool,
    mut to: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut from = BufReader::with_capacity(1 << 16, from);
    while !stop.load(Ordering::Relaxed) && !from.fill_buf()?.is_empty() {
        to(from.buffer())?;
        from.consume(from.buffer().len());
    }
    Ok(())
}

fn join(thread: JoinHandle<io::Result<()>>) -> io::Result<()> {
    thread.join().expect("copying does not panic")
}

fn same_file(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
    matches!(kind(one), Ok(FileType::RegularFile | FileType::Fifo | FileType::Socket))
        && identity(one) == identity(other)
}
