//! The parts of changes that `--only` names.

use super::job::Job;
use super::named::NewlyNamed;
use crate::error::{Error, Result};
use crate::fs::steps::fork;
use crate::holding::{Commits, Outcome, Pending, Ties};
use crate::path::RelPath;

/// For each change, its part at or beneath `only`. With no paths, that is all of it. One refusal
/// refuses them all.
pub fn parts_of(
    job: &Job,
    (changes, newly): (&[Pending], &NewlyNamed),
    only: &[RelPath],
    outcome: Outcome,
) -> Result<Vec<Pending>> {
    let is_held = |top: &RelPath| {
        changes.iter().flat_map(|one| one.change.paths()).any(|path| path.starts_with(top))
    };
    if let Some(top) = only.iter().find(|top| !is_held(top)) {
        let ids = Vec::from_iter(changes.iter().map(|one| one.change.id.as_str())).join(" ");
        return Err(Error::new(format_args!("{top} is no part of {ids}"))
            .hint(format_args!("`holdfs diff {ids}` shows the paths")));
    }
    changes.iter().map(|whole| part_of(job, whole, newly, only, outcome)).collect()
}

fn part_of(
    job: &Job,
    whole: &Pending,
    newly: &NewlyNamed,
    only: &[RelPath],
    outcome: Outcome,
) -> Result<Pending> {
    let is_named = |path: &RelPath| only.iter().any(|top| path.starts_with(top));
    if only.is_empty() || whole.change.paths().all(is_named) {
        return Ok(whole.clone());
    }
    let tree = &job.shared().tree;
    let mut ties = Ties::of(whole, outcome, job.lock().holding.layer(whole.side), tree);
    for edit in whole.change.edits.iter().filter(|edit| edit.commit.is_none()) {
        ties.add_naming(&edit.path, newly.held_files_of(edit));
    }
    let mut part = ties.cut(whole, only)?;

    // The id covers the named files of the whole, so the part must not bring in any others.
    newly.show_in(tree, &mut part.change);
    let named = std::mem::take(&mut part.change.named);
    part.change.named.clone_from(&whole.change.named);
    part.change.named.retain(|file| named.iter().any(|own| own.path == file.path));
    part.change.unfollowed.clone_from(&whole.change.unfollowed);

    let commits = whole.change.commits.iter().filter(|one| settles(job, &part, one, outcome));
    part.change.commits = commits.cloned().collect();
    Ok(part)
}

/// Whether deciding the part ends the commits' wait. They land once all that they carry is approved,
/// and cannot land once any of it is rejected.
fn settles(job: &Job, part: &Pending, commits: &Commits, outcome: Outcome) -> bool {
    let repository = fork::repository(&job.lock(), &commits.repository);
    let is_decided = |carried: &RelPath| {
        let inner = carried.strip_prefix(&repository.root());
        let mut places = vec![carried.clone()];
        places.extend(inner.iter().flat_map(|inner| repository.places(inner)));
        let edits = &part.change.edits;
        places.iter().any(|place| edits.binary_search_by(|edit| edit.path.cmp(place)).is_ok())
    };
    let is_shown = |path: &RelPath| part.change.named.iter().any(|file| file.path == *path);
    match outcome {
        Outcome::Approved => commits.carries.iter().all(|path| is_decided(path) || is_shown(path)),
        Outcome::Rejected => {
            commits.carries.iter().any(is_decided)
                || part.roots.iter().any(|root| commits.repository.starts_with(root))
        }
    }
}
