//! `holdfs status`

use serde_json::{Value, json};

use crate::bytes::show;
use crate::cli::output::{self, Out};
use crate::cli::paths::Paths;
use crate::cli::render::{Effect, Refusal};
use crate::cli::{Exit, progress, render};
use crate::daemon::{JailStatus, MountGrants, Request, Status};
use crate::error::Result;
use crate::forward::Backlog;
use crate::holding::{self, Change, Commits, Private};
use crate::profile::{Profile, Profiles};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Exit with status 1 if anything is held
    #[arg(long)]
    pub check: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let status: Status = progress::call(project, &Request::Status)?;
    status.state_full.into_iter().for_each(|limit| output::warning(&render::state_full(limit)));
    status.jails.iter().flat_map(|jail| &jail.key_problems).for_each(output::warning);
    let dead = super::dead_mounts(project, &status)?;
    let paths = Paths::new(project)?;
    let refused = Refusal::of_running(&status, |secret| paths.typed(secret));
    let hosts = status.last_refused.iter().map(|host| Refusal::host(host, None, false));
    let dotenvs = Refusal::secrets(&[], &status.last_stood_in, |path| paths.typed(path));
    let last: Vec<_> = hosts.chain(dotenvs).collect();
    let read = |edit: &_, limit| holding::read_edit(project, edit, limit);
    let backlog = Backlog::of(project).inspect_err(output::warning).ok().flatten();
    let profiles = Profiles::read(project).inspect_err(output::warning).unwrap_or_default();
    profiles.warning.iter().for_each(output::warning);
    let servers = render::Server::of(&status.jails);
    status.jails.iter().flat_map(|jail| &jail.proxy_failures).for_each(output::warning);
    if args.json {
        let held = status.queue.held.iter().map(|it| change_json(it, &render::effects(it, &read)));
        let private = &status.queue.private;
        out.json(&json!({
            "project": show(&project.root),
            "state_dir": show(&project.state),
            "pid": status.pid,
            "mounts": status.mounts,
            "dead_mounts": dead.iter().map(|at| show(at)).collect::<Value>(),
            "runs": status.jails.iter().map(jail_json).collect::<Value>(),
            "mount_grants": status.mount_grants.iter().map(mount_json).collect::<Value>(),
            "profiles": profiles.in_force.iter().filter_map(profile_json).collect::<Value>(),
            "untrusted_profile": profiles.warning.is_some(),
            "servers": servers,
            "refused": refused,
            "last_refused": last,
            "held": held.collect::<Value>(),
            "git_notes": status.queue.notes,
            "hints": status.hints,
            "forwarding": backlog,
            "private": private.iter().map(|tree| tree.path.to_string()).collect::<Value>(),
            "private_details": private.iter().map(private_json).collect::<Value>(),
        }));
    } else {
        render::status(out, &project.root, &status, &dead, &read);
        render::profiles(out, &profiles);
        render::servers(out, &servers);
        render::refusals(out, &refused, false);
        render::refusals(out, &last, true);
        backlog.iter().for_each(|backlog| super::forward::show_backlog(out, backlog));
    }
    Ok(Exit::refused_if(args.check && !status.queue.held.is_empty()))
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

fn change_json(change: &Change, effects: &[Effect]) -> Value {
    json!({
        "id": change.id,
        "paths": change.paths().map(ToString::to_string).collect::<Value>(),
        "tree": change.tree,
        "kind": render::kind(change),
        "rule": change.rule.id,
        "trigger": change.rule.trigger,
        "tool": change.rule.tool,
        "reason": change.rule.reason,
        "effects": effects,
        "view": change.edits[0].view,
        "conflict": change.conflict(),
        "alternatives": change.alternatives,
        "names": change.named.iter().map(|it| it.path.to_string()).collect::<Value>(),
        "unfollowed": change.unfollowed,
        "commits": change.commits.iter().map(commits_json).collect::<Value>(),
    })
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
    })
}
