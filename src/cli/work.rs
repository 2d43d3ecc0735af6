//! Reads what a run changed, or what the queue would change, and shows it in the form asked for.

use std::collections::{HashMap, HashSet};

use super::output::{self, Out};
use super::patch;
use super::progress::{self, Bar};
use super::render::{self, Content, Detail};
use super::select::Chosen;
use crate::daemon::{Request, Status};
use crate::error::{Doing, Error, Result};
use crate::evidence::{Recount, Screen, Why};
use crate::holding::{self, Edit};
use crate::path::RelPath;
use crate::project::Project;
use crate::version::Hash;
use crate::work::{File, FileEdit, Standing, State, Step};

/// A full screen lays out all its lines at once, so it has those of only so many files.
const FILES_ON_SCREEN: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Lines,
    /// The same within `review`, where nothing else may write to the terminal.
    Screen,
    Stat,
    Patch,
}

pub struct Wish<'a> {
    pub form: Form,
    pub detail: Detail,
    /// Only the files at and beneath these, unless there are none.
    pub paths: &'a [RelPath],
    /// Show content even if nobody has searched it for passed values.
    pub unsearched: bool,
}

pub fn show_run(out: &mut Out, project: &Project, run: u64, wish: &Wish) -> Result<()> {
    if !project.is_known() {
        return Err(crate::journal::no_run(&project.journal_dir()));
    }
    let (status, bar) = match wish.form {
        Form::Screen => (crate::daemon::call::<Status>(project, &Request::Status)?, Bar::hidden()),
        _ => (progress::call::<Status>(project, &Request::Status)?, Bar::default()),
    };
    Recount::with(project, run, &status.queue.held, &bar, |mut recount| {
        if wish.unsearched {
            recount.take_unsearched();
        }
        show_recount(out, project, &recount, wish)
    })?
}

fn show_recount(out: &mut Out, project: &Project, recount: &Recount, wish: &Wish) -> Result<()> {
    let content = |hash: Hash, limit: u64| recount.read(hash, limit).map_err(explain);
    let is_wanted = |file: &&File| {
        let is_within = |top: &RelPath| {
            file.net.path.starts_with(top) || file.net.source_path().starts_with(top)
        };
        wish.paths.is_empty() || wish.paths.iter().any(is_within)
    };
    let work = recount.work();
    let files = Vec::from_iter(work.files.iter().filter(is_wanted));
    if files.is_empty() && !wish.paths.is_empty() {
        let run = work.number;
        return Err(Error::new(format_args!("run {run} changed nothing at {}", wish.paths[0]))
            .hint(format_args!("`holdfs diff --run {run} --stat` lists what it changed")));
    }
    if wish.form == Form::Patch {
        return patch::write(out, project, &files, &content);
    }
    render::run_title(out, recount);
    if files.len() < work.files.len() {
        out.hint(format_args!("showing {} of its {} files", files.len(), work.files.len()));
    }
    let with_lines = match wish.form {
        Form::Stat => 0,
        Form::Screen => files.len().min(FILES_ON_SCREEN),
        _ => files.len(),
    };
    let (whole, listed) = files.split_at(with_lines);
    render::files(out, whole, wish.detail, &content);
    if !listed.is_empty() {
        out.blank();
        render::stat(out, listed, wish.detail, &content);
    }
    // A file such as `.envrc` has a secret's name, and runs.
    let is_withheld = |step: &&Step| {
        let read = step.edit.new.hash().map(|hash| recount.read(hash, 0));
        step.standing == Standing::Held && matches!(read, Some(Err(Why::Secret)))
    };
    for step in whole.iter().flat_map(|file| &file.steps).filter(is_withheld) {
        let (id, path) = (step.change.as_deref().unwrap_or_default(), &step.edit.path);
        out.hint(format_args!("`holdfs diff {id}` shows what is held for {path}"));
    }
    if wish.form == Form::Screen && !listed.is_empty() {
        out.hint(format_args!("`holdfs diff --run {}` shows the lines of these too", work.number));
    }
    Ok(())
}

fn explain(why: Why) -> String {
    let remedy = if why.is_for_want_of_search() { " (--unsearched shows it)" } else { "" };
    format!("{}{remedy}", why.explain())
}

/// Held changes as `--stat` or `--patch` has them, against what the real tree has now.
pub fn show_queue(out: &mut Out, project: &Project, chosen: &[Chosen], wish: &Wish) -> Result<()> {
    let tree = project.tree()?;
    let (mut steps, mut holders) = (Vec::new(), HashMap::<Hash, Vec<&Edit>>::new());
    let (mut paths, mut only_committed) = (HashSet::new(), HashSet::new());
    for (id, edit) in
        chosen.iter().flat_map(|one| one.edits().into_iter().map(|edit| (&one.change.id, edit)))
    {
        if edit.commit.is_some() {
            only_committed.insert(&edit.path);
            continue;
        }
        if !paths.insert(&edit.path) && wish.form == Form::Patch {
            return Err(Error::new(format_args!("several versions of {} are held", edit.path))
                .hint("a patch has one of them: give the ids of the changes that you want"));
        }
        let mut queued = FileEdit::queued(edit);
        if edit.conflict {
            let now = tree.version(&edit.path).doing(format_args!("read {}", edit.path))?;
            (queued.old, queued.old_mode) = (State::of(now), now.map(|now| now.mode));
        }
        for hash in [queued.old, queued.new].into_iter().filter_map(State::hash) {
            holders.entry(hash).or_default().push(edit);
        }
        let standing = if edit.is_gated() { Standing::Held } else { Standing::Drafted };
        steps.push(Step { change: Some(id.clone()), ..Step::new(queued, standing) });
    }
    let content = |hash: Hash, limit: u64| read_held(project, holders[&hash][0], hash, limit);
    let files = File::list(&[], steps);
    let files = Vec::from_iter(&files);
    let content: &Content = &content;
    if let others @ 1.. = only_committed.difference(&paths).count() {
        let others = crate::text::count(others, "file");
        output::warning(
            &Error::new(format_args!("this leaves out {others} held only in commits"))
                .hint("plain `holdfs diff` shows those too"),
        );
    }
    if wish.form == Form::Patch {
        let screen = Screen::read(project, &tree)?;
        let screened = |hash: Hash, limit: u64| {
            let Some(bytes) = content(hash, limit)? else { return Ok(None) };
            let objection = holders[&hash]
                .iter()
                .filter_map(|edit| screen.objection(edit, hash, &bytes))
                .find(|why| !(wish.unsearched && why.is_for_want_of_search()));
            objection.map_or(Ok(Some(bytes)), |why| Err(explain(why)))
        };
        return patch::write(out, project, &files, &screened);
    }
    render::stat(out, &files, wish.detail, content);
    Ok(())
}

/// The side of `edit` that has this hash.
fn read_held(
    project: &Project,
    edit: &Edit,
    hash: Hash,
    limit: u64,
) -> Result<Option<Vec<u8>>, String> {
    let (old, new) = holding::read_edit(project, edit, limit).map_err(|error| error.message)?;
    match if edit.new.is_some_and(|new| new.blake3 == hash) { new } else { old } {
        Some(content) if crate::content::hash_bytes(&content) != hash => {
            Err("it changed while it was being read".into())
        }
        content => Ok(content),
    }
}
