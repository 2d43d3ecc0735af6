//! A set of rules, indexed so that a name is tried against few of their patterns.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::format::Source;
use super::glob::{self, Glob, Key, Pattern};
use super::subject::{Finding, Subject};
use super::{RuleInfo, Trigger, Verdict, fold, ids};
use crate::path::RelPath;
use crate::version::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Matches any spelling. The strictest rule wins, then the most specific.
    Folded,
    /// As `Folded`, but matches only names that are written exactly so.
    Exact,
    /// Matches any spelling, and the last rule wins. A glob that tightens also covers a directory
    /// of that name, so that a forgotten `/` leaves no gap.
    User,
}

struct Rule {
    info: Arc<RuleInfo>,
    verdict: Verdict,
    except: Vec<Pattern>,
    beside: Vec<RelPath>,
    untracked: bool,
    tree: bool,
    executable: bool,
}

struct Entry {
    pattern: Pattern,
    rule: usize,
}

type Table = HashMap<Box<[u8]>, Vec<Entry>>;

pub struct Layer {
    style: Style,
    rules: Vec<Rule>,
    /// The rules that name a file exactly, in order.
    by_path: HashMap<RelPath, Vec<usize>>,
    by_name: Table,
    by_extension: Table,
    by_initial: Table,
    others: Vec<Entry>,
}

/// A rule that claims the path or one of its ancestors.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub finding: Finding<'a>,
    /// The rule's place in its layer.
    pub order: usize,
    /// The depth of the entry that matched.
    pub depth: usize,
    /// How many names the glob has.
    pub span: usize,
}

impl Layer {
    pub fn new<'a>(style: Style, sources: impl IntoIterator<Item = &'a Source<'a>>) -> Self {
        let mut layer = Self {
            style,
            rules: Vec::new(),
            by_path: HashMap::default(),
            by_name: Table::default(),
            by_extension: Table::default(),
            by_initial: Table::default(),
            others: Vec::new(),
        };
        sources.into_iter().for_each(|source| layer.add(source));
        layer
    }

    fn add(&mut self, source: &Source) {
        for pattern in self.patterns(&source.globs) {
            let list = match pattern.key() {
                Key::Name(key) => self.by_name.entry(key.into()).or_default(),
                Key::Extension(key) => self.by_extension.entry(key.into()).or_default(),
                Key::Initial(key) => self.by_initial.entry(key.into()).or_default(),
                Key::Nothing => &mut self.others,
            };
            list.push(Entry { pattern, rule: self.rules.len() });
        }
        for path in &source.files {
            self.by_path.entry(path.clone()).or_default().push(self.rules.len());
        }
        let id = match self.style {
            Style::User => ids::for_own_rule(source.id),
            Style::Folded | Style::Exact => source.id.into(),
        };
        self.rules.push(Rule {
            info: Arc::new(RuleInfo {
                id,
                tool: source.tool.as_deref().unwrap_or("any tool").into(),
                trigger: source.trigger.unwrap_or(Trigger::Explicit),
                reason: source.reason.clone(),
                rebuild: source.rebuild.clone(),
                per_view: source.per_view,
            }),
            verdict: source.verdict,
            except: self.patterns(&source.except),
            beside: source.beside.clone(),
            untracked: source.untracked,
            tree: source.tree || source.verdict == Verdict::Private,
            executable: source.executable,
        });
    }

    /// One pattern for each spelling under which a path is judged.
    fn patterns(&self, globs: &[Glob]) -> Vec<Pattern> {
        let mut patterns = Vec::new();
        for text in globs.iter().flat_map(Glob::alternatives) {
            if self.style == Style::Exact {
                patterns.push(Pattern::new(text));
                continue;
            }
            patterns.push(Pattern::new(&text.to_ascii_lowercase()));
            patterns.extend((!text.is_ascii()).then(|| Pattern::new(&fold::text(text))));
        }
        patterns
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn infos(&self) -> impl Iterator<Item = &Arc<RuleInfo>> {
        self.rules.iter().map(|rule| &rule.info)
    }

    /// The winning rule for the entry at `depth`, with globs anchored at the depth `base`.
    pub fn at(&self, subject: &Subject, base: usize, depth: usize) -> Option<Hit<'_>> {
        let hits = [self.exactly(subject, depth), self.by_glob(subject, base, depth)];
        hits.into_iter().flatten().max_by_key(|hit| hit.order)
    }

    fn exactly(&self, subject: &Subject, depth: usize) -> Option<Hit<'_>> {
        let is_file = depth == subject.depth() && subject.shape.kind == Kind::File;
        let rules = is_file.then(|| self.by_path.get(subject.path))??;
        let fits = |rule: &&usize| self.rules[**rule].executable || subject.shape.mode & 0o111 == 0;
        let order = *rules.iter().rfind(fits)?;
        let Rule { info, verdict, .. } = &self.rules[order];
        let finding = Finding { verdict: *verdict, rule: info, tree: None };
        Some(Hit { finding, order, depth, span: depth })
    }

    fn by_glob(&self, subject: &Subject, base: usize, depth: usize) -> Option<Hit<'_>> {
        let names = if self.style == Style::Exact { subject.raw } else { subject.keys };
        let name = names[depth - 1];
        let lists = [
            self.by_name.get(name),
            glob::extension(name).and_then(|key| self.by_extension.get(key)),
            name.get(..1).and_then(|key| self.by_initial.get(key)),
            Some(&self.others),
        ];
        let matches = |pattern: &Pattern, either: bool, depth: usize| {
            let is_dir = subject.is_dir(depth);
            (pattern.dir == is_dir || either && is_dir) && pattern.matches(&names[base..depth])
        };
        let candidates = lists.into_iter().flatten().flatten().filter(|entry| {
            let either = self.style == Style::User && self.verdict(entry) != Verdict::Pass;
            matches(&entry.pattern, either, depth)
        });
        let mut candidates: Vec<&Entry> = candidates.collect();
        match self.style {
            Style::User => candidates.sort_by_key(|entry| Reverse(entry.rule)),
            _ => candidates.sort_by_key(|it| Reverse((self.verdict(it), it.pattern.weight()))),
        }
        // Conditions cost system calls, so they are tried last and in order of precedence.
        let entry = candidates.into_iter().find(|entry| {
            let rule = &self.rules[entry.rule];
            let either = self.style == Style::User && rule.verdict == Verdict::Pass;
            let spares = |it| (depth..=subject.depth()).any(|depth| matches(it, either, depth));
            !rule.except.iter().any(spares) && rule.conditions_hold(subject, depth)
        })?;
        let Rule { info, verdict, tree, .. } = &self.rules[entry.rule];
        let finding = Finding { verdict: *verdict, rule: info, tree: tree.then_some(depth) };
        Some(Hit { finding, order: entry.rule, depth, span: entry.pattern.span() })
    }

    /// The winning rule for the path itself.
    pub fn leaf(&self, subject: &Subject, base: usize) -> Option<Finding<'_>> {
        self.at(subject, base, subject.depth()).map(|hit| hit.finding)
    }

    /// The winning rule for the path, or else for its nearest ancestor that has one.
    pub fn nearest(&self, subject: &Subject, base: usize) -> Option<Finding<'_>> {
        let mut depths = (base + 1..=subject.depth()).rev();
        depths.find_map(|depth| self.at(subject, base, depth)).map(|hit| hit.finding)
    }

    fn verdict(&self, entry: &Entry) -> Verdict {
        self.rules[entry.rule].verdict
    }
}

impl Rule {
    fn conditions_hold(&self, subject: &Subject, depth: usize) -> bool {
        let Subject { path, context, .. } = subject;
        let accompanied = self.beside.is_empty() || {
            let dir = path.prefix(depth - 1);
            self.beside.iter().any(|name| context.exists(&dir.append(name)))
        };
        accompanied && !(self.untracked && context.tracked(&path.prefix(depth)))
    }
}
