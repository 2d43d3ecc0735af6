//! One place that an agent can get its model from: its keys, and the hosts that they go to.

use serde::Deserialize;

use super::format::{Pattern, Variable};
use super::gateway;
use super::regions::Regions;
use super::{Adding, Kind, UserVariables};
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::jail::HostRule;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Service {
    used: Used,
    /// The variables whose values are sent to `hosts`, or to the gateway.
    keys: Vec<Variable>,
    hosts: Vec<HostRule>,
    regions: Regions,
    /// The variables that may hold a gateway's URL. The agent uses the first that is set.
    urls: Vec<Variable>,
    /// Where the agent logs in or renews a token. A gateway with a key needs none of them.
    login: Vec<HostRule>,
    /// Those of `keys` that are sent to the `login` hosts, in place of `hosts`.
    login_keys: Vec<Variable>,
    /// Variables with no secret, which are passed if the service is used.
    options: Vec<Pattern>,
    /// Variables that name a file of credentials, which only `--read` shares.
    files: Vec<Variable>,
    /// What to do if no key, gateway or file is given.
    if_no_key: String,
    /// What the user must know if the gateway's URL is from the environment.
    if_url_variable: String,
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
    UnlessAny(Vec<Variable>),
    /// One of these switches is on.
    IfOn(Vec<Variable>),
    UnlessOn(Vec<Variable>),
}

impl Service {
    pub fn shares_a_key_with(&self, other: &Self) -> bool {
        self.keys.iter().any(|key| other.keys.contains(key))
    }

    pub fn has_key(&self, name: &str) -> bool {
        self.keys.iter().any(|key| &**key == name)
    }

    /// Adds what the service needs, if the agent will use it.
    pub fn add(&self, to: &mut Adding) -> Result<()> {
        let user = to.user;
        if !self.is_used(user) {
            return Ok(());
        }
        let keys = self.keys_to_pass(to);
        let url = self.urls.iter().find_map(|name| Some((name, user.value(name)?)));
        let hosts = match url {
            Some((name, url)) => vec![self.add_gateway(name, url, to)?],
            None => [self.hosts.clone(), self.regions.hosts(user)?].concat(),
        };
        to.grant(&hosts);
        if url.is_none() || keys.is_empty() {
            to.grant(&self.login);
        }
        for name in &keys {
            let is_for_login = url.is_none() && self.login_keys.iter().any(|key| **key == **name);
            to.pass(name, Kind::Key(if is_for_login { &self.login } else { &hosts }.clone()));
        }
        self.switches().iter().for_each(|name| to.pass(name, Kind::Plain));
        self.regions.names(user).for_each(|name| to.pass(name, Kind::Plain));
        to.pass_options(&self.options);
        let files = given(&self.files, user);
        if !self.if_no_key.is_empty() && keys.is_empty() && url.is_none() && files.is_empty() {
            let lack = format!("the preset {} has no credentials for its cloud", to.preset);
            to.presets.warnings.push(Error::new(lack).hint(&self.if_no_key));
        }
        to.presets.files.extend(files);
        Ok(())
    }

    /// A key in the agent's settings does not come into the jail. If the settings choose the service
    /// too, the environment's other keys are meant for another host or account, and stay outside.
    fn keys_to_pass(&self, to: &mut Adding) -> Vec<String> {
        let user = to.user;
        let names = user.keys_in_settings().unwrap_or(&self.keys);
        let mut keys = given(names, user);
        let is_in_settings =
            |name: &str| user.file_of(name).is_some() && user.value(name).is_some();
        let is_chosen_there =
            self.urls.iter().chain(self.switches()).any(|name| is_in_settings(name));
        if !is_chosen_there || !names.iter().any(|name| is_in_settings(name)) {
            return keys;
        }
        keys.retain(|name| is_in_settings(name) && user.has_value_in_environment(name));
        for name in names.iter().filter(|name| is_in_settings(name)) {
            if let Some(file) = user.file_of(name)
                && !user.has_value_in_environment(name)
            {
                let (name, file) = (&**name, show(file));
                let lack =
                    format!("{name} in {file} stays outside, and no other key takes its place");
                let remedy = format!("set {name} to the same value before `holdfs run`");
                to.presets.warnings.push(Error::new(lack).hint(remedy));
            }
        }
        keys
    }

    /// The variables that turn the service on.
    fn switches(&self) -> &[Variable] {
        match &self.used {
            Used::IfAny(switches) | Used::IfOn(switches) => switches,
            _ => &[],
        }
    }

    fn is_used(&self, user: &UserVariables) -> bool {
        let any = |names: &[Variable]| names.iter().any(|name| user.is_set(name));
        let any_on = |names: &[Variable]| names.iter().any(|name| user.is_on(name));
        match &self.used {
            Used::Always => true,
            Used::IfSet => any(&self.keys) || any(&self.urls),
            Used::IfAny(names) => any(names),
            Used::UnlessAny(names) => !any(names),
            Used::IfOn(switches) => any_on(switches),
            Used::UnlessOn(switches) => !any_on(switches),
        }
    }

    /// Passes the URL, which is the value of `name`, and returns its host.
    fn add_gateway(&self, name: &str, url: &str, to: &mut Adding) -> Result<HostRule> {
        if let Some(file) = to.user.file_of(name) {
            let source = format!("the base URL in {}", show(file));
            return gateway::host(&source, url);
        }
        let host = gateway::host(name, url)?;
        to.pass(name, Kind::Secret);
        if !self.if_url_variable.is_empty() {
            let effect =
                format!("{name} is set, so {host} is granted in place of the vendor's hosts");
            to.presets.warnings.push(Error::new(effect).hint(&self.if_url_variable));
        }
        Ok(host)
    }
}

/// Those of `names` that the environment has, and that the settings do not empty.
fn given(names: &[Variable], user: &UserVariables) -> Vec<String> {
    let is_given = |name: &&Variable| user.is_in_environment(name) && user.value(name).is_some();
    names.iter().filter(is_given).map(|name| name.to_string()).collect()
}
