//! Describes a running process from `/proc`.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use super::{Event, Op, Process};
use crate::bytes::{encode, show};
use crate::{mask, sys};

const MOST_ANCESTORS: usize = 8;
/// How many bytes of a process's arguments are recorded.
const ARGUMENTS_LIMIT: usize = 8 << 10;

/// The programs of a process's parent, that one's parent and so on.
pub type Ancestry = Arc<[String]>;

impl Process {
    /// By the program's name alone, so nothing may be granted for it.
    pub fn is_git(&self) -> bool {
        self.exe.file_name().is_some_and(|name| name == "git")
    }

    /// The process that has the thread `thread`. This waits for no other process.
    pub fn of(thread: u32, uid: u32) -> Self {
        let status = fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
        let digits = status.split(|&b| b == b'\n').find_map(|line| line.strip_prefix(b"Tgid:"));
        let pid = digits.and_then(|digits| str::from_utf8(digits).ok()?.trim().parse().ok());
        let exe = fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
        let exe = mask::bytes(exe.as_os_str().as_bytes()).into_owned();
        let exe = PathBuf::from(std::ffi::OsString::from_vec(exe));
        Self { pid: pid.unwrap_or(thread), uid, exe, ..Self::default() }
    }

    /// A holdfs command. Only the user's own are answered.
    pub fn of_command(pid: u32) -> Self {
        static USER: LazyLock<Option<String>> =
            LazyLock::new(|| sys::user_name().map(|name| encode(&name).into()));
        let terminal = Stat::of(pid).and_then(|it| it.terminal());
        Self { user: USER.clone(), terminal, ..Self::of(pid, rustix::process::geteuid().as_raw()) }
    }

    /// What [`Self::ancestry`] is for its children.
    pub fn lineage(&self) -> Ancestry {
        let own = Some(show(&self.exe).into_owned()).filter(|it| !it.is_empty());
        own.into_iter().chain(self.ancestry.iter().cloned()).take(MOST_ANCESTORS).collect()
    }

    /// The `process` record of a holdfs command.
    pub fn introduction(&self) -> Event {
        let parent = Stat::of(self.pid).and_then(|it| Self::of_any_user(it.parent));
        let (command, parent) = (arguments_of(self.pid), parent.map(Arc::new));
        Event { op: Op::Process, command, parent, ..Event::default() }
    }

    /// `None` if it has gone.
    pub fn of_any_user(pid: u32) -> Option<Self> {
        let owner = rustix::fs::stat(format!("/proc/{pid}")).ok()?;
        Some(Self::of(pid, owner.st_uid))
    }
}

/// From proc_pid_stat(5).
#[derive(Clone, Copy)]
pub struct Stat {
    pub parent: u32,
    terminal: u64,
    /// When it began, and where its stack does. That moves at an `exec`.
    pub birth: (u64, u64),
}

impl Stat {
    /// This waits for a process that is in an `exec`, which may itself wait for a view.
    pub fn of(pid: u32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is the program's name, which can have any byte.
        let rest = str::from_utf8(line.rsplit(|&b| b == b')').next()?).ok()?;
        let field = |number: usize| rest.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
        let terminal = field(7).unwrap_or(0);
        Some(Self { parent: field(4)? as u32, terminal, birth: (field(22)?, field(28)?) })
    }

    fn terminal(&self) -> Option<String> {
        match (rustix::fs::major(self.terminal), rustix::fs::minor(self.terminal)) {
            (0, _) => None,
            (136, minor) => Some(format!("/dev/pts/{minor}")),
            (4, minor @ ..64) => Some(format!("/dev/tty{minor}")),
            (major, minor) => Some(format!("device {major}:{minor}")),
        }
    }
}

/// This reads the process's memory, which can fault on a view.
pub fn arguments_of(pid: u32) -> Option<Vec<String>> {
    const READ: usize = 16 * ARGUMENTS_LIMIT;
    let mut bytes = Vec::new();
    let file = File::open(format!("/proc/{pid}/cmdline")).ok()?;
    file.take(READ as u64).read_to_end(&mut bytes).ok().filter(|&read| read > 0)?;
    if let Some(masks) = mask::known().filter(|_| bytes.len() == READ) {
        // The read may have ended within a value.
        bytes = masks.text.take(&mut bytes);
    }
    Some(command(words_of(&bytes), ARGUMENTS_LIMIT))
}

fn words_of(cmdline: &[u8]) -> impl Iterator<Item = &[u8]> {
    let all = cmdline.strip_suffix(b"\0").unwrap_or(cmdline);
    let first = all.split(|&b| b == 0).next().unwrap_or_default();
    // A program such as npm writes its title over its arguments, and fills the rest with zeros.
    let is_title = first.contains(&b' ') && all[first.len()..].iter().all(|&b| b == 0);
    if is_title { first } else { all }.split(|&b| b == 0)
}

/// Words as a record has them: masked, and ending in `…` if they had more than `room` bytes.
pub fn command<'a>(words: impl IntoIterator<Item = &'a [u8]>, mut room: usize) -> Vec<String> {
    let mut kept = Vec::new();
    for word in words.into_iter().map(mask::bytes) {
        if word.len() >= room {
            kept.push(format!("{}…", encode(&word[..room])));
            break;
        }
        room -= word.len() + 1;
        kept.push(encode(&word).into());
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_has_no_empty_words_after_it_and_a_command_keeps_its_own() {
        assert_eq!(Vec::from_iter(words_of(b"npm ci\0\0\0\0")), [b"npm ci"]);
        assert_eq!(Vec::from_iter(words_of(b"grep\0\0")), [&b"grep"[..], b""]);
    }

    #[test]
    fn a_command_that_is_cut_says_so_wherever_the_cut_falls() {
        let cut = |room| command([&b"ab"[..], b"", b"cd"], room).join("|");
        assert_eq!([1, 3, 5, 7].map(cut), ["a…", "ab|…", "ab||c…", "ab||cd"]);
    }
}
