//! Who decided what, and when.

use super::changes::fate;
use super::html::{Html, code, html, table};
use super::words::{Tone, paragraph, person, tag, target, time};
use super::{ROWS, Report};
use crate::journal::{Op, Record};
use crate::path::RelPath;

pub fn section(report: &Report) -> Html {
    let story = report.story;
    let mut rows: Vec<(&Record, Html, Html)> = Vec::new();
    for change in &story.work.changes.list {
        let paths = Vec::from_iter(change.edits.iter().map(|it| &it.path));
        let what = html!("{} <i>(change {})</i>", some_of(&paths), change.id);
        let reason = change.decision().and_then(|record| record.event.reason.as_ref());
        let what = match reason {
            Some(reason) => html!("{}, because {}", what, code(reason)),
            None => what,
        };
        rows.extend(change.decision().map(|record| (record, fate(change), what)));
    }
    let undone = Vec::from_iter(story.all(Op::Undo));
    for undo in undone.chunk_by(|a, b| a.event.run == b.event.run) {
        let paths = Vec::from_iter(undo.iter().filter_map(|it| it.event.path.as_ref()));
        rows.push((undo[0], tag(Tone::Bad, "undid"), some_of(&paths)));
    }
    rows.extend(story.facts.iter().filter_map(|record| {
        let event = &record.event;
        Some(match event.op {
            Op::Grant => (record, tag(Tone::Warn, "granted"), code(target(event))),
            Op::Revoke => (record, tag(Tone::Bad, "revoked"), code(target(event))),
            Op::Rule => (record, tag(Tone::Good, "saved a rule"), code(event.detail.as_ref()?)),
            _ => return None,
        })
    }));
    if rows.is_empty() {
        return paragraph("Nobody had decided anything about this run by the time of the export.");
    }
    rows.sort_by_key(|(record, ..)| record.seq);
    let rows = rows.into_iter().map(|(record, decision, what)| {
        html!(
            "<td class=tight>{}</td><td class=tight>{}</td><td class=tight>{}</td><td>{}</td><td>{}</td>",
            time(&record.time),
            report.record(record.seq),
            decision,
            what,
            person(record.event.process.as_deref())
        )
    });
    table(&["Time", "Record", "Decision", "On", "By"], rows, ROWS)
}

fn some_of(paths: &[&RelPath]) -> Html {
    match paths {
        [] => Html::default(),
        [path] => code(path),
        [path, rest @ ..] => html!("{} and {} more", code(path), rest.len()),
    }
}
