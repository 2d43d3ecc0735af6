//! Making text safe to show. A terminal obeys control characters, reorders around bidi ones and
//! shows nothing for many others, so the agent could make one thing look like another.

use std::fmt::Write;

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

/// Whether a character does something other than show itself.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        // Bidi and zero-width characters, fillers, variation selectors and tags.
        || is_ignorable(c)
        // Blank all the same: empty braille, annotation marks, hieroglyph joiners, a null note.
        || matches!(c,
            '\u{2800}' | '\u{fff9}'..='\u{fffc}' | '\u{13430}'..='\u{1343f}' | '\u{1d159}')
}

/// How a hidden character is written.
#[derive(Clone, Copy)]
pub enum Notation {
    /// `\n`, `\u{202e}`.
    Plain,
    /// The same in reverse video, which text that merely looks like an escape cannot have.
    Marked,
    /// `\u202e`, within serialised JSON. The value does not change.
    Json,
}

/// Appends `text` with every hidden character escaped. All output passes through here.
pub fn escape(to: &mut String, text: &str, notation: Notation) {
    for c in text.chars() {
        // Writing to a string cannot fail.
        let _ = match notation {
            _ if !is_hidden(c) => to.write_char(c),
            Notation::Plain => write!(to, "{}", c.escape_default()),
            Notation::Marked => write!(to, "\x1b[7m{}\x1b[27m", c.escape_default()),
            Notation::Json => {
                c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(to, "\\u{unit:04x}"))
            }
        };
    }
}

pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    escape(&mut escaped, text, Notation::Plain);
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "\x1b[2J\r\n\x7f\u{9b}\u{202e}\u{2066}\u{200b}\u{e0041}\u{fe0f}\u{a0}";

    #[test]
    fn controls_bidi_zero_width_and_tags_are_escaped() {
        assert_eq!(
            plain(HOSTILE),
            r"\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}\u{2066}\u{200b}\u{e0041}\u{fe0f}\u{a0}"
        );
    }

    #[test]
    fn text_in_any_script_stands_for_itself() {
        let text = "naïve e\u{301} 日本語 हिन्दी שלום 🦀 a\\b \"q\"";
        assert_eq!(plain(text), text);
    }

    #[test]
    fn escaped_json_is_printable_and_has_the_same_value() {
        let mut json = String::new();
        escape(&mut json, &serde_json::to_string(HOSTILE).unwrap(), Notation::Json);
        assert!(json.bytes().all(|b| b.is_ascii_graphic()), "{json:?}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
