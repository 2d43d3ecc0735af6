//! A command in a jail, from its options to its summary. `run` and `edit` share this.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::draft_options;
use crate::cli::asked::{Asked, Gatherer};
use crate::cli::output::{self, Out};
use crate::cli::paths::Paths;
use crate::cli::policy_args::PolicyArgs;
use crate::cli::preset_name::PresetName;
use crate::cli::render::Refusal;
use crate::cli::services::{ServiceArgs, key};
use crate::cli::start::Start;
use crate::cli::{Exit, amounts, hidden, progress, render, review, stale};
use crate::daemon::{self, Desktop, Run, RunRequest};
use crate::error::{Error, Result};
use crate::jail::editor::SignIn;
use crate::jail::upstream::Upstream;
use crate::jail::{
    self, Bounds, Console, Ended, HostRule, Plan, Presets, Recording, Secrets, Served, Wanted,
};
use crate::mask::{self, SHORTEST, Variable};
use crate::path::RelPath;
use crate::profile::Profiles;
use crate::profile::{Item, UserSetup};
use crate::project::Project;
use crate::references::Outside;
use crate::user_environment::UserEnvironment;

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Options {
    /// Let the jail read this file or directory, or this secret in the project; may be repeated
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let the jail connect to this host, or to any under `*.domain`; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    net: Vec<HostRule>,
    /// Pass this environment variable into the jail; may be repeated
    #[arg(long, value_name = "NAME", value_parser = jail::variable_name)]
    env: Vec<String>,
    /// Grant what this agent or package registry needs; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PresetName)]
    preset: Vec<String>,
    #[command(flatten)]
    services: ServiceArgs,
    /// Leave out your own instructions, settings and skills for the agent
    #[arg(long)]
    no_agent_config: bool,
    /// Say on the desktop when something is held, with notify-send
    #[arg(long)]
    notify: bool,
    /// Do not offer the review at the end
    #[arg(long)]
    no_review: bool,
    /// Keep no recording of what the command shows
    #[arg(long)]
    no_recording: bool,
    /// End the recording at this size, such as 500K or 1G
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = recording_limit, conflicts_with = "no_recording")]
    recording_limit: u64,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl Options {
    /// For a command that holdfs itself runs in a jail.
    pub fn of_own_command() -> Self {
        Self { no_recording: true, no_review: true, ..Self::default() }
    }

    /// The user's profile and presets. `None`, after an error is shown, if a preset is unknown.
    pub fn user_setup(&self) -> Result<Option<UserSetup>> {
        let setup = UserSetup::read()?;
        let checked = Presets::check_names(&self.preset, &setup.presets);
        Ok(checked.inspect_err(output::error).ok().map(|()| setup))
    }

    /// The presets that `--key` names.
    pub fn presets_of_keys(&self, setup: &UserSetup) -> Vec<Item> {
        let mut names = Vec::from_iter(self.services.key_names().map(String::from));
        names.retain(|name| {
            Presets::check_names(std::slice::from_ref(name), &setup.presets).is_ok()
        });
        names.into_iter().map(Item::Preset).collect()
    }
}

/// What to run, and what it needs besides the options.
pub struct Task {
    pub start: Start,
    pub command: Vec<OsString>,
    /// These count as if they were on the command line.
    pub grants: Vec<Item>,
    /// A directory that the command needs, which comes before the user's `PATH`.
    pub first_on_path: Option<PathBuf>,
    pub sign_in: Option<SignIn>,
}

/// A run that the daemon has begun and that has been announced. Its jail is not made yet.
pub struct Prepared<'a> {
    project: &'a Project,
    paths: Paths,
    run: Run,
    plan: Plan,
    /// The arguments with which the command continues its conversation.
    resume: Vec<String>,
    recording_limit: u64,
    no_review: bool,
}

impl<'a> Prepared<'a> {
    pub fn new(
        project: &'a Project,
        options: Options,
        setup: UserSetup,
        task: Task,
    ) -> Result<Self> {
        let Options {
            read,
            net,
            env,
            preset,
            services,
            no_agent_config,
            notify,
            no_review,
            no_recording,
            recording_limit,
            policy,
        } = options;
        let UserSetup { profile: users_profile, presets: own_presets } = setup;
        let Task {
            start: Start { editors_path, here, cwd },
            command,
            grants,
            first_on_path,
            sign_in,
        } = task;
        let (bwrap, paths) = (jail::find_bwrap(&project.root)?, Paths::new(project)?);
        let top = editors_path.clone().unwrap_or_else(|| project.root.clone());
        output::name_files_beneath(&project.root, &top);
        let bounds = Bounds::of(project)?.with_editors_path(editors_path);
        let profiles = policy.profiles(project, users_profile)?;
        let flags = preset.into_iter().map(Item::Preset).chain(net.into_iter().map(Item::Net));
        let flags =
            flags.chain(read.into_iter().map(Item::Read)).chain(env.into_iter().map(Item::Env));
        let flags = flags.chain(services.services().into_iter().map(Item::Service)).chain(grants);
        let config = if no_agent_config { jail::Extent::WithoutUsers } else { jail::Extent::All };
        let Asked { presets, hosts, reads, secrets, services, variables, plain, origins } =
            Gatherer::new(project, &paths, &bounds, &own_presets, config).gather(
                &Vec::from_iter(flags),
                &command[0],
                &profiles,
            )?;
        let own_hides = policy.own_hides(&profiles);
        let is_given = policy.any_given();
        let mut options = policy.options_with(&Profiles::default())?;
        if project.draft.is_some() {
            options = draft_options::choose(project, is_given.then_some(options))?;
        }
        let request = RunRequest {
            options: profiles.tighten(options.clone()),
            outside: Outside::of_this_process(),
            hosts,
            reads: Vec::from_iter(BTreeSet::from_iter(reads.iter().map(|read| read.path.clone()))),
            secrets,
            services,
            environment: UserEnvironment::of_this_process(),
            command: command.clone(),
            variables: variables.into_iter().map(|name| variable(name, &plain)).collect(),
            origins,
            sign_in,
            records: !no_recording,
            notify: notify.then(|| Desktop::of_this_process(&project.root)).transpose()?,
        };

        let policy = daemon::load_policy(project, &request.options)?;
        hidden::check_obeyed(project, &here, &policy, &own_hides, &request.secrets)?;
        super::commands::warn_if_unsigned();
        mask::learn(&request.variables);
        let upstream = Upstream::of(&request.environment);
        mask::learn(&upstream.secrets());
        mask::learn(&key::to_mask(&request.services, &command)?);
        let run = progress::during("starting the run", || Run::begin(project, request.clone()))?;
        if project.draft.is_some() && is_given {
            draft_options::keep(project, options)?;
        }
        let wanted = Wanted {
            command: &command,
            cwd: &cwd,
            presets: &presets,
            variables: &request.env_names(),
            reads: &reads,
            services: &request.services,
            config,
            first_on_path: first_on_path.as_deref(),
        };
        let secrets = Secrets { policy: &policy, granted: &request.secrets };
        let served = Served {
            view: &run.view,
            reads: &run.reads,
            secrets: Some(secrets),
            placeholders: run.placeholders.as_ref(),
        };
        let plan = Plan::new(bwrap, project, &bounds, &wanted, &served)?;
        render::opening(&mut Out::stderr(), &top, &presets.names, &request);
        render::real_keys(&mut Out::stderr(), key::note_on_passed(&request.env_names(), &presets));
        render::profiles_in_banner(&mut Out::stderr(), &profiles);
        render::agent_config(&mut Out::stderr(), &plan.agent.report);
        hidden::announce(project, &here, &policy, &request.secrets)?;
        stale::warn(project, &paths);
        profiles.warning.iter().for_each(output::warning);
        presets.warnings.iter().chain(&plan.warnings).for_each(output::warning);
        upstream.faults().iter().for_each(output::warning);
        Ok(Self { project, paths, run, plan, resume: presets.resume, recording_limit, no_review })
    }

    /// Runs the command to its end, and shows the summary.
    pub fn run(self, console: Console) -> Result<Finished<'a>> {
        let Self { project, paths, run, plan, resume, recording_limit, no_review } = self;
        let command = plan.command.clone();
        let recording = run.recording.as_deref().map(|path| (path, recording_limit));
        let attach = |proxy, ask, enforced: &_| run.attach(proxy, ask, enforced);
        let ended = jail::launch(plan, console, run.connection(), recording, attach)?;
        ended.shortfall.iter().for_each(output::warning);
        let summary = progress::during("finishing the run", || run.end(ended.status()))?;
        let hosts = summary.refused_hosts.iter().map(|host| Refusal::host(host, None, false));
        let secrets =
            Refusal::secrets(&summary.refused_secrets, &summary.stood_in, |path| paths.typed(path));
        let exists = |path: &RelPath| project.root.join(path.as_os_str()).exists();
        render::closing(
            &mut Out::stderr(),
            &summary,
            &Vec::from_iter(hosts.chain(secrets)),
            &exists,
        );
        render::resume(&mut Out::stderr(), &Vec::from_iter(std::env::args_os()), &command, &resume);
        summary
            .state_full
            .into_iter()
            .for_each(|limit| output::warning(&render::state_full(limit)));
        Ok(Finished {
            project,
            ended,
            offers_review: !no_review && !summary.held.is_empty() && project.draft.is_none(),
        })
    }
}

pub struct Finished<'a> {
    project: &'a Project,
    ended: Ended,
    offers_review: bool,
}

impl Finished<'_> {
    pub fn status(&self) -> u8 {
        self.ended.status()
    }

    /// Ends as the command did: by its signal, or after the review with its status.
    pub fn exit_as_command(&self) -> Exit {
        self.ended.pass_on_signal();
        self.exit_with(Exit::Command(self.status()))
    }

    /// Offers the review first.
    pub fn exit_with(&self, exit: Exit) -> Exit {
        if self.offers_review {
            review::offer(self.project).unwrap_or_else(|error| output::warning(&error));
        }
        exit
    }
}

fn recording_limit(text: &str) -> Result<u64, &'static str> {
    let limit = Some(amounts::bytes(text)?).filter(|it| *it >= Recording::LEAST_LIMIT);
    limit.ok_or("give at least 1K, or turn the recording off with --no-recording")
}

/// The daemon gets a value only to mask it, so it gets none for a `plain` variable.
fn variable(name: String, plain: &BTreeSet<String>) -> Variable {
    if plain.contains(&name) {
        return Variable { name, value: Vec::new() };
    }
    let value = std::env::var_os(&name).unwrap_or_default().into_vec();
    let variable = Variable { name, value };
    if variable.is_credential() && (1..SHORTEST).contains(&variable.value.trim_ascii().len()) {
        output::warning(&Error::new(format_args!(
            "{} has fewer than {SHORTEST} bytes, so it is not masked in what is recorded",
            variable.name
        )));
    }
    variable
}
