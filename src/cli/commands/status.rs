//! `holdfs status`

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::event::PollFlags;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde_json::{Value, json};

use crate::bytes::show;
use crate::cli::output::{self, Out};
use crate::cli::paths::Paths;
use crate::cli::render::Refusal;
use crate::cli::{Exit, progress, render};
use crate::daemon::follow::{Follower, Look};
use crate::daemon::{self, JailStatus, MountGrants, Request, Status};
use crate::error::{Doing, Error, Result};
use crate::forward::Backlog;
use crate::fs::listing::ListedChange;
use crate::holding::{self, Change, Commits, Private};
use crate::profile::{Profile, Profiles};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// With --json, print another whenever the answer changes; for a screen, use `holdfs review`
    #[arg(short, long, requires = "json", conflicts_with = "check")]
    pub follow: bool,
    /// Exit with status 1 if anything is held
    #[arg(long)]
    pub check: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let paths = Paths::new(project)?;
    if args.follow {
        return follow(project, &paths, out).map(|()| Exit::Done);
    }
    let report = Report::new(project, &paths, progress::call(project, &Request::Status)?)?;
    report.warnings.iter().for_each(output::warning);
    if args.json {
        out.json(&report.json());
    } else {
        report.show(out);
    }
    Ok(Exit::refused_if(args.check && !report.status.queue.held.is_empty()))
}

/// Only the first request settles. The daemon records a later save by itself, and that record is
/// the event which brings the next request.
fn follow(project: &Project, paths: &Paths, out: &mut Out) -> Result<()> {
    leave_directory()?;
    let (stdout, mut request, mut warned) = (std::io::stdout(), Request::Status, Vec::new());
    let mut look = || -> Result<Look> {
        let status = daemon::call(project, &std::mem::replace(&mut request, Request::Glance))?;
        let report = Report::new(project, paths, status)?;
        warn_of_new(&report.warnings, &mut warned);
        Ok(Look {
            answer: report.json(),
            alarms: report.alarms(),
            is_provisional: report.status.is_git_behind,
            queue: report.status.queue.into(),
        })
    };
    let mut follower = Follower::new(project, stdout.as_fd());
    print_each(std::iter::from_fn(|| follower.next_answer(&mut look)), paths, out)
}

/// A working directory in a view would keep that from being unmounted.
pub fn leave_directory() -> Result<()> {
    std::env::set_current_dir("/").doing("leave this directory")
}

/// `warned` has the messages of the call before.
pub fn warn_of_new(warnings: &[Error], warned: &mut Vec<String>) {
    warnings.iter().filter(|warning| !warned.contains(&warning.message)).for_each(output::warning);
    *warned = warnings.iter().map(|warning| warning.message.clone()).collect();
}

/// Only a failure of the first answer ends the command. A later one is a line like any other.
pub fn print_each(
    answers: impl Iterator<Item = Result<Value>>,
    paths: &Paths,
    out: &mut Out,
) -> Result<()> {
    for (nth, answer) in answers.enumerate() {
        match answer {
            Ok(mut answer) => {
                answer["here"] = paths.here().into();
                out.json(&answer);
            }
            Err(error) if nth == 0 => return Err(error),
            Err(Error { message, hint }) => out.json(&json!({"error": message, "hint": hint})),
        }
        out.flush();
        if out.is_closed() {
            break;
        }
    }
    Ok(())
}

/// The daemon's answer, with what this process finds out itself.
struct Report<'a> {
    project: &'a Project,
    status: Status,
    dead: Vec<PathBuf>,
    refused: Vec<Refusal>,
    last_refused: Vec<Refusal>,
    backlog: Option<Backlog>,
    profiles: Profiles,
    drafts: Vec<render::draft::Listed>,
    warnings: Vec<Error>,
}

impl<'a> Report<'a> {
    fn new(project: &'a Project, paths: &Paths, status: Status) -> Result<Self> {
        let mut warnings = Vec::from_iter(status.state_full.map(render::state_full));
        warnings.extend(status.jails.iter().flat_map(|jail| jail.key_problems.clone()));
        let dead = super::dead_mounts(project, &status)?;
        let refused = Refusal::of_running(&status, |secret| paths.typed(secret));
        let hosts = status.last_refused.iter().map(|host| Refusal::host(host, None, false));
        let dotenvs = Refusal::secrets(&[], &status.last_stood_in, |path| paths.typed(path));
        let last_refused = hosts.chain(dotenvs).collect();
        let backlog = Backlog::of(project).map_err(|error| warnings.push(error)).ok().flatten();
        let profiles =
            Profiles::read(project).map_err(|error| warnings.push(error)).unwrap_or_default();
        warnings.extend(profiles.warning.clone());
        warnings.extend(status.jails.iter().flat_map(|jail| jail.proxy_failures.clone()));
        let drafts = match project.draft {
            Some(_) => Vec::new(),
            None => super::draft::open_drafts(project)
                .map_err(|error| warnings.push(error))
                .unwrap_or_default(),
        };
        Ok(Self {
            project,
            drafts,
            status,
            dead,
            refused,
            last_refused,
            backlog,
            profiles,
            warnings,
        })
    }

    fn show(&self, out: &mut Out) {
        let read = |edit: &_, limit| holding::read_edit(self.project, edit, limit);
        render::status(out, &self.project.root, &self.status, &self.dead, &read);
        render::draft::list(out, &self.drafts);
        render::profiles(out, &self.profiles);
        render::servers(out, &render::Server::of(&self.status.jails));
        render::refusals(out, &self.refused, false);
        render::refusals(out, &self.last_refused, true);
        self.backlog.iter().for_each(|backlog| super::forward::show_backlog(out, backlog));
    }

    fn json(&self) -> Value {
        let Self { project, status, profiles, .. } = self;
        let (held, private) = (&status.queue.held, &status.queue.private);
        json!({
            "project": show(&project.root),
            "state_dir": show(&project.state),
            "jailed": false,
            "draft": project.draft,
            "drafts": self.drafts,
            "pid": status.pid,
            "mounts": status.mounts,
            "dead_mounts": self.dead.iter().map(|at| show(at)).collect::<Value>(),
            "runs": status.jails.iter().map(jail_json).collect::<Value>(),
            "mount_grants": status.mount_grants.iter().map(mount_json).collect::<Value>(),
            "profiles": profiles.in_force.iter().filter_map(profile_json).collect::<Value>(),
            "untrusted_profile": profiles.warning.is_some(),
            "servers": render::Server::of(&status.jails),
            "refused": self.refused,
            "last_refused": self.last_refused,
            "held": held.iter().map(|change| change_json(project, change)).collect::<Value>(),
            "held_count": held.len(),
            "git_notes": status.queue.notes,
            "hints": status.hints,
            "forwarding": self.backlog,
            "private": private.iter().map(|tree| tree.path.to_string()).collect::<Value>(),
            "private_details": private.iter().map(private_json).collect::<Value>(),
        })
    }

    /// A daemon that is killed changes no file, and nor does clearing its dead mounts.
    fn alarms(&self) -> Vec<(OwnedFd, PollFlags)> {
        let daemon = self.status.pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        let daemon = daemon.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let mut alarms = Vec::from_iter(daemon.map(|fd| (fd, PollFlags::IN)));
        if !self.dead.is_empty()
            && let Ok(table) = File::open("/proc/self/mountinfo")
        {
            alarms.push((table.into(), PollFlags::PRI));
        }
        alarms
    }
}

/// Adds the fields of a listed change to those of an object.
pub fn with_listing(mut fields: Value, listed: &ListedChange) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut fields, json!(listed)) {
        fields.extend(more);
    }
    fields
}

pub fn jail_json(jail: &JailStatus) -> Value {
    let JailStatus { number, pid, command, grants, variables, proxy_failures, .. } = jail;
    json!({
        "run": number,
        "pid": pid,
        "command": command,
        "grants": grants,
        "variables": variables,
        "proxy_failures": proxy_failures,
    })
}

fn profile_json(Profile { source, file, entries }: &Profile) -> Option<Value> {
    let options: Vec<_> = entries.iter().map(|entry| entry.item.to_string()).collect();
    (!options.is_empty())
        .then(|| json!({"from": source.to_string(), "file": show(file), "options": options}))
}

fn mount_json(MountGrants { number, at, grants }: &MountGrants) -> Value {
    json!({"run": number, "mountpoint": show(&at.mountpoint), "grants": grants})
}

fn change_json(project: &Project, change: &Change) -> Value {
    let read = |edit: &_, limit| holding::read_edit(project, edit, limit);
    let effects = render::effects(change, &read);
    let fields = json!({
        "kind": render::kind(change),
        "rule": change.rule.id,
        "trigger": change.rule.trigger,
        "tool": change.rule.tool,
        "reason": render::reason(change, &effects),
        "effects": effects,
        "names": change.named.iter().map(|named| named.path.to_string()).collect::<Value>(),
        "unfollowed": change.unfollowed,
        "commits": change.commits.iter().map(commits_json).collect::<Value>(),
    });
    with_listing(fields, &ListedChange::whole(change))
}

fn commits_json(commits: &Commits) -> Value {
    let newest = commits.newest.iter().map(|(id, subject)| json!({"id": id, "subject": subject}));
    json!({
        "repository": commits.repository,
        "ref": commits.name,
        "tip": commits.tip,
        "count": commits.count,
        "newest": newest.collect::<Value>(),
        "carries": commits.carries,
        "lands_as": commits.lands_as,
    })
}

fn private_json(tree: &Private) -> Value {
    json!({
        "path": tree.path,
        "rule": tree.rule.id,
        "rebuild": tree.rule.rebuild,
        "host_moved_on": tree.host_moved_on,
        "older_than_host": tree.older_than_host,
    })
}
