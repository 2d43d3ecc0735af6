//! The boundary as it was enforced, and what the run used of it.

use super::html::{Html, code, codes, fields, fold, html, table};
use super::words::{paragraph, person, target, time};
use super::{ROWS, Report};
use crate::evidence::description::attachment;
use crate::journal::{Op, Record, Scope};
use crate::policy::Verdict;
use crate::text::count;

pub fn section(report: &Report) -> Html {
    let mut page: Html = report.story.all(Op::Boundary).map(|it| boundary(report, it)).collect();
    if page.is_empty() {
        page = paragraph("The journal has no record of this run's mounts or versions.");
    }
    html!(
        "{}<h3>Grants</h3>{}<h3 id=hosts>Hosts that it asked for</h3>{}<h3>Rules</h3>{}\
         <h3 id=reads>Files that it read</h3>{}",
        page,
        grants(report),
        hosts(report),
        rules(report),
        reads(report)
    )
}

fn boundary(report: &Report, record: &Record) -> Html {
    let event = &record.event;
    let start = report.story.all(Op::Start).find(|it| Some(it.seq) == event.jail);
    let versions = event.versions.iter().flatten().map(|(name, it)| html!("{} {}", name, code(it)));
    let names = |names: &Option<Vec<String>>| names.as_ref().map(codes).unwrap_or_default();
    let configuration = event.detail.iter().flat_map(|detail| detail.split("; "));
    let facts = fields([
        ("Versions", Html::join(versions, ", ")),
        ("Policy options", names(&event.options)),
        ("Passed variables", start.map(passed_variables).unwrap_or_default()),
        ("All variables", names(&event.env)),
        (
            "The agent's configuration",
            configuration.map(|part| html!("<div>{}</div>", code(part))).collect(),
        ),
    ]);
    let title = event.jail.map_or("The mount".into(), |jail| format!("Jail {jail}"));
    let mounts = attachment(record).map(|(name, _)| match report.read(&name) {
        Ok(text) => mounts(&name, &String::from_utf8_lossy(&text)),
        Err(why) => html!("<p>The mount table is {}</p>", why),
    });
    html!("<h3>{}</h3>{}{}", title, facts, mounts.unwrap_or_default())
}

/// What asked for one of the grants or variables in a `start` record.
fn origin<'a>(start: &'a Record, grant: &str) -> Option<&'a str> {
    start.event.origins.as_ref()?.get(grant).map(String::as_str)
}

fn passed_variables(start: &Record) -> Html {
    let variable = |name: &String| match origin(start, &format!("env {name}")) {
        Some(origin) => html!("{} <i>from {}</i>", code(name), origin),
        None => code(name),
    };
    Html::join(start.event.env.iter().flatten().map(variable), ", ")
}

/// From the lines of `/proc/PID/mountinfo`.
fn mounts(member: &str, text: &str) -> Html {
    let row = |line: &str| {
        let (mount, system) = line.split_once(" - ")?;
        let [mount, system] = [mount, system].map(|it| Vec::from_iter(it.split(' ')));
        let (root, at, kind, source) =
            (mount.get(3)?, mount.get(4)?, system.first()?, system.get(1)?);
        let is_writable = [mount.get(5)?, system.get(2)?].iter().all(|it| it.starts_with("rw"));
        let from =
            if *root == "/" { code(source) } else { html!("{} of {}", code(root), code(source)) };
        let access = if is_writable { "read, write" } else { "read" };
        let cells = html!(
            "<td>{}</td><td class=tight>{}</td><td class=tight>{}</td><td>{}</td>",
            code(at),
            access,
            code(kind),
            from
        );
        Some((is_writable, cells))
    };
    let unread = |line| (true, html!("<td colspan=4>{}</td>", code(line)));
    let rows = text.lines().map(|line| row(line).unwrap_or_else(|| unread(line)));
    let (writable, others): (Vec<_>, Vec<_>) = rows.partition(|(is_writable, _)| *is_writable);
    let part = |rows: Vec<(bool, Html)>, name| {
        let summary = count(rows.len(), name);
        let rows = rows.into_iter().map(|(_, cells)| cells);
        fold(summary, table(&["Mounted at", "Access", "Type", "From"], rows, ROWS))
    };
    html!(
        "<p>The mounts, as the kernel reported them in <code>{}</code>:</p>{}{}",
        member,
        part(writable, "writable mount"),
        part(others, "read-only mount")
    )
}

struct Span<'a> {
    target: String,
    from: &'a Record,
    until: Option<&'a Record>,
}

fn grants(report: &Report) -> Html {
    let mut spans: Vec<Span> = Vec::new();
    for record in &report.story.facts {
        let event = &record.event;
        let ends_all = matches!(event.op, Op::End | Op::Unmount);
        let ends_one =
            matches!(event.op, Op::Grant | Op::Revoke | Op::Expire).then(|| target(event));
        if ends_all || ends_one.is_some() {
            for span in spans.iter_mut().filter(|it| it.until.is_none()) {
                let jail = if span.from.event.op == Op::Start {
                    Some(span.from.seq)
                } else {
                    span.from.event.jail
                };
                if jail == event.jail && (ends_all || ends_one.as_ref() == Some(&span.target)) {
                    span.until = Some(record);
                }
            }
        }
        let granted = event.grants.iter().flatten().cloned();
        let granted = granted.chain(ends_one.filter(|_| event.op == Op::Grant));
        spans.extend(granted.map(|target| Span { target, from: record, until: None }));
    }
    if spans.is_empty() {
        return paragraph(
            "Nothing was granted: no host, no secret and no path outside the project.",
        );
    }
    let row = |Span { target, from, until }: &Span| {
        let how = if from.event.op == Op::Start { "given at the start by" } else { "granted by" };
        let until =
            until.map_or(html!("no end on record"), |Record { time: at, event, .. }| {
                let how = match event.op {
                    Op::Revoke => html!("revoked by {}", person(event.process.as_deref())),
                    Op::Expire => html!("expired"),
                    Op::Grant => html!("granted anew"),
                    _ => html!("the run ended"),
                };
                // The record of a revocation or expiry can come well after it.
                let ended =
                    event.until.filter(|_| event.op != Op::Grant).map(|at| format!("{at:.6}"));
                html!("{}<br><i>{}</i>", time(ended.as_ref().unwrap_or(at)), how)
            });
        let by = person(from.event.process.as_deref());
        let origin = match from.event.op {
            Op::Start => origin(from, target),
            _ => Some("holdfs grant"),
        };
        html!(
            "<td>{}</td><td>{}</td><td>{}<br><i>{} {}</i></td><td>{}</td>",
            code(target),
            origin.unwrap_or("not on record"),
            time(&from.time),
            how,
            by,
            until
        )
    };
    table(&["Grant", "Asked for by", "From", "Until"], spans.iter().map(row), ROWS)
}

fn hosts(report: &Report) -> Html {
    let mut hosts = Vec::from_iter(&report.story.hosts);
    if hosts.is_empty() {
        return paragraph("No request for a host is on record.");
    }
    hosts.sort_by_key(|(_, it)| (it.connections == 0, it.first));
    let rows = hosts.into_iter().map(|(name, it)| {
        html!(
            "<td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td>",
            code(name),
            it.connections,
            it.refusals,
            it.failures,
            report.record(it.first)
        )
    });
    table(&["Host", "Connections", "Refused", "Unreachable", "First record"], rows, ROWS)
}

fn rules(report: &Report) -> Html {
    let mut seen = std::collections::HashSet::new();
    let file = |record: &Record| {
        let (member, hash) = attachment(record)
            .filter(|(_, hash)| seen.insert((*hash, record.event.detail.clone())))?;
        let name = code(record.event.detail.as_deref().unwrap_or_default());
        let whose = match record.event.scope {
            Some(Scope::BuiltIn) => "Built in",
            Some(Scope::Project) => "The project's",
            Some(Scope::User) | None => "The user's",
        };
        let text = match report.read(&member) {
            Err(why) => html!("<p>Its text is {}</p>", why),
            Ok(_) if record.event.scope == Some(Scope::BuiltIn) => Html::default(),
            Ok(text) => {
                html!("<pre>{}</pre>", Html::join(String::from_utf8_lossy(&text).lines(), "\n"))
            }
        };
        let about = html!(
            "<p>In <code>{}</code>, with the BLAKE3 <code>{}</code>.</p>{}",
            member,
            hash,
            text
        );
        Some(fold(html!("{}: {}, from {}", whose, name, time(&record.time)), about))
    };
    let files: Html = report.story.all(Op::Rules).filter_map(file).collect();
    if files.is_empty() {
        paragraph("The journal has no record of this run's rules.")
    } else {
        files
    }
}

fn reads(report: &Report) -> Html {
    let story = report.story;
    let outside = story
        .all(Op::Read)
        .filter(|it| it.event.path.is_none() && it.event.verdict != Some(Verdict::Deny));
    let outside = outside.filter_map(|it| Some((it.event.detail.clone()?, it.seq))).collect();
    let inside = story.reads.iter().map(|(path, seq)| (path.to_string(), *seq)).collect();
    let list = |(files, place): (Vec<(String, u64)>, &str)| {
        let row = |(path, seq): &(String, u64)| {
            html!("<td>{}</td><td class=tight>{}</td>", code(path), report.record(*seq))
        };
        let list = table(&["File", "First record"], files.iter().map(row), ROWS);
        (!files.is_empty()).then(|| fold(format!("{} {place}", count(files.len(), "file")), list))
    };
    let lists = [(inside, "of the project"), (outside, "outside it, under a grant")];
    let lists: Html = lists.into_iter().filter_map(list).collect();
    if lists.is_empty() { paragraph("No read is on record.") } else { lists }
}
