//! A journal record, or a run, on one line.

use jiff::Timestamp;

use super::words::{self, size};
use crate::bytes::show;
use crate::cli::output::{Line, Style};
use crate::cli::run_list::Listed;
use crate::journal::{Event, Op, Process, Record, Scope};
use crate::policy::Verdict;
use crate::text;

/// Enough of a hash to find its file in the store.
const HASH_DIGITS: usize = 12;
/// How many characters of a command are shown. `--json` has all that was recorded.
const COMMAND_SHOWN: usize = 400;

pub fn record(Record { seq, time, event, .. }: &Record) -> Line {
    let op = serde_json::to_value(event.op).unwrap_or_default();
    let line = Line::default().column(Style::Dim, format_args!("{seq:>5}  {}", second(time)), 0);
    let line = line.column(Style::Plain, op.as_str().unwrap_or_default(), "recording".len());
    let line = words::verdict(line, event.verdict);
    let line = subject(event).into_iter().fold(line, |line, it| line.column(Style::Bold, it, 0));
    line.and(Style::Dim, facts(*seq, event).join(", "))
}

pub fn second(time: &str) -> String {
    time.split_once('.').map_or(time.into(), |(whole, _)| format!("{whole}Z"))
}

fn subject(event: &Event) -> Option<String> {
    let arrow = if event.op == Op::Exchange { "<->" } else { "->" };
    let paths = event.path.as_ref().map(|path| match &event.from {
        Some(from) => format!("{from} {arrow} {path}"),
        None => path.to_string(),
    });
    (paths.or_else(|| event.host.clone()))
        .or_else(|| event.service.clone())
        .or_else(|| event.command.as_deref().map(|words| command(words, COMMAND_SHOWN)))
        .or_else(|| event.recording.clone())
        .or_else(|| event.detail.clone().filter(|_| is_about_detail(event)))
}

fn is_about_detail(event: &Event) -> bool {
    use Op::*;
    matches!(event.op, Mount | Rules | Read | Grant | Revoke | Expire | Savepoint | Draft)
        && event.path.is_none()
        && event.host.is_none()
        && event.service.is_none()
}

pub fn command(words: &[String], most: usize) -> String {
    text::start_of(&text::command(words), most)
}

fn facts(seq: u64, event: &Event) -> Vec<String> {
    let list = |label, items: &Option<Vec<String>>| {
        let items = items.as_ref().filter(|items| !items.is_empty());
        items.map(|items| format!("{label} [{}]", items.join(", ")))
    };
    let versions = event.versions.iter().flatten().map(|(name, it)| format!("{name} {it}"));
    let number = match event.op {
        Op::Start => Some(seq),
        Op::Boundary => event.jail.or(event.run),
        _ => event.jail,
    };
    let gated = event.verdict != Some(Verdict::Pass);
    let content = match event.op {
        Op::Boundary => "mount table",
        Op::Savepoint => "list of held files",
        _ => "blake3",
    };
    let facts = [
        event.scope.map(|scope| match scope {
            Scope::BuiltIn => "built in".into(),
            Scope::User => "the user's".into(),
            Scope::Project => "the project's".into(),
        }),
        event.line.map(|line| format!("line {line}")),
        event.detail.clone().filter(|_| !is_about_detail(event)),
        event.status.map(|status| format!("exit status {status}")),
        event.truncated.map(|_| match event.op {
            Op::End => "not searched for passed values".into(),
            _ => "cut short".into(),
        }),
        event.until.map(|until| format!("until {until:.0}")),
        list("options", &event.options),
        list("grants", &event.grants),
        match event.op {
            Op::Boundary => event.env.as_ref().map(|it| words::count(it.len(), "variable")),
            Op::Sensitive => list("has the value of", &event.env),
            _ => list("variables", &event.env),
        },
        number.map(|number| format!("run {number}")),
        event.draft.as_ref().map(|name| format!("draft {name}")),
        event.through.map(|last| format!("records 1 to {last}")),
        event.undoes.map(|run| format!("undoes run {run}")),
        event.savepoint.map(|number| match event.op {
            Op::Gc => format!("savepoint {number}"),
            _ => format!("back to savepoint {number}"),
        }),
        event.change.as_ref().map(|id| format!("change {id}")),
        event.reason.as_ref().map(|reason| format!("reason \"{reason}\"")),
        event.rule.as_ref().filter(|_| gated).map(|rule| format!("rule {rule}")),
        event.mode.map(|mode| format!("mode {mode:04o}")),
        event.size.filter(|_| !matches!(event.op, Op::Boundary | Op::Savepoint)).map(size),
        event.blake3.as_ref().map(|hash| format!("{content} {hash:.HASH_DIGITS$}")),
        event
            .old
            .filter(|old| !old.is_dir())
            .map(|old| format!("was {:.HASH_DIGITS$}", old.blake3.to_hex())),
        // A jail has no other view.
        event.view.filter(|_| event.jail.is_none()).map(|view| format!("{} view", view.name())),
        event.process.as_deref().map(process),
        event.parent.as_deref().map(|parent| format!("child of {}", words::process(parent))),
    ];
    versions.chain(facts.into_iter().flatten()).collect()
}

/// A holdfs command stands for the person who gave it.
fn process(process: &Process) -> String {
    let Process { pid, uid, user, terminal, exe, .. } = process;
    if user.is_none() && terminal.is_none() {
        return words::process(process);
    }
    let who = user.clone().unwrap_or_else(|| show(exe).into());
    let place = terminal.as_ref().map_or("with no terminal".into(), |it| format!("on {it}"));
    format!("by {who} {place} (uid {uid}, pid {pid})")
}

pub fn run_heading() -> Line {
    let cells = ["RUN", "BEGAN", "TOOK", "EXIT", "APPLIED", "HELD", "REFUSED"].map(String::from);
    run_row(Style::Dim, cells).and(Style::Dim, "WHAT")
}

pub fn run(run: &Listed) -> Line {
    let time = |text: &String| text.parse::<Timestamp>().ok();
    let took = run.ended.as_ref().and_then(time).zip(time(&run.began));
    let took = took.map(|(ended, began)| match ended.duration_since(began).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    });
    let what = match (&run.command, run.undoes, &run.lands) {
        (Some(words), ..) => command(words, 60),
        (_, Some(undone), _) => format!("undo of run {undone}"),
        (.., Some(draft)) => format!("landing of the draft {draft}"),
        _ => run.view.map_or("undo".into(), |view| format!("{} view", view.name())),
    };
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let cells = [
        run.run.to_string(),
        second(&run.began),
        or_dash(took),
        or_dash(run.status.map(|it| it.to_string())),
        run.passed.to_string(),
        run.held.to_string(),
        run.refused.to_string(),
    ];
    run_row(Style::Plain, cells).and(Style::Bold, what)
}

fn run_row(style: Style, [run, began, took, exit, passed, held, refused]: [String; 7]) -> Line {
    let row =
        format!("{run:>5}  {began:20}  {took:>4}  {exit:>4}  {passed:>7}  {held:>4}  {refused:>7}");
    Line::default().column(style, row, 0)
}
