//! Reads what a change edits and names, and shows it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::output::Out;
use super::render::{self, Detail, Shown};
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::draft::Offer;
use crate::holding::{self, Change, Edit, Named};
use crate::journal::{Reader, Record};
use crate::origins::{self, Trail};
use crate::policy::Verdict;
use crate::project::Draft;
use crate::project::Project;

/// How many of a change's commands and URLs are looked for.
const MOST_QUOTES: usize = 200;

/// By the project's state directory, so that each change does not read everything again.
static TRAIL: Mutex<Option<(PathBuf, Trail)>> = Mutex::new(None);

/// Shows `edits`, which are all or some of the change's, where their words were read, and then
/// what the change names.
pub fn change(
    out: &mut Out,
    project: &Project,
    change: &Change,
    edits: &[&Edit],
    detail: Detail,
) -> Result<()> {
    change_written_in(out, (project, project), change, edits, detail)
}

/// Shows what landing a draft would do.
pub fn draft(out: &mut Out, draft: &Draft, offer: &Offer, detail: Detail) -> Result<()> {
    let (project, content) = (&draft.project().without_draft(), &draft.against_real_tree());
    render::draft::heading(out, draft.name(), offer);
    if !offer.gated.is_empty() {
        render::draft::section(out, "what your machine could run or obey");
    }
    for change in &offer.gated {
        out.blank();
        let edits = Vec::from_iter(&change.edits);
        change_written_in(out, (project, content), change, &edits, detail)?;
    }
    if !offer.ordinary.is_empty() {
        render::draft::section(out, "ordinary files");
    }
    let read = |edit: &Edit, limit| holding::read_edit(content, edit, limit);
    render::edits(out, &Vec::from_iter(&offer.ordinary), detail, &read)
}

/// `writer` has the state of the project, or of a draft: the new content, and the record of what was read.
fn change_written_in(
    out: &mut Out,
    (project, writer): (&Project, &Project),
    change: &Change,
    edits: &[&Edit],
    detail: Detail,
) -> Result<()> {
    // Only what is shown is quoted, and nothing of the files that it is found in.
    let quotes = RefCell::new(Vec::new());
    let read_edit = |edit: &Edit, limit: u64| {
        holding::read_edit(writer, edit, limit).inspect(|(old, new)| {
            let [old, new] = [old, new].map(|it| it.as_deref().unwrap_or_default());
            let room = MOST_QUOTES - quotes.borrow().len();
            quotes.borrow_mut().extend(origins::quotes(old, new, room));
        })
    };
    render::change(out, change, edits, detail, &read_edit)?;
    show_origins(out, writer, change, &quotes.take())?;
    render::named(out, change, read(project, change, detail.limit())?, detail);
    Ok(())
}

fn show_origins(
    out: &mut Out,
    project: &Project,
    change: &Change,
    quotes: &[String],
) -> Result<()> {
    if quotes.is_empty() {
        return Ok(());
    }
    let mut kept = TRAIL.lock();
    kept.take_if(|it| it.0 != project.state);
    let (_, trail) = kept.get_or_insert_with(|| (project.state.clone(), Trail::new(project)));
    let (found, unsearched) = trail.find(change, quotes)?;
    render::origins(out, &found, unsearched);
    Ok(())
}

fn read<'a>(project: &Project, change: &'a Change, limit: u64) -> Result<Vec<Shown<'a>>> {
    if change.named.is_empty() {
        return Ok(Vec::new());
    }
    let mut writes: HashMap<_, Option<Record>> =
        change.named.iter().map(|it| (&it.path, None)).collect();
    let mut journal = Reader::new(&project.journal_dir());
    while let Some(record) = journal.next_record(drop)? {
        let event = &record.event;
        let is_write = event.verdict == Some(Verdict::Pass)
            && (event.blake3.is_some() || event.from.is_some());
        if let Some(last) =
            event.path.as_ref().filter(|_| is_write).and_then(|it| writes.get_mut(it))
        {
            *last = Some(record);
        }
    }
    let tree = project.tree()?;
    let one = |named: &'a Named| {
        let Named { path, version, is_secret, .. } = named;
        let written = writes.remove(path).flatten();
        let content = tree.read(path, limit).doing(format_args!("read {path}"))?;
        if content
            .as_ref()
            .is_some_and(|it| Some(crate::content::hash_bytes(it)) != version.map(|it| it.blake3))
        {
            return Err(Error::new(format_args!("{path} changed while it was being read"))
                .hint("run the command again"));
        }
        Ok(Shown { named, content: content.filter(|_| !is_secret || written.is_some()), written })
    };
    change.named.iter().map(one).collect()
}
