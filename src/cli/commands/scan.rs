//! `holdfs scan`

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::bytes::show;
use crate::cli::output::Out;
use crate::cli::{Exit, progress, render};
use crate::error::Result;
use crate::git;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::project::Project;
use crate::references::{self, Command, Extent, Outside, Target};
use crate::tree::Tree;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let tree = Tree::of_project(&project.root)?;
    let (mut found, mut trusted) = progress::during("reading the project", || {
        (git::all_names(&tree, Outside::of_this_process()), references::trusted(&tree))
    });
    let key =
        |it: &Command| (it.rule.trigger, it.rule.tool.clone(), it.at.clone(), it.command.clone());
    found.commands.sort_by_cached_key(key);
    found.commands.dedup_by_key(|it| (it.at.clone(), it.command.clone()));
    // The other names that an import could answer to would bury the list.
    let mut named: Vec<_> =
        found.targets().chain(found.branch_targets()).filter(|it| it.is_spelled_out).collect();
    let trees: Vec<_> =
        named.iter().filter(|it| it.extent == Extent::Tree).map(|it| it.path.clone()).collect();
    let is_within = |path: &RelPath| trees.iter().any(|tree| path.parent().starts_with(tree));
    named.retain(|target| target.path.is_root() || !is_within(&target.path));
    let listed: HashSet<_> =
        found.commands.iter().flat_map(|it| [&it.at.file, &it.command]).collect();
    trusted.retain(|(_, path)| !listed.contains(&path.to_string()));
    if args.json {
        out.json(&json!({
            "project": show(&project.root),
            "runs": found.commands.iter().map(command_json).collect::<Value>(),
            "trusted": trusted.iter().map(trusted_json).collect::<Value>(),
            "named": named.iter().map(|it| target_json(it)).collect::<Value>(),
            "unfollowed": found.unfollowed,
        }));
    } else {
        render::scan(out, &found, &trusted, &named);
    }
    Ok(Exit::Done)
}

fn command_json(Command { rule, at, command }: &Command) -> Value {
    json!({
        "path": at.file,
        "part": at.part,
        "command": command,
        "rule": rule.id,
        "tool": rule.tool,
        "trigger": rule.trigger,
    })
}

fn trusted_json((rule, path): &(Arc<RuleInfo>, RelPath)) -> Value {
    json!({"path": path, "rule": rule.id, "tool": rule.tool, "trigger": rule.trigger})
}

fn target_json(Target { path, extent, names, rule, chain, .. }: &Target) -> Value {
    json!({"path": path, "extent": extent, "names": names.shown(), "tool": rule.tool, "trigger": rule.trigger, "chain": chain})
}
