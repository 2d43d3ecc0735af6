//! The report: one page with no script, which loads nothing. Whatever it shows of a file it reads
//! back from the bundle, so it cannot show what the bundle leaves out.

mod changes;
mod decisions;
mod html;
mod limits;
mod reach;
mod summary;
mod terminal;
mod timeline;
mod words;

use std::collections::BTreeMap;
use std::fs::File;

use ssh_key::encoding::base64::{Base64, Encoding};
use ssh_key::sha2::{Digest, Sha256};

use self::html::{Html, html};
pub use self::timeline::Timeline;
use super::content::{Contents, Why};
use super::description::Description;
use super::records::Signed;
use super::story::Story;
use super::transcript::Transcript;

const STYLE: &str = include_str!("style.css");
/// A larger member is not shown.
const SIZE_LIMIT: u64 = 1 << 20;
/// The most rows of a table.
const ROWS: usize = 1000;

pub struct Report<'a> {
    pub description: &'a Description,
    pub story: &'a Story,
    pub timeline: &'a Timeline,
    pub withdrawn: &'a [crate::work::FileEdit],
    pub contents: &'a Contents,
    /// By jail.
    pub transcripts: &'a BTreeMap<u64, Transcript>,
    pub bundle: &'a File,
    /// The fingerprint of the key that signs the bundle.
    pub signer: String,
    pub checkpoints: Signed,
}

impl Report<'_> {
    pub fn render(&self) -> String {
        let sections = [
            ("summary", "Summary", summary::section(self)),
            ("changes", "Changes", changes::section(self)),
            ("reach", "What the agent could reach", reach::section(self)),
            ("timeline", "Timeline", timeline::section(self)),
            ("decisions", "Decisions", decisions::section(self)),
            ("terminal", "Terminal", terminal::section(self)),
            ("limits", "What this proves", limits::section(self)),
        ];
        let links = sections.iter().map(|(id, name, _)| html!("<a href=\"#{}\">{}</a> ", id, name));
        let sections = sections.iter().map(|(id, name, body)| {
            html!("<section id={}><h2>{}</h2>\n{}</section>\n", id, name, *body)
        });
        let page = html!(
            r#"<!doctype html>
<html lang=en><head><meta charset=utf-8>
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'sha256-{}'; base-uri 'none'; form-action 'none'">
<meta name=viewport content="width=device-width">
<title>holdfs: run {}</title>
<style>{}</style></head>
<body><h1>Evidence of run {}</h1>
<p class=dim>Times are in UTC. Text <code>in this type</code> is quoted from the run, and
<mark>\u{200b}</mark> stands for a character that would not show.</p>
<nav>{}</nav>
<main>{}</main></body></html>
"#,
            Base64::encode_string(&Sha256::digest(STYLE)),
            self.story.number,
            Html::fixed(STYLE),
            self.story.number,
            Html::from_iter(links),
            Html::from_iter(sections),
        );
        page.into_string()
    }

    /// A member's bytes, or a sentence on why they are not shown.
    fn read(&self, name: &str) -> Result<Vec<u8>, Html> {
        let member = self.contents.get(name).map_err(left_out)?;
        let size = crate::text::size(member.size);
        if member.size > SIZE_LIMIT {
            return Err(html!("too large to show: {} in <code>{}</code>.", size, name));
        }
        member.read(self.bundle).map_err(|error| html!("cannot be read: {}.", error))
    }

    /// A record's number, which leads to its row if the timeline has one.
    fn record(&self, seq: u64) -> Html {
        match self.timeline.shows(seq) {
            true => html!("<a href=\"#r{}\">{}</a>", seq, seq),
            false => html!("{}", seq),
        }
    }
}

fn left_out(why: Why) -> Html {
    html!("left out, because {}.", why.explain())
}
