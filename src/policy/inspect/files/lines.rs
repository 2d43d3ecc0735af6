//! Files whose lines stand alone: `.gitattributes` and version files.

use std::collections::HashSet;

use super::describe::shorten;
use super::pattern::Step;
use super::spec::Spec;
use crate::policy::inspect::document::Value;

/// Tools with a line buffer, such as git before 2.39.1, take the rest of a long line for a new one.
const LONG_LINE: usize = 1000;

pub fn reasons(spec: &Spec, old: &str, new: &str) -> Vec<String> {
    let (old, new) = (active(spec, old), active(spec, new));
    let only_in = |these: &[&str], those: &[&str], verb: &str| {
        let those: HashSet<_> = those.iter().collect();
        let only = these.iter().filter(|it| !those.contains(it));
        only.map(|it| format!("{verb} {}", describe(spec, it))).collect::<Vec<_>>()
    };
    let mut reasons = [only_in(&new, &old, "adds"), only_in(&old, &new, "removes")].concat();
    if reasons.is_empty() && old != new {
        reasons.push("reorders or repeats lines whose order can matter".into());
    }
    reasons
}

/// The lines that are not on the allowlist.
fn active<'a>(spec: &Spec, text: &'a str) -> Vec<&'a str> {
    let active = text.lines().filter_map(|whole| {
        let line = whole.trim_matches([' ', '\t']);
        match whole.len() {
            LONG_LINE.. => Some(whole),
            _ if line.is_empty() || spec.allows(&[], &Value::String(line.into())) => None,
            _ => Some(line),
        }
    });
    active.collect()
}

fn describe(spec: &Spec, line: &str) -> String {
    let effect = spec.effects.iter().find(|it| it.keys.matches(&[Step::Key(line)]));
    let says = effect.map_or("`{}`, which is not known to be inert", |it| &it.says);
    says.replace("{}", &shorten(line))
}
