//! The options for ports, keys, remotes and signing, which `run`, `grant` and `revoke` share.

pub mod key;
mod remote;
mod sign;

use std::net::{Ipv4Addr, TcpListener};

use crate::error::{Error, Result};
use crate::jail::services::{KeyRule, PublishRule, PushRule, RemoteRule};
use crate::jail::{Preset, Presets, Service};
use crate::project::Project;

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct ServiceArgs {
    /// Lead a port of the host's loopback to this port of the jail; may be repeated
    #[arg(long, value_name = "[HOSTPORT:]PORT")]
    publish: Vec<PublishRule>,
    /// Use this variable's key, or this preset's keys, with a placeholder in the jail; may be repeated
    #[arg(long, value_name = "NAME[=HOST]")]
    key: Vec<KeyRule>,
    /// Fetch from this git remote with your credentials, which stay outside; may be repeated
    #[arg(long, value_name = "NAME")]
    remote: Vec<RemoteRule>,
    /// Also push to it: these branches, or any but the default one; may be repeated
    #[arg(long, value_name = "NAME[:BRANCHES]")]
    push: Vec<PushRule>,
    /// Sign commits and tags with your key, which stays outside
    #[arg(long)]
    sign: bool,
}

impl ServiceArgs {
    /// The ids of its arguments.
    pub const IDS: [&str; 5] = ["publish", "key", "remote", "push", "sign"];

    /// The variables and presets that `--key` names.
    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|rule| &*rule.name)
    }

    pub fn services(self) -> Vec<Service> {
        let mut services: Vec<_> = self.publish.into_iter().map(Service::Publish).collect();
        services.extend(self.key.into_iter().map(Service::Key));
        services.extend(self.remote.into_iter().map(Service::Remote));
        services.extend(self.push.into_iter().map(Service::Push));
        services.extend(self.sign.then_some(Service::Sign(None)));
        services
    }
}

/// Looks up what a service leaves out as a person asks for it.
pub struct Lookup<'a> {
    pub project: &'a Project,
    /// The run's. `grant` and `trust` have none.
    pub presets: Option<&'a Presets>,
    /// Those in the user's settings, if the command has read them already.
    pub own_presets: Option<&'a [Preset]>,
    /// Whether a profile asks, which serves many machines or projects.
    pub is_saved: bool,
}

impl Lookup<'_> {
    /// What to grant.
    pub fn complete(&self, service: &Service) -> Result<Vec<Service>> {
        Ok(match service {
            // A second jail of the project has the same profile as the one that has the port.
            Service::Publish(PublishRule { host_port, .. })
                if self.is_saved
                    && TcpListener::bind((Ipv4Addr::LOCALHOST, *host_port)).is_err() =>
            {
                return Err(Error::new(format_args!("port {host_port} is in use, or needs root"))
                    .hint("another jail may have it; `holdfs status` helps to publish another"));
            }
            Service::Publish(_) => vec![service.clone()],
            Service::Key(rule) => key::look_up(rule, self)?.into_iter().map(Service::Key).collect(),
            Service::Remote(rule) => vec![Service::Remote(remote::to_fetch(rule, self)?)],
            Service::Push(rule) => vec![Service::Push(remote::to_push(rule, self)?)],
            Service::Sign(_) => vec![Service::Sign(sign::look_up(self)?)],
        })
    }

    /// What accepting it in a profile gives away.
    pub fn meaning(&self, service: &Service) -> Result<String> {
        Ok(match service {
            Service::Publish(PublishRule { host_port, .. }) => {
                format!("the agent can serve pages to your browser as localhost:{host_port}")
            }
            Service::Key(rule) => key::meaning(rule, self)?,
            Service::Remote(_) => "the agent can fetch from it with your credentials".into(),
            Service::Push(_) => "the agent can fetch from it and push to it as you".into(),
            Service::Sign(_) => "the agent can sign commits and tags with your key".into(),
        })
    }
}
