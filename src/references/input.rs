//! What a command gets on its standard input, where an interpreter without a script reads its code.

use super::command::{basename, is_script};
use super::follow::As;
use super::shell::{UNKNOWN, Word};
use crate::path::RelPath;

/// The name under which a program can open its standard input.
pub const STANDARD_INPUT: &[u8] = b"/dev/stdin";

pub enum Input {
    Text(Word),
    File(Word),
    /// The here-document that is announced at this offset. Its text comes after the line.
    Document(usize),
    /// Only running something would tell.
    Computed,
}

/// An interpreter that runs its standard input.
#[derive(Clone)]
pub struct Reader {
    pub language: As,
    pub cwd: RelPath,
}

pub fn is_standard_input(word: &[u8]) -> bool {
    word == b"-"
        || word == STANDARD_INPUT
        || word.starts_with(b"/dev/fd/")
        || word.starts_with(b"/proc/self/fd/")
}

/// What the command `words` sends down a pipe, if it was given `inputs`. Any program may be a filter.
pub fn piped(words: &[Word], mut inputs: Vec<Input>) -> Vec<Input> {
    let is_keyword = |word: &&Word| {
        matches!(&word[..], b"if" | b"then" | b"elif" | b"else" | b"do" | b"!" | b"{" | b"command")
    };
    let mut words = words.iter().skip_while(is_keyword);
    let program = words.next().map_or(&[UNKNOWN][..], Vec::as_slice);
    let operands: Vec<_> = words.filter(|word| !word.starts_with(b"-")).cloned().collect();
    match basename(program) {
        b"cat" => inputs.extend(operands.into_iter().map(Input::File)),
        b"echo" | b"printf" => {
            let text = String::from_utf8_lossy(&operands.join(&b' ')).into_owned();
            let text = text.replace("\\n", "\n");
            inputs.push(Input::Text(text.into()));
            if operands.len() > 1 && operands[0].contains(&b'%') {
                inputs.extend([Input::Text(operands[1..].join(&b'\n')), Input::Computed]);
            }
        }
        // The bar of `case $shell in sh | bash)` is no pipe.
        b"case" => {}
        name if name == program
            && name != [UNKNOWN]
            && operands.is_empty()
            && inputs.is_empty() => {}
        _ => {
            inputs.extend(operands.into_iter().filter(|word| is_script(word)).map(Input::File));
            inputs.push(Input::Computed);
        }
    }
    inputs
}
