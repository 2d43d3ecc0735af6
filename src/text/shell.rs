//! Commands for a person to paste.

use std::fmt::Write;

/// `bytes` as one word of a shell command, in printable ASCII and letters only.
pub fn shell_word(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
    let all = |also: fn(char) -> bool| {
        // Some letters, such as the Hangul fillers, show nothing.
        let letter = |c: char| c.is_alphanumeric() && !crate::text::escape::is_ignorable(c);
        str::from_utf8(bytes).ok().filter(|text| text.chars().all(|c| letter(c) || also(c)))
    };
    if let Some(text) = all(|c| "._-/:@+,".contains(c)).filter(|text| !text.is_empty()) {
        return text.into();
    }
    // fish reads a backslash within quotes, and other shells do not.
    if let Some(text) = all(|c| matches!(c, ' '..='~') && !matches!(c, '\'' | '\\')) {
        return format!("'{text}'");
    }
    let mut word = String::from("$'");
    for &byte in bytes {
        let _ = match byte.is_ascii_alphanumeric() || b"._-/".contains(&byte) {
            true => word.write_char(byte.into()),
            false => write!(word, "\\{byte:03o}"),
        };
    }
    word + "'"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_word_back_as_it_was() {
        assert_eq!(shell_word("a.test:443"), "a.test:443");
        assert_eq!(shell_word("[::1]:80"), "'[::1]:80'");
        for bytes in [&b""[..], b"*", b"a b;$(echo c)", b"it's\\", b"\x1b[2J\n\xe9a", b"~"] {
            let word = shell_word(bytes);
            let script = format!("printf '<%s>' {word}");
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, [b"<", bytes, b">"].concat(), "{word}");
            assert!(word.bytes().all(|b| matches!(b, b' '..=b'~')), "{word}");
        }
    }
}
