//! History that a view has fetched from below the cuts of a shallow repository. The host needs it
//! before a person approves the file `shallow`. Its own commits name it by hash, so it is not gated.

use std::collections::HashSet;

use gix_hash::ObjectId;
use gix_object::Kind;

use super::Sync;
use crate::git::COMMIT_LIMIT;
use crate::git::diff::Differ;
use crate::git::fault::{Fault, Result, refuse};
use crate::git::files::at;
use crate::git::judge::{Needed, needed_blob};
use crate::git::objects::Objects;

/// What the host lacks of the commits below `cuts`, as far as they have been fetched.
fn missing_below(objects: &Objects, cuts: &[ObjectId]) -> Result<Vec<Needed>> {
    let mut todo: Vec<_> = cuts.iter().copied().filter(|id| objects.host_has(id)).collect();
    let mut commits: HashSet<_> = todo.iter().copied().collect();
    let (mut differ, mut missing, mut seen) = (Differ::new(objects), Vec::new(), HashSet::new());
    while let Some(id) = todo.pop() {
        if commits.len() > COMMIT_LIMIT {
            return Err(refuse(format_args!("it has more than {COMMIT_LIMIT} commits")));
        }
        let child = objects.commit(&id)?;
        let parents = child.parents.iter().filter(|it| objects.has(it) && commits.insert(**it));
        for parent in parents {
            todo.push(*parent);
            let files = differ.compare(Some(child.tree), Some(objects.commit(parent)?.tree))?;
            missing.extend(files.iter().filter_map(needed_blob));
            let trees = differ.trees.drain(..).rev();
            missing.extend(trees.map(|(path, tree)| Needed::new(tree, Kind::Tree, Some(path))));
            missing.push(Needed::new(*parent, Kind::Commit, None));
        }
    }
    missing.retain(|object| seen.insert((object.kind, object.id)) && !objects.host_has(&object.id));
    Ok(missing)
}

impl Sync<'_, '_> {
    pub(super) fn deepen(&mut self) -> Result<()> {
        if self.writer.is_none() || self.objects.cuts().is_empty() {
            return Ok(());
        }
        if self.memo.deepened.is_none() {
            self.memo.deepened = Some(match self.import_below() {
                Err(Fault::Refused(why)) => Err(why),
                imported => Ok(imported?),
            });
        }
        let shallow = at(&self.repository.dir, "shallow");
        let refusal = self.memo.deepened.clone().and_then(|it| it.err());
        refusal.map_or(Ok(()), |why| Err(refuse(format_args!("{why}; do not approve {shallow}"))))
    }

    fn import_below(&mut self) -> Result<()> {
        let (dir, hash) = (&self.repository.dir, self.objects.hash);
        let whole = Objects::open(self.sides.tree, self.sides.view, dir, hash)?.uncut();
        let missing = missing_below(&whole, self.objects.cuts())?;
        self.import(&missing, "the deeper history")
    }
}
