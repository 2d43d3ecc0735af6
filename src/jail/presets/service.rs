//! One place that an agent can get its model from: its keys, and the hosts that they go to.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::format::{Pattern, Variable};
use super::gateway::Gateway;
use super::{Presets, UserVariables};
use crate::error::{Error, Result};
use crate::jail::HostRule;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Service {
    used: Used,
    /// The variables whose values are sent to `hosts`, or to the gateway.
    keys: Vec<Variable>,
    hosts: Vec<HostRule>,
    /// More of the vendor's hosts, whose names depend on variables.
    regions: Regions,
    /// The variables that may hold a gateway's URL. The agent uses the first that is set.
    urls: Vec<Variable>,
    /// Where the agent logs in or renews a token. A gateway with a key needs none of them.
    login: Vec<HostRule>,
    /// Passed if they are set and the service is used.
    variables: Vec<Pattern>,
    /// Variables that name a file of credentials, which only `--read` shares.
    files: Vec<Variable>,
    /// What to do if no key, gateway or file is given.
    advice: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Used {
    #[default]
    Always,
    /// One of its keys or URLs is set.
    IfSet,
    /// One of these variables is set.
    IfAny(Vec<Variable>),
    /// One of these switches is on.
    IfOn(Vec<Variable>),
    UnlessOn(Vec<Variable>),
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Regions {
    /// Each of these that is set names a region.
    variables: Vec<Pattern>,
    /// The region if none of the variables with a whole name is set.
    default: String,
    /// With `{}` for the region.
    hosts: Vec<String>,
    /// The regions whose hosts are named otherwise.
    except: BTreeMap<String, Vec<HostRule>>,
}

impl Service {
    pub fn shares_a_key_with(&self, other: &Self) -> bool {
        self.keys.iter().any(|key| other.keys.contains(key))
    }

    /// Adds what the service needs in the name of `preset`, if the agent will use it.
    pub fn add(&self, preset: &str, user: &UserVariables, to: &mut Presets) -> Result<()> {
        let set = |names| set_among(names, user);
        let is_used = match &self.used {
            Used::Always => true,
            Used::IfSet => !set(&self.keys).is_empty() || !set(&self.urls).is_empty(),
            Used::IfAny(names) => !set(names).is_empty(),
            Used::IfOn(switches) => switches.iter().any(|name| user.is_on(name)),
            Used::UnlessOn(switches) => !switches.iter().any(|name| user.is_on(name)),
        };
        if !is_used {
            return Ok(());
        }
        let (keys, url, files) =
            (set(&self.keys), set(&self.urls).into_iter().next(), set(&self.files));
        let hosts = match url {
            Some((name, url)) => {
                let gateway = Gateway::parse(name, url)?;
                to.pass(preset, name, &[]);
                to.rewritten.extend(gateway.rewritten.map(|url| (name.to_owned(), url)));
                gateway.hosts
            }
            None => [self.hosts.clone(), self.regions.hosts(user)?].concat(),
        };
        to.grant(preset, &hosts);
        if url.is_none() || keys.is_empty() {
            to.grant(preset, &self.login);
        }
        keys.iter().for_each(|(name, _)| to.pass(preset, name, &hosts));
        let others = user.matching(&self.regions.variables).chain(user.matching(&self.variables));
        others.for_each(|name| to.pass(preset, name, &[]));
        if let Used::IfAny(switches) | Used::IfOn(switches) = &self.used {
            set(switches).iter().for_each(|(name, _)| to.pass(preset, name, &[]));
        }
        to.files.extend(files.iter().map(|&(name, _)| name.to_owned()));
        if !self.advice.is_empty() && keys.is_empty() && url.is_none() && files.is_empty() {
            let lack = format!("the preset {preset} has no credentials for its cloud in the jail");
            to.warnings.push(Error::new(lack).hint(&self.advice));
        }
        Ok(())
    }
}

/// The names and values of those that have a value.
fn set_among<'a>(names: &'a [Variable], user: &'a UserVariables) -> Vec<(&'a str, &'a str)> {
    names.iter().filter_map(|name| Some((&**name, user.value(name)?))).collect()
}

impl Regions {
    fn hosts(&self, user: &UserVariables) -> Result<Vec<HostRule>> {
        let named = user.matching(&self.variables);
        let mut regions: Vec<_> =
            named.filter_map(|name| Some((name, user.value(name)?))).collect();
        let has_main = self
            .variables
            .iter()
            .any(|pattern| matches!(pattern, Pattern::Exact(name) if user.value(name).is_some()));
        if !has_main && !self.default.is_empty() {
            regions.push(("the preset's default", &self.default));
        }
        let mut hosts = Vec::new();
        for (source, region) in regions {
            // Anything else could lead to a host outside the vendor's domain, or to all within it.
            if !region.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') {
                return Err(Error::new(format_args!("{source} cannot be part of a host's name"))
                    .hint("a region or resource has only letters, digits and hyphens"));
            }
            match self.except.get(region) {
                Some(own) => hosts.extend_from_slice(own),
                None => {
                    for host in &self.hosts {
                        hosts.push(host.replace("{}", region).parse()?);
                    }
                }
            }
        }
        Ok(hosts)
    }
}
