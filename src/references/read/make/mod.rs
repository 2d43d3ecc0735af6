//! Makefiles: what make reads and runs before it makes anything, and the recipes of the targets
//! that a command asks for.

mod command_line;
mod functions;
mod remake;
mod rules;
mod syntax;
mod variables;

use std::collections::{BTreeMap, HashSet};

pub use command_line::{CommandLine, Invocation};
use functions::{UNSET, is_wildcard, replace, split_directory};
use rules::{Rule, Rules, Use, names_something};
use syntax::{Assignment, Operator, Statement, Text, split_at};
use variables::{Effect, Variables, file_names};

use crate::bytes::encode;
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::references::follow::{At, Follower, Wanted};
use crate::references::found::Extent;
use crate::references::selection::Selection;
use crate::references::shell::UNKNOWN;
use crate::version::Kind;

/// How deep includes and `eval` may nest.
const MOST_NESTED: usize = 32;
/// The most that one run of make may read, with its includes and what it evaluates.
const MOST_BYTES: usize = 16 << 20;
const MOST_LINES: usize = 250_000;
/// The endings of the files in which compilers list a source's headers.
const DEPENDENCY_ENDINGS: [&[u8]; 7] = [b".d", b".dd", b".dep", b".P", b".Po", b".Plo", b".depend"];

/// What a file is to make.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Included,
    /// A makefile is made from it.
    Source,
}

/// One run of make.
struct Make<'a, 'b> {
    follower: &'a mut Follower<'b>,
    variables: Variables,
    rules: Rules,
    /// The name of each file that make reads or looks for, with the place that includes it.
    makefiles: Vec<(At, Text)>,
    /// The files that have been read, in order.
    read: Vec<RelPath>,
    search_path: Vec<Text>,
    /// The values that call `shell` whenever they are used.
    lazy_commands: Vec<(At, Text)>,
    /// The included files that a compiler writes in each build, by directory.
    dependencies: BTreeMap<RelPath, (At, Vec<Text>)>,
    nesting: usize,
    bytes: usize,
    lines: usize,
}

/// A text for a person or for the shell, which takes `${…}` for a value that is not known.
fn spelled(text: &[u8]) -> Text {
    replace(&replace(text, &[UNSET], &[UNKNOWN]), &[UNKNOWN], "${…}".as_bytes())
}

fn shown(text: &[u8]) -> String {
    encode(&spelled(text)).into()
}

fn has(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}

fn is_dependency_list(name: &[u8]) -> bool {
    DEPENDENCY_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn starts_make(line: &[u8]) -> bool {
    has(line, b"$(MAKE)") || has(line, b"${MAKE}")
}

/// Whether a recipe's line runs under `make -n`.
fn runs_in_dry_run(line: &[u8]) -> bool {
    starts_make(line) || line.iter().take_while(|byte| b"\t @+-".contains(byte)).any(|&b| b == b'+')
}

impl Follower<'_> {
    pub(super) fn make(&mut self, at: &At, text: &[u8], invocation: &Invocation) {
        let mut make = Make {
            variables: Variables::new(self.absolute(&at.cwd)),
            follower: self,
            rules: Rules::default(),
            makefiles: Vec::new(),
            read: Vec::new(),
            search_path: Vec::new(),
            lazy_commands: Vec::new(),
            dependencies: BTreeMap::new(),
            nesting: 0,
            bytes: 0,
            lines: 0,
        };
        let mut goals = Vec::new();
        for operand in &invocation.operands {
            match split_at(operand, b'=') {
                Some((name, value)) => make.variables.insist(name, value),
                None => goals.push(operand.clone()),
            }
        }
        make.variables.set(b"MAKE", b"make");
        make.makefiles.push((at.clone(), make.name_of(at, &at.file)));
        make.read_file(at, text, 0);
        make.finish_reading();
        let rules = std::mem::take(&mut make.rules);
        make.remake(&rules);
        make.build(&rules, goals, invocation);
        if make.is_too_long() {
            let most = format!("{MOST_LINES} lines or {} MiB", MOST_BYTES >> 20);
            self.gate_everything(&at.file, &format!("it has make read more than {most}"));
        } else if make.variables.is_exhausted() {
            self.note(at, "its variables are too large to work out".into());
            self.salvage(at, text);
        }
    }
}

impl Make<'_, '_> {
    /// The name by which make, in its directory, knows `path`.
    fn name_of(&self, at: &At, path: &RelPath) -> Text {
        match path.strip_prefix(&at.cwd) {
            Some(inside) => inside.as_bytes().into(),
            None => self.follower.absolute(path),
        }
    }

    fn is_too_long(&self) -> bool {
        self.bytes > MOST_BYTES || self.lines > MOST_LINES
    }

    /// `conditionals` are open around the text.
    fn read_file(&mut self, at: &At, text: &[u8], conditionals: usize) {
        self.variables.spend_on_search(self.read.len());
        self.read.retain(|path| *path != at.file);
        self.read.push(at.file.clone());
        let names: Vec<_> = self.read.iter().map(|path| self.name_of(at, path)).collect();
        self.variables.set(b"MAKEFILE_LIST", &names.join(&b' '));
        self.read_text(at, text, conditionals);
    }

    fn read_text(&mut self, at: &At, text: &[u8], conditionals: usize) {
        self.bytes += text.len();
        if !self.is_too_long() {
            self.lines += text.split(|&byte| byte == b'\n').take(MOST_LINES + 1).count();
        }
        if self.is_too_long() {
            return;
        }
        if self.nesting == MOST_NESTED {
            return self.follower.salvage(at, text);
        }
        self.nesting += 1;
        for statement in syntax::parse(text, conditionals) {
            self.statement(at, statement);
            self.take_effects(at);
        }
        self.nesting -= 1;
    }

    fn statement(&mut self, at: &At, statement: Statement) {
        match statement {
            Statement::Assign(assignment) => {
                self.variables.assign(&assignment);
                let Assignment { operator, value, .. } = assignment;
                if operator != Operator::Immediate && has(&value, b"shell") {
                    self.lazy_commands.push((at.clone(), value));
                }
            }
            Statement::Include { names, is_conditional } => {
                // Make expands the whole line before it reads any file.
                let items = syntax::items(&names).into_iter();
                let lists: Vec<_> = items.map(|item| self.variables.expand(item)).collect();
                // A list of sources keeps its endings in each choice that the real run does not take.
                let has_variables = names.contains(&b'$');
                let is_stray = |name: &Text| has_variables && remake::is_compiled(name);
                for choices in lists {
                    let conditionals = usize::from(is_conditional || choices.len() > 1);
                    for name in file_names(&choices).iter().filter(|name| !is_stray(name)) {
                        self.include(&at.part("include"), name, conditionals);
                    }
                }
            }
            Statement::SearchPath(line) => {
                let directories = self.variables.words(syntax::first_word(&line).1);
                self.search(&directories);
            }
            Statement::Rule { targets, prerequisites, recipe } => {
                let (pattern, prerequisites) = match split_at(&prerequisites, b':') {
                    Some((pattern, rest)) => (self.variables.words(pattern).pop(), rest),
                    None => (None, &prerequisites[..]),
                };
                let targets = self.variables.names(&targets);
                let prerequisites = self.variables.names(prerequisites);
                self.rules.add(Rule { at: at.clone(), targets, pattern, prerequisites, recipe });
            }
            Statement::Settled(names) => names.iter().for_each(|name| self.variables.settle(name)),
            Statement::Other(line) => drop(self.variables.expand(&line)),
        }
    }

    fn search(&mut self, lists: &[Text]) {
        for directory in lists.iter().flat_map(|list| list.split(|&byte| byte == b':')) {
            let is_known = !directory.is_empty() && !directory.iter().any(is_wildcard);
            if is_known && !self.search_path.iter().any(|known| known == directory) {
                self.search_path.push(directory.into());
            }
        }
    }

    fn finish_reading(&mut self) {
        for (at, value) in std::mem::take(&mut self.lazy_commands) {
            self.variables.expand(&value);
            for effect in self.variables.take_effects() {
                if let Effect::Runs(_) = effect {
                    self.take_effect(&at, effect);
                }
            }
        }
        let directories = self.variables.words_of(b"VPATH");
        self.search(&directories);
        if let Some((at, _)) = self.makefiles.iter().find(|(_, name)| is_dependency_list(name)) {
            self.gate_header_names(&at.clone());
        }
        for (dir, (mut at, names)) in std::mem::take(&mut self.dependencies) {
            at.rule = RuleInfo::builtin(Builtin::Dependencies);
            self.follower.select(&at, &dir, Extent::Matching, Selection::names(names));
        }
    }

    fn take_effects(&mut self, at: &At) {
        for effect in self.variables.take_effects() {
            self.take_effect(at, effect);
        }
    }

    fn take_effect(&mut self, at: &At, effect: Effect) {
        match effect {
            Effect::Runs(forms) => {
                let forms: Vec<_> = forms.iter().map(|form| spelled(form.trim_ascii())).collect();
                let when = "whenever it is read";
                let listed = match forms.len() {
                    1 => at.part(when),
                    count => at.part(format_args!("{when}, in one of {count} forms")),
                };
                forms.iter().take(1).for_each(|form| self.follower.runs(&listed, form));
                forms.iter().for_each(|form| self.follower.shell(&at.part(when), form));
            }
            // An `eval` may itself stand in a conditional.
            Effect::Evaluates(text) => self.read_text(at, &text, 1),
            Effect::EvaluatesFile(name) if names_something(&name) => {
                self.gate(&at.part("eval"), &name, Role::Included)
            }
            Effect::EvaluatesFile(_) => {}
            Effect::EvaluatesFiles(names) => self.gate_mentioned(&at.part("eval"), &names),
        }
    }

    fn include(&mut self, at: &At, name: &[u8], conditionals: usize) {
        if !names_something(name) {
            if name != [UNSET] {
                let why =
                    format!("it includes `{}`, which only running it would spell out", shown(name));
                self.follower.note(at, why);
            }
            return;
        }
        self.makefiles.push((at.clone(), name.into()));
        if is_dependency_list(name) {
            // In an unknown directory it could be a file that somebody wrote, which must not vanish.
            if matches!(name, [UNKNOWN | UNSET, b'/', ..]) {
                self.gate(at, name, Role::Included);
            } else if let Some((dir, rest)) = self.locate(at, name) {
                self.dependencies
                    .entry(dir)
                    .or_insert_with(|| (at.clone(), Vec::new()))
                    .1
                    .push(rest);
            }
            return;
        }
        self.gate(at, name, Role::Included);
        // What a wildcard finds, the real run may not read.
        let conditionals = conditionals + usize::from(name.iter().any(is_wildcard));
        for path in self.existing(at, name, Wanted::All) {
            let is_including = at.chain.iter().any(|step| step.file == path.to_string());
            if is_including || self.is_too_long() || !self.variables.spend_on_step() {
                continue;
            }
            if let Some(text) = self.follower.text(&path) {
                self.read_file(&at.next(&path), &text, conditionals);
            }
        }
    }

    /// The directory in which a name starts to have wildcards, or else its own, and the rest of it.
    fn locate(&mut self, at: &At, name: &[u8]) -> Option<(RelPath, Text)> {
        let mut name = replace(&replace(name, &[UNSET], &[UNKNOWN]), b"/./", b"/");
        name.dedup_by(|next, last| *next == b'/' && *last == b'/');
        let fixed = name.iter().position(is_wildcard).unwrap_or(name.len());
        let (directory, rest) = name.split_at(split_directory(&name[..fixed]).0.len());
        // Either could lead to any directory.
        if let Some(up) = rest.windows(4).rposition(|window| window == b"/../") {
            return Some((RelPath::root(), [&[UNKNOWN], &rest[up + 3..]].concat()));
        }
        if name.starts_with(&[UNKNOWN, b'/']) {
            return Some((RelPath::root(), name));
        }
        let directory = self.follower.resolve(&at.cwd, &[directory, b"."].concat())?;
        Some((directory, rest.into()))
    }

    fn gate(&mut self, at: &At, name: &[u8], role: Role) {
        if name.iter().any(is_wildcard) {
            if let Some((directory, rest)) = self.locate(at, name) {
                self.follower.select(at, &directory, Extent::Matching, Selection::names([rest]));
            }
        } else if role == Role::Included {
            self.follower.file(at, name, None);
        } else if let Some(path) = self.follower.resolve(&at.cwd, name) {
            self.follower.gate_guess(at, &path);
        }
    }

    /// Gates the files that exist among the words of a command.
    fn gate_mentioned(&mut self, at: &At, command: &[u8]) {
        for word in command.split(|byte| b" \t\n'\"<>|;&()=".contains(byte)) {
            let path = self.follower.resolve(&at.cwd, word);
            if let Some(path) = path.filter(|path| self.follower.is(path, Kind::File)) {
                self.follower.gate(at, &path, Extent::File);
            }
        }
    }

    fn existing(&mut self, at: &At, name: &[u8], wanted: Wanted) -> Vec<RelPath> {
        if !name.iter().any(is_wildcard) {
            return Vec::from_iter(self.follower.resolve(&at.cwd, name));
        }
        // Such a variable is most likely the top of the build, so only the directories above count.
        if let [UNKNOWN | UNSET, b'/', rest @ ..] = name {
            let above =
                [RelPath::root()].into_iter().chain(at.cwd.ancestors()).chain([at.cwd.clone()]);
            return above.flat_map(|dir| self.existing(&at.in_dir(dir), rest, wanted)).collect();
        }
        match self.locate(at, name) {
            Some((directory, rest)) => self.follower.matching(&directory, &rest, wanted),
            None => Vec::new(),
        }
    }

    /// The wanted lines of a rule's recipe, expanded for `target`.
    fn commands(
        &mut self,
        target: &[u8],
        rule: &Use,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Vec<Text> {
        let lines: Vec<_> = rule.rule.recipe.iter().filter(|line| is_wanted(line)).collect();
        if lines.is_empty() {
            return Vec::new();
        }
        let all = rule.prerequisites.join(&b' ');
        let first = rule.prerequisites.first().map_or(&b""[..], Vec::as_slice);
        let automatic: [(&[u8], &[u8]); 5] =
            [(b"@", target), (b"<", first), (b"^", &all), (b"?", &all), (b"*", &rule.stem)];
        for (name, value) in automatic {
            self.variables.set(name, value);
        }
        let texts: Vec<_> =
            lines.into_iter().flat_map(|line| self.variables.expand(line)).collect();
        texts.iter().flat_map(|text| text.split(|&byte| byte == b'\n')).map(Text::from).collect()
    }

    fn run(&mut self, at: &At, command: &[u8]) {
        let start = command.iter().take_while(|&&byte| b"\t @+-".contains(&byte)).count();
        self.follower.shell(at, &spelled(&command[start..]));
    }

    /// Follows the recipes of `goals` and of what they need.
    fn build(&mut self, rules: &Rules, mut goals: Vec<Text>, invocation: &Invocation) {
        if goals.is_empty() {
            goals = self.variables.words_of(b".DEFAULT_GOAL");
            goals.extend(rules.first_goal());
        }
        if !invocation.runs_recipes {
            self.variables.set(b"MAKE", b"make -n");
        }
        let is_run = |line: &[u8]| invocation.runs_recipes || runs_in_dry_run(line);
        let mut seen = HashSet::new();
        while let Some(target) = goals.pop() {
            if !seen.insert(target.clone()) || !self.variables.spend_on_step() {
                continue;
            }
            for rule in rules.for_target(&target, &mut self.variables) {
                let mut can_have =
                    |name: &Text| rules.has_own(name) || self.is_file(&rule.rule.at, name);
                if !rule.conditions.iter().all(&mut can_have) {
                    continue;
                }
                let at = rule.rule.at.part(format_args!("target `{}`", shown(&target)));
                for command in self.commands(&target, &rule, is_run) {
                    self.run(&at, &command);
                }
                // Make expands a line even if it only prints it.
                self.commands(&target, &rule, |line| !is_run(line) && has(line, b"shell"));
                self.take_effects(&at);
                goals.extend(rule.prerequisites);
            }
        }
    }
}
