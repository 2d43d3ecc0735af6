//! Makes a draft at its first use.

use crate::cli::{output, progress};
use crate::daemon::{self, Request};
use crate::error::{Error, Result};
use crate::fs::lent_to_drafts;
use crate::git::{self, Fault};
use crate::policy::Options;
use crate::profile::Profiles;
use crate::project::{Draft, Project, Standing};
use crate::tree::Tree;

/// The open draft of this name, as a project.
pub fn open_or_begin(project: &Project, name: &str) -> Result<Project> {
    let open = || -> Result<_> {
        Ok(project.find_draft(name)?.filter(|draft| draft.standing() == Standing::Open))
    };
    if let Some(draft) = open()? {
        return Ok(draft.project().clone());
    }
    let branch = git::draft::branch(name).ok_or_else(|| {
        Error::new(format_args!("{name} cannot be the name of a draft"))
            .hint("it must be a valid name for a git branch, of up to 100 letters, digits, `-`, `_`, `.` and `/`")
    })?;
    let start = |tree: &Tree| {
        git::draft::start(tree, &branch).map_err(|fault| {
            let hint = match fault {
                Fault::Unfinished(_) => "finish or abort that first",
                _ => "a draft begins on a new branch of its own name, so choose another name",
            };
            Error::new(format_args!("cannot make the draft {name}: {fault}")).hint(hint)
        })
    };
    // What can be refused is refused before anything is copied.
    let tree = project.tree()?;
    start(&tree)?;
    let policy =
        daemon::load_policy(project, &Profiles::read(project)?.tighten(Options::default()))?;
    let naming = project.name_drafts()?;
    if let Some(draft) = open()? {
        return Ok(draft.project().clone());
    }
    let dropped = project.find_draft(name)?.filter(|draft| draft.standing() == Standing::Dropped);
    let draft = progress::during("copying the project", || {
        Draft::begin((project, &naming), name, start, &lent_to_drafts(&tree, &policy))
    })?;
    drop(naming);
    daemon::call::<()>(project, &Request::RecordDraft(name.into(), "made".into()))?;
    output::note(format_args!("made the draft {name} from the project as it is now"));
    if let Some(number) = dropped.as_ref().map(Draft::number) {
        output::note(format_args!(
            "the {name} that you dropped is kept; once this one has ended, `holdfs draft restore {name} {number}` brings it back"
        ));
    }
    Ok(draft.project().clone())
}
