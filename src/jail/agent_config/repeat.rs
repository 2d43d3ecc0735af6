//! Rules that go in a second place, because the agent may ignore them in the first.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::description::{Description, Settings};
use super::document::{Table, Value};
use super::filter::{self, Filtered};
use super::gather::{Found, Item, Role, USERS};
use super::{ProjectPaths, Report, short};
use crate::error::{Error, Result};

/// The settings files of a run, by their names in the copy.
pub type AllSettings<'a> = BTreeMap<PathBuf, (Found<'a>, Filtered<Table>)>;

/// Repeats the user's rules in `/etc`, where the agent cannot touch them. Returns the new files.
pub fn users_rules_as_policy(settings: &mut AllSettings) -> Vec<Item> {
    let mut repeated = Vec::new();
    for (file, users) in settings.values() {
        let Role::Settings(Settings { enforced: Some(enforced), .. }) = file.role else { continue };
        let mut kept = Table::default();
        for part in enforced.keys.iter().filter_map(|keys| part(&users.kept, keys)) {
            kept.overlay(&part);
        }
        if !kept.0.is_empty() {
            let rules = Filtered { kept, tokens: Vec::new() };
            repeated.push((enforced.path.0.clone(), (file.clone(), rules)));
        }
    }
    let item = |name: &PathBuf| Item { name: name.clone(), known_as: Path::new("/").join(name) };
    let items = repeated.iter().map(|(name, _)| item(name)).collect();
    settings.extend(repeated);
    items
}

/// Repeats each rule that forbids something beneath `~` with the path of the host's `home`. In the
/// jail `~` is the private home, while the project and the grants are at the host's paths.
pub fn rules_for_hosts_home(table: &mut Table, home: &str) {
    let twin = |rule: &str| match rule.split_once("(~/") {
        // In a rule for a file, one slash would mean the directory of the settings.
        Some((tool, rest)) if tool != "Bash" => Some(format!("{tool}(/{home}/{rest}")),
        _ => ["~/", "$HOME/"]
            .iter()
            .find(|start| rule.contains(**start))
            .map(|start| rule.replace(start, &format!("{home}/"))),
    };
    forbidding_rules(table, &twin);
}

/// Adds the `twin` of each rule that forbids something, if it has one.
pub fn forbidding_rules(table: &mut Table, twin: &dyn Fn(&str) -> Option<String>) {
    let forbids = |word: &str| ["ask", "deny", "denyRead", "denyWrite", "none"].contains(&word);
    for (key, mut value) in std::mem::take(&mut table.0) {
        let mut twin_key = None;
        match &mut value {
            Value::Table(inner) => forbidding_rules(inner, twin),
            Value::List(rules) if forbids(&key) => {
                let twins = rules.iter().filter_map(|rule| match rule {
                    Value::Text(rule) => twin(rule).map(Value::Text),
                    _ => None,
                });
                let twins = Vec::from_iter(twins.filter(|twin| !rules.contains(twin)));
                rules.extend(twins);
            }
            Value::Text(verdict) if forbids(verdict) => twin_key = twin(&key),
            _ => {}
        }
        table.0.extend(twin_key.map(|key| (key, value.clone())));
        table.0.insert(key, value);
    }
}

/// A table with only what `keys`, such as `permissions.deny`, leads to.
fn part(table: &Table, keys: &str) -> Option<Table> {
    let (key, rest) = keys.split_once('.').unwrap_or((keys, ""));
    let value = match table.0.get(key)? {
        value if rest.is_empty() => value.clone(),
        Value::Table(inner) => Value::Table(part(inner, rest)?),
        _ => return None,
    };
    Some(Table([(key.into(), value)].into()))
}

/// Repeats the organisation's files in the home, for an agent that skips those that root does not
/// own. Nothing in a jail belongs to root.
pub fn policy_as_users<'a>(
    description: &Description,
    files: &mut BTreeMap<PathBuf, Found<'a>>,
    settings: &mut AllSettings<'a>,
    report: &mut Report,
) -> Result<()> {
    let is_repeated = |path: &Path| !path.as_os_str().is_empty();
    for policy in description.organisation.iter().filter(|policy| is_repeated(&policy.in_home)) {
        let place = Path::new(USERS).join(&*policy.in_home);
        let Some(file) = files.get(&policy.path.0) else {
            let within = files.iter().filter(|(name, _)| name.parent() == Some(&policy.path.0));
            let guards = Vec::from_iter(within.map(|(name, file)| {
                let mut own_name = OsString::from("organisation-");
                own_name.push(name.file_name().unwrap_or_default());
                (place.join(own_name), Found { role: Role::Guard, ..file.clone() })
            }));
            report.warnings.extend(guards.first().map(|(_, file)| demoted(file)));
            files.extend(guards);
            continue;
        };
        let mut own = match filter::settings(file, &Settings::default(), &ProjectPaths::default()) {
            Ok(filtered) => filtered.kept,
            Err(refusal) => {
                report.refuse(file, &refusal)?;
                continue;
            }
        };
        let empty = || (file.clone(), Filtered { kept: Table::default(), tokens: Vec::new() });
        let (_, users) = settings.entry(place).or_insert_with(empty);
        if policy.defaults {
            std::mem::swap(&mut own, &mut users.kept);
        } else {
            report.warnings.push(demoted(file));
        }
        users.kept.overlay(&own);
    }
    Ok(())
}

fn demoted(file: &Found) -> Error {
    let file = short(&file.known_as);
    Error::new(format_args!("{file} has only the rank of your own settings in the jail"))
        .hint("the agent skips a policy that root does not own, so it is also in the private home")
}

#[cfg(test)]
mod tests {
    use super::super::document::Syntax;
    use super::*;

    #[test]
    fn only_rules_that_forbid_are_repeated_for_the_hosts_home() {
        let rules = br#"{"allow": ["Read(~/a)"], "deny": ["Read(~/b/**)", "Bash(rm ~/c:*)"],
            "read": {"~/d": "deny", "~/e": "allow"}}"#;
        let mut table = Syntax::Json.parse(rules).unwrap();
        rules_for_hosts_home(&mut table, "/h");
        let expected = br#"{"allow": ["Read(~/a)"],
            "deny": ["Read(~/b/**)", "Bash(rm ~/c:*)", "Read(//h/b/**)", "Bash(rm /h/c:*)"],
            "read": {"/h/d": "deny", "~/d": "deny", "~/e": "allow"}}"#;
        assert_eq!(Ok(table), Syntax::Json.parse(expected));
    }
}
