//! Everything that bubblewrap is told in order to make one jail.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use super::agent_config::{AgentSetUp, ProjectPaths, Request};
use super::bounds::Bounds;
use super::identity::{self, Account};
use super::layout::{Entry, Layout};
use super::toolchains::Toolchains;
use super::{HOME, PROGRAM, Placeholders, Wanted, environment, git, host_crates, system};
use crate::error::{Doing, Error, Result};
use crate::project::{Draft, Project};

pub struct Plan {
    pub bwrap: PathBuf,
    /// Namespaces, mounts and the directory to start in. The command is not among them.
    pub args: Vec<OsString>,
    /// The command's whole environment. The values never go on a command line.
    pub env: Vec<(OsString, OsString)>,
    pub command: Vec<OsString>,
    /// What `args` name by number.
    pub fds: Vec<OwnedFd>,
    /// What will work differently in this jail than on the host.
    pub warnings: Vec<Error>,
    pub agent: AgentSetUp,
}

/// What the daemon serves to one jail.
pub struct Served<'a> {
    pub view: &'a Path,
    /// Where each `--read` grant is served, and its place in the jail.
    pub reads: &'a [(PathBuf, PathBuf)],
    /// `None` if the jail has no project.
    pub secrets: Option<git::Secrets<'a>>,
    /// `None` if the jail has no keys.
    pub placeholders: Option<&'a Placeholders>,
}

impl Plan {
    pub fn new(
        bwrap: PathBuf,
        project: &Project,
        bounds: &Bounds,
        wanted: &Wanted,
        served: &Served,
    ) -> Result<Self> {
        let mut layout = Layout::new(bounds);
        system::add(&mut layout);
        // These may lie within something shared, such as /usr.
        for private in bounds.home.iter().chain([&bounds.rules]) {
            layout.hide(private);
        }
        let toolchains = Toolchains::add(&mut layout, wanted);
        let account = Account::of_user();
        let mut git = git::add(&mut layout, wanted, served.secrets.as_ref())?;
        if served.secrets.is_some() {
            git::remotes::add(&mut layout, project, &git.remotes)?;
        }
        git.warnings.extend(toolchains.warnings.iter().cloned());
        let mut env =
            environment::build(&mut layout, wanted, &account, toolchains, &git.variables)?;
        env.extend(project.draft.iter().map(|name| (super::DRAFT.into(), name.into())));
        git.warnings.extend(environment::add_credential_files(&mut layout, wanted, &mut env));
        if let Some(placeholders) = served.placeholders {
            git.warnings.extend(placeholders.add(&mut layout, &mut env)?);
        }
        system::hide_sockets(&mut layout)?;
        layout.put(&bounds.states, Entry::Hidden);
        bounds.aliases.iter().for_each(|alias| layout.put(alias, Entry::Barred));

        let shell = env.iter().find(|(name, _)| name == "SHELL");
        account.add(&mut layout, shell.and_then(|(_, value)| value.to_str()));
        let home = identity::private_home(project, wanted.presets.agent.as_deref())?;
        layout.put(HOME, Entry::Writable(home.clone()));
        if project.draft.is_some() {
            let draft = Draft::of(project)?;
            git.warnings
                .extend(host_crates::add(&mut layout, (&draft, wanted), &home, &mut env).err());
            git.warnings.extend(host_crates::warn_of_newer_build(&draft));
        }
        layout.put(PROGRAM, Entry::ReadOnly(std::env::current_exe().doing("find this program")?));
        wanted.reads.iter().for_each(|read| layout.link(read));
        for (source, at) in served.reads {
            layout.put(at, Entry::Granted(source.clone()));
        }
        let cwd = add_project(&mut layout, served.view, wanted.cwd);
        let agent = match wanted.presets.agent.as_deref() {
            Some(preset) if !wanted.presets.config.is_empty() => {
                let places =
                    [project.root.clone(), cwd].into_iter().chain(project.main_work_tree());
                let project = &ProjectPaths::new(bounds, places.collect());
                let (description, extent) = (&wanted.presets.config, wanted.config);
                let request = Request { preset, description, extent, home: &home, project };
                AgentSetUp::add(&mut layout, &request)?
            }
            _ => AgentSetUp::default(),
        };

        let mut args = namespaces(&account);
        let fds = layout.arguments(&mut args).doing("write the jail's own files")?;
        args.extend(["--chdir".into(), wanted.cwd.into()]);
        Ok(Self {
            bwrap,
            args,
            env,
            command: wanted.command.into(),
            fds,
            warnings: git.warnings,
            agent,
        })
    }
}

/// Puts the agent view in the jail. Returns the directory in the real tree that `cwd` stands for.
fn add_project(layout: &mut Layout, view: &Path, cwd: &Path) -> PathBuf {
    let bounds = layout.bounds;
    let Some(editors_path) = &bounds.editors_path else {
        layout.put(&bounds.project, Entry::Writable(view.into()));
        return cwd.into();
    };
    layout.put(editors_path, Entry::Writable(view.into()));
    let second = Entry::SecondPath { first: editors_path.clone(), source: view.into() };
    layout.put(&bounds.project, second);
    let way = bounds.trace_into_project(cwd).inspect(|way| layout.link(way));
    let inside = way.as_ref().and_then(|way| way.path.strip_prefix(editors_path).ok());
    bounds.project.join(inside.unwrap_or(Path::new("")))
}

pub(super) fn namespaces(Account { uid, gid, .. }: &Account) -> Vec<OsString> {
    // `--unshare-all` alone would go on without a user namespace.
    let confine = format!("--unshare-all --unshare-user --uid {uid} --gid {gid}");
    confine.split(' ').map(OsString::from).collect()
}
