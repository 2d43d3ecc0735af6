//! Serving the paths outside the project that a jail is granted, at its start or later.

use std::path::Path;
use std::sync::Arc;

use crate::bytes::show;
use crate::daemon::access::{Access, Jail};
use crate::daemon::recorder::Recorder;
use crate::daemon::run_state;
use crate::daemon::views::Mount;
use crate::error::{Error, Result};
use crate::fuse::{Export, Reading};
use crate::jail::{Bounds, Traced};
use crate::journal::{Event, Op};
use crate::policy::Verdict;
use crate::project::Project;

/// Mounts a jail's `index`th export. It serves nothing until the jail's grants are enforced.
pub fn export(
    project: &Project,
    view: &Mount,
    recorder: Recorder,
    index: usize,
    source: &Path,
) -> Result<Export> {
    let at = run_state::mountpoint(project, &format!("{}-{index}", recorder.id().number()))?;
    let hidden = Bounds::of(project)?.barred();
    let on_read = move |Reading { path, process, is_granted }: Reading| {
        let (detail, process) = (Some(show(&path).into()), Some(process));
        recorder.record_use(is_granted, |granted| {
            let verdict = (!granted).then_some(Verdict::Deny);
            Some(Event { op: Op::Read, verdict, detail, process, ..Event::default() })
        })
    };
    Export::mount(&project.root, source, &at, hidden, view.callers.clone(), on_read)
}

/// Puts a path that a running jail has been granted into that jail.
pub fn hand_over(
    project: &Project,
    access: &Access,
    view: &Mount,
    number: u64,
    place: &Traced,
) -> Result<()> {
    let parts = |jail: &Jail| {
        Some((
            jail.entrance()?,
            jail.recorder(),
            jail.exports_around(&place.path),
            jail.export_count(),
        ))
    };
    let Some((entrance, recorder, around, index)) = access.with_jail(number, parts).flatten()
    else {
        return Err(Error::new(format_args!("run {number} is still starting")).hint("try again"));
    };
    if !around.is_empty() {
        around.iter().try_for_each(|export| export.reopen())?;
        return entrance.place(None, place);
    }
    let export = Arc::new(export(project, view, recorder, index, &place.path)?);
    access.change_jail(number, |jail| jail.add_export(export.clone()));
    let placed = entrance.place(Some(export.path()), place);
    if placed.is_err() {
        access.change_jail(number, |jail| jail.remove_export(&export));
    }
    placed
}
