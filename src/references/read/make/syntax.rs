//! Splits a makefile into statements. Nothing is expanded here.

use std::collections::BTreeSet;

pub type Text = Vec<u8>;

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    /// `=`, whose value is expanded at each use.
    Lazy,
    /// `:=`
    Immediate,
    /// `?=`
    Default,
    /// `+=`
    Append,
    /// `!=`
    Shell,
}

pub struct Assignment {
    pub name: Text,
    pub operator: Operator,
    pub value: Text,
    /// It stands in a conditional, or holds only for some targets.
    pub is_conditional: bool,
}

pub enum Statement {
    Assign(Assignment),
    Include {
        names: Text,
        is_conditional: bool,
    },
    /// The pattern and the directories of a `vpath` line.
    SearchPath(Text),
    Rule {
        targets: Text,
        /// In a static pattern rule, this starts with the targets' pattern and a colon.
        prerequisites: Text,
        recipe: Vec<Text>,
    },
    /// The end of a conditional that sets these variables, whichever branch is taken.
    Settled(BTreeSet<Text>),
    /// A condition, or a line that only calls functions.
    Other(Text),
}

const MODIFIERS: [&[u8]; 3] = [b"export", b"override", b"private"];

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The first of the `wanted` bytes that is outside all brackets.
pub fn find_outside_brackets(text: &[u8], wanted: &[u8]) -> Option<usize> {
    let mut depth = 0usize;
    text.iter().position(|byte| {
        let is_found = depth == 0 && wanted.contains(byte);
        match byte {
            b'(' | b'{' => depth += 1,
            b')' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_found
    })
}

/// The text before and after the first `separator` that is outside all brackets.
pub fn split_at(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    find_outside_brackets(text, &[separator]).map(|at| (&text[..at], &text[at + 1..]))
}

/// The parts of a list that is not yet expanded. Each has its own choices, which need not multiply.
pub fn items(mut text: &[u8]) -> Vec<&[u8]> {
    let (mut items, mut start) = (Vec::new(), 0);
    while let Some(found) = find_outside_brackets(&text[start..], b" \t") {
        start += found + 1;
        if !text[..start].ends_with(b"\\ ") {
            items.push(&text[..start - 1]);
            (text, start) = (&text[start..], 0);
        }
    }
    items.push(text);
    items
}

pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    let (word, rest) =
        text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// The lines, with those that end in a backslash joined to the next.
fn logical_lines(text: &[u8]) -> Vec<Text> {
    let mut lines = vec![Text::new()];
    for line in text.split(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let backslashes = line.iter().rev().take_while(|&&byte| byte == b'\\').count();
        let current = lines.last_mut().expect("there is always a line");
        if backslashes % 2 == 1 {
            current.extend(&line[..line.len() - 1]);
            current.push(b' ');
        } else {
            current.extend(line);
            lines.push(Text::new());
        }
    }
    lines
}

fn without_comment(line: &[u8]) -> &[u8] {
    let mut start = 0;
    while let Some(found) = find_outside_brackets(&line[start..], b"#") {
        let at = start + found;
        if !line[..at].ends_with(b"\\") {
            return &line[..at];
        }
        start = at + 1;
    }
    line
}

fn without_modifiers(mut line: &[u8]) -> &[u8] {
    while let (word, rest) = first_word(line)
        && MODIFIERS.contains(&word)
    {
        line = rest;
    }
    line
}

fn assignment(line: &[u8], is_conditional: bool) -> Option<Assignment> {
    let (left, value) = split_at(without_modifiers(line), b'=')?;
    let (name, operator) = match left {
        [name @ .., b':', b':', b':'] | [name @ .., b':', b':'] | [name @ .., b':'] => {
            (name, Operator::Immediate)
        }
        [name @ .., b'?'] => (name, Operator::Default),
        [name @ .., b'+'] => (name, Operator::Append),
        [name @ .., b'!'] => (name, Operator::Shell),
        name => (name, Operator::Lazy),
    };
    let (name, value) = (name.trim_ascii(), value.trim_ascii());
    let is_name = find_outside_brackets(name, b":; \t").is_none();
    is_name.then(|| Assignment { name: name.into(), operator, value: value.into(), is_conditional })
}

/// The variable of a `define` line, whose value is the lines up to the matching `endef`.
fn definition(
    header: &[u8],
    lines: &mut impl Iterator<Item = Text>,
    is_conditional: bool,
) -> Assignment {
    let (mut body, mut depth) = (Vec::new(), 1);
    for line in lines {
        match first_word(without_modifiers(without_comment(&line))).0 {
            b"define" => depth += 1,
            b"endef" if depth == 1 => break,
            b"endef" => depth -= 1,
            _ => {}
        }
        body.push(line);
    }
    let (name, operator) = match assignment(header, is_conditional) {
        Some(Assignment { name, operator, .. }) => (name, operator),
        None => (header.trim_ascii().into(), Operator::Lazy),
    };
    Assignment { name, operator, value: body.join(&b'\n'), is_conditional }
}

fn rule(line: &[u8]) -> Option<Statement> {
    let (targets, rest) = split_at(line, b':')?;
    let rest = rest.strip_prefix(b":").unwrap_or(rest);
    if let Some(for_targets) = assignment(rest, true) {
        return Some(Statement::Assign(for_targets));
    }
    let (prerequisites, recipe) = match split_at(rest, b';') {
        Some((prerequisites, command)) => (prerequisites, vec![command.into()]),
        None => (rest, Vec::new()),
    };
    let targets = targets.strip_suffix(b"&").unwrap_or(targets).into();
    Some(Statement::Rule { targets, prerequisites: prerequisites.into(), recipe })
}

/// The variables that the branches of one conditional set.
#[derive(Default)]
struct Branches {
    in_current: BTreeSet<Text>,
    in_all_earlier: Option<BTreeSet<Text>>,
    /// It has come to an `else` with no condition.
    is_complete: bool,
}

impl Branches {
    fn note(&mut self, assignment: &Assignment) {
        let replaces = !matches!(assignment.operator, Operator::Append | Operator::Default);
        self.in_current.extend(replaces.then(|| assignment.name.clone()));
    }

    fn start_next(&mut self, condition: &[u8]) {
        let mut names = std::mem::take(&mut self.in_current);
        names.retain(|name| self.in_all_earlier.as_ref().is_none_or(|all| all.contains(name)));
        self.in_all_earlier = Some(names);
        self.is_complete = condition.is_empty();
    }

    fn set_by_all(self) -> BTreeSet<Text> {
        let earlier = self.in_all_earlier.filter(|_| self.is_complete).unwrap_or_default();
        &earlier & &self.in_current
    }
}

/// Every branch of a conditional counts as taken. `conditionals` are open around the text.
pub fn parse(text: &[u8], mut conditionals: usize) -> Vec<Statement> {
    let (mut statements, mut lines) = (Vec::new(), logical_lines(text).into_iter());
    let (mut open_rule, mut recipe_prefix) = (None, b'\t');
    let mut open: Vec<Branches> = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(command) = line.strip_prefix(&[recipe_prefix])
            && let Some(Statement::Rule { recipe, .. }) =
                open_rule.and_then(|at: usize| statements.get_mut(at))
        {
            recipe.push(command.into());
            continue;
        }
        let line = without_comment(&line).trim_ascii();
        let assigned = assignment(line, conditionals > 0);
        let (keyword, rest) = first_word(without_modifiers(line));
        let statement = match (assigned, keyword) {
            (Some(assigned), _) => {
                if assigned.name == b".RECIPEPREFIX" {
                    recipe_prefix = assigned.value.first().copied().unwrap_or(b'\t');
                }
                open.last_mut().into_iter().for_each(|branches| branches.note(&assigned));
                Statement::Assign(assigned)
            }
            (_, b"") => continue,
            (_, b"endif") => {
                conditionals = conditionals.saturating_sub(1);
                let names = open.pop().unwrap_or_default().set_by_all();
                match open.last_mut() {
                    Some(outer) => outer.in_current.extend(names),
                    None if conditionals == 0 => statements.push(Statement::Settled(names)),
                    None => {}
                }
                continue;
            }
            (_, b"else") => {
                open.last_mut().into_iter().for_each(|branches| branches.start_next(rest));
                statements.push(Statement::Other(rest.into()));
                continue;
            }
            (_, b"ifeq" | b"ifneq" | b"ifdef" | b"ifndef") => {
                conditionals += 1;
                open.push(Branches::default());
                statements.push(Statement::Other(rest.into()));
                continue;
            }
            (_, b"define") => Statement::Assign(definition(rest, &mut lines, conditionals > 0)),
            (_, b"include" | b"-include" | b"sinclude") => {
                Statement::Include { names: rest.into(), is_conditional: conditionals > 0 }
            }
            (_, b"vpath") => Statement::SearchPath(rest.into()),
            _ => rule(line).unwrap_or_else(|| Statement::Other(line.into())),
        };
        open_rule = matches!(statement, Statement::Rule { .. }).then_some(statements.len());
        statements.push(statement);
    }
    statements
}
