//! Make's variables, and the expansion of text that uses them.
//!
//! Which branch of a conditional holds is not known, so a text expands to a list of choices.

use std::collections::{HashMap, HashSet};

use super::functions::{self, UNSET};
use super::syntax::{
    Assignment, Operator, Text, find_outside_brackets, first_word, items, split_at, words,
};
use crate::references::shell::UNKNOWN;

/// Beyond this many choices, they are merged into one that covers them all.
const MOST_CHOICES: usize = 16;
const MOST_NESTING: usize = 48;
/// The bytes that one run of make may expand, since variables can double each other.
const FUEL: usize = 32 << 20;
/// What a step costs besides its bytes.
const STEP: usize = 32;

type Choices = Vec<Text>;

/// What make does while it expands a text.
pub enum Effect {
    Runs(Choices),
    /// It takes this for a part of the makefile.
    Evaluates(Text),
    /// It takes the content of the files among these words for a part of the makefile.
    EvaluatesFiles(Text),
    /// The same for the file of this name, whether or not it exists.
    EvaluatesFile(Text),
}

#[derive(Clone, Default)]
struct Variable {
    /// Not yet expanded. An immediate value has each `$` doubled.
    choices: Choices,
    /// Further choices, for a run that skips each conditional `+=` and a conditional first value.
    /// The runs between those two add no word, and to list them would double the choices each time.
    least: Choices,
    /// Whether `least` has the value from before the first conditional `+=`.
    is_extended: bool,
    is_immediate: bool,
}

pub struct Variables {
    all: HashMap<Text, Variable>,
    insisted: HashSet<Text>,
    cwd: Text,
    /// The variables that are being expanded, outermost first.
    expanding: Vec<Text>,
    nesting: usize,
    /// What `file` and `shell` have read. Any unknown part of a text may have come from there.
    reads: Vec<Effect>,
    fuel: usize,
    effects: Vec<Effect>,
}

fn quoted(text: &[u8]) -> Text {
    functions::replace(text, b"$", b"$$")
}

fn unknown() -> Choices {
    vec![vec![UNKNOWN]]
}

/// One choice that has the words of all, and an unknown end for whatever text follows it.
fn merged(choices: &[Text]) -> Choices {
    let mut all: Vec<&[u8]> = choices.iter().flat_map(|choice| words(choice)).collect();
    all.sort_unstable();
    all.dedup();
    all.push(&[UNSET]);
    vec![all.join(&b' ')]
}

fn limited(mut choices: Choices) -> Choices {
    choices.sort_unstable();
    choices.dedup();
    if choices.len() > MOST_CHOICES { merged(&choices) } else { choices }
}

/// The words of `choices`, each once, where a backslash keeps a space in its word.
pub fn file_names(choices: &[Text]) -> Vec<Text> {
    const KEPT_SPACE: &[u8] = &[2];
    let mut all = indexmap::IndexSet::new();
    for choice in choices {
        let choice = functions::replace(choice, b"\\ ", KEPT_SPACE);
        all.extend(words(&choice).map(|word| functions::replace(word, KEPT_SPACE, b" ")));
    }
    all.into_iter().collect()
}

/// Splits a function's arguments. The last of `most` keeps any further commas.
fn arguments(mut text: &[u8], most: usize) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while found.len() + 1 < most
        && let Some((argument, rest)) = split_at(text, b',')
    {
        found.push(argument);
        text = rest;
    }
    found.push(text);
    found
}

/// The reference that `text` starts with, which came after a `$`, and the text after it.
fn reference(text: &[u8]) -> (&[u8], &[u8]) {
    let (open, close) = match text.first() {
        Some(b'(') => (b'(', b')'),
        Some(b'{') => (b'{', b'}'),
        _ => return text.split_at(text.len().min(1)),
    };
    let mut depth = 0;
    let end = text.iter().position(|&byte| {
        depth += i32::from(byte == open) - i32::from(byte == close);
        depth == 0
    });
    end.map_or((&text[1..], b""), |end| (&text[1..end], &text[end + 1..]))
}

impl Variables {
    /// For a make that runs in the directory with the absolute path `cwd`.
    pub fn new(cwd: Text) -> Self {
        let mut new = Self {
            all: HashMap::new(),
            insisted: HashSet::new(),
            cwd: cwd.clone(),
            expanding: Vec::new(),
            nesting: 0,
            reads: Vec::new(),
            fuel: FUEL,
            effects: Vec::new(),
        };
        let given: [(&[u8], &[u8]); 5] = [
            (b"CURDIR", &cwd),
            (b"PWD", &cwd),
            (b"CC", b"cc"),
            (b"CXX", b"g++"),
            (b"RM", b"rm -f"),
        ];
        for (name, value) in given {
            new.set(name, value);
        }
        new
    }

    pub fn set(&mut self, name: &[u8], value: &[u8]) {
        self.all.insert(
            name.into(),
            Variable { choices: vec![quoted(value)], is_immediate: true, ..Variable::default() },
        );
    }

    /// A value from the command line, which counts besides any that a makefile sets.
    pub fn insist(&mut self, name: &[u8], value: &[u8]) {
        self.set(name, value);
        self.insisted.insert(name.into());
    }

    /// Pays for work on a target or an include, of which pattern rules can give no end.
    pub fn spend_on_step(&mut self) -> bool {
        self.spend(512)
    }

    /// Pays for a look at each of so many patterns or names.
    pub fn spend_on_search(&mut self, count: usize) -> bool {
        self.spend(count.saturating_mul(16))
    }

    pub fn is_exhausted(&self) -> bool {
        self.fuel == 0
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn assign(&mut self, assignment: &Assignment) {
        for name in self.expand(&assignment.name) {
            let is_immediate = match assignment.operator {
                Operator::Immediate | Operator::Shell => true,
                Operator::Append => self.all.get(&name).is_some_and(|old| old.is_immediate),
                Operator::Lazy | Operator::Default => false,
            };
            let mut choices = vec![assignment.value.clone()];
            if assignment.operator == Operator::Shell {
                choices = self.shell(&assignment.value);
            } else if is_immediate {
                choices = self.expand(&assignment.value);
            }
            if is_immediate {
                choices = choices.iter().map(|choice| quoted(choice)).collect();
            }
            let old = self.all.remove(&name).unwrap_or_default();
            let mut least = old.least;
            let is_extended = assignment.operator == Operator::Append
                && !old.choices.is_empty()
                && (old.is_extended || assignment.is_conditional);
            if assignment.is_conditional && old.choices.is_empty() {
                least = vec![Text::new()];
            } else if assignment.operator == Operator::Append && !old.choices.is_empty() {
                if is_extended && !old.is_extended {
                    self.spend(old.choices.iter().map(Vec::len).sum());
                    least.extend(old.choices.iter().cloned());
                } else if !assignment.is_conditional && !least.is_empty() {
                    least = self.joined(least, b" ", choices.clone());
                }
                choices = self.joined(old.choices, b" ", choices);
            } else if assignment.is_conditional
                || assignment.operator == Operator::Default
                || self.insisted.contains(&name)
            {
                choices.extend(old.choices);
            } else {
                least.clear();
            }
            // Merging takes words apart, which only expanded text can bear.
            if choices.len() > MOST_CHOICES {
                let expanded: Choices = choices.iter().flat_map(|text| self.expand(text)).collect();
                choices = limited(expanded).iter().map(|choice| quoted(choice)).collect();
            }
            self.all.insert(name, Variable { choices, least, is_extended, is_immediate });
        }
    }

    /// Every run has set this variable by now.
    pub fn settle(&mut self, name: &[u8]) {
        if let Some(variable) = self.all.get_mut(name)
            && let Some(unset) = variable.least.iter().position(Vec::is_empty)
        {
            variable.least.swap_remove(unset);
        }
    }

    /// The file names of every choice, each once.
    pub fn names(&mut self, text: &[u8]) -> Vec<Text> {
        let choices: Choices = items(text).into_iter().flat_map(|item| self.expand(item)).collect();
        file_names(&choices)
    }

    /// The words of every choice, each once.
    pub fn words(&mut self, text: &[u8]) -> Vec<Text> {
        let choices = self.expand(text);
        let all: indexmap::IndexSet<_> = choices.iter().flat_map(|choice| words(choice)).collect();
        all.into_iter().map(Text::from).collect()
    }

    /// The words of a variable, or none if it is not set.
    pub fn words_of(&mut self, name: &[u8]) -> Vec<Text> {
        if self.all.contains_key(name) {
            self.words(&[b"$(", name, b")"].concat())
        } else {
            Vec::new()
        }
    }

    pub fn expand(&mut self, text: &[u8]) -> Choices {
        if self.nesting == MOST_NESTING || !self.spend(text.len()) {
            return unknown();
        }
        self.nesting += 1;
        let (mut choices, mut rest) = (vec![Text::new()], text);
        while let Some(dollar) = rest.iter().position(|&byte| byte == b'$') {
            let (name, after) = reference(&rest[dollar + 1..]);
            let values = if name == b"$" { vec![b"$".into()] } else { self.evaluate(name) };
            choices = self.joined(choices, &rest[..dollar], values);
            rest = after;
        }
        self.nesting -= 1;
        self.joined(choices, rest, vec![Text::new()])
    }

    fn spend(&mut self, bytes: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(bytes.saturating_add(STEP));
        self.fuel > 0
    }

    /// Each start with each end.
    fn joined(&mut self, mut starts: Choices, between: &[u8], mut ends: Choices) -> Choices {
        if starts.len() * ends.len() > MOST_CHOICES {
            ends = merged(&ends);
        }
        let copies = starts.len();
        if let [end] = &ends[..] {
            if !self.spend((between.len() + end.len()) * copies) {
                return unknown();
            }
            starts.iter_mut().for_each(|start| start.extend(between.iter().chain(end)));
            return starts;
        }
        let pairs = starts.iter().flat_map(|start| ends.iter().map(move |end| (start, end)));
        let all: Choices = pairs.map(|(start, end)| [start, between, end].concat()).collect();
        if self.spend(all.iter().map(Vec::len).sum()) { all } else { unknown() }
    }

    /// What stands between `$(` and `)`.
    fn evaluate(&mut self, inside: &[u8]) -> Choices {
        if find_outside_brackets(inside, b" \t").is_some()
            && let (name, rest) = first_word(inside)
            && name.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'-')
        {
            return limited(self.function(name, rest));
        }
        let Some((name, change)) = split_at(inside, b':') else { return self.value_of(inside) };
        let Some((from, to)) = split_at(change, b'=') else { return self.value_of(inside) };
        let lists = vec![self.expand(from), self.expand(to), self.value_of(name)];
        limited(self.for_each_choice(lists, |chosen| {
            let start: &[u8] = if chosen[0].contains(&b'%') { b"" } else { b"%" };
            functions::patsubst(
                &[start, chosen[0]].concat(),
                &[start, chosen[1]].concat(),
                chosen[2],
            )
        }))
    }

    fn value_of(&mut self, name: &[u8]) -> Choices {
        let mut values = Vec::new();
        for name in self.expand(name) {
            match self
                .all
                .get(&name)
                .map(|variable| [&variable.choices[..], &variable.least].concat())
            {
                None => values.push(vec![UNSET]),
                Some(_) if self.expanding.contains(&name) => values.push(vec![UNKNOWN]),
                Some(choices) => {
                    self.expanding.push(name);
                    choices.iter().for_each(|choice| values.extend(self.expand(choice)));
                    self.expanding.pop();
                }
            }
        }
        limited(values)
    }

    /// Calls `work` with each way to take one choice from every list.
    fn for_each_choice(&mut self, lists: Vec<Choices>, work: impl Fn(&[&[u8]]) -> Text) -> Choices {
        let mut ways: Vec<Vec<&[u8]>> = vec![Vec::new()];
        for list in &lists {
            let longer = ways
                .iter()
                .flat_map(|way| list.iter().map(|choice| [way, &[&choice[..]][..]].concat()));
            ways = longer.collect();
        }
        let mut results = Vec::new();
        for way in ways {
            // No function gives more than each byte of its list times its other arguments.
            let (list, others) = way.split_last().expect("a function has an argument");
            let others: usize = others.iter().map(|argument| argument.len()).sum();
            let is_paid = self.spend(list.len().saturating_mul(1 + others / 16));
            results.push(if is_paid { work(&way) } else { vec![UNKNOWN] });
        }
        results
    }

    /// Runs `work` while the variables have these values.
    fn with<T>(&mut self, values: Vec<(Text, Choices)>, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut hidden = Vec::new();
        for (name, choices) in values {
            let choices = choices.iter().map(|choice| quoted(choice)).collect();
            let variable = Variable { choices, is_immediate: true, ..Variable::default() };
            hidden.push((name.clone(), self.all.insert(name, variable)));
        }
        let result = work(self);
        for (name, variable) in hidden {
            match variable {
                Some(variable) => self.all.insert(name, variable),
                None => self.all.remove(&name),
            };
        }
        result
    }

    fn shell(&mut self, command: &[u8]) -> Choices {
        let mut printed = Vec::new();
        let forms = self.expand(command);
        for command in &forms {
            printed.push(functions::printed(command, &self.cwd));
            if let (b"cat", rest) = first_word(command) {
                let is_name = |word: &&[u8]| !word.iter().any(|byte| b"|;&<>".contains(byte));
                let files = words(rest).take_while(is_name).filter(|word| !word.starts_with(b"-"));
                self.reads.extend(files.map(|file| Effect::EvaluatesFile(file.into())));
            }
            self.reads.push(Effect::EvaluatesFiles(command.clone()));
        }
        self.effects.push(Effect::Runs(forms));
        printed
    }

    fn function(&mut self, name: &[u8], text: &[u8]) -> Choices {
        match (name, &arguments(text, 3)[..]) {
            (b"shell", _) => self.shell(text),
            (b"eval", _) => {
                let texts = self.expand(text);
                if texts.iter().any(|text| text.contains(&UNKNOWN)) {
                    self.effects.append(&mut self.reads);
                }
                self.effects.extend(texts.into_iter().map(Effect::Evaluates));
                vec![Text::new()]
            }
            (b"file", [read]) if read.starts_with(b"<") => {
                let files = self.expand(&read[1..]);
                self.reads.extend(
                    files.iter().map(|file| Effect::EvaluatesFile(file.trim_ascii().into())),
                );
                unknown()
            }
            (b"foreach", [variable, list, body]) => {
                let mut results = Vec::new();
                for word in self.words(list) {
                    let value = vec![(variable.trim_ascii().into(), vec![word])];
                    results.extend(self.with(value, |this| this.expand(body)));
                }
                vec![results.join(&b' ')]
            }
            (b"call", _) => {
                let all = arguments(text, usize::MAX);
                let numbered = all.iter().enumerate().skip(1);
                let values =
                    numbered.map(|(nth, text)| (nth.to_string().into(), self.expand(text)));
                let values = values.collect();
                self.with(values, |this| this.value_of(all[0].trim_ascii()))
            }
            (b"if", [condition, branches @ ..]) if !branches.is_empty() => {
                // A condition with words in it can still be empty: they may be a wildcard's.
                let is_empty = self.words(condition).is_empty();
                let mut choices = if is_empty { Vec::new() } else { self.expand(branches[0]) };
                choices.extend(self.expand(branches.get(1).copied().unwrap_or_default()));
                choices
            }
            (b"or" | b"and", _) => {
                arguments(text, usize::MAX).into_iter().flat_map(|text| self.expand(text)).collect()
            }
            (b"firstword" | b"lastword", [list]) | (b"word", [_, list]) => {
                let mut all = self.words(list);
                // Only the list of makefiles is known exactly. In any other, each word may be the one.
                if list.trim_ascii() == b"$(MAKEFILE_LIST)" && name == b"firstword" {
                    all.truncate(1);
                } else if list.trim_ascii() == b"$(MAKEFILE_LIST)" {
                    all = Vec::from_iter(all.pop());
                }
                if all.is_empty() { vec![Text::new()] } else { all }
            }
            (_, arguments) => {
                let lists = arguments.iter().map(|argument| self.expand(argument)).collect();
                let cwd = self.cwd.clone();
                self.for_each_choice(lists, |chosen| functions::apply(name, chosen, &cwd))
            }
        }
    }
}
