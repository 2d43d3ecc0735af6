//! `holdfs draft drop` and `restore`, and what `gc` does with drafts.

use jiff::Timestamp;

use crate::cli::Exit;
use crate::cli::output::{Line, Out};
use crate::daemon::{self, Idle, Request, Status};
use crate::error::{Error, Result};
use crate::project::{Draft, Project, Standing};

pub fn drop(project: &Project, name: &str, out: &mut Out) -> Result<Exit> {
    let (_idle, mut draft) = at_rest(&project.draft_named(name)?)?;
    draft.check_open()?;
    record(project, name, "dropped")?;
    draft.set_standing(Standing::Dropped)?;
    out.line(Line::from(format_args!(
        "dropped the draft {name}; until gc removes it, `holdfs draft restore {name}` brings it back"
    )));
    Ok(Exit::Done)
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The draft's name
    name: String,
    /// Its number in `draft list --all` [default: the one of that name that ended last]
    number: Option<u64>,
}

pub fn restore(
    project: &Project,
    RestoreArgs { name, number }: &RestoreArgs,
    out: &mut Out,
) -> Result<Exit> {
    project.draft_named(name)?;
    let _naming = project.name_drafts()?;
    let mut found = project.draft_named(name)?;
    if found.standing() == Standing::Open {
        return Err(Error::new(format_args!("there is an open draft {name}"))
            .hint("to restore an earlier one of that name, land or drop this one, and give the other's number from `holdfs draft list --all`"));
    }
    if let Some(number) = *number {
        let is_it = |draft: &Draft| draft.name() == name && draft.number() == number;
        found = project.drafts()?.into_iter().find(is_it).ok_or_else(|| {
            Error::new(format_args!("no draft {name} has the number {number}"))
                .hint("`holdfs draft list --all` lists the drafts")
        })?;
    }
    let (_idle, mut draft) = at_rest(&found)?;
    draft.check_kept()?;
    let was_landed = draft.standing() == Standing::Landed;
    record(project, name, "restored")?;
    draft.set_standing(Standing::Open)?;
    out.line(Line::from(format_args!("restored the draft {name}")));
    if was_landed && !daemon::call::<Status>(project, &Request::Status)?.queue.held.is_empty() {
        out.hint("decide what `holdfs status` lists before you land it again; a held part of an undo would take that landing back too");
    }
    Ok(Exit::Done)
}

/// The names of the drafts that ended before this time, and still take room. Unless it is a `dry_run`, all but
/// their journals go.
pub fn sweep(project: &Project, before: Timestamp, dry_run: bool) -> Result<Vec<String>> {
    let goes = |draft: &Draft| {
        draft.has_content()
            && (draft.standing() == Standing::Removed
                || draft.ended().is_some_and(|time| time < before))
    };
    let mut drafts = project.drafts()?;
    drafts.retain(goes);
    for found in drafts.iter().filter(|_| !dry_run) {
        let (_idle, mut draft) = at_rest(found)?;
        if goes(&draft) {
            record(project, draft.name(), "removed")?;
            draft.remove_content()?;
        }
    }
    Ok(drafts.iter().map(|draft| draft.name().into()).collect())
}

/// Takes the draft's lock, and reads its record again.
pub(super) fn at_rest(draft: &Draft) -> Result<(Idle, Draft)> {
    Ok((Idle::take(draft.project())?, Draft::of(draft.project())?))
}

fn record(project: &Project, name: &str, what: &str) -> Result<()> {
    daemon::call(project, &Request::RecordDraft(name.into(), what.into()))
}
