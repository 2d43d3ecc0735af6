//! The other names by which macOS, Windows and file shares may know a file.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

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

/// Unicode's `Default_Ignorable_Code_Point`, which includes all that HFS+ skips.
pub fn is_ignorable(c: char) -> bool {
    matches!(
        u32::from(c),
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f
            | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
            | 0xfeff | 0xffa0 | 0xfff0..=0xfff8 | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}
