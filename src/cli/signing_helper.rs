//! The signing program that git runs in a jail. It asks the daemon for a signature with the granted
//! key. Anything else goes to the jail's own program, which has none of the user's keys.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Command;

use super::{Exit, output};
use crate::bytes::show;
use crate::daemon::signer;
use crate::error::{Doing, Error, Result};
use crate::git::signing::{Format, Payload};
use crate::jail::GRANTED_KEY;
use crate::named_files;

pub(super) fn run(format: Format, arguments: &[OsString]) -> Result<Exit> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    match words[..] {
        ["-Y", "sign", "-n", "git", "-f", GRANTED_KEY, _] => sign_file(Path::new(&arguments[6])),
        ["--status-fd=2", "-bsau", GRANTED_KEY] => sign_input(),
        _ => pass_on(format, arguments),
    }
}

/// As `ssh-keygen -Y sign` does.
fn sign_file(path: &Path) -> Result<Exit> {
    let signature = sign(File::open(path).doing(format_args!("read {}", show(path)))?)?;
    let beside = [path.as_os_str(), ".sig".as_ref()].join(OsStr::new(""));
    named_files::write(beside.as_ref(), &signature).doing("write the signature")?;
    Ok(Exit::Done)
}

/// As `gpg --detach-sign` does. Git takes the status line for success.
fn sign_input() -> Result<Exit> {
    let signature = sign(io::stdin())?;
    io::stdout().write_all(&signature).doing("write the signature")?;
    io::stderr().write_all(b"\n[GNUPG:] SIG_CREATED D\n").doing("report the signature")?;
    Ok(Exit::Done)
}

fn sign(input: impl Read) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    // One byte more shows the daemon that it is too large.
    input.take(Payload::LIMIT as u64 + 1).read_to_end(&mut data).doing("read the data to sign")?;
    signer::request(data)
}

fn pass_on(format: Format, arguments: &[OsString]) -> Result<Exit> {
    let program = format.default_program();
    let status = Command::new(program).args(arguments).status();
    let status = status.doing(format_args!("run {program} in the jail"))?;
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    if !status.success() && has("--verify") {
        let warning = Error::new("your keyring is outside the jail");
        output::warning(&warning.hint("verify on the host, or import the public key here"));
    } else if !status.success() && (has("sign") || has("-bsau")) {
        let warning = Error::new("the jail cannot choose among your keys");
        output::warning(&warning.hint("name no key, and --sign uses the granted one"));
    }
    Ok(Exit::Command(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)))
}
