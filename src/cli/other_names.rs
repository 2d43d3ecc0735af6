//! The helpers that git runs in a jail. Each is this program, started through a symlink.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::output::Out;
use super::{Exit, signing_helper};
use crate::error::Result;
use crate::git::signing::Format;

/// It takes the arguments that follow the program's name.
type Helper = fn(Vec<OsString>, &mut Out) -> Result<Exit>;

const HELPERS: &[(&str, Helper)] = &[
    ("git-remote-holdfs", super::remote_helper::run),
    ("holdfs-gpg", |arguments, _| signing_helper::run(Format::OpenPgp, &arguments)),
    ("holdfs-gpgsm", |arguments, _| signing_helper::run(Format::X509, &arguments)),
    ("holdfs-ssh-keygen", |arguments, _| signing_helper::run(Format::Ssh, &arguments)),
];

/// `None` if the program was not started under a helper's name.
pub(super) fn run(out: &mut Out) -> Option<Result<Exit>> {
    let mut arguments = env::args_os();
    let program = arguments.next()?;
    let (_, helper) = HELPERS.iter().find(|(name, _)| Path::new(&program).ends_with(name))?;
    Some(helper(arguments.collect(), out))
}
