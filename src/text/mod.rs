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

/// Names the first item and counts the others. `None` if there are none.
pub fn first_and_more(items: &[impl std::fmt::Display]) -> Option<String> {
    Some(match items.split_first()? {
        (first, []) => first.to_string(),
        (first, others) => format!("{first} and {} more", others.len()),
    })
}
