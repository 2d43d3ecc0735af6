//! Splits shell text into simple commands and their words. It is no shell: every branch counts as
//! taken, and a value that only running would give is [`UNKNOWN`].

use std::collections::{BTreeMap, HashMap};

use super::input::{Input, Reader, STANDARD_INPUT, piped};

/// Stands in a word for what is not known. No path has it.
pub const UNKNOWN: u8 = 0;
const NESTING: usize = 16;
const WORD_LIMIT: usize = 4096;
/// The length of a here-document from which its variables count as unknown.
const DOCUMENT_LIMIT: usize = 1 << 20;

pub type Word = Vec<u8>;

/// The one who gives meaning to commands.
pub trait Machine {
    fn variables(&mut self) -> &mut HashMap<Word, Word>;

    /// Returns what the command prints, if that is known.
    fn run(&mut self, words: &[Word]) -> Option<Word>;

    /// The interpreter that the last command left reading its standard input.
    fn take_reader(&mut self) -> Option<Reader>;

    fn feed(&mut self, reader: &Reader, input: &Input);

    /// Runs `work` in a subshell, whose directory is its own.
    fn apart(&mut self, work: &mut dyn FnMut(&mut dyn Machine) -> Option<Word>) -> Option<Word>;
}

pub fn interpret(text: &[u8], machine: &mut dyn Machine) {
    let mut lexer = Lexer::new(text, 0);
    while lexer.at < text.len() {
        lexer.list(machine, None);
    }
}

/// The words of each simple command in a script.
pub fn commands_in(script: &[u8]) -> Vec<Vec<Word>> {
    let mut listing = Listing::default();
    interpret(script, &mut listing);
    listing.commands
}

/// Notes each command, and gives none a meaning.
#[derive(Default)]
struct Listing {
    commands: Vec<Vec<Word>>,
    variables: HashMap<Word, Word>,
}

impl Machine for Listing {
    fn variables(&mut self) -> &mut HashMap<Word, Word> {
        &mut self.variables
    }

    fn run(&mut self, words: &[Word]) -> Option<Word> {
        self.commands.push(words.into());
        None
    }

    fn take_reader(&mut self) -> Option<Reader> {
        None
    }

    fn feed(&mut self, _: &Reader, _: &Input) {}

    fn apart(&mut self, work: &mut dyn FnMut(&mut dyn Machine) -> Option<Word>) -> Option<Word> {
        work(self)
    }
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    depth: usize,
    /// Within `((` and `))`, where `<<` is a shift.
    is_arithmetic: bool,
    /// The here-documents that begin on the next line, by the offset that announces each.
    documents: BTreeMap<usize, Document>,
}

struct Document {
    end: Word,
    /// Quotes in the end's word keep the shell from expanding the text.
    is_literal: bool,
    reader: Option<Reader>,
}

/// A simple command, as far as it has been read.
#[derive(Default)]
struct Command {
    words: Vec<Word>,
    /// The words that stand for its `<` redirections, after its own.
    redirected: Vec<Word>,
    inputs: Vec<Input>,
    is_after_pipe: bool,
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> Lexer<'a> {
    fn new(text: &'a [u8], depth: usize) -> Self {
        Self { text, at: 0, depth, is_arithmetic: false, documents: BTreeMap::new() }
    }

    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &[u8] {
        let start = self.at;
        self.at += self.text[start..].iter().take_while(|&&b| wanted(b)).count();
        &self.text[start..self.at]
    }

    /// Passes over a backslash at the end of a line, if that is next.
    fn joins_lines(&mut self) -> bool {
        let joint =
            ["\\\n", "\\\r\n"].iter().find(|it| self.text[self.at..].starts_with(it.as_bytes()));
        joint.inspect(|it| self.at += it.len()).is_some()
    }

    /// Commands up to `end`. Returns what the last one prints.
    fn list(&mut self, machine: &mut dyn Machine, end: Option<u8>) -> Option<Word> {
        let (mut command, mut printed) = (Command::default(), None);
        loop {
            self.take_while(|b| matches!(b, b' ' | b'\t' | b'\r'));
            let byte = self.peek();
            match byte {
                Some(b'#') => drop(self.take_while(|b| b != b'\n')),
                Some(b'\\') if self.joins_lines() => {}
                Some(b'<' | b'>') => self.redirection(machine, &mut command, end),
                None | Some(b'\n' | b';' | b'&' | b'|' | b'(' | b')') | Some(b'`')
                    if byte != Some(b'`') || end == byte =>
                {
                    self.next();
                    let is_awaited = command.is_after_pipe && command.words.is_empty();
                    if !(is_awaited && matches!(byte, Some(b'\n' | b'('))) {
                        let Command { mut words, redirected, mut inputs, .. } =
                            std::mem::take(&mut command);
                        words.extend(redirected);
                        if !words.is_empty() {
                            printed = machine.run(&words);
                        }
                        let is_pipe = byte == Some(b'|') && self.ends_pipe();
                        // Without an input here, that of a command around this one may reach it.
                        if is_pipe || !inputs.is_empty() {
                            self.hand_over(machine, &mut inputs);
                        }
                        if is_pipe {
                            (command.inputs, command.is_after_pipe) = (piped(&words, inputs), true);
                        }
                    }
                    match byte {
                        _ if byte == end || byte.is_none() => return printed,
                        Some(b'(') => {
                            printed = self.nested(machine, b')');
                            command.is_after_pipe = false;
                        }
                        Some(b'\n') => self.read_documents(machine),
                        _ => {}
                    }
                }
                _ => command.words.push(self.word(machine, end)),
            }
        }
    }

    /// After a bar: passes over the rest of `||` or `|&`, and says whether it is a pipe.
    fn ends_pipe(&mut self) -> bool {
        !self.take_while(|b| b == b'|' || b == b'&').starts_with(b"|")
    }

    /// Gives `inputs` to the last command, if that runs what it reads.
    fn hand_over(&mut self, machine: &mut dyn Machine, inputs: &mut Vec<Input>) {
        let Some(reader) = machine.take_reader() else { return };
        for input in inputs.drain(..) {
            if let Input::Document(offset) = &input
                && let Some(document) = self.documents.get_mut(offset)
            {
                document.reader = Some(reader.clone());
            } else {
                machine.feed(&reader, &input);
            }
        }
    }

    fn nested(&mut self, machine: &mut dyn Machine, end: u8) -> Option<Word> {
        if self.depth == NESTING {
            return None;
        }
        let before = (self.depth, self.is_arithmetic);
        self.depth += 1;
        self.is_arithmetic |= end == b')' && self.peek() == Some(b'(');
        let printed = machine.apart(&mut |machine| self.list(machine, Some(end)));
        (self.depth, self.is_arithmetic) = before;
        printed
    }

    fn redirection(&mut self, machine: &mut dyn Machine, command: &mut Command, end: Option<u8>) {
        let is_numbered = self.at > 0 && self.text[self.at - 1].is_ascii_digit();
        command.words.pop_if(|last| is_numbered && last.iter().all(u8::is_ascii_digit));
        let operator = self.take_while(|b| b"<>&-".contains(&b)).to_vec();
        self.take_while(|b| b == b' ' || b == b'\t');
        let start = self.at;
        let word = self.word(machine, end);
        match &operator[..] {
            b"<<" | b"<<-" if !self.is_arithmetic => {
                let is_literal = self.text[start..self.at].iter().any(|b| b"'\"\\".contains(b));
                self.documents.insert(start, Document { end: word, is_literal, reader: None });
                command.inputs.push(Input::Document(start));
            }
            b"<<<" => command.inputs.push(Input::Text(word)),
            // `<(command)`
            b"<" if word.is_empty() => {
                command.redirected.push(STANDARD_INPUT.into());
                command.inputs.push(Input::Computed);
            }
            // A program that is not known may run the file too, as if it were an operand.
            b"<" => {
                command.redirected.extend([STANDARD_INPUT.into(), word.clone()]);
                command.inputs.push(Input::File(word));
            }
            _ => {}
        }
    }

    fn read_documents(&mut self, machine: &mut dyn Machine) {
        for Document { end, is_literal, reader } in
            std::mem::take(&mut self.documents).into_values()
        {
            let (start, mut stop) = (self.at, self.at);
            while self.peek().is_some() {
                let is_last = self.take_while(|b| b != b'\n').trim_ascii() == end;
                self.next();
                if is_last {
                    break;
                }
                stop = self.at;
            }
            let text = &self.text[start..stop];
            let text = if is_literal {
                text.into()
            } else {
                Lexer::new(text, self.depth).document(machine)
            };
            if let Some(reader) = reader {
                machine.feed(&reader, &Input::Text(text));
            }
        }
    }

    /// Expands all the text as that of a here-document, in which quotes mean nothing.
    fn document(&mut self, machine: &mut dyn Machine) -> Word {
        let mut text = Vec::new();
        while let Some(byte) = self.peek() {
            if self.joins_lines() {
                continue;
            }
            self.at += 1;
            let value = match byte {
                b'`' => self.nested(machine, b'`'),
                b'$' => self.expansion(machine, true),
                _ => {
                    let is_escape =
                        byte == b'\\' && self.peek().is_some_and(|b| b"\\$`".contains(&b));
                    text.extend(if is_escape { self.next() } else { Some(byte) });
                    continue;
                }
            };
            match value {
                Some(value) if text.len() < DOCUMENT_LIMIT => text.extend(value),
                _ => text.push(UNKNOWN),
            }
        }
        text
    }

    fn word(&mut self, machine: &mut dyn Machine, end: Option<u8>) -> Word {
        self.up_to(machine, false, &|byte| b" \t\r\n;&|()<>".contains(&byte) || Some(byte) == end)
    }

    /// Expands what comes before an end that is not quoted. `in_quotes` says that double quotes are
    /// around all of it.
    fn up_to(
        &mut self,
        machine: &mut dyn Machine,
        in_quotes: bool,
        is_end: &dyn Fn(u8) -> bool,
    ) -> Word {
        let (mut word, mut quoted) = (Vec::new(), false);
        while let Some(byte) = self.peek().filter(|&byte| quoted || !is_end(byte)) {
            if self.joins_lines() {
                continue;
            }
            self.at += 1;
            let is_bare = !quoted && !in_quotes;
            match byte {
                b'"' => quoted = !quoted,
                b'\'' if is_bare => {
                    word.extend(self.take_while(|b| b != b'\''));
                    self.next();
                }
                b'\\' if !quoted || self.peek().is_some_and(|b| b"\"\\$`".contains(&b)) => {
                    word.extend(self.next())
                }
                b'`' => word.extend(self.nested(machine, b'`').unwrap_or(vec![UNKNOWN])),
                b'$' if is_bare && self.peek() == Some(b'\'') => word.extend(self.with_escapes()),
                b'$' => word.extend(self.expansion(machine, !is_bare).unwrap_or(vec![UNKNOWN])),
                byte => word.push(byte),
            }
            if word.len() > WORD_LIMIT {
                word = vec![UNKNOWN];
            }
        }
        word
    }

    /// The quotes of `$'…'`, and what is in them.
    fn with_escapes(&mut self) -> Word {
        let mut word = Vec::new();
        self.next();
        while let Some(byte) = self.next().filter(|&b| b != b'\'') {
            word.push(match byte {
                b'\\' => self.next().filter(|b| b"'\"\\".contains(b)).unwrap_or(UNKNOWN),
                byte => byte,
            });
        }
        word
    }

    fn expansion(&mut self, machine: &mut dyn Machine, in_quotes: bool) -> Option<Word> {
        match self.peek()? {
            b'(' => self.next().and_then(|_| self.nested(machine, b')')),
            b'{' if self.depth == NESTING => None,
            b'{' => {
                self.next();
                let name = self.take_while(is_name).to_vec();
                self.depth += 1;
                let rest = &self.up_to(machine, in_quotes, &|b| b == b'}')[..];
                self.depth -= 1;
                self.next();
                let value = machine.variables().get(&name).cloned();
                match rest.strip_prefix(b"[0]").unwrap_or(rest) {
                    b"" => value,
                    b"%/*" => value.map(|it| dirname(&it)),
                    [b':', b'-' | b'=', default @ ..] | [b'-', default @ ..] => {
                        value.or_else(|| (!default.contains(&UNKNOWN)).then(|| default.into()))
                    }
                    _ => None,
                }
            }
            byte if is_name(byte) => {
                let name = self.take_while(is_name).to_vec();
                machine.variables().get(&name).cloned()
            }
            b'@' | b'*' | b'?' | b'#' | b'!' | b'$' => self.next().and(None),
            _ => Some(b"$".into()),
        }
    }
}

pub fn dirname(path: &[u8]) -> Word {
    path.iter().rposition(|&b| b == b'/').map_or(b".".into(), |at| path[..at.max(1)].into())
}
