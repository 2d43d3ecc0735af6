//! Changing the policy under mounted views.

use std::sync::Arc;

use super::Core;
use crate::error::{Doing, Result};
use crate::journal::{Event, Op};
use crate::policy::{Context, Options, Policy};

impl Core {
    /// The options of each mounted view.
    pub fn mounted_options(&self) -> Vec<Options> {
        self.views.ids().into_iter().map(|id| self.views[id].policy.options().clone()).collect()
    }

    /// What exists, for a policy. Where git's index cannot be read, it tracks nothing.
    pub fn context(&self) -> impl Context {
        self.surroundings(None).doubting_the_index()
    }

    /// Gives every view, and the check on commits, the policy that `load` makes of its options.
    /// `events` and the rules go on the record first, and then `save` runs. On any error no policy changes.
    pub fn replace_policy(
        &mut self,
        load: impl Fn(&Options) -> Result<Arc<Policy>>,
        events: &[Event],
        save: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // What was written so far is judged by the rules that it was written under.
        self.settle()?;
        let new: Vec<_> = self.policies().map(|old| load(old.options())).collect::<Result<_>>()?;
        let mut views = self.views.ids().into_iter().zip(&new);
        (events.iter().try_for_each(|event| self.journal.append(event).map(drop)))
            .and_then(|()| views.try_for_each(|(view, policy)| self.record_rules(view, policy)))
            .and_then(|()| self.journal.seal())
            .doing("write the journal")?;
        if let Err(error) = save() {
            let detail = Some(error.to_string());
            // The person gets the first error, which matters more than the loss of this record.
            let _ = self.journal.append(&Event { op: Op::Failed, detail, ..Event::default() });
            return Err(error);
        }
        self.policies().zip(new).for_each(|(old, new)| *old = new);
        self.withhold_open_secrets();
        // Open files are judged again at their next write.
        self.epoch += 1;
        self.sync_git();
        Ok(())
    }

    fn policies(&mut self) -> impl Iterator<Item = &mut Arc<Policy>> {
        self.views.iter_mut().map(|view| &mut view.policy).chain(self.git.policies())
    }
}
