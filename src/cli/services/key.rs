//! Finds the hosts of the keys that `--key` names, and keeps their values from the jail.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::{env, slice};

use super::Lookup;
use crate::error::{Error, Result};
use crate::jail::services::KeyRule;
use crate::jail::{Bounds, Extent, HostRule, Presets, Service, UserVariables};
use crate::keys::Secret;
use crate::mask::{SHORTEST, Variable};
use crate::profile::UserSetup;

/// All that `gh` needs for issues and pull requests. With `github.com`, git could push too.
const GITHUB_API: &str = "api.github.com:443";

/// A variable, and the hosts that its key is meant for.
type Meant = (String, Vec<HostRule>);

/// One rule for each variable and host.
pub fn look_up(rule: &KeyRule, lookup: &Lookup) -> Result<Vec<KeyRule>> {
    let keys = match keys_of_preset(rule, lookup)? {
        // The person may have logged in instead.
        Some(keys) if keys.is_empty() && !lookup.is_saved => {
            return Err(Error::new(format_args!("none of the keys of the preset {rule} is set"))
                .hint("export one in the shell that runs this command; a login needs no --key"));
        }
        Some(keys) => keys,
        None => vec![(rule.name.clone(), hosts_of(rule, lookup)?)],
    };
    let mut rules = Vec::new();
    for (name, hosts) in keys {
        check_swappable(&name)?;
        let value = secret(&name)?;
        // A key with a dot in it parses as a host, which is shown and recorded.
        let is_the_value = |domain: &str| domain.eq_ignore_ascii_case(value.expose());
        if rule.host.as_ref().and_then(HostRule::domain).is_some_and(is_the_value) {
            return Err(KeyRule::not_a_host(&rule.name));
        }
        if hosts.is_empty() {
            return Err(no_known_host(&name));
        }
        let rule = |host: HostRule| KeyRule { name: name.clone(), host: Some(host.for_tls()) };
        rules.extend(hosts.into_iter().map(rule));
    }
    Ok(rules)
}

pub fn meaning(rule: &KeyRule, lookup: &Lookup) -> Result<String> {
    let describe = |(name, hosts): &Meant| {
        let hosts = Vec::from_iter(hosts.iter().map(|host| host.clone().for_tls().to_string()));
        if hosts.is_empty() {
            return format!("your {name} has no known host, and is not granted");
        }
        format!("your {name} is sent to {}", hosts.join(", "))
    };
    let sent = match keys_of_preset(rule, lookup)? {
        Some(keys) if keys.is_empty() => {
            let hosts = preset(rule, lookup)?.into_iter().flat_map(|preset| preset.hosts);
            let hosts = Vec::from_iter(hosts.map(|granted| granted.host.to_string()));
            format!(
                "once you set one of its keys, that is sent to its host among {}",
                hosts.join(", ")
            )
        }
        Some(keys) => Vec::from_iter(keys.iter().map(describe)).join("; "),
        None => describe(&(rule.name.clone(), hosts_of(rule, lookup)?)),
    };
    Ok(format!("{sent}; the agent can do there all that a key allows"))
}

/// The variables that a rule keeps out of the jail, whether or not it can be granted.
pub fn kept_outside(rule: &KeyRule, lookup: &Lookup) -> Result<Vec<String>> {
    Ok(match keys_of_preset(rule, lookup)? {
        Some(keys) => keys.into_iter().map(|(name, _)| name).collect(),
        None => vec![rule.name.clone()],
    })
}

/// Whether the variable `other` has the value of the variable `name` in it.
pub fn is_copied_in(name: &str, other: &str) -> bool {
    let [key, value] = [name, other].map(|name| env::var_os(name).unwrap_or_default());
    let key = key.as_bytes().trim_ascii();
    key.len() >= SHORTEST && has(&value, key)
}

fn has(text: &OsStr, key: &[u8]) -> bool {
    text.as_bytes().windows(key.len()).any(|part| part == key)
}

/// The keys among `services`, to be masked. It fails if the jail's command would have one.
pub fn to_mask(services: &[Service], command: &[OsString]) -> Result<Vec<Variable>> {
    let mut all = Vec::new();
    for KeyRule { name, .. } in services.iter().filter_map(Service::key) {
        let variable = secret(name)?.to_mask(name);
        if command.iter().any(|word| has(word, &variable.value)) {
            return Err(Error::new(format_args!("the command has the value of {name} in it"))
                .hint(format_args!(
                    "let a shell in the jail fill it in: sh -c '... \"${name}\" ...'"
                )));
        }
        all.push(variable);
    }
    Ok(all)
}

/// What the banner says of the real keys among the variables that a jail is passed.
pub fn note_on_passed(passed: &[String], presets: &Presets) -> Option<String> {
    let (mut names, mut options) = (Vec::new(), Vec::new());
    for name in
        passed.iter().filter(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
    {
        let of_preset = presets.variables.iter().find(|variable| variable.name == *name);
        let is_known = of_preset.is_some_and(|variable| variable.is_key()) || is_githubs(name);
        let is_named_so = ["_KEY", "_TOKEN"].iter().any(|ending| name.ends_with(ending));
        if !is_known && (!is_named_so || of_preset.is_some_and(|variable| variable.is_plain())) {
            continue;
        }
        names.push(name.as_str());
        if check_swappable(name).and_then(|()| secret(name)).is_ok() {
            options.push(format!("--key {name}{}", if is_known { "" } else { "=HOST" }));
        }
    }
    let mut note = format!("the agent can read the real {}", names.join(", "));
    if !options.is_empty() {
        note += &format!("; `{}` gives it a placeholder", options.join(" "));
    }
    (!names.is_empty()).then_some(note)
}

fn secret(name: &str) -> Result<Secret> {
    Secret::new(name, env::var_os(name).as_deref())
}

fn check_swappable(name: &str) -> Result<()> {
    let (why, instead) = match name {
        "AWS_ACCESS_KEY_ID" | "AWS_SECRET_ACCESS_KEY" | "AWS_SESSION_TOKEN" => (
            "AWS's clients sign each request with these keys",
            "use AWS_BEARER_TOKEN_BEDROCK and unset the others",
        ),
        _ if name.ends_with("_HEADERS") => {
            ("it holds whole headers", "name each of the other keys with --key")
        }
        _ => return Ok(()),
    };
    Err(Error::new(format_args!("a placeholder cannot stand for {name}: {why}"))
        .hint(format_args!("{instead}, or leave out --key, so that the agent gets the value")))
}

fn no_known_host(name: &str) -> Error {
    Error::new(format_args!("no host is known for the key {name}"))
        .hint(format_args!("name the one that may get it, as in --key {name}=api.example.com"))
}

fn is_githubs(name: &str) -> bool {
    let is_elsewhere = env::var_os("GH_HOST").is_some_and(|host| host != "github.com");
    ["GH_TOKEN", "GITHUB_TOKEN"].contains(&name) && !is_elsewhere
}

/// `None` if the rule names no preset.
fn preset(rule: &KeyRule, lookup: &Lookup) -> Result<Option<Presets>> {
    let names = slice::from_ref(&rule.name);
    let own = match lookup.own_presets {
        Some(own) => own,
        None => &UserSetup::read()?.presets,
    };
    if Presets::check_names(names, own).is_err() {
        return Ok(None);
    }
    let user =
        UserVariables::of_this_process().with_settings(Bounds::of(lookup.project)?, Extent::All);
    Presets::choose(names, OsStr::new(""), own, &user).map(Some)
}

/// Those that are set, or `None` if the rule names no preset.
fn keys_of_preset(rule: &KeyRule, lookup: &Lookup) -> Result<Option<Vec<Meant>>> {
    let Some(mut keys) = preset(rule, lookup)?.map(|preset| preset.keys()) else { return Ok(None) };
    // The run may read fewer of the agent's settings, and so have other keys and hosts.
    if let Some(run) = lookup.presets.filter(|run| run.names.contains(&rule.name)) {
        let is_the_presets = |(name, _): &Meant| {
            Presets::has_key(&rule.name, name) || keys.iter().any(|(other, _)| other == name)
        };
        keys = run.keys().into_iter().filter(is_the_presets).collect();
    }
    if let Some(host) = &rule.host {
        keys.iter_mut().for_each(|(_, hosts)| *hosts = vec![host.clone()]);
    }
    Ok(Some(keys))
}

/// The host that the rule names, or else those of the run's presets, or else those of the first
/// built-in preset that has the key.
fn hosts_of(rule: &KeyRule, lookup: &Lookup) -> Result<Vec<HostRule>> {
    let name = &rule.name;
    let known_to = |presets: &Presets| {
        presets.keys().into_iter().find(|(key, _)| key == name).map(|(_, hosts)| hosts)
    };
    if let Some(host) = &rule.host {
        return Ok(vec![host.clone()]);
    }
    if let Some(hosts) = lookup.presets.and_then(known_to) {
        return Ok(hosts);
    }
    if is_githubs(name) {
        return Ok(vec![GITHUB_API.parse()?]);
    }
    // `trust` shows the host even while the variable is not set.
    let user = UserVariables::of_this_process().assuming_set(name);
    let user = user.with_settings(Bounds::of(lookup.project)?, Extent::All);
    for preset in Presets::built_in().filter(|preset| Presets::has_key(preset, name)) {
        let presets = Presets::choose(&[preset.into()], OsStr::new(""), &[], &user)?;
        if let Some(hosts) = known_to(&presets) {
            return Ok(hosts);
        }
    }
    Ok(Vec::new())
}
