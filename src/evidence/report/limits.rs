//! How to check the bundle, what it leaves out, and how far it can be trusted.

use std::collections::BTreeMap;

use super::html::{Html, code, fields, fold, html, table};
use super::words::paragraph;
use super::{ROWS, Report};
use crate::text::count;

pub fn section(report: &Report) -> Html {
    let records = report.description.records;
    let mut checkpoints = match report.checkpoints.last {
        Some(seq) if seq == records.last => html!("cover every record"),
        Some(seq) => {
            html!("cover the records up to {}; only the bundle's signature covers the rest", seq)
        }
        None => html!("none; only the bundle's signature covers the records"),
    };
    for late in &report.checkpoints.late {
        checkpoints.push(html!(
            "; records {} to {} were not signed by their writer, only afterwards",
            late.start(),
            late.end()
        ));
    }
    let facts = fields([
        ("Signer", code(&report.signer)),
        ("Records", html!("{} to {}, with none missing", records.first, records.last)),
        ("Hash of the last", code(records.head)),
        ("Checkpoints", checkpoints),
    ]);
    html!(
        "{}{}<h3 id=left-out>What is left out</h3>{}",
        Html::fixed(CLAIMS),
        facts,
        left_out(report)
    )
}

const CLAIMS: &str =
    "<p class=notice>This page proves nothing by itself. Check the bundle that it \
came in with <code>holdfs verify FILE --key KEY</code>, and get the key from somewhere other than \
the bundle.</p>
<h3>If the bundle verifies</h3><ul>
<li>No byte of it has changed since the holder of that key signed it.</li>
<li>Its records are an unbroken stretch of one chain: none was altered, dropped, added or moved \
after a checkpoint covered it, unless by the holder of the checkpoint's key.</li>
<li>Each file in <code>content/</code> is the version that the records name by that hash.</li>
</ul><h3>It does not prove</h3><ul>
<li>That the machine's owner is honest. Whoever has the key can write another history and sign \
that. Only a checkpoint that was sent elsewhere at the time rules that out.</li>
<li>That the clock was right, or that a named user was the person at the keyboard.</li>
<li>That nothing else happened. Not on record: processes that never touched the project, reads of \
the system's files, what a connection carried, and what the host did to the project itself.</li>
<li>That a process was what it claimed. It chooses its own arguments, and all that the terminal \
shows.</li>
<li>That the bundle has no secret. Names, arguments and the hashes of secret files are in it, and \
so is a secret that was encoded or split.</li>
</ul><h3>This bundle</h3>";

fn left_out(report: &Report) -> Html {
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    report.contents.left_out.iter().for_each(|it| reasons.entry(it.why).or_default().push(it));
    let lists = reasons.into_iter().map(|(why, files)| {
        let rows = files.iter().map(|it| {
            html!(
                "<td>{}</td><td>{}</td>",
                it.path.iter().map(code).collect::<Html>(),
                code(&it.member)
            )
        });
        let summary = format!("{}, because {}", count(files.len(), "file version"), why.explain());
        fold(summary, table(&["Path", "Member"], rows, ROWS))
    });
    let always = "A bundle never has the content of private files, such as dependency and build \
                  trees, or of files that were only read or moved.";
    html!("{}{}", paragraph(always), Html::from_iter(lists))
}
