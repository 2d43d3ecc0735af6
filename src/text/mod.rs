//! Text for people, whatever shows it: a terminal or a page. Also diffs and merges.

pub mod diff;
pub mod escape;
pub mod merge;
mod merge_json;
mod shell;

pub use shell::shell_word;

pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift >= 10) {
        Some((shift, unit)) => format!("{} {unit}", bytes >> shift),
        None => count(bytes as usize, "byte"),
    }
}

/// A command for reading.
pub fn command(words: &[String]) -> String {
    let words = words.iter().map(|word| crate::bytes::decode(word));
    // Quotes only mark where words end. Whatever shows it makes hidden characters visible.
    let quote = |word: Vec<u8>| match crate::bytes::encode(&word) {
        text if text.is_empty() || text.contains([' ', '\'']) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        text => text.into_owned(),
    };
    words.map(quote).collect::<Vec<_>>().join(" ")
}

/// At most this many characters, and a mark if there are more.
pub fn start_of(text: &str, most: usize) -> String {
    let cut = if text.chars().nth(most).is_some() { "…" } else { "" };
    format!("{text:.most$}{cut}")
}

/// `text` with the directory `to` wherever it names the directory `from`, or a path beneath it.
/// Both are absolute.
pub fn replace_path(text: &str, from: &str, to: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-~+@".contains(c);
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(from) {
        let end = start + from.len();
        if !text[..start].ends_with(is_in_name) && !text[end..].starts_with(is_in_name) {
            replaced.extend([&text[done..start], to]);
            done = end;
        }
    }
    replaced + &text[done..]
}

/// Names the first item and counts the others. `None` if there are none.
pub fn first_and_more(items: &[impl std::fmt::Display]) -> Option<String> {
    Some(match items.split_first()? {
        (first, []) => first.to_string(),
        (first, others) => format!("{first} and {} more", others.len()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced() {
        let text = "/app Read(//app/a/**) /app/b:3 /apple /app.old /srv/app/c";
        let expected = "/v Read(//v/a/**) /v/b:3 /apple /app.old /srv/app/c";
        assert_eq!(replace_path(text, "/app", "/v"), expected);
    }
}
