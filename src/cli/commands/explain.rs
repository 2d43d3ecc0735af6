//! `holdfs explain`

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::bytes::Bytes;
use crate::cli::output::{self, Line, Out, Style};
use crate::cli::paths::Paths;
use crate::cli::policy_args::PolicyArgs;
use crate::cli::{Exit, progress, render};
use crate::daemon::{Explained, Request};
use crate::error::{Doing, Error, Result};
use crate::path::RelPath;
use crate::policy::{Policy, Verdict};
use crate::project::Project;

/// How many paths go in one request.
const BATCH: usize = 10_000;
const MAX_LINE: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The paths need not exist; inside a jail, a host will do too
    #[arg(value_name = "PATH", required_unless_present = "stdin")]
    paths: Vec<PathBuf>,
    /// Print one JSON object per path
    #[arg(long)]
    pub json: bool,
    /// Also read paths from standard input, one per line
    #[arg(long)]
    stdin: bool,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

impl Args {
    pub fn typed(&self) -> impl Iterator<Item = Result<PathBuf>> + use<> {
        let listed = self.stdin.then(|| lines(io::stdin().lock())).into_iter().flatten();
        self.paths.clone().into_iter().map(Ok).chain(listed)
    }
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let mut typed = args.typed().peekable();
    // With no option given, the daemon answers with the policy that it is enforcing.
    let options = args.policy.any_given().then(|| args.policy.options(project)).transpose()?;
    let paths = Paths::new(project)?;
    let mut failed = false;
    while typed.peek().is_some() && !out.is_closed() {
        let mut batch = Vec::new();
        for path in typed.by_ref().take(BATCH) {
            let path = paths.relative(&path?).inspect_err(output::error);
            failed |= path.is_err();
            batch.extend(path);
        }
        let request = Request::Explain(batch, options.clone());
        for explained in progress::call::<Vec<Explained>>(project, &request)? {
            if args.json {
                out.json(&json(&explained));
                continue;
            }
            show_text(out, &explained);
            if explained.secret {
                detail(out, secrecy(&explained.path));
            }
        }
        out.flush();
    }
    Ok(Exit::refused_if(failed))
}

/// The lines that are not empty, without a byte order mark or CRLF's carriage return.
fn lines(mut input: impl BufRead) -> impl Iterator<Item = Result<PathBuf>> {
    let mut next = move || loop {
        let mut line = Vec::new();
        let read = input.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line);
        match read.doing("read standard input")? {
            0 => return Ok(None),
            MAX_LINE => {
                return Err(Error::new("a line of standard input is too long to be a path"));
            }
            _ => {}
        }
        let path = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let path = path.strip_suffix(b"\r\n").or(path.strip_suffix(b"\n")).unwrap_or(path);
        if !path.is_empty() {
            return Ok(Some(PathBuf::from_bytes(path.into())));
        }
    };
    std::iter::from_fn(move || next().transpose())
}

pub fn json(Explained { path, verdict, rule, tree, chain, secret }: &Explained) -> Value {
    json!({
        "path": path,
        "verdict": verdict,
        "rule": rule.id,
        "tool": rule.tool,
        "trigger": rule.trigger,
        "reason": rule.reason,
        "tree": tree,
        "chain": chain,
        "secret": secret,
    })
}

/// What it means that `path` is a secret.
pub fn secrecy(path: &RelPath) -> &'static str {
    if Policy::is_dotenv(path) {
        "It is a secret, so it reads as a stand-in with no values until it is granted."
    } else {
        "It is a secret, so it cannot be read until it is granted."
    }
}

/// A line beneath a verdict.
pub fn detail(out: &mut Out, text: impl std::fmt::Display) {
    out.line(render::verdict(Line::default(), None).plain(text));
}

pub fn show_text(out: &mut Out, Explained { path, verdict, rule, tree, chain, .. }: &Explained) {
    let line = render::verdict(Line::default(), Some(*verdict));
    out.line(line.column(Style::Bold, path, 0).and(Style::Dim, format_args!("rule {}", rule.id)));
    detail(out, &rule.reason);
    if *verdict == Verdict::Hold {
        detail(out, format!("tool {}, trigger {}", rule.tool, render::when(rule.trigger)));
    }
    for (nth, step) in chain.iter().enumerate() {
        detail(out, format!("{} {step}", if nth == 0 { "from   " } else { "through" }));
    }
    if let Some(tree) = tree {
        detail(out, format!("Decided with all of {tree}."));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_saved_on_windows_names_the_same_paths() {
        let paths: Result<Vec<_>> = lines("\u{feff}a\r\n\r\nb c\nd".as_bytes()).collect();
        assert_eq!(paths.unwrap(), ["a", "b c", "d"].map(PathBuf::from));
    }

    #[test]
    fn input_without_newlines_is_refused_at_once() {
        assert!(lines(io::BufReader::new(io::repeat(b'a'))).next().unwrap().is_err());
    }
}
