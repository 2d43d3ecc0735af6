//! Says why a draft cannot land now, and what to do about that.

use super::contents::Wish;
use crate::error::{Error, Result};
use crate::fs::jobs::checks::find_stand_in;
use crate::fs::jobs::job::Job;
use crate::git::describe_ref;
use crate::git::draft::Obstacle;
use crate::holding::Pending;
use crate::store::Store;
use crate::text::first_and_more;

pub fn obstacle(
    (job, store): (&Job, &Store),
    Wish { name, contents, branch }: &Wish,
    pending: &Pending,
    of_commits: Option<Obstacle>,
    has_repository: bool,
) -> Result<Option<Error>> {
    let conflicts = pending.change.edits.iter().filter(|edit| edit.conflict);
    let conflicts = first_and_more(&Vec::from_iter(conflicts.map(|edit| edit.path.clone())));
    let (sync, reject) =
        (format!("`holdfs draft sync {name}`"), format!("`holdfs --draft {name} reject PATH`"));
    let (why, hint) = if let Some(what) = &contents.unfinished {
        (
            format!("a {what} is unfinished in it"),
            format!(
                "have the agent finish it, or look yourself with `holdfs run --draft {name} -- git status`"
            ),
        )
    } else if let Some(Obstacle::Unfinished(what)) = of_commits {
        (format!("your own {what} is under way"), "finish or abort that first".into())
    } else if let Some(Obstacle::Rewritten) = of_commits {
        (
            "it has rewritten the commit that your HEAD is on".into(),
            format!(
                "{sync} keeps your commit and replays its own on top; `holdfs draft land {name} --branch` lands its history as a branch"
            ),
        )
    } else if let Some(Obstacle::HostMoved) = of_commits {
        let files = conflicts.map(|files| format!(", and both have changed {files}"));
        (
            format!("your HEAD has moved since its commits were made{}", files.unwrap_or_default()),
            format!(
                "{sync} rebases them onto it; `holdfs draft land {name} --branch` lands them as a branch"
            ),
        )
    } else if let Some(files) = conflicts {
        let by_git = format!("; or commit yours, and {sync} leaves the conflict to the agent");
        (
            format!("both it and you have changed {files}, in ways that cannot be merged"),
            format!(
                "{reject} keeps your version; or edit either side until they agree{}",
                if has_repository { &by_git } else { "" }
            ),
        )
    } else if let Some(Obstacle::Submodule(path)) = of_commits {
        (
            format!("it moves the submodule {path} to a commit that you do not have"),
            "a submodule's commits do not land: have the agent push them and fetch them there, or take the move back".into(),
        )
    } else if let Some(Obstacle::Staged(path)) = of_commits {
        (
            format!("you have staged an edit to {path}, which its commits change too"),
            "unstage it with `git restore --staged`, which keeps your edit".into(),
        )
    } else if let Some(Obstacle::BranchTaken(why)) = of_commits {
        let taken = describe_ref(&pending.change.commits[0].name);
        (format!("your {taken} {why}"), "give another name with `--branch=NAME`".into())
    } else if branch.is_some() && pending.change.commits.is_empty() {
        (
            "it has no new commits for that branch".into(),
            format!("`holdfs draft land {name}` lands its files"),
        )
    } else if let Some(path) = find_stand_in((&job.shared().objects, store), pending)? {
        (
            format!("{path} has the stand-in that the agent reads in place of a dotenv file"),
            format!("carry over what you want by hand, and take it out with {reject}"),
        )
    } else {
        return Ok(None);
    };
    Ok(Some(Error::new(format_args!("the draft {name} cannot land: {why}")).hint(hint)))
}
