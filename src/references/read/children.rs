//! The child processes that Python and JavaScript start. Each call becomes a shell command, with
//! [`UNKNOWN`] for whatever is not literal text.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::imports::{captures, pattern};
use crate::references::command::is_script;
use crate::references::follow::{At, Follower};
use crate::references::shell::{UNKNOWN, Word};

/// The part of a file that a chain gives for such a call.
const PART: &str = "a child process";
/// The most calls that are read in one text.
const MOST_CALLS: usize = 200;
/// The most bytes of one call's arguments that are read.
const LONGEST_CALL: usize = 4096;
/// How deep calls of `join` may nest.
const MOST_NESTED: usize = 4;

/// How a language starts a process.
pub struct Syntax {
    /// An import of a module that starts processes. A group has the name that the module gets.
    import: Regex,
    /// A call up to its bracket, with the groups `function` and perhaps `owner`. The group
    /// `definition` marks what only looks like a call.
    call: Regex,
    /// A comment, or else a string, a name or a sign as the first group.
    token: Regex,
    /// What a string with a prefix or in backticks takes from elsewhere.
    placeholder: Regex,
}

pub static PYTHON: LazyLock<Syntax> = LazyLock::new(|| Syntax {
    import: pattern(r"\b(?:subprocess|os|asyncio)[ \t]+as[ \t]+(\w+)|\b(subprocess|os|asyncio)\b"),
    call: pattern(
        r"(?x) (?:(?<owner>\w+)\.|(?<definition>def\s+))? \b(?<function>run|call|check_call
        |check_output|Popen|getoutput|getstatusoutput|system|popen|exec[lv]p?e?|spawn[lv]p?e?
        |posix_spawnp?|create_subprocess_(?:exec|shell)) \s*\(",
    ),
    token: pattern(
        r#"(?s)#[^\n]*|([a-zA-Z]{0,2}(?:""".*?"""|'''.*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|[\w.]+|\S)"#,
    ),
    placeholder: pattern(r"\{[^}]*\}"),
});

pub static JAVASCRIPT: LazyLock<Syntax> = LazyLock::new(|| Syntax {
    import: pattern(
        r#"(?x) (?:(\w+) \s* (?:from|=\s*(?:require|await\s+import)\s*\() \s*)?
        ["'`] (?:node:)? (?:child_process|execa|cross-spawn|shelljs) ["'`]"#,
    ),
    call: pattern(
        r"(?x) (?:(?<owner>\w+|/)\.|(?<definition>function\s+))? \b(?<function>
        (?:exec|execFile|spawn|execa|execaCommand)(?:Sync|Async)?|fork|execaNode) \s*\(",
    ),
    token: pattern(
        r#"(?s)//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`|[\w.]+|\S)"#,
    ),
    placeholder: pattern(r"\$\{[^}]*\}"),
});

impl Syntax {
    /// The tokens of `text` up to the bracket that ends a call.
    fn arguments<'a>(&'a self, text: &'a [u8]) -> Vec<&'a [u8]> {
        let mut depth = 1;
        let is_inside = |token: &&[u8]| {
            depth += i32::from(*token == b"(") - i32::from(*token == b")");
            depth > 0
        };
        captures(&self.token, &text[..text.len().min(LONGEST_CALL)]).take_while(is_inside).collect()
    }
}

type Tokens<'a> = &'a [&'a [u8]];

/// Splits at each `separator` outside brackets, up to a bracket that closes none of its own.
fn split<'a>(tokens: Tokens<'a>, separator: &[u8]) -> Vec<Tokens<'a>> {
    let (mut parts, mut start, mut end, mut depth) = (Vec::new(), 0, tokens.len(), 0);
    for (at, &token) in tokens.iter().enumerate() {
        match token {
            b"(" | b"[" | b"{" => depth += 1,
            b")" | b"]" | b"}" if depth == 0 => {
                end = at;
                break;
            }
            b")" | b"]" | b"}" => depth -= 1,
            _ if depth == 0 && token == separator => {
                parts.push(&tokens[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&tokens[start..end]);
    parts.retain(|part| !part.is_empty());
    parts
}

fn quoted(word: &[u8]) -> Word {
    let parts: Vec<_> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}

/// The arguments of one call.
struct Call<'a> {
    syntax: &'a Syntax,
    arguments: Vec<Tokens<'a>>,
    /// The directory of the file that has the call.
    directory: &'a [u8],
}

impl Call<'_> {
    /// The content of a token that is a string.
    fn string(&self, token: &[u8]) -> Option<Word> {
        let (prefix, rest) = token.split_at(token.iter().position(|byte| b"\"'`".contains(byte))?);
        let quotes = if rest.len() >= 6 && rest[1..3] == [rest[0]; 2] { 3 } else { 1 };
        let (prefix, content) =
            (prefix.to_ascii_lowercase(), rest.get(quotes..rest.len() - quotes)?);
        let (mut text, mut bytes) = (Vec::new(), content.iter().copied());
        while let Some(byte) = bytes.next() {
            if byte != b'\\' || prefix.contains(&b'r') {
                text.push(byte);
                continue;
            }
            text.push(match bytes.next()? {
                b'n' => b'\n',
                b't' | b'\r' | b'\n' => b' ',
                sign if sign.is_ascii_punctuation() => sign,
                _ => UNKNOWN,
            });
        }
        if prefix.contains(&b'f') || rest[0] == b'`' {
            text = self.syntax.placeholder.replace_all(&text, &[UNKNOWN][..]).into();
        }
        Some(text)
    }

    /// The text that an expression gives.
    fn value(&self, expression: Tokens, depth: usize) -> Word {
        let term = |term: Tokens| match term {
            [b"sys.executable"] => b"python3".to_vec(),
            [b"process.execPath"] | [b"process.argv", b"[", b"0", b"]"] => b"node".to_vec(),
            [b"__dirname" | b"import.meta.dirname"] => self.directory.to_vec(),
            [b"path.join" | b"os.path.join" | b"join", b"(", names @ .., b")"]
                if depth < MOST_NESTED =>
            {
                let names = split(names, b",").into_iter().map(|name| self.value(name, depth + 1));
                names.collect::<Vec<_>>().join(&b'/')
            }
            _ => {
                let strings: Option<Vec<_>> = term.iter().map(|token| self.string(token)).collect();
                strings.map_or(vec![UNKNOWN], |strings| strings.concat())
            }
        };
        split(expression, b"+").into_iter().flat_map(term).collect()
    }

    /// The words of lists and single values, each quoted for the shell.
    fn words(&self, arguments: &[Tokens]) -> Vec<Word> {
        let mut words = Vec::new();
        for &argument in arguments {
            if !matches!(argument, [b"[" | b"(", ..]) {
                words.push(self.value(argument, 0));
                continue;
            }
            for term in split(argument, b"+") {
                match term {
                    [b"[", items @ .., b"]"] | [b"(", items @ .., b")"] => {
                        words.extend(split(items, b",").into_iter().map(|item| self.value(item, 0)))
                    }
                    _ => words.push(vec![UNKNOWN]),
                }
            }
        }
        words.iter().map(|word| quoted(word)).collect()
    }

    /// A keyword argument, or a field of an object of options.
    fn option(&self, name: &[u8]) -> Option<Word> {
        let mut fields = self.arguments.iter().flat_map(|&argument| match argument {
            [b"{", fields @ ..] => split(fields, b","),
            _ => vec![argument],
        });
        fields.find_map(|field| match field {
            [key, b"=" | b":", value @ ..] if *key == name => Some(self.value(value, 0)),
            [key] if *key == name => Some(vec![UNKNOWN]),
            _ => None,
        })
    }

    fn command(&self, function: &[u8]) -> Option<Word> {
        let mut operands: Vec<Tokens> = (self.arguments.iter())
            .filter_map(|&argument| match argument {
                [b"args", b"=", value @ ..] => Some(value),
                [_, b"=", ..] | [b"{", ..] | [b"*", b"*", ..] => None,
                _ => Some(argument),
            })
            .collect();
        let starts =
            |names: &[&str]| names.iter().any(|name| function.starts_with(name.as_bytes()));
        if starts(&["spawnl", "spawnv"]) && !operands.is_empty() {
            // The first argument says whether to wait.
            operands.remove(0);
        }
        let mut words = self.words(&operands);
        let is_line = !matches!(operands.first()?, [b"[" | b"(", ..]);
        if starts(&["fork", "execaNode"]) {
            words.insert(0, b"node".into());
        } else if starts(&["execl", "execv", "spawnl", "spawnv", "posix_spawn"]) && words.len() > 2
        {
            // The program's own name comes before its arguments.
            words.remove(1);
        } else if is_line {
            words[0] = self.value(operands[0], 0);
        }
        words.extend(self.option(b"input").map(|text| [b"<<< ", &quoted(&text)[..]].concat()));
        Some(words.join(&b' '))
    }
}

impl At {
    /// Whether this is code in the command of a child process, which could hold itself again.
    pub fn is_in_child_process(&self) -> bool {
        self.chain.last().is_some_and(|step| step.part.ends_with(PART))
    }

    fn child_process(&self) -> Self {
        match self.chain.last().filter(|step| !step.part.is_empty()) {
            Some(step) => self.part(format_args!("{}, {PART}", step.part)),
            None => self.part(PART),
        }
    }
}

impl Follower<'_> {
    pub(super) fn child_processes(&mut self, at: &At, syntax: &Syntax, text: &[u8]) {
        if !syntax.import.is_match(text) {
            return;
        }
        let modules: HashSet<_> = (syntax.import.captures_iter(text))
            .filter_map(|import| Some(import.iter().skip(1).flatten().next()?.as_bytes()))
            .collect();
        let calls = syntax.call.captures_iter(text).filter(|call| {
            let owner = call.name("owner").map(|owner| owner.as_bytes());
            let is_event_loop = owner == Some(b"asyncio") && &call["function"] == b"run";
            call.name("definition").is_none()
                && !is_event_loop
                && owner.is_none_or(|owner| modules.contains(owner))
        });
        let (child, directory) = (at.child_process(), self.absolute(&at.file.parent()));
        for (count, found) in calls.enumerate() {
            if count == MOST_CALLS || at.is_in_child_process() {
                self.note(at, "it starts too many processes, or too deep within others".into());
                return self.salvage(at, text);
            }
            let rest = &text[found.get(0).expect("the whole match").end()..];
            let tokens = syntax.arguments(rest);
            let call = Call { syntax, arguments: split(&tokens, b","), directory: &directory };
            let Some(command) = call.command(&found["function"]) else { continue };
            let cwd = call.option(b"cwd").unwrap_or(b".".into());
            if cwd.contains(&UNKNOWN) && command.split(|byte| b" '".contains(byte)).any(is_script) {
                self.note(
                    at,
                    "it runs a script in a directory that it works out as it runs".into(),
                );
            }
            self.shell(&child, &[b"cd ", &quoted(&cwd)[..], b"\n", &command].concat());
        }
    }
}
