//! A terminal with the user's interactive shell in it.

use std::fs::File;
use std::io::{Read, Write};

use rustix::fs::OFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use super::shell::Job;
use super::{Project, comes_true};

pub const PROMPT: &str = "user> ";

/// What a terminal answers, as if it were typed.
const ANSWERS: [(&str, &str); 2] = [("\x1b[5n", "\x1b[0n"), ("\x1b[c", "\x1b[?6c")];

/// Dropping it hangs up.
pub struct Terminal {
    master: File,
    /// The device's path.
    pub name: String,
    shown: String,
    screen: vt100::Parser,
    /// How much of `shown` has been matched, and how much searched for queries.
    matched: usize,
    answered: usize,
    _shell: Job,
}

impl Terminal {
    #[track_caller]
    pub fn open(project: &Project) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let name = pty::ptsname(&master, []).unwrap().into_string().unwrap();
        let shell = project.real.spawn(&format!(
            "export PS1='{PROMPT}' NO_COLOR=1
            exec setsid --wait --ctty bash --norc --noediting -i <> {name} >&0 2>&0"
        ));
        let (shown, screen) = (String::new(), vt100::Parser::default());
        let mut terminal =
            Self { master, name, shown, screen, matched: 0, answered: 0, _shell: shell };
        terminal.resize(24, 80);
        terminal.shows(PROMPT);
        terminal
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        self.screen.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        termios::tcsetwinsize(&self.master, size).unwrap();
        self
    }

    pub fn keys(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.keys(line).keys("\r")
    }

    /// Runs a line in the user's shell, and returns what appeared after its echo.
    #[track_caller]
    pub fn sh(&mut self, line: &str) -> String {
        self.enter(line).shows("\n").until(PROMPT)
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text);
        self
    }

    /// Waits until the screen has `text`. A full-screen program writes only the cells that change.
    #[track_caller]
    pub fn displays(&mut self, text: &str) -> &mut Self {
        let found = comes_true(|| {
            self.read();
            self.screen.screen().contents().contains(text)
        });
        assert!(found, "no {text:?} on the screen:\n{}", self.screen.screen().contents());
        self
    }

    /// Waits for `text`, and returns what came between the last match and it.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        let found = comes_true(|| {
            self.read();
            self.shown[self.matched..].contains(text)
        });
        assert!(found, "no {text:?} after byte {} of:\n{}", self.matched, self.shown);
        let (before, _) = self.shown[self.matched..].split_once(text).unwrap();
        self.matched += before.len() + text.len();
        before.into()
    }

    /// Takes what has been written, so that the writer does not block.
    pub fn read(&mut self) {
        let mut bytes = Vec::new();
        // It always ends in an error: there is nothing more for now, or no shell yet.
        let _ = self.master.read_to_end(&mut bytes);
        self.screen.process(&bytes);
        self.shown += &String::from_utf8_lossy(&bytes);
        let starts = self.shown[self.answered..].match_indices('\x1b');
        for at in starts.map(|(at, _)| self.answered + at).collect::<Vec<_>>() {
            let asked = ANSWERS.iter().find(|(query, _)| self.shown[at..].starts_with(query));
            if let Some((query, answer)) = asked {
                self.answered = at + query.len();
                self.keys(answer);
            }
        }
    }
}
