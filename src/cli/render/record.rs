//! A journal record on one line.

use super::words::{self, size};
use crate::cli::output::{Line, Style};
use crate::journal::{Op, Record};
use crate::policy::Verdict;

/// Enough of a hash to find its file in the store.
const HASH_DIGITS: usize = 12;

pub fn record(Record { seq, time, event, .. }: &Record) -> Line {
    let seconds = time.split_once('.').map_or(time.clone(), |(whole, _)| format!("{whole}Z"));
    let op = serde_json::to_value(event.op).unwrap_or_default();
    let line = Line::default().column(Style::Dim, format_args!("{seq:>5}  {seconds}"), 0).column(
        Style::Plain,
        op.as_str().unwrap_or_default(),
        "exchange".len(),
    );
    let arrow = if event.op == Op::Exchange { "<->" } else { "->" };
    let paths = event.path.as_ref().map(|path| match &event.from {
        Some(from) => format!("{from} {arrow} {path}"),
        None => path.to_string(),
    });
    let paths = paths
        .or_else(|| event.host.clone())
        .or_else(|| event.command.as_deref().map(super::jails::command));
    let list = |label, items: &Option<Vec<String>>| {
        let items = items.as_ref().filter(|items| !items.is_empty());
        items.map(|items| format!("{label} [{}]", items.join(", ")))
    };
    let jail = event.jail.or((event.op == Op::Start).then_some(*seq));
    let gated = event.verdict != Some(Verdict::Pass);
    let facts = [
        event.line.map(|line| format!("line {line}")),
        event.detail.clone(),
        event.status.map(|status| format!("exit status {status}")),
        event.until.map(|until| format!("until {until:.0}")),
        list("grants", &event.grants),
        list("variables", &event.env),
        jail.map(|number| format!("run {number}")),
        event.undoes.map(|run| format!("undoes run {run}")),
        event.change.as_ref().map(|id| format!("change {id}")),
        event.rule.as_ref().filter(|_| gated).map(|rule| format!("rule {rule}")),
        event.mode.map(|mode| format!("mode {mode:04o}")),
        event.size.map(size),
        event.blake3.as_ref().map(|hash| format!("blake3 {hash:.HASH_DIGITS$}")),
        event
            .old
            .filter(|old| !old.is_dir())
            .map(|old| format!("was {:.HASH_DIGITS$}", old.blake3.to_hex())),
        event.view.map(|view| format!("{} view", view.name())),
        event.process.as_deref().map(words::process),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    let line = words::verdict(line, event.verdict);
    paths
        .into_iter()
        .fold(line, |line, paths| line.column(Style::Bold, paths, 0))
        .and(Style::Dim, facts.join(", "))
}
