//! `holdfs mount`

use std::path::PathBuf;

use crate::bytes::show;
use crate::cli::output::{self, Line, Out};
use crate::cli::policy_args::PolicyArgs;
use crate::cli::{Exit, progress};
use crate::daemon::{self, Desktop, MountRequest, Mounted, Request};
use crate::error::{Error, Result};
use crate::project::Project;
use crate::references::Outside;
use crate::version::Side;

#[derive(clap::Args)]
pub struct Args {
    /// An empty directory outside the project [default: one that holdfs makes]
    mountpoint: Option<PathBuf>,
    /// Who the view is for
    #[arg(long, value_enum, default_value_t = View::Ide)]
    view: View,
    /// Serve the view from this process, until it is unmounted or interrupted
    #[arg(long)]
    foreground: bool,
    /// Let other users, such as a container's, into the view; unless you are root, /etc/fuse.conf
    /// needs user_allow_other
    #[arg(long)]
    allow_other: bool,
    /// Say on the desktop when something is held, with notify-send
    #[arg(long)]
    notify: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum View {
    /// An editor: held files read as they were approved
    Ide,
    /// A sandboxed agent: held files read as they were written, so never open it in an editor
    Agent,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    let view = match args.view {
        View::Ide => Side::Ide,
        View::Agent => Side::Agent,
    };
    if !view.is_confined() && args.policy.hides_any() {
        return Err(Error::new("the IDE view hides nothing, so it takes no --hide")
            .hint("give --hide to `holdfs run`, or to `holdfs mount --view agent`"));
    }
    let options = args.policy.options(project)?;
    if view.is_confined() {
        let policy = crate::daemon::load_policy(project, &options)?;
        crate::cli::hidden::announce_mount(project, &policy)?;
    }
    let notify = args.notify.then(|| desktop(project)).flatten();
    let mountpoint = daemon::mountpoint(project, args.mountpoint.as_deref(), view)?;
    let at = Mounted { mountpoint, view };
    let request = MountRequest {
        at,
        options,
        outside: Outside::of_this_process(),
        allow_other: args.allow_other,
        notify,
    };
    super::warn_if_unsigned();
    let mut ready = |mounted: &Mounted| announce(project, mounted, out);
    match args.foreground {
        true => daemon::serve(project, Some(request), ready)?,
        false => ready(&progress::call(project, &Request::Mount(request))?),
    }
    Ok(Exit::Done)
}

/// A failure is only a warning: with no mount point, `code "$(holdfs mount --notify)"` would open
/// something else.
fn desktop(project: &Project) -> Option<Desktop> {
    let warn = |Error { message, hint }: Error| {
        let message = format!("there will be no notifications: {message}");
        output::warning(&Error { message, hint });
    };
    Desktop::of_this_process(&project.root).map_err(warn).ok()
}

/// Standard output gets only the mount point, for `cd "$(holdfs mount)"`.
fn announce(project: &Project, mounted: &Mounted, out: &mut Out) {
    output::note(format_args!(
        "mounted the {} view of {}",
        mounted.view.name(),
        show(&project.root)
    ));
    if mounted.view.is_confined() {
        output::warning(&Error::new(
            "do not open the agent view in an editor: it shows held files, which the editor would run",
        ));
    }
    Out::stderr().hint("`holdfs status` lists what is held, and `holdfs unmount` ends the view");
    out.line(Line::from(show(&mounted.mountpoint)));
    out.flush();
}
