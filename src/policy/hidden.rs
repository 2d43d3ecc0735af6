//! The files that the user hides, with `--hide` or with `secret: true` in a rule file.
//!
//! These rules are kept apart from those that give verdicts, so that no later rule can undo one.

use std::sync::Arc;

use super::defaults::SQLITE_SIDE_FILES;
use super::format::Source;
use super::glob::Glob;
use super::layer::{Layer, Style};
use super::site::{Effect, Site};
use super::subject::Subject;
use super::{Context, RuleInfo, Verdict, fold, ids};
use crate::error::{Error, Result};
use crate::path::RelPath;
use crate::version::Shape;

/// One `--hide` glob, or one rule with `secret: true`.
pub struct Hiding {
    /// The glob as it was typed, or "rule" and the rule's id.
    label: String,
    rule: Arc<RuleInfo>,
    layer: Layer,
    /// All that decides which files it matches.
    terms: String,
    /// The project's path from the directory where the globs start.
    project: RelPath,
}

/// The paths in git's index, in order.
pub struct Staged(Vec<RelPath>);

impl Staged {
    pub fn new(paths: Vec<RelPath>) -> Self {
        Self(paths)
    }

    pub fn paths(&self) -> &[RelPath] {
        &self.0
    }
}

impl Context for Staged {
    fn exists(&self, _: &RelPath) -> bool {
        true
    }

    fn exists_real(&self, _: &RelPath) -> bool {
        true
    }

    fn tracked(&self, path: &RelPath) -> bool {
        self.0.binary_search(path).is_ok()
    }
}

/// Answers for the file, whichever directory above it a glob matched. Otherwise one tracked file
/// would reveal its untracked neighbours.
struct OfFile<'a>(&'a RelPath, &'a dyn Context);

impl Context for OfFile<'_> {
    fn exists(&self, _: &RelPath) -> bool {
        true
    }

    fn exists_real(&self, _: &RelPath) -> bool {
        true
    }

    fn tracked(&self, _: &RelPath) -> bool {
        self.1.tracked(self.0)
    }
}

impl Hiding {
    pub(super) fn of_flag(site: &Site, text: &str) -> Result<Self> {
        let mut glob = Glob::try_from(text.to_owned()).map_err(|cause| {
            Error::new(format_args!("--hide: {cause}"))
                .hint("give a path or glob relative to the project's root, such as 'customers/'")
        })?;
        site.place(&mut glob, Effect::Tightens).map_err(|fault| {
            Error::new(format_args!("--hide: bad glob: {fault}")).hint(site.advice())
        })?;
        let source = Source {
            id: "hide",
            globs: vec![glob],
            files: Vec::new(),
            executable: false,
            verdict: Verdict::Hold,
            reason: format!("It is hidden from the agent by --hide {text}."),
            tool: None,
            trigger: None,
            except: Vec::new(),
            beside: Vec::new(),
            untracked: false,
            secret: true,
            tree: false,
            rebuild: None,
            per_view: false,
            examples: Vec::new(),
            counter_examples: Vec::new(),
        };
        Ok(Self::new(text.into(), &source))
    }

    /// One for each rule that has `secret: true`.
    pub(super) fn of_rules(sources: &[Source]) -> Vec<Self> {
        let secret = sources.iter().filter(|source| source.secret);
        secret.map(|source| Self::new(format!("rule {}", source.id), source)).collect()
    }

    fn new(label: String, source: &Source) -> Self {
        let layer = Layer::new(Style::User, [source]);
        let written = RuleInfo::clone(layer.infos().next().expect("it has one rule"));
        let rule =
            RuleInfo { id: ids::for_hiding(source.id), rebuild: None, per_view: false, ..written };
        let terms = format!("{:?}", (&source.globs, &source.except, source.untracked));
        Self { label, rule: rule.into(), layer, terms, project: RelPath::root() }
    }

    /// The same, for a rule file that lies above the project.
    pub(super) fn above(self, project: &RelPath) -> Self {
        Self { project: project.clone(), ..self }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (&self.terms, &self.project) == (&other.terms, &other.project)
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// The rule, if it hides a file of any name in the directory `dir`.
    pub fn rule_beneath(&self, dir: &RelPath, context: &dyn Context) -> Option<&Arc<RuleInfo>> {
        self.rule(&dir.join("any name").ok()?, context)
    }

    /// The rule, if it hides a file at `path`, or the file whose content a program keeps there.
    pub fn rule(&self, path: &RelPath, context: &dyn Context) -> Option<&Arc<RuleInfo>> {
        self.own_rule(path, context).or_else(|| {
            let name = original_name(path.name())?;
            self.own_rule(&path.parent().join(name).ok()?, context)
        })
    }

    /// The rule, if its globs match `path` under any spelling.
    fn own_rule(&self, path: &RelPath, context: &dyn Context) -> Option<&Arc<RuleInfo>> {
        // A glob such as `customers` must not take the branch of that name from git. So a git
        // directory is hidden only with a directory around it.
        if let Some(depth) = path.names().position(|name| name == b".git") {
            let is_nested = depth > 0 && depth + 1 < path.depth();
            return is_nested.then(|| self.rule_beneath(&path.prefix(depth), context))?;
        }
        let (whole, context) = (self.project.append(path), OfFile(path, context));
        Subject::with(&whole, Shape::FILE, &context, |subject| {
            let folded = || {
                if subject.keys.iter().all(|name| fold::is_plain(name)) {
                    return None;
                }
                let names: Vec<String> = subject.raw.iter().map(|name| fold::name(name)).collect();
                let keys: Vec<&[u8]> = names.iter().map(String::as_bytes).collect();
                self.layer.nearest(&Subject { keys: &keys, ..*subject }, 0)
            };
            self.layer.nearest(subject, 0).or_else(folded).map(|_| &self.rule)
        })
    }
}

/// The file that `name` belongs to, if it is one of SQLite's journals, or the backup, swap or
/// auto-save file of Vim or Emacs.
fn original_name(name: &[u8]) -> Option<&[u8]> {
    match name {
        [original @ .., b'~']
        | [b'#', original @ .., b'#']
        | [b'.', original @ .., b'.', b's', b'w', b'a'..=b'p'] => Some(original),
        _ => SQLITE_SIDE_FILES.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes())),
    }
}
