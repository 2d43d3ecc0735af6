//! Serving the paths outside the project that a jail is granted, at its start or later.

use std::path::Path;
use std::sync::Arc;

use super::grants::Recorder;
use super::mounts::Mount;
use super::server::Daemon;
use super::{Grant, Target, run_state};
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::fuse::{Export, Reading};
use crate::jail::{Bounds, Traced};
use crate::journal::{Event, Op, Process};
use crate::policy::Verdict;
use crate::user_environment::UserEnvironment;

impl Daemon {
    /// Mounts a jail's `index`th export. It serves nothing until the jail's grants are enforced.
    pub(super) fn export(
        &self,
        view: &Mount,
        recorder: Recorder,
        index: usize,
        source: &Path,
    ) -> Result<Export> {
        let at = run_state::mountpoint(&self.project, &format!("{}-{index}", recorder.number()))?;
        let hidden = Bounds::of(&self.project)?.barred();
        let on_read = move |Reading { path, process, is_granted }: Reading| {
            let (detail, process) = (Some(show(&path).into()), Some(process));
            recorder.record_use(is_granted, |granted| {
                let verdict = (!granted).then_some(Verdict::Deny);
                Some(Event { op: Op::Read, verdict, detail, process, ..Event::default() })
            })
        };
        Export::mount(&self.project.root, source, &at, hidden, view.callers.clone(), on_read)
    }

    /// As [`Self::record_grants`], and gives the jails the outside paths among the grants. Those
    /// may have symlinks in them.
    pub(super) fn grant(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        user: &UserEnvironment,
        by: &Arc<Process>,
    ) -> Result<Vec<(u64, Grant)>> {
        let (mut grants, mut places) = (grants.to_vec(), Vec::new());
        for grant in &mut grants {
            if let Target::Read(path) = &mut grant.target {
                let place = Bounds::of(&self.project)?.readable(path)?;
                path.clone_from(&place.path);
                places.push(place);
            }
        }
        // No run begins or ends meanwhile.
        let view = self.run_view.lock();
        let made = self.record_grants(run, &grants, user, by)?;
        let Some(view) = &*view else { return Ok(made) };
        let mut failure = None;
        for place in &places {
            let target = Target::Read(place.path.clone());
            for (number, _) in made.iter().filter(|(_, grant)| grant.target == target) {
                if let Err(error) = self.hand_over(view, *number, place) {
                    self.revoke(Some(*number), std::slice::from_ref(&target), (**by).clone())?;
                    failure.get_or_insert(error);
                }
            }
        }
        failure.map_or(Ok(made), Err)
    }

    /// Puts a path that a running jail has been granted into that jail.
    fn hand_over(&self, view: &Mount, number: u64, place: &Traced) -> Result<()> {
        let parts = self.access.lock().jails.get(&number).and_then(|jail| {
            let exports = (jail.exports_around(&place.path), jail.export_count());
            Some((jail.entrance.clone()?, jail.grants.recorder.clone(), exports))
        });
        let Some((entrance, recorder, (around, index))) = parts else {
            return Err(
                Error::new(format_args!("run {number} is still starting")).hint("try again")
            );
        };
        if !around.is_empty() {
            around.iter().try_for_each(|export| export.reopen())?;
            return entrance.place(None, place);
        }
        let export = Arc::new(self.export(view, recorder, index, &place.path)?);
        self.change_jail(number, |jail| jail.add_export(export.clone()));
        let placed = entrance.place(Some(export.path()), place);
        if placed.is_err() {
            self.change_jail(number, |jail| jail.remove_export(&export));
        }
        placed
    }
}
