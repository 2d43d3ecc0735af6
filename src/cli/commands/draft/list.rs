//! `holdfs draft list`

use std::collections::BTreeSet;

use serde_json::json;

use super::offer_with_progress;
use crate::cli::output::{self, Out};
use crate::cli::render::draft::Listed;
use crate::cli::{Exit, render};
use crate::error::Result;
use crate::holding::Edit;
use crate::project::{Project, Standing};

#[derive(clap::Args)]
pub struct Args {
    /// Also those that have been landed or dropped
    #[arg(long)]
    all: bool,
    /// Print one JSON object per draft
    #[arg(long)]
    json: bool,
}

pub fn open_drafts(project: &Project) -> Result<Vec<Listed>> {
    let drafts = project.drafts()?;
    Ok(drafts.iter().filter(|draft| draft.standing() == Standing::Open).map(Listed::of).collect())
}

pub fn run(project: &Project, args: &Args, out: &mut Out) -> Result<Exit> {
    let mut drafts = project.drafts()?;
    let hint = if drafts.is_empty() {
        "there is no draft; `holdfs run --draft NAME -- CMD` makes one"
    } else {
        "no draft is open; `--all` lists those that have ended"
    };
    drafts.retain(|draft| args.all || draft.standing() == Standing::Open);
    if drafts.is_empty() && !args.json {
        output::note(hint);
    }
    let column = drafts.iter().map(|draft| output::width(draft.name())).max().unwrap_or_default();
    let mut failed = false;
    for draft in &drafts {
        let listed = Listed::of(draft);
        // One draft that cannot be read must not hide the others.
        let offer =
            (listed.state == Standing::Open).then(|| offer_with_progress(project, draft, None));
        failed |= offer.iter().any(Result::is_err);
        let offer = offer.and_then(|offer| offer.inspect_err(output::error).ok());
        if !args.json {
            out.line(render::draft::row(&listed, column, offer.as_ref()));
            out.flush();
            continue;
        }
        let mut fields = json!(listed);
        fields["landing"] = json!(offer.map(|offer| {
            let paths = |edits: &mut dyn Iterator<Item = &Edit>| {
                BTreeSet::from_iter(edits.map(|edit| edit.path.clone()))
            };
            json!({
                "id": offer.id,
                "paths": paths(&mut offer.edits()),
                "gated": paths(&mut offer.gated.iter().flat_map(|change| &change.edits)),
                "conflicts": paths(&mut offer.edits().filter(|edit| edit.conflict)),
                "commits": offer.commits.as_ref().map_or(0, |commits| commits.count),
                "obstacle": offer.obstacle,
            })
        }));
        out.json(&fields);
    }
    Ok(Exit::refused_if(failed))
}
