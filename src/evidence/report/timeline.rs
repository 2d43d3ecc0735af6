//! The records in order. Routine ones are counted, and so are those in the middle of a flood.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::Report;
use super::html::{Html, code, codes, folded_command, grid, html};
use super::words::{self, Tone, paragraph, tag};
use crate::evidence::story::is_of_secret;
use crate::journal::{Event, Op, Record};
use crate::policy::Verdict;
use crate::text::{count, size};

/// How many records of one kind have a row, at the start and at the end.
const FIRST: usize = 200;
const LAST: usize = 50;
const HASH_DIGITS: usize = 12;
const REFUSED: &str = "refusal";

/// What a record is counted as, and whether it gets a row.
fn kind(event: &Event) -> (&'static str, bool) {
    use Op::*;
    match (event.op, event.verdict) {
        (Refuse, _) | (_, Some(Verdict::Deny)) => (REFUSED, true),
        (Approve | Reject, _) => ("decided path", true),
        (Undo, _) => ("undone path", true),
        (Process, _) => ("process record", true),
        (Connect, _) => ("connection", true),
        (Sign, _) => ("signature", true),
        (Key, _) => ("request with a key", true),
        (Fetch, _) => ("remote read", true),
        (Push, _) => ("pushed commit", true),
        (Hint, _) => ("hint", true),
        (Land, _) => ("landing", true),
        (Failed, _) => ("failure", true),
        (Read, _) if is_of_secret(event) => ("secret read", true),
        (Read | Seen, _) => ("read", false),
        (Kept, _) => ("kept version", false),
        (Rules, _) => ("rule file", false),
        (_, Some(Verdict::Pass)) => ("passing operation", false),
        (_, Some(Verdict::Private)) => ("private operation", false),
        (Create | Open | Mkdir | Utimes | Chown, Some(Verdict::Hold)) => {
            ("held preparation", false)
        }
        (_, Some(Verdict::Hold)) => ("held write", true),
        (Grant | Revoke | Expire | Tighten, _) => ("change of access", true),
        _ => ("other record", true),
    }
}

/// Takes each record of the bundle twice: first to count, then to add.
#[derive(Default)]
pub struct Timeline {
    totals: HashMap<&'static str, usize>,
    met: HashMap<&'static str, usize>,
    rows: Html,
    shown: HashSet<u64>,
    /// Those with no row since the last that has one: the first, the last and how many of each kind.
    gap: Option<(u64, u64, BTreeMap<&'static str, usize>)>,
    day: String,
    /// How many are of other runs.
    pub foreign: usize,
}

impl Timeline {
    pub fn count(&mut self, event: &Event) {
        *self.totals.entry(kind(event).0).or_default() += 1;
    }

    pub fn add(&mut self, record: &Record) {
        let (kind, has_row) = kind(&record.event);
        let met = self.met.entry(kind).or_default();
        *met += 1;
        if !has_row || *met > FIRST && *met + LAST <= self.totals[kind] {
            let (_, last, kinds) = self.gap.get_or_insert_with(|| (record.seq, 0, BTreeMap::new()));
            *last = record.seq;
            *kinds.entry(kind).or_default() += 1;
            return;
        }
        self.rows.push(self.gap_row());
        self.gap = None;
        let (day, clock) = record.time.split_once('T').unwrap_or_default();
        if self.day != day {
            self.day = day.into();
            self.rows.push(html!("<tr class=day><td colspan=5>{}</td></tr>\n", day));
        }
        self.shown.insert(record.seq);
        self.rows.push(row(record, clock.get(..12).unwrap_or(clock)));
    }

    fn gap_row(&self) -> Html {
        let Some((first, last, kinds)) = &self.gap else { return Html::default() };
        let kinds = Html::join(kinds.iter().map(|(kind, number)| count(*number, kind)), ", ");
        let range = if first == last { first.to_string() } else { format!("{first}–{last}") };
        html!(
            "<tr class=fold><td></td><td class=tight>{}</td><td colspan=3>{}</td></tr>\n",
            range,
            kinds
        )
    }

    pub fn shows(&self, seq: u64) -> bool {
        self.shown.contains(&seq)
    }

    pub fn refusals(&self) -> usize {
        self.totals.get(REFUSED).copied().unwrap_or(0)
    }
}

fn row(Record { seq, event, .. }: &Record, clock: &str) -> Html {
    let Value::Object(mut fields) = serde_json::to_value(event).unwrap_or_default() else {
        return Html::default();
    };
    let op = fields.remove("op").unwrap_or_default();
    let op = op.as_str().unwrap_or_default();
    let what = match (event.op, event.verdict) {
        (Op::Refuse, _) => tag(Tone::Bad, "refused"),
        (_, Some(Verdict::Deny)) => tag(Tone::Bad, &format!("{op} refused")),
        (Op::Approve | Op::Land, _) => tag(Tone::Good, op),
        (Op::Reject | Op::Revoke | Op::Tighten | Op::Undo, _) => tag(Tone::Bad, op),
        (Op::Sign, _) => tag(Tone::Warn, "signed"),
        (Op::Key, _) => tag(Tone::Warn, "key sent"),
        (Op::Read, _) => tag(Tone::Warn, "secret read"),
        (Op::Fetch | Op::Push | Op::Hint | Op::Grant | Op::Connect, _) => tag(Tone::Warn, op),
        (_, Some(Verdict::Hold)) => tag(Tone::Warn, &format!("{op} held")),
        _ => tag(Tone::Plain, op),
    };
    let subject = match (&event.from, &event.path, &event.host, &event.command) {
        (Some(from), Some(path), ..) => html!("{} → {} ", code(from), code(path)),
        (_, Some(path), ..) => html!("{} ", code(path)),
        (.., Some(host), _) => html!("{} ", code(host)),
        (.., Some(words)) => html!("{} ", folded_command(words)),
        _ => Html::default(),
    };
    let is_ours = |name: &str| {
        matches!(
            name,
            "from" | "path" | "host" | "command" | "verdict" | "process" | "run" | "view"
        ) || event.op == Op::Boundary && name != "jail"
    };
    let mut facts = Vec::new();
    if let Some(process) = event.process.as_ref().filter(|_| event.op == Op::Process) {
        facts.push(html!("program {}", code(crate::bytes::show(&process.exe))));
    }
    let others = fields.iter().filter(|(name, _)| !is_ours(name));
    facts.extend(others.filter_map(|(name, value)| fact(event, name, value)));
    let by = event.process.as_deref().map(|it| match it.user {
        Some(_) => words::person(Some(it)),
        None => words::process(it),
    });
    html!(
        "<tr id=r{}><td class=tight>{}</td><td class=tight>{}</td><td class=tight>{}</td>\
         <td>{}<div class=facts>{}</div></td><td class=by>{}</td></tr>\n",
        seq,
        clock,
        seq,
        what,
        subject,
        Html::join(facts, ", "),
        by.unwrap_or_default()
    )
}

/// A field that has no words of its own is shown as it is, so none goes unseen.
fn fact(event: &Event, name: &str, value: &Value) -> Option<Html> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Some(match (name, value) {
        ("detail", _) => code(text(value)),
        ("size", _) => html!("{}", size(value.as_u64()?)),
        ("mode" | "old_mode", _) => {
            html!("{} {}", name.replace('_', " "), format!("{:04o}", value.as_u64()?))
        }
        ("blake3", _) => html!("hash {}", code(format_args!("{:.HASH_DIGITS$}", text(value)))),
        ("old", _) => {
            html!("was {}", code(format_args!("{:.HASH_DIGITS$}", event.old?.blake3.to_hex())))
        }
        ("parent", _) => html!("child of {}", words::process(event.parent.as_deref()?)),
        ("status", _) => html!("exit status {}", value),
        ("mtime" | "object" | "kind", _) => return None,
        (_, Value::Array(items)) if items.is_empty() => return None,
        (_, Value::Array(items)) => html!("{} {}", name, codes(items.iter().map(text))),
        (_, Value::Number(number)) => html!("{}&nbsp;{}", name, number),
        _ => html!("{} {}", name, code(text(value))),
    })
}

pub fn section(report: &Report) -> Html {
    let timeline = report.timeline;
    let all: usize = timeline.totals.values().sum();
    let mut about = html!(
        "Of the run's {}, {} have a row. The rows in italics count the rest: reads, passing and \
         private operations, the steps before a held write, and all but the first {} and the last \
         {} of any one kind. <code>journal.jsonl</code> has every record.",
        count(all, "record"),
        timeline.shown.len(),
        FIRST,
        LAST
    );
    if timeline.foreign > 0 {
        let foreign = count(timeline.foreign, "record");
        about.push(html!(" To keep the chain unbroken it also has {} of other activity.", foreign));
    }
    let rows = html!("{}{}", timeline.rows, timeline.gap_row());
    let heads = ["Time", "Record", "What", "Details", "By"];
    html!("{}{}", paragraph(about), grid(&heads, rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_hides_no_record_of_another_kind() {
        let record = |seq| {
            let op = if seq == 1500 { Op::Connect } else { Op::Refuse };
            let event = Event { op, host: Some(format!("host-{seq}")), ..Event::default() };
            Record { seq, time: "2026-03-01T09:30:00.123456Z".into(), event, hash: [0; 32].into() }
        };
        let (records, mut timeline) = (Vec::from_iter((1..=3000).map(record)), Timeline::default());
        records.iter().for_each(|it| timeline.count(&it.event));
        records.iter().for_each(|it| timeline.add(it));
        assert_eq!(
            [200, 201, 1500, 2950, 2951].map(|it| timeline.shows(it)),
            [true, false, true, false, true]
        );
        let rows = timeline.rows.into_string();
        assert!(rows.contains("201–1499</td><td colspan=3>1299 refusals"), "{rows}");
    }
}
