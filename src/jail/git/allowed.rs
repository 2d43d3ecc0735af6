//! Which of the user's git settings come into the jail. None of them can hold a credential.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::git::config::{Key, Setting};

/// Keys that decide what a commit contains.
const COMMIT_KEYS: &str = "user.name user.email user.useConfigOnly author.name author.email \
    committer.name committer.email \
    core.autocrlf core.eol core.safecrlf core.checkRoundtripEncoding core.whitespace \
    core.fileMode core.symlinks core.ignoreCase core.precomposeUnicode \
    apply.whitespace apply.ignoreWhitespace am.keepCr merge.renormalize \
    commit.cleanup core.commentChar core.commentString i18n.commitEncoding merge.log \
    merge.ff pull.ff pull.rebase branch.autoSetupRebase \
    init.defaultBranch init.defaultObjectFormat \
    filter.*.required lfs.fetchInclude lfs.fetchExclude lfs.setLockableReadonly \
    lfs.skipDownloadErrors";

/// Keys that decide what a command does by default, or how it shows its results.
const HABIT_KEYS: &str = "add.ignoreErrors am.threeWay branch.autoSetupMerge branch.sort \
    blame.blankBoundary blame.coloring blame.date blame.markIgnoredLines \
    blame.markUnblamableLines blame.showEmail blame.showRoot \
    checkout.defaultRemote checkout.guess clean.requireForce commit.status commit.verbose \
    core.abbrev core.quotePath \
    diff.algorithm diff.colorMoved diff.colorMovedWS diff.context diff.dirstat diff.dstPrefix \
    diff.ignoreSubmodules diff.indentHeuristic diff.interHunkContext diff.mnemonicPrefix \
    diff.noPrefix diff.relative diff.renameLimit diff.renames diff.srcPrefix diff.statGraphWidth \
    diff.statNameWidth diff.submodule diff.suppressBlankEmpty diff.wordRegex \
    diff.wsErrorHighlight diff.*.algorithm diff.*.binary diff.*.wordRegex diff.*.xfuncname \
    fetch.all fetch.fsckObjects fetch.output fetch.parallel fetch.prune fetch.pruneTags \
    fetch.recurseSubmodules fetch.showForcedUpdates transfer.fsckObjects \
    format.pretty format.signOff help.autoCorrect i18n.logOutputEncoding interactive.singleKey \
    log.abbrevCommit log.date log.decorate log.diffMerges log.excludeDecoration log.follow \
    log.graphColors log.initialDecorationSet log.mailmap log.showRoot \
    merge.autoStash merge.branchdesc merge.conflictStyle merge.defaultToUpstream \
    merge.directoryRenames merge.renameLimit merge.renames merge.stat merge.suppressDest \
    merge.verbosity notes.displayRef notes.rewriteMode notes.rewriteRef \
    pull.autoStash pull.octopus pull.twohead \
    push.autoSetupRemote push.default push.followTags push.recurseSubmodules \
    push.useForceIfIncludes remote.pushDefault revert.reference submodule.recurse tag.sort \
    versionsort.suffix worktree.guessRemote";

/// Sections that have only such keys.
const HABIT_SECTIONS: &str = "advice color column delta grep pretty rebase rerere stash status";

/// Keys that name a file which the jail needs too, and that file's default name.
pub const FILES: [(&str, &str); 2] =
    [("core.excludesFile", "ignore"), ("core.attributesFile", "attributes")];

/// Keys that name such a file, and have no default.
const OTHER_FILES: &str = "blame.ignoreRevsFile commit.template diff.orderFile mailmap.file \
    gpg.ssh.allowedSignersFile gpg.ssh.revocationFile";

/// The keys that give a filter its commands.
pub const FILTER_COMMANDS: [&str; 3] = ["filter.*.clean", "filter.*.smudge", "filter.*.process"];

pub fn names_file(setting: &Setting) -> bool {
    let mut keys = FILES.iter().map(|(key, _)| *key).chain(OTHER_FILES.split(' '));
    keys.any(|key| setting.key.is(key))
}

/// Whether a key's value comes in as it is, whatever it is.
pub fn is_plain_key(key: &Key) -> bool {
    static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| {
        let listed = COMMIT_KEYS.split(' ').chain(HABIT_KEYS.split(' '));
        listed.map(|key| Key::new(key.as_bytes())).collect()
    });
    let in_any_subsection = key.subsection.as_ref().map(|_| b"*".into());
    KEYS.contains(&Key { subsection: in_any_subsection, ..key.clone() })
        || HABIT_SECTIONS.split(' ').any(|section| section.as_bytes() == key.section)
}

pub fn is_allowed(setting: &Setting) -> bool {
    if FILTER_COMMANDS.iter().any(|key| setting.key.is(key)) {
        // An empty command turns a filter off.
        return setting.text().is_empty() || is_lfs_command(setting.text());
    }
    // The usual way to keep one side of a merge.
    let keeps_ours = setting.key.is("merge.*.driver") && setting.text() == b"true";
    keeps_ours || names_file(setting) || is_plain_key(&setting.key)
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
    use crate::git::config::{Origin, Scope};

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
            ("color.diff.meta", "yellow", true),
            ("diff.rust.xfuncname", "^fn", true),
            ("diff.rust.textconv", "decrypt made-up", false),
            ("push.pushOption", "made-up", false),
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
