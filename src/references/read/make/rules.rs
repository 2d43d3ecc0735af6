//! A makefile's rules, and which of them could make a file.

use std::collections::HashMap;

use super::functions::{UNSET, is_wildcard, split_directory, stem, with_stem};
use super::syntax::Text;
use super::variables::Variables;
use crate::references::follow::At;
use crate::references::selection::Glob;
use crate::references::shell::UNKNOWN;

pub struct Rule {
    pub at: At,
    pub targets: Vec<Text>,
    /// Of a static pattern rule: the pattern that gives each target's stem.
    pub pattern: Option<Text>,
    pub prerequisites: Vec<Text>,
    pub recipe: Vec<Text>,
}

/// A rule as it applies to one target.
pub struct Use<'a> {
    pub rule: &'a Rule,
    pub stem: Text,
    pub prerequisites: Vec<Text>,
    /// Of a pattern rule: the prerequisites that have the stem in them. Make passes over the rule
    /// unless it can have these.
    pub conditions: Vec<Text>,
}

impl Use<'_> {
    pub fn matches_anything(&self) -> bool {
        self.rule.targets.iter().any(|target| target == b"%")
    }
}

#[derive(Default)]
pub struct Rules {
    all: Vec<Rule>,
    by_target: HashMap<Text, Vec<usize>>,
    /// The targets that have a `%` or a wildcard, each with its rule.
    patterns: Vec<(Text, usize)>,
}

/// Make takes `./a` and `a` for the same target.
fn plain(mut name: &[u8]) -> &[u8] {
    while let Some(rest) = name.strip_prefix(b"./") {
        name = rest;
    }
    name
}

/// The patterns of the target and the source of an old-fashioned rule such as `.c.o` or `.in`.
fn suffix_rule(target: &[u8]) -> Option<(Text, Text)> {
    let is_special = target.iter().all(|byte| !byte.is_ascii_lowercase());
    let rest = target.strip_prefix(b".").filter(|rest| !is_special && !rest.contains(&b'/'))?;
    let second = rest.iter().position(|&byte| byte == b'.').unwrap_or(rest.len());
    Some(([b"%", &rest[second..]].concat(), [b"%.", &rest[..second]].concat()))
}

impl Rules {
    pub fn add(&mut self, rule: Rule) {
        if let [target] = &rule.targets[..]
            && rule.prerequisites.is_empty()
            && let Some((target, source)) = suffix_rule(target)
        {
            let (at, recipe) = (rule.at.clone(), rule.recipe.clone());
            let (targets, prerequisites) = (vec![target], vec![source]);
            self.add(Rule { at, targets, pattern: None, prerequisites, recipe });
        }
        for target in rule.targets.iter().map(|target| plain(target)) {
            // A pattern rule without a recipe only cancels one of make's own.
            if target.contains(&b'%') && rule.recipe.is_empty() {
                continue;
            }
            if target.iter().any(|byte| *byte == b'%' || is_wildcard(byte)) {
                self.patterns.push((target.into(), self.all.len()));
            } else {
                self.by_target.entry(target.into()).or_default().push(self.all.len());
            }
        }
        self.all.push(rule);
    }

    /// What make makes when it is asked for nothing.
    pub fn first_goal(&self) -> Option<Text> {
        let is_goal = |name: &&Text| !name.starts_with(b".") && !name.contains(&b'%');
        self.all.iter().flat_map(|rule| &rule.targets).find(is_goal).cloned()
    }

    /// Whether a rule has this very name for its target.
    pub fn has_own(&self, target: &[u8]) -> bool {
        self.by_target.contains_key(plain(target))
    }

    /// `variables` pays for the search. There are no rules once it cannot.
    pub fn for_target(&self, target: &[u8], variables: &mut Variables) -> Vec<Use<'_>> {
        if !variables.spend_on_search(self.patterns.len()) {
            return Vec::new();
        }
        let target = plain(target);
        let mut explicit = self.by_target.get(target).cloned().unwrap_or_default();
        let mut uses = Vec::new();
        for (pattern, nth) in &self.patterns {
            if pattern.contains(&b'%') {
                uses.extend(implicit_use(&self.all[*nth], pattern, target));
            } else if pattern == target
                || names_something(pattern) && Glob::new(pattern).matches(target)
            {
                explicit.push(*nth);
            }
        }
        for rule in explicit.into_iter().map(|nth| &self.all[nth]) {
            let stem = rule.pattern.as_ref().and_then(|pattern| stem(plain(pattern), target));
            let stem = stem.unwrap_or_default();
            let prerequisites = rule.prerequisites.iter().map(|name| with_stem(name, &stem));
            let prerequisites = prerequisites.collect();
            uses.push(Use { rule, stem, prerequisites, conditions: Vec::new() });
        }
        uses
    }
}

/// Whether any of the file's own name is known, or else its directory.
pub fn names_something(word: &[u8]) -> bool {
    let name = split_directory(word).1;
    let is_anywhere = matches!(word.first(), Some(&(UNKNOWN | UNSET)));
    name.contains(&b'*') && !is_anywhere || !name.iter().all(is_wildcard)
}

fn implicit_use<'a>(rule: &'a Rule, pattern: &[u8], target: &[u8]) -> Option<Use<'a>> {
    // A pattern with no slash is matched against the name, and the directory is put back after.
    let (directory, name) =
        if pattern.contains(&b'/') { (&b""[..], target) } else { split_directory(target) };
    let stem = stem(pattern, name)?;
    let (derived, fixed): (Vec<_>, Vec<_>) =
        rule.prerequisites.iter().cloned().partition(|name| name.contains(&b'%'));
    let conditions: Vec<_> =
        derived.iter().map(|name| [directory, &with_stem(name, &stem)].concat()).collect();
    let prerequisites = [conditions.clone(), fixed].concat();
    Some(Use { rule, stem: [directory, &stem].concat(), prerequisites, conditions })
}
