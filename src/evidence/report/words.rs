//! Phrases that several sections use.

use super::html::{Html, code, html};
use crate::bytes::show;
use crate::journal::{Event, Process};

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

pub fn tag(tone: Tone, word: &str) -> Html {
    match tone {
        Tone::Plain => html!("{}", word),
        Tone::Good => html!("<span class=\"tag good\">{}</span>", word),
        Tone::Warn => html!("<span class=\"tag warn\">{}</span>", word),
        Tone::Bad => html!("<span class=\"tag bad\">{}</span>", word),
    }
}

/// A record's time, to the second.
pub fn time(rfc3339: &str) -> String {
    rfc3339.get(..19).unwrap_or(rfc3339).replace('T', " ")
}

pub fn process(process: &Process) -> Html {
    match process.exe.file_name() {
        None => html!("pid {}", process.pid),
        Some(name) => html!("{} <i>pid&nbsp;{}</i>", code(show(name.as_ref())), process.pid),
    }
}

/// Who gave a holdfs command.
pub fn person(process: Option<&Process>) -> Html {
    let Some(Process { pid, uid, user, terminal, .. }) = process else { return Html::default() };
    let user = user.iter().map(|it| html!("{} ", code(it))).collect::<Html>();
    let terminal = terminal.iter().map(|it| html!(" on {}", code(it))).collect::<Html>();
    html!("{}(uid&nbsp;{}){}, pid&nbsp;{}", user, uid, terminal, pid)
}

/// What a grant, a revocation or an expiry is of, in the words of a `start` record.
pub fn target(event: &Event) -> String {
    if let Some(service) = &event.service {
        return service.clone();
    }
    match (&event.host, &event.path, &event.detail) {
        (Some(host), ..) => format!("host {host}"),
        (_, Some(path), _) => format!("secret {path}"),
        (.., path) => format!("read {}", path.as_deref().unwrap_or_default()),
    }
}

pub fn paragraph(text: impl super::html::Part) -> Html {
    html!("<p>{}</p>\n", text)
}
