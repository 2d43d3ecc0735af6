//! What an undo would do, one path to a line.

use crate::cli::output::{Line, Out, Style};
use crate::fs::jobs::undo::{Fate, Holds, QueueStep, Step, Subject, Undo, ViewRef};
use crate::git::{Restore, Value, describe_ref};
use crate::path::RelPath;
use crate::version::Version;

pub fn undo(
    out: &mut Out,
    Undo { subject, steps, refs, queue, view_refs, changed_stash, .. }: &Undo,
) {
    out.line(Line::styled(Style::Bold, title(subject)));
    let (skipped, taken): (Vec<_>, Vec<_>) = steps.iter().partition(|it| it.is_skipped());
    taken.into_iter().chain(skipped).for_each(|step| out.line(line(step)));
    queue.iter().for_each(|step| out.line(queue_line(step)));
    refs.iter().for_each(|restore| out.line(ref_line(restore)));
    view_refs.iter().for_each(|step| out.line(view_ref_line(step)));
    for Restore { name, .. } in refs.iter().filter(|restore| restore.keeps_earlier) {
        out.hint(format_args!(
            "earlier commits of the run stay on {}, beneath yours, so their restored files show as \
             uncommitted edits",
            describe_ref(name)
        ));
    }
    if *changed_stash {
        out.hint(
            "the stash stays as it is; `git reflog holdfs/lost` has any entry that was dropped",
        );
    }
}

fn ref_line(Restore { dir, name, now, then, obstacle, .. }: &Restore) -> Line {
    let values: Vec<_> = now.iter().chain(then).map(show).collect();
    let (style, verb, detail) = match (obstacle, then) {
        (Some(why), _) => (Style::Yellow, "skip", why.clone()),
        (_, None) => (Style::Red, "remove", values.concat()),
        _ => (Style::Green, "restore", values.join(" -> ")),
    };
    explained(style, verb, ref_name(dir, name), &detail)
}

fn view_ref_line(ViewRef { dir, name, now, then, obstacle }: &ViewRef) -> Line {
    let (style, verb, detail) = match (obstacle, then) {
        (Some(why), _) => (Style::Yellow, "skip", why.clone()),
        (_, Some(then)) => (Style::Green, "restore", format!("{}, only in the views", show(then))),
        (_, None) => {
            let now = now.as_ref().map(show).unwrap_or_default();
            (Style::Red, "drop", format!("the move to {now}, which has not landed"))
        }
    };
    explained(style, verb, ref_name(dir, name), &detail)
}

fn queue_line(QueueStep { path, now, then, skipped, .. }: &QueueStep) -> Line {
    let (style, verb, detail) = match (skipped, then) {
        (Some(why), _) => (Style::Yellow, "skip", why.reason()),
        (_, Holds::Nothing) => (Style::Red, "drop", "its held change"),
        (_, Holds::Deletion) => (Style::Green, "hold", "its deletion, as it was held then"),
        (_, Holds::Version(_)) => (Style::Green, "hold", "as it was held then"),
    };
    let slash =
        if then.version().or(now.version()).is_some_and(Version::is_dir) { "/" } else { "" };
    explained(style, verb, format!("{path}{slash}"), detail)
}

fn explained(style: Style, verb: &str, what: String, detail: &str) -> Line {
    let line = Line::from("  ").column(style, verb, "restore".len());
    line.plain(what).and(Style::Dim, format_args!("  ({detail})"))
}

fn ref_name(dir: &RelPath, name: &RelPath) -> String {
    let place = if dir.as_bytes() == b".git" { String::new() } else { format!(" of {dir}") };
    format!("{}{place}", describe_ref(name))
}

fn show(value: &Value) -> String {
    match value {
        Value::Id(id) => id.to_hex_with_len(10).to_string(),
        Value::Symbolic(name) => describe_ref(name),
    }
}

fn title(subject: &Subject) -> String {
    match subject {
        Subject::Rejected { id, .. } => format!("rejected change {id}"),
        Subject::Savepoint(savepoint) => {
            let (time, by) =
                (super::record::second(&savepoint.time), super::savepoints::maker(savepoint));
            let name = savepoint.name.as_ref().map_or(String::new(), |name| format!(": {name}"));
            format!("savepoint {}, made {time} by {by}{name}", savepoint.number)
        }
        Subject::Run { number, began, jail, undoes } => {
            let began = super::record::second(began);
            let what = match (jail, undoes) {
                (Some((_, command)), _) => format!(": {}", super::jails::brief_command(command)),
                (_, Some(run)) => format!(": the undo of run {run}"),
                _ => String::new(),
            };
            let number = jail.as_ref().map_or(number, |(start, _)| start);
            format!("run {number}, begun {began}{what}")
        }
    }
}

fn line(Step { path, now, then, from, saved_meanwhile, fate, .. }: &Step) -> Line {
    let (style, verb, detail) = match (fate, now, then) {
        (Fate::Skipped(why), ..) => (Style::Yellow, "skip", Some(why.reason().to_owned())),
        (_, _, None) => (Style::Red, "remove", None),
        (_, Some(now), Some(then)) if (now.kind, now.blake3) == (then.kind, then.blake3) => {
            (Style::Green, "chmod", Some(format!("{:04o} -> {:04o}", now.mode, then.mode)))
        }
        _ if *saved_meanwhile => (Style::Green, "restore", Some("as saved during the run".into())),
        _ => (Style::Green, "restore", from.as_ref().map(|from| format!("from {from}"))),
    };
    let held = (*fate == Fate::Held).then(|| "into the queue".to_owned());
    let details: Vec<_> = detail.into_iter().chain(held).collect();
    let slash = if then.or(*now).is_some_and(Version::is_dir) { "/" } else { "" };
    let line = Line::from("  ").column(style, verb, "restore".len()).plain(path).plain(slash);
    match details.is_empty() {
        true => line,
        false => line.and(Style::Dim, format_args!("  ({})", details.join(", "))),
    }
}
