//! What the run changed, with diffs for as much as a page can bear.

use super::html::{Html, code, fields, html, table};
use super::words::{self, Tone, paragraph, person, tag, time};
use super::{ROWS, Report};
use crate::evidence::description::content;
use crate::journal::Op;
use crate::text::diff::{self, Piece, Row, Sign, is_binary};
use crate::text::{count, size};
use crate::work::{Change, Fate, FileEdit, State};

/// In bytes of markup: for one diff, and for each of the section's three parts.
const DIFF_LIMIT: usize = 96 << 10;
const PART_LIMIT: usize = 1 << 20;
/// How many files have diffs in one part, and in one change.
const PART_FILES: usize = 300;
const CHANGE_FILES: usize = 30;

pub fn section(report: &Report) -> Html {
    let story = report.story;
    let mut page = html!("<h3>Held for a decision</h3>");
    let mut part = Part::new(report);
    page.push(
        story.work.changes.list.iter().take(ROWS).map(|it| part.change(it)).collect::<Html>(),
    );
    page.push(match story.work.changes.list.len() {
        0 => paragraph("No change of this run was decided on, and none is in the queue."),
        all if all > ROWS => {
            paragraph(format!("{} not listed here.", count(all - ROWS, "more change")))
        }
        _ => Html::default(),
    });
    if !report.withdrawn.is_empty() {
        page.push(html!(
            "<h3>Held, and gone without a decision</h3><p>These versions never reached the real \
             tree, but the run could use them. It or a later run replaced or deleted them.</p>{}",
            Part::new(report).files(report.withdrawn, PART_FILES)
        ));
    }
    page.push(html!("<h3 id=landed>Applied to the real tree with no approval</h3>"));
    page.push(match story.work.landed.is_empty() {
        true => paragraph("Nothing."),
        false => Part::new(report).files(&story.work.landed, PART_FILES),
    });
    let refs = story.all(Op::Land).map(|it| {
        let (path, detail) = (it.event.path.clone(), it.event.detail.as_deref());
        let (path, detail) = (code(path.unwrap_or_default()), code(detail.unwrap_or_default()));
        html!("<td>{}</td><td>{}</td><td class=tight>{}</td>", path, detail, report.record(it.seq))
    });
    if story.all(Op::Land).next().is_some() {
        page.push(html!("<h3>Landed in git</h3>{}", table(&["Ref", "Move", "Record"], refs, ROWS)));
    }
    page
}

pub fn fate(change: &Change) -> Html {
    match &change.fate {
        Fate::Held { conflict: false, .. } => tag(Tone::Warn, "still held"),
        Fate::Held { conflict: true, .. } => tag(Tone::Warn, "still held, in conflict"),
        Fate::Decided { failure: Some(_), .. } => tag(Tone::Bad, "approved, did not land"),
        Fate::Decided { .. } if change.was(Op::Approve) => tag(Tone::Good, "approved"),
        Fate::Decided { .. } => tag(Tone::Bad, "rejected"),
    }
}

/// Keeps count of what one part of the section may still show.
struct Part<'a> {
    report: &'a Report<'a>,
    bytes: usize,
    files: usize,
    rows: usize,
}

impl<'a> Part<'a> {
    fn new(report: &'a Report) -> Self {
        Self { report, bytes: PART_LIMIT, files: PART_FILES, rows: 2 * ROWS }
    }

    fn change(&mut self, change: &Change) -> Html {
        let mut facts = match &change.fate {
            Fate::Held { rule, .. } => vec![
                ("Why it is held", html!("{} (rule {})", rule.reason, code(&rule.id))),
                ("Trusted by", html!("{} (trigger {})", rule.tool, code(rule.trigger))),
            ],
            Fate::Decided { record, failure } => {
                let (by, seq) =
                    (person(record.event.process.as_deref()), self.report.record(record.seq));
                let decided = html!("{} by {}; record {}", time(&record.time), by, seq);
                vec![("Decided", decided), ("Failure", failure.iter().map(code).collect())]
            }
        };
        facts.extend(
            change
                .refs
                .iter()
                .map(|(name, tip)| ("With the ref", html!("{} at {}", code(name), code(tip)))),
        );
        html!(
            "<div class=change><h4>{} change {}</h4>{}{}</div>\n",
            fate(change),
            code(&change.id),
            fields(facts),
            self.files(&change.edits, CHANGE_FILES)
        )
    }

    fn files(&mut self, edits: &[FileEdit], most: usize) -> Html {
        let (mut page, mut shown) = (Html::default(), 0);
        while shown < most.min(edits.len()) && self.files > 0 && self.bytes > 0 {
            let file = self.file(&edits[shown]);
            (self.bytes, self.files) = (self.bytes.saturating_sub(file.len()), self.files - 1);
            page.push(file);
            shown += 1;
        }
        if let rest @ [_, ..] = &edits[shown..] {
            let row = |edit: &FileEdit| {
                let hash = edit.new.hash().map(|it| code(format_args!("{:.16}", it.to_hex())));
                html!(
                    "<td class=tight>{}</td><td>{}</td><td class=tight>{}</td>",
                    action(edit),
                    paths(edit),
                    hash.unwrap_or_default()
                )
            };
            let list = table(
                &["What", "Path", "Content's hash"],
                rest.iter().map(row),
                self.rows.min(ROWS),
            );
            self.rows = self.rows.saturating_sub(rest.len().min(ROWS));
            let summary = html!(
                "{} with no diff here; see <code>content/</code>",
                count(rest.len(), "more path")
            );
            page.push(super::html::fold(summary, list));
        }
        page
    }

    fn file(&self, edit: &FileEdit) -> Html {
        let story = self.report.story;
        let mode = edit.notable_mode().map(|modes| match modes {
            (Some(old), new) => html!("mode {}", format!("{old:04o} → {new:04o}")),
            (None, new) => html!("mode {}", format!("{new:04o}")),
        });
        let writer = edit.process.as_deref().map(|process| {
            match process.id.and_then(|id| story.commands.get(&id)).filter(|it| !it.is_empty()) {
                Some(command) => html!("by {} (pid&nbsp;{})", code(command), process.pid),
                None => html!("by {}", words::process(process)),
            }
        });
        let facts = [
            mode,
            edit.note.as_ref().map(code),
            edit.rule.as_ref().map(|rule| html!("rule {}", code(rule))),
            edit.seq.map(|seq| html!("record&nbsp;{}", self.report.record(seq))),
            writer,
        ];
        html!(
            "<div class=file><header><b>{} {}</b> <span class=dim>{}</span></header>{}</div>\n",
            action(edit),
            paths(edit),
            Html::join(facts.into_iter().flatten(), ", "),
            self.body(edit)
        )
    }

    fn body(&self, edit: &FileEdit) -> Html {
        let before = edit.old;
        let mut notes = Html::default();
        let [old, new] = [("old", before), ("new", edit.new)].map(|(name, state)| {
            let text = self.text(state);
            text.inspect_err(|why| notes.push(html!("<p>The {} content is {}</p>", name, *why)))
                .ok()
                .flatten()
        });
        if before == State::Unknown && new.is_some() {
            notes.push(paragraph(
                "The records do not say what this replaces, so it is shown whole.",
            ));
        }
        let (mut lines, mut folded) = (Html::default(), 0);
        let add = &mut |row| match Some(row).filter(|_| folded == 0).map(line) {
            Some(line) if lines.len() + line.len() <= DIFF_LIMIT => lines.push(line),
            _ => folded += 1,
        };
        match (old, new) {
            (Some(old), Some(new)) if old == new => diff::unchanged(&new, add),
            // Against content that is not shown, the old lines would all seem to go.
            (_, None) if !matches!(edit.new, State::Absent | State::Dir) => {}
            (None, Some(new)) if before.hash().is_some() => {
                notes.push(paragraph("The new content is shown whole."));
                diff::diff(b"", &new, add);
            }
            (old, new) => diff::diff(&old.unwrap_or_default(), &new.unwrap_or_default(), add),
        }
        if !lines.is_empty() {
            notes.push(html!("<pre>{}</pre>", lines));
        }
        if folded > 0 {
            let members = [before, edit.new].into_iter().filter_map(State::hash);
            let members = Html::join(members.map(|it| code(content(&it))), " and ");
            notes.push(html!(
                "<p class=note>{} not shown; see {}.</p>",
                count(folded, "more line"),
                members
            ));
        }
        notes
    }

    /// One side's text, if it has any, or else what completes "the content is".
    fn text(&self, state: State) -> Result<Option<Vec<u8>>, Html> {
        let Some(name) = state.hash().as_ref().map(content) else { return Ok(None) };
        let bytes = self.report.read(&name)?;
        if state.hash().as_ref().is_some_and(crate::content::is_sparse_digest) {
            return Err(html!("mostly zeros, and packed in {}.", code(name)));
        }
        match state {
            State::Link(_) => Err(html!("a symlink to {}.", code(crate::bytes::encode(&bytes)))),
            _ if bytes.is_empty() => Err(html!("empty.")),
            _ if is_binary(&bytes) => {
                Err(html!("binary: {} in {}.", size(bytes.len() as u64), code(name)))
            }
            _ => Ok(Some(bytes)),
        }
    }
}

fn action(edit: &FileEdit) -> &'static str {
    match (edit.old, edit.new) {
        _ if edit.from.is_some() => "moved",
        (_, State::Absent) => "deleted",
        (State::Absent, _) => "added",
        (_, State::Unknown) => "opened to write",
        (old, new) if old == new || new == State::Same => "changed the mode of",
        (State::Unknown, _) => "wrote",
        _ => "modified",
    }
}

fn paths(edit: &FileEdit) -> Html {
    Html::join(edit.from.iter().chain([&edit.path]).map(code), " → ")
}

fn line(row: Row) -> Html {
    let (sign, pieces) = match row {
        Row::Hunk(header) => return html!("<span class=hunk>{}</span>", header),
        Row::Note(text) => return html!("<span class=note>\\ {}</span>", text),
        Row::Line(sign, pieces) => (sign, pieces),
    };
    let mut text = html!("{} ", sign.mark());
    for piece in pieces {
        match piece {
            Piece::Text(word) => text.push(word),
            Piece::Space => text.push(' '),
            Piece::Tab => text.push(html!("\t")),
            Piece::Blanks(number) => text.push(html!("<mark>{} blanks</mark>", number)),
            Piece::Return => text.push(html!("<i>\\r</i>")),
        }
    }
    match sign {
        Sign::Same => html!("<span>{}</span>", text),
        Sign::Removed => html!("<span class=removed>{}</span>", text),
        Sign::Added => html!("<span class=added>{}</span>", text),
    }
}
