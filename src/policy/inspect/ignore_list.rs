//! A `.gitignore` that keeps a secret out of commits and packages. An edit is inert if the list
//! can only ignore more after it.

use super::git_exclude::patterns;
use crate::bytes::encode;

pub fn reasons(old: &[u8], new: &[u8]) -> Vec<String> {
    // Git, npm and Python's packers do not agree on where such a line ends.
    let is_unclear = |line: &&[u8]| {
        let is_line_end = |c: char| c.is_control() && c != '\t' || "\u{2028}\u{2029}".contains(c);
        String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line)).contains(is_line_end)
    };
    if new.split(|&byte| byte == b'\n').any(|line| is_unclear(&line)) {
        return vec!["has a control character, which packers may take for a line's end".into()];
    }
    // The last pattern to match decides, so the old ones must all be there, in their order.
    let mut kept = patterns(old).into_iter().peekable();
    let mut reasons = Vec::new();
    for pattern in patterns(new) {
        // npm trims a line before it looks for the `!`.
        let is_exception = String::from_utf8_lossy(pattern)
            .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
            .starts_with('!');
        if kept.next_if_eq(&pattern).is_none() && is_exception {
            reasons.push(format!("adds or moves the exception `{}`", encode(pattern)));
        }
    }
    reasons
        .extend(kept.next().map(|lost| format!("removes or moves the pattern `{}`", encode(lost))));
    reasons
}

#[cfg(test)]
mod tests {
    use super::reasons;

    const OLD: &[u8] = b"# Local\n!.env.example\n.env*\nbuild/\n";

    #[test]
    fn ignoring_more_is_inert() {
        for new in [
            "!.env.example\n.env*\nbuild/\n*.log\n",
            "\u{feff}dist/\r\n!.env.example\r\n# Secrets\r\n.env*\r\nbuild/",
        ] {
            assert_eq!(reasons(OLD, new.as_bytes()), [""; 0], "{new:?}");
        }
    }

    #[test]
    fn whatever_could_ignore_less_is_named() {
        for (new, reason) in [
            ("!.env.example\nbuild/\n", "the pattern `.env*`"),
            ("!.env.example\n.env*\nbuild/\n!.env\n", "the exception `!.env`"),
            ("!.env.example\n.env*\nbuild/\n !.env\n", "the exception ` !.env`"),
            (".env*\nbuild/\n!.env.example\n", "the pattern `.env*`"),
            ("!.env.example\n.env*\nbuild/\n# a\r!.env\n", "control character"),
            ("", "the pattern `!.env.example`"),
        ] {
            let found = reasons(OLD, new.as_bytes()).join("; ");
            assert!(found.contains(reason), "{new:?}: {found}");
        }
    }
}
