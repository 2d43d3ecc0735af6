//! The other names by which macOS, Windows and file shares may know a file.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

use crate::text::escape::is_ignorable;

/// Whether [`name`] would change no more than the case of ASCII letters.
pub fn is_plain(name: &[u8]) -> bool {
    name.is_ascii() && !name.contains(&b':') && !matches!(name.last(), Some(b'.' | b' '))
}

/// Text without case, compatibility forms or invisible code points.
pub fn text(text: &str) -> String {
    text.chars().filter(|&c| !is_ignorable(c)).nfkd().default_case_fold().nfkc().collect()
}

/// A name folded as [`text`], and without an NTFS stream suffix, trailing dots and spaces, or bytes
/// that are not UTF-8.
pub fn name(name: &[u8]) -> String {
    let file = name.split(|&b| b == b':').next().unwrap_or_default();
    let valid: String = file.utf8_chunks().map(|chunk| chunk.valid()).collect();
    text(&valid).trim_end_matches(['.', ' ']).to_owned()
}

/// Whether a name can stand for one that cannot be worked out from it: it folds to nothing, has a
/// Windows separator, or is shaped like an 8.3 short name (`GIT~1`, `PACKAG~1.JSO`).
pub fn is_ambiguous(name: &[u8]) -> bool {
    let mut parts = name.splitn(2, |&b| b == b'.');
    let (stem, extension) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let digits = stem.iter().rev().take_while(|b| b.is_ascii_digit()).count();
    let numbered = digits > 0 && stem[..stem.len() - digits].ends_with(b"~");
    name.is_empty() || name.contains(&b'\\') || numbered && stem.len() <= 8 && extension.len() <= 3
}
