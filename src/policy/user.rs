//! The user's and the project's rule files: loading them, and laying them over another verdict.

use super::example::Details;
use super::format::Source;
use super::hidden::Hiding;
use super::layer::{Hit, Layer, Style};
use super::site::{Effect, Misplaced, Site};
use super::subject::{Finding, Subject};
use super::{RuleFile, Verdict};
use crate::error::Result;

/// Which projects a rule file is for.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    AllProjects,
    ThisProject,
}

/// What rule files say of writes, and what they hide.
pub struct Rules {
    pub layer: Layer,
    pub hidings: Vec<Hiding>,
}

impl Rules {
    fn new(sources: &[Source]) -> Self {
        Self { layer: Layer::new(Style::User, sources), hidings: Hiding::of_rules(sources) }
    }
}

/// Rules that may loosen or tighten. The last one that matches wins.
pub fn trusted<'a>(
    site: &Site,
    for_all_projects: Option<&'a RuleFile>,
    files: impl Iterator<Item = &'a RuleFile>,
) -> Result<Rules> {
    let mut sources = Vec::new();
    if let Some(file) = for_all_projects {
        sources = load(site, file, Scope::AllProjects)?;
    }
    for file in files {
        sources.extend(load(site, file, Scope::ThisProject)?);
    }
    Ok(Rules::new(&sources))
}

/// Rules that may only tighten. The strictest one that matches wins.
pub fn tightening(site: &Site, file: Option<&RuleFile>) -> Result<Rules> {
    let Some(file) = file else { return Ok(Rules::new(&[])) };
    let mut sources = load(site, file, Scope::ThisProject)?;
    if let Some(loose) = sources.iter().find(|source| source.verdict == Verdict::Pass) {
        return Err(file
            .error_in(loose, "says `pass`, but rules inside the project may only tighten")
            .hint("move the rule to ~/.config/holdfs/rules.ron, or to a file named by --rules"));
    }
    sources.sort_by_key(|source| source.verdict);
    Ok(Rules::new(&sources))
}

fn load<'a>(site: &Site, file: &'a RuleFile, scope: Scope) -> Result<Vec<Source<'a>>> {
    let mut sources = file.parse()?;
    for source in &mut sources {
        match place(site, source) {
            Ok(()) => check_examples(file, source)?,
            // The glob and the rule's examples are for another project.
            Err(Misplaced::Outside(_)) if scope == Scope::AllProjects => {}
            Err(fault) => {
                let error = file.error_in(source, format_args!("has a bad glob: {fault}"));
                return Err(error.hint(site.advice()));
            }
        }
    }
    Ok(sources)
}

/// Places every glob of a rule that can be placed, and returns the worst fault among the others.
fn place(site: &Site, source: &mut Source) -> Result<(), Misplaced> {
    let (of_globs, of_exceptions) = match source.verdict {
        Verdict::Pass => (Effect::Loosens, Effect::Tightens),
        _ => (Effect::Tightens, Effect::Loosens),
    };
    let globs = source.globs.iter_mut().map(|glob| site.place(glob, of_globs));
    let exceptions = source.except.iter_mut().map(|glob| site.place(glob, of_exceptions));
    globs.chain(exceptions).filter_map(Result::err).max().map_or(Ok(()), Err)
}

/// Checks a rule's examples against that rule alone, so that no other file can break them.
fn check_examples(file: &RuleFile, source: &Source) -> Result<()> {
    let alone = Layer::new(Style::User, [source]);
    if let Some(missed) = source.examples.iter().find(|it| !claims(&alone, &it.0)) {
        let fault = format_args!("does not match its example \"{}\"", missed.0.path);
        return Err(file.error_in(source, fault));
    }
    if let Some(caught) = source.counter_examples.iter().find(|it| claims(&alone, &it.0)) {
        let fault = format_args!("matches its counter-example \"{}\"", caught.0.path);
        return Err(file.error_in(source, fault));
    }
    Ok(())
}

fn claims(layer: &Layer, example: &Details) -> bool {
    let found = |subject: &Subject| layer.nearest(subject, 0).is_some();
    Subject::with(&example.path, example.shape(), example, found)
}

/// What `layer` makes of the verdict `below`. A tree stays whole: a rule reaches into one only if it
/// matches the tree's root, denies, or makes part of a held tree private.
pub fn overrule<'a>(layer: &'a Layer, subject: &Subject, below: Finding<'a>) -> Finding<'a> {
    if layer.is_empty() {
        return below;
    }
    let mut tree = below.tree;
    let mut best: Option<Hit> = None;
    for mut hit in (1..=subject.depth()).filter_map(|depth| layer.at(subject, 0, depth)) {
        let outranked = best.is_some_and(|best| {
            best.order > hit.order
                || best.finding.tree.is_some() && hit.finding.verdict != Verdict::Deny
        });
        if outranked {
            continue;
        }
        if tree == Some(hit.depth) {
            if hit.finding.verdict == Verdict::Hold && subject.is_dir(hit.depth) {
                hit.finding.tree = tree;
            }
            tree = None;
        }
        best = Some(hit);
    }
    let prevails = |hit: &Hit| match (tree, hit.finding.verdict) {
        (None, _) | (_, Verdict::Deny) => true,
        (Some(root), Verdict::Private) => hit.depth < root || below.verdict == Verdict::Hold,
        _ => false,
    };
    best.filter(prevails).map_or(below, |hit| hit.finding)
}
