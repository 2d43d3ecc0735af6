//! `holdfs draft`

mod begin;
mod land;
mod list;
mod standing;
mod sync;

pub use begin::open_or_begin;
pub use list::open_drafts;
pub use standing::sweep;

use crate::cli::output::Out;
use crate::cli::render::Detail;
use crate::cli::select::Chosen;
use crate::cli::work::{self, Form};
use crate::cli::{Exit, progress, render, show};
use crate::daemon::{self, Request};
use crate::error::Result;
use crate::fs::jobs::draft::{Contents, Offer, Wish};
use crate::holding::Change;
use crate::project::{Draft, Project};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the drafts, with what each would land
    List(list::Args),
    /// Show what landing a draft would do, with what could run first
    Diff(DiffArgs),
    /// Show a draft, ask, and put its files and commits into your project, all or nothing
    Land(land::Args),
    /// Rebase a draft onto your HEAD, with git in its jail
    Sync(Named),
    /// Put a draft away; it can be restored until gc
    Drop(Named),
    /// Bring back a draft that was dropped or landed
    Restore(standing::RestoreArgs),
}

#[derive(clap::Args)]
pub struct Named {
    /// The draft's name
    name: String,
}

/// A draft, and how it would land.
#[derive(clap::Args)]
struct Which {
    /// The draft's name
    name: String,
    /// Only its commits, as a branch of the draft's name or of this one
    #[arg(long, value_name = "NAME", require_equals = true)]
    branch: Option<Option<String>>,
}

#[derive(clap::Args)]
pub struct DiffArgs {
    #[command(flatten)]
    which: Which,
    /// List the files, with how many lines each gains and loses
    #[arg(long, conflicts_with = "branch")]
    stat: bool,
    /// Write a patch that `git apply` takes
    #[arg(long, conflicts_with_all = ["stat", "text", "branch"])]
    patch: bool,
    #[command(flatten)]
    detail: Detail,
}

pub fn run(project: &Project, command: Command, out: &mut Out) -> Result<Exit> {
    match command {
        Command::List(args) => list::run(project, &args, out),
        Command::Diff(args) => diff(project, &args, out),
        Command::Land(args) => land::run(project, args, out),
        Command::Sync(Named { name }) => sync::run(project, &name, out),
        Command::Drop(Named { name }) => standing::drop(project, &name, out),
        Command::Restore(args) => standing::restore(project, &args, out),
    }
}

impl Which {
    fn branch(&self) -> Option<String> {
        self.branch.clone().map(|given| given.unwrap_or_else(|| self.name.clone()))
    }
}

/// What landing the draft would do now. An agent may be at work in it.
fn offer(project: &Project, draft: &Draft, branch: Option<String>) -> Result<Offer> {
    draft.check_kept()?;
    let contents: Contents = daemon::call(draft.project(), &Request::DraftContents)?;
    daemon::call(
        project,
        &Request::OfferDraft(Wish { name: draft.name().into(), contents, branch }),
    )
}

fn offer_with_progress(project: &Project, draft: &Draft, branch: Option<String>) -> Result<Offer> {
    progress::during("comparing the draft with your project", || offer(project, draft, branch))
}

/// For the full screen, where nothing else may write to the terminal.
pub fn describe(out: &mut Out, project: &Project, name: &str, detail: Detail) -> Result<()> {
    let draft = project.draft_named(name)?;
    let offer = offer(project, &draft, None)?;
    show::draft(out, &draft, &offer, detail)?;
    render::draft::next_step(out, name, &offer, None);
    Ok(())
}

fn diff(project: &Project, args: &DiffArgs, out: &mut Out) -> Result<Exit> {
    let DiffArgs { which, stat, patch, detail } = args;
    let draft = project.draft_named(&which.name)?;
    let offer = offer_with_progress(project, &draft, which.branch())?;
    if *stat || *patch {
        let form = if *stat { Form::Stat } else { Form::Patch };
        let files = offer.edits().filter(|edit| edit.commit.is_none());
        let whole = Change::of(Vec::from_iter(files.cloned()));
        let chosen = whole.map(|change| Chosen { change, by_id: true, paths: Vec::new() });
        let wish = work::Wish { form, detail: *detail, paths: &[], unsearched: false };
        return work::show_queue(out, &draft.against_real_tree(), chosen.as_slice(), &wish)
            .map(|()| Exit::Done);
    }
    show::draft(out, &draft, &offer, *detail)?;
    match draft.check_open() {
        Ok(()) => render::draft::next_step(out, &which.name, &offer, which.branch().as_deref()),
        Err(ended) => render::draft::obstacle(out, &ended),
    }
    Ok(Exit::Done)
}
