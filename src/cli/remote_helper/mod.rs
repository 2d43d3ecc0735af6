//! `git-remote-holdfs`, which the jail's git starts for each of the project's remotes. It passes
//! git's requests to the daemon, and nothing depends on it for safety. See `gitremote-helpers(7)`.

mod direct;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;

use super::Exit;
use super::output::{self, Line, Out};
use crate::daemon::ask::{self, Channel};
use crate::daemon::remotes::protocol::{Action, Granted, Listed, Move, Pushed, Request, Update};
use crate::daemon::remotes::pump;
use crate::daemon::socket;
use crate::error::{Doing, Error, Result};
use crate::git::remote::{Address, without_secrets};
use crate::path::RelPath;
use crate::text::escape;

/// The length of a SHA-256 id in hexadecimal.
const LONG_ID: usize = 64;

pub fn run(arguments: Vec<OsString>, _: &mut Out) -> Result<Exit> {
    let [remote, url] = &arguments[..] else {
        return Err(Error::new("git starts this program, with a remote's name and its URL"));
    };
    let mut helper = Helper {
        remote: remote.to_string_lossy().into(),
        listed: Vec::new(),
        leases: Vec::new(),
        is_dry_run: false,
        wants_format: false,
    };
    let url = url.to_string_lossy();
    let Some(granted) = helper.ask::<Option<Granted>>(Action::Probe).ok().and_then(|(got, _)| got)
    else {
        return helper.go_direct(&url);
    };
    let is_path = matches!(Address::parse(&url), Ok(Address::Path(_)));
    if !is_path && !granted.urls.contains(&without_secrets(&url)) {
        let mut urls = granted.urls.clone();
        urls.dedup();
        output::note(format_args!("{} leads to {}, as granted", helper.remote, urls.join(" and ")));
    }
    helper.serve(&granted).map(|()| Exit::Done)
}

struct Helper {
    remote: String,
    /// What git was told that the remote has.
    listed: Vec<Listed>,
    /// Each `--force-with-lease`, as `NAME:ID`.
    leases: Vec<Vec<u8>>,
    is_dry_run: bool,
    wants_format: bool,
}

impl Helper {
    /// A remote that needs no credentials may work without a grant.
    fn go_direct(&self, url: &str) -> Result<Exit> {
        // Git gives the name in place of a URL that it does not have.
        let key = format!("remote.{}.url", self.remote);
        if url == self.remote && git(["config", &key].map(OsStr::new)).is_err() {
            return Err(Error::new(format_args!("the remote {url} has been removed or renamed"))
                .hint("git lists it until the next run; fetch the other remotes by name"));
        }
        let failure = match direct::serve(&self.remote, url) {
            Ok(direct::Ended::Well) => return Ok(Exit::Done),
            Ok(direct::Ended::InFetch) => Action::Fetch,
            Ok(direct::Ended::InPush) => Action::List,
            Err(error) => {
                output::error(&error);
                Action::Fetch
            }
        };
        // The daemon records the refusal, and says how to grant the remote.
        self.ask::<serde_json::Value>(failure).map(|_| Exit::Refused)
    }

    fn ask<T: DeserializeOwned>(&self, action: Action) -> Result<(T, BufReader<UnixStream>)> {
        let stream = ask::open(Channel::Remotes)?;
        let exchange = || -> io::Result<(Result<T>, _)> {
            socket::send(&stream, &Request { remote: self.remote.clone(), action })?;
            let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
            if reader.read_until(b'\n', &mut line)? == 0 {
                return Err(io::Error::other("the grant or the run has ended"));
            }
            Ok((serde_json::from_slice(&line)?, reader))
        };
        let (answer, reader) = exchange().doing("ask the daemon")?;
        Ok((answer?, reader))
    }

    fn serve(&mut self, granted: &Granted) -> Result<()> {
        let mut pushes = Vec::new();
        while let Some(line) = next_line()? {
            let words: Vec<_> = line.splitn(3, |&byte| byte == b' ').collect();
            match words[..] {
                [b"capabilities"] => {
                    let connect =
                        if granted.is_stateless { "stateless-connect" } else { "connect" };
                    reply(format!("{connect}\npush\noption\nobject-format\n\n"))?;
                }
                [b"option", name, ref value @ ..] => {
                    reply(self.option(name, value.first().copied()))?
                }
                [b"connect" | b"stateless-connect", b"git-upload-pack"] => return self.fetch(),
                [b"connect" | b"stateless-connect", _] => reply("fallback\n")?,
                [b"list", b"for-push"] => self.list()?,
                [b"push", ..] => pushes.push(self.update(&line["push ".len()..])?),
                [b""] if pushes.is_empty() => break,
                [b""] => self.push(std::mem::take(&mut pushes))?,
                _ => {
                    return Err(Error::new("a granted remote serves only fetches and pushes")
                        .hint("over HTTP, protocol.version must be 2"));
                }
            }
        }
        Ok(())
    }

    fn option(&mut self, name: &[u8], value: Option<&[u8]>) -> &'static str {
        match name {
            b"dry-run" => self.is_dry_run = value == Some(b"true"),
            b"object-format" => self.wants_format = true,
            // Git checks a lease against the list, and the daemon checks that the list still holds.
            b"cas" => self.leases.extend(value.map(unquote)),
            b"force-if-includes" | b"progress" | b"verbosity" => {}
            _ => return "unsupported\n",
        }
        "ok\n"
    }

    fn fetch(&self) -> Result<()> {
        let ((), from_remote) = self.ask(Action::Fetch)?;
        note_what_is_left_out();
        reply("\n")?;
        let relay = || -> io::Result<()> {
            let to_remote = from_remote.get_ref().try_clone()?;
            std::thread::Builder::new().spawn(move || {
                // Git reports a connection that broke.
                let _ = pump(io::stdin().lock(), &to_remote);
                let _ = to_remote.shutdown(Shutdown::Write);
            })?;
            pump(from_remote, File::from(io::stdout().as_fd().try_clone_to_owned()?))
        };
        match relay() {
            // Either end may hang up as soon as it has all that it needs.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
                ) =>
            {
                Ok(())
            }
            relayed => relayed.doing("fetch"),
        }
    }

    fn list(&mut self) -> Result<()> {
        self.listed = self.ask(Action::List)?.0;
        note_what_is_left_out();
        let mut text = Vec::new();
        if self.wants_format {
            let format = match self.listed.first() {
                Some(listed) if listed.id.len() == LONG_ID => "sha256".into(),
                Some(_) => "sha1".into(),
                None => git(["rev-parse", "--show-object-format"].map(OsStr::new))?,
            };
            text.extend(format!(":object-format {format}\n").bytes());
        }
        for Listed { name, id } in &self.listed {
            text.extend([id.as_bytes(), b" ", name.as_bytes(), b"\n"].concat());
        }
        text.push(b'\n');
        reply(text)
    }

    /// `refspec` is `[+]SOURCE:NAME`.
    fn update(&self, refspec: &[u8]) -> Result<Update> {
        let invalid = || Error::new("git asked for a push that is not valid");
        let has_plus = refspec.starts_with(b"+");
        let refspec = refspec.strip_prefix(b"+").unwrap_or(refspec);
        let colon = refspec.iter().rposition(|&byte| byte == b':').ok_or_else(invalid)?;
        let name = RelPath::new(&refspec[colon + 1..]).map_err(|_| invalid())?;
        let source = OsStr::from_bytes(&refspec[..colon]);
        let resolve = || git(["rev-parse".as_ref(), "--verify".as_ref(), source]);
        let new = (!source.is_empty()).then(resolve).transpose()?;
        let old = self.listed.iter().find(|listed| listed.name == name);
        let lease = old.map(|listed| [name.as_bytes(), b":", listed.id.as_bytes()].concat());
        let wants_force = has_plus || lease.is_some_and(|lease| self.leases.contains(&lease));
        Ok(Update { old: old.map(|listed| listed.id.clone()), name, new, wants_force })
    }

    fn push(&self, updates: Vec<Update>) -> Result<()> {
        let names: Vec<_> = updates.iter().map(|update| update.name.clone()).collect();
        let Pushed { outcomes, remarks } =
            self.ask(Action::Push { updates, is_dry_run: self.is_dry_run })?.0;
        let (mut errors, mut text) = (Out::stderr(), Vec::new());
        remarks.iter().for_each(|remark| errors.line(Line::from(remark)));
        for (name, outcome) in names.iter().zip(outcomes) {
            let (word, why) = match outcome {
                Ok(Move::Forced) => ("ok ", " forced update".into()),
                Ok(_) => ("ok ", String::new()),
                Err(Error { message, hint }) => {
                    hint.into_iter().for_each(|hint| errors.hint(hint));
                    ("error ", format!(" holdfs: {}", escape::plain(&message)))
                }
            };
            text.extend([word.as_bytes(), name.as_bytes(), why.as_bytes(), b"\n"].concat());
        }
        errors.flush();
        text.push(b'\n');
        reply(text)
    }
}

/// An option's value. Git quotes it as a C string if it has `"`, `\` or a byte beyond ASCII.
fn unquote(value: &[u8]) -> Vec<u8> {
    let quoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
    let Some(mut rest) = quoted else { return value.into() };
    let mut plain = Vec::new();
    loop {
        let (byte, length) = match *rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
            [] => return plain,
        };
        plain.push(byte);
        rest = &rest[length..];
    }
}

/// Git starts its helpers at the top of the work tree.
fn note_what_is_left_out() {
    let attributes = std::fs::read(".gitattributes").unwrap_or_default();
    if String::from_utf8_lossy(&attributes).contains("filter=lfs") {
        output::note(
            "holdfs carries no LFS objects: run `git lfs pull` or `git lfs push` on the host",
        );
    }
    if Path::new(".gitmodules").exists() {
        output::note("the grant does not cover submodules: fetch and push those on the host");
    }
}

/// What the jail's git prints, less the newline.
fn git<'a>(arguments: impl IntoIterator<Item = &'a OsStr>) -> Result<String> {
    let mut git = Command::new("git");
    let ran = git.args(arguments).stdin(Stdio::null()).output().doing("run git")?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes.trim_ascii()).into_owned();
    if ran.status.success() { Ok(text(&ran.stdout)) } else { Err(Error::new(text(&ran.stderr))) }
}

fn next_line() -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    io::stdin().lock().read_until(b'\n', &mut line).doing("read git's request")?;
    Ok(line.strip_suffix(b"\n").map(Vec::from))
}

fn reply(text: impl AsRef<[u8]>) -> Result<()> {
    let mut to_git = io::stdout().lock();
    to_git.write_all(text.as_ref()).and_then(|()| to_git.flush()).doing("answer git")
}
