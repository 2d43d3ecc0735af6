//! What the value of an inert key may be. Other tools put these values into paths and commands.

use serde::Deserialize;

use crate::path::RelPath;
use crate::policy::fold;
use crate::text::escape::is_ignorable;

/// With its key and its escapes, a value this long still fits in [`super::LONG_LINE`].
const LONGEST: usize = 480;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Bool,
    BoolOr(Vec<String>),
    OneOf(Vec<String>),
    /// Prose, of several lines perhaps.
    Text,
    /// One line that means nothing to a shell.
    Plain,
    /// A ref's name, full or short.
    Ref,
    /// A remote's name, or `.` for the repository itself.
    Remote,
    /// Fetches into the remote's own part of `refs/remotes`.
    Refspec,
    /// Fetches one tag under its own name.
    TagRefspec,
    Url,
    /// A submodule's directory, from its git directory.
    WorkTree,
}

impl Check {
    pub fn accepts(&self, path: &RelPath, subsection: &str, value: Option<&[u8]>) -> bool {
        let Some(value) = value else { return matches!(self, Self::Bool | Self::BoolOr(_)) };
        let Some(value) = str::from_utf8(value).ok().filter(|it| it.len() <= LONGEST) else {
            return false;
        };
        let is_among = |words: &[String]| words.iter().any(|it| it == value);
        let refspec = || value.strip_prefix('+').unwrap_or(value).split_once(':');
        match self {
            Self::Bool => is_bool(value),
            Self::BoolOr(words) => is_bool(value) || is_among(words),
            Self::OneOf(words) => is_among(words),
            Self::Text => value.chars().all(|c| is_visible(c) || c == '\n' || c == '\t'),
            Self::Plain => is_plain(value),
            Self::Ref => is_ref(value),
            Self::Remote => value == "." || is_remote_name(value),
            Self::Refspec => refspec().is_some_and(|(from, to)| {
                // What the user fetches under the default branch's name counts as theirs. So a
                // name with no slash may only stand for the remote's branch of that name.
                let name = to.strip_prefix(&format!("refs/remotes/{subsection}/"));
                let is_own = |name: &str| from.strip_prefix("refs/heads/") == Some(name);
                from.starts_with("refs/")
                    && name.is_some_and(|name| name.contains('/') || is_own(name) && name != "HEAD")
                    && from.contains('*') == to.contains('*')
                    && [from, to].iter().all(|it| is_ref(&it.replacen('*', "x", 1)))
            }),
            Self::TagRefspec => refspec()
                .is_some_and(|(from, to)| from == to && to.starts_with("refs/tags/") && is_ref(to)),
            Self::Url => is_url(value),
            Self::WorkTree => is_plain(value) && is_work_tree(path, value),
        }
    }

    /// Completes "to a value other than".
    pub fn wanted(&self) -> String {
        let list = |words: &[String]| format!("`{}`", words.join("`, `"));
        match self {
            Self::Bool => "a boolean".into(),
            Self::BoolOr(words) => format!("a boolean or {}", list(words)),
            Self::OneOf(words) => list(words),
            Self::Text => format!("text of up to {LONGEST} bytes"),
            Self::Plain => "a short line with no shell metacharacters".into(),
            Self::Ref => "a plain ref name".into(),
            Self::Remote => "a remote's name".into(),
            Self::Refspec | Self::TagRefspec => {
                "a refspec into the remote's own refs, which renames no branch".into()
            }
            Self::Url => "a plain https or ssh URL".into(),
            Self::WorkTree => "a submodule's directory in the project".into(),
        }
    }
}

fn is_bool(value: &str) -> bool {
    let words = ["true", "false", "yes", "no", "on", "off", "1", "0", ""];
    words.iter().any(|it| it.eq_ignore_ascii_case(value))
}

fn is_visible(c: char) -> bool {
    !c.is_control() && !is_ignorable(c)
}

/// Square brackets pass for the sake of names like `renovate[bot]`: they can run nothing.
fn is_plain(value: &str) -> bool {
    !value.starts_with(['-', '~'])
        && value.chars().all(|c| is_visible(c) && !"`$;&|<>(){}*?!\\\"'".contains(c))
}

pub fn is_ref(name: &str) -> bool {
    is_plain(name) && gix_validate::reference::name_partial(name.as_bytes().into()).is_ok()
}

/// A remote that is named like a URL or a path would capture commands that are given that one.
pub fn is_remote_name(name: &str) -> bool {
    is_word(name, "._-") && is_ref(name)
}

/// Git puts a submodule's name into the path of its git directory.
pub fn is_submodule_name(name: &str) -> bool {
    is_plain(name) && name.split('/').all(is_ordinary_name)
}

fn is_ordinary_name(name: &str) -> bool {
    let folded = fold::name(name.as_bytes());
    folded != ".git" && !fold::is_ambiguous(folded.as_bytes())
}

fn is_word(text: &str, others: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// `https://[user@]host[:port]/path`, the same with `ssh://`, or `[user@]host:path`.
pub fn is_url(url: &str) -> bool {
    let parts = match url.split_once("://") {
        Some(("https" | "ssh", rest)) => rest.split_once('/'),
        Some(_) => None,
        // One letter is a drive on Windows.
        None => url.split_once(':').filter(|(host, _)| host.len() > 1),
    };
    let Some((authority, path)) = parts else { return false };
    let (user, host) = authority.split_once('@').unwrap_or(("git", authority));
    let (host, port) = host.split_once(':').unwrap_or((host, "0"));
    // An escaped control character could reach a credential helper; a space is harmless.
    let path = path.replace("%20", "_");
    is_word(user, "._-")
        && is_word(host, "._-")
        && port.bytes().all(|b| b.is_ascii_digit())
        && port.parse::<u16>().is_ok()
        && !path.is_empty()
        && !path.starts_with('-')
        && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-~+@".contains(c))
}

fn is_work_tree(config: &RelPath, value: &str) -> bool {
    let dir = config.parent();
    let dir: Vec<&[u8]> = dir.names().collect();
    let is_module = dir.windows(3).any(|it| it[0] == b".git" && it[1] == b"modules");
    let ups = value.split('/').take_while(|it| *it == "..").count();
    let Some(kept) = dir.len().checked_sub(ups).map(|depth| &dir[..depth]) else { return false };
    let downs: Vec<&str> = value.split('/').skip(ups).collect();
    is_module
        && !downs.is_empty()
        && downs.into_iter().all(is_ordinary_name)
        && kept.iter().all(|name| str::from_utf8(name).is_ok_and(is_ordinary_name))
}
