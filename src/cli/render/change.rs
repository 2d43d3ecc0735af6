//! One change: who would act on it, who wrote it, and what it does to each path.

use std::collections::BTreeSet;

use super::item::{Action, Item, items};
use super::words::{self, count, size, subject, trigger_style, when};
use super::{commits, dependencies, effects, lines, summary};
use crate::bytes::encode;
use crate::cli::output::{Line, Out, Style};
use crate::error::Result;
use crate::holding::{Change, Edit};
use crate::policy::inspect::lock::is_lock;
use crate::policy::{Builtin, RuleInfo};
use crate::text::diff::is_binary;
use crate::version::{Kind, Shape, Version};

const SIZE_LIMIT: u64 = 1 << 20;
const FULL_SIZE_LIMIT: u64 = 64 << 20;
const MAX_WRITERS: usize = 3;

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Detail {
    /// Show every file of a large change, the lines of lock files, and files of up to 64 MiB instead of 1 MiB
    #[arg(long)]
    pub full: bool,
    /// Show binary files as escaped text
    #[arg(long)]
    pub text: bool,
}

impl Detail {
    /// The largest file that is shown.
    pub fn limit(self) -> u64 {
        if self.full { FULL_SIZE_LIMIT } else { SIZE_LIMIT }
    }
}

/// The real tree's content and the held content of an edit, each unless it is over the limit.
pub type Read<'a> = dyn Fn(&Edit, u64) -> Result<(Option<Vec<u8>>, Option<Vec<u8>>)> + 'a;

/// Shows `edits`, which are all or some of the change's.
pub fn change(
    out: &mut Out,
    change: &Change,
    edits: &[&Edit],
    detail: Detail,
    read: &Read,
) -> Result<()> {
    header(out, change, edits);
    for waiting in &change.commits {
        let field = |name| Line::from("  ").column(Style::Dim, name, 8);
        out.line(field("git").plain(commits::waiting(waiting)));
        commits::list(out, &|| field(""), waiting, usize::MAX);
    }
    let mut items = items(edits);
    if !detail.full {
        items = summary::summarise(out, change, items);
    }
    show_items(out, items, &change.rule, detail, read)
}

/// Shows a draft's ordinary edits, each whole.
pub fn edits(out: &mut Out, edits: &[&Edit], detail: Detail, read: &Read) -> Result<()> {
    show_items(out, items(edits), &RuleInfo::builtin(Builtin::Draft), detail, read)
}

/// An item's rule is named unless it is the `usual` one.
fn show_items(
    out: &mut Out,
    mut items: Vec<Item>,
    usual: &RuleInfo,
    detail: Detail,
    read: &Read,
) -> Result<()> {
    items.sort_by_key(|item| is_lock(&item.edit.path));
    for item in &items {
        if out.is_closed() {
            break;
        }
        out.blank();
        out.line(title(item));
        if *item.edit.rule != *usual && item.edit.is_gated() {
            let rule = &item.edit.rule;
            out.line(Line::styled(
                Style::Dim,
                format_args!(
                    "used by {} (rule {}); {}",
                    rule.tool,
                    rule.id,
                    words::when_briefly(rule.trigger)
                ),
            ));
        }
        if item.from.iter().chain([&item.edit]).any(|edit| edit.conflict) {
            let conflict =
                "conflict: the host has changed this path since; compared with what it has now";
            out.line(Line::styled(Style::Red, conflict));
        }
        content(out, item, detail, read)?;
    }
    Ok(())
}

fn header(out: &mut Out, change: &Change, edits: &[&Edit]) {
    let rule = &change.rule;
    // A part of a draft has no id of its own.
    let first = match &change.id[..] {
        "" => Line::default(),
        id => Line::default().column(Style::Yellow, format_args!("change {id}"), 0),
    };
    out.line(first.and(Style::Bold, subject(change)));
    let mut field = |name, style, text: String| {
        out.line(Line::from("  ").column(Style::Dim, name, 8).and(style, text));
    };
    // The `why` lines say what this edit does, which may be little of what such a file can do.
    if effects::are_described(change) {
        field("rule", Style::Plain, rule.id.clone());
    } else {
        field("rule", Style::Plain, format!("{}: {}", rule.id, rule.reason));
    }
    field("tool", Style::Plain, rule.tool.clone());
    field("trigger", trigger_style(rule.trigger), when(rule.trigger));

    let processes = edits.iter().filter_map(|edit| edit.process.as_deref());
    let writers: BTreeSet<_> = processes.map(words::process).collect();
    let mut named: Vec<_> = writers.iter().take(MAX_WRITERS).cloned().collect();
    if writers.len() > MAX_WRITERS {
        named.push(format!("{} more", writers.len() - MAX_WRITERS));
    }
    // Only a holdfs command, such as `undo` or `take`, has a user. It writes through no view.
    if !edits.iter().all(|edit| edit.process.as_ref().is_some_and(|process| process.user.is_some()))
    {
        named.push(format!("in the {} view", change.edits[0].view.name()));
    }
    field("writer", Style::Plain, named.join(", "));
    let chains = edits.iter().filter_map(|edit| edit.ancestry.as_deref()).map(inside_the_jail);
    let chains: BTreeSet<_> = chains.filter(|it| !it.is_empty()).collect();
    for chain in chains.into_iter().take(MAX_WRITERS) {
        field("started", Style::Dim, format!("by {}", chain.join(", by ")));
    }

    if change.conflict() {
        field(
            "conflict",
            Style::Red,
            "the host has changed it since; `holdfs resolve` lets the held edits win".into(),
        );
    }
    if !change.alternatives.is_empty() {
        let others = change.alternatives.join(", ");
        field("or", Style::Yellow, format!("{others}, which has another version"));
    }
    if edits.len() < change.edits.len() {
        let all = count(change.edits.len(), "path");
        field("showing", Style::Yellow, format!("{} of the {all} decided together", edits.len()));
    }
}

fn title(item: &Item) -> Line {
    let paths = match item.from {
        Some(from) => format!("{} -> {}", from.path, item.edit.path),
        None => item.edit.path.to_string(),
    };
    let shapes = match (item.old(), item.edit.new) {
        (Some(old), Some(new)) if old.shape() != new.shape() => {
            format!("{} -> {}", shape(old), shape(new))
        }
        (old, new) => new.or(old).map(shape).unwrap_or_default(),
    };
    Line::default()
        .column(Style::Bold, format_args!("{} {paths}", item.action().name()), 0)
        .plain(format_args!("({shapes})"))
        .and(
            Style::Yellow,
            item.edit
                .commit
                .iter()
                .map(|id| format!(" in commit {}", &id[..10]))
                .collect::<String>(),
        )
}

fn shape(version: Version) -> String {
    let kind = match version.kind {
        Kind::Symlink => return "symlink".into(),
        Kind::File if version.mode & 0o111 != 0 => "executable",
        Kind::File => "file",
        Kind::Dir => "directory",
        Kind::Fifo => "FIFO",
        Kind::Socket => "socket",
        Kind::Device => "device",
    };
    format!("{kind} {:04o}", version.mode)
}

fn content(out: &mut Out, item: &Item, detail: Detail, read: &Read) -> Result<()> {
    let edit = item.edit;
    if !detail.full && dependencies::list(out, edit, read)? {
        return Ok(());
    }
    let (old, new) = read(edit, detail.limit())?;
    effects::reasons(out, edit, old.as_deref(), new.as_deref(), detail.full);
    // In a conflict the real tree has something other than the version that the edit names.
    let now = match (&old, edit.conflict) {
        (Some(old), true) => Some(Version::of(Shape::FILE, old)),
        (None, true) => None,
        (_, false) => edit.old,
    };
    let old = side(out, Style::Red, "old", now, old, detail);
    let new = side(out, Style::Green, "new", edit.new, new, detail);
    match (old, new) {
        // A move or a mode can make old content run, so that is shown although it is the same.
        (_, Some(new)) if item.action() == Action::Moved => lines::unchanged(out, &new),
        (Some(old), Some(new)) if old == new => lines::unchanged(out, &new),
        // Against content that is not shown, the old lines would all seem to go.
        (_, None) if edit.new.is_some_and(|new| new.kind == Kind::File) => {}
        (old, new) => lines::diff(out, &old.unwrap_or_default(), &new.unwrap_or_default()),
    }
    Ok(())
}

/// Returns one side's text, or describes the side if it has none to compare.
pub(super) fn side(
    out: &mut Out,
    style: Style,
    name: &str,
    version: Option<Version>,
    content: Option<Vec<u8>>,
    detail: Detail,
) -> Option<Vec<u8>> {
    let version = version?;
    let is_sparse = crate::content::is_sparse_digest(&version.blake3);
    let hash = if is_sparse { "sparse digest" } else { "blake3" };
    let identity = format!("{}, {hash} {}", size(version.size), version.blake3);
    let description = match (version.kind, content) {
        (Kind::Symlink, Some(target)) => format!("link to {}", encode(&target)),
        (Kind::File, Some(text)) if text.is_empty() => {
            out.line(Line::styled(style, format_args!("{name}: empty")));
            return Some(text);
        }
        (Kind::File, Some(text)) if detail.text || !is_binary(&text) => return Some(text),
        (Kind::File, Some(_)) => format!("binary, {identity} (--text shows it)"),
        (Kind::File, None) if version.size <= FULL_SIZE_LIMIT && !detail.full => {
            format!("too large to show, {identity} (--full shows it)")
        }
        (Kind::File, None) => format!("too large to show, {identity}"),
        _ => return None,
    };
    out.line(Line::styled(style, format_args!("{name}: {description}")));
    None
}

/// The jail's own first process, and what started it, are the same in every chain.
fn inside_the_jail(chain: &[String]) -> &[String] {
    &chain[..chain.iter().rposition(|it| it == crate::jail::PROGRAM).unwrap_or(chain.len())]
}
