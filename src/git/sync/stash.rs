//! The stash. Each entry is added and dropped by itself, so both sides keep what the other made.

use gix_hash::ObjectId;

use super::outgoing::Verdict;
use super::{Reason, Sync};
use crate::git::examine::Offer;
use crate::git::fault::{Result, refuse};
use crate::git::files::{Files, at};
use crate::git::refs::{STASH, Stash, Value, read_stashes, swap_stashes};
use crate::path::RelPath;

fn has(list: &[Stash], id: ObjectId) -> bool {
    list.iter().any(|it| it.id == id)
}

impl Sync<'_, '_> {
    pub(super) fn stash(&mut self) -> Result<()> {
        let (dir, name) = (&self.repository.dir, at(&RelPath::root(), STASH));
        let (host, view) =
            (read_stashes(self.sides.tree, dir)?, read_stashes(self.sides.view, dir)?);
        let base: Vec<_> = self.fork.stashes.iter().filter_map(Value::id).collect();
        let stays = |other: &[Stash], it: &Stash| has(other, it.id) || !base.contains(&it.id);
        let is_new = |other: &[Stash], it: &Stash| !has(other, it.id) && !base.contains(&it.id);

        let kept = view.iter().filter(|it| stays(&host, it));
        let for_view: Vec<_> =
            kept.chain(host.iter().filter(|it| is_new(&view, it))).cloned().collect();
        // The log may be the host's own, seen through the view.
        if for_view != view || !view.is_empty() && !self.sides.view.has(&dir.append(&name)) {
            swap_stashes(self.sides.view, dir, &view, &for_view)?;
        }
        self.fork.stashes = host.iter().map(|it| Value::Id(it.id)).collect();

        let (mut for_host, mut dropped): (Vec<_>, Vec<_>) =
            host.iter().cloned().partition(|it| stays(&view, it));
        if dropped.is_empty() {
            self.fork.locked.remove(&name);
        } else if !self.fork.locked.contains(&name) {
            self.stays(Reason::RemovedWithoutGit, &name);
            (for_host, dropped) = (host.clone(), Vec::new());
        }
        for entry in view.iter().filter(|it| is_new(&host, it)) {
            let offered = self.offer_stash(&name, entry.id, &host);
            for_host.extend(self.settle("the stash", offered).filter(|it| !has(&for_host, it.id)));
        }
        if for_host == host {
            return Ok(());
        }
        dropped.iter().try_for_each(|it| self.keep(it.id, &name))?;
        let Some(writer) = &self.writer else { return Ok(()) };
        let ids =
            |list: &[Stash]| list.iter().map(|it| it.id.to_string()).collect::<Vec<_>>().join(" ");
        self.sides
            .real
            .record(&dir.append(&name), format!("[{}] -> [{}]", ids(&host), ids(&for_host)))?;
        swap_stashes(writer, dir, &host, &for_host)?;
        self.fork.stashes = for_host.iter().map(|it| Value::Id(it.id)).collect();
        Ok(())
    }

    /// The entry as the host gets it: its line is made from the commit, which has been checked.
    fn offer_stash(
        &mut self,
        name: &RelPath,
        id: ObjectId,
        host: &[Stash],
    ) -> Result<Option<Stash>> {
        self.objects.restart_count();
        let commit = self.objects.commit(&id)?;
        let untracked = commit.parents.get(2).map(|it| self.objects.commit(it)).transpose()?;
        let index = commit.parents.get(1).map(|it| self.objects.commit(it)).transpose()?;
        if commit.parents.len() > 3
            || index.is_none_or(|it| it.parents != commit.parents[..1])
            || untracked.is_some_and(|it| !it.parents.is_empty())
        {
            return Err(refuse(format_args!("{id} is not shaped like a stash")));
        }
        let also = host.iter().map(|entry| entry.id).collect();
        let offer = Offer { is_stash: true, ..self.offer_of(also) };
        let mut examined = self.examiner.examine(id, offer, self.fork)?;
        let Verdict::Lands = self.decide(name, &mut examined, None, None)? else { return Ok(None) };
        Ok(Some(Stash { id, about: [&commit.committer[..], b"\t", &commit.subject].concat() }))
    }
}
