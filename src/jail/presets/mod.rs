//! What an agent program or a package manager needs, from `rules/presets.ron` and the user's
//! settings.

mod agent_settings;
mod format;
mod gateway;
mod regions;
mod service;
#[cfg(test)]
mod tests;
mod user_variables;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use self::format::Pattern;
pub use self::format::Preset;
use self::service::Service;
pub use self::user_variables::UserVariables;
use super::HostRule;
use super::agent_config::Description;
use crate::error::{Error, Result};
use crate::mask;
use crate::policy::embedded;

static BUILT_IN: LazyLock<File> = LazyLock::new(|| {
    ron::from_str(embedded::text("presets.ron")).expect("embedded presets are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    presets: Vec<Preset>,
    providers: Vec<Service>,
    irregular_hosts: BTreeMap<HostRule, HostRule>,
}

pub struct PresetHost {
    pub host: HostRule,
    /// The first preset that asked for it.
    pub preset: String,
}

/// A variable to pass, which is set.
pub struct PresetVariable {
    pub name: String,
    /// The first preset that asked for it.
    pub preset: String,
    pub kind: Kind,
}

impl PresetVariable {
    pub fn is_plain(&self) -> bool {
        self.kind == Kind::Plain
    }

    pub fn is_key(&self) -> bool {
        matches!(self.kind, Kind::Key(_))
    }
}

#[derive(Debug, PartialEq)]
pub enum Kind {
    /// Such as a model's name or a region. Masking it would only spoil the record.
    Plain,
    /// It may hold a secret.
    Secret,
    /// A secret that is meant for these hosts.
    Key(Vec<HostRule>),
}

/// The presets of one run, taken together.
#[derive(Default)]
pub struct Presets {
    pub names: Vec<String>,
    pub hosts: Vec<PresetHost>,
    pub variables: Vec<PresetVariable>,
    /// The preset whose private home the run gets.
    pub agent: Option<String>,
    /// That agent's configuration.
    pub config: Description,
    /// The arguments with which the run's program continues its last conversation.
    pub resume: Vec<String>,
    pub warnings: Vec<Error>,
    /// Values that the jail has unless the variable is passed.
    pub(super) set: BTreeMap<String, String>,
    /// The variables that name a file of credentials, all of which are set.
    pub(super) files: Vec<String>,
}

impl Presets {
    pub fn built_in() -> impl Iterator<Item = &'static str> {
        BUILT_IN.presets.iter().map(Preset::name)
    }

    /// Whether a built-in preset lists the variable among its keys.
    pub fn has_key(preset: &str, variable: &str) -> bool {
        BUILT_IN.presets.iter().filter(|known| known.name() == preset).any(|preset| {
            let providers = if preset.providers { &BUILT_IN.providers[..] } else { &[] };
            preset.services.iter().chain(providers).any(|service| service.has_key(variable))
        })
    }

    /// The variables that hold a key, each with the hosts that it is meant for.
    pub fn keys(&self) -> Vec<(String, Vec<HostRule>)> {
        let key = |variable: &PresetVariable| match &variable.kind {
            Kind::Key(hosts) => Some((variable.name.clone(), hosts.clone())),
            Kind::Plain | Kind::Secret => None,
        };
        self.variables.iter().filter_map(key).collect()
    }

    /// Fails if a name is neither built in nor one of the user's `own`.
    pub fn check_names(named: &[String], own: &[Preset]) -> Result<()> {
        let mut known: Vec<_> = BUILT_IN.presets.iter().chain(own).map(Preset::name).collect();
        known.sort_unstable();
        known.dedup();
        match named.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(Error::new(format_args!("there is no preset `{name}`"))
                .hint(format_args!("the presets are {}", known.join(", ")))),
            None => Ok(()),
        }
    }

    /// The names of the presets that `program`'s name chooses.
    pub fn chosen_by<'a>(program: &'a OsStr, own: &'a [Preset]) -> impl Iterator<Item = &'a str> {
        let program = Path::new(program).file_name().unwrap_or_default();
        let all = BUILT_IN.presets.iter().chain(own);
        all.filter(move |preset| preset.commands.iter().any(|name| program == &**name))
            .map(Preset::name)
    }

    /// Those in `named`, then those that `program`'s name chooses. One of the user's `own` adds to
    /// a built-in preset of the same name.
    pub fn choose(
        named: &[String],
        program: &OsStr,
        own: &[Preset],
        user: &UserVariables,
    ) -> Result<Self> {
        Self::check_names(named, own)?;
        let all = || BUILT_IN.presets.iter().chain(own);
        let by_program: Vec<_> = Self::chosen_by(program, own).collect();
        let mut chosen = Self::default();
        for name in named.iter().map(String::as_str).chain(by_program.iter().copied()) {
            if chosen.names.iter().any(|earlier| earlier == name) {
                continue;
            }
            chosen.names.push(name.into());
            for part in all().filter(|preset| preset.name() == name) {
                let user = &user.seen_by(part.settings);
                Adding { presets: &mut chosen, preset: name, user }.add(part)?;
                if by_program.contains(&name) && !part.resume.is_empty() {
                    chosen.resume.clone_from(&part.resume);
                }
            }
        }
        if let Some(agent) = &chosen.agent {
            let parts = own.iter().filter(|preset| preset.name() == agent);
            chosen.config = Description::of(agent, parts.map(|preset| &preset.config));
        }
        Ok(chosen)
    }
}

/// One preset on its way into a run's.
struct Adding<'a> {
    presets: &'a mut Presets,
    preset: &'a str,
    user: &'a UserVariables,
}

impl Adding<'_> {
    fn add(&mut self, preset: &Preset) -> Result<()> {
        if !preset.commands.is_empty() {
            self.presets.agent.get_or_insert_with(|| self.preset.into());
        }
        self.grant(&preset.hosts);
        for service in &preset.services {
            service.add(self)?;
        }
        for provider in &BUILT_IN.providers {
            let is_replaced = preset.services.iter().any(|own| own.shares_a_key_with(provider));
            if preset.providers && !is_replaced {
                provider.add(self)?;
            }
        }
        let user = self.user;
        user.matching(&preset.variables).iter().for_each(|name| self.pass(name, Kind::Secret));
        self.pass_options(&preset.options);
        let set = preset.set.iter().map(|(name, value)| (name.to_string(), value.clone()));
        self.presets.set.extend(set);
        Ok(())
    }

    fn grant(&mut self, hosts: &[HostRule]) {
        let granted = &mut self.presets.hosts;
        for host in hosts {
            if granted.iter().all(|earlier| earlier.host != *host) {
                granted.push(PresetHost { host: host.clone(), preset: self.preset.into() });
            }
        }
    }

    /// A prefix also matches names that the preset's author never saw, and one may be a key's.
    fn pass_options(&mut self, options: &[Pattern]) {
        let user = self.user;
        for name in user.matching(options) {
            let is_listed =
                |option: &Pattern| matches!(option, Pattern::Exact(exact) if &**exact == name);
            let value = user.value(name).unwrap_or_default();
            let is_switch_or_count = value.len() < mask::SHORTEST || value.parse::<u32>().is_ok();
            let is_plain = options.iter().any(is_listed)
                || is_switch_or_count
                || !mask::names_a_credential(name);
            self.pass(name, if is_plain { Kind::Plain } else { Kind::Secret });
        }
    }

    /// Passes the variable if it is set. Where two presets differ on its kind, the more secret wins.
    fn pass(&mut self, name: &str, kind: Kind) {
        if !self.user.is_in_environment(name) {
            return;
        }
        let passed = &mut self.presets.variables;
        let Some(earlier) = passed.iter_mut().find(|earlier| earlier.name == name) else {
            return passed.push(PresetVariable {
                name: name.into(),
                preset: self.preset.into(),
                kind,
            });
        };
        match (&mut earlier.kind, kind) {
            (Kind::Key(hosts), Kind::Key(mut more)) => {
                more.retain(|host| !hosts.contains(host));
                hosts.extend(more);
            }
            (Kind::Key(_), _) | (_, Kind::Plain) => {}
            (earlier, kind) => *earlier = kind,
        }
    }
}
