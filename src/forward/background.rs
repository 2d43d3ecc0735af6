//! The forwarder that nobody waits for. It follows the journal until its standard input closes,
//! which is when whoever started it has gone, and ends once it has sent the rest.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::{Backlog, catch_up, lock_file};
use crate::error::{Doing, Result};
use crate::project::Project;
use crate::settings::Settings;

/// Between two batches at the least, and between the first two attempts.
const PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a forwarder whose starter has gone waits for an outage to end.
const PERSISTENCE: Duration = Duration::from_secs(600);

/// Starts a forwarder if the settings ask for one. It follows until the result is dropped.
pub fn start(project: &Project) -> Option<ChildStdin> {
    Settings::load().ok()?.syslog?;
    let spawn = || {
        let mut forwarder = Command::new(std::env::current_exe()?);
        forwarder.args(project.as_options()).args(["forward", "--background"]).current_dir("/");
        forwarder.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        forwarder.process_group(0).spawn()
    };
    let mut child = spawn().inspect_err(|error| log::warn!("cannot forward: {error}")).ok()?;
    let input = child.stdin.take();
    std::thread::spawn(move || child.wait());
    input
}

/// For a command that had the journal to itself.
pub fn start_if_behind(project: &Project) {
    if is_behind(project) {
        start(project);
    }
}

pub fn follow(project: &Project) -> Result<()> {
    // Without a watch it looks every so often.
    let mut watch = watch(project).ok();
    let (mut pause, mut alone_since, mut duty) = (PAUSE, None, None);
    while project.is_known() && !Settings::load().is_ok_and(|it| it.syslog.is_none()) {
        if alone_since.is_none() && starter_goes(None, Some(pause)) {
            alone_since = Some(Instant::now());
        }
        while watch.as_mut().is_some_and(|it| it.read(&mut [0; 4096]).is_ok_and(|len| len > 0)) {}
        // However many commands run during an outage, one process waits for its end.
        if duty.is_none() {
            let file = lock_file(project, "forwarder.lock").doing("open a lock file")?;
            duty = file.try_lock().ok().map(|()| file);
        }
        let is_sent = duty.is_some() && catch_up(project).is_ok();
        pause = if is_sent { PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        // Once the duty is free, records that another forwarder left to us are looked for below.
        duty.take_if(|_| is_sent);
        match alone_since {
            None if is_sent => {
                starter_goes(watch.as_ref(), watch.is_none().then_some(LONGEST_PAUSE));
            }
            None => {}
            Some(_) if is_sent && is_behind(project) => {}
            Some(since) if duty.is_some() && since.elapsed() < PERSISTENCE => {
                std::thread::sleep(pause);
            }
            Some(_) => break,
        }
    }
    Ok(())
}

fn is_behind(project: &Project) -> bool {
    Backlog::of(project).is_ok_and(|backlog| backlog.is_some_and(|it| !it.is_empty()))
}

fn watch(project: &Project) -> io::Result<File> {
    let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    inotify::add_watch(&watch, project.journal_dir(), WatchFlags::MODIFY)?;
    Ok(watch.into())
}

/// Sleeps until the starter has gone, `watch` has news or `time` has passed, and says if it was the
/// first. `poll` reports a pipe that has lost its writer whatever it is asked to watch for.
fn starter_goes(watch: Option<&File>, time: Option<Duration>) -> bool {
    let input = io::stdin();
    let mut fds = vec![PollFd::new(&input, PollFlags::empty())];
    fds.extend(watch.map(|watch| PollFd::new(watch, PollFlags::IN)));
    let time = time.and_then(|time| Timespec::try_from(time).ok());
    poll(&mut fds, time.as_ref()).is_ok() && !fds[0].revents().is_empty()
}
