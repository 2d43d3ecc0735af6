//! Says what the differences between two documents do, the weightiest first.

use std::collections::HashSet;

use super::pattern::Step;
use super::spec::{Effect, Spec};
use crate::policy::inspect::document::Value;
use crate::policy::inspect::sources::{Dependency, Notation};

/// How many characters of a value a sentence quotes.
const QUOTED: usize = 80;

/// Never empty, unless `places` is.
pub fn sentences(spec: &Spec, old: &Value, new: &Value, places: &[Vec<Step>]) -> Vec<String> {
    let (unknown, plain_dependency) = (spec.effects.len(), spec.effects.len() + 1);
    let (mut seen, mut ranked) = (HashSet::new(), Vec::new());
    for place in places {
        let known = spec.effects.iter().enumerate().find_map(|(rank, effect)| {
            let mut starts = (1..=place.len()).map(|depth| &place[..depth]);
            Some((rank, effect, starts.find(|at| applies(effect, at, [old, new]))?))
        });
        let at = known.map_or(&place[..], |it| it.2);
        if !seen.insert(at) {
            continue;
        }
        let sides = [old, new].map(|it| it.at(keys(at)));
        let Some((rank, effect, _)) = known else {
            ranked.push((unknown, not_allowed(spec, at, sides)));
            continue;
        };
        if effect.each {
            let items = changed_items(&effect.says, sides);
            ranked.extend(items.is_empty().then(|| (unknown, not_allowed(spec, at, sides))));
            ranked.extend(items.into_iter().map(|text| (rank, text)));
            continue;
        }
        let key = keys(at).last().unwrap_or_default();
        let says = effect.says.replace("{}", key);
        match effect.dependency.map(|it| dependencies(it, &says, key, sides)) {
            Some(found) if !found.is_empty() => {
                ranked.extend((found.into_iter()).map(|(text, is_marked)| {
                    (if is_marked { rank } else { plain_dependency }, text)
                }))
            }
            Some(_) => ranked.push((plain_dependency, not_allowed(spec, at, sides))),
            None => {
                let value = sides[1].filter(|it| sides[0] != Some(it));
                let value = value.map(|it| format!(": {}", quote(it))).unwrap_or_default();
                ranked.push((rank, format!("{} {says}{value}", verb(sides))));
            }
        }
    }
    ranked.sort_by_key(|it| it.0);
    ranked.into_iter().map(|it| it.1).collect()
}

/// One sentence for each item that a list gains or loses.
fn changed_items(says: &str, sides: [Option<&Value>; 2]) -> Vec<String> {
    let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
    let [old, new] =
        sides.map(|side| Vec::from_iter(side.into_iter().flat_map(Value::items).map(text)));
    let only_in = |these: &[String], those: &[String], verb: &str| {
        let those: HashSet<_> = those.iter().collect();
        let only = these.iter().filter(|item| !those.contains(item));
        Vec::from_iter(only.map(|item| format!("{verb} {}", says.replace("{}", &shorten(item)))))
    };
    [only_in(&new, &old, "adds"), only_in(&old, &new, "removes")].concat()
}

fn keys<'a>(at: &[Step<'a>]) -> impl Iterator<Item = &'a str> {
    at.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None })
}

fn applies(effect: &Effect, at: &[Step], documents: [&Value; 2]) -> bool {
    let is_around_another = || {
        let key = keys(at).last().unwrap_or_default();
        let other = key.strip_prefix("pre").or(key.strip_prefix("post"));
        documents.iter().any(|it| it.at(keys(&at[..at.len() - 1]).chain(other)).is_some())
    };
    effect.keys.matches(at) && (!effect.around || is_around_another())
}

fn verb<T: PartialEq>(sides: [Option<&T>; 2]) -> &'static str {
    match sides {
        [None, _] => "adds",
        [_, None] => "removes",
        [old, new] if old == new => "reorders",
        _ => "changes",
    }
}

pub fn shorten(text: &str) -> String {
    match text.char_indices().nth(QUOTED) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

fn quote(value: &Value) -> String {
    shorten(&value.to_string())
}

fn not_allowed(spec: &Spec, at: &[Step], sides: [Option<&Value>; 2]) -> String {
    let name = match at {
        [] => "the top level".into(),
        _ => format!("`{}`", keys(at).collect::<Vec<_>>().join(".")),
    };
    let verb = verb(sides);
    match sides {
        [Some(Value::Table(_)), Some(Value::Table(_))] => {
            format!("reorders the keys of {name}, whose order can matter")
        }
        _ if spec.is_fixed(at) => format!("{verb} {name}, whose presence changes what tools do"),
        [_, Some(new)] if spec.knows(at) && !spec.allows(at, new) => {
            format!("sets {name} to {}, a value that is not known to be inert", quote(new))
        }
        [Some(old), _] if spec.knows(at) => {
            format!("{verb} {name}, whose value {} is not known to be inert", quote(old))
        }
        _ => format!("{verb} {name}, which is not known to be inert"),
    }
}

/// Each sentence with whether it names a source other than the usual registry.
fn dependencies(
    notation: Notation,
    noun: &str,
    key: &str,
    sides: [Option<&Value>; 2],
) -> Vec<(String, bool)> {
    let [old, new] = sides.map(|it| it.map(|it| notation.read(key, it)).unwrap_or_default());
    let only_in = |these: &[Dependency], those: &[Dependency]| {
        let those: HashSet<_> = those.iter().collect();
        these.iter().filter(|it| !those.contains(it)).cloned().collect::<Vec<_>>()
    };
    let (mut removed, added) = (only_in(&old, &new), only_in(&new, &old));
    let mut found = Vec::new();
    for new in added {
        let name = &new.name;
        let text = match removed.iter().position(|it| it.name == *name).map(|at| removed.remove(at))
        {
            Some(old) => format!("changes {noun} `{name}`: {} -> {}", old.terms(), new.terms()),
            None => format!("adds {noun} `{name}` {}", new.terms()),
        };
        found.push((text, new.source.is_some()));
    }
    found.extend(removed.iter().map(|it| (format!("removes {noun} `{}`", it.name), false)));
    found
}
