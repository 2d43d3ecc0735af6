//! `--allow`: only the named paths are writable. Names are compared exactly, because here a folded
//! match would loosen.

use super::Builtin;
use super::glob::{Glob, Pattern};
use super::packs::PACKS;
use super::site::{Effect, Site};
use super::subject::{Finding, Subject};
use crate::error::{Error, Result};

pub struct Allow(Vec<Pattern>);

impl Allow {
    /// `None` if there are no globs, which restricts nothing.
    pub fn new(site: &Site, globs: &[String]) -> Result<Option<Self>> {
        let mut patterns = Vec::new();
        for text in globs {
            let text = if matches!(text.as_str(), "." | "./") { "**" } else { text };
            let mut glob = Glob::try_from(text.to_owned()).map_err(|cause| {
                Error::new(format_args!("--allow: {cause}"))
                    .hint("give a path or glob relative to the project's root, such as 'src/**'")
            })?;
            site.place(&mut glob, Effect::Loosens).map_err(|fault| {
                Error::new(format_args!("--allow: bad glob: {fault}")).hint(site.advice())
            })?;
            patterns.extend(glob.alternatives().map(|text| Pattern::new(text).anchored()));
        }
        Ok((!patterns.is_empty()).then_some(Self(patterns)))
    }

    /// The verdict on a path that is not allowed.
    pub fn restrict(&self, subject: &Subject) -> Option<Finding<'static>> {
        if self.0.iter().any(|pattern| allows(pattern, subject)) {
            return None;
        }
        let scratch = subject.raw.split_last().and_then(|(_, parent)| {
            self.0.iter().find(|pattern| !pattern.dir && pattern.matches_in(parent))?;
            PACKS.swap.leaf(subject, 0).or_else(|| PACKS.temporary.leaf(subject, 0))
        });
        Some(scratch.unwrap_or(Builtin::Allow.into()))
    }
}

fn allows(pattern: &Pattern, subject: &Subject) -> bool {
    let names =
        |depth| (subject.is_dir(depth) || !pattern.dir) && pattern.matches(&subject.raw[..depth]);
    (1..=subject.depth()).any(names)
        || subject.shape.is_dir() && subject.depth() > 0 && pattern.matches_beneath(subject.raw)
}
