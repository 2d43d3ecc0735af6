//! `holdfs trust`

use std::ffi::OsStr;

use crate::bytes::show;
use crate::cli::output::{self, Line, Out, Style};
use crate::cli::paths::Paths;
use crate::cli::services::Lookup;
use crate::cli::{Exit, decide, progress, render};
use crate::daemon::Request;
use crate::error::{Error, Result};
use crate::jail::{Bounds, Extent, Preset, Presets, UserVariables};
use crate::profile::{Edit, IN_PROJECT, Item, Kept, ProjectProfile, UserSetup};
use crate::project::{self, Project};

#[derive(clap::Args)]
pub struct Args {
    /// Show the profile, and accept it without asking
    #[arg(short, long)]
    yes: bool,
    /// Stop trusting the project's profile
    #[arg(long, conflicts_with = "yes")]
    forget: bool,
}

pub fn run(project: &Project, args: Args, out: &mut Out) -> Result<Exit> {
    if args.forget {
        return forget(project, out);
    }
    let offered = ProjectProfile::read(project)?;
    let Some(bytes) = offered.bytes() else {
        let file = &offered.asked().file;
        return Err(Error::new(format_args!("there is no {}", show(file))).hint(
            "approve it first if it is held; `holdfs grant --save` keeps a grant for you alone",
        ));
    };
    let own_presets = UserSetup::read()?.presets;
    render::offered_profile(out, &offered, |item| meaning(project, item, &own_presets))?;
    if offered.is_trusted() {
        out.line(Line::from("You trust this profile already."));
        return Ok(Exit::Done);
    }
    out.flush();
    if !args.yes {
        decide::agree("trust this profile", "read it, and add --yes", out)?;
    }
    // These are the bytes that were shown, whatever the file has by now.
    progress::call::<()>(project, &Request::Profile(Edit::Trust(bytes.into())))?;
    out.line(Line::styled(Style::Green, "trusted ").plain(IN_PROJECT));
    output::note("It counts from the next run, until the file changes.");
    Ok(Exit::Done)
}

fn forget(project: &Project, out: &mut Out) -> Result<Exit> {
    let was_trusted_here = Kept::of(project).trusted()?.is_some();
    if was_trusted_here {
        progress::call::<()>(project, &Request::Profile(Edit::Distrust))?;
    }
    if let Some(main) = project.main_project()
        && ProjectProfile::read(project).is_ok_and(|own| own.bytes().is_some() && own.is_trusted())
    {
        return Err(Error::new(format_args!("{IN_PROJECT} is trusted in the main work tree"))
            .hint(format_args!("give this command in {}", show(&main.root))));
    }
    if !was_trusted_here {
        return Err(Error::new(format_args!("{IN_PROJECT} is not trusted")));
    }
    out.line(Line::from(format_args!("{IN_PROJECT} grants nothing from the next run")));
    out.hint("`holdfs revoke` takes a grant from a running jail");
    Ok(Exit::Done)
}

/// What accepting the item gives away on this machine.
fn meaning(project: &Project, item: &Item, own_presets: &[Preset]) -> Result<String> {
    Ok(match item {
        Item::Preset(name) => {
            let names = std::slice::from_ref(name);
            let user =
                UserVariables::of_this_process().with_settings(Bounds::of(project)?, Extent::All);
            let chosen = Presets::choose(names, OsStr::new(""), own_presets, &user)?;
            let hosts = chosen.hosts.iter().map(|granted| granted.host.to_string());
            let variables = chosen.variables.iter().map(|passed| format!("your {}", passed.name));
            let home = chosen.agent.iter().map(|agent| {
                format!("the home, login and configuration of {agent} for a command with no preset")
            });
            hosts.chain(variables).chain(home).collect::<Vec<_>>().join(", ")
        }
        Item::Net(_) => "the agent can send this host whatever it can read".into(),
        Item::Read(written) => {
            let path = project::expand_home(written, &project.root);
            if let Ok(inside) = Paths::new(project)?.relative(&path) {
                format!("the agent can read the secrets at {inside}")
            } else if path.exists() {
                let outside = Bounds::of(project)?.readable(&path)?.path;
                format!("the agent can read all at {}", show(&outside))
            } else {
                format!("the agent can read {} once it exists", show(&path))
            }
        }
        Item::Env(_) => "the agent gets its value from your environment".into(),
        Item::Service(service) => {
            Lookup { project, presets: None, own_presets: Some(own_presets), is_saved: true }
                .meaning(service)?
        }
        Item::Hide(_) => "hidden from the agent".into(),
    })
}
