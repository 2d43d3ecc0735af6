//! What an undo would do, one path to a line.

use crate::cli::output::{Line, Out, Style};
use crate::fs::jobs::undo::{Fate, Step, Subject, Undo};
use crate::git::{Restore, Value, describe_ref};
use crate::version::Version;

pub fn undo(out: &mut Out, Undo { subject, steps, refs, changed_stash, .. }: &Undo) {
    out.line(Line::styled(Style::Bold, title(subject)));
    let (skipped, taken): (Vec<_>, Vec<_>) = steps.iter().partition(|it| it.is_skipped());
    taken.into_iter().chain(skipped).for_each(|step| out.line(line(step)));
    refs.iter().for_each(|it| out.line(ref_line(it)));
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
    let show = |value: &Value| match value {
        Value::Id(id) => id.to_hex_with_len(10).to_string(),
        Value::Symbolic(name) => describe_ref(name),
    };
    let values: Vec<_> = now.iter().chain(then).map(show).collect();
    let (style, verb, detail) = match (obstacle, then) {
        (Some(why), _) => (Style::Yellow, "skip", why.clone()),
        (_, None) => (Style::Red, "remove", values.concat()),
        _ => (Style::Green, "restore", values.join(" -> ")),
    };
    let place = if dir.as_bytes() == b".git" { String::new() } else { format!(" of {dir}") };
    let line = Line::from("  ").column(style, verb, "restore".len());
    line.plain(describe_ref(name)).plain(place).and(Style::Dim, format_args!("  ({detail})"))
}

fn title(subject: &Subject) -> String {
    match subject {
        Subject::Rejected { id, .. } => format!("rejected change {id}"),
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

fn line(Step { path, now, then, from, saved_meanwhile, fate }: &Step) -> Line {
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
