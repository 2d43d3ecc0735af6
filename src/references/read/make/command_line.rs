//! The arguments with which a command starts make.

use super::syntax::Text;

/// How make is started. By default it only reads, as for `make -n` or a shell's completion.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Invocation {
    /// Targets, and assignments such as `CC=clang`.
    pub operands: Vec<Text>,
    pub runs_recipes: bool,
}

pub struct CommandLine<'a> {
    /// Each counts from the one before.
    pub directories: Vec<&'a [u8]>,
    pub makefiles: Vec<&'a [u8]>,
    pub invocation: Invocation,
}

impl<'a> CommandLine<'a> {
    pub fn parse(args: &'a [Text]) -> Self {
        let invocation = Invocation { operands: Vec::new(), runs_recipes: true };
        let mut line = Self { directories: Vec::new(), makefiles: Vec::new(), invocation };
        let mut args = args.iter().map(Vec::as_slice);
        while let Some(arg) = args.next() {
            let (letter, attached) = match arg {
                [b'-', b'-', long @ ..] => long_option(long),
                [b'-', letters @ ..] => {
                    let with_value =
                        letters.iter().position(|letter| b"CfIoWjlOE".contains(letter));
                    let (flags, rest) = letters.split_at(with_value.unwrap_or(letters.len()));
                    line.invocation.runs_recipes &= !flags.contains(&b'n');
                    (rest.first().copied(), rest.get(1..).filter(|value| !value.is_empty()))
                }
                operand => {
                    line.invocation.operands.push(operand.into());
                    continue;
                }
            };
            let mut value = || attached.or_else(|| args.next());
            match letter {
                Some(b'C') => line.directories.extend(value()),
                Some(b'f') => line.makefiles.extend(value()),
                Some(b'I' | b'o' | b'W' | b'E') => _ = value(),
                Some(b'n') => line.invocation.runs_recipes = false,
                _ => {}
            }
        }
        // The number in `-j 4` is no target, and would keep the default one from counting.
        line.invocation.operands.retain(|operand| !operand.iter().all(u8::is_ascii_digit));
        line
    }
}

/// The letter of the same option, and the value after `=`.
fn long_option(option: &[u8]) -> (Option<u8>, Option<&[u8]>) {
    let mut parts = option.splitn(2, |&byte| byte == b'=');
    let letter = match parts.next().unwrap_or_default() {
        b"directory" => Some(b'C'),
        b"file" | b"makefile" => Some(b'f'),
        b"include-dir" => Some(b'I'),
        b"dry-run" | b"just-print" | b"recon" => Some(b'n'),
        _ => None,
    };
    (letter, parts.next())
}
