//! Reads which program a wrapper script hands over to, without running the script.
//!
//! Only its interpreter counts, and each command that it starts with `exec` or gives its own
//! arguments to. A file that it reads or sources, or a command whose output it takes, may well be
//! where it gets a token.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::jail::word_list::is_among;
use crate::references::input::{Input, Reader};
use crate::references::shell::{self, Machine, UNKNOWN, Word};

const SHELLS: &str = "ash bash dash ksh sh zsh";
/// These run the file that their first operand names. A version may follow the name.
const INTERPRETERS: &str = "bash bun deno java node perl php python ruby sh";
/// An interpreter's options that stand in place of a script, and those that take the next word.
const NO_SCRIPT: &str = "--eval -c -m";
const WITH_VALUE: &str = "--config --env-file --import --lock --require -I -W -X -cp -r";
const CODE_EXTENSIONS: &str = "cjs jar js mjs phar pl py pyz rb sh ts";
/// Words that may come before a command's name.
const PREFIXES: &str = "! { command do elif else env exec export if local nice nohup readonly then";
/// Stands for the script's own arguments.
const ARGUMENTS: &str = "\u{1}";

pub struct Wrapper {
    programs: Vec<PathBuf>,
    code: Vec<PathBuf>,
}

impl Wrapper {
    /// `None` if the text is no script.
    pub fn read(text: &[u8], script: &Path, home: Option<&Path>) -> Option<Self> {
        let first_line = text.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        let words = first_line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let interpreter: Vec<_> = words.map(path).collect();
        let programs = vec![interpreter.first()?.into()];
        let mut reading = Reading {
            found: Self { programs, code: Vec::new() },
            variables: HashMap::new(),
            script_dir: script.parent()?,
            current_dir: None,
            depth: 0,
        };
        if interpreter.iter().any(|word| SHELLS.split(' ').any(|shell| word.ends_with(shell))) {
            let home = home.map(|home| (b"HOME".into(), home.as_os_str().as_bytes().into()));
            reading.variables.extend(home);
            let spellings = [r#"${1+"$@"}"#, "${@}", "$@", "$*"];
            let marked = spellings.iter().fold(text.to_vec(), |text, spelling| {
                replace(&text, spelling, |_| Some(ARGUMENTS))
            });
            shell::interpret(&marked, &mut reading);
        }
        Some(reading.found)
    }

    pub fn programs(&self) -> impl Iterator<Item = &Path> {
        self.programs.iter().map(PathBuf::as_path)
    }

    /// The files that it gives to an interpreter.
    pub fn code(&self) -> impl Iterator<Item = &Path> {
        self.code.iter().map(PathBuf::as_path)
    }

    /// The script's text with the host's home in place of `$HOME` or `~`, where that leads to what
    /// it runs. Its other paths stay in the jail's home. `None` if nothing changes.
    pub fn with_home_spelled_out(&self, text: &[u8], home: &Path) -> Option<Vec<u8>> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte);
        let spelled = home.to_str().filter(|home| home.as_bytes().iter().all(is_plain))?;
        let targets = self.programs().chain(self.code());
        let targets: Vec<_> = targets.filter_map(|file| file.strip_prefix(home).ok()).collect();
        let leads_to_target = |after: &[u8]| {
            let after = after.strip_prefix(b"\"").unwrap_or(after).strip_prefix(b"/")?;
            let named = &after[..after.iter().take_while(|byte| is_plain(byte)).count()];
            let leads = |target: &&Path| !named.is_empty() && target.starts_with(path(named));
            targets.iter().any(leads).then_some(spelled)
        };
        let changed = ["${HOME}", "$HOME", "~"]
            .iter()
            .fold(text.to_vec(), |text, spelling| replace(&text, spelling, leads_to_target));
        (changed != text).then_some(changed)
    }
}

pub fn is_code(file: &Path) -> bool {
    file.extension().is_some_and(|end| CODE_EXTENSIONS.split(' ').any(|known| end == known))
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Replaces each `old` for which `new`, given the text after it, has a replacement.
fn replace<'a>(mut text: &[u8], old: &str, new: impl Fn(&[u8]) -> Option<&'a str>) -> Vec<u8> {
    let mut result = Vec::new();
    while let Some(start) = text.windows(old.len()).position(|part| part == old.as_bytes()) {
        result.extend(&text[..start]);
        text = &text[start + old.len()..];
        result.extend(new(text).unwrap_or(old).as_bytes());
    }
    result.extend(text);
    result
}

struct Reading<'a> {
    found: Wrapper,
    variables: HashMap<Word, Word>,
    script_dir: &'a Path,
    /// Where the last `cd` led.
    current_dir: Option<PathBuf>,
    /// How many subshells are around the command.
    depth: usize,
}

impl Reading<'_> {
    /// A directory that only running would give is taken for the script's own, which is what
    /// shims compute in many ways.
    fn resolve(&self, word: &[u8]) -> Option<PathBuf> {
        let word = word.strip_prefix(b"file://").unwrap_or(word);
        match word {
            [UNKNOWN] => Some(self.script_dir.into()),
            [UNKNOWN, b'/', rest @ ..] => Some(self.script_dir.join(path(rest))),
            [b'~', b'/', rest @ ..] => {
                Some(path(self.variables.get(&b"HOME"[..])?).join(path(rest)))
            }
            [b'/', ..] => Some(path(word).into()),
            _ => Some(self.current_dir.as_ref()?.join(path(word))),
        }
    }

    /// Takes note of `NAME=VALUE`, and says whether the word is that.
    fn assigns(&mut self, word: &[u8]) -> bool {
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let (name, rest) = word.split_at(word.iter().take_while(is_name).count());
        let Some(value) = rest.strip_prefix(b"=") else { return false };
        self.variables.insert(name.into(), value.into());
        true
    }

    fn hands_over_to(&mut self, name: &[u8], arguments: &[Word]) {
        if name.contains(&b'/') {
            self.found.programs.extend(self.resolve(name));
        }
        let program = path(name).file_name().unwrap_or_default().to_string_lossy();
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if INTERPRETERS.split(' ').any(|interpreter| interpreter == program) {
            self.found.code.extend(script_among(arguments).and_then(|word| self.resolve(word)));
        }
    }
}

/// The argument that names an interpreter's script. The later ones are the script's own.
fn script_among(arguments: &[Word]) -> Option<&Word> {
    let mut words = arguments.iter();
    loop {
        let word = words.next().filter(|word| !is_among(NO_SCRIPT, word))?;
        if is_among(WITH_VALUE, word) {
            words.next();
        } else if !word.starts_with(b"-") && word != b"run" {
            return Some(word);
        }
    }
}

impl Machine for Reading<'_> {
    fn variables(&mut self) -> &mut HashMap<Word, Word> {
        &mut self.variables
    }

    fn run(&mut self, words: &[Word]) -> Option<Word> {
        if self.depth > 0 {
            return None;
        }
        let is_prefix = |word: &[u8]| {
            word.starts_with(b"-") || word == b"/usr/bin/env" || is_among(PREFIXES, word)
        };
        // `exec -a NAME` only renames the program.
        let mut words = words.to_vec();
        if let Some(exec) = words.windows(3).position(|three| three[..2] == [&b"exec"[..], b"-a"]) {
            words.drain(exec + 1..exec + 3);
        }
        let start = words.iter().position(|word| !is_prefix(word) && !self.assigns(word))?;
        let (name, arguments) = (&words[start], &words[start + 1..]);
        if name == b"cd" {
            self.current_dir = arguments.last().and_then(|dir| self.resolve(dir));
        } else if words[..start].iter().any(|word| word == b"exec")
            || arguments.iter().any(|word| word == ARGUMENTS.as_bytes())
        {
            self.hands_over_to(name, arguments);
        }
        None
    }

    fn take_reader(&mut self) -> Option<Reader> {
        None
    }

    fn feed(&mut self, _: &Reader, _: &Input) {}

    fn apart(&mut self, work: &mut dyn FnMut(&mut dyn Machine) -> Option<Word>) -> Option<Word> {
        self.depth += 1;
        work(self);
        self.depth -= 1;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &str) -> (String, Wrapper) {
        let text = format!("#!/bin/sh\n{body}\n");
        let wrapper = Wrapper::read(text.as_bytes(), "/b/tool".as_ref(), Some("/h".as_ref()));
        (text, wrapper.unwrap())
    }

    #[test]
    fn only_what_a_script_hands_over_to_is_found() {
        for (body, expected) in [
            (r#"exec /x/tool --config /x/secret.js "$@""#, "/x/tool"),
            (r#"A=b /usr/bin/env C=d ~/x/tool ${1+"$@"}"#, "/h/x/tool"),
            (r#"top="${TOP:-$HOME/x}"; if true; then exec "$top/tool"; fi"#, "/h/x/tool"),
            (r#"exec node --env-file /x/.env "$(dirname "$0")/../cli.js""#, "/b/../cli.js"),
            (r#"cd /x && exec python3.12 -u main.py "$@""#, "/x/main.py"),
            (r#"java -jar '/x/a b.jar' $*"#, "/x/a b.jar"),
            (r#". /x/secrets.sh; KEY=$(/x/key "$@"); /x/login; cat /x/key.sh "$@""#, ""),
            (r#"exec -a "$0" /x/tool"#, "/x/tool"),
            ("exec deno run --config /x/secret.js 'file:///x/main.ts'", "/x/main.ts"),
            ("exec node /x/cli /x/secret.js", "/x/cli"),
            ("exec python -m tool /x/secret.py", ""),
            ("# exec /x/tool", ""),
        ] {
            let (_, wrapper) = read(body);
            let found: Vec<_> = wrapper.programs().skip(1).chain(wrapper.code()).collect();
            assert_eq!(
                found,
                Vec::from_iter(Some(Path::new(expected)).filter(|_| !expected.is_empty()))
            );
        }
    }

    #[test]
    fn the_home_is_spelled_out_only_on_the_way_to_the_program() {
        let (text, wrapper) = read(r#"d="$HOME"/x; exec $d/tool ~/x/tool $HOME/xy "$HOME" $HOME/"#);
        let changed = wrapper.with_home_spelled_out(text.as_bytes(), "/h".as_ref()).unwrap();
        let (expected, _) = read(r#"d="/h"/x; exec $d/tool /h/x/tool $HOME/xy "$HOME" $HOME/"#);
        assert_eq!(String::from_utf8(changed).unwrap(), expected);
    }
}
