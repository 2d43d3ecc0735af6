//! `holdfs draft land`

use super::{Which, offer_with_progress};
use crate::cli::output::{self, Line, Out};
use crate::cli::render::{self, Detail};
use crate::cli::{Exit, decide, progress, show};
use crate::daemon::{self, Idle, Request};
use crate::error::{Error, Result};
use crate::fs::jobs::draft::{Offer, Wish};
use crate::path::RelPath;
use crate::project::{Draft, Project, Standing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// The whole id from `draft diff`; it lands exactly that, and does not ask
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Do not show or ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    detail: Detail,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let (name, branch) = (&args.which.name, args.which.branch());
    if let Some(word) = args.id.iter().find(|id| !id.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        return Err(Error::new(format_args!("{word} is not an id")).hint(format_args!(
            "`holdfs draft diff {name}` shows the id; a branch is named as in `--branch={word}`"
        )));
    }
    let draft = project.draft_named(name)?;
    draft.check_open()?;
    // Nobody should read a draft only to hear that an agent is still at work in it.
    drop(Idle::take(draft.project())?);
    let offer = offer_with_progress(project, &draft, branch.clone())?;
    if let Some(obstacle) = offer.obstacle {
        return Err(obstacle);
    }
    if offer.is_empty() {
        out.line(Line::from(format_args!("the draft {name} has nothing to land")));
        render::draft::staying(out, &offer);
        return Ok(Exit::Done);
    }
    if args.id.is_none() && !args.yes {
        show::draft(out, &draft, &offer, args.detail)?;
        out.blank();
        out.flush();
        let action = format!("land {}", render::draft::amount(&offer));
        let by_id = render::draft::command(name, &offer, branch.as_deref());
        decide::agree(&action, &format!("`{by_id}` lands what was shown"), out)?;
    }

    let idle = Idle::take(draft.project())?;
    let mut draft = Draft::of(draft.project())?;
    draft.check_open()?;
    let run: u64 = progress::during("landing", || {
        let contents = idle.call(&Request::DraftContents)?;
        let wish = Wish { name: name.clone(), contents, branch: branch.clone() };
        daemon::call(project, &Request::LandDraft(wish, args.id.unwrap_or(offer.id.clone())))
    })?;
    // A draft whose commits have become a branch may have more to give.
    if branch.is_none() {
        draft.set_standing(Standing::Landed).unwrap_or_else(|error| output::warning(&error));
    }
    report(out, project, (name, branch), &offer, run);
    Ok(Exit::Done)
}

fn report(
    out: &mut Out,
    project: &Project,
    (name, branch): (&str, Option<String>),
    offer: &Offer,
    run: u64,
) {
    let place =
        branch.as_ref().map(|branch| format!(", as the branch {branch}")).unwrap_or_default();
    out.line(Line::from(format_args!(
        "landed {} of the draft {name}{place}",
        render::draft::amount(offer)
    )));
    render::draft::staying(out, offer);
    out.hint(format_args!("`holdfs undo --run {run}` takes that back"));
    if branch.is_some() {
        return out.hint(format_args!("the draft stays open until `holdfs draft drop {name}`"));
    }
    let exists = |path: &RelPath| project.root.join(path.as_os_str()).exists();
    render::installs(&Vec::from_iter(&offer.gated), "for the new", &exists)
        .iter()
        .for_each(|step| out.hint(step));
}
