//! The program inside a jail, where it can only ask what is held or refused, and why, and
//! for a savepoint.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::commands::{explain, savepoint, show, status};
use super::output::{self, Line, Out, Style};
use super::paths::Paths;
use super::render::{self, Refusal};
use super::{Command, Exit, targets};
use crate::bytes::show;
use crate::daemon::ask::{self, AboutPath, Following, Overview, Question, ask};
use crate::daemon::{JailStatus, Target};
use crate::error::{Doing, Error, Result};
use crate::jail::hosts::Host;
use crate::jail::{self, HostRule, RefusedHost};
use crate::mounts;

/// Nothing depends on this for safety: the jail has no way to the control socket or the state.
pub fn is_jailed() -> bool {
    Path::new(jail::ASK_SOCKET).exists()
}

pub fn run(command: Command, out: &mut Out) -> Result<Exit> {
    std::env::var(crate::jail::DRAFT).iter().for_each(|name| output::speak_of_draft(name));
    match command {
        Command::Status(args) if args.follow => follow(out).map(|()| Exit::Done),
        Command::Status(args) => status(&args, out),
        Command::Show(args) => show_version(args, out).map(|()| Exit::Done),
        Command::Savepoint(args) => savepoint::run_in_jail(args, out),
        Command::Explain(args) if !args.policy.any_given() => explain(args, out),
        Command::Explain(_) => Err(Error::new("policy options are not available in the jail")),
        _ => Err(Error::new("this command is not available in the jail").hint(
            "a person can run it outside; here, `holdfs status` and `holdfs explain PATH|HOST` \
             say what is held or refused, and why",
        )),
    }
}

fn status(args: &status::Args, out: &mut Out) -> Result<Exit> {
    let overview: Overview = ask(&Question::Status)?;
    overview.jail.proxy_failures.iter().for_each(output::warning);
    if args.json {
        out.json(&status_json(&overview));
    } else {
        show_status(&overview, out);
    }
    Ok(Exit::refused_if(args.check && overview.held_count > 0))
}

fn follow(out: &mut Out) -> Result<()> {
    let Overview { project, .. } = ask(&Question::Status)?;
    let (paths, stdout) = (Paths::in_jail(project)?, std::io::stdout());
    status::leave_directory()?;
    let (mut following, mut warned) = (Following::start(stdout.as_fd())?, Vec::new());
    let mut as_json = |overview: Overview| {
        status::warn_of_new(&overview.jail.proxy_failures, &mut warned);
        status_json(&overview)
    };
    status::print_each(following.by_ref().map(|answer| answer.map(&mut as_json)), &paths, out)?;
    following.finish()
}

fn refusals(Overview { jail, refused_secrets, stood_in, .. }: &Overview) -> Vec<Refusal> {
    let secrets = Refusal::secrets(refused_secrets, stood_in, |path| path.as_os_str().into());
    Refusal::of_jail(jail, false).chain(secrets).collect()
}

fn status_json(overview: &Overview) -> Value {
    let Overview { project, jail, held, listed, held_count, git_notes, .. } = overview;
    let held = held.iter().enumerate().map(|(nth, (path, rule))| {
        let fields = json!({
            "path": path,
            "rule": rule.id,
            "trigger": rule.trigger,
            "tool": rule.tool,
            "reason": rule.reason,
        });
        listed.get(nth).into_iter().fold(fields, status::with_listing)
    });
    let rejected = overview.rejections.iter().map(|one| {
        json!({
            "time": one.time,
            "this_run": one.seq > jail.number,
            "paths": one.paths,
            "path_count": one.path_count,
            "reason": one.reason,
        })
    });
    let full = overview.state_full.map(|limit| {
        let Error { message, hint } = state_full(limit);
        json!({"limit": limit, "message": message, "hint": hint})
    });
    json!({
        "project": show(project),
        "jailed": true,
        "draft": output::draft(),
        "runs": [status::jail_json(jail)],
        "servers": render::Server::of(std::slice::from_ref(jail)),
        "refused": refusals(overview),
        "held": held.collect::<Value>(),
        "held_count": held_count,
        "git_notes": git_notes,
        "rejected": rejected.collect::<Value>(),
        "state_full": full,
    })
}

fn state_full(limit: u64) -> Error {
    render::state_full(limit).hint(
        "editing or deleting an ordinary file fails too, since holdfs first saves the old version. \
         Remove build output that you made, or ask a person to run `holdfs gc` outside the jail",
    )
}

fn show_status(overview: &Overview, out: &mut Out) {
    let Overview { jail, held, held_count, git_notes, .. } = overview;
    let (refused, held_count) = (refusals(overview), *held_count);
    render::jail(out, jail);
    render::servers(out, &render::Server::of(std::slice::from_ref(jail)));
    render::refusals(out, &refused, false);
    out.blank();
    if let Some(name) = output::draft() {
        out.line(Line::from(format_args!(
            "this is the draft {name}: nothing reaches the project until a person lands all of it"
        )));
    }
    out.line(Line::styled(Style::Bold, format!("{} held", render::count(held_count, "change"))));
    for (path, rule) in held {
        let why = format_args!("{} ({})", rule.reason, rule.id);
        out.line(Line::from("  ").column(Style::Bold, path, 0).and(Style::Dim, why));
    }
    if held_count > held.len() {
        out.line(Line::from(format_args!("  and {} more", held_count - held.len())));
    }
    render::git_notes(out, git_notes);
    render::rejections(out, &overview.rejections, jail.number);
    if let Some(Error { message, hint }) = overview.state_full.map(state_full) {
        out.blank();
        out.line(Line::styled(Style::Yellow, message));
        hint.iter().for_each(|hint| out.hint(hint));
    }
    if held_count > 0 || !refused.is_empty() {
        out.hint("held files work here as written; only a person outside can approve or grant");
    }
}

fn show_version(args: show::Args, out: &mut Out) -> Result<()> {
    let Overview { project, .. } = ask(&Question::Status)?;
    let (path, which) = (args.path.within(&Paths::in_jail(project)?)?, args.which());
    let question = Question::Content { alias: args.id, path: path.clone(), which: which.clone() };
    let Some(content) = ask::content(&question)? else {
        show::note_absence(&path, &which);
        return Ok(());
    };
    show::write(&content[..], out, |_| ()).doing(format_args!("read {path}"))
}

fn explain(args: explain::Args, out: &mut Out) -> Result<Exit> {
    let Overview { project, jail, .. } = ask(&Question::Status)?;
    let (json, mut failed) = (args.json, false);
    for typed in args.typed() {
        failed |=
            explain_one(&typed?, &project, &jail, json, out).inspect_err(output::error).is_err();
        out.flush();
    }
    Ok(Exit::refused_if(failed))
}

fn explain_one(
    typed: &Path,
    project: &Path,
    jail: &JailStatus,
    json: bool,
    out: &mut Out,
) -> Result<()> {
    let text = typed.to_string_lossy();
    let Some(host) = text.parse().ok().filter(|_| !targets::is_path(typed, typed)) else {
        return explain_path(typed, project, json, out);
    };
    let about = AboutHost::find(&host, jail);
    let certain = about.grant.is_some() || about.refused.is_some() || text.contains([':', '*']);
    // `setup.py` could be a host or a file that is not there yet, and `Makefile` is the latter.
    if certain || text.contains('.') {
        about.show(&host, json, out);
    }
    if certain { Ok(()) } else { explain_path(typed, project, json, out) }
}

struct AboutHost<'a> {
    grant: Option<&'a HostRule>,
    refused: Option<&'a RefusedHost>,
}

impl<'a> AboutHost<'a> {
    fn find(host: &HostRule, jail: &'a JailStatus) -> Self {
        let mut rules = jail.grants.iter().map(|it| &it.target).filter_map(Target::reaches);
        let refused = jail.refused.iter().rfind(|it| host.overlaps(&it.host));
        Self { grant: rules.find(|rule| rule.overlaps(host)), refused }
    }

    fn show(&self, host: &HostRule, json: bool, out: &mut Out) {
        let why = if host.exact_host().is_some_and(Host::is_localhost) {
            "it is not granted, so it leads only to a server in the jail"
        } else {
            "it is not granted"
        };
        let unasked = RefusedHost { host: host.clone(), why: why.into(), grant: host.clone() };
        let (allowed, why, command) = match (self.refused, self.grant) {
            (None, Some(rule)) => (true, format!("it is granted as {rule}"), None),
            (refused, _) => {
                let refusal = Refusal::host(refused.unwrap_or(&unasked), None, false);
                (false, refusal.why, Some(refusal.grant))
            }
        };
        if json {
            return out
                .json(&json!({"host": host, "allowed": allowed, "why": why, "grant": command}));
        }
        let (style, word) =
            if allowed { (Style::Green, "allowed") } else { (Style::Red, "refused") };
        let line = Line::default().column(style, word, 0);
        out.line(line.column(Style::Bold, format_args!("host {host}"), 0).plain(why));
        if let Some(command) = command {
            explain::detail(
                out,
                format!("A person can allow it, outside the jail, with: {command}"),
            );
        }
    }
}

/// The daemon knows the project by its own path, and a jail may have it at an editor's.
fn at_projects_path(typed: &Path, project: &Path) -> Result<PathBuf> {
    let views = mounts::views()?;
    let path = mounts::resolve(&views, typed)?;
    let view = mounts::view_around(&views, &path);
    let inside = view.and_then(|view| path.strip_prefix(&view.mountpoint).ok());
    Ok(inside.map_or_else(|| path.clone(), |inside| project.join(inside).components().collect()))
}

fn explain_path(typed: &Path, project: &Path, json: bool, out: &mut Out) -> Result<()> {
    let path = at_projects_path(typed, project)?;
    let Some(AboutPath { explained, held, unreadable }) = ask(&Question::Path(path))? else {
        return Err(Error::new(format_args!("{} is outside the project", show(typed))).hint(
            "the jail has only the system, toolchains and what `holdfs run --read PATH` grants",
        ));
    };
    let path = &explained.path;
    let grant = unreadable.then(|| Refusal::secret(path, path.as_os_str().as_ref()).grant);
    if json {
        let mut fields = explain::json(&explained);
        fields["held"] = held.is_some().into();
        fields["unreadable"] = unreadable.into();
        fields["grant"] = grant.into();
        out.json(&fields);
        return Ok(());
    }
    explain::show_text(out, &explained);
    if let Some(rule) = held {
        if rule.id != explained.rule.id {
            explain::detail(out, format!("{} (rule {})", rule.reason, rule.id));
        }
        explain::detail(out, "It is held: it works here, and lands once a person approves it.");
    }
    if let Some(grant) = grant {
        explain::detail(out, explain::secrecy(path));
        explain::detail(out, format!("A person can allow it, outside the jail, with: {grant}"));
    }
    Ok(())
}
