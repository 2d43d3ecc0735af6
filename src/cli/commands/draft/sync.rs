//! `holdfs draft sync`. Git runs in the draft's jail, because it obeys the draft's hooks and settings.

use std::ffi::OsString;

use super::offer_with_progress;
use super::standing::at_rest;
use crate::cli::Exit;
use crate::cli::jailed::{Options, Prepared, Task};
use crate::cli::output::{self, Line, Out};
use crate::cli::paths::Paths;
use crate::cli::start::Start;
use crate::daemon::Request;
use crate::error::{Error, Result};
use crate::fs::jobs::draft::{Contents, Rebase};
use crate::git::{draft::git_dir, under_way};
use crate::jail::Console;
use crate::project::{Draft, Project};

/// Takes the two commits, then the paths to give up. A path that `HEAD` lacks fails to be checked out.
const REBASE: &str = r#"onto=$1 above=$2; shift 2
for path; do
    git --literal-pathspecs reset -q -- "$path"
    git --literal-pathspecs checkout -q -- "$path" 2>/dev/null || git --literal-pathspecs clean -fq -- "$path"
done
exec git rebase --autostash --onto "$onto" "$above"
"#;

pub fn run(project: &Project, name: &str, out: &mut Out) -> Result<Exit> {
    let draft = project.draft_named(name)?;
    draft.check_open()?;
    if let Some(what) = under_way(&project.tree()?, &git_dir()) {
        return Err(Error::new(format_args!("your own {what} is under way"))
            .hint("finish or abort that first"));
    }
    check_finished(&draft)?;
    let offer = offer_with_progress(project, &draft, None)?;
    if !offer.has_repository {
        return Err(Error::new(
            "the project is no git repository, so there is nothing to rebase onto",
        )
        .hint(format_args!("`holdfs draft land {name}` merges the draft with your edits")));
    }
    let Some(Rebase { onto, above, outdated }) = offer.rebase else {
        out.line(Line::from(format_args!("the draft {name} stands on your HEAD already")));
        return Ok(Exit::Done);
    };
    let (idle, mut draft) = at_rest(&draft)?;
    draft.note_sync(&onto)?;
    drop(idle);

    let (own, options) = (draft.project(), Options::of_own_command());
    output::speak_of_draft(name);
    let Some(setup) = options.user_setup()? else { return Ok(Exit::Usage) };
    let words = ["sh", "-c", REBASE, "sh", &onto, &above].map(OsString::from);
    let command =
        words.into_iter().chain(outdated.iter().map(|path| path.as_os_str().into())).collect();
    let start = Start::find(own, &Paths::new(own)?, None)?.at_top(own);
    let task = Task { start, command, grants: Vec::new(), first_on_path: None, sign_in: None };
    let status = Prepared::new(own, options, setup, task)?.run(Console::Attached)?.status();
    check_finished(&draft)?;
    if status != 0 {
        return Err(Error::new(format_args!("git has not rebased the draft {name}")).hint(
            format_args!(
                "mend what it says with `holdfs run --draft {name} -- CMD`, and sync again"
            ),
        ));
    }
    out.line(Line::from(format_args!("the draft {name} now stands on your HEAD, {:.10}", onto)));
    Ok(Exit::Done)
}

/// Fails if the draft is in use, or its git has stopped at a conflict.
fn check_finished(draft: &Draft) -> Result<()> {
    let contents: Contents = at_rest(draft)?.0.call(&Request::DraftContents)?;
    let (name, Some(what)) = (draft.name(), contents.unfinished()) else { return Ok(()) };
    Err(Error::new(format_args!("a {what} is unfinished in the draft {name}")).hint(format_args!(
        "have the agent resolve its conflicts; `holdfs run --draft {name} -- git status` lists them"
    )))
}
