//! A git directory's `info/exclude`, in which only comments and blank lines are inert.

use std::collections::HashSet;

use super::BOM;
use crate::bytes::encode;
use crate::path::RelPath;

pub fn reasons(path: &RelPath, old: &[u8], new: &[u8]) -> Vec<String> {
    // The rule also holds `info/sparse-checkout`, where even an empty file has an effect.
    if path.name() != b"exclude" {
        return vec!["can change which files git looks at".into()];
    }
    let (old, new) = (patterns(old), patterns(new));
    let only_in = |these: &[&[u8]], those: &[&[u8]], verb| {
        let those: HashSet<_> = those.iter().collect();
        let only = these.iter().filter(|it| !those.contains(it));
        only.map(|it| format!("{verb} the pattern `{}`", encode(it))).collect::<Vec<_>>()
    };
    let mut reasons = [only_in(&new, &old, "adds"), only_in(&old, &new, "removes")].concat();
    if reasons.is_empty() && old != new {
        reasons.push("reorders or repeats patterns, of which the last to match counts".into());
    }
    reasons
}

/// The lines of an ignore list that are neither blank nor comments.
pub fn patterns(text: &[u8]) -> Vec<&[u8]> {
    let lines = text.strip_prefix(BOM).unwrap_or(text).split(|&b| b == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    lines.map(trim).filter(|line| !line.starts_with(b"#") && !line.is_empty()).collect()
}

/// Git drops spaces from the end of a pattern, unless a backslash is before them.
fn trim(line: &[u8]) -> &[u8] {
    let bare = &line[..line.iter().rposition(|&b| b != b' ').map_or(0, |at| at + 1)];
    if bare.ends_with(b"\\") { line } else { bare }
}
