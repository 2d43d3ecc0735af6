//! `holdfs login`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::cli::output::{self, Out};
use crate::cli::{Exit, render};
use crate::error::{Doing, Error, Result};
use crate::jail::upstream::Upstream;
use crate::jail::{
    self, Bounds, Console, Extent, HostRule, Network, Plan, Presets, Proxy, Served, SharedLogin,
    Sockets, UserVariables, Wanted,
};
use crate::own_files;
use crate::profile::UserSetup;
use crate::project::{self, Project};
use crate::user_environment::UserEnvironment;

#[derive(clap::Args)]
pub struct Args {
    /// The agent's preset, such as claude or codex
    agent: String,
    /// Remove the shared login, and every project's copy of it
    #[arg(long, conflicts_with_all = ["net", "command"])]
    remove: bool,
    /// Let the jail connect to this host too, such as your company's sign-on; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    net: Vec<HostRule>,
    /// The command that logs in, after `--` [default: the agent's usual one]
    #[arg(value_name = "CMD", last = true)]
    command: Vec<OsString>,
}

pub fn run(Args { agent, remove, net, mut command }: Args) -> Result<Exit> {
    let named = std::slice::from_ref(&agent);
    let own = UserSetup::read()?.presets;
    let presets = Presets::choose(named, "".as_ref(), &own, &UserVariables::of_this_process())?;
    let states = project::states()?;
    let (Some(login), Some(shared)) =
        (&presets.config.login, SharedLogin::new(&states, &agent, &presets.config))
    else {
        return Err(Error::new(format_args!("the preset `{agent}` has no login to share"))
            .hint("set its key in your environment, or log in within `holdfs run`"));
    };
    if remove {
        if shared.remove()? {
            output::note(format_args!("the shared login of {agent} is removed"));
        } else {
            output::note(format_args!("{agent} has no shared login"));
        }
        return Ok(Exit::Done);
    }
    if command.is_empty() {
        command = login.command.iter().map(Into::into).collect();
    }
    // The vendor's hosts take the login even if a gateway serves the model.
    let vendor = Presets::choose(named, "".as_ref(), &own, &UserVariables::default())?;
    let granted = presets.hosts.iter().chain(&vendor.hosts).map(|granted| granted.host.clone());
    let hosts = Vec::from_iter(BTreeSet::from_iter(granted.chain(net)));

    // An empty directory takes the project's place, and the home lasts for this jail only.
    let empty = own_files::scratch_dir(&std::env::temp_dir(), ".tmp")
        .doing("make a temporary directory")?;
    let state = shared.scratch(&states)?;
    let root = empty.path().canonicalize().doing("find the temporary directory")?;
    let nowhere = Project::new(root, state.path().into());
    let ended = in_jail(&nowhere, &presets, &command, &hosts)?;
    let outcome = match ended.status() {
        0 => shared.take_from(&nowhere.private_home(&agent)),
        status => Err(Error::new(format_args!("the login ended with status {status}"))
            .hint("nothing has changed")),
    };
    drop((empty, state));
    ended.pass_on_signal();
    outcome?;
    output::note(format_args!("{agent} is logged in, in the jails of all your projects"));
    Ok(Exit::Done)
}

fn in_jail(
    nowhere: &Project,
    presets: &Presets,
    command: &[OsString],
    hosts: &[HostRule],
) -> Result<jail::Ended> {
    let cwd: &Path = &nowhere.root;
    let config = Extent::ForLogin;
    // With a key in its environment, an agent sees no need to log in.
    let settings = presets.variables.iter().filter(|passed| !passed.is_key());
    let variables = &Vec::from_iter(settings.map(|passed| passed.name.clone()));
    let wanted = Wanted {
        command,
        cwd,
        presets,
        variables,
        reads: &[],
        services: &[],
        config,
        first_on_path: None,
    };
    let (bwrap, bounds) = (jail::find_bwrap(cwd)?, Bounds::of(nowhere)?);
    let plan = Plan::new(
        bwrap,
        nowhere,
        &bounds,
        &wanted,
        &Served { view: cwd, reads: &[], secrets: None, placeholders: None },
    )?;
    let upstream = Upstream::of(&UserEnvironment::of_this_process());
    render::opening_of_login(&mut Out::stderr(), hosts, &upstream, &plan.agent.report);
    upstream.faults().iter().for_each(output::warning);

    // With no project there is no daemon and no journal, so this process is the proxy.
    let proxy = Proxy::new(|_, _| Ok(()));
    proxy.set_upstream(upstream);
    proxy.set_rules(hosts.to_vec());
    let serving = proxy.clone();
    let mut network = None;
    let attach = |listener: OwnedFd, questions: OwnedFd, _: &_| {
        let sockets = Sockets::accept(&questions.into()).doing("reach the jail's network")?;
        network = Some(Network::start(proxy.clone(), Arc::new(OnceLock::from(sockets)))?);
        let serve = move || {
            let listener = TcpListener::from(listener);
            listener
                .incoming()
                .map_while(Result::ok)
                .for_each(|client| drop(serving.serve(client)));
        };
        std::thread::Builder::new().spawn(serve).map(drop).doing("start the proxy")
    };
    let (never_readable, _writer) = std::io::pipe().doing("make a pipe")?;
    let ended = jail::launch(plan, Console::Attached, never_readable.as_fd(), None, attach)?;
    proxy.upstream_failures().iter().for_each(output::warning);
    drop(network);
    for refused in proxy.refused() {
        let grant = jail::shell_word(refused.grant.to_string());
        output::warning(
            &Error::new(format_args!("{} was refused: {}", refused.host, refused.why))
                .hint(format_args!("if the login needs it, add `--net {grant}`")),
        );
    }
    Ok(ended)
}
