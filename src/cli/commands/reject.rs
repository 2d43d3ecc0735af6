//! `holdfs reject`

use std::collections::BTreeSet;

use crate::bytes::show;
use crate::cli::output::{self, Line, Out};
use crate::cli::render::count;
use crate::cli::select::{Chosen, Selection};
use crate::cli::{Exit, decide, progress};
use crate::daemon::{Decision, Request};
use crate::error::{Error, Result};
use crate::holding::{Edit, Outcome, Reason};
use crate::project::Project;
use crate::store::Store;
use crate::text::first_and_more;
use crate::version::Side;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    which: decide::Args,
    /// Say why, in at most 1,000 characters; the agent reads it in its `holdfs status`
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

pub fn run(project: &Project, Args { which: args, reason }: Args, out: &mut Out) -> Result<Exit> {
    let Selection { changes, mut private, only, .. } = args.select(project, Outcome::Rejected)?;
    // The caches in a rejected tree go with it.
    let trees: Vec<_> = changes.iter().filter_map(|chosen| chosen.change.tree.as_ref()).collect();
    private.retain(|path| !trees.iter().any(|tree| path.starts_with(tree)));
    if changes.is_empty() && private.is_empty() {
        output::note("nothing is held");
        return Ok(Exit::Done);
    }
    let discards = private.iter().map(|path| {
        Line::from(format_args!("{path} is private: the view's copy goes, and the host's stays"))
    });
    args.confirm(project, "reject", &changes, discards.collect(), out)?;

    let terms = (only, reason.clone());
    let rejected =
        decide::send_parts(project, Request::Reject, "rejected", &changes, terms, out)?.len();
    let edits = changes.iter().flat_map(|chosen| &chosen.change.edits);
    let kept: Vec<_> = edits.filter_map(|edit| edit.new).filter(|new| !new.is_dir()).collect();
    match kept[..] {
        _ if rejected == 0 => {}
        [] => {}
        [only] => {
            let blob = Store::open(&project.store_dir())?.path(&only.blake3);
            output::note(format_args!("the rejected content is kept in {}", show(&blob)));
        }
        _ => output::note(format_args!(
            "the rejected content is kept in {}, under the hashes that `holdfs log PATH` shows",
            show(&project.store_dir())
        )),
    }
    if rejected > 0 {
        warn_of_stale_files(&changes);
    }
    if let Some(name) = project.draft.as_ref().filter(|_| rejected > 0) {
        out.hint(format_args!(
            "what the draft has committed stays in its commits; `holdfs draft diff {name}` shows what would land"
        ));
    }
    let mut failed = rejected < changes.len();
    for path in private {
        let request = Request::Discard(Decision::new(path.clone(), Vec::new(), reason.clone()));
        match progress::call(project, &request)? {
            0 => {
                output::error(&Error::new(format_args!(
                    "the views have nothing private at {path}"
                )));
                failed = true;
            }
            n => out.line(Line::from(format_args!("discarded {path} ({})", count(n, "path")))),
        }
    }
    Ok(Exit::refused_if(failed))
}

/// A rejected pull leaves git in the IDE view with commits that the files there do not match.
fn warn_of_stale_files(changes: &[Chosen]) {
    let is_checked_out = |edit: &&Edit| {
        edit.view == Side::PERSON && edit.process.as_ref().is_some_and(|process| process.is_git())
    };
    let pulled = changes.iter().filter(|chosen| !chosen.change.commits.is_empty());
    let stale = pulled.flat_map(|chosen| &chosen.change.edits).filter(is_checked_out);
    let stale = Vec::from_iter(BTreeSet::from_iter(stale.map(|edit| &edit.path)));
    if let Some(files) = first_and_more(&stale) {
        let warning = Error::new(format_args!(
            "git in the IDE view still has the rejected text of {files}, and committing a later edit there would undo that text"
        ));
        output::warning(
            &warning.hint("`holdfs undo --rejected` puts the change back into the queue"),
        );
    }
}
