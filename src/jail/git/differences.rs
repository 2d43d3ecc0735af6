//! The user's settings that change git's results and cannot work in the jail. Values are never quoted,
//! because a command may have a key in it.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use super::allowed::{FILTER_COMMANDS, is_allowed};
use super::signing::Signing;
use crate::bytes::encode;
use crate::error::Error;
use crate::git::attributes::Assigned;
use crate::git::config::{self, Config, Scope, Setting};
use crate::git::{Files, at};
use crate::path::RelPath;
use crate::tree::Tree;

/// The hooks that can change or stop a commit.
const COMMIT_HOOKS: [&str; 4] =
    ["pre-commit", "prepare-commit-msg", "commit-msg", "pre-merge-commit"];

/// `dir` is the project's git directory, and `readable` has what the jail may read outside.
pub fn find(
    tree: &Tree,
    dir: &RelPath,
    config: &Config,
    readable: &[PathBuf],
    signing: Signing,
) -> Vec<Error> {
    let unsigned = |object| match signing {
        Signing::Granted => None,
        Signing::NotGranted => unsigned(config, object),
    };
    if !tree.has(&at(dir, "HEAD")) {
        // The agent may yet make the repository.
        return unsigned("commit").into_iter().collect();
    }
    let assigned = LazyCell::new(|| Assigned::find(tree, dir, config));
    let is_used = |attribute: &str, name: &[u8]| assigned.has(attribute, name);
    let mut found = Vec::from_iter(unsigned("commit"));
    found.extend(unsigned("tag"));
    found.extend(dropped_drivers(config, "filter", &FILTER_COMMANDS, &is_used));
    found.extend(dropped_drivers(config, "merge", &["merge.*.driver"], &is_used));
    found.extend(dropped_drivers(config, "diff", &["diff.*.command", "diff.*.textconv"], &is_used));
    found.extend(dropped_checks(config));
    found.extend(git_crypt(config));
    found.extend(hooks(tree, config, readable));
    if config.get("lfs.storage").is_some() && is_used("filter", b"lfs") {
        found.push(
            Error::new(
                "lfs.storage is set, and only LFS objects in .git/lfs are shared with the jail",
            )
            .hint("unset it and move the objects there, or commit LFS files on the host"),
        );
    }
    found
}

/// `object` is `commit` or `tag`.
fn unsigned(config: &Config, object: &str) -> Option<Error> {
    let key = format!("{object}.gpgSign");
    let now = config.get(&key);
    let on_another_branch = config.settings().iter().filter(|setting| {
        setting.key.is(&key)
            && config.may_apply(&setting.origin)
            && !config.applies(&setting.origin)
    });
    let setting = now.into_iter().chain(on_another_branch).find(|setting| setting.is_true())?;
    let (skip, redo) = match object {
        "commit" => ("--no-gpg-sign", "git rebase --force-rebase --gpg-sign BASE"),
        _ => ("--no-sign", "git tag --force --sign NAME NAME^{}"),
    };
    Some(if setting.origin.scope == Scope::Repository {
        Error::new(format_args!("the repository sets {key}, and the jail has no key to sign with"))
            .hint(format_args!(
                "add `--sign`; or use `git {object} {skip}` in the jail, then `{redo}` on the host"
            ))
    } else {
        Error::new(format_args!("{key} does not apply in the jail, so its {object}s are unsigned"))
            .hint(format_args!("add `--sign`, or sign them on the host with `{redo}`"))
    })
}

/// The filters, diff drivers or merge drivers that the project's attributes ask for, and the jail does not get.
fn dropped_drivers(
    config: &Config,
    section: &str,
    keys: &[&str],
    is_used: &dyn Fn(&str, &[u8]) -> bool,
) -> Vec<Error> {
    let commands = config.settings().iter().filter(|setting| {
        keys.iter().any(|key| setting.key.is(key)) && config.may_apply(&setting.origin)
    });
    let (own, others): (Vec<&Setting>, Vec<_>) =
        commands.partition(|setting| setting.origin.scope == Scope::Repository);
    let dropped = others
        .into_iter()
        .filter(|setting| !is_allowed(setting) && own.iter().all(|own| own.key != setting.key));
    let names: BTreeSet<_> =
        dropped.filter_map(|setting| setting.key.subsection.as_deref()).collect();
    let warning = |name: &[u8]| {
        let name = encode(name);
        Error::new(format_args!(
            "git in the jail lacks your {section}.{name}, which the project's attributes ask for"
        ))
        .hint(format_args!(
            "copy the {section}.{name} keys to the repository with `git config --local`, or leave \
             those files to the host's git"
        ))
    };
    names.into_iter().filter(|name| is_used(section, name)).map(warning).collect()
}

/// The settings that need the user's own programs or keys for every diff or merge.
fn dropped_checks(config: &Config) -> impl Iterator<Item = Error> {
    let effects = [
        ("diff.external", "git shows its own diffs", "look at them on the host"),
        (
            "merge.verifySignatures",
            "merges check no signature",
            "merge others' commits on the host",
        ),
    ];
    effects.into_iter().filter_map(|(key, effect, remedy)| {
        config.get(key).filter(|set| set.is_true() && set.origin.scope != Scope::Repository)?;
        Some(Error::new(format_args!("{key} does not apply in the jail, so {effect}")).hint(remedy))
    })
}

/// git-crypt is set up in the repository's own file, so it starts in the jail, but without its key.
fn git_crypt(config: &Config) -> Option<Error> {
    config
        .get("filter.git-crypt.clean")
        .filter(|setting| setting.origin.scope == Scope::Repository)?;
    let warning =
        Error::new("git-crypt cannot encrypt or decrypt in the jail unless it has the key");
    Some(
        warning.hint("commit those files on the host, or add `--read .git/git-crypt/keys/default`"),
    )
}

fn hooks(tree: &Tree, config: &Config, readable: &[PathBuf]) -> Option<Error> {
    let setting = config.get("core.hooksPath")?;
    let project = tree.path().ok()?;
    let dir = project.join(config::expand(setting.text()));
    let is_in_jail = setting.origin.scope == Scope::Repository
        && !setting.text().starts_with(b"~")
        && readable.iter().chain([&project]).any(|top| dir.starts_with(top));
    if is_in_jail || !COMMIT_HOOKS.iter().any(|name| dir.join(name).is_file()) {
        return None;
    }
    let warning = Error::new("the hooks in your core.hooksPath do not run on commits in the jail");
    Some(warning.hint(
        "give their full path with `git config --local core.hooksPath`, and grant it with --read",
    ))
}
