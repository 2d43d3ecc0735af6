//! A change too large to read, such as a virtual environment or a moved tree: what it adds up to,
//! and which few of its files deserve to be shown whole.

use std::collections::{BTreeMap, BTreeSet};

use super::item::{Action, Item};
use super::words::{count, rows};
use crate::bytes::encode;
use crate::cli::output::{Line, Out, Style, width};
use crate::holding::Change;
use crate::path::RelPath;
use crate::policy::dependency_dirs::SITE_PACKAGES;
use crate::version::{Kind, Version};

/// Up to this many files are shown whole.
const READABLE: usize = 20;
const MAX_GROUPS: usize = 30;

/// Summarises what is too much to read, and returns the rest.
pub fn summarise<'a>(out: &mut Out, change: &Change, items: Vec<Item<'a>>) -> Vec<Item<'a>> {
    let boilerplate = items.len() > 1 && items.iter().any(|item| is_sample_hook(item, change));
    if items.len() <= READABLE && !boilerplate {
        return items;
    }
    // Counted by rule, so that a crowd of files of one kind cannot hide a few of another.
    let mut written: BTreeMap<&str, usize> = BTreeMap::new();
    for item in items.iter().filter(|item| is_written(item)) {
        *written.entry(&item.edit.rule.id).or_default() += 1;
    }
    let is_rare = |item: &Item| written[item.edit.rule.id.as_str()] <= READABLE;
    let (shown, rest): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| {
        is_written(item)
            && !is_sample_hook(item, change)
            && (is_rare(item) || runs_unasked(item, change))
    });
    if rest.is_empty() {
        return shown;
    }
    let top = common_dir(&rest);
    section(out, "packages", rows(packages(&rest)));
    section(out, "executables", rows(executables(&rest, &top)));
    let edits = rest.iter().flat_map(|item| item.from.into_iter().chain([item.edit]));
    section(out, "conflicts", rows(edits.filter(|e| e.conflict).map(|e| e.path.to_string())));
    section(out, "paths", groups(&rest, &top));
    out.blank();
    let hidden = format!("{} summarised above and not shown", count(rest.len(), "path"));
    out.line(Line::styled(Style::Yellow, hidden));
    match &change.id[..] {
        "" => out.hint("--full shows them all"),
        id => out.hint(format_args!("`holdfs diff PATH` shows one, `holdfs diff --full {id}` all")),
    }
    shown
}

/// Whether it brings content, a mode or a role that the real tree did not have.
fn is_written(item: &Item) -> bool {
    let edit = item.edit;
    match item.from {
        Some(from) => {
            (from.path.name(), &from.rule, from.old.map(Version::shape))
                != (edit.path.name(), &edit.rule, edit.new.map(Version::shape))
        }
        None => edit.new.is_some() && !item.is_dir(),
    }
}

/// Every new git directory has several hundred lines of these, which git never runs.
fn is_sample_hook(item: &Item, change: &Change) -> bool {
    let (path, hooks) = (&item.edit.path, item.edit.path.parent());
    let git_dir = change.tree.as_ref().filter(|tree| tree.name() == b".git");
    path.name().ends_with(b".sample")
        && hooks.name() == b"hooks"
        && git_dir == Some(&hooks.parent())
}

/// Whether it takes effect without being imported or called, or points elsewhere.
fn runs_unasked(item: &Item, change: &Change) -> bool {
    let path = &item.edit.path;
    let (parent, name) = (path.parent(), path.name().to_ascii_lowercase());
    let startup = [&b"sitecustomize"[..], b"usercustomize"];
    item.edit.new.is_some_and(|new| new.kind == Kind::Symlink)
        || name == b"pyvenv.cfg"
        || name.ends_with(b".pth")
        || path.names().any(|name| startup.iter().any(|module| name.starts_with(module)))
            && !name.ends_with(b".pyc")
        || parent.name() == b"bin" && name.starts_with(b"python")
        // A git directory's settings and hooks.
        || change.tree.as_ref().is_some_and(|tree| {
            parent == *tree && name.starts_with(b"config")
                || parent.parent() == *tree && parent.name() == b"hooks"
        })
}

fn section(out: &mut Out, title: &str, rows: Vec<String>) {
    if !rows.is_empty() {
        out.blank();
        out.line(Line::styled(Style::Bold, title));
        rows.iter().for_each(|row| out.line(Line::from("  ").plain(row)));
    }
}

/// The deepest directory that holds every item.
fn common_dir(items: &[Item]) -> RelPath {
    let mut paths = items.iter().map(|item| &item.edit.path);
    let first = paths.next().map(RelPath::parent).unwrap_or_default();
    paths.fold(first, |mut dir, path| {
        while !path.starts_with(&dir) {
            dir = dir.parent();
        }
        dir
    })
}

/// Python distributions, by their `NAME-VERSION.dist-info/METADATA`.
fn packages(items: &[Item]) -> BTreeSet<String> {
    let metadata = items.iter().filter(|item| item.edit.path.name() == b"METADATA");
    let named = metadata.filter_map(|item| {
        let dir = item.edit.path.parent();
        let package = encode(dir.name().strip_suffix(b".dist-info")?).replacen('-', " ", 1);
        (dir.parent().name() == SITE_PACKAGES.as_bytes()).then(|| match item.action() {
            Action::Added => package,
            action => format!("{package} ({})", action.name()),
        })
    });
    named.collect()
}

fn executables(items: &[Item], top: &RelPath) -> Vec<String> {
    let written = items.iter().filter(|item| is_written(item));
    let runnable = written.filter(|item| item.edit.new.is_some_and(|new| new.mode & 0o111 != 0));
    runnable.filter_map(|item| Some(item.edit.path.strip_prefix(top)?.to_string())).collect()
}

/// How many paths each action takes in each directory below `top`, or in each Python package.
fn groups(items: &[Item], top: &RelPath) -> Vec<String> {
    let mut groups: BTreeMap<String, BTreeMap<Action, usize>> = BTreeMap::new();
    for item in items {
        let path = &item.edit.path;
        let name = match item.from {
            Some(from) => moved_dirs(&from.path, path),
            None => {
                let dir = if item.is_dir() { path.clone() } else { path.parent() };
                let packages = dir.names().position(|name| name == SITE_PACKAGES.as_bytes());
                format!("{}/", dir.prefix(packages.map_or(0, |at| at + 1).max(top.depth()) + 1))
            }
        };
        *groups.entry(name).or_default().entry(item.action()).or_default() += 1;
    }
    let shown = || groups.iter().take(MAX_GROUPS);
    let column = shown().map(|(name, _)| width(name)).max().unwrap_or_default();
    let row = |(name, actions): (&String, &BTreeMap<Action, usize>)| {
        let counts: Vec<_> =
            actions.iter().map(|(action, n)| format!("{n} {}", action.name())).collect();
        format!("{name:column$}  {}", counts.join(", "))
    };
    let more = groups.len().saturating_sub(MAX_GROUPS);
    shown().map(row).chain((more > 0).then(|| format!("and {more} more directories"))).collect()
}

/// The move of directories that accounts for a file's.
fn moved_dirs(from: &RelPath, to: &RelPath) -> String {
    let kept = from.names().rev().zip(to.names().rev()).take_while(|(a, b)| a == b).count();
    format!("{}/ -> {}/", from.prefix(from.depth() - kept), to.prefix(to.depth() - kept))
}
