//! The text that the agent view shows in place of a dotenv file, and how to know it again.
//!
//! It has only comments, which every dotenv loader, shell and TOML parser passes over. Each line
//! has a mark, so that whatever is left of it after an edit is still known for what it is.

use std::io::{self, Read};

use super::Policy;
use super::variables::{self, Variables};
use crate::content::ReadAt;
use crate::content::ReadFile;
use crate::path::RelPath;
use crate::text::shell_word;

const MARK: &str = "holdfs-stand-in]";
/// How much of a dotenv file is searched for the names of variables.
const NAMES_WITHIN: u64 = 256 << 10;
/// How much of a dotenv file is searched for the mark, and how much of any other file.
const DOTENV_SEARCHED: usize = 16 << 20;
const START_SEARCHED: usize = 256;

/// The stand-in for the file at `path`. Without `real`, it names no variable.
pub fn text(path: &RelPath, real: Option<&ReadFile>) -> Vec<u8> {
    let start = real.and_then(|file| start_of(file, NAMES_WITHIN).ok());
    let Variables { names, is_whole } = match start {
        Some(start) if (start.len() as u64) < NAMES_WITHIN => variables::of(path, &start),
        Some(start) => Variables { is_whole: false, ..variables::of(path, &start) },
        None => Variables::default(),
    };
    let guard: &[u8] = if matches!(path.as_bytes(), [b'-' | b'~', ..]) { b"./" } else { b"" };
    let word = shell_word([guard, path.as_bytes()].concat());
    let mut lines = vec![
        "This is not the real file, whose values are hidden. Do not edit or copy it.".to_owned(),
        "To use or edit the real one, ask the user to run this at the top of the project:".into(),
        format!("  holdfs grant --read {word}"),
    ];
    if !names.is_empty() {
        lines.push("The real file sets these variables:".into());
        lines.extend(names.iter().map(|name| format!("  {name}")));
    }
    if !is_whole {
        lines.push("It may set variables that are not listed here.".into());
    }
    lines.iter().flat_map(|line| format!("# [{MARK} {line}\n").into_bytes()).collect()
}

/// Whether `content` must not land at `path`. A dotenv file may have no line of a stand-in. Any
/// other file may quote one, as a log does, but not begin as one.
pub fn is_in(path: &RelPath, content: &[u8]) -> bool {
    let searched = &content[..content.len().min(searched_at(path))];
    // Without its zero bytes, UTF-16 reads as ASCII.
    let text = searched.iter().filter(|&&byte| byte != 0).map(u8::to_ascii_lowercase);
    if Policy::is_dotenv(path) {
        Vec::from_iter(text).windows(MARK.len()).any(|window| window == MARK.as_bytes())
    } else {
        text.skip_while(|byte| !byte.is_ascii_alphanumeric()).take(MARK.len()).eq(MARK.bytes())
    }
}

/// As [`is_in`], for the content of `file`.
pub fn is_in_file(path: &RelPath, file: &ReadFile) -> io::Result<bool> {
    Ok(is_in(path, &start_of(file, searched_at(path) as u64)?))
}

fn searched_at(path: &RelPath) -> usize {
    if Policy::is_dotenv(path) { DOTENV_SEARCHED } else { START_SEARCHED }
}

fn start_of(file: &ReadFile, limit: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    ReadAt::new(file, 0).take(limit).read_to_end(&mut start)?;
    Ok(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    #[test]
    fn a_name_cannot_break_out_of_its_comment() {
        let text = text(&path("a\ntouch ran\r\u{2028}/.envrc"), None);
        let text = String::from_utf8(text).unwrap();
        assert!(text.is_ascii() && !text.contains('\r'), "{text}");
        assert!(text.lines().all(|line| line.starts_with("# ")), "{text}");
    }

    #[test]
    fn any_line_is_known_again_however_it_is_indented_or_encoded() {
        for line in String::from_utf8(text(&path(".env"), None)).unwrap().lines() {
            let wide = line.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let forms = [format!("\t {line}"), line[2..].into(), line.to_uppercase()];
            for form in forms.map(String::into_bytes).into_iter().chain([wide]) {
                let quoted = [b"A=1\n", &form[..]].concat();
                assert!(is_in(&path("copy.txt"), &form) && is_in(&path("api/.env"), &quoted));
                assert!(!is_in(&path("build.log"), &quoted));
            }
        }
        assert!(!is_in(&path(".env"), b"# holdfs\nA=1\n"));
    }
}
