//! `holdfs unmount`

use std::path::{Path, PathBuf};

use crate::bytes::show;
use crate::cli::{Exit, output, progress};
use crate::daemon::{Mounted, Request};
use crate::error::{Error, Result};
use crate::mounts;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// A view of any project [default: every view of this project]
    mountpoint: Option<PathBuf>,
}

pub fn run(dash_c: Option<&Path>, args: Args) -> Result<Exit> {
    let only = args.mountpoint.as_deref().map(find).transpose()?;
    let project = Project::locate(only.as_ref().map(|only| &*only.mountpoint).or(dash_c))?;
    unmount(&project, only)
}

pub fn all(project: &Project) -> Result<Exit> {
    unmount(project, None)
}

fn unmount(project: &Project, only: Option<Mounted>) -> Result<Exit> {
    let unmounted: Vec<Mounted> = progress::call(project, &Request::Unmount(only))?;
    if unmounted.is_empty() {
        output::note(format_args!("no view of {} is mounted", show(&project.root)));
    }
    for Mounted { mountpoint, view } in &unmounted {
        output::note(format_args!("unmounted the {} view at {}", view.name(), show(mountpoint)));
    }
    Ok(Exit::Done)
}

/// Goes by the mount table alone, since the view may be dead.
fn find(typed: &Path) -> Result<Mounted> {
    let views = mounts::views()?;
    let mountpoint = mounts::resolve(&views, typed)?;
    let hint = match mounts::view_around(&views, &mountpoint) {
        Some(view) if view.mountpoint == mountpoint => {
            return Ok(Mounted { mountpoint, view: view.side });
        }
        Some(view) => format!("it is inside the view at {}", show(&view.mountpoint)),
        None => "`holdfs status` lists a project's views".into(),
    };
    Err(Error::new(format_args!("no view is mounted at {}", show(&mountpoint))).hint(hint))
}
