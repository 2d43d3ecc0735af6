//! What each jail printed.

use super::html::{Html, html};
use super::words::paragraph;
use super::{Report, left_out};
use crate::evidence::description::recording;
use crate::journal::{Op, Record};
use crate::text::count;

pub fn section(report: &Report) -> Html {
    let jails: Html = report.story.all(Op::Start).map(|start| jail(report, start)).collect();
    if jails.is_empty() { paragraph("A mount has no terminal.") } else { jails }
}

fn jail(report: &Report, start: &Record) -> Html {
    let (mut page, member) = (html!("<h3>Jail {}</h3>", start.seq), recording(start.seq));
    if start.event.recording.is_none() {
        return html!("{}<p>Its output was not recorded.</p>", page);
    }
    page.push(match report.contents.get(&member) {
        Ok(_) => html!(
            "<p>All that it printed, even if it erased that again, less colours and other control \
             sequences. <code>asciinema play {}</code> replays it.</p>",
            member
        ),
        Err(why) => html!("<p>The recording is {}</p>", left_out(why)),
    });
    page.push(match report.story.of_jail(start, Op::Recording) {
        None => html!("<p class=notice>The recording was not finished, so the journal has no hash of it.</p>"),
        Some(it) if it.event.truncated == Some(true) => {
            html!("<p class=notice>The recording is not whole: it reached its limit, or the disk was full.</p>")
        }
        Some(_) => Html::default(),
    });
    let Some(text) = report.transcripts.get(&start.seq) else { return page };
    // The parser drops a newline that directly follows `<pre>`.
    let pre = |lines: Html| html!("<pre>\n{}</pre>", lines);
    if text.folded > 0 {
        let folded = html!("<p class=note>{} not shown here.</p>", count(text.folded, "line"));
        let (start, end) = (Html::join(&text.start, "\n"), Html::join(&text.end, "\n"));
        html!("{}{}{}{}", page, pre(start), folded, pre(end))
    } else if text.start.is_empty() {
        html!("{}<p>The recording has no text.</p>", page)
    } else {
        html!("{}{}", page, pre(Html::join(text.start.iter().chain(&text.end), "\n")))
    }
}
