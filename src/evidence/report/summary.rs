//! What a reader needs first: which run this is, how much happened, and what to look at.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::Report;
use super::html::{Html, code, codes, fields, folded_command, html};
use super::words::{person, time};
use crate::journal::{Op, Record};
use crate::policy::Verdict;
use crate::text::count;
use crate::work::Counts;

/// How many names a finding gives.
const NAMED: usize = 8;

pub fn section(report: &Report) -> Html {
    let (story, about) = (report.story, report.description);
    let commands = story.all(Op::Start).map(|start| {
        let end = story.of_jail(start, Op::End).map(|it| &it.event);
        let how = match end.map(|it| (it.status, &it.detail)) {
            Some((Some(status), _)) => format!("exit status {status}"),
            Some((None, why)) => why.clone().unwrap_or_default(),
            None => "no end on record".into(),
        };
        let words = start.event.command.as_deref().unwrap_or_default();
        html!("{} <i>(jail {}, {})</i>", folded_command(words), start.seq, how)
    });
    let place = story.mount.event.detail.as_deref().filter(|_| story.all(Op::Start).count() == 0);
    let place = place.map(|at| html!("the {} view, at {}", story.side.name(), code(at)));
    let works =
        if story.jails.is_empty() { std::slice::from_ref(&story.work) } else { &story.jails };
    let work = works.iter().map(|work| html!("Run {} {}", work.number, Counts::of(&work.files)));
    let end = if about.ended { "to" } else { "with its last record at" };
    let facts = fields([
        ("Project", html!("{} on {}", code(&about.project), code(&about.machine))),
        ("Command", Html::join(commands, "<br>")),
        ("Work", Html::join(work, "<br>")),
        ("Mount", place.unwrap_or_default()),
        ("Started by", person(story.mount.event.process.as_deref())),
        ("Time", html!("{} {} {}", time(&story.mount.time), end, time(&story.last_own.1))),
        ("Exported", html!("{} by holdfs {}", time(&about.exported.to_string()), about.holdfs)),
    ]);
    html!("{}{}{}{}", facts, notices(report), tiles(report), findings(report))
}

fn notices(report: &Report) -> Html {
    let notices = [
        (!report.description.ended).then_some(
            "The journal has no end of this run. It was still going at the export, or its daemon \
             was killed.",
        ),
        match report.story.all(Op::Start).count() {
            0 => Some(
                "This run was a mount with no jail. Nothing confined its processes, and only what \
                 they did through the mount is on record.",
            ),
            1 => None,
            _ => Some("Several jails ran at once and shared one view. This report is of them all."),
        },
    ];
    notices.into_iter().flatten().map(|it| html!("<p class=notice>{}</p>\n", it)).collect()
}

fn tiles(report: &Report) -> Html {
    let story = report.story;
    let decided = |op| story.work.changes.list.iter().filter(|it| it.was(op)).count();
    let held = story.work.changes.list.iter().filter(|it| it.decision().is_none()).count();
    let tiles = [
        ("timeline", story.commands.len(), "processes"),
        ("reads", story.reads.len(), "files read"),
        ("landed", story.work.landed.len(), "files applied"),
        ("changes", held, "changes still held"),
        ("decisions", decided(Op::Approve), "approved"),
        ("decisions", decided(Op::Reject), "rejected"),
        ("hosts", story.hosts.values().map(|it| it.connections).sum(), "connections"),
        ("timeline", report.timeline.refusals(), "refused"),
    ];
    let tile = |(id, number, name)| html!("<a href=\"#{}\"><b>{}</b>{}</a>", id, number, name);
    html!("<div class=tiles>{}</div>\n", Html::from_iter(tiles.map(tile)))
}

fn finding(says: &'static str, names: impl IntoIterator<Item = impl Display>) -> Option<Html> {
    let names: BTreeSet<_> = names.into_iter().map(|it| it.to_string()).collect();
    let more = names.len().saturating_sub(NAMED);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    (!names.is_empty())
        .then(|| html!("<li>{}: {}{}</li>\n", says, codes(names.iter().take(NAMED)), more))
}

fn findings(report: &Report) -> Html {
    let story = report.story;
    let paths = |op: Option<Op>| {
        let changes = story.work.changes.list.iter();
        let changes = changes.filter(move |it| it.decision().map(|it| it.event.op) == op);
        changes.flat_map(|it| &it.edits).map(|it| &it.path)
    };
    let hosts = |which: fn(&crate::evidence::story::Host) -> usize| {
        story.hosts.iter().filter(move |(_, it)| which(it) > 0).map(|(name, _)| name)
    };
    let place =
        |Record { event, .. }: &Record| Some(format!("{}:{}", event.path.as_ref()?, event.line?));
    let revoked = story.all(Op::Revoke).map(|it| super::words::target(&it.event));
    let details = |op| story.all(op).filter_map(|record| record.event.detail.as_ref());
    let key_hosts = story.all(Op::Key).filter_map(|record| record.event.host.as_ref());
    let findings = [
        finding(
            "Read text that looks like planted instructions",
            story.all(Op::Hint).filter_map(place),
        ),
        finding("Was allowed to read secrets", story.secrets(Verdict::Pass)),
        finding("Was refused secrets", story.secrets(Verdict::Deny)),
        finding("Connected to", hosts(|it| it.connections)),
        finding("Was refused hosts", hosts(|it| it.refusals)),
        finding("Used a person's key at", key_hosts),
        finding("Sent pushes of", details(Op::Push)),
        finding("Had a person's key sign", details(Op::Sign)),
        finding("Wrote, and a person approved", paths(Some(Op::Approve))),
        finding("Wrote, and a person rejected", paths(Some(Op::Reject))),
        finding("Wrote, and it is still held", paths(None)),
        finding(
            "Wrote held content that is no longer there",
            report.withdrawn.iter().map(|it| &it.path),
        ),
        finding("A person revoked", revoked),
        finding("A person undid", story.all(Op::Undo).filter_map(|it| it.event.path.as_ref())),
        Some(report.contents.left_out.len()).filter(|it| *it > 0).map(|number| {
            html!(
                "<li>The bundle <a href=\"#left-out\">leaves out</a> {}.</li>",
                count(number, "file version")
            )
        }),
    ];
    html!("<ul>{}</ul>\n", findings.into_iter().flatten().collect::<Html>())
}
