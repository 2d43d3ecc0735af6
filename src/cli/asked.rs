//! What a run is to be granted by its flags, its presets and the profiles, and where each came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;

use super::output;
use super::paths::Paths;
use super::services::{Lookup, key};
use crate::daemon::{GrantOrigins, Target};
use crate::error::{Error, Result};
use crate::jail::{Bounds, Extent, HostRule, Preset, Presets, Service, Traced, UserVariables};
use crate::path::RelPath;
use crate::profile::{Entry, Item, Profiles, Source};
use crate::project::{self, Project};

const COMMAND_LINE: &str = "the command line";

#[derive(Default)]
pub struct Asked {
    pub presets: Presets,
    pub hosts: Vec<HostRule>,
    /// Outside the project. Two may lead to one path, by different symlinks.
    pub reads: Vec<Traced>,
    pub secrets: Vec<RelPath>,
    pub services: Vec<Service>,
    /// All of them are set.
    pub variables: Vec<String>,
    /// Those of `variables` that only a preset asks for, and that it knows to hold no secret.
    pub plain: BTreeSet<String>,
    pub origins: GrantOrigins,
}

/// Works out an [`Asked`], and warns about what it leaves out.
pub struct Gatherer<'a> {
    project: &'a Project,
    paths: &'a Paths,
    bounds: &'a Bounds,
    own_presets: &'a [Preset],
    config: Extent,
    asked: Asked,
}

impl<'a> Gatherer<'a> {
    pub fn new(
        project: &'a Project,
        paths: &'a Paths,
        bounds: &'a Bounds,
        own_presets: &'a [Preset],
        config: Extent,
    ) -> Self {
        Self { project, paths, bounds, own_presets, config, asked: Asked::default() }
    }

    /// Of several that ask for one thing, the first is its origin: a flag, a preset, a profile.
    pub fn gather(mut self, flags: &[Item], program: &OsStr, profiles: &Profiles) -> Result<Asked> {
        flags.iter().try_for_each(|item| self.add_flag(item))?;
        self.add_presets(flags, program, profiles)?;
        for item in flags {
            if let Item::Service(service) = item {
                self.add_service(service, COMMAND_LINE)?;
            }
        }
        for (source, Entry { item, place }) in profiles.entries() {
            self.add_saved(item, source, place).map_err(|error| error.at(place))?;
        }
        let saved = profiles.entries().map(|(_, entry)| &entry.item);
        let saved = saved.chain(&profiles.withheld_keys);
        flags.iter().chain(saved).try_for_each(|item| self.keep_key_outside(item, flags))?;
        Ok(self.asked)
    }

    /// A variable that is named as a key is never passed, even if the key could not be granted.
    fn keep_key_outside(&mut self, item: &Item, flags: &[Item]) -> Result<()> {
        let Item::Service(Service::Key(rule)) = item else { return Ok(()) };
        let (project, presets) = (self.project, Some(&self.asked.presets));
        for name in key::kept_outside(
            rule,
            &Lookup { project, presets, own_presets: Some(self.own_presets), is_saved: true },
        )? {
            if self.asked.variables.contains(&name) && flags.contains(&Item::Env(name.clone())) {
                let why = format_args!("--env does not pass {name}, since {item} keeps it outside");
                let hint = "to give the agent its value, leave that out; --no-profile leaves out a profile's";
                output::warning(&Error::new(why).hint(hint));
            }
            self.asked.variables.retain(|passed| *passed != name);
            self.asked.origins.remove_variable(&name);
            if self.asked.services.iter().filter_map(Service::key).all(|key| key.name != name) {
                self.leave_out_copies(&name);
            }
        }
        Ok(())
    }

    /// A key that is not granted has no placeholder to stand for it in other variables.
    fn leave_out_copies(&mut self, name: &str) {
        for copy in self.asked.variables.extract_if(.., |other| key::is_copied_in(name, other)) {
            let why = format_args!("{copy} is not passed, since it has the value of {name} in it");
            output::warning(&Error::new(why));
            self.asked.origins.remove_variable(&copy);
        }
    }

    fn add_presets(&mut self, flags: &[Item], program: &OsStr, profiles: &Profiles) -> Result<()> {
        let own = self.own_presets;
        profiles.in_force.iter().try_for_each(|profile| profile.check_presets(own))?;
        let mut names: Vec<_> = flags.iter().filter_map(Item::preset).map(String::from).collect();
        // The command's own preset decides the home before one that a profile names.
        names.extend(Presets::chosen_by(program, own).map(String::from));
        let mut saved_in = BTreeMap::new();
        for (source, entry) in profiles.entries() {
            if let Some(name) = entry.item.preset()
                && !names.iter().any(|earlier| earlier == name)
            {
                names.push(name.into());
                saved_in.insert(name, source);
            }
        }
        let user = UserVariables::of_this_process().with_settings(self.bounds.clone(), self.config);
        let presets = Presets::choose(&names, program, own, &user)?;
        let origin = |preset: &str| match saved_in.get(preset) {
            Some(source) => format!("preset {preset} in {source}"),
            None => format!("preset {preset}"),
        };
        for granted in &presets.hosts {
            self.add_host(&granted.host, &origin(&granted.preset));
        }
        for passed in &presets.variables {
            let is_plain = passed.is_plain() && !self.asked.variables.contains(&passed.name);
            self.add_variable(&passed.name, &origin(&passed.preset));
            self.asked.plain.extend(is_plain.then(|| passed.name.clone()));
        }
        self.asked.presets = presets;
        Ok(())
    }

    fn add_flag(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Net(rule) => self.add_host(rule, COMMAND_LINE),
            Item::Env(name) if !is_set(name) => output::warning(&not_set(name)),
            Item::Env(name) => self.add_variable(name, COMMAND_LINE),
            Item::Read(path) => {
                let path = self.paths.absolute(path);
                if let Ok(secret) = self.paths.relative(&path)
                    && self.project.root.join(secret.as_os_str()).symlink_metadata().is_err()
                {
                    output::warning(&Error::new(format_args!("{secret} does not exist yet")));
                }
                self.add_read(&path, COMMAND_LINE)?;
            }
            // A service comes after the presets, which know their keys' hosts.
            Item::Preset(_) | Item::Hide(_) | Item::Service(_) => {}
        }
        Ok(())
    }

    /// A profile serves many machines or projects, so what this one lacks stops no run.
    fn add_saved(&mut self, item: &Item, source: Source, place: &str) -> Result<()> {
        let origin = &source.to_string();
        match item {
            Item::Net(rule) => self.add_host(rule, origin),
            Item::Env(name) if is_set(name) => self.add_variable(name, origin),
            // The settings name what any project might need.
            Item::Env(_) if source == Source::Settings => {}
            Item::Env(name) => output::warning(&not_set(name).at(place)),
            Item::Read(written) => {
                let path = project::expand_home(written, &self.project.root);
                if self.paths.relative(&path).is_err() && !path.exists() {
                    let why = format_args!("{item} is not granted, since the path does not exist");
                    output::warning(&Error::new(why).at(place));
                    return Ok(());
                }
                match self.add_read(&path, origin) {
                    // A directory that suits other projects may contain this one.
                    Err(error) if source == Source::Settings => output::warning(&error.at(place)),
                    added => added?,
                }
            }
            Item::Service(service) => {
                if let Err(error) = self.add_service(service, origin) {
                    output::warning(&error.at(format_args!("{place}: {item} is not granted")));
                }
            }
            // The policy has what is hidden.
            Item::Preset(_) | Item::Hide(_) => {}
        }
        Ok(())
    }

    fn add_host(&mut self, rule: &HostRule, origin: &str) {
        if self.asked.origins.add_target(&Target::Host(rule.clone()), origin) {
            self.asked.hosts.push(rule.clone());
        }
    }

    fn add_service(&mut self, asked: &Service, origin: &str) -> Result<()> {
        let (project, presets) = (self.project, Some(&self.asked.presets));
        let lookup = Lookup {
            project,
            presets,
            own_presets: Some(self.own_presets),
            is_saved: origin != COMMAND_LINE,
        };
        for service in lookup.complete(asked)? {
            if self.asked.origins.add_target(&Target::Service(service.clone()), origin) {
                self.asked.services.push(service);
            }
        }
        Ok(())
    }

    fn add_variable(&mut self, name: &str, origin: &str) {
        self.asked.plain.remove(name);
        if self.asked.origins.add_variable(name, origin) {
            self.asked.variables.push(name.into());
        }
    }

    fn add_read(&mut self, path: &Path, origin: &str) -> Result<()> {
        match self.paths.relative(path) {
            Ok(secret) => {
                if self.asked.origins.add_target(&Target::Secret(secret.clone()), origin) {
                    self.asked.secrets.push(secret);
                }
            }
            Err(_) => {
                let traced = self.bounds.readable(path)?;
                self.asked.origins.add_target(&Target::Read(traced.path.clone()), origin);
                self.asked.reads.push(traced);
            }
        }
        Ok(())
    }
}

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

fn not_set(name: &str) -> Error {
    Error::new(format_args!("{name} is not set, so it is not passed"))
}
