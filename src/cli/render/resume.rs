//! The command that continues a run's conversation.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::cli::output::Out;
use crate::jail::shell_word;

/// `typed` is holdfs's whole command line, which ends in `command`. The agent's own arguments are
/// left out, since they may be a prompt. `arguments` take their place.
pub fn resume(out: &mut Out, typed: &[OsString], command: &[OsString], arguments: &[String]) {
    let (Some(own), Some(program)) = (typed.strip_suffix(command), command.first()) else { return };
    if arguments.is_empty() {
        return;
    }
    let own = own.strip_suffix(&[OsString::from("--")]).unwrap_or(own);
    let own = own.iter().skip(1).map(|word| word.as_bytes());
    let words =
        own.chain([b"--", program.as_bytes()]).chain(arguments.iter().map(String::as_bytes));
    let words: Vec<_> = words.map(shell_word).collect();
    out.hint(format_args!("`holdfs {}` continues the conversation", words.join(" ")));
}
