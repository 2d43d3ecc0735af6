//! Which of the user's git settings come into the jail. None of them can hold a credential.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::git::config::Setting;

/// Keys whose values come in as they are.
const KEYS: &str = "user.name user.email user.useConfigOnly author.name author.email \
    committer.name committer.email \
    core.autocrlf core.eol core.safecrlf core.checkRoundtripEncoding core.whitespace \
    core.fileMode core.symlinks core.ignoreCase core.precomposeUnicode \
    apply.whitespace apply.ignoreWhitespace am.keepCr merge.renormalize \
    commit.cleanup core.commentChar core.commentString i18n.commitEncoding merge.log \
    merge.ff pull.ff pull.rebase branch.autoSetupRebase rebase.autoSquash \
    init.defaultBranch init.defaultObjectFormat \
    filter.*.required lfs.fetchInclude lfs.fetchExclude lfs.setLockableReadonly \
    lfs.skipDownloadErrors";

/// Keys that name a file which the jail needs too, and that file's default name.
pub const FILES: [(&str, &str); 2] =
    [("core.excludesFile", "ignore"), ("core.attributesFile", "attributes")];

/// The keys that give a filter its commands.
pub const FILTER_COMMANDS: [&str; 3] = ["filter.*.clean", "filter.*.smudge", "filter.*.process"];

pub fn names_file(setting: &Setting) -> bool {
    FILES.iter().any(|(key, _)| setting.key.is(key))
}

pub fn is_allowed(setting: &Setting) -> bool {
    if FILTER_COMMANDS.iter().any(|key| setting.key.is(key)) {
        // An empty command turns a filter off.
        return setting.text().is_empty() || is_lfs_command(setting.text());
    }
    // The usual way to keep one side of a merge.
    let keeps_ours = setting.key.is("merge.*.driver") && setting.text() == b"true";
    keeps_ours || names_file(setting) || KEYS.split(' ').any(|key| setting.key.is(key))
}

/// Whether a command is git-lfs with nothing but the arguments that `git lfs install` gives it.
fn is_lfs_command(command: &[u8]) -> bool {
    let words: Vec<_> = command.split(|&byte| byte == b' ').collect();
    let arguments = match &words[..] {
        [b"git", b"lfs", arguments @ ..] => arguments,
        [program, arguments @ ..] if Path::new(OsStr::from_bytes(program)).ends_with("git-lfs") => {
            arguments
        }
        _ => return false,
    };
    let known = ["clean", "smudge", "filter-process", "--skip", "--", "%f"];
    arguments.iter().all(|word| known.iter().any(|known| known.as_bytes() == *word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::config::{Key, Origin, Scope};

    #[test]
    fn only_listed_keys_and_git_lfs_itself_are_allowed() {
        for (key, value, expected) in [
            ("Core.AutoCRLF", "input", true),
            ("filter.lfs.smudge", "git-lfs smudge --skip -- %f", true),
            ("filter.lfs.process", "/opt/bin/git-lfs filter-process", true),
            ("filter.lfs.clean", "git lfs clean %f", true),
            ("filter.lfs.clean", "TOKEN=made-up git-lfs clean -- %f", false),
            ("filter.lfs.clean", "git-lfs clean -- %f | tee copy", false),
            ("filter.crypt.clean", "crypt --key made-up", false),
            ("user.x.email", "a@example.com", false),
            ("credential.helper", "store", false),
            ("http.extraHeader", "Authorization: made-up", false),
            ("lfs.url", "https://me:made-up@example.com/", false),
            ("url.https://me:made-up@example.com/.insteadOf", "x:", false),
        ] {
            let origin = Origin { scope: Scope::Global, conditions: Vec::new() };
            let setting =
                Setting { key: Key::new(key.as_bytes()), value: Some(value.into()), origin };
            assert_eq!(is_allowed(&setting), expected, "{key} = {value}");
        }
    }
}
