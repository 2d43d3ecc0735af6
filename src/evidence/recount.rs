//! A run's work with its content, for showing it on this machine. It leaves out what a bundle does.

use std::collections::HashSet;

use super::Progress;
use super::content::{Sources, Wanted, Why};
use super::secrets::Secrets;
use super::story::Story;
use crate::error::Result;
use crate::holding::Change;
use crate::journal::{Op, Reader, Record};
use crate::policy::Verdict;
use crate::project::Project;
use crate::store::Store;
use crate::version::Hash;
use crate::work::Work;

pub struct Recount<'a> {
    story: &'a Story,
    sources: Sources<'a>,
    wanted: Wanted<'a>,
}

impl Recount<'_> {
    /// Reads the run with this number, and gives it to `show`.
    pub fn with<T>(
        project: &Project,
        run: u64,
        queue: &[Change],
        progress: &dyn Progress,
        show: impl FnOnce(Recount) -> T,
    ) -> Result<T> {
        let (journal, tree) = (project.journal_dir(), project.tree().ok());
        let story = Story::read(&journal, Some(run), (tree.as_ref(), queue), None, progress)?;
        let secrets = Secrets::new(tree.as_ref(), story.secrets(Verdict::Pass))?;
        let mut wanted = Wanted::new(&secrets, story.had_values.clone());
        let mut reader = Reader::at(&journal, story.mount.seq)?;
        while let Some(record) = reader.next_record(drop)?.filter(|record| record.seq <= story.last)
        {
            progress.advance(1);
            if story.owns(&record) {
                wanted.add_record(&record.event);
            }
        }
        let work = story.own_work();
        let held: HashSet<_> = work.held_ids().collect();
        wanted.add_work(project, work, queue.iter().filter(|change| held.contains(&*change.id)));
        // What an earlier run left held is in no record of this one.
        for edit in work.files.iter().flat_map(|file| &file.steps).map(|step| &step.edit) {
            edit.old
                .hash()
                .into_iter()
                .for_each(|old| wanted.add(old, edit.source_path(), 0, None));
        }
        let sources = Sources {
            store: &Store::open(&project.store_dir())?,
            tree: tree.as_ref(),
            sensitive: &story.sensitive,
            unsearched: story.is_unsearched,
            secrets: &secrets,
            progress,
        };
        progress.end();
        Ok(show(Recount { story: &story, sources, wanted }))
    }

    /// From now on it also gives content that nobody has searched for passed values.
    pub fn take_unsearched(&mut self) {
        self.sources.unsearched = false;
        self.wanted.forget_earlier_values();
    }

    pub fn work(&self) -> &Work {
        self.story.own_work()
    }

    /// The jail's `start` record, or the view's `mount` record.
    pub fn first_record(&self) -> &Record {
        let mut starts = self.story.all(Op::Start);
        starts.find(|start| start.seq == self.story.number).unwrap_or(&self.story.mount)
    }

    pub fn has_ended(&self) -> bool {
        self.story.unmount.is_some() || self.story.of_jail(self.first_record(), Op::End).is_some()
    }

    /// `None` if it is larger than `limit`.
    pub fn read(&self, hash: Hash, limit: u64) -> Result<Option<Vec<u8>>, Why> {
        self.sources.read(&self.wanted, hash, limit)
    }
}
