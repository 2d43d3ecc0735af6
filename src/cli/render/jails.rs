//! Running jails, and the commands that would grant what they were refused.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::bytes::show;
use crate::cli::output::with_draft;
use crate::cli::output::{Line, Out, Style, width};
use crate::daemon::{Grant, JailStatus, MountGrants, Passed, Status};
use crate::jail::{RefusedHost, Service, shell_word};
use crate::path::RelPath;

/// How many characters of a jail's command are shown.
const COMMAND_SHOWN: usize = 72;

/// Something that was refused.
#[derive(Serialize)]
pub struct Refusal {
    /// `host`, `remote` or `secret`.
    pub kind: &'static str,
    pub target: String,
    pub why: String,
    /// The jail's number. It has none once it has ended, and secrets are refused to all alike.
    pub run: Option<u64>,
    /// The command that grants it to a running jail.
    pub grant: String,
    /// The option of `holdfs run` that grants it from the start.
    pub option: String,
    /// It is a dotenv file that was read without its values.
    pub stand_in: bool,
}

impl Refusal {
    /// `among_others`: the command must name the run, or the others would get the host too.
    pub fn host(refused: &RefusedHost, run: Option<u64>, among_others: bool) -> Self {
        let option = format!("--net {}", shell_word(refused.grant.to_string()));
        let only = run.filter(|_| among_others).map(|number| format!(" --run {number}"));
        let grant = with_draft(format_args!("holdfs grant {option}{}", only.unwrap_or_default()));
        let (target, why) = (refused.host.to_string(), refused.why.clone());
        Self { kind: "host", target, why, run, grant, option, stand_in: false }
    }

    /// The hosts and remotes that a running jail was refused.
    pub fn of_jail(jail: &JailStatus, among_others: bool) -> impl Iterator<Item = Self> {
        let run = Some(jail.number);
        let only = if among_others { format!(" --run {}", jail.number) } else { String::new() };
        let remote = move |wanted: &Service| Self {
            kind: "remote",
            target: wanted.to_string(),
            why: "it is not granted".into(),
            run,
            grant: with_draft(format_args!("holdfs grant {}{only}", wanted.as_option())),
            option: wanted.as_option(),
            stand_in: false,
        };
        let hosts = jail.refused.iter().map(move |host| Self::host(host, run, among_others));
        hosts.chain(jail.refused_remotes.iter().map(remote))
    }

    /// `typed` names it from where the command would be given.
    pub fn secret(path: &RelPath, typed: &Path) -> Self {
        let typed = typed.as_os_str().as_bytes();
        let guard: &[u8] = if matches!(typed, [b'-' | b'~', ..]) { b"./" } else { b"" };
        let option = format!("--read {}", shell_word([guard, typed].concat()));
        let (target, why) = (path.to_string(), "it is a secret, and is not granted".into());
        Self {
            kind: "secret",
            target,
            why,
            run: None,
            grant: with_draft(format_args!("holdfs grant {option}")),
            option,
            stand_in: false,
        }
    }

    /// `stood_in` has the dotenv files that were read without their values.
    pub fn secrets(
        refused: &[RelPath],
        stood_in: &[RelPath],
        typed: impl Fn(&RelPath) -> std::path::PathBuf,
    ) -> Vec<Self> {
        let secret = |path: &RelPath| Self::secret(path, &typed(path));
        let why = "it was read without its values, so a build may lack them";
        let dotenvs =
            stood_in.iter().map(|path| Self { why: why.into(), stand_in: true, ..secret(path) });
        dotenvs.chain(refused.iter().filter(|path| !stood_in.contains(path)).map(secret)).collect()
    }

    pub fn of_running(
        status: &Status,
        typed: impl Fn(&RelPath) -> std::path::PathBuf,
    ) -> Vec<Self> {
        let several = status.jails.len() > 1;
        let hosts = status.jails.iter().flat_map(|jail| Self::of_jail(jail, several));
        hosts.chain(Self::secrets(&status.refused_secrets, &status.stood_in, typed)).collect()
    }
}

/// What follows a grant that expires.
pub fn expiry(until: Option<Timestamp>) -> String {
    let left = |until: Timestamp| until.duration_since(Timestamp::now()).round(jiff::Unit::Second);
    until.and_then(|until| left(until).ok()).map(|it| format!(", for {it:#}")).unwrap_or_default()
}

pub fn brief_command(words: &[String]) -> String {
    super::record::command(words, COMMAND_SHOWN)
}

pub fn jail(out: &mut Out, jail: &JailStatus) {
    let JailStatus { number, pid, command: words, grants, variables, .. } = jail;
    let title = Line::default().column(Style::Bold, format_args!("run {number}"), 0);
    let title = title.column(Style::Plain, brief_command(words), 0);
    out.line(title.and(Style::Dim, format_args!("pid {pid}")));
    if grants.is_empty() && variables.is_empty() {
        out.line(Line::styled(Style::Dim, "  nothing is granted"));
    }
    list(out, grants, variables);
}

/// A mount is listed only while it is granted something.
pub fn mount_grants(out: &mut Out, mounts: &[MountGrants]) {
    for MountGrants { number, at, grants } in mounts.iter().filter(|it| !it.grants.is_empty()) {
        out.blank();
        let title = Line::default().column(Style::Bold, format_args!("run {number}"), 0);
        out.line(title.plain(format_args!("the agent view at {}", show(&at.mountpoint))));
        list(out, grants, &[]);
    }
}

fn list(out: &mut Out, grants: &[Grant], variables: &[Passed]) {
    let grants = grants.iter().map(|it| (format!("{}{}", it.target, expiry(it.until)), &it.from));
    let variables = variables.iter().map(|passed| (format!("env {}", passed.name), &passed.from));
    let rows: Vec<_> = grants.chain(variables).collect();
    let column = rows.iter().map(|(what, _)| width(what)).filter(|&it| it <= 44).max();
    for (what, origin) in rows {
        let line = Line::from("  ").column(Style::Plain, what, column.unwrap_or_default());
        out.line(line.and(Style::Dim, format_args!("from {origin}")));
    }
}

/// `ended`: the run is over, so it is the next one that needs the grant.
pub fn refusals(out: &mut Out, refusals: &[Refusal], ended: bool) {
    if refusals.is_empty() {
        return;
    }
    out.blank();
    out.line(Line::styled(Style::Bold, if ended { "refused in the last run" } else { "refused" }));
    let column = refusals.iter().map(|it| width(&it.target)).filter(|&it| it <= 44).max();
    for Refusal { target, why, grant, option, .. } in refusals {
        let first = Line::from("  ").column(Style::Yellow, target, column.unwrap_or_default());
        out.line(first.and(Style::Dim, why));
        if ended {
            out.line(
                Line::from("    ").plain(with_draft(format_args!("holdfs run {option} -- CMD"))),
            );
        }
        let when = if ended { "  # once it is running" } else { "" };
        out.line(Line::from(format_args!("    {grant}")).and(Style::Dim, when));
    }
}
