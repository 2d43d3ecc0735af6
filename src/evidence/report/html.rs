//! Markup that cannot carry anybody else's. An [`Html`] is made only from text that is part of
//! this program and from values, which are escaped on their way in.

use std::fmt::Display;

use crate::text::count;
use crate::text::escape::{is_hidden, plain};

/// The most characters of a value that a table shows.
const CLIP: usize = 1000;
/// A command with more characters than this is folded, and the fold has up to `UNFOLDED`.
const FOLD: usize = 120;
const UNFOLDED: usize = 8000;

#[derive(Default, Clone)]
#[must_use]
pub struct Html(String);

/// Fills each `{}` of a literal with a value or with more [`Html`].
macro_rules! html {
    ($template:literal $(, $part:expr)* $(,)?) => {
        $crate::evidence::report::html::Html::fill($template, &[$(&$part),*])
    };
}
pub(super) use html;

pub trait Part {
    fn write(&self, to: &mut Html);
}

impl Part for Html {
    fn write(&self, to: &mut Html) {
        to.0 += &self.0;
    }
}

/// A hidden character is marked, which text that merely looks like an escape cannot be.
impl<T: Display> Part for T {
    fn write(&self, Html(to): &mut Html) {
        for c in self.to_string().chars() {
            match c {
                '&' => *to += "&amp;",
                '<' => *to += "&lt;",
                '>' => *to += "&gt;",
                '"' => *to += "&quot;",
                '\'' => *to += "&#39;",
                _ if is_hidden(c) => *to += &format!("<mark>{}</mark>", plain(&c.to_string())),
                _ => to.push(c),
            }
        }
    }
}

impl Html {
    pub fn fixed(markup: &'static str) -> Self {
        Self(markup.into())
    }

    pub fn fill(template: &'static str, parts: &[&dyn Part]) -> Self {
        let (mut html, mut pieces) = (Self::default(), template.split("{}"));
        for (part, piece) in parts.iter().zip(&mut pieces) {
            html.0 += piece;
            part.write(&mut html);
        }
        html.0 += pieces.next().expect("the template has a place for each part");
        debug_assert!(pieces.next().is_none(), "a part is missing in {template}");
        html
    }

    pub fn push(&mut self, part: impl Part) {
        part.write(self);
    }

    pub fn join(parts: impl IntoIterator<Item = impl Part>, between: &'static str) -> Self {
        let mut html = Self::default();
        for (at, part) in parts.into_iter().enumerate() {
            html.0 += if at > 0 { between } else { "" };
            html.push(part);
        }
        html
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

impl<T: Part> FromIterator<T> for Html {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        Self::join(parts, "")
    }
}

/// Somebody else's words, set apart from the report's own.
pub fn code(text: impl Display) -> Html {
    clipped(&text.to_string(), CLIP)
}

fn clipped(text: &str, most: usize) -> Html {
    match text.char_indices().nth(most) {
        None => html!("<code>{}</code>", text),
        Some((at, _)) => {
            let rest = count(text[at..].chars().count(), "more character");
            html!("<code>{}</code> <i>and {}</i>", &text[..at], rest)
        }
    }
}

/// A whole script or prompt can be one argument, so only the start of a long command is in sight.
pub fn folded_command(words: &[String]) -> Html {
    let whole = crate::text::command(words);
    match whole.chars().count() {
        ..=FOLD => code(whole),
        length => {
            let start = code(crate::text::start_of(&whole, FOLD));
            fold(
                html!("{} <i>{}</i>", start, count(length, "character")),
                clipped(&whole, UNFOLDED),
            )
        }
    }
}

pub fn codes(texts: impl IntoIterator<Item = impl Display>) -> Html {
    let all = Html::join(texts.into_iter().map(code), ", ");
    if all.is_empty() { html!("none") } else { all }
}

/// A table of the first `most` rows, which says how many more there are.
pub fn table(heads: &[&'static str], rows: impl IntoIterator<Item = Html>, most: usize) -> Html {
    let mut rows = rows.into_iter();
    let mut body: Html = rows.by_ref().take(most).map(|it| html!("<tr>{}</tr>\n", it)).collect();
    if let more @ 1.. = rows.count() {
        let row =
            html!("{} not listed here; see <code>journal.jsonl</code>", count(more, "more row"));
        body.push(html!("<tr class=fold><td colspan={}>{}</td></tr>", heads.len(), row));
    }
    grid(heads, body)
}

pub fn grid(heads: &[&'static str], body: Html) -> Html {
    let heads: Html = heads.iter().map(|it| html!("<th>{}</th>", it)).collect();
    html!("<table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table>\n", heads, body)
}

pub fn fields(rows: impl IntoIterator<Item = (&'static str, Html)>) -> Html {
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    let rows: Html =
        rows.map(|(name, value)| html!("<dt>{}</dt><dd>{}</dd>\n", name, value)).collect();
    html!("<dl>{}</dl>\n", rows)
}

/// Closed on a screen, and open on paper.
pub fn fold(summary: impl Part, body: Html) -> Html {
    html!("<details><summary>{}</summary>{}</details>\n", summary, body)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_text_and_only_html_is_markup() {
        let inner = html!("<b>{}</b>", "<i a=\"'&\u{202e}\n{}");
        assert_eq!(
            html!("<p>{}{}</p>", inner, 7).into_string(),
            r"<p><b>&lt;i a=&quot;&#39;&amp;<mark>\u{202e}</mark><mark>\n</mark>{}</b>7</p>"
        );
    }
}
