//! The queue at a glance.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::change::Read;
use super::item::kind;
use super::words::{count, subject, trigger_style, when_briefly};
use super::{commits, effects};
use crate::bytes::show;
use crate::cli::output;
use crate::cli::output::{Line, Out, Style, width};
use crate::daemon::Status;
use crate::holding::{Change, Private};
use crate::version::Side;

/// A longer path pushes the rest of its own row along, and no other row.
const PATH_COLUMN: usize = 44;
/// More private paths than this under one rule share a row.
const PRIVATE_ROWS: usize = 3;
const COMMIT_ROWS: usize = 3;
const REF_ROWS: usize = 4;

pub fn status(out: &mut Out, root: &Path, status: &Status, dead: &[PathBuf], read: &Read) {
    let field = |name: &str| Line::default().column(Style::Dim, name, "agent view".len());
    out.line(field("project").plain(show(root)));
    for mount in &status.mounts {
        out.line(field(&format!("{} view", mount.view.name())).plain(show(&mount.mountpoint)));
    }
    for mountpoint in dead {
        let line = field("dead view").column(Style::Red, show(mountpoint), 0);
        out.line(line.plain("clear it with `holdfs unmount`"));
    }
    super::mount_grants(out, &status.mount_grants);
    for jail in &status.jails {
        out.blank();
        super::jail(out, jail);
    }
    out.blank();
    match output::draft() {
        Some(name) => super::draft::in_draft(out, name, &status.queue.held),
        None => held(out, &status.queue.held, read),
    }
    if !status.queue.notes.is_empty() {
        out.blank();
        commits::notes(out, &status.queue.notes);
    }
    if !status.queue.private.is_empty() {
        out.blank();
        private(out, &status.queue.private);
    }
    if !status.hints.is_empty() {
        out.blank();
        super::origins::hints(out, &status.hints);
    }

    let mut hints = Vec::new();
    if let Some(Change { id, .. }) = status.queue.held.first()
        && output::draft().is_none()
    {
        hints.push(format!(
            "`holdfs diff {id}` shows the first; `holdfs review` lets you approve or reject each"
        ));
    }
    if status.queue.private.iter().any(|tree| !tree.path.is_in_git()) && output::draft().is_none() {
        hints.push("`holdfs take PATH` puts a copy of something private into the queue; `holdfs reject PATH` discards it".into());
    }
    if status.mounts.iter().any(|mount| mount.view == Side::Ide) {
        hints.push(
            "private trees, such as node_modules and target, are read-only in the IDE view: \
             build under `holdfs run`"
                .into(),
        );
    }
    if !hints.is_empty() {
        out.blank();
        hints.iter().for_each(|hint| out.hint(hint));
    }
}

fn path_column<'a>(paths: impl Iterator<Item = &'a String>) -> usize {
    paths.map(width).filter(|&width| width <= PATH_COLUMN).max().unwrap_or_default()
}

fn held(out: &mut Out, changes: &[Change], read: &Read) {
    if changes.is_empty() {
        return out.line(Line::from("nothing is held"));
    }
    let title = format!("{} held, most urgent first", count(changes.len(), "change"));
    out.line(Line::styled(Style::Bold, title));
    let subjects: Vec<_> = changes.iter().map(subject).collect();
    let (column, mut trigger) = (path_column(subjects.iter()), None);
    for (change, subject) in changes.iter().zip(&subjects) {
        let rule = &change.rule;
        if trigger.replace(rule.trigger) != Some(rule.trigger) {
            out.line(Line::styled(
                trigger_style(rule.trigger),
                format_args!("{}:", when_briefly(rule.trigger)),
            ));
        }
        out.line(
            Line::from("  ")
                .column(Style::Yellow, &change.id, 0)
                .column(Style::Plain, kind(change), "modified".len())
                .column(Style::Bold, subject, column)
                .and(Style::Dim, format_args!("used by {} (rule {})", rule.tool, rule.id)),
        );
        let below = || Line::from("  ").column(Style::Plain, "", change.id.len());
        for text in effects::brief(change, effects::effects(change, read)) {
            out.line(below().plain(text));
        }
        for waiting in change.commits.iter().take(REF_ROWS) {
            out.line(below().plain(commits::waiting(waiting)));
            commits::list(out, &below, waiting, COMMIT_ROWS);
        }
        if let more @ 1.. = change.commits.len().saturating_sub(REF_ROWS) {
            out.line(below().plain(format_args!("and {}", count(more, "more ref"))));
        }
        super::named::brief(change).into_iter().for_each(|text| out.line(below().plain(text)));
        if change.conflict() {
            let conflict = "conflict: the host has changed it since, so it cannot be approved";
            out.line(below().and(Style::Red, conflict));
        }
        if !change.alternatives.is_empty() {
            let (edit, others) = (&change.edits[0], change.alternatives.join(", "));
            let origin = if edit.shelved {
                "an earlier version".into()
            } else {
                format!("from the {} view", edit.view.name())
            };
            let verb =
                if change.alternatives.len() == 1 { "alternative is" } else { "alternatives are" };
            out.line(below().plain(format_args!("{origin}; its {verb} {others}")));
        }
    }
}

fn private(out: &mut Out, trees: &[Private]) {
    out.line(Line::styled(
        Style::Bold,
        "private to the view: kept for the agent, and never copied to your project",
    ));
    let mut alike: BTreeMap<_, Vec<&Private>> = BTreeMap::new();
    for tree in trees {
        alike
            .entry((!tree.older_than_host, !tree.host_moved_on, &tree.rule.id))
            .or_default()
            .push(tree);
    }
    let mut rows = Vec::new();
    for trees in alike.into_values() {
        match trees.len() {
            ..=PRIVATE_ROWS => rows.extend(trees.iter().map(|tree| (tree.path.to_string(), *tree))),
            many => rows.push((format!("{} and {} more", trees[0].path, many - 1), trees[0])),
        }
    }
    let column = path_column(rows.iter().map(|(paths, _)| paths));
    for (paths, Private { rule, host_moved_on, older_than_host, .. }) in rows {
        let mut line = Line::from("  ").column(Style::Plain, paths, column);
        if *older_than_host && rule.rebuild.is_some() {
            let line = line.and(Style::Yellow, "older than the host's copy; ");
            out.line(line.plain("reject it, and the view has the host's"));
            continue;
        }
        if *host_moved_on {
            line = line.and(Style::Yellow, "the host's copy has moved on; ");
        }
        out.line(match &rule.rebuild {
            Some(command) => line.plain(format_args!("rebuild on the host with `{command}`")),
            None => line.and(Style::Dim, format_args!("used by {} (rule {})", rule.tool, rule.id)),
        });
    }
}
