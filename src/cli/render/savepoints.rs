//! The list of savepoints.

use super::record::second;
use crate::cli::output::{Line, Out, Style};
use crate::journal::{Maker, Remains, Savepoint};

pub fn savepoints(out: &mut Out, savepoints: &[&Savepoint]) {
    if !savepoints.is_empty() {
        let heading = row(Style::Dim, "SAVEPOINT", "TIME", "MADE BY");
        out.line(heading.and(Style::Dim, "NAME, AND WHAT WAS WRITTEN BEFORE IT"));
    }
    for savepoint in savepoints {
        let Savepoint { number, time, name, content, .. } = savepoint;
        let line = row(Style::Plain, &number.to_string(), &second(time), &maker(savepoint));
        let line = name.iter().fold(line, |line, name| line.column(Style::Bold, name, 0));
        let line = match content {
            Remains::Whole => line,
            Remains::Partial => line.column(Style::Yellow, "(gc has dropped some of it)", 0),
            Remains::Dropped => line.column(Style::Yellow, "(gc has dropped it)", 0),
        };
        out.line(line.and(Style::Dim, written(savepoint)));
    }
}

fn row(style: Style, number: &str, time: &str, maker: &str) -> Line {
    Line::default().column(style, format_args!("{number:>9}  {time:20}  {maker:10}"), 0)
}

pub fn maker(Savepoint { by, run, .. }: &Savepoint) -> String {
    match (by, run) {
        (Maker::Agent, Some(run)) => format!("run {run}"),
        (Maker::Agent, None) => "an agent".into(),
        (Maker::Person, _) => "you".into(),
        (Maker::Pause, _) => "a pause".into(),
        (Maker::Undo, _) => "an undo".into(),
    }
}

fn written(Savepoint { changed, paths, .. }: &Savepoint) -> String {
    let named = Vec::from_iter(paths.iter().map(ToString::to_string)).join(", ");
    match changed - paths.len() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
