//! Before anything else, even in a dry run, make brings each makefile up to date. So the files from
//! which it would make one are as good as a makefile.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use super::functions::{UNSET, split_directory};
use super::rules::{Rules, Use, names_something};
use super::syntax::{Text, words};
use super::{Make, Role, is_dependency_list};
use crate::path::RelPath;
use crate::references::follow::{At, Wanted};
use crate::references::found::Extent;
use crate::references::selection::Selection;
use crate::references::shell::UNKNOWN;
use crate::version::Kind;

/// How many pattern rules in a row may lead to a source that is not there.
const MOST_GUESSES: usize = 2;

/// What make acts on in a header's name: a recipe, an assignment such as `A!=command`, a new line,
/// and a function under `.SECONDEXPANSION`.
const ACTIVE: [&[u8]; 5] = [b";", b"=", b"\n", b"$(", b"${"];

const HEADERS: [&[u8]; 4] = [b".h", b".hh", b".hpp", b".hxx"];

/// Whether a command has a compiler list the headers that a source includes.
fn lists_headers(command: &[u8]) -> bool {
    words(command).any(|word| {
        matches!(
            word,
            b"-M" | b"-MM" | b"-MD" | b"-MMD" | b"-MF" | b"-MT" | b"makedepend" | b"mkdep"
        )
    })
}

pub fn is_compiled(name: &[u8]) -> bool {
    let ending = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default().to_ascii_lowercase();
    let endings = "c cc cpp cxx c++ m mm s cu f f90 o";
    words(endings.as_bytes()).any(|known| known == ending)
}

impl Make<'_, '_> {
    /// Gates the sources of the makefiles that were read or looked for, and follows their recipes.
    pub(super) fn remake(&mut self, rules: &Rules) {
        let makefiles = std::mem::take(&mut self.makefiles);
        let mut todo: VecDeque<_> = makefiles.into_iter().map(|(at, name)| (at, name, 0)).collect();
        let (mut seen, mut made) = (HashSet::new(), Vec::new());
        while let Some((at, target, guesses)) = todo.pop_front() {
            if !seen.insert(target.clone()) || !self.variables.spend_on_step() {
                continue;
            }
            let uses = rules.for_target(&target, &mut self.variables);
            let has_recipe =
                |rule: &Use| rule.conditions.is_empty() && !rule.rule.recipe.is_empty();
            let is_built_in = !uses.iter().any(has_recipe);
            for rule in uses {
                // Make does not chain a rule for `%` to another pattern rule.
                if guesses > 0 && rule.matches_anything() || !self.variables.spend_on_step() {
                    continue;
                }
                let at = rule
                    .rule
                    .at
                    .part(format_args!("the rule that remakes `{}`", super::shown(&target)));
                let applies = rule
                    .conditions
                    .iter()
                    .all(|name| rules.has_own(name) || self.is_file(&at, name));
                if !applies && guesses == MOST_GUESSES {
                    continue;
                }
                for source in self.sources(&at, &target, &rule, applies) {
                    for place in self.places(&source) {
                        self.gate(&at, &place, Role::Source);
                    }
                    todo.push_back((at.clone(), source, guesses + usize::from(!applies)));
                }
            }
            if is_built_in {
                // `x.o` comes from `x.c`, and that from `x.y`, just as `x` does.
                let stem = target.strip_suffix(b".o").or(target.strip_suffix(b".c"));
                made.extend(stem.map(|stem| (at.clone(), stem.into())));
                made.push((at, target));
            }
        }
        self.gate_built_in_sources(made);
    }

    /// Follows the recipe of a rule that applies. Returns the files whose content the rule uses.
    fn sources(&mut self, at: &At, target: &[u8], rule: &Use, applies: bool) -> Vec<Text> {
        let mut sources = rule.conditions.clone();
        let commands = self.commands(target, rule, |_| true);
        if applies {
            sources.clone_from(&rule.prerequisites);
            commands.iter().for_each(|command| self.run(at, command));
        }
        self.take_effects(at);
        // What a compiler writes there is file names, not the source's text. To gate the sources
        // of `%.d: %.c` would be to gate a whole C project.
        if is_dependency_list(target) || commands.iter().any(|command| lists_headers(command)) {
            let is_header = |source: &Text| HEADERS.iter().any(|ending| source.ends_with(ending));
            sources.retain(|source| !is_compiled(source) && !is_header(source));
            if applies && !commands.is_empty() {
                self.gate_header_names(at);
            }
        } else if applies {
            commands.iter().for_each(|command| self.gate_mentioned(at, command));
        }
        for source in &mut sources {
            *source = source.strip_prefix(&[UNSET, b'/']).unwrap_or(source).into();
            source.retain(|&byte| byte != UNSET);
        }
        sources.retain(|source| source != b"|" && names_something(source));
        sources
    }

    /// A compiler copies a header's name into its list, wherever in the project that header is.
    pub(super) fn gate_header_names(&mut self, at: &At) {
        let names = ACTIVE.map(|text| [&[UNKNOWN], text, &[UNKNOWN]].concat());
        let at = at.part("it reads a list of headers, where such a name would be a command");
        self.follower.select(&at, &RelPath::root(), Extent::Matching, Selection::names(names));
    }

    /// Where make looks for a prerequisite.
    fn places(&self, name: &[u8]) -> Vec<Text> {
        let searched = self.search_path.iter().filter(|_| !name.starts_with(b"/"));
        searched.map(|dir| [dir, name].join(&b'/')).chain([name.into()]).collect()
    }

    /// Whether a prerequisite exists. For one with wildcards, whether any file matches.
    pub(super) fn is_file(&mut self, at: &At, name: &[u8]) -> bool {
        self.places(name).iter().any(|place| {
            self.existing(at, place, Wanted::Any)
                .iter()
                .any(|path| self.follower.is(path, Kind::File))
        })
    }

    /// Make's own rules build `x` from `x.c` and the like, and take it out of RCS and SCCS.
    fn gate_built_in_sources(&mut self, made: Vec<(At, Text)>) {
        let mut by_directory = BTreeMap::new();
        for (at, target) in made {
            for place in self.places(&target) {
                if let Some((dir, rest)) = self.locate(&at, &place) {
                    let at = || {
                        at.part(format_args!(
                            "make can build `{}` from it",
                            super::shown(split_directory(&place).1)
                        ))
                    };
                    let (_, names) =
                        by_directory.entry(dir).or_insert_with(|| (at(), BTreeSet::new()));
                    names.insert(rest);
                }
            }
        }
        for (dir, (at, names)) in by_directory {
            let at =
                if names.len() > 1 { at.part("make can build a makefile from it") } else { at };
            self.follower.select(&at, &dir, Extent::MadeFrom, Selection::names(names));
        }
    }
}
